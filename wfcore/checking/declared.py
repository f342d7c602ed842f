"""A declared input, payload or form field, as a type and as a need."""

from attrs import evolve

from wfcore.checking import types
from wfcore.checking.needs import ANYTHING, Need, ObjectNeed, only
from wfcore.checking.types import ANY, MISSING, NULL, NUMBERS, TEXTS, Type, ValueKind
from wfcore.values.fields import Field

_TYPES = {
    "string": types.TEXT,
    "integer": types.INTEGER,
    "number": types.NUMBER,
    "decimal": types.FRACTION,
    "boolean": types.BOOLEAN,
    "list": types.plain(ValueKind.LIST),
    "object": types.plain(ValueKind.OBJECT),
    "date": types.DATE,
    "datetime": types.DATETIME,
}


def given_type(declared: Field) -> Type:
    """Of a value that is there, and not null."""
    if declared.element:
        return types.list_of(given_type(declared.element))
    if declared.fields:  # Others pass through.
        return types.record({each.name: filled_type(each) for each in declared.fields}, ANY | MISSING)
    return _TYPES.get(declared.type or "", ANY)


def filled_type(declared: Field) -> Type:
    """Once its default has stood in for what was not given."""
    found = given_type(declared) | (NULL if declared.nullable else types.NEVER)
    if declared.required or not (found.is_unknown or declared.default is None):
        return found
    return found | (types.type_of(declared.default) if found.is_unknown else NULL)


def need_of(declared: Field) -> Need:
    if declared.type not in _TYPES:
        return ANYTHING
    kinds = _TYPES[declared.type].kinds
    takes = (NUMBERS if ValueKind.FRACTION in kinds else kinds) | (
        set() if declared.required and not declared.nullable else {ValueKind.NULL}
    )
    fields = {each.name: need_of(each) for each in declared.fields}
    return evolve(
        only(f"the type {declared.type}", takes, declared.convert),
        may_take=TEXTS | (NUMBERS if kinds & NUMBERS else set()),
        element=need_of(declared.element) if declared.element else None,
        objects=(ObjectNeed(fields, frozenset(each.name for each in declared.fields if each.required)),),
    )
