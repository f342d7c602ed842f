"""The installation at a glance, and steering timers, queues and dead letters."""

from collections.abc import Callable
from functools import partial

from flask import Blueprint, Response, abort, render_template, url_for
from flask.typing import ResponseReturnValue

from wfcore import Status
from wfcore_adapters.console import values
from wfcore_adapters.console.forms import written
from wfcore_adapters.console.pages.common import (
    PAGE_SIZE,
    asked,
    carry_out,
    done,
    engine,
    require,
    visitor,
)
from wfcore_adapters.console.reports import Line
from wfcore_adapters.console.wording import words
from wfcore_adapters.engine.calls.instances import Instance
from wfcore_adapters.errors import StoreError

pages = Blueprint("overview", __name__, url_prefix="/overview")

_KEYS_SHOWN = 10


@pages.get("")
def show() -> str:
    require(visitor().oversees)
    queues = engine().queues.list()
    return render_template(
        "overview.html",
        overview=engine().overview(),
        health=engine().health(),
        hours=engine().activity(),
        statuses=Status,
        timers=engine().timers.list(),
        queues=queues,
        keys={queue.name: engine().queues.keys(queue.name, limit=_KEYS_SHOWN) for queue in queues},
        letters=engine().dead_letters.list(limit=PAGE_SIZE),
        most=PAGE_SIZE,
    )


@pages.get("/messages")
def messages() -> str:
    require(visitor().oversees)
    return render_template(
        "messages.html", found=engine().expired_messages(limit=PAGE_SIZE, after=asked("after"))
    )


@pages.get("/progress")
def progress() -> str:
    require(visitor().oversees)
    running = [(each, _progress_of(each)) for each in engine().running(limit=PAGE_SIZE)]
    return render_template("progress.html", running=running, most=PAGE_SIZE)


def _progress_of(instance: Instance) -> values.Excerpt:
    try:
        return values.excerpt(instance.progress)
    except StoreError:  # Its own page says what is wrong with it.
        return values.excerpt({})


@pages.post("")
def act() -> ResponseReturnValue:
    require(visitor().operates)
    target, key, actor = written("target"), written("key") or None, visitor().actor
    timers, queues, letters = engine().timers, engine().queues, engine().dead_letters
    timer, queue = (
        f"The timer of {words(target)}",
        f"The queue {target}{f', for the key {key},' if key else ''}",
    )
    commands: dict[str, tuple[Callable[[str], object], str]] = {
        "timer:pause": (timers.pause, f"{timer} is paused."),
        "timer:resume": (timers.resume, f"{timer} is resumed."),
        "queue:pause": (partial(queues.pause, key=key), f"{queue} is paused."),
        "queue:resume": (partial(queues.resume, key=key), f"{queue} is resumed."),
        "letter:requeue": (partial(letters.requeue, actor=actor), "The work is back with the workers."),
        "letter:remove": (partial(letters.remove, actor=actor), "The dead letter is removed."),
    }

    def command() -> Response:
        if (name := written("command")) == "timer:wake":
            return done(url_for(".show"), _wake(target))
        change, report = commands.get(name) or abort(400, "There is no such command.")
        change(target)
        return done(url_for(".show"), report)

    return carry_out(command, show)


def _wake(workflow: str) -> Line:
    if engine().timers.wake(workflow, actor=visitor().actor).waits_for:
        return Line(
            f"A run of {words(workflow)} is asked for. It must wait until the one under way has ended.",
            "warn",
        )
    return Line(f"A run of {words(workflow)} starts as soon as a worker sees it.")
