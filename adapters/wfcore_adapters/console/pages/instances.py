"""Finding an instance, its page, and signalling or cancelling it."""

import secrets
from functools import partial
from typing import Any, cast

from flask import Blueprint, Response, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from wfcore import Field, Record, Status, StatusName
from wfcore.values.fields import field_type
from wfcore_adapters.console import values
from wfcore_adapters.console.diagram import diagram
from wfcore_adapters.console.pages.common import (
    PAGE_SIZE,
    asked,
    carry_out,
    done,
    engine,
    require,
    visitor,
    worth_showing,
    written,
)
from wfcore_adapters.console.wording import SUCCESS_MESSAGES
from wfcore_adapters.errors import InvalidInput, StoreError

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
        ref=asked("ref"),
        workflow=asked("workflow"),
        status=cast(StatusName | None, asked("status")),  # The engine checks it.
        labels=labels,
        limit=PAGE_SIZE,
        after=asked("after"),
    )
    return _results(found=found)


def _results(**shown: object) -> str:
    return render_template("instances.html", workflows=engine().workflows(), statuses=Status, **shown)


@pages.get("/<instance_id>")
def show(instance_id: str) -> str:
    me = visitor()
    roles = None if me.oversees else me.role_filter
    entries = engine().reviews.list(instance_id=instance_id, roles=roles, limit=_OPEN_WORK_SHOWN)
    require(me.oversees or bool(entries), "You can see an instance only while it has an open entry of yours.")
    most = _MOST_RECORDS if asked("timeline") else _RECORDS
    records = engine().history(instance_id, last=most)
    try:
        details = _details(instance_id, records)
    except StoreError as fault:  # A dead letter has its history, but no state to show.
        details = {"fault": fault}
    return render_template(
        "instance.html",
        instance_id=instance_id,
        entries=entries,
        tasks=engine().tasks.list(instance_id=instance_id, roles=roles, limit=_OPEN_WORK_SHOWN),
        records=worth_showing(records),
        signal_id=f"console:{secrets.token_hex(8)}",
        cut_at=most if len(records) == most else None,
        **details,
    )


def _details(instance_id: str, records: list[Record]) -> dict[str, Any]:
    instance = engine().instance(instance_id)
    result = instance.masked_result
    return {
        "instance": instance,
        "flows": diagram(instance.definition, instance.tasks, records, instance.status),
        "context": values.excerpt(instance.masked_context, asked("find") or ""),
        "progress": values.excerpt(instance.progress),
        "result": None if result is None else values.excerpt({"result": result}),
    }


@pages.post("/<instance_id>")
def act(instance_id: str) -> ResponseReturnValue:
    require(visitor().operates)
    name = written("command")

    def command() -> Response:
        if name == "signal":
            # The form's own id makes a double click one signal.
            once = written("once") or None
            engine().signal(instance_id, written("signal"), _payload(), id=once, actor=visitor().actor)
        elif name == "cancel":
            if not written("note"):
                raise InvalidInput("cancelling needs a reason")
            engine().cancel(instance_id, written("note"), actor=visitor().actor)
        else:
            abort(400, "There is no such command.")
        return done(url_for(".show", instance_id=instance_id), SUCCESS_MESSAGES[name])

    return carry_out(command, partial(show, instance_id))


def _payload() -> object:
    kind, text = request.form.get("type"), written("payload")
    return Field("the content", field_type(kind) or "string").convert(text) if text else None
