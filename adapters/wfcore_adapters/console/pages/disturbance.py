"""The cases of one disturbance, and releasing or settling them as a group."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from flask import Blueprint, Response, abort, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from wfcore import Refused, WfcoreError
from wfcore.problems import counted
from wfcore.review import EntryStatus, ReviewEntry, commands
from wfcore.values import BadValue
from wfcore_adapters.console import values
from wfcore_adapters.console.corrections import named_corrections
from wfcore_adapters.console.forms import required, written
from wfcore_adapters.console.pages.common import (
    asked,
    carry_out,
    case_name,
    done,
    engine,
    same_page,
    unless_emptied,
    visitor,
)
from wfcore_adapters.console.pages.form_facts import UNREADABLE, form_facts
from wfcore_adapters.console.reports import Line
from wfcore_adapters.console.wording import sentence
from wfcore_adapters.engine.calls.base import Page
from wfcore_adapters.errors import InvalidInput, StoreError

pages = Blueprint("disturbance", __name__, url_prefix="/disturbances/<disturbance>")

_GROUP_SIZE = 200
_RESULTS = {"effect": True, "none": False}


@pages.get("")
def show(disturbance: str) -> ResponseReturnValue:
    found = _cases(disturbance)
    return unless_emptied(found) or _page(disturbance, found)


def _cases(disturbance: str) -> Page[ReviewEntry]:
    roles = visitor().visible_roles
    return engine().reviews.list(
        roles=roles, disturbance=disturbance, limit=_GROUP_SIZE, after=asked("after")
    )


def _page(disturbance: str, found: Page[ReviewEntry]) -> str:
    me, facts = visitor(), UNREADABLE
    own = [each for each in found if me.works_on(each) and "confirm" in commands.fitting(each, me.actor)]
    if own:
        with suppress(StoreError):
            facts = form_facts(own[0])
    counts = engine().reviews.disturbance_counts(disturbance, roles=me.visible_roles)
    return render_template(
        "disturbance.html",
        entries=found,
        releasable={each.id for each in own if commands.is_releasable_in_group(each, me.actor)},
        unknown=[each for each in own if each.unknown],
        facts=facts,
        labels=[leaf.label for leaf in values.excerpt(facts.variables).leaves],
        released=counts.pop(EntryStatus.RELEASED, 0),
        waiting=sum(counts.values()),
    )


@pages.post("")
def act(disturbance: str) -> ResponseReturnValue:
    return carry_out(_command, lambda: _page(disturbance, _cases(disturbance)))


def _command() -> Response:
    """One command per entry, since each has its own revision, and its own types for a correction."""
    match written("command"):
        case "release":
            return _for_each(request.form.getlist("entry"), _release, "released")
        case "verify":
            return _for_each(request.form.getlist("entry"), _verify, "sent to be checked again")
        case "settle":
            chosen = [
                name for name, result in request.form.items() if result in _RESULTS and name[:1].isdigit()
            ]
            note = required("note", "say where the results come from")
            return _for_each(chosen, partial(_settle, note=note), "settled")
    raise BadRequest("There is no such command.")


def _release(entry: ReviewEntry, revision: int) -> None:
    reviews = engine().reviews
    present = reviews.variables(entry.id, mask=False) if written("name") else {}
    reviews.release(
        entry.id,
        actor=visitor().actor,
        set=named_corrections(request.form, present),
        newest="newest" in request.form,
        note=written("note"),
        revision=revision,
    )


def _verify(entry: ReviewEntry, revision: int) -> None:
    engine().reviews.release(entry.id, actor=visitor().actor, verify=True, revision=revision)


def _settle(entry: ReviewEntry, revision: int, note: str) -> None:
    result = _RESULTS[request.form[f"{revision}:{entry.id}"]]
    settled = engine().reviews.settle(
        {entry.id: result}, note, actor=visitor().actor, revisions={entry.id: revision}
    )
    if isinstance(refusal := settled[entry.id], WfcoreError):
        raise refusal


def _for_each(choices: list[str], act: Callable[[ReviewEntry, int], None], verb: str) -> Response:
    """A choice is the revision that the page showed, and the entry's id."""
    if not choices:
        raise InvalidInput("choose at least one case")
    if not all(re.match("[1-9][0-9]{0,8}:", choice) for choice in choices):
        abort(400, "The form is damaged. Reload the page and try again.")
    worked, refused = list[str](), dict[str, list[str]]()
    for choice in choices[:_GROUP_SIZE]:
        revision, _, name = choice.partition(":")
        try:
            entry = engine().reviews.get(name)
            if not visitor().works_on(entry):
                raise Refused("it belongs to a role that you do not have")
            name = case_name(entry)
            act(entry, int(revision))
            worked.append(name)
        except (WfcoreError, BadValue) as reason:
            refused.setdefault(sentence(reason), []).append(name)
            last_refusal = reason
    if not worked and len(refused) == 1 and isinstance(last_refusal, BadValue):
        raise last_refusal  # The fault is the form's, and not any case's.
    lines = [Line(f"{counted(len(worked), 'case')} {verb}:", "good", worked)] if worked else []
    lines += [
        Line(f"{counted(len(names), 'case')} not {verb}. {why}", "bad", names)
        for why, names in refused.items()
    ]
    return done(same_page(asked("after")), *lines)
