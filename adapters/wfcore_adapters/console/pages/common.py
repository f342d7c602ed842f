"""What every page needs of the request."""

from collections.abc import Callable, Sized
from itertools import count
from typing import Any, TypeVar

from attrs import evolve
from flask import Response, abort, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from wfcore import Kind, Record, Refused
from wfcore.effects import task_of
from wfcore.hosting import HumanTask, Temporaries
from wfcore.review import ReviewEntry
from wfcore.values import BadValue
from wfcore_adapters.console import reports
from wfcore_adapters.console.access import Visitor
from wfcore_adapters.console.reports import Line
from wfcore_adapters.engine.calls.base import Page
from wfcore_adapters.engine.calls.instances import Instance
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import InvalidInput

PAGE_SIZE = 50

Row = TypeVar("Row")


def engine() -> Engine:
    found: Engine = g.engine
    return found


def visitor() -> Visitor:
    found: Visitor = g.visitor
    return found


def require(allowed: bool, reason: str = "Your roles do not allow this.") -> None:
    if not allowed:
        abort(403, reason)


def asked(name: str) -> str | None:
    """A parameter of the address. A search form sends its empty fields too."""
    return request.args.get(name, "").strip() or None


def same_page(after: str | None) -> str:
    """This list with its filters, from another place on."""
    filters: dict[str, Any] = {
        name: asked(name) for name in ("view", "search", "ref", "workflow", "status", "label")
    }
    return url_for(request.endpoint or "", **(request.view_args or {}), **filters, after=after)


def unless_emptied(page: Sized) -> ResponseReturnValue | None:
    """A later page whose rows are all gone leads to the first, which may have many."""
    return redirect(same_page(None)) if not page and asked("after") and request.method == "GET" else None


def gathered(read: Callable[[str | None], Page[Row]], enough: int = 1, most_reads: int = 0) -> Page[Row]:
    """For a list whose pages are thinned out after they are read: goes on until it has `enough` rows."""
    rows, after = list[Row](), asked("after")
    for reads in count(1):
        page = read(after)
        rows, after = rows + page, page.next
        if len(rows) >= enough or after is None or reads == most_reads:
            break
    return Page(rows, after)


def done(address: str, *report: str | Line) -> Response:
    """What a command returns: the page to go on to, and what that page reports once."""
    response = Response(status=303, headers={"Location": address})
    reports.send(response, [Line(line) if isinstance(line, str) else line for line in report])
    return response


def carry_out(command: Callable[[], Response], page: Callable[[], str]) -> ResponseReturnValue:
    """If `command` is refused, shows `page` with the reason and with what was typed."""
    try:
        return command()
    except (Refused, InvalidInput, BadValue) as refusal:
        g.refusal = refusal
        return page(), 422 if isinstance(refusal, ValueError) else 409


def case_name(work: ReviewEntry | HumanTask | Instance) -> str:
    return work.ref or f"Run {getattr(work, 'instance_id', work.id)[-6:]}"


def timeline(records: list[Record], temporaries: Temporaries) -> list[Record]:
    """Those worth showing, newest first."""

    def is_noise(record: Record) -> bool:
        is_bookkeeping = temporaries.are_all_set_by(task_of(record.task or ""))
        return record.is_routine or (is_bookkeeping and record.kind is Kind.SUCCEEDED)

    def reworded(record: Record) -> Record:
        # The history notes an action when it is asked for, which may be long before a worker begins it.
        if record.kind is Kind.STARTED and record.message == "Started":
            return evolve(record, message="Queued for a worker")
        is_release = record.kind is Kind.REVIEW and record.message.startswith("Released")
        if is_release or record.kind is Kind.ENTERED or record.code == "expression":
            return evolve(record, message=temporaries.spelled_out(record.message))
        return record

    return [reworded(record) for record in reversed(records) if not is_noise(record)]
