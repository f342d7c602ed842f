"""Arithmetic whose results are finite, bounded and exact."""

import operator
from collections.abc import Callable
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal, Inexact
from fractions import Fraction
from typing import TypeAlias

from wfcore.expressions.budget import Meter
from wfcore.expressions.errors import ExpressionError, mismatch
from wfcore.expressions.exactness import (
    APPROXIMATE,
    EXACT,
    MAX_BITS,
    ROUNDING,
    Amount,
    Form,
    amount_of,
    as_decimal,
    as_fraction,
    bits_of,
    decimal_context,
    in_range,
    number_for,
    out_of_range,
    printed,
)
from wfcore.values import MAX_DIGITS, Value, kind_of

Operator: TypeAlias = Callable[[Meter, Value, Value], Value]

NUMBERS = frozenset({int, float, Decimal})
SMALL = 2**63
_MAX_EXPONENT = 1_000_000
_SHORT = decimal_context(100, Inexact)
_GUARDED = decimal_context(40)
"""With digits to spare, so that a third as an exponent gives a cube's exact root."""


def need_number(value: Value) -> Value:
    if type(value) not in NUMBERS:
        raise mismatch("a number", value)
    return value


def rounded(amount: Amount, places: int, rounding: str = ROUND_HALF_UP) -> Decimal:
    if abs(places) >= MAX_DIGITS:
        raise out_of_range()
    try:
        unit = Decimal((0, (1,), -places))
        result: Decimal = in_range(as_decimal(amount, ROUNDING).quantize(unit, rounding, ROUNDING))
    except ArithmeticError:
        raise out_of_range() from None
    return result


def negate(meter: Meter, number: Value) -> Value:
    meter.read(need_number(number))
    if id(number) in meter.amounts:
        return multiply(meter, number, -1)
    return in_range(number.copy_negate()) if type(number) is Decimal else 0 - number


def _operator(
    symbol: str, on_plain: Callable[[Value, Value], Value], on_decimals: Callable[[Decimal, Decimal], Amount]
) -> Operator:
    """`on_plain` serves integers and fractions alike."""
    divides, keeps_integers = symbol in ("/", "//", "%"), symbol != "/"

    def calculate(meter: Meter, left: Value, right: Value) -> Value:
        left_kind, right_kind = type(left), type(right)
        if left_kind not in NUMBERS or right_kind not in NUMBERS:
            is_text = str in (left_kind, right_kind)
            hint = "; join text with ~, or convert it with | int or | decimal" if is_text else ""
            raise ExpressionError(f"cannot apply {symbol} to {kind_of(left)} and {kind_of(right)}{hint}")
        if divides and not right:
            raise ExpressionError("division by zero")
        if left_kind is int and right_kind is int and keeps_integers:
            result = on_plain(left, right)
            if not (-SMALL < result < SMALL and -SMALL < left < SMALL):
                meter.read(left)
                meter.read(in_range(result))
            return result
        (one, form), (other, other_form) = amount_of(meter, left), amount_of(meter, right)
        try:
            if isinstance(one, Decimal) and isinstance(other, Decimal):
                amount = on_decimals(one, other)
            else:
                amount = Fraction(on_plain(as_fraction(one), as_fraction(other)))
            return number_for(meter, amount, max(form, other_form))
        except ArithmeticError:
            raise out_of_range() from None

    return calculate


def _divide(left: Decimal, right: Decimal) -> Amount:
    """Decimals are tried first because they keep the zeros of an amount such as 12.50."""
    try:
        return _SHORT.divide(left, right)
    except Inexact:
        return as_fraction(left) / as_fraction(right)


def _floor_divmod(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    """Rounds down, as integers do. Decimals by themselves round towards zero."""
    quotient, rest = EXACT.divmod(left, right)
    if rest and (rest < 0) != (right < 0):
        return EXACT.subtract(quotient, 1), EXACT.add(rest, right)
    return quotient, rest


# Interest that is compounded in a loop gains digits each round, so these round at the limit and do not fail.
add = _operator("+", operator.add, ROUNDING.add)
subtract = _operator("-", operator.sub, ROUNDING.subtract)
multiply = _operator("*", operator.mul, ROUNDING.multiply)
_quotient = _operator("/", operator.truediv, _divide)
floor_divide = _operator("//", operator.floordiv, lambda left, right: _floor_divmod(left, right)[0])
modulo = _operator("%", operator.mod, lambda left, right: _floor_divmod(left, right)[1])


def divide(meter: Meter, left: Value, right: Value) -> Value:
    if type(left) is int and type(right) is int and 0 < right <= left < 10**15 and left % right == 0:
        return left / right
    return _quotient(meter, left, right)


def power(meter: Meter, base: Value, exponent: Value) -> Value:
    if not -_MAX_EXPONENT <= need_number(exponent) <= _MAX_EXPONENT:
        raise out_of_range()
    if not need_number(base) and exponent < 0:
        raise ExpressionError("division by zero")
    if type(base) is int and type(exponent) is int and exponent >= 0:
        if (base.bit_length() - 1) * exponent > MAX_BITS:
            raise out_of_range()
        result = in_range(base**exponent)
        meter.read(result)
        return result
    (one, form), (times, other_form) = amount_of(meter, base), amount_of(meter, exponent)
    form, whole = max(form, other_form), times == int(times)
    try:
        if whole and (amount := _whole_power(meter, one, int(times))) is not None:
            return number_for(meter, amount, form)
        if one < 0 and not whole:
            raise ExpressionError("the result is not a real number")
        meter.spend(100 if whole else 200)
        near = APPROXIMATE.power(*(_GUARDED.plus(as_decimal(part, _GUARDED)) for part in (one, times)))
        if form is Form.DECIMAL:
            return in_range(near)
        return number_for(meter, printed(in_range(float(near))), Form.ROUGH)
    except ArithmeticError:
        raise out_of_range() from None


def _whole_power(meter: Meter, base: Amount, times: int) -> Amount | None:
    """None if it has too many digits."""
    fraction = as_fraction(base)
    bits = (bits_of(fraction) - 1) * abs(times)
    if bits > MAX_BITS:
        return None
    meter.spend(4 + bits // 16)
    if isinstance(base, Decimal) and times > 0:
        with suppress(Inexact):
            return _SHORT.power(_SHORT.plus(base), times)
    return fraction**times
