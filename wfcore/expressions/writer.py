"""Where a template's output goes. Each destination overrides how literal text and values are written."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeAlias

from attrs import frozen

from wfcore.expressions.budget import MAX_SIZE, Run, as_text, check_size
from wfcore.expressions.lookups import Scopes
from wfcore.values import Value


@frozen
class Hole:
    """One `{{ }}`. What is already escaped is known from the source alone, so no value can claim to be."""

    path: str
    last_filter: str | None = None


class Writer:
    """Collects plain text."""

    def __init__(self, now: datetime) -> None:
        self.run = Run(now)
        self._parts: list[str] = []
        self._size = 0

    def literal(self, text: str) -> None:
        self.write(text)

    def value(self, value: Value, hole: Hole) -> None:
        self.write(as_text(self.run, value))

    def write(self, text: str) -> None:
        self._size += len(text)
        if self._size > MAX_SIZE:
            check_size(self._size)
        self._parts.append(text)

    def written(self) -> str:
        return "".join(self._parts)


Emit: TypeAlias = Callable[[Scopes, Writer], None]
