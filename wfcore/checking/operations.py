"""What operators take and give, and what a look-up finds."""

from collections.abc import Callable

from wfcore.checking import types
from wfcore.checking.findings import Site, Weight
from wfcore.checking.types import (
    ANY,
    BOOLEANS,
    INTEGERS,
    LISTS,
    MISSING,
    NEVER,
    NUMBERS,
    OBJECTS,
    TEXTS,
    Type,
    ValueKind,
    described,
    union,
)
from wfcore.values.spelling import is_near_miss


def _pairs(
    site: Site, left: Type, right: Type, works: Callable[[ValueKind, ValueKind], object], fault: str
) -> bool:
    """Reports the kinds that do not go together, with `{}` in `fault` for those. Returns whether all fail."""
    pairs = [(one, other) for one in left.possible for other in right.possible]
    failing = [pair for pair in pairs if not works(*pair)]
    certain = bool(pairs) and len(failing) == len(pairs)
    if not certain:  # What is unknown may be just what the other side needs.
        failing = [
            (one, other)
            for one, other in failing
            if not (left.is_unknown and any(works(each, other) for each in left.possible))
            and not (right.is_unknown and any(works(one, each) for each in right.possible))
            and not (left.is_unknown and right.is_unknown)
        ]
    if failing:
        sides = [frozenset(side) for side in zip(*failing, strict=True)]
        names = [
            "anything" if whole.is_unknown else described(side)
            for whole, side in zip((left, right), sides, strict=True)
        ]
        known = [side for whole, side in zip((left, right), sides, strict=True) if not whole.is_unknown]
        advice = site.findings.advice
        hint = f"; {advice.null}" if any(ValueKind.NULL in side for side in known) else ""
        if not hint and "apply" in fault and (left.example or right.example):
            hint = "; move a time with | plus or | minus, and compare times with < and >"
        hint = hint or (
            f"; {advice.mixed}" if "apply" in fault and any(ValueKind.TEXT in side for side in known) else ""
        )
        site.fault(
            fault.replace("{}", " and ".join(names)) + ("" if certain else ", as they may be") + hint,
            certain=certain,
        )
    return certain


def calculate(site: Site, symbol: str, left: Type, right: Type, path: Callable[[], str]) -> Type:
    def result(one: ValueKind, other: ValueKind) -> Type | None:
        if one in NUMBERS and other in NUMBERS:
            if symbol == "/" or ValueKind.FRACTION in (one, other):
                return types.FRACTION
            is_whole = symbol != "**" or (
                not right.unlisted and all(int(each) >= 0 for each in right.only(INTEGERS).literals)
            )
            return types.INTEGER if (is_whole and not right.is_unknown) or symbol != "**" else types.NUMBER
        if symbol == "*" and ValueKind.INTEGER in (one, other):
            one = other = one if other is ValueKind.INTEGER else other
        elif symbol != "+" and not (symbol == "%" and one is ValueKind.TEXT):
            return None
        if one is ValueKind.LIST and other is one:
            return types.list_of(left.elements | right.elements)
        return types.TEXT if one is ValueKind.TEXT and (other is one or symbol == "%") else None

    if not (left.kinds <= NUMBERS and right.kinds <= NUMBERS):
        if _pairs(site, left, right, result, f"{path()}: cannot apply {symbol} to {{}}"):
            return ANY
        if left.is_unknown or right.is_unknown:
            return ANY
    if (
        symbol in ("/", "//", "%")
        and right.kinds == INTEGERS
        and right.literals == {0}
        and left.kinds <= NUMBERS
    ):
        site.report(Weight.MISTAKE, f"{path()}: division by zero")
    return union(result(one, other) or NEVER for one in left.possible for other in right.possible)


def order(site: Site, left: Type, right: Type, path: str) -> None:
    families = (TEXTS, NUMBERS, BOOLEANS, LISTS)
    _pairs(
        site,
        left,
        right,
        lambda *pair: any(each.issuperset(pair) for each in families),
        f"{path}: cannot order {{}}",
    )


def contain(site: Site, part: Type, whole: Type, path: str) -> None:
    def works(one: ValueKind, other: ValueKind) -> bool:
        return other in LISTS | OBJECTS or one is other is ValueKind.TEXT

    _pairs(site, part, whole, works, f"{path}: cannot look for the one in the other, with {{}}")


def member(site: Site, owner: Type, name: str, path: Callable[[], str], *, covered: bool) -> Type:
    """`owner.name`. It has `MISSING` only if the read is `covered`."""
    found = owner.member(name)
    if found.may_be_missing and not owner.is_unknown and owner.possible:
        _report_missing(site, owner, name, found, path(), covered=covered)
    if covered:
        is_sure = (
            owner.variants
            and all(name in variant.fields for variant in owner.variants)
            and not owner.is_unknown
        )
        return (
            found
            if is_sure and not owner.kinds & {ValueKind.MISSING, ValueKind.SELDOM_NULL}
            else found | MISSING
        )
    return found.without(ValueKind.MISSING) if found.possible else ANY


def _report_missing(site: Site, owner: Type, name: str, found: Type, path: str, *, covered: bool) -> None:
    names = [each for variant in owner.variants for each in variant.fields]
    if (
        owner.variants
        and name not in names
        and not any(variant.rest.possible and not variant.rest.may_be_missing for variant in owner.variants)
    ):
        meant = next((each for each in names if is_near_miss(name, each)), None)
        if meant:  # Where other keys pass through, it may be one of those.
            weight = Weight.DOUBT if found.possible else Weight.MISTAKE
            site.report(weight, f"{path} is not defined; did you mean {meant!r}?")
        elif not (covered and found.possible):
            weight = Weight.REMARK if covered else Weight.DOUBT if found.possible else Weight.MISTAKE
            hint = site.findings.hint(name, names) or (
                f"; the fields are {', '.join(names):.200}" if names else ""
            )
            site.report(weight, f"{path} is not {'described' if found.possible else 'defined'}{hint}")
    elif not covered:
        others = owner.possible - OBJECTS
        why = f"{described(others)} has no keys" if others else site.findings.advice.missing
        why += f"; {site.findings.advice.null}" if others == {ValueKind.NULL} and found.possible else ""
        site.fault(
            f"{path} {'may be missing' if found.possible else 'is not defined'}: {why}",
            certain=not found.possible,
        )


def element(site: Site, owner: Type, key: Type, path: Callable[[], str], *, covered: bool) -> Type:
    """`owner[key]`, for a key that is no fixed text. Whether a list is long enough, or a mapping has it, is data."""

    def works(one: ValueKind, other: ValueKind) -> bool:
        finds = (
            one is ValueKind.OBJECT
            if other is ValueKind.TEXT
            else other is ValueKind.INTEGER and one in TEXTS | LISTS
        )
        return finds or (
            covered
            and (other is ValueKind.TEXT or (other is ValueKind.INTEGER and one is not ValueKind.OBJECT))
        )

    is_plain = key.kinds == INTEGERS and owner.kinds <= LISTS | {ValueKind.UNKNOWN}
    if not is_plain and _pairs(
        site, owner, key, works, f"{path()}: cannot look up the second in the first, with {{}}"
    ):
        return ANY
    found = ANY if owner.is_unknown else NEVER
    if ValueKind.INTEGER in key.possible:
        [index] = key.literals if key.kinds == INTEGERS and len(key.literals) == 1 else [None]
        is_placed = (
            owner.positions
            and isinstance(index, int)
            and -len(owner.positions) <= index < len(owner.positions)
        )
        found |= (
            owner.positions[index]
            if owner.positions and isinstance(index, int) and is_placed
            else owner.elements
        )
        found |= types.TEXT if ValueKind.TEXT in owner.kinds else NEVER
    if ValueKind.TEXT in key.possible:
        found |= values(owner)
    return (found if found.kinds else ANY) | (MISSING if covered else NEVER)


def values(owner: Type) -> Type:
    """Of the object that it may be."""
    found = union(each for variant in owner.variants for each in (variant.rest, *variant.fields.values()))
    return found.without(ValueKind.MISSING) | (ANY if owner.is_unknown else NEVER)


def visited(collection: Type) -> Type:
    """What a loop or `| list` gets from it."""
    return collection.elements | (types.TEXT if collection.kinds & (TEXTS | OBJECTS) else NEVER)


def write_without_null(site: Site, found: Type, path: Callable[[], str], why: str = "") -> None:
    if not found.is_unknown and _may_hold_null(found):
        certain = found.possible == {ValueKind.NULL}
        state = "is null" if certain else "may be null" if ValueKind.NULL in found.kinds else "may hold null"
        why = why or f"has no place in a mail, URL or header; {site.findings.advice.null_in_text}"
        site.fault(f"{path()} {state}, which {why}", certain=certain)


def _may_hold_null(found: Type) -> bool:
    inner = [found.element] if found.element else []
    inner += [each for variant in found.variants for each in (variant.rest, *variant.fields.values())]
    return not found.is_unknown and (ValueKind.NULL in found.kinds or any(map(_may_hold_null, inner)))
