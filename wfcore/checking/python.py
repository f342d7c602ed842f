"""What the filters of the Python dialect take and give."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from wfcore.checking import operations, types
from wfcore.checking.findings import Site
from wfcore.checking.needs import ANYTHING, Need, only
from wfcore.checking.types import (
    BOOLEAN,
    FRACTION,
    INTEGER,
    NEVER,
    NULL,
    TEXT,
    Type,
    ValueKind,
    list_of,
    tuple_of,
)
from wfcore.expressions.python import TEXT_METHODS

_TEXT, _OBJECT = only("text", types.TEXTS), only("a dict", types.OBJECTS)
_NUMBER = only("a number", types.NUMBERS | types.BOOLEANS)
_NUMERAL = only("a number or text", _NUMBER.takes | types.TEXTS)
_COLLECTION = only("a list, a dict or text", types.LISTS | types.OBJECTS | types.TEXTS)
_NUMBERS = Need(name="a list of numbers", takes=types.LISTS, element=_NUMBER)


class _Call(NamedTuple):
    value: Type
    given: Sequence[Type]
    named: Mapping[str, Type]

    @property
    def elements(self) -> Type:
        return operations.visited(self.value)


def _number_like(found: Type) -> Type:
    whole = INTEGER if found.kinds & (types.INTEGERS | types.BOOLEANS) else NEVER
    return types.ANY if found.is_unknown else whole | found.only(frozenset({ValueKind.FRACTION}))


def _pairs_as_dict(call: _Call) -> Type:
    pair = call.value.elements
    values = pair.positions[-1] if pair.positions else pair.elements
    return types.record({}, values | operations.values(call.value))


def _updated(call: _Call) -> Type:
    """A record stays one. Under a key that is data, any value may be new."""
    [other] = call.given
    if other.is_unknown or call.value.is_unknown or len(other.variants) != 1:
        return types.ANY
    new = other.variants[0]
    anywhere = new.rest.without(ValueKind.MISSING)
    return types.union(
        types.record(
            {**{name: each | anywhere for name, each in old.fields.items()}, **new.fields},
            old.rest.without(ValueKind.MISSING) | anywhere if anywhere.kinds else old.rest,
        )
        for old in call.value.variants
    )


_Result: TypeAlias = Type | Callable[[_Call], Type]


def _each(names: str, need: Need, result: _Result) -> dict[str, tuple[Need, _Result]]:
    return dict.fromkeys(names.split(), (need, result))


RULES = {
    **_each(" ".join(TEXT_METHODS), _TEXT, TEXT),
    **_each(
        " ".join(each for each in TEXT_METHODS if each.startswith("is") or "with" in each), _TEXT, BOOLEAN
    ),
    **_each("count find", _TEXT, INTEGER),
    **_each("split rsplit splitlines", _TEXT, list_of(TEXT)),
    **_each("str repr format", ANYTHING, TEXT),
    **_each("join", _COLLECTION, TEXT),
    **_each("bool", ANYTHING, BOOLEAN),
    **_each("any all", _COLLECTION, BOOLEAN),
    **_each("int micros", _NUMERAL, INTEGER),
    **_each("float decimal", _NUMERAL, FRACTION),
    **_each("ceil floor", _NUMBER, INTEGER),
    **_each("quantize", _NUMBER, FRACTION),
    **_each("abs", _NUMBER, lambda call: _number_like(call.value)),
    **_each("round", _NUMBER, lambda call: _number_like(call.value) if call.given else INTEGER),
    **_each("sum", _NUMBERS, lambda call: _number_like(call.elements | types.union(call.given or [INTEGER]))),
    **_each("min max", _COLLECTION, lambda call: call.elements | call.named.get("default", NEVER)),
    **_each("next", _COLLECTION, lambda call: call.elements | types.union(call.given)),
    **_each("sorted", _COLLECTION, lambda call: list_of(call.elements)),
    **_each(
        "unpack", _COLLECTION, lambda call: call.value if call.value.positions else list_of(call.elements)
    ),
    **_each("flatten", _COLLECTION, lambda call: list_of(call.elements.elements)),
    **_each("enumerate", _COLLECTION, lambda call: list_of(tuple_of([INTEGER, call.elements]))),
    **_each(
        "zip", _COLLECTION, lambda call: list_of(tuple_of(map(operations.visited, [call.value, *call.given])))
    ),
    **_each("dict", _COLLECTION, _pairs_as_dict),
    **_each(
        "get", _OBJECT, lambda call: operations.values(call.value) | types.union(call.given[1:] or [NULL])
    ),
    **_each("updated", _OBJECT, _updated),
    **_each("as_date", _NUMBER, types.DATE),
    **_each("as_datetime", _NUMBER, types.DATETIME),
    **_each("as_timedelta", _NUMBER, types.NUMBER),
}


def filtered(
    site: Site, name: str, path: str, value: Type, given: Sequence[Type], named: Mapping[str, Type]
) -> Type:
    need, result = RULES[name]
    site.fit(value, need, "the value", path)
    return result if isinstance(result, Type) else result(_Call(value, given, named))
