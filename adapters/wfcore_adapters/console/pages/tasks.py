"""The inbox of human tasks, and each one's form."""

from functools import partial

from flask import Blueprint, Response, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from wfcore.hosting import HumanTask
from wfcore_adapters.console.pages.common import (
    PAGE_SIZE,
    asked,
    carry_out,
    done,
    engine,
    require,
    visitor,
    written,
)
from wfcore_adapters.engine.calls.base import Page
from wfcore_adapters.errors import NotFound

pages = Blueprint("tasks", __name__, url_prefix="/tasks")

_OTHER_ROLE = "This task belongs to a role that you do not have."
_REPORTS = {
    "claim": "You hold this task now.",
    "give_back": "The task is given back.",
    "delegate": "The task is delegated.",
}


@pages.get("")
def inbox() -> str:
    view, after = asked("view"), asked("after")
    require(view != "all" or visitor().oversees)
    if view == "all":
        found = engine().tasks.list(limit=PAGE_SIZE, after=after)
    else:
        found = _offered(visitor().actor if view == "mine" else None, after)
    return render_template("tasks.html", tasks=found, view=view)


def _offered(assignee: str | None, after: str | None) -> Page[HumanTask]:
    """The next page that has any task from which the visitor is not excluded."""
    while True:
        page = engine().tasks.list(
            roles=visitor().role_filter, assignee=assignee, limit=PAGE_SIZE, after=after
        )
        offered = [task for task in page if visitor().actor not in task.excluded]
        if offered or page.next is None:
            return Page(offered, page.next)
        after = page.next


@pages.get("/<task_id>")
def show(task_id: str) -> str:
    task = _open(task_id)
    require(visitor().sees(task), _OTHER_ROLE)
    return render_template("task.html", task=task)


@pages.post("/<task_id>")
def act(task_id: str) -> ResponseReturnValue:
    task = _open(task_id)
    require(visitor().works_on(task), _OTHER_ROLE)
    return carry_out(partial(_command, task), partial(show, task_id))


def _command(task: HumanTask) -> Response:
    tasks, actor, name = engine().tasks, visitor().actor, request.form.get("command", "complete")
    match name:
        case "complete":
            # The engine converts text to each field's type.
            data = {field.name: text for field in task.fields if (text := written(f"field:{field.name}"))}
            tasks.complete(task.id, request.form.get("outcome"), data, actor=actor)
            return done(url_for(".inbox"), "Your answer is recorded.")
        case "claim":
            tasks.claim(task.id, actor=actor)
        case "give_back":
            tasks.give_back(task.id, actor=actor, note=written("note"))
        case "delegate":
            to = actor if "to_me" in request.form else written("to")
            tasks.delegate(task.id, to, actor=actor, note=written("note"))
        case _:
            abort(400, "There is no such command.")
    return done(url_for(".show", task_id=task.id), _REPORTS[name])


def _open(task_id: str) -> HumanTask:
    try:
        return engine().tasks.get(task_id)
    except NotFound:
        abort(404, "This task is not open. Someone may have completed it, or its time has run out.")
