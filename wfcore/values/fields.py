"""Declared values: a workflow's inputs, its signals' payloads and a human task's fields."""

import re
from contextlib import suppress
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Literal, TypeAlias, get_args

from attrs import frozen

from wfcore.problems import quoted, suggestion
from wfcore.values import MAX_DIGITS, BadValue, Value, Variables, copy_of, kind_of
from wfcore.values.json_text import exact_number, from_json
from wfcore.values.limits import DEFAULT_LIMITS, Limits
from wfcore.values.spelling import is_near_miss
from wfcore.values.times import iso_text, parse_time

FieldType: TypeAlias = Literal[
    "string", "integer", "number", "decimal", "boolean", "list", "object", "date", "datetime", "any"
]
FIELD_TYPES: tuple[FieldType, ...] = get_args(FieldType)

_TYPES: dict[type, FieldType] = dict(
    zip((str, int, float, Decimal, bool, list, dict), FIELD_TYPES, strict=False)
)
_AS_IT_IS: dict[FieldType | None, type] = {name: kind for kind, name in _TYPES.items()}

_INTEGER = re.compile(rf"[+-]?[0-9]{{1,{MAX_DIGITS}}}")
_FRACTION = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]{1,4})?")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXAMPLES = {
    "string": "text",
    "integer": "an integer such as 42",
    "number": "a number such as 1234.5",
    "decimal": "a decimal such as 1234.50",
    "boolean": "true or false",
    "list": "a list such as [1, 2]",
    "object": 'an object such as {"a": 1}',
    "date": "a date such as 2030-01-07",
    "datetime": "a time with its offset, such as 2030-01-07T09:00:00Z",
}
_MOST_PROBLEMS = 20


class Mistyped(BadValue):
    """A value that is not as it was declared."""


@frozen
class Field:
    name: str
    type: FieldType | None = None
    required: bool = False
    default: Value = None
    sensitive: bool = False
    fields: "tuple[Field, ...]" = ()
    """Those of an object that are described."""
    element: "Field | None" = None
    """What each element of a list is."""
    nullable: bool = False
    """Whether null is a value like any other, and does not stand for the default."""
    required_for: tuple[str, ...] = ()
    """The outcomes of a human task that need it, where not all do."""

    def is_required_for(self, outcome: str | None) -> bool:
        return self.required or outcome in self.required_for

    def convert(self, value: Value, limits: Limits = DEFAULT_LIMITS) -> Value:
        """`value` as this field's type. Raises `Mistyped`, which never shows a sensitive value."""
        return self._convert(value, self.name, limits, self.sensitive)

    def fits(self, value: Value) -> bool:
        """Whether it is of this type as it stands."""
        with suppress(Mistyped):
            return repr(self.convert(value)) == repr(value)
        return False

    def _convert(self, value: Value, path: str, limits: Limits, sensitive: bool) -> Value:
        if (
            self.type is None
            or self.type == "any"
            or (value is None and (self.nullable or not self.required))
        ):
            return value
        converted = value
        if type(value) is not _AS_IT_IS.get(self.type):
            try:
                converted = _fit(_read(value, self.type, limits) if type(value) is str else value, self.type)
            except (ValueError, InvalidOperation):
                converted = None
        if converted is None:
            shown = kind_of(value) if sensitive or type(value) is not str else quoted(value)
            raise Mistyped(f"{path} must be {_EXAMPLES[self.type]}, not {shown}")
        if element := self.element:
            return [
                element._convert(each, f"{path}[{at}]", limits, sensitive)
                for at, each in enumerate(converted)
            ]
        if self.fields:
            converted = dict(converted)
            if problems := fill(self.fields, converted, limits, prefix=f"{path}.", sensitive=sensitive):
                raise Mistyped("; ".join(problems))
        return converted


def fill(
    fields: tuple[Field, ...],
    values: Variables,
    limits: Limits,
    *,
    prefix: str,
    sensitive: bool = False,
    keeps_null: bool = False,
    refuses_slips: bool = False,
) -> list[str]:
    """Converts `values` in place, and adds the defaults, which also replace null. Returns what is wrong.

    With `refuses_slips`, that includes a near miss of an absent name. Within a payload its sender could not help that.
    """
    problems: list[str] = []
    others: list[str] | None = None
    for each in fields:
        name = each.name
        if type(values.get(name)) is _AS_IT_IS.get(each.type) and not (each.element or each.fields):
            continue
        if name in values and (values[name] is not None or each.required or each.nullable or keeps_null):
            try:
                values[name] = each._convert(values[name], prefix + name, limits, sensitive or each.sensitive)
            except Mistyped as error:
                problems.append(str(error))
            continue
        path = prefix + name
        others = sorted(values.keys() - {each.name for each in fields}) if others is None else others
        if each.required:
            typed = suggestion(name, others) if len(problems) < _MOST_PROBLEMS else None
            problems.append(f"{path} is required" + (f" (is {typed!r} meant to be it?)" if typed else ""))
        elif (
            refuses_slips
            and name not in values
            and (typed := next((key for key in others if is_near_miss(key, name)), None))
        ):
            problems.append(f"{path} is not given, but {typed!r} is; correct that name, or give both")
        else:
            values[name] = copy_of(each.default)
    return problems


def field_type(name: str | None) -> FieldType | None:
    return next((each for each in FIELD_TYPES if each == name), None)


def type_of(value: Value) -> FieldType | None:
    return _TYPES.get(type(value))


def _read(text: str, wanted: str, limits: Limits) -> Value:
    if wanted == "string":
        return text
    text = text.strip()
    if wanted == "date":
        return date.fromisoformat(text).isoformat()
    if wanted == "datetime":
        return iso_text(parse_time(text))
    if wanted == "boolean":
        return _BOOLEANS.get(text.lower())
    if wanted in ("list", "object"):
        return from_json(text, wanted, limits)
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text):
        return exact_number(text) if wanted == "number" else Decimal(text)
    return None


def _fit(value: Value, wanted: str) -> Value:
    kind = type(value)
    if kind in (int, float, Decimal):
        exact = Decimal(str(value))
        if wanted == "integer":
            whole = exact.adjusted() < MAX_DIGITS and exact == exact.to_integral_value()
            return int(exact) if whole else None
        return {"number": value, "decimal": exact}.get(wanted)
    return value if type_of(value) == ("string" if wanted.startswith("date") else wanted) else None
