"""The installation at a glance, and steering timers, queues and dead letters."""

from datetime import timedelta

from flask import Blueprint, abort, render_template, url_for
from flask.typing import ResponseReturnValue

from wfcore import Status
from wfcore_adapters.console.pages.common import PAGE_SIZE, carry_out, engine, require, visitor, written

pages = Blueprint("overview", __name__, url_prefix="/overview")

# Long enough for a crontab that calls every five minutes.
_LATELY = timedelta(minutes=10)


@pages.get("")
def show() -> str:
    require(visitor().oversees)
    overview = engine().overview()
    return render_template(
        "overview.html",
        overview=overview,
        statuses=Status,
        recent=[worker for worker in overview.workers if overview.now - worker.seen_at <= _LATELY],
        timers=engine().timers.list(),
        queues=engine().queues.list(),
        letters=engine().dead_letters.list(limit=PAGE_SIZE),
        most=PAGE_SIZE,
    )


@pages.post("")
def act() -> ResponseReturnValue:
    require(visitor().operates)
    subject, _, name = written("command").partition(":")
    target, actor = written("target"), visitor().actor

    def command() -> str:
        match subject, name:
            case "timer", "wake":
                engine().timers.wake(target, actor=actor)
            case "timer", "pause":
                engine().timers.pause(target)
            case "timer", "resume":
                engine().timers.resume(target)
            case "queue", "pause":
                engine().queues.pause(target)
            case "queue", "resume":
                engine().queues.resume(target)
            case "letter", "requeue":
                engine().dead_letters.requeue(target, actor=actor)
            case "letter", "remove":
                engine().dead_letters.remove(target, actor=actor)
            case _:
                abort(400, "There is no such command.")
        return url_for(".show", done=name)

    return carry_out(command, show)
