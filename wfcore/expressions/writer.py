"""Where a template's output goes. Each destination overrides how literal text and values are written."""

from collections.abc import Callable
from typing import TypeAlias

from attrs import frozen

from wfcore.expressions.budget import Meter, as_text
from wfcore.expressions.errors import NullInText
from wfcore.expressions.lookups import Evaluate, Scopes
from wfcore.values import Value


@frozen
class Hole:
    """One `{{ }}`. What is already escaped is known from the source alone, so no value can claim to be."""

    path: str
    last_filter: str | None = None

    def emitter(self, value: Evaluate) -> "Emit":
        return lambda scopes, writer: writer.value(value(scopes, writer.meter), self)

    def text(self, meter: Meter, value: Value) -> str:
        try:
            return as_text(meter, value)
        except NullInText:
            raise NullInText(value, self.path) from None


class Writer:
    """Collects plain text."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self._parts: list[str] = []
        self._size = 0
        self._largest = meter.bounds.size

    def literal(self, text: str) -> None:
        self.write(text)

    def value(self, value: Value, hole: Hole) -> None:
        self.write(value if type(value) is str else hole.text(self.meter, value))

    def write(self, text: str) -> None:
        self._size += len(text)
        if self._size > self._largest:
            self.meter.check_size(self._size)
        self._parts.append(text)

    def written(self) -> str:
        return "".join(self._parts)


Emit: TypeAlias = Callable[[Scopes, Writer], None]
