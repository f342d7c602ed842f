"""`manage.py wfcore`: the `wfcore` command on the project's engine."""

from argparse import REMAINDER, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from wfcore_adapters.cli import main

_APP = "wfcore_adapters.django.project:project_engine"


class Command(BaseCommand):
    help = "Runs a command of wfcore, such as worker, list or review. Without one, it lists them."
    requires_system_checks = ()  # The engine checks its workflows itself.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "args", nargs=REMAINDER, metavar="command", help="With its arguments and options."
        )

    def handle(self, *args: str, **_: Any) -> None:
        try:
            main(["--app", _APP, *(args or ["--help"])], prog_name="manage.py wfcore")
        except SystemExit as ending:
            if ending.code:  # After a success, `call_command` returns.
                raise
