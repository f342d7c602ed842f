"""The `wfcore` command. It uses the engine's public API, and holds no rules of its own."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from wfcore import WfcoreError
from wfcore_adapters.cli.base import Group
from wfcore_adapters.cli.output import CommandFailed

# A command's module is imported when it is called, which keeps a crontab's pass quick.
_COMMANDS = {
    "demo": "showing:demo",
    "validate": "definitions:validate",
    "simulate": "definitions:simulate",
    "compile": "definitions:compile_flow",
    "graph": "definitions:graph",
    "run": "running:run",
    "deploy": "definitions:deploy",
    "start": "instances:start",
    "cron-resume": "working:cron_resume",
    "worker": "working:worker",
    "list": "instances:list_instances",
    "show": "instances:show",
    "history": "instances:history",
    "signal": "instances:signal",
    "publish": "messages:publish",
    "expired-messages": "messages:expired_messages",
    "cancel": "instances:cancel",
    "tasks": "tasks:tasks",
    "review": "review:review",
    "health": "health:health",
    "timers": "upkeep:timers",
    "queues": "upkeep:queues",
    "dead-letters": "upkeep:dead_letters",
    "migrate": "changes:migrate",
    "versions": "changes:versions",
    "retire": "changes:retire",
    "set": "changes:set_variables",
    "start-at": "changes:start_at",
    "hold": "changes:hold",
    "clear-hold": "changes:clear_hold",
    "purge": "upkeep:purge",
    "console": "showing:console",
}


class _Main(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a user's script.
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            raise CommandFailed(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from None
        except WfcoreError as error:
            raise CommandFailed(str(error)) from None


@click.group("wfcore", cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="wfcore")
def main() -> None:
    """Durable workflows. Try `wfcore demo` first.

    Exit status: 0 done, 1 the work or check failed, 2 wrong usage.
    """
