"""What a reviewer types, as the variables that a release writes."""

import re
from contextlib import suppress
from typing import TypeAlias, cast

from returns.result import Failure, Result, Success

from wfcore.problems import did_you_mean
from wfcore.values import BadValue, Value, Variables, kind_of
from wfcore.values.fields import Field, Mistyped, type_of

ValuePath: TypeAlias = tuple[str | int, ...]
"""A variable's name, then the keys and positions that lead to a value within it."""

_NUMBERS = ("integer", "decimal", "number")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_THREE_PLACES = re.compile(r"-?[0-9]+\.[0-9]{3}")


def refuse_ambiguous(field: Field, text: str) -> None:
    """For what a person typed. Raises `BadValue` for `1.000`, which to many is a thousand."""
    if field.type in _NUMBERS and _MAYBE_THOUSANDS.fullmatch(text.strip()):
        fraction = "" if field.type == "integer" else ", and a fraction with a fourth digit (1.2500)"
        raise BadValue(
            f"{field.name} can be read in two ways: write thousands without a point (1250){fraction}"
        )


def corrected(name: str, typed_text: str, current_value: Value) -> Value:
    """`typed_text` with the type of the value that it replaces, and with every digit as typed.

    It stays text where that value is text, null or missing (None). Raises `BadValue`, whose message never
    shows either value, since the variable may be sensitive.
    """
    kind = type_of(current_value) or "string"
    # JSON writes a round price as a whole number. What must stay one is declared so, and the release checks that.
    field = Field(name, "decimal" if kind == "integer" else kind, required=True, sensitive=True)
    if kind in _NUMBERS and not _THREE_PLACES.fullmatch(str(current_value)):
        refuse_ambiguous(field, typed_text)
    try:
        value = field.convert(typed_text)
    except Mistyped as problem:
        raise BadValue(f"{str(problem).removesuffix(', not text')}, like its present value") from None
    with suppress(Mistyped):
        return Field(name, "integer").convert(value) if kind == "integer" else value
    return value


def steps_of(name: str) -> list[str]:
    """Of `address.city`, or of that name as pages spell it."""
    return [step.strip() for step in name.split("›" if "›" in name else ".")]


def path_named(name: str, variables: Variables) -> ValuePath:
    """The path that a person means. Pages count a list's elements from 1."""
    if name in variables:
        return (name,)
    path: ValuePath = ()
    for step in steps_of(name):
        in_list = "›" in name and type(value_at(variables, path).value_or(None)) is list
        path += (int(step) - 1 if in_list and re.fullmatch("[0-9]{1,9}", step) else step,)
    return path


def value_at(variables: Variables, path: ValuePath) -> Result[Value, str]:
    value: Value = variables
    for key in path:
        if type(value) is dict and key not in value:
            return Failure(f"the task sees no {key!r}{did_you_mean(str(key), value)}")
        if type(value) is not dict and not (type(value) is list and key in range(len(value))):
            return Failure(f"{kind_of(value)} has no key {key!r}")
        value = cast(Value, value)[key]
    return Success(value)


def with_correction(changed: Variables, variables: Variables, path: ValuePath, value: Value) -> Variables:
    """`changed`, and the whole variable in which the value at `path` is replaced or added."""
    name = str(path[0])
    return changed | {name: _replaced((variables | changed).get(name), path[1:], value)}


def _replaced(whole: Value, path: ValuePath, value: Value) -> Value:
    if not path:
        return value
    copy = whole.copy()
    copy[path[0]] = _replaced(whole[path[0]], path[1:], value) if path[1:] else value
    return copy
