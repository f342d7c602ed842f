"""The bounds on one evaluation. Work is counted in steps, never in time, so a refusal is reproducible."""

from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from wfcore.expressions.errors import ExpressionError, NullInText
from wfcore.values import Value
from wfcore.values.json_text import decimal_text, to_json
from wfcore.values.limits import DEFAULT_LIMITS, Limits

_Measured: TypeAlias = dict[int, tuple[int, int, int]]
"""By the identity of a list or object: its size, steps and depth."""


class Bounds(NamedTuple):
    """A step is about one operator, one list element or 16 characters."""

    steps: int = 5_000_000
    size: int = DEFAULT_LIMITS.context_size
    depth: int = DEFAULT_LIMITS.context_depth
    python: bool = False
    """Whether operators and filters are those of the Python dialect."""


DEFAULT_BOUNDS = Bounds()


def bounds_for(limits: Limits) -> Bounds:
    """They rise with the context's limits, but never fall: a mail may well be larger than its context."""
    steps, size, depth, _ = DEFAULT_BOUNDS
    larger = max(size, limits.context_size)
    return Bounds(steps * larger // size, larger, max(depth, limits.context_depth))


class Meter:
    """One evaluation: its time, if it has one, and the steps that it has left."""

    __slots__ = ("amounts", "bounds", "now", "refuses_null", "steps", "times")

    def __init__(self, now: datetime | None, bounds: Bounds, *, refuses_null: bool = False) -> None:
        self.now = now
        self.refuses_null = refuses_null
        """Whether making text of null is an error. For a mail, a URL or a header, it is."""
        self.bounds = bounds
        self.steps = bounds.steps
        self.amounts: dict[int, tuple[Value, Any, Any]] = {}
        """By a result's identity: itself, which keeps that identity taken, and its amount and form (`exactness`)."""
        self.times: dict[str, Any] = {}
        """The texts that were read as times (`instants`)."""

    def remember(self, number: Value, amount: object, form: object) -> Value:
        self.amounts[id(number)] = number, amount, form
        return number

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise ExpressionError(f"too much work: the limit is {self.bounds.steps:,} steps")

    def check_size(self, size: int) -> None:
        if size > self.bounds.size:
            raise ExpressionError(f"the result is too large: the limit is {self.bounds.size:,} bytes")

    def read(self, value: Value) -> None:
        """Pays for one pass over a value, without what is nested in it."""
        kind = type(value)
        if kind is str:
            self.spend(len(value) >> (4 if value.isascii() else 3))
        elif kind is list or kind is dict:
            self.spend(len(value))
        elif kind is int:
            self.spend(_digit_steps(value.bit_length() // 3))
        elif kind is Decimal:
            self.spend(_digit_steps(len(str(value))))

    def read_all(self, value: Value) -> None:
        """Pays for a pass over all of a value, and refuses one that no context could hold."""
        if type(value) is list or type(value) is dict:
            seen: _Measured = {}
            steps = _measure(value, self.bounds.depth, seen, self)[1]
            self.spend(steps + 2 * len(seen))
        else:
            self.read(value)

    def admit(self, result: list[Value] | dict[str, Value]) -> None:
        """Refuses a result that no context could hold. The work of making it is already paid."""
        _measure(result, self.bounds.depth, {}, self)


class _Unmetered(Meter):
    """Serves every short expression that neither loops, builds, divides nor reads the time. It holds no state."""

    def remember(self, number: Value, amount: object, form: object) -> Value:
        return number

    def spend(self, steps: int) -> None:
        pass


UNMETERED: Meter = _Unmetered(None, DEFAULT_BOUNDS)


def _digit_steps(digits: int) -> int:
    """Multiplying, dividing and printing numbers take quadratic time."""
    return min(digits * digits >> 12, max(digits, 4096))


def _measure(value: Value, levels: int, seen: _Measured, meter: Meter) -> tuple[int, int, int]:
    """Size, steps and depth as if written out. A shared part is visited once, so a bomb is found at once."""
    measured = seen.get(id(value))
    if levels < (measured[2] if measured else 1):
        raise ExpressionError(f"a value is nested deeper than the limit of {meter.bounds.depth} levels")
    if measured:
        return measured
    size, steps, depth, members = 2, 2 + len(value), 0, value
    if type(value) is dict:
        size += sum(map(len, value)) + 3 * len(value)
        members = value.values()
    nested_size, largest = 0, meter.bounds.size
    for member in members:
        kind = type(member)
        if kind is str:
            size += len(member) + 3
        elif kind is list or kind is dict:
            below = _measure(member, levels - 1, seen, meter)
            size, nested_size, steps = size + below[0], nested_size + below[0], steps + below[1]
            depth = max(depth, below[2])
        elif kind is bool:  # No more than `size_of` counts, so what a context can hold is always admitted.
            size += 5
        else:
            digits = member.bit_length() // 3 + 1 if kind is int else len(str(member))
            size += digits + 1
            if digits > 64:
                steps += _digit_steps(digits)
        if size > largest:
            meter.check_size(size)
    meter.check_size(size)
    measured = seen[id(value)] = (size, steps + (size - nested_size >> 4), depth + 1)
    return measured


def as_text(meter: Meter, value: Value) -> str:
    """Text as it is, and anything else as JSON."""
    if type(value) is str:
        return value
    text = as_json(meter, value)
    if meter.refuses_null and "null" in text and _holds_null(value):
        raise NullInText(value)
    return text


def _holds_null(value: Value) -> bool:
    if type(value) is list or type(value) is dict:
        return any(map(_holds_null, value.values() if type(value) is dict else value))
    return value is None


def as_json(meter: Meter, value: Value) -> str:
    meter.read_all(value)
    if type(value) is int or type(value) is float:
        return repr(value)
    if type(value) is Decimal:
        return decimal_text(value)
    meter.spend(8)
    return to_json(value)


def join_as_text(meter: Meter, values: list[Value], separator: str = "") -> str:
    texts, size = [], -len(separator)
    for value in values:
        texts.append(as_text(meter, value))
        size += len(texts[-1]) + len(separator)
        meter.check_size(size)
    joined = separator.join(texts)
    meter.read(joined)
    return joined
