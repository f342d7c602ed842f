"""Arithmetic whose results are finite and bounded, and exact wherever a decimal takes part."""

import math
import operator
from collections.abc import Callable
from decimal import (
    ROUND_HALF_UP,
    Context,
    Decimal,
    DivisionByZero,
    Inexact,
    InvalidOperation,
    Overflow,
    Underflow,
)
from typing import TypeAlias

from wfcore.expressions.budget import Run
from wfcore.expressions.errors import ExpressionError, mismatch
from wfcore.values import MAX_DIGITS, Value, kind_of

Operator: TypeAlias = Callable[[Run, Value, Value], Value]

NUMBERS = frozenset({int, float, Decimal})
SMALL = 2**63
_INTEGER_BOUND = 10**MAX_DIGITS
_MAX_EXPONENT = 1_000_000


def _context(digits: int, *traps: type[Inexact]) -> Context:
    """Every setting is given, since any that is left out would come from the host's defaults."""
    always = [InvalidOperation, DivisionByZero, Overflow, Underflow]
    return Context(digits, ROUND_HALF_UP, -MAX_DIGITS, MAX_DIGITS - 1, 1, 0, [], [*always, *traps])


_EXACT = _context(MAX_DIGITS, Inexact)
_ROUNDING = _context(MAX_DIGITS)
_APPROXIMATE = _context(28)


def out_of_range() -> ExpressionError:
    return ExpressionError(f"a number is out of range: too large, or longer than {MAX_DIGITS} digits")


def need_number(value: Value) -> Value:
    if type(value) not in NUMBERS:
        raise mismatch("a number", value)
    return value


def in_range(number: Value) -> Value:
    kind = type(number)
    if kind is int:
        if -_INTEGER_BOUND < number < _INTEGER_BOUND:
            return number
    elif kind is Decimal:
        # No amount should read "-0.00".
        return number if number else number.copy_abs()
    elif kind is complex:
        raise ExpressionError("the result is not a real number")
    elif math.isfinite(number):
        return number
    raise out_of_range()


def exact(number: Value) -> Decimal:
    """A float counts as the digits that it prints as, so 1.19 is 1.19."""
    return Decimal(repr(number) if type(number) is float else number)


def rounded(number: Value, places: int, rounding: str = ROUND_HALF_UP) -> Decimal:
    if abs(places) >= MAX_DIGITS:
        raise out_of_range()
    try:
        result: Decimal = in_range(exact(number).quantize(Decimal((0, (1,), -places)), rounding, _ROUNDING))
    except ArithmeticError:
        raise out_of_range() from None
    return result


def negate(run: Run, number: Value) -> Value:
    run.read(need_number(number))
    return in_range(number.copy_negate()) if type(number) is Decimal else -number


def _operator(
    symbol: str, on_plain: Callable[[Value, Value], Value], on_decimals: Callable[[Decimal, Decimal], Decimal]
) -> Operator:
    divides = symbol in ("/", "//", "%")

    def calculate(run: Run, left: Value, right: Value) -> Value:
        left_kind, right_kind = type(left), type(right)
        if left_kind not in NUMBERS or right_kind not in NUMBERS:
            hint = "; join text with ~, or convert it with | int or | decimal" * (
                str in (left_kind, right_kind)
            )
            raise ExpressionError(f"cannot apply {symbol} to {kind_of(left)} and {kind_of(right)}{hint}")
        if divides and not right:
            raise ExpressionError("division by zero")
        try:
            if left_kind is Decimal or right_kind is Decimal:
                run.read(left)
                run.read(right)
                result = on_decimals(exact(left), exact(right))
            else:
                result = on_plain(left, right)
                if type(result) is not complex and -SMALL < result < SMALL and -SMALL < left < SMALL:
                    return result
                run.read(left)
        except ZeroDivisionError:
            raise ExpressionError("division by zero") from None
        except ArithmeticError:
            raise out_of_range() from None
        result = in_range(result)
        run.read(result)
        return result

    return calculate


def _divide(left: Decimal, right: Decimal) -> Decimal:
    try:
        return _EXACT.divide(left, right)
    except Inexact:
        return _APPROXIMATE.divide(left, right)


def _floor_divmod(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    """Rounds down, as integers do. Decimals by themselves round towards zero."""
    quotient, rest = _EXACT.divmod(left, right)
    if rest and (rest < 0) != (right < 0):
        return _EXACT.subtract(quotient, 1), _EXACT.add(rest, right)
    return quotient, rest


def _plain_power(base: Value, exponent: Value) -> Value:
    whole = type(base) is int and type(exponent) is int and exponent > 0
    # A digit takes less than four bits, so past this the result is not worth working out.
    if whole and (base.bit_length() - 1) * exponent > 4 * MAX_DIGITS:
        raise out_of_range()
    return base**exponent


def _decimal_power(base: Decimal, exponent: Decimal) -> Decimal:
    if not exponent:
        return Decimal(1)
    if not base and exponent < 0:
        raise ZeroDivisionError
    if exponent != int(exponent):
        if base < 0:
            raise ExpressionError("the result is not a real number")
        return _APPROXIMATE.power(_APPROXIMATE.plus(base), _APPROXIMATE.plus(exponent))
    try:
        return _EXACT.power(_EXACT.plus(base), exponent)
    except Inexact:
        return _APPROXIMATE.power(_EXACT.plus(base), exponent)


add = _operator("+", operator.add, _EXACT.add)
subtract = _operator("-", operator.sub, _EXACT.subtract)
multiply = _operator("*", operator.mul, _EXACT.multiply)
floor_divide = _operator("//", operator.floordiv, lambda left, right: _floor_divmod(left, right)[0])
modulo = _operator("%", operator.mod, lambda left, right: _floor_divmod(left, right)[1])
_quotient = _operator("/", operator.truediv, _divide)
_power = _operator("**", _plain_power, _decimal_power)


def divide(run: Run, left: Value, right: Value) -> Value:
    if type(left) is Decimal or type(right) is Decimal:
        run.spend(20)
    return _quotient(run, left, right)


def power(run: Run, base: Value, exponent: Value) -> Value:
    if not -_MAX_EXPONENT <= need_number(exponent) <= _MAX_EXPONENT:
        raise out_of_range()
    if type(base) is Decimal or type(exponent) is Decimal:
        # A whole power takes one long multiplication per bit of the exponent, any other a logarithm.
        times = abs(int(exponent))
        digits = min(len(str(need_number(base))) * (times + 1), MAX_DIGITS)
        run.spend(digits * (times.bit_length() + 1) if exponent == int(exponent) else 1000)
    return _power(run, base, exponent)
