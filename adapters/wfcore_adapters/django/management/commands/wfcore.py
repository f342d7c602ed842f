"""`manage.py wfcore`: the `wfcore` command on the project's engine."""

import sys
from argparse import REMAINDER, ArgumentParser
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

from click import ClickException
from django.core.management.base import BaseCommand, CommandError

from wfcore_adapters.cli import main
from wfcore_adapters.django.project import project_engine
from wfcore_adapters.errors import ConfigurationError

_APP = "wfcore_adapters.django.project:project_engine"


class Command(BaseCommand):
    help = "Runs a command of wfcore, such as worker, list or review. Without one, it lists them."
    requires_system_checks = ()  # The engine checks its workflows itself.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "args", nargs=REMAINDER, metavar="command", help="With its arguments and options."
        )

    def handle(self, *args: str, stdout: Any = None, stderr: Any = None, **_: Any) -> None:
        run = partial(main, ["--app", _APP, *(args or ["--help"])], prog_name="manage.py wfcore")
        if self._called_from_command_line:
            run()  # It ends the process.
        try:
            with redirect_stdout(stdout or sys.stdout), redirect_stderr(stderr or sys.stderr):
                run(standalone_mode=False, obj=project_engine())
        except ClickException as error:
            raise CommandError(error.format_message()) from None
        except ConfigurationError as error:
            raise CommandError(str(error)) from None
        except SystemExit as ending:
            if ending.code:
                raise CommandError("the work or check failed; its output says why") from None
