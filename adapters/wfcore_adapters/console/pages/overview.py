"""The installation at a glance, and steering timers, queues and dead letters."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from flask import Blueprint, Response, abort, render_template, url_for
from flask.typing import ResponseReturnValue

from wfcore import Status
from wfcore_adapters.console.pages.common import PAGE_SIZE, carry_out, done, engine, require, visitor, written
from wfcore_adapters.console.wording import SUCCESS_MESSAGES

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
    target, actor = written("target"), visitor().actor
    timers, letters = engine().timers, engine().dead_letters
    commands: dict[str, Callable[[str], object]] = {
        "timer:wake": partial(timers.wake, actor=actor),
        "timer:pause": timers.pause,
        "timer:resume": timers.resume,
        "queue:pause": engine().queues.pause,
        "queue:resume": engine().queues.resume,
        "letter:requeue": partial(letters.requeue, actor=actor),
        "letter:remove": partial(letters.remove, actor=actor),
    }

    def command() -> Response:
        name = written("command")
        (commands.get(name) or abort(400, "There is no such command."))(target)
        return done(url_for(".show"), SUCCESS_MESSAGES[name.partition(":")[2]])

    return carry_out(command, show)
