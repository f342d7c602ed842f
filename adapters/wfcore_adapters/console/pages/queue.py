"""The review queue's lists, and releasing a chosen group."""

from collections.abc import Collection
from functools import partial
from typing import Any

from flask import Blueprint, abort, g, render_template, request
from flask.typing import ResponseReturnValue

from wfcore import WfcoreError
from wfcore.review import commands
from wfcore.values import BadValue
from wfcore_adapters.console.corrections import named_values
from wfcore_adapters.console.pages.common import PAGE_SIZE, asked, engine, require, visitor, written
from wfcore_adapters.engine.calls.review_lists import ReviewCounts

pages = Blueprint("queue", __name__)

_GROUP_SIZE = 200


@pages.get("/")
def entries() -> str:
    me, reviews, view = visitor(), engine().reviews, asked("view") or "roles"
    views: dict[str, dict[str, Any]] = {
        "roles": {"roles": me.role_filter},
        "mine": {"roles": me.role_filter, "assignee": me.actor},
        "overdue": {"roles": me.role_filter, "overdue": True},
        "all": {},
    }
    if view not in views:
        abort(404, "There is no such list.")
    require(view != "all" or me.oversees)
    found = reviews.list(**views[view], limit=PAGE_SIZE, after=asked("after"))
    return render_template("queue.html", view=view, entries=found, counts=_counts())


@pages.get("/disturbances")
def disturbances() -> str:
    found = engine().reviews.disturbances(roles=_visible_roles(), limit=PAGE_SIZE)
    return render_template(
        "disturbances.html", view="causes", disturbances=found, counts=_counts(), most=PAGE_SIZE
    )


@pages.get("/disturbances/<disturbance>")
def cases(disturbance: str, released: int = 0, refused: Collection[tuple[str, object]] = ()) -> str:
    found = engine().reviews.list(
        roles=_visible_roles(), disturbance=disturbance, limit=_GROUP_SIZE, after=asked("after")
    )
    me = visitor()
    releasable = {
        each.id for each in found if me.works_on(each) and commands.is_releasable_in_group(each, me.actor)
    }
    return render_template(
        "disturbance.html", entries=found, releasable=releasable, released=released, refused=refused
    )


@pages.post("/disturbances/<disturbance>")
def release(disturbance: str) -> ResponseReturnValue:
    """One command per entry, since each has its own revision, and its own types for a correction."""
    chosen = [choice.partition(":") for choice in request.form.getlist("entry")[:_GROUP_SIZE]]
    if not chosen:
        g.refusal = "choose at least one case"
        return cases(disturbance), 422
    reviews, refused = engine().reviews, list[tuple[str, object]]()
    release = partial(
        reviews.release, actor=visitor().actor, newest="newest" in request.form, note=written("note")
    )
    for revision, _, entry_id in chosen:
        name = entry_id
        try:
            entry = reviews.get(entry_id)
            if not visitor().works_on(entry):
                refused.append((name, "it belongs to a role that you do not have"))
                continue
            name = entry.ref or name
            present = reviews.variables(entry_id, mask=False) if written("name") else {}
            seen = int(revision) if revision.isdecimal() and len(revision) < 10 else -1
            release(entry_id, set=named_values(request.form, present), revision=seen)
        except (WfcoreError, BadValue) as reason:
            refused.append((name, reason))
    return cases(disturbance, len(chosen) - len(refused), refused)


def _visible_roles() -> Collection[str] | None:
    return None if visitor().oversees else visitor().role_filter


def _counts() -> ReviewCounts:
    return engine().reviews.counts(roles=visitor().role_filter, actor=visitor().actor)
