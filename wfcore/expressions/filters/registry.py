"""Every filter and test by name, the filters that apply others, and the check of a call's arguments."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from inspect import signature

from wfcore.expressions.budget import Meter
from wfcore.expressions.errors import ExpressionError, Undefined, need_list
from wfcore.expressions.filters import lists, numbers, texts, times
from wfcore.expressions.filters.lists import ABSENT, attributes
from wfcore.expressions.filters.predicates import TESTS
from wfcore.problems import did_you_mean
from wfcore.values import Value

CALL_STEPS = 5
_CONSTANT_TIME = frozenset({"count", "d", "default", "first", "last", "length"})
_NOT_THERE = object()

# Where a filter's arguments name another filter or a test, and which of the two.
_APPLIES = {
    "map": (0, "filter"),
    "select": (0, "test"),
    "reject": (0, "test"),
    "selectattr": (1, "test"),
    "rejectattr": (1, "test"),
}


def _default(meter: Meter, value: Value, default_value: Value = "", boolean: Value = False) -> Value:
    return default_value if boolean and not value else value


def _map(meter: Meter, value: Value, name: Value = None, /, *arguments: Value, **named: Value) -> Value:
    if name is None:
        return attributes(meter, value, named["attribute"], named.get("default", ABSENT))
    meter.spend(len(need_list(value)) * (CALL_STEPS + len(arguments) + len(named)))
    try:
        return [FILTERS[name](meter, element, *arguments, **named) for element in value]
    except Undefined as error:
        # One element's gap must not let an outer `default` replace the whole list.
        raise ExpressionError(str(error)) from None


def _chosen(meter: Meter, value: Value, attribute: Value, keep: bool, test: Sequence[Value]) -> Value:
    name, *arguments = test or [None]
    probes = name in ("defined", "undefined")
    subjects = attributes(meter, value, attribute, _NOT_THERE if probes else ABSENT)
    meter.spend(len(subjects) * 3)
    if probes:
        verdicts = [(subject is _NOT_THERE) == (name == "undefined") for subject in subjects]
    else:
        verdicts = [TESTS[name](meter, subject, *arguments) for subject in subjects] if name else subjects
    return [element for element, verdict in zip(value, verdicts, strict=True) if bool(verdict) is keep]


def _metered(function: Callable[..., Value]) -> Callable[..., Value]:
    """Charges a pass over the value or, where that costs more, over the result."""

    def metered(meter: Meter, value: Value, /, *arguments: Value, **named: Value) -> Value:
        meter.read(value)
        result = function(meter, value, *arguments, **named)
        if type(result) is str:
            meter.check_size(len(result))
            if type(value) is str and len(result) <= len(value):
                return result
        meter.read(result)
        return result

    return metered


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **lists.FILTERS,
    **numbers.FILTERS,
    **texts.FILTERS,
    **times.FILTERS,
    "d": _default,
    "default": _default,
    "map": _map,
    "reject": lambda meter, value, *test: _chosen(meter, value, None, False, test),
    "rejectattr": lambda meter, value, attribute, *test: _chosen(meter, value, attribute, False, test),
    "select": lambda meter, value, *test: _chosen(meter, value, None, True, test),
    "selectattr": lambda meter, value, attribute, *test: _chosen(meter, value, attribute, True, test),
}
FILTERS = {name: call if name in _CONSTANT_TIME else _metered(call) for name, call in _FUNCTIONS.items()}

_signature = cache(signature)


@cache
def parameters_of(kind: str, name: str) -> tuple[str, ...]:
    """The names of a filter's or test's arguments, in their order."""
    parameters = list(_signature((_FUNCTIONS if kind == "filter" else TESTS)[name]).parameters.values())[2:]
    return tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)


def check_call(kind: str, name: str, literals: Sequence[Value], keywords: Collection[str]) -> None:
    """Refuses what can never work. `literals` has the positional arguments, None for those computed."""
    functions = _FUNCTIONS if kind == "filter" else TESTS
    if name not in functions:
        raise ExpressionError(f"unknown {kind} {name!r}{did_you_mean(name, functions)}")
    parameters = _signature(functions[name])
    try:
        parameters.bind(None, None, *literals, **dict.fromkeys(keywords))
    except TypeError as error:
        raise ExpressionError(f"wrong arguments for the {kind} {name!r}: {error}") from None
    if kind != "filter" or name not in _APPLIES:
        return
    position, applied = _APPLIES[name]
    if len(literals) > position:
        if type(literals[position]) is not str:
            raise ExpressionError(f"{name} needs the name of a {applied} in quotes")
        check_call(applied, literals[position], literals[position + 1 :], keywords)
    elif name == "map" and set(keywords) - {"default"} != {"attribute"}:
        raise ExpressionError("map needs the name of a filter, or attribute= and perhaps default=")
