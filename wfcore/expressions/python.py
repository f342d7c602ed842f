"""The Python dialect: operators and filters that are Python's own, within the bounds of an evaluation.

Times and durations are stored as text and seconds, so they are reckoned with as microseconds.
"""

import decimal
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain

from wfcore.expressions.budget import Meter, join_as_text
from wfcore.expressions.errors import ExpressionError
from wfcore.expressions.exactness import in_range, out_of_range
from wfcore.expressions.operators import OPERATORS as BOUNDED
from wfcore.values import MAX_DIGITS, Value, kind_of, to_value
from wfcore.values.times import DAY, iso_text, micros_in, parse_time, to_datetime, to_micros

Function = Callable[..., Value]

TEXT_METHODS = (
    "capitalize", "casefold", "count", "endswith", "find", "isalnum", "isalpha", "isdigit", "islower", "isupper",
    "lower", "lstrip", "removeprefix", "removesuffix", "replace", "rsplit", "rstrip", "split", "splitlines",
    "startswith", "strip", "title", "upper", "zfill",
)  # fmt: skip
LAZY = frozenset({"any", "all", "next"})
"""They take no more of a comprehension than they need, as from a generator."""

_EPOCH = date(1970, 1, 1)
_MOST_BITS = 4 * MAX_DIGITS
# That of a new thread, whatever the host has made of its own.
_DECIMALS = decimal.Context(
    28, decimal.ROUND_HALF_EVEN, -999_999, 999_999, 1, 0,
    traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow],
)  # fmt: skip
_NO_DEFAULT = object()


def _pythons(function: Function, cost: Callable[..., object] | None = None) -> Function:
    """`cost` sees the operands first, and refuses what would be too large."""

    def apply(meter: Meter, *operands: Value, **named: Value) -> Value:
        try:
            for operand in operands:
                meter.read(operand)
            if cost:
                cost(meter, *operands)
            if all(type(each) in (int, float, str) for each in operands) and function is not Decimal:
                result = function(*operands, **named)
            else:
                with decimal.localcontext(_DECIMALS):
                    result = function(*operands, **named)
        except ZeroDivisionError:
            raise ExpressionError("division by zero") from None
        except (ArithmeticError, LookupError, TypeError, ValueError, StopIteration) as error:
            # Python's own message may quote a sensitive value.
            kinds = " and ".join(kind_of(each) for each in operands if not hasattr(each, "__next__"))
            raise ExpressionError(f"Python raises {type(error).__name__}{kinds and ' for '}{kinds}") from None
        return _storable(meter, result)

    return apply


def _storable(meter: Meter, result: Value) -> Value:
    kind = type(result)
    if kind is complex or (kind is Decimal and not result.is_finite()):
        raise out_of_range()
    if kind is str:
        meter.check_size(len(result))
    return in_range(result) if kind is int or kind is float else result


def _short(meter: Meter, *operands: Value) -> None:
    """For what takes time in the digits of a number as it is written out."""
    for each in operands:
        if type(each) is Decimal and abs(each.adjusted()) > MAX_DIGITS:
            raise out_of_range()


def _power(meter: Meter, base: Value, exponent: Value) -> None:
    if type(base) is type(exponent) is int and (abs(base).bit_length() - 1) * exponent > _MOST_BITS:
        raise out_of_range()
    meter.spend(20)


def _rounding(meter: Meter, number: Value, places: Value = None) -> None:
    _short(meter, number)
    if type(places) is int and abs(places) > MAX_DIGITS:
        raise out_of_range()


def _widths(meter: Meter, value: Value, spec: Value = "") -> None:
    _short(meter, value)
    meter.check_size(sum(int(digits[:12]) for digits in re.findall(r"\d+", str(spec))))


def _replacing(meter: Meter, text: Value, old: Value, new: Value, *_: Value) -> None:
    meter.check_size(len(text) + str.count(text, old) * (len(new) - len(old)))


def _joining(meter: Meter, texts: Value, separator: Value) -> None:
    meter.read_all(texts)
    meter.check_size(len(separator) * (len(texts) - 1))


def _whole(meter: Meter, *operands: Value) -> None:
    for each in operands:
        meter.read_all(each)


def _sequences_too(symbol: str, function: Function) -> Function:
    on_numbers = _pythons(function)

    def apply(meter: Meter, left: Value, right: Value) -> Value:
        is_sequence = type(left) in (str, list) or type(right) in (str, list)
        return (BOUNDED[symbol] if is_sequence else on_numbers)(meter, left, right)

    return apply


def _remainder(left: Value, right: Value) -> Value:
    if type(left) is str:  # Formatting, whose result has no bound.
        raise TypeError
    return left % right


OPERATORS: Mapping[str, Function] = {
    "+": _sequences_too("+", operator.add),
    "-": _pythons(operator.sub),
    "*": _sequences_too("*", operator.mul),
    "/": _pythons(operator.truediv),
    "//": _pythons(operator.floordiv),
    "%": _pythons(_remainder),
    "**": _pythons(operator.pow, _power),
    "unary -": _pythons(operator.neg),
    "unary +": _pythons(operator.pos),
}
COMPARISONS: Mapping[str, Function] = {
    **{
        symbol: _pythons(function, _whole)
        for symbol, function in zip(
            ("<", "<=", ">", ">=", "in", "not in"),
            (
                operator.lt,
                operator.le,
                operator.gt,
                operator.ge,
                lambda a, b: a in b,
                lambda a, b: a not in b,
            ),
            strict=True,
        )
    },
    "==": lambda meter, left, right: _equal(meter, left, right),
    "!=": lambda meter, left, right: not _equal(meter, left, right),
}


def _equal(meter: Meter, left: Value, right: Value) -> bool:
    if type(left) is type(right):
        meter.read_all(left)
    return bool(left == right)


def concatenated(meter: Meter, *parts: Value) -> Value:
    """An f-string. What is annotated `int` may be a boolean."""
    return join_as_text(meter, [str(each) if each is None or type(each) is bool else each for each in parts])


def _extreme(choose: Function) -> Function:
    """`keys` has the key of each element."""

    def pick(elements: Value, keys: Value = None, default: Value = _NO_DEFAULT) -> Value:
        elements = list(elements)
        if not elements and default is not _NO_DEFAULT:
            return default
        return (
            choose(elements) if keys is None else elements[choose(range(len(elements)), key=keys.__getitem__)]
        )

    return pick


def _sorted(elements: Value, keys: Value = None, reverse: Value = False) -> Value:
    elements = list(elements)
    order = sorted(
        range(len(elements)), key=(elements if keys is None else keys).__getitem__, reverse=reverse
    )
    return [elements[at] for at in order]


def _text_method(name: str) -> Function:
    def call(text: Value, *arguments: Value, **named: Value) -> Value:
        given = (tuple(each) if type(each) is list else each for each in arguments)  # As for `startswith`.
        return getattr(str, name)(text, *given, **named)

    costs: dict[str, Function] = {"replace": _replacing, "zfill": _widths}
    return _pythons(call, costs.get(name))


def _unpacked(elements: Value, count: int) -> Value:
    if len(elements) != count:
        raise ValueError
    return list(elements)


def _micros(value: Value) -> int:
    if type(value) is not str:
        return micros_in(timedelta(seconds=value))
    return (
        (date.fromisoformat(value) - _EPOCH).days * DAY if len(value) == 10 else to_micros(parse_time(value))
    )


def _time_at(micros: int) -> str:
    return iso_text(to_datetime(0) + timedelta(microseconds=micros))


def _flattened(lists: Iterable[Value]) -> Value:
    """An item that a reviewer has discarded has left null."""
    return list(chain.from_iterable(filter(None, lists)))


FILTERS: Mapping[str, Function] = {
    **{name: _text_method(name) for name in TEXT_METHODS},
    **{each.__name__: _pythons(each) for each in (abs, all, any, bool, float, next)},
    **{each.__name__: _pythons(each, _short) for each in (int, math.ceil, math.floor)},
    **{each.__name__: _pythons(each, _whole) for each in (str, repr)},
    **{each.__name__: _pythons(_extreme(each), _whole) for each in (min, max)},
    "decimal": _pythons(Decimal),
    "dict": _pythons(dict),
    "enumerate": _pythons(lambda elements, start=0: list(map(list, enumerate(elements, start)))),
    "flatten": _pythons(_flattened, _whole),
    "format": _pythons(format, _widths),
    "get": _pythons(dict.get),
    "join": _pythons(lambda texts, separator: str.join(separator, texts), _joining),
    "quantize": _pythons(Decimal.quantize),
    "round": _pythons(round, _rounding),
    "sorted": _pythons(_sorted, _whole),
    "sum": _pythons(sum, _whole),
    "unpack": _pythons(_unpacked),
    "updated": _pythons(dict.__or__),
    "zip": _pythons(lambda *lists, strict=False: list(map(list, zip(*lists, strict=strict)))),
    "micros": _pythons(_micros),
    "as_date": _pythons(lambda micros: (_EPOCH + timedelta(microseconds=micros)).isoformat()),
    "as_datetime": _pythons(_time_at),
    "as_timedelta": _pythons(lambda micros: to_value(timedelta(microseconds=micros), "")),
}
