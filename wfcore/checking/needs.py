"""What a handler's parameter or a declared input takes, and whether a type gives that."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from attrs import Factory, field, frozen

from wfcore.checking.types import (
    ANY,
    BOOLEANS,
    INTEGERS,
    NEVER,
    NUMBERS,
    TEXTS,
    VALUES,
    Kinds,
    Type,
    ValueKind,
    Variant,
    described,
    kind_of,
)
from wfcore.problems import did_you_mean
from wfcore.values import Value
from wfcore.values.calendars import parse_zone
from wfcore.values.times import parse_span


@frozen(eq=False)
class ObjectNeed:
    """`rest` is for the values of all other keys. Without it, those do not matter."""

    fields: Mapping[str, "Need"] = Factory(dict)
    required: frozenset[str] = frozenset()
    rest: "Need | None" = None


@frozen(eq=False, kw_only=True)
class Need:
    """A value of a kind in `takes` counts as fitting, and one in `may_take` fits only now and then."""

    name: str
    """For messages, such as `list[Line]`."""
    takes: Kinds
    may_take: Kinds = frozenset()
    accepts: Callable[[Value], bool] | None = field(default=None, repr=False)
    """The conversion itself, which has the last word on a text, an integer or a boolean that is known."""
    element: "Need | None" = None
    objects: tuple[ObjectNeed, ...] = ()
    """An object must fit one of these, if there are any."""


_SIMPLE = TEXTS | NUMBERS
ANYTHING = Need(name="anything", takes=VALUES)


@frozen(eq=False, kw_only=True)
class Signature:
    """What the checker knows of a handler."""

    params: Mapping[str, Need] = Factory(dict)
    required: frozenset[str] = frozenset()
    others: Need | None = None
    """For params of any further name."""
    steps: tuple[str, ...] = ()
    """The parameters that receive the `Step`."""
    result: Type = ANY
    """The value that it returns, as the context would hold it."""
    is_async: bool = False

    def misfits(self, handler: str, given: Collection[str], offered: Collection[str] = ()) -> list[str]:
        """Why a task with `<param>`s of these names cannot call it; empty if it can."""
        unfilled = [name for name in self.params if name not in given and name not in offered]
        problems = []
        for name in given:
            if name in self.steps:
                problems.append(f"receives the Step as {name!r}, so no param may")
            elif name not in self.params and self.others is None:
                problems.append(f"takes no param {name!r}{did_you_mean(name, unfilled)}")
        problems += [f"needs the param {name!r}" for name in unfilled if name in self.required]
        return [f"handler {handler!r} {each}" for each in problems]


def only(name: str, kinds: Kinds, read: Callable[[Value], object] | None = None) -> Need:
    """For a place that takes these kinds and, of those, what `read` raises no `ValueError` for."""

    def accepts(value: Value) -> bool:
        with suppress(ValueError):
            return read is None or read(value) is not None
        return False

    return Need(name=name, takes=kinds, accepts=read and accepts)


DURATION = only("a duration such as 90 or 5m", TEXTS | NUMBERS, parse_span)
ZONE = only("a zone such as Europe/Berlin", TEXTS, parse_zone)


class Misfit(NamedTuple):
    """`path` leads from the value to the part that does not fit, as in `[].price`."""

    path: str
    cause: str
    certain: bool


def misfit(given: Type, need: Need, path: str = "") -> Misfit | None:
    """The first way in which it does not fit. That is `certain` if no value of the type would."""
    if given.is_unknown or need is ANYTHING:
        return None
    if given.kinds <= need.takes & _SIMPLE and not (given.literals or given.example):
        return None  # The usual case, and quick.
    verdicts = [
        each for kind in ValueKind if kind in given.possible for each in _verdicts(given, kind, need, path)
    ]
    found = [verdict for verdict in verdicts if verdict]
    certain = len(found) == len(verdicts) and all(each.certain for each in found)
    return found[0]._replace(certain=certain) if found else None


def _verdicts(given: Type, kind: ValueKind, need: Need, path: str) -> Iterator[Misfit | None]:
    """One for each form that a value of this kind may have."""
    name = described(frozenset({kind}))
    known: list[Value] = sorted(each for each in given.literals if kind_of(each) is kind)
    known += [kind is ValueKind.TRUE] if kind in BOOLEANS else []
    known += [given.example] if given.example and kind is ValueKind.TEXT else []
    if kind not in need.takes | need.may_take:
        yield Misfit(path, f"expected {need.name}, not {name}", True)
    elif known and need.accepts:
        # The value itself may be sensitive.
        shown = f"text such as {given.example}" if known == [given.example] else f"this {name.split()[-1]}"
        cause = f"expected {need.name}, not {shown}"
        yield from (None if need.accepts(each) else Misfit(path, cause, True) for each in known)
    elif kind not in need.takes:
        hint = "; convert it with | int" if need.takes & NUMBERS == INTEGERS else ""
        yield Misfit(path, f"expected {need.name}, and got {name}{hint}", False)
    elif kind is ValueKind.LIST and need.element:
        yield misfit(given.element or NEVER, need.element, f"{path}[]")
    elif kind is ValueKind.OBJECT and need.objects:
        for variant in given.variants:
            tried = [_object_misfit(variant, each, path) for each in need.objects]
            yield min(tried, key=lambda found: (found is not None, found and found.certain))
    else:
        yield None


def _object_misfit(variant: Variant, need: ObjectNeed, path: str) -> Misfit | None:
    found = []
    for name in {**need.fields, **variant.fields}:
        given, wanted = variant.get(name), need.fields.get(name, need.rest)
        if name in need.required and given.may_be_missing:
            found.append(Misfit(f"{path}.{name}", "it is required", not given.possible))
        elif wanted and (inner := misfit(given, wanted, f"{path}.{name}")):
            found.append(inner._replace(certain=inner.certain and not given.may_be_missing))
    if need.rest and (inner := misfit(variant.rest, need.rest, f"{path}[]")):
        found.append(inner)
    return max(found, key=lambda each: each.certain, default=None)


def async_refusal(handler: str) -> str:
    return f"handler {handler!r} is async, but a transaction belongs to one thread; write it with a plain def"
