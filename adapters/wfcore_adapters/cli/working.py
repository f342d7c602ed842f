"""Commands that perform actions."""

import atexit
import gc
import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from wfcore.hosting import printable
from wfcore.problems import counted
from wfcore_adapters.cli.arguments import COUNT, DURATION
from wfcore_adapters.cli.base import Command, SilentCommand
from wfcore_adapters.cli.engines import has_app, open_engine
from wfcore_adapters.cli.output import say, say_json, tell, wants_json

log = logging.getLogger("wfcore")


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """The first SIGTERM or SIGINT sets the event. A second one has its usual effect."""
    stop = threading.Event()
    # Django's `call_command` may come from another thread, which cannot take signals.
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        # This interrupts the main thread anywhere, even while it holds the event's lock.
        threading.Thread(target=stop.set, daemon=True).start()

    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()


class _LogLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(record.created))
        return "\n  ".join(map(printable, f"{at} {record.levelname} {super().format(record)}".split("\n")))


@contextmanager
def logging_to_stderr(level: int) -> Iterator[None]:
    handler, before = logging.StreamHandler(), log.level
    handler.setFormatter(_LogLines())
    handler.setLevel(level)
    # An app may have set this up already, and no line should come twice.
    if not any(getattr(each, "stream", None) is sys.stderr for each in logging.root.handlers + log.handlers):
        log.addHandler(handler)
    log.setLevel(before or min(level, log.getEffectiveLevel()))
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before)


def lacking(handlers: list[str]) -> str:
    return (
        f"Actions wait for handlers that this process lacks: {', '.join(handlers)}. "
        "Name the engine that has them, and with the params that the actions give, with --app module:engine."
    )


@click.command("cron-resume", cls=Command)
@click.option("--max-steps", type=click.IntRange(0), metavar="N", help="Begin at most this many actions.")
def cron_resume(max_steps: int | None) -> None:
    """Do all that is due, then exit. For a crontab.

    Overlapping calls are safe. When all is well, it prints nothing except to a terminal.
    """
    if not has_app():  # Python's last collection is an eighth of an idle pass, and only an app could need it.
        atexit.register(gc.freeze)
    engine = open_engine(create=True, sends=True)
    with logging_to_stderr(logging.ERROR), stop_on_signals() as stop:
        steps = engine.run_due(max_steps, stop_event=stop)
    if missing := engine.missing_handlers():
        tell(lacking(missing))
    if wants_json():
        say_json({"steps": steps, "missing_handlers": missing})
    elif sys.stdout.isatty():  # cron mails whatever is printed.
        say(f"Performed {counted(steps, 'action')}.")


@click.command(cls=SilentCommand)
@click.option("--concurrency", type=COUNT, metavar="N", help="Actions at once.  [default: the engine's]")
@click.option("--lease", type=DURATION, help="How long until a silent worker counts as dead, such as 30s.")
@click.option("--verbose", is_flag=True, help="Log every task, not only starts, ends and errors.")
def worker(concurrency: int | None, lease: str | None, verbose: bool) -> None:
    """Work until SIGTERM or Ctrl-C, then finish the actions begun.

    It logs to stderr. A second signal ends it at once.
    """
    engine = open_engine(create=True, sends=True)
    with logging_to_stderr(logging.DEBUG if verbose else logging.INFO), stop_on_signals() as stop:
        if missing := engine.missing_handlers():
            log.warning("%s", lacking(missing))
        log.info("the worker has started; SIGTERM or Ctrl-C drains it")
        engine.run_forever(stop, concurrency=concurrency, lease=lease)
        log.info("the worker has drained and stopped")
