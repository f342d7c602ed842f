"""Commands on workflow files."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from wfcore import Problem
from wfcore.graph import mermaid
from wfcore.problems import counted, unwrapped
from wfcore.testing import run_scenario
from wfcore_adapters.cli.arguments import PATH, TEXT
from wfcore_adapters.cli.base import Command
from wfcore_adapters.cli.engines import (
    checking_engine,
    file_yet_to_be_made,
    has_app,
    names_file,
    open_engine,
    read_flow,
    source_named,
)
from wfcore_adapters.cli.output import CommandFailed, report, say_block, say_json, tell, wants_json
from wfcore_adapters.cli.working import logging_to_stderr
from wfcore_adapters.errors import ConfigurationError, StoreError


@click.command(cls=Command)
@click.argument("paths", nargs=-1, type=PATH, metavar="PATH...")
def validate(paths: tuple[str, ...]) -> None:
    """Check workflow files and folders, or Python workflows as MODULE:FUNCTION.

    Prints every problem as file:line:column: problem, and warnings to stderr. With --app, it also checks the app's
    own workflows, and all against its handlers, whose params must fit the versions of running instances too. A
    handler that the app lacks is only a warning: another worker may have it.
    """
    if not paths and not has_app():
        raise click.UsageError("Name a file or a folder, or give --app.")
    problems: list[tuple[str | None, Problem]] = []
    valid = 0
    warnings: list[str] = []
    with _collecting(problems):  # An app checks its own workflows as it loads.
        engine = checking_engine()
        with _collecting(problems):
            warnings += engine.warnings() + engine.handler_warnings()
        if files := list(map(source_named, paths)):
            with _collecting(problems):
                valid = len(engine.validate(*files))
                warnings += engine.warnings(*files) + (engine.handler_warnings(*files) if has_app() else [])
        try:
            if has_app() and not file_yet_to_be_made(engine):
                engine.check_handlers()
        except StoreError as error:  # A build machine may have no database.
            warnings.append(f"warning: the versions of running instances were not checked: {error}")
    for warning in dict.fromkeys(warnings):
        tell(warning)
    fine = f"No problems in {counted(valid, 'workflow') if paths else 'the workflows of the app'}."
    located = [
        {"file": file, "line": each.line, "column": each.column, "message": each.message}
        for file, each in problems
    ]
    report(located, *([each.at(file) for file, each in problems] or [fine]))
    sys.exit(1 if problems else 0)


@contextmanager
def _collecting(problems: list[tuple[str | None, Problem]]) -> Iterator[None]:
    try:
        yield
    except ConfigurationError as error:
        problems[:] = dict.fromkeys([*problems, *error.problems])


@click.command(cls=Command)
@click.argument("flow", type=PATH)
@click.argument("scenario", type=PATH)
def simulate(flow: str, scenario: str) -> None:
    """Run a scenario on a simulated clock.

    Exits with 1 where the scenario's [expect] differs.
    """
    result = run_scenario(read_flow(checking_engine(), flow), Path(scenario).read_bytes())
    played = unwrapped(result, lambda found: CommandFailed("\n".join(each.at(scenario) for each in found)))
    if wants_json():
        say_json(played.report.as_dict())
        for difference in played.differences:
            tell(difference)
    else:
        say_block(f"{played}\n\nStatus: {played.report.status}")
    sys.exit(0 if played.passed else 1)


@click.command(cls=Command)
@click.argument("flow", type=PATH)
def graph(flow: str) -> None:
    """Print a workflow as a Mermaid flowchart.

    FLOW is a file, or the id of a deployed workflow.
    """
    definition = (
        read_flow(checking_engine(), flow) if names_file(flow) else open_engine().definition(TEXT(flow))
    )
    chart = mermaid(definition)
    report({"workflow": definition.id, "mermaid": chart}, *chart.splitlines())


@click.command("compile", cls=Command)
@click.argument("flow", type=PATH, metavar="MODULE:FUNCTION")
def compile_flow(flow: str) -> None:
    """Print the XML that a Python workflow is stored as."""
    definition = read_flow(checking_engine(), flow)
    xml = definition.source.decode()
    report({"workflow": definition.id, "version": definition.version, "xml": xml}, *xml.splitlines())


@click.command(cls=Command)
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
def deploy(paths: tuple[str, ...]) -> None:
    """Store workflow files or folders as the newest versions.

    If one has a problem, none is stored. Running instances keep their version.
    """
    with logging_to_stderr(logging.WARNING):
        deployed = open_engine(create=True).deploy(*map(source_named, paths))
    report(
        [{"id": each.id, "version": each.version, "title": each.title} for each in deployed],
        *(f"Deployed {each.id}, version {each.version}." for each in deployed),
    )
