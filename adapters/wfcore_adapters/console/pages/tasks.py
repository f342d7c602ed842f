"""The inbox of human tasks, and each one's form."""

from contextlib import suppress
from functools import partial
from typing import Literal, TypeAlias, get_args

from attrs import evolve
from flask import Blueprint, Response, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from wfcore import Field, Record, Refused
from wfcore.hosting import HumanTask, accepted_completion, was_task_of
from wfcore.review import instance_of, refuse_ambiguous
from wfcore.values import BadValue, Variables
from wfcore_adapters.console.forms import SECRET, WrongFields, kept, required, written
from wfcore_adapters.console.pages.colleagues import check_recipient, known_people
from wfcore_adapters.console.pages.common import (
    PAGE_SIZE,
    asked,
    carry_out,
    case_name,
    done,
    engine,
    gathered,
    require,
    unless_emptied,
    visitor,
)
from wfcore_adapters.console.values import Leaf
from wfcore_adapters.console.wording import words
from wfcore_adapters.engine.calls.base import Page
from wfcore_adapters.errors import NotFound

pages = Blueprint("tasks", __name__, url_prefix="/tasks")

_OTHER_ROLE = "This task belongs to a role that you do not have."
_Command: TypeAlias = Literal["complete", "claim", "give_back", "delegate"]
_COMMANDS: tuple[_Command, ...] = get_args(_Command)
_FIELD = "field:"
_RECORDS_SEARCHED = 1000


@pages.get("")
def inbox() -> ResponseReturnValue:
    view = asked("view")
    require(view != "all" or visitor().oversees)
    if view == "all":
        found = engine().tasks.list(limit=PAGE_SIZE, after=asked("after"))
    else:
        found = gathered(partial(_offered, visitor().actor if view == "mine" else None))
    return unless_emptied(found) or render_template("tasks.html", tasks=found, view=view)


def _offered(assignee: str | None, after: str | None) -> Page[HumanTask]:
    page = engine().tasks.list(roles=visitor().role_filter, assignee=assignee, limit=PAGE_SIZE, after=after)
    return Page([task for task in page if visitor().actor not in task.excluded], page.next)


def address_of(task: HumanTask) -> str:
    """Once the task has closed, `step` is what finds its answer in the history."""
    return url_for("tasks.show", task_id=task.id, step=task.task)


@pages.get("/<task_id>")
def show(task_id: str) -> tuple[str, int]:
    task = _open(task_id)
    return (_page(task), 200) if task else _closed(task_id)


def _page(task: HumanTask) -> str:
    me = visitor()
    require(me.sees(task), _OTHER_ROLE)
    offered = [name for name in _COMMANDS if _is_offered(task, name)]
    given = {name: Leaf((name,), value) for name, value in task.answer.data.items()} if task.answer else {}
    is_own = task.answer is not None and task.answer.actor == me.actor
    people = known_people([task.assignee]) if "delegate" in offered else []
    return render_template(
        "task.html",
        task=task,
        given=given.values(),
        begun={name: leaf.text for name, leaf in given.items() if is_own and not leaf.masked},
        input_name=_input_name,
        people=[actor for actor in people if actor not in task.excluded],
        offered=offered,
        stranded=[] if written("command") in offered else _typed(),
    )


def _is_offered(task: HumanTask, command: _Command) -> bool:
    me = visitor()
    has_role = me.reassigns(task) if command == "delegate" else me.works_on(task)
    return has_role and task.allows(command, me.actor) and not (command == "claim" and task.assignee)


def _closed(task_id: str) -> tuple[str, int]:
    answer = _accepted(instance_of(task_id), asked("step") or "")
    return render_template("task_closed.html", answer=answer, stranded=_typed()), 200 if answer else 404


def _accepted(instance_id: str, step: str) -> Record | None:
    """The answer that closed the step, if the visitor may know of it."""
    me = visitor()
    with suppress(NotFound):
        answer = accepted_completion(engine().history(instance_id, last=_RECORDS_SEARCHED), step)
        if answer and (
            me.oversees
            or answer.actor == me.actor
            or was_task_of(engine().instance(instance_id).definition, step, me.roles)
        ):
            return answer
    return None


@pages.get("/<task_id>/check")
def check(task_id: str) -> dict[str, str]:
    """Lets the page of an answer that is being checked see when that is over."""
    task = _open(task_id)
    require(task is None or visitor().sees(task), _OTHER_ROLE)
    return {"revision": "checking" if task and task.being_checked else "over"}


@pages.post("/<task_id>")
def act(task_id: str) -> ResponseReturnValue:
    name = request.form.get("command", "complete")
    # A colleague may come between, so a refusal shows the task as it is by then.
    return carry_out(partial(_command, task_id, name), lambda: show(task_id)[0])


def _command(task_id: str, name: str) -> Response:
    me, tasks, actor = visitor(), engine().tasks, visitor().actor
    if (task := _open(task_id)) is None:
        raise Refused("the task is no longer open")
    require(
        me.reassigns(task) if name == "delegate" and "to_me" not in request.form else me.works_on(task),
        _OTHER_ROLE,
    )
    if task.being_checked and task.answer:
        raise Refused(
            f"{task.answer.actor or 'someone'} has answered already, and that answer is being checked"
        )
    match name:
        case "complete":
            return _complete(task)
        case "claim":
            tasks.claim(task.id, actor=actor)
            return done(address_of(task), "You hold this task now.")
        case "give_back":
            tasks.give_back(task.id, actor=actor, note=written("note"))
            return done(address_of(task), "The task is given back.")
        case "delegate":
            to = actor if "to_me" in request.form else required("to", "say who takes over")
            if to != actor:
                check_recipient(to, task)
            tasks.delegate(task.id, to, actor=actor, note=written("note"))
            return done(address_of(task), f"The task is now with {'you' if to == actor else to}.")
    raise BadRequest("There is no such command.")


def _complete(task: HumanTask) -> Response:
    outcome, actor = request.form.get("outcome"), visitor().actor
    data = (
        _data(task, outcome) if task.allows("complete", actor) else {}
    )  # Otherwise the engine says why not.
    engine().tasks.complete(task.id, outcome, data, actor=actor)
    if _open(task.id) is None and _accepted(task.instance_id, task.task):
        return done(url_for(".inbox"), f"Your answer for {case_name(task)} is recorded.")
    return done(address_of(task))  # That page says how the check stands.


def _data(task: HumanTask, outcome: str | None) -> Variables:
    data, problems = {}, {}
    for field in task.fields:
        name, labelled = _input_name(field), evolve(field, name=f"“{words(field.name)}”")
        try:
            if text := written(name):
                refuse_ambiguous(labelled, text)
                labelled.convert(text)
                data[field.name] = text  # The engine converts it, within its own limits.
            elif field.is_required_for(outcome):
                problems[name] = f"{labelled.name} is required"
        except BadValue as problem:
            problems[name] = str(problem)
    if problems:
        raise WrongFields(problems)
    return data


def _input_name(field: Field) -> str:
    return f"{SECRET if field.sensitive else ''}{_FIELD}{field.name}"


def _typed() -> list[tuple[str, str]]:
    names = [name for name in request.form if name.startswith(_FIELD) or name in ("to", "note")]
    return [(words(name.removeprefix(_FIELD)), text) for name in names for text in kept(name) if text]


def _open(task_id: str) -> HumanTask | None:
    with suppress(NotFound):
        return engine().tasks.get(task_id)
    return None
