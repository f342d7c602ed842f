"""One review entry, and the commands on it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from attrs import evolve
from flask import Blueprint, Response, abort, g, render_template, request, url_for
from flask.typing import ResponseReturnValue

from wfcore import Refused
from wfcore.hosting import Temporaries
from wfcore.problems import unwrapped
from wfcore.review import ReviewEntry, commands
from wfcore.values import Variables
from wfcore_adapters.console import corrections, values
from wfcore_adapters.console.forms import WrongFields, kept, required, written
from wfcore_adapters.console.pages.colleagues import check_recipient, known_people, known_roles
from wfcore_adapters.console.pages.common import (
    carry_out,
    case_name,
    done,
    engine,
    require,
    timeline,
    visitor,
)
from wfcore_adapters.console.pages.form_facts import UNREADABLE, form_facts
from wfcore_adapters.console.wording import words
from wfcore_adapters.errors import NotFound, StoreError

pages = Blueprint("entry", __name__, url_prefix="/reviews/<entry_id>")

_OTHER_ROLE = "This entry belongs to a role that you do not have."
_SAY_WHAT = "say what you checked, and where"
_BUSINESS_FIELDS = ("state", "target_id", "next_step")
_TEXT_FIELDS = ("note", "where", "to", "role", *_BUSINESS_FIELDS, "record_version", "name", "value")
_REPORTS = {
    "claim": "You hold this entry now.",
    "note": "Your note is saved.",
    "request_correction": "The correction is requested.",
    "handover": "{case} is now with {holder}.",
    "release": "Released. The step runs again.",
    "confirm": "Confirmed. Nothing is sent again.",
    "discard": "Discarded.",
}
_RECORDS_SEARCHED, _RECORDS_SHOWN = 200, 30


@pages.get("")
def show(entry_id: str) -> str:
    entry, me = _visible(entry_id), visitor()
    offered = commands.fitting(entry, me.actor) if me.works_on(entry) else ()
    if not offered and me.operates and entry.is_open:
        offered = ("handover",)
    facts, has_newer, fault, needed = UNREADABLE, False, None, {}
    try:
        if "confirm" in offered:
            facts, needed = form_facts(entry), engine().reviews.needed_outputs(entry_id)
            with suppress(NotFound):  # A retired workflow has no newest version.
                has_newer = engine().definition(entry.workflow).version != entry.version
    except StoreError as error:  # A dead letter's entry can still be read.
        fault = error
    permission = commands.permission(entry, "confirm", me.actor)
    data = values.excerpt(facts.variables, request.values.get("find", ""))
    boxes = corrections.boxes(data.leaves, request.form, facts.variables)
    temporaries = _temporaries(entry)
    records = timeline(engine().history(entry.instance_id, last=_RECORDS_SEARCHED), temporaries)
    return render_template(
        "entry.html",
        entry=entry,
        offered=offered,
        obstacle=permission.swap().value_or(None) if me.works_on(entry) else _OTHER_ROLE,
        boxes=boxes,
        facts=facts,
        stranded=_stranded(offered, boxes),
        all_shown=data.complete,
        has_newer=has_newer,
        fault=fault,
        needed=needed,
        temporaries=temporaries,
        roles=[(role, words(role)) for role in known_roles() if role != entry.owner] if offered else [],
        people=known_people(line.actor for line in entry.log) if offered else (),
        records=[record for record in records if entry.is_about(record.task)][:_RECORDS_SHOWN],
        differences=values.differences,
        excerpt=values.excerpt,
    )


def _temporaries(entry: ReviewEntry) -> Temporaries:
    try:
        return Temporaries(engine().instance(entry.instance_id).definition)
    except StoreError:
        return Temporaries()


@pages.get("/revision")
def revision(entry_id: str) -> dict[str, int]:
    """Lets the page of a released entry see when its result is in."""
    return {"revision": _visible(entry_id).revision}


@pages.post("")
def act(entry_id: str) -> ResponseReturnValue:
    entry, me = _visible(entry_id), visitor()
    name, seen = written("command"), request.form.get("revision", type=int)
    require(
        me.reassigns(entry) if name == "handover" and "to_me" not in request.form else me.works_on(entry),
        _OTHER_ROLE,
    )
    if name not in commands.NAMES or seen is None:
        abort(400, "The form is incomplete. Reload the page and try again.")

    if "finding" in request.form:  # It is a button of the release form, so that the corrections come along.
        return show(entry_id)

    def command() -> Response:
        # What a colleague did matters more than any slip in the form.
        unwrapped(commands.admission(entry, name, me.actor, seen), Refused)
        after = _prepared(name, entry)(entry_id, actor=me.actor, revision=seen)
        report = _REPORTS[name].format(case=case_name(after), holder=_holder(after))
        return done(
            url_for(".show", entry_id=entry_id) if me.sees(after) else url_for("queue.entries"), report
        )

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
            return partial(
                reviews.request_correction,
                note=required("note", "say what must be fixed"),
                where=written("where"),
            )
        case "handover":
            to, role = _recipients(entry)
            return partial(reviews.handover, to=to, role=role, note=note)
        case "release":
            return partial(
                reviews.release,
                set=_corrected(entry),
                checked="checked" in request.form,
                newest="newest" in request.form,
                record_version=written("record_version") or None,
                note=required("note", _SAY_WHAT) if "checked" in request.form else note,
            )
        case "confirm":
            return partial(reviews.confirm, note=required("note", _SAY_WHAT), outputs=_outputs(entry))
    return partial(reviews.discard, reason=required("note", "discarding needs a reason"))


def _recipients(entry: ReviewEntry) -> tuple[str | None, str | None]:
    if "to_me" in request.form:
        return visitor().actor, None
    to, role = written("to") or None, written("role") or None
    if role and role not in known_roles():
        raise WrongFields({"role": "choose one of the roles"})
    if to:
        check_recipient(to, evolve(entry, owner=role or entry.owner))
    return to, role


def _holder(entry: ReviewEntry) -> str:
    return "you" if entry.assignee == visitor().actor else entry.assignee or words(entry.owner or "anyone")


def _outputs(entry: ReviewEntry) -> Variables:
    needed, label = engine().reviews.needed_outputs(entry.id), _temporaries(entry).label
    return corrections.outputs(request.form, {name: label(name) for name in needed})


def _corrected(entry: ReviewEntry) -> Variables:
    if not corrections.edits(request.form) and not written("name"):
        return corrections.named_corrections(request.form, {})
    variables = partial(engine().reviews.variables, entry.id)
    return corrections.corrections(request.form, variables(), variables(mask=False))


def _stranded(offered: tuple[str, ...], boxes: list[corrections.ValueBox]) -> list[tuple[str, str]]:
    """After a refusal, what was typed into fields that the page no longer has."""
    edits = [edit for edit in corrections.edits(request.form) if kept(edit.name)]
    present = {box.name for box in boxes} if edits else set()
    lost = [(values.Leaf(edit.path, None).label, edit.text) for edit in edits if edit.name not in present]
    if written("command") not in offered:
        lost += [(words(name), text) for name in _TEXT_FIELDS for text in kept(name) if text]
    return lost


def _visible(entry_id: str) -> ReviewEntry:
    entry = engine().reviews.get(entry_id)
    if not visitor().sees(entry):
        g.stranded = _stranded((), [])
        abort(403, _why_gone(entry))
    return entry


def _why_gone(entry: ReviewEntry) -> str:
    """Only those whose entry it was learn where it went."""
    for line in reversed(entry.log):
        if "from_role" in line.details and line.details["from_role"] in (None, *visitor().roles):
            return f"{line.actor} handed this entry over to {words(line.details['role'])}, a role that you do not have."
    return _OTHER_ROLE
