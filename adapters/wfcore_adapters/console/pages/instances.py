"""Finding an instance, its page, and signalling or cancelling it."""

import secrets
from functools import partial
from typing import Any, cast

from flask import Blueprint, Response, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from wfcore import Field, Record, Refused, Status, StatusName
from wfcore.hosting import Temporaries
from wfcore.review import refuse_ambiguous
from wfcore.values.fields import field_type
from wfcore_adapters.console import values
from wfcore_adapters.console.diagram import diagram
from wfcore_adapters.console.forms import reading, required, written
from wfcore_adapters.console.pages.common import (
    PAGE_SIZE,
    asked,
    carry_out,
    done,
    engine,
    require,
    timeline,
    visitor,
)
from wfcore_adapters.console.reports import Line
from wfcore_adapters.engine.calls.instances import Instance
from wfcore_adapters.errors import StoreError

pages = Blueprint("instances", __name__, url_prefix="/instances")

_RECORDS, _MOST_RECORDS = 200, 5000
_OPEN_WORK_SHOWN = 20


@pages.get("")
def search() -> ResponseReturnValue:
    require(visitor().oversees)
    labels = {}
    if label := asked("label"):
        name, equals, value = label.partition("=")
        if not equals:
            refusal = "write a label as its name and value, such as tenant=north"
            return _results(found=[], problem=refusal), 422
        labels[name.strip()] = value.strip()
    found = engine().instances(
        search=asked("ref"),
        workflow=asked("workflow"),
        status=cast(StatusName | None, asked("status")),  # The engine checks it.
        labels=labels,
        limit=PAGE_SIZE,
        after=asked("after"),
    )
    return _results(found=found)


@pages.get("/<instance_id>/children")
def children(instance_id: str) -> str:
    require(visitor().oversees)
    parent = engine().instance(instance_id)
    return _results(
        found=engine().instances(parent=parent.id, limit=PAGE_SIZE, after=asked("after")), parent=parent
    )


def _results(**shown: object) -> str:
    workflows = engine().workflows()
    return render_template(
        "instances.html", workflows=workflows, statuses=Status, badge_of=_badge_of, **shown
    )


def _badge_of(instance: Instance) -> str:
    try:
        return "being_cancelled" if instance.cancelling else instance.status.value
    except StoreError:
        return "unreadable"


@pages.get("/<instance_id>")
def show(instance_id: str) -> str:
    me = visitor()
    roles = me.visible_roles
    entries = engine().reviews.list(instance_id=instance_id, roles=roles, limit=_OPEN_WORK_SHOWN)
    require(me.oversees or bool(entries), "You can see an instance only while it has an open entry of yours.")
    most = _MOST_RECORDS if asked("timeline") else _RECORDS
    records = engine().history(instance_id, last=most)
    try:
        details = _details(instance_id, records)
    except StoreError as fault:  # A dead letter has its history, but no state to show.
        details = {"fault": fault, "records": timeline(records, Temporaries())}
    return render_template(
        "instance.html",
        instance_id=instance_id,
        entries=entries,
        tasks=engine().tasks.list(instance_id=instance_id, roles=roles, limit=_OPEN_WORK_SHOWN),
        badge_of=_badge_of,
        signal_id=f"console:{secrets.token_hex(8)}",
        cut_at=most if len(records) == most else None,
        **details,
    )


def _details(instance_id: str, records: list[Record]) -> dict[str, Any]:
    instance = engine().instance(instance_id)
    result, standing, oversees = instance.masked_result, engine().standing(instance.id), visitor().oversees
    parents = engine().instances(search=instance.parent) if oversees and instance.parent else []
    temporaries = Temporaries(instance.definition)
    return {
        "instance": instance,
        "records": timeline(records, temporaries),
        "flows": diagram(instance.definition, standing, records),
        "standing": standing,
        "signal_choices": [(name, name) for name in standing.signals],
        "parent": next(iter(parents), None),
        "children": engine().instances(parent=instance.id, limit=_OPEN_WORK_SHOWN) if oversees else [],
        "context": values.excerpt(temporaries.left_out_of(instance.masked_context), asked("find") or ""),
        "progress": values.excerpt(instance.progress),
        "result": None if result is None else values.excerpt({"result": result}),
    }


@pages.post("/<instance_id>")
def act(instance_id: str) -> ResponseReturnValue:
    require(visitor().operates)

    def command() -> Response:
        changes = {"signal": _signal, "cancel": _cancel}
        change = changes.get(written("command")) or abort(400, "There is no such command.")
        return done(url_for(".show", instance_id=instance_id), change(instance_id))

    return carry_out(command, partial(show, instance_id))


def _signal(instance_id: str) -> Line:
    name, text = request.form.get("signal", ""), written("payload")
    if name not in engine().standing(instance_id).signals:  # It would be kept, and end some later wait.
        raise Refused(
            f"this case does not wait for the signal {name!r:.80} now; its timeline says what has happened"
        )
    content = Field("the content", field_type(written("type")) or "string")
    with reading("payload"):
        refuse_ambiguous(content, text)
        payload = content.convert(text) if text else None
    # The form's own id makes a double click one signal.
    engine().signal(instance_id, name, payload, id=written("once") or None, actor=visitor().actor)
    return Line(f"The signal {name} is sent.")


def _cancel(instance_id: str) -> Line:
    engine().cancel(instance_id, required("note", "cancelling needs a reason"), actor=visitor().actor)
    if engine().instance(instance_id).status.finished:
        return Line("The instance is cancelled.")
    return Line("The instance is being cancelled. It ends once the steps below are over.", "warn")
