"""What a task type is: frozen fields, and the ways to read, check and run them."""

from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar, cast

from wfcore.checking.flow import Traceable
from wfcore.definition import Named
from wfcore.expressions import Scopes
from wfcore.interpreter.behaviour import Behaviour
from wfcore.parsing.reader import Readable
from wfcore.values import Variables

Row = TypeVar("Row", bound=tuple[object, ...])


class TaskType(Readable, Traceable, Behaviour):
    __slots__ = ()


def evaluate_all(templates: Named, scopes: Scopes, now: datetime) -> Variables:
    return {name: template.evaluate(scopes, now) for name, template in templates}


def stored_rows(rows: Iterable[Row]) -> list[Row]:
    """For a request. JSON has no tuples, so its rows are lists, and stay the same through storing."""
    return cast(list[Row], [list(row) for row in rows])
