"""Mending one instance by hand: its variables, its version, or a new start at one of its tasks."""

from functools import partial

from flask import Blueprint, Response, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from wfcore import Refused
from wfcore.values import Variables
from wfcore_adapters.console import corrections, values
from wfcore_adapters.console.forms import required, written
from wfcore_adapters.console.pages.common import asked, carry_out, done, engine, require, visitor
from wfcore_adapters.console.wording import words
from wfcore_adapters.engine.calls.instances import Instance
from wfcore_adapters.errors import NotFound

pages = Blueprint("repairs", __name__, url_prefix="/instances/<instance_id>/repair")


@pages.get("")
def show(instance_id: str) -> str:
    require(visitor().operates)
    instance = engine().instance(instance_id)
    shown, clear = instance.masked_context, instance.context
    try:
        newest = engine().definition(instance.workflow)
        moves = [] if instance.status.finished else engine().migrate(instance.id, dry_run=True)
    except NotFound:  # The workflow is retired.
        newest, moves = instance.definition, []
    return render_template(
        "repair.html",
        instance=instance,
        context=values.excerpt(shown, asked("find") or ""),
        secret_names=sorted({*newest.sensitive, *(name for name in shown if shown[name] != clear.get(name))}),
        steps=[(name, words(name)) for name in newest.tasks if name and "." not in name],
        move=next(iter(moves), None),
    )


@pages.post("")
def act(instance_id: str) -> ResponseReturnValue:
    require(visitor().operates)

    def command() -> Response:
        repairs = {"set_variables": _set_variables, "start_at": _start_at, "migrate": _migrate}
        repair = repairs.get(written("command")) or abort(400, "There is no such command.")
        shown_id, report = repair(engine().instance(instance_id))
        return done(url_for("instances.show", instance_id=shown_id), report)

    return carry_out(command, partial(show, instance_id))


def _changes(instance: Instance) -> Variables:
    return corrections.corrections(request.form, instance.masked_context, instance.context)


def _set_variables(instance: Instance) -> tuple[str, str]:
    changes, note = _changes(instance), required("note", "a repair needs a reason")
    engine().set_variables(instance.id, changes, actor=visitor().actor, note=note)
    return instance.id, f"Set {', '.join(changes)}. A step that is already queued keeps its old values."


def _start_at(instance: Instance) -> tuple[str, str]:
    task = required("task", "choose the step to start at")
    new_id = engine().start_at(instance.id, task, actor=visitor().actor, set=_changes(instance))
    return new_id, f"This new instance has started at {words(task)}."


def _migrate(instance: Instance) -> tuple[str, str]:
    version = written("version")
    for move in engine().migrate(instance.id, to=version, actor=visitor().actor):
        if move.reasons:
            raise Refused("; ".join(move.reasons))
    return instance.id, f"The instance runs on version {version[:8]}."
