"""What is left of a type once a test has held, or has not."""

from collections.abc import Callable
from typing import TypeAlias

from attrs import evolve

from wfcore.checking.types import (
    BOOLEANS,
    INTEGERS,
    LISTS,
    MISSING,
    NEVER,
    NULLS,
    NUMBERS,
    OBJECTS,
    TEXTS,
    VALUES,
    Kinds,
    Type,
    ValueKind,
    Variant,
)
from wfcore.expressions.budget import UNMETERED
from wfcore.expressions.comparing import COMPARISONS
from wfcore.expressions.errors import ExpressionError
from wfcore.values import Value

Keep: TypeAlias = Callable[[Type], Type]

_SIZED = TEXTS | LISTS | OBJECTS
_CONSTANTS: dict[ValueKind, Value] = {
    ValueKind.TRUE: True,
    ValueKind.FALSE: False,
    ValueKind.NULL: None,
    ValueKind.SELDOM_NULL: None,
}
# The kinds for which a test always holds, and those for which it may.
KIND_TESTS: dict[str, tuple[Kinds, Kinds]] = {
    **dict.fromkeys(("float", "decimal"), (frozenset(), NUMBERS - INTEGERS)),
    **{
        name: (kinds, kinds)
        for names, kinds in (
            ("none null", NULLS),
            ("true", frozenset({ValueKind.TRUE})),
            ("false", frozenset({ValueKind.FALSE})),
            ("boolean", BOOLEANS),
            ("integer", INTEGERS),
            ("number", NUMBERS),
            ("string", TEXTS),
            ("list", LISTS),
            ("mapping object", OBJECTS),
            ("iterable sequence", _SIZED),
        )
        for name in names.split()
    },
}


def defined(found: Type) -> Type:
    return found.without(ValueKind.MISSING)


def undefined(found: Type) -> Type:
    return MISSING if found.may_be_missing else NEVER


def truthy(found: Type) -> Type:
    found = found.without(ValueKind.FALSE, ValueKind.MISSING, *NULLS)
    return found.with_literals(found.literals - {"", 0}) if found.literals else found


def falsy(found: Type) -> Type:
    found = found.without(ValueKind.TRUE, ValueKind.MISSING)
    if found.variants and all(
        any(not each.may_be_missing for each in own.fields.values()) for own in found.variants
    ):
        found = found.without(ValueKind.OBJECT)  # Only an empty one counts as false.
    return found.with_literals(found.literals & {"", 0}) if found.literals else found


def of_kind(test: str) -> tuple[Keep, Keep]:
    always, perhaps = KIND_TESTS[test]
    return lambda found: found.only(perhaps | {ValueKind.UNKNOWN}), lambda found: found.without(
        ValueKind.MISSING, *always
    )


def values_of(found: Type) -> list[Value] | None:
    """All that it can be, if those are known."""
    if found.unlisted or not found.kinds <= {*_CONSTANTS, ValueKind.TEXT, ValueKind.INTEGER}:
        return None
    return [*found.literals, *(_CONSTANTS[kind] for kind in found.kinds if kind in _CONSTANTS)]


def compared(symbol: str, other: Type, holds: bool) -> Keep:
    """For `it SYMBOL other`. A known value is compared as it would be in a run."""
    others = values_of(other)
    if symbol in ("in", "not in"):
        listed = [values_of(each) for each in other.positions or [other]]
        is_fixed = other.kinds == LISTS and all(each and len(each) == 1 for each in listed)
        others = [[value for each in listed for value in each or ()]] if is_fixed else None
        other = other.elements if other.kinds == LISTS else evolve(other, kinds=VALUES)
    must_equal = symbol in (("==", "in") if holds else ("!=", "not in"))
    alike = other.possible | (NUMBERS if other.possible & NUMBERS else set()) | {ValueKind.UNKNOWN}
    alike |= NULLS if other.kinds & NULLS or other.is_unknown else set()

    def may(value: Value) -> bool:
        try:
            return others is None or any(
                COMPARISONS[symbol](UNMETERED, value, each) is holds for each in others
            )
        except ExpressionError:  # That is reported as such.
            return True

    def keep(found: Type) -> Type:
        found = found.only(alike) if must_equal else defined(found)
        found = found.without(*(kind for kind, value in _CONSTANTS.items() if not may(value)))
        return found.with_literals(frozenset(filter(may, found.literals))) if found.literals else found

    return keep


def by_member(name: str, keep: Keep) -> Keep:
    """For the owner, where `keep` is for `owner.name`."""

    def narrowed(owner: Type) -> Type:
        variants = []
        for variant in owner.variants:
            before = variant.fields.get(name, variant.rest | MISSING)
            if (after := keep(before)).kinds:
                is_told = after != before and (name in variant.fields or variant.rest.may_be_missing)
                variants.append(
                    Variant({**variant.fields, name: after}, variant.rest) if is_told else variant
                )
        if not keep(MISSING).kinds:
            owner = owner.only(OBJECTS | {ValueKind.UNKNOWN})
        return evolve(owner, variants=tuple(variants)) if variants else owner.without(ValueKind.OBJECT)

    return narrowed


def by_default(fallback: Type, also_if_false: bool, keep: Keep) -> Keep:
    """For the value, where `keep` is for `value | default(fallback)`."""

    def narrowed(found: Type) -> Type:
        replaced = undefined(found) | (falsy(found) if also_if_false else NEVER)
        kept = keep(truthy(found) if also_if_false else defined(found))
        return kept | replaced if keep(fallback).kinds else kept

    return narrowed
