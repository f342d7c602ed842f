"""One review entry, and the commands on it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from flask import Blueprint, Response, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from wfcore.review import ReviewEntry, commands
from wfcore.values import Variables
from wfcore_adapters.console import corrections, values
from wfcore_adapters.console.pages.common import (
    asked,
    carry_out,
    done,
    engine,
    require,
    visitor,
    worth_showing,
    written,
)
from wfcore_adapters.console.wording import words
from wfcore_adapters.errors import NotFound, StoreError

pages = Blueprint("entry", __name__, url_prefix="/reviews/<entry_id>")

_OTHER_ROLE = "This entry belongs to a role that you do not have."
_BUSINESS_FIELDS = ("state", "target_id", "next_step")
_TEXT_FIELDS = ("note", "where", "to", "role", *_BUSINESS_FIELDS, "record_version", "name", "value")
_REPORTS = {
    "claim": "You hold this entry now.",
    "note": "Your note is saved.",
    "request_correction": "The correction is requested.",
    "handover": "The entry is handed over.",
    "release": "Released. The step runs again.",
    "confirm": "Confirmed. Nothing is sent again.",
    "discard": "Discarded.",
}
_RECORDS_SEARCHED, _RECORDS_SHOWN = 200, 30


@pages.get("")
def show(entry_id: str) -> str:
    entry, me = _visible(entry_id), visitor()
    offered = commands.fitting(entry, me.actor) if me.works_on(entry) else ()
    data, has_newer, fault, needed = values.excerpt({}), False, None, {}
    if "release" in offered:
        try:
            data = values.excerpt(engine().reviews.variables(entry_id), asked("find") or "")
            needed = engine().reviews.needed_outputs(entry_id)
            with suppress(NotFound):  # A retired workflow has no newest version.
                has_newer = engine().definition(entry.workflow).version != entry.version
        except StoreError as error:  # A dead letter's entry can still be read.
            fault = error
    permission = commands.permission(entry, "confirm", me.actor)
    boxes = [corrections.ValueBox(leaf) for leaf in data.leaves]
    records = engine().history(entry.instance_id, last=_RECORDS_SEARCHED)
    return render_template(
        "entry.html",
        entry=entry,
        offered=offered,
        obstacle=permission.swap().value_or(None) if me.works_on(entry) else _OTHER_ROLE,
        boxes=boxes,
        stranded=_stranded(offered, boxes),
        all_shown=data.complete,
        has_newer=has_newer,
        fault=fault,
        needed=needed,
        records=[record for record in worth_showing(records) if entry.is_about(record.task)][:_RECORDS_SHOWN],
        differences=values.differences,
        excerpt=values.excerpt,
    )


@pages.get("/revision")
def revision(entry_id: str) -> dict[str, int]:
    """Lets the page of a released entry see when its result is in."""
    return {"revision": _visible(entry_id).revision}


@pages.post("")
def act(entry_id: str) -> ResponseReturnValue:
    entry = engine().reviews.get(entry_id)
    require(visitor().works_on(entry), _OTHER_ROLE)
    name, seen = written("command"), request.form.get("revision", type=int)
    if name not in commands.NAMES or seen is None:
        abort(400, "The form is incomplete. Reload the page and try again.")

    def command() -> Response:
        after = _prepared(name, entry)(entry_id, actor=visitor().actor, revision=seen)
        if not visitor().sees(after):  # It was handed over to another role.
            return done(url_for("queue.entries"), _REPORTS[name])
        return done(url_for(".show", entry_id=entry_id), _REPORTS[name])

    return carry_out(command, partial(show, entry_id))


def _prepared(name: str, entry: ReviewEntry) -> Callable[..., ReviewEntry]:
    reviews, note = engine().reviews, written("note")
    match name:
        case "claim":
            return reviews.claim
        case "note":
            state, target_id, next_step = (written(each) or None for each in _BUSINESS_FIELDS)
            return partial(reviews.note, note=note, state=state, target_id=target_id, next_step=next_step)
        case "request_correction":
            return partial(reviews.request_correction, note=note, where=written("where"))
        case "handover":
            to = visitor().actor if "to_me" in request.form else written("to") or None
            return partial(reviews.handover, to=to, role=written("role") or None, note=note)
        case "release":
            return partial(
                reviews.release,
                set=_corrected(entry),
                checked="checked" in request.form,
                newest="newest" in request.form,
                record_version=written("record_version") or None,
                note=note,
            )
        case "confirm":
            return partial(reviews.confirm, note=note, outputs=_outputs(entry))
    return partial(reviews.discard, reason=note)


def _outputs(entry: ReviewEntry) -> Variables:
    """The page fills in the needed names itself, so one with an empty value has not been given."""
    given = corrections.named_values(request.form, {})
    needed = engine().reviews.needed_outputs(entry.id) if "" in given.values() else {}
    return {name: value for name, value in given.items() if value != "" or name not in needed}


def _corrected(entry: ReviewEntry) -> Variables:
    if not corrections.edits(request.form) and not written("name"):
        return corrections.named_values(request.form, {})
    variables = partial(engine().reviews.variables, entry.id)
    return corrections.corrections(request.form, variables(), variables(mask=False))


def _stranded(offered: tuple[str, ...], boxes: list[corrections.ValueBox]) -> list[tuple[str, str]]:
    """After a refusal, what was typed into fields that the page no longer has."""
    edits = corrections.edits(request.form)
    present = {box.name for box in boxes} if edits else set()
    lost = [(values.Leaf(edit.path, None).label, edit.text) for edit in edits if edit.name not in present]
    if written("command") not in offered:
        lost += [(words(name), text) for name in _TEXT_FIELDS for text in request.form.getlist(name) if text]
    return lost


def _visible(entry_id: str) -> ReviewEntry:
    entry = engine().reviews.get(entry_id)
    require(visitor().sees(entry), _OTHER_ROLE)
    return entry
