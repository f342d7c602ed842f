"""Filters that convert and round numbers."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_UP, Decimal

from wfcore.expressions.arithmetic import NUMBERS, exact, in_range, need_number, negate, out_of_range, rounded
from wfcore.expressions.budget import Run
from wfcore.expressions.errors import ExpressionError, mismatch, need_integer, need_text
from wfcore.expressions.filters.lists import ABSENT
from wfcore.values import MAX_DIGITS, Value

_NUMERAL = re.compile(r"[+-]?(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][+-]?\d{1,9})?")
_ROUNDINGS = {"common": ROUND_HALF_UP, "ceil": ROUND_CEILING, "floor": ROUND_FLOOR}


def _converted(run: Run, value: Value, default: Value, convert: Callable[[Decimal], Value]) -> Value:
    """Unlike Jinja's, these filters never turn what is no number into 0 unasked."""
    run.spend(10)
    if type(value) in NUMBERS:
        number = exact(value)
    elif type(value) is bool:
        number = Decimal(value)
    elif type(value) is str and _NUMERAL.fullmatch(value.strip()):
        number = Decimal(value.strip())
    elif default is not ABSENT:
        return default
    elif type(value) is str:
        raise ExpressionError("the text is not a number such as 1234.5")
    else:
        raise mismatch("a number or text", value)
    if abs(number.adjusted()) >= MAX_DIGITS:
        raise out_of_range()
    return in_range(convert(number))


def _int(run: Run, value: Value, default: Value = ABSENT, base: Value = 10) -> Value:
    if need_integer(base) == 10 or type(value) is not str:
        return _converted(run, value, default, lambda number: int(rounded(number, 0, ROUND_DOWN)))
    if not 2 <= base <= 36:
        raise ExpressionError("the base must be from 2 to 36")
    if len(value) > MAX_DIGITS:
        raise out_of_range()
    with suppress(ValueError):
        return in_range(int(value, base))
    if default is ABSENT:
        raise ExpressionError(f"the text is not an integer in base {base}")
    return default


def _float(run: Run, value: Value, default: Value = ABSENT) -> Value:
    return _converted(run, value, default, float)


def _decimal(run: Run, value: Value, default: Value = ABSENT) -> Value:
    return _converted(run, value, default, Decimal)


def _round(run: Run, value: Value, precision: Value = 0, method: Value = "common") -> Value:
    run.spend(10)
    kind, places = type(need_number(value)), need_integer(precision)
    if need_text(method) not in _ROUNDINGS:
        raise ExpressionError("the method must be 'common', 'ceil' or 'floor'")
    if kind is int and places >= 0:
        return value
    return in_range(kind(rounded(value, places, _ROUNDINGS[method])))


FILTERS: dict[str, Callable[..., Value]] = {
    "abs": lambda run, value: negate(run, value) if need_number(value) < 0 else value,
    "decimal": _decimal,
    "float": _float,
    "int": _int,
    "round": _round,
}
