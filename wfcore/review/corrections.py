"""What a reviewer types, as the variables that a release writes."""

import re
from typing import TypeAlias, cast

from returns.result import Failure, Result, Success

from wfcore.problems import did_you_mean
from wfcore.values import BadValue, Value, Variables, kind_of
from wfcore.values.fields import Field, type_of

ValuePath: TypeAlias = tuple[str | int, ...]
"""A variable's name, then the keys and positions that lead to a value within it."""


def corrected(name: str, typed_text: str, current_value: Value) -> Value:
    """`typed_text` with the type of the value that it replaces, and with every digit as typed.

    It stays text where that value is text, null or missing (None). Raises `BadValue`, whose message never
    shows either value, since the variable may be sensitive.
    """
    field = Field(name, type_of(current_value) or "string", required=True, sensitive=True)
    try:
        return field.convert(typed_text)
    except BadValue as problem:
        raise BadValue(f"{str(problem).removesuffix(', not text')}, like its present value") from None


def steps_of(name: str) -> list[str]:
    """Of `address.city`, or of that name as pages spell it."""
    return [step.strip() for step in re.split("[.›]", name)]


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
