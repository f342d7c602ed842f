"""The tests that follow `is`."""

from collections.abc import Callable
from decimal import Decimal

from wfcore.expressions.arithmetic import modulo
from wfcore.expressions.budget import Meter
from wfcore.expressions.comparing import COMPARISONS
from wfcore.expressions.errors import need_integer, need_text
from wfcore.values import Value


def _of_kind(*kinds: type) -> Callable[[Meter, Value], bool]:
    return lambda meter, value: type(value) in kinds


def _on_text(holds: Callable[[str], bool]) -> Callable[[Meter, Value], bool]:
    def test(meter: Meter, value: Value) -> bool:
        meter.read(value)
        return holds(need_text(value))

    return test


def _with_affix(holds: Callable[[str, str], bool]) -> Callable[[Meter, Value, Value], bool]:
    def test(meter: Meter, value: Value, text: Value) -> bool:
        meter.read(text)
        return holds(need_text(value), need_text(text))

    return test


_COMPARISON_NAMES = {
    "==": ("eq", "equalto"),
    "!=": ("ne",),
    "<": ("lt", "lessthan"),
    "<=": ("le",),
    ">": ("gt", "greaterthan"),
    ">=": ("ge",),
    "in": (),
}

TEST_SYMBOLS = {name: symbol for symbol, names in _COMPARISON_NAMES.items() for name in (symbol, *names)}

TESTS: dict[str, Callable[..., Value]] = {
    **{name: COMPARISONS[symbol] for name, symbol in TEST_SYMBOLS.items()},
    "boolean": _of_kind(bool),
    "decimal": _of_kind(Decimal),
    # A value that reaches a test is defined. Where one may be missing, the caller answers these two.
    "defined": lambda meter, value: True,
    "undefined": lambda meter, value: False,
    "divisibleby": lambda meter, value, num: not modulo(meter, value, num),
    "endingwith": _with_affix(str.endswith),
    "even": lambda meter, value: not need_integer(value) & 1,
    "false": lambda meter, value: value is False,
    "float": _of_kind(float),
    "integer": _of_kind(int),
    "iterable": _of_kind(list, dict, str),
    "list": _of_kind(list),
    "lower": _on_text(str.islower),
    "mapping": _of_kind(dict),
    "none": _of_kind(type(None)),
    "null": _of_kind(type(None)),
    "number": _of_kind(int, float, Decimal),
    "object": _of_kind(dict),
    "odd": lambda meter, value: bool(need_integer(value) & 1),
    "sequence": _of_kind(list, dict, str),
    "startingwith": _with_affix(str.startswith),
    "string": _of_kind(str),
    "true": lambda meter, value: value is True,
    "upper": _on_text(str.isupper),
}
