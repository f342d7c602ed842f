"""The review queue's lists, and its search."""

from functools import partial
from typing import Any

from flask import Blueprint, abort, render_template
from flask.typing import ResponseReturnValue

from wfcore.review import ReviewEntry
from wfcore_adapters.console.pages.common import (
    PAGE_SIZE,
    asked,
    engine,
    gathered,
    require,
    unless_emptied,
    visitor,
)
from wfcore_adapters.engine.calls.base import Page
from wfcore_adapters.engine.calls.review_lists import ReviewCounts

pages = Blueprint("queue", __name__)

_MOST_PER_CASE = 1000
# No index has the role of a closed entry, so a page looks at only so many pages of them.
_MOST_READS = 6


@pages.get("/")
def entries() -> ResponseReturnValue:
    if search := asked("search"):
        return _list("search", gathered(partial(_matching, search)))
    if asked("view") == "closed":
        return _list("closed", gathered(_closed, PAGE_SIZE // 2, _MOST_READS))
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
    return unless_emptied(found) or _list(view, found)


def _list(view: str, found: Page[ReviewEntry]) -> str:
    return render_template("queue.html", view=view, entries=found, counts=_counts())


@pages.get("/disturbances")
def disturbances() -> str:
    found = engine().reviews.disturbances(roles=visitor().visible_roles, limit=PAGE_SIZE)
    return render_template(
        "disturbances.html", view="causes", disturbances=found, counts=_counts(), most=PAGE_SIZE
    )


def _matching(search: str, after: str | None) -> Page[ReviewEntry]:
    """The open and closed entries of a page of instances."""
    instances = engine().instances(search=search, limit=PAGE_SIZE, after=after)
    found = (
        engine().reviews.list(instance_id=each.id, include_closed=True, limit=_MOST_PER_CASE)
        for each in instances
    )
    seen = [entry for entries in found for entry in entries if visitor().sees(entry)]
    return Page(sorted(seen, key=lambda entry: not entry.is_open), instances.next)


def _closed(after: str | None) -> Page[ReviewEntry]:
    page = engine().reviews.list(status="closed", newest_first=True, limit=PAGE_SIZE, after=after)
    return Page([entry for entry in page if visitor().sees(entry)], page.next)


def _counts() -> ReviewCounts:
    return engine().reviews.counts(roles=visitor().role_filter, actor=visitor().actor)
