"""The verdict on an installation, for monitoring."""

import sys

import click

from wfcore_adapters.cli.arguments import DURATION
from wfcore_adapters.cli.base import Command
from wfcore_adapters.cli.engines import open_engine
from wfcore_adapters.cli.output import report


@click.command(cls=Command)
@click.option("--patience", type=DURATION, help="How long work may be due.  [default: 1m, or 10m with cron]")
def health(patience: str | None) -> None:
    """Say whether work is being done.

    Exit status 1 means that something needs attention, or that the database cannot be read.
    """
    verdict = open_engine().health(patience=patience)
    report(verdict, *([each.message for each in verdict.concerns] or ["Nothing is held up."]))
    sys.exit(0 if verdict.ok else 1)
