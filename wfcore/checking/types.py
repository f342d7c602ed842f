"""What is known of a value before it exists: the kinds that it may have, and what lies within it."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from functools import reduce
from itertools import islice
from typing import Final, TypeAlias

from attrs import Factory, evolve, field, frozen

from wfcore.values import Value


class ValueKind(Enum):
    """Each with its name in messages."""

    TEXT = "text"
    INTEGER = "an integer"
    FRACTION = "a number"  # A float or a decimal.
    TRUE = "true"
    FALSE = "false"
    LIST = "a list"
    OBJECT = "an object"
    NULL = "null"

    UNKNOWN = "unknown"
    """It may also be anything else, so nothing is held against it."""
    MISSING = "missing"
    """The variable or field may not be there."""
    SELDOM_NULL = "seldom null"
    """Null only if a person or a caller insists. A test can find it, and no other use is doubted for it."""

    __hash__ = object.__hash__  # An enum's own is slow.


Kinds: TypeAlias = frozenset[ValueKind]
Constant: TypeAlias = str | int

TEXTS, INTEGERS = frozenset({ValueKind.TEXT}), frozenset({ValueKind.INTEGER})
LISTS, OBJECTS = frozenset({ValueKind.LIST}), frozenset({ValueKind.OBJECT})
NUMBERS = frozenset({ValueKind.INTEGER, ValueKind.FRACTION})
BOOLEANS = frozenset({ValueKind.TRUE, ValueKind.FALSE})
NULLS = frozenset({ValueKind.NULL, ValueKind.SELDOM_NULL})
VALUES = TEXTS | NUMBERS | BOOLEANS | LISTS | OBJECTS | {ValueKind.NULL}

# Past these, a type becomes vaguer, so that no workflow can make one grow without end.
_MOST_LITERALS = 64
_MOST_VARIANTS = 8
_LARGEST_BUILT = 2000
_DEEPEST_BUILT = 20


@frozen
class Variant:
    """One form of an object. A field that may be absent has `MISSING`, and `rest` is the type of any other key."""

    fields: Mapping[str, "Type"] = field(hash=False)
    rest: "Type" = field(hash=False)

    def get(self, name: str) -> "Type":
        return self.fields.get(name, self.rest)


@frozen
class Type:
    """Make one from the constants and functions of this module."""

    kinds: Kinds
    literals: frozenset[Constant] = frozenset()
    """Of the kinds that are not `unlisted`, the only values."""
    unlisted: Kinds = field(default=Factory(lambda self: self.kinds & (TEXTS | INTEGERS), takes_self=True))
    options: tuple[Constant, ...] = ()
    """All that was declared, as a task's outcomes are, whatever a test has since ruled out."""
    example: str | None = None
    """For text of one form, such as a date."""
    element: "Type | None" = field(default=None, hash=False)
    positions: "tuple[Type, ...] | None" = field(default=None, hash=False)
    """For a list of a known length."""
    variants: tuple[Variant, ...] = field(default=(), hash=False)
    size: int = field(init=False, eq=False, repr=False)
    depth: int = field(init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        size = depth = 0
        if self.element or self.variants:
            inner = [each for variant in self.variants for each in (variant.rest, *variant.fields.values())]
            inner += [self.element, *(self.positions or ())] if self.element else []
            size, depth = sum(each.size for each in inner), max(each.depth for each in inner)
        object.__setattr__(self, "size", size + 1)
        object.__setattr__(self, "depth", depth + 1)

    def __or__(self, other: "Type") -> "Type":
        """Either of the two."""
        if other is self or not other.kinds or self == other:
            return self
        return _either(self, other) if self.kinds else other

    def __str__(self) -> str:
        return described(self.kinds)

    @property
    def is_unknown(self) -> bool:
        return ValueKind.UNKNOWN in self.kinds

    @property
    def may_be_missing(self) -> bool:
        return ValueKind.MISSING in self.kinds

    @property
    def possible(self) -> Kinds:
        """The kinds that a use of it must reckon with."""
        return VALUES if ValueKind.UNKNOWN in self.kinds else self.kinds & VALUES

    @property
    def elements(self) -> "Type":
        """Of the list that it may be."""
        return (self.element or NEVER) | (ANY if self.is_unknown else NEVER)

    def only(self, kinds: Kinds) -> "Type":
        if self.kinds <= kinds:
            return self
        literals = frozenset(each for each in self.literals if kind_of(each) in kinds)
        example = self.example if ValueKind.TEXT in kinds else None
        lists = (self.element, self.positions) if ValueKind.LIST in kinds else (None, None)
        variants = self.variants if ValueKind.OBJECT in kinds else ()
        return Type(
            self.kinds & kinds, literals, self.unlisted & kinds, self.options, example, *lists, variants
        )

    def without(self, *kinds: ValueKind) -> "Type":
        return self if self.kinds.isdisjoint(kinds) else self.only(self.kinds.difference(kinds))

    def with_literals(self, literals: frozenset[Constant]) -> "Type":
        """Leaves out a kind of which no value remains."""
        gone = (TEXTS | INTEGERS) - self.unlisted - set(map(kind_of, literals))
        return evolve(self, literals=literals).without(*gone)

    def member(self, name: str) -> "Type":
        """`it.name`, with `MISSING` where it may have no such key."""
        found = union(variant.get(name) for variant in self.variants)
        if self.kinds & VALUES - OBJECTS:
            found |= MISSING
        return found.without(ValueKind.MISSING) | ANY if self.is_unknown else found


def _either(one: Type, other: Type) -> Type:
    kinds, unlisted = one.kinds | other.kinds, one.unlisted | other.unlisted
    literals = one.literals | other.literals
    if len(literals) > _MOST_LITERALS and literals not in (one.literals, other.literals):
        unlisted = kinds & (TEXTS | INTEGERS)
    if unlisted:
        literals = frozenset(each for each in literals if kind_of(each) not in unlisted)
    options = () if unlisted else tuple(dict.fromkeys(one.options + other.options))
    examples = {each.example for each in (one, other) if ValueKind.TEXT in each.kinds}
    element, positions = one.element or other.element, one.positions if one.element else other.positions
    if one.element and other.element:
        element, positions = one.element | other.element, None
        if one.positions and other.positions and len(one.positions) == len(other.positions):
            positions = tuple(map(Type.__or__, one.positions, other.positions))
    example = examples.pop() if len(examples) == 1 else None
    return Type(kinds, literals, unlisted, options, example, element, positions, _variants(one, other))


def _variants(one: Type, other: Type) -> tuple[Variant, ...]:
    """Those with different keys stay apart, so that a test of one field tells about the others."""
    variants = list(one.variants)
    for variant in other.variants:
        twin = next(
            (at for at, each in enumerate(variants) if each.fields.keys() == variant.fields.keys()), None
        )
        if twin is None:
            variants.append(variant)
        else:
            variants[twin] = _merged(variants[twin], variant)
    return tuple(variants) if len(variants) <= _MOST_VARIANTS else (reduce(_merged, variants),)


def _merged(one: Variant, other: Variant) -> Variant:
    names = {**one.fields, **other.fields}
    return Variant({name: one.get(name) | other.get(name) for name in names}, one.rest | other.rest)


def described(kinds: Kinds) -> str:
    names = {kind: kind.value for kind in ValueKind if kind in kinds & VALUES}
    if kinds >= NUMBERS:
        del names[ValueKind.INTEGER]
    if kinds & BOOLEANS:
        names |= dict.fromkeys(kinds & BOOLEANS, "a boolean")
    return " or ".join(dict.fromkeys(names.values())) or "unknown"


def plain(*kinds: ValueKind) -> Type:
    """Any value of these kinds."""
    element, variants = (
        ANY if ValueKind.LIST in kinds else None,
        (Variant({}, ANY),) if ValueKind.OBJECT in kinds else (),
    )
    return Type(frozenset(kinds), element=element, variants=variants)


NEVER: Final = Type(frozenset())
ANY: Final = Type(frozenset({ValueKind.UNKNOWN}))
MISSING, NULL, SELDOM_NULL = plain(ValueKind.MISSING), plain(ValueKind.NULL), plain(ValueKind.SELDOM_NULL)
TEXT, INTEGER, FRACTION, NUMBER = (
    plain(ValueKind.TEXT),
    plain(ValueKind.INTEGER),
    plain(ValueKind.FRACTION),
    plain(*NUMBERS),
)
TRUE, FALSE, BOOLEAN = plain(ValueKind.TRUE), plain(ValueKind.FALSE), plain(*BOOLEANS)
DATE, DATETIME = Type(TEXTS, example="2030-01-07"), Type(TEXTS, example="2030-01-07T09:00:00Z")


def union(types: Iterable[Type]) -> Type:
    return reduce(Type.__or__, types, NEVER)


def one_of(options: Iterable[Constant]) -> Type:
    """A declared choice: outcomes, an enum or a `Literal`. A comparison with any other value is a mistake."""
    declared = tuple(dict.fromkeys(options))
    return Type(frozenset(map(kind_of, declared)), frozenset(declared), frozenset(), declared)


def list_of(element: Type) -> Type:
    return Type(LISTS, element=element)


def tuple_of(positions: Iterable[Type]) -> Type:
    kept = tuple(positions)
    return Type(LISTS, element=union(kept), positions=kept if 0 < len(kept) <= _MOST_LITERALS else None)


def record(fields: Mapping[str, Type], rest: Type = MISSING) -> Type:
    """An object. One whose keys are data has no `fields`, and its values' type as `rest`."""
    return Type(OBJECTS, variants=(Variant(fields, rest),))


def bounded(built: Type) -> Type:
    """For what an expression has put together, perhaps from what it put together before."""
    if built.size <= _LARGEST_BUILT and built.depth <= _DEEPEST_BUILT:
        return built
    return built.without(ValueKind.LIST, ValueKind.OBJECT) | plain(*built.kinds & (LISTS | OBJECTS))


_KINDS = {str: ValueKind.TEXT, int: ValueKind.INTEGER, float: ValueKind.FRACTION, Decimal: ValueKind.FRACTION}
_KINDS |= {list: ValueKind.LIST, dict: ValueKind.OBJECT, type(None): ValueKind.NULL}


def kind_of(value: Value) -> ValueKind:
    return _KINDS.get(type(value)) or (ValueKind.TRUE if value else ValueKind.FALSE)


def type_of(value: Value, *, exact: bool = True, room: int = _LARGEST_BUILT) -> Type:
    """Without `exact`, that of all values like it. Of a large value, only as much is read as there is `room` for."""
    kind = kind_of(value)
    if kind in (ValueKind.LIST, ValueKind.OBJECT):
        read = min(len(value), room // 4, _MOST_LITERALS)
        members = islice(value if kind is ValueKind.LIST else value.values(), read)
        types = [type_of(member, exact=exact, room=room // (read + 1)) for member in members]
        if kind is ValueKind.OBJECT:
            return record(dict(zip(value, types, strict=False)), ANY if read < len(value) else MISSING)
        return list_of(union([*types, ANY] if read < len(value) else types))
    if exact and kind in (ValueKind.TEXT, ValueKind.INTEGER):
        return Type(frozenset({kind}), frozenset({value}), frozenset())
    return BOOLEAN if kind in BOOLEANS and not exact else plain(kind)
