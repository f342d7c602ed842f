"""The demo and the console."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from wfcore import Status
from wfcore_adapters.cli.arguments import actor_option
from wfcore_adapters.cli.base import Command, SilentCommand
from wfcore_adapters.cli.engines import open_engine
from wfcore_adapters.cli.instances import details
from wfcore_adapters.cli.output import CommandFailed, say, say_block, say_json, wants_json
from wfcore_adapters.cli.working import stop_on_signals

_port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=0,
    help="The console's.  [default: a free one]",
)


@contextmanager
def _console_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("flask", "werkzeug"):
            raise
        raise CommandFailed("the console needs the extra `console`: pip install 'flask>=3.1'") from None


def _announce(link: str) -> None:
    say(f"The console is at {link}", "Ctrl-C stops it.")


@click.command(cls=Command)
@click.option("--console", "in_console", is_flag=True, help="Open the console on sample cases instead.")
@_port_option
def demo(in_console: bool, port: int) -> None:
    """Run an example order over real HTTP and SMTP.

    It brings its own servers and a temporary database, and nothing leaves this machine.
    """
    if in_console:
        with _console_extra(), stop_on_signals() as stop:
            from wfcore_adapters.console.samples import run_demo

            run_demo(port, _announce, stop)
        return
    from wfcore_adapters.demo import INTRODUCTION, run_order

    if not wants_json():
        say_block(INTRODUCTION)
    order = run_order()
    if wants_json():
        received = {"requests": order.requests, "mails": order.mails}
        say_json(details(order.instance) | {"history": order.history} | received)
    else:
        say_block(str(order))
    sys.exit(0 if order.instance.status is Status.COMPLETED else 1)


@click.command(cls=SilentCommand)
@_port_option
@actor_option
@click.option("--role", "roles", multiple=True, help="Act with only these roles.  [default: all]")
def console(port: int, actor: str, roles: tuple[str, ...]) -> None:
    """Serve the web console on 127.0.0.1.

    Prints a link with a fresh token. What is released there is performed by `worker` or `cron-resume`.
    """
    with _console_extra():
        from wfcore_adapters.console import serve

        engine = open_engine(create=True)
        engine.overview()  # A database that cannot be used is reported here, not on every page.
        with stop_on_signals() as stop:
            serve(engine, port=port, actor=actor, roles=roles or None, stop=stop, announce=_announce)
