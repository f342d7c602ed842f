"""Converts a value to a scalar, an enum or a `Literal`, but only where nothing is lost or guessed.

Text is read, because an element's text is text: `<param name="count">5</param>` suits an `int`.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

from wfcore.values import MAX_DIGITS, BadValue, Value, kind_of
from wfcore.values.json_text import decimal_text
from wfcore.values.times import as_timedelta


def misfit(expected: str, value: Value) -> BadValue:
    return BadValue(f"expected {expected}, got {kind_of(value)}")


# Each of these returns None, or raises, where the value does not fit.


def _decimal(value: Value) -> Decimal | None:
    if type(value) not in (int, float, Decimal, str):
        return None
    number = Decimal(repr(value) if type(value) is float else value)
    return number if number.is_finite() else None


def _int(value: Value) -> int | None:
    number = _decimal(value)
    if number is None or number.adjusted() >= MAX_DIGITS or number != number.to_integral_value():
        return None
    return int(number)


def _float(value: Value) -> float | None:
    """Exact arithmetic gives long fractions, which are rounded. A whole number may be an id, and is not."""
    number = _decimal(value)
    if number is None:
        return None
    near = float(number)
    is_fraction = type(value) is Decimal and 0 < abs(near) < 2**53 and number != number.to_integral_value()
    return near if is_fraction or number in (Decimal(repr(near)), Decimal.from_float(near)) else None


def _str(value: Value) -> str | None:
    if type(value) is Decimal:
        return decimal_text(value)
    return str(value) if type(value) in (int, float) else None


def _datetime(value: Value) -> datetime | None:
    moment = datetime.fromisoformat(value)
    return moment if moment.tzinfo else None


def _timedelta(value: Value) -> timedelta:
    """A number of seconds is how one is stored, and may be negative."""
    return timedelta(seconds=float(value)) if type(value) in (int, float, Decimal) else as_timedelta(value)


SCALARS: dict[type, tuple[str, Callable[[Value], object]]] = {
    NoneType: ("null", lambda value: None),
    bool: ("true or false", lambda value: {"true": True, "false": False}.get(str.lower(value))),
    int: ("a whole number", _int),
    float: ("a number that a float holds exactly", _float),
    Decimal: ("a decimal number", _decimal),
    str: ("text", _str),
    bytes: ("text", str.encode),
    date: ("a date such as 2030-01-07", date.fromisoformat),
    datetime: ("a time with its offset, such as 2030-01-07T09:00:00Z", _datetime),
    time: ("a time of day such as 09:00", time.fromisoformat),
    timedelta: ("a duration of a fixed length, such as 90 or 5m, so without months or years", _timedelta),
    UUID: ("a UUID", lambda value: UUID(str.strip(value))),
    Path: ("a path", Path),
}


def scalar(value: Value, kind: type) -> object:
    if type(value) is kind:
        return value
    base = next(base for base in kind.__mro__ if base in SCALARS)
    expected, convert = SCALARS[base]
    with suppress(ValueError, TypeError, ArithmeticError):
        converted = value if type(value) is base else convert(value)
        if converted is not None:
            return converted if kind is base else kind(converted)
    raise misfit(expected, value)


def is_choice(annotation: Any) -> bool:
    return get_origin(annotation) is Literal or (
        isinstance(annotation, type) and issubclass(annotation, Enum)
    )


def options_of(annotation: Any) -> list[tuple[Any, object]]:
    """Each member of an enum or a `Literal`, after its plain value."""
    members = get_args(annotation) or tuple(annotation)
    return [(member.value if isinstance(member, Enum) else member, member) for member in members]


def choice(value: Value, annotation: Any, convert: Callable[[Value, Any], Any] = scalar) -> object:
    """A member of the value's own type comes first."""
    if isinstance(annotation, type) and issubclass(annotation, Flag):
        with suppress(ValueError):
            return annotation(convert(value, int))
        raise misfit(f"flags of {annotation.__name__}", value)
    options = options_of(annotation)
    for plain, member in sorted(options, key=lambda option: type(option[0]) is not type(value)):
        with suppress(BadValue):
            if convert(value, type(plain)) == plain:
                return member
    raise misfit("one of " + ", ".join(repr(plain) for plain, _ in options), value)
