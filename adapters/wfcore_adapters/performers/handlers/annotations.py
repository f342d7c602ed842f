"""Describes annotations for the checker: what a parameter takes, and what a result gives."""

from collections import abc
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Flag
from inspect import isabstract
from pathlib import Path
from types import NoneType
from typing import Any, Generic, Never, NoReturn, TypeVar, get_args
from uuid import UUID

from returns.io import IOFailure, IOResult
from returns.result import Failure, Result
from typing_extensions import is_protocol, is_typeddict

from wfcore.checking import types
from wfcore.checking.needs import ANYTHING, Need, ObjectNeed
from wfcore.checking.types import (
    ANY,
    BOOLEANS,
    INTEGERS,
    LISTS,
    NUMBERS,
    OBJECTS,
    TEXTS,
    Kinds,
    Type,
    ValueKind,
)
from wfcore.values import BadValue, Value, hints, to_value
from wfcore.values.hints import COLLECTIONS, MAPPINGS, name_of, origin_of
from wfcore.values.records import is_model, stored_fields, writes_itself
from wfcore_adapters.performers.handler_api import Done, Fail, Postpone
from wfcore_adapters.performers.handlers import models, scalars

T = TypeVar("T")

_NONE: Kinds = frozenset()
# For each scalar: what it takes, what it may take, what pydantic may take as well, and what it gives.
_SCALARS: dict[type, tuple[Kinds, Kinds, Kinds, Type]] = {
    NoneType: (frozenset({ValueKind.NULL}), _NONE, _NONE, types.NULL),
    bool: (BOOLEANS, TEXTS, NUMBERS, types.BOOLEAN),
    int: (INTEGERS, NUMBERS | TEXTS, BOOLEANS, types.INTEGER),
    float: (NUMBERS, TEXTS, BOOLEANS, types.NUMBER),
    Decimal: (NUMBERS, TEXTS, _NONE, types.FRACTION),
    str: (TEXTS | NUMBERS, _NONE, _NONE, types.TEXT),
    bytes: (TEXTS, _NONE, _NONE, ANY),
    date: (TEXTS, _NONE, NUMBERS, types.DATE),
    datetime: (TEXTS, _NONE, NUMBERS, types.DATETIME),
    time: (TEXTS, _NONE, NUMBERS, types.TEXT),
    timedelta: (TEXTS | NUMBERS, _NONE, BOOLEANS, types.NUMBER),
    UUID: (TEXTS, _NONE, _NONE, types.TEXT),
    Path: (TEXTS, _NONE, _NONE, types.TEXT),
}


class _Describer(Generic[T]):
    """Describes each class once, and cuts off one that contains itself."""

    vague: T

    def __init__(self) -> None:
        self.resolved = True
        """False once it has met a name that may yet be defined."""
        self._known: dict[object, T] = {}
        self._open: set[object] = set()

    def of(self, annotation: Any) -> T:
        """An exception stands for an annotation that cannot be resolved."""
        origin = origin_of(annotation)
        if not isinstance(annotation, Exception):
            with suppress(Exception):  # Reading a class runs the host's code.
                if not (hints.is_record(origin) or hints.is_alias(origin) or hasattr(origin, "_fields")):
                    return self._describe(annotation)
                key = (origin, get_args(annotation))
                if key not in self._known and origin not in self._open:
                    self._open.add(origin)
                    self._known[key] = self._describe(annotation)
                    self._open.remove(origin)
                return self._known.get(key, self.vague)
        self.resolved = False
        return self.vague

    def _describe(self, annotation: Any) -> T:
        raise NotImplementedError


class Needs(_Describer[Need]):
    """Mirrors `structuring`. A need that takes nothing has the cause in `causes`."""

    vague = ANYTHING

    def __init__(self, *, by_pydantic: bool = False) -> None:
        super().__init__()
        self.causes: dict[Need, str] = {}
        self._by_pydantic = by_pydantic
        self._in_models = self if by_pydantic else Needs(by_pydantic=True)

    def _describe(self, annotation: Any) -> Need:
        origin, arguments, name = origin_of(annotation), get_args(annotation), name_of(annotation)
        if self._by_pydantic and models.takes_other_input(annotation):
            return ANYTHING
        if (inner := hints.inside(annotation)) is not annotation:
            return self.of(inner)
        if hints.is_union(annotation):
            return self._either(name, [self.of(each) for each in arguments])
        if hints.is_pydantic(annotation) and not self._by_pydantic:
            need = self._in_models.of(annotation)
            self.resolved &= self._in_models.resolved
            return need
        if scalars.is_choice(annotation):
            return self._choice(annotation)
        if base := _scalar_base(origin):
            return self._scalar(name, base)
        if origin in COLLECTIONS:
            element = self._either(name, [self.of(each) for each in arguments or [Any] if each is not ...])
            return self._holding(element, Need(name=name, takes=LISTS, element=element))
        if origin in MAPPINGS:
            rest = self.of(arguments[1] if arguments else Any)
            return self._holding(rest, Need(name=name, takes=OBJECTS, objects=(ObjectNeed(rest=rest),)))
        if hints.is_record(annotation):
            return self._record(annotation)
        if self._by_pydantic or origin in (Any, object) or not isinstance(origin, type):
            return ANYTHING
        from wfcore_adapters.performers.handlers.structuring import can_build

        return ANYTHING if can_build(annotation) else self._nothing(name, f"no value converts to {name}")

    def _scalar(self, name: str, base: type) -> Need:
        """By its base, since a subclass may run the host's code."""
        takes, may_take, lax, _ = _SCALARS[base]
        if not self._by_pydantic:
            return Need(
                name=name, takes=takes, may_take=may_take - takes, accepts=_test(scalars.scalar, base)
            )
        takes = TEXTS if base is str else takes
        return Need(
            name=name, takes=takes, may_take=(may_take | lax) - takes, accepts=_test(models.build, base)
        )

    def _choice(self, annotation: Any) -> Need:
        if isinstance(annotation, type) and issubclass(annotation, Flag):
            return self._scalar(name_of(annotation), int)
        options = [plain for plain, _ in scalars.options_of(annotation)]
        if not all(type(each) in _SCALARS for each in options):
            return ANYTHING
        needs = [self._scalar("", type(each)) for each in options]
        others = _all(need.takes | need.may_take for need in needs)
        if all(type(each) is str and not _test(scalars.scalar, Decimal)(each) for each in options):
            others = _NONE
        takes = _all(TEXTS if type(each) is str else _SCALARS[type(each)][0] for each in options)
        accepts = _test(models.build if self._by_pydantic else scalars.choice, annotation)
        return Need(name=name_of(annotation), takes=takes, may_take=others - takes, accepts=accepts)

    def _record(self, annotation: Any) -> Need:
        kind, name = origin_of(annotation), name_of(annotation)
        fields = {key: field for key, field in hints.fields_of(annotation).items() if field.argument}
        vague = {key for key, field in fields.items() if field.has_converter}
        aliased: set[str] = set()
        if self._by_pydantic:
            vague, aliased = models.lenient_fields(kind, fields), models.aliased_fields(kind, fields)
        needs = {key: ANYTHING if key in vague else self.of(each.annotation) for key, each in fields.items()}
        if is_model(kind) and kind.__pydantic_root_model__:
            return needs["root"]
        required = [key for key, field in fields.items() if field.required and key not in aliased]
        for key in required:
            if cause := self.causes.get(needs[key]):
                return self._nothing(name, f"{name} requires {key!r}, and {cause}")
        return Need(name=name, takes=OBJECTS, objects=(ObjectNeed(needs, frozenset(required)),))

    def _either(self, name: str, members: list[Need]) -> Need:
        needs = [each for each in members if each not in self.causes] or members[:1]
        if ANYTHING in needs or len(needs) == 1:
            return ANYTHING if ANYTHING in needs else needs[0]
        takes, tests = _all(each.takes for each in needs), [each.accepts for each in needs if each.accepts]
        elements = [each.element for each in needs if each.element]
        return Need(
            name=name,
            takes=takes,
            may_take=_all(each.may_take for each in needs) - takes,
            accepts=(lambda value: any(test(value) for test in tests)) if tests else None,
            element=self._either(" or ".join(each.name for each in elements), elements) if elements else None,
            objects=tuple(form for each in needs for form in each.objects),
        )

    def _holding(self, part: Need, whole: Need) -> Need:
        return self._nothing(whole.name, self.causes[part]) if part in self.causes else whole

    def _nothing(self, name: str, cause: str) -> Need:
        need = Need(name=name, takes=_NONE)
        self.causes[need] = cause
        return need


def _all(kinds: Iterable[Kinds]) -> Kinds:
    return _NONE.union(*kinds)


def _scalar_base(kind: object) -> type | None:
    return next((base for base in getattr(kind, "__mro__", ()) if base in _SCALARS), None)


def _test(convert: Callable[[Value, Any], object], annotation: Any) -> Callable[[Value], bool]:
    def accepts(value: Value) -> bool:
        with suppress(Exception):
            convert(value, annotation)
            return True
        return False

    return accepts


class Results(_Describer[Type]):
    """Mirrors `results.unwrap` and `to_value`."""

    vague = ANY

    def _describe(self, annotation: Any) -> Type:
        origin, arguments = origin_of(annotation), get_args(annotation)
        if (inner := hints.inside(annotation)) is not annotation:
            return self.of(inner)
        if hints.is_union(annotation) or origin in (Never, NoReturn):
            return types.union(map(self.of, arguments))
        if scalars.is_choice(annotation):
            return _chosen(annotation)
        if not isinstance(origin, type) or is_protocol(origin):
            return ANY
        if issubclass(origin, Fail | Postpone | Failure | IOFailure):
            return types.NEVER
        if issubclass(origin, Done | Result | IOResult) or origin in (abc.Awaitable, abc.Coroutine):
            return self.of(arguments[-1 if origin is abc.Coroutine else 0]) if arguments else ANY
        if base := _scalar_base(origin):
            return _SCALARS[base][3]
        if origin is tuple and arguments and arguments[-1] is not ...:
            return types.tuple_of(map(self.of, arguments))
        if issubclass(origin, tuple) and hasattr(origin, "_fields"):
            return types.tuple_of(self.of(each.annotation) for each in hints.fields_of(annotation).values())
        if origin in COLLECTIONS:
            return types.list_of(self.of(arguments[0]) if arguments else ANY)
        if origin in MAPPINGS:
            return types.record({}, self.of(arguments[1]) if arguments else ANY)
        if is_typeddict(origin):
            return types.bounded(
                types.record({key: self._member(each) for key, each in hints.fields_of(annotation).items()})
            )
        if not hints.is_record(origin) or isabstract(origin) or writes_itself(origin):
            return ANY
        return ANY if issubclass(origin, abc.Mapping) else types.bounded(self._record(annotation))

    def _member(self, field: hints.Member) -> Type:
        given = self.of(field.annotation)
        return given if field.required or isinstance(field.annotation, Exception) else given | types.MISSING

    def _record(self, annotation: Any) -> Type:
        kind = origin_of(annotation)
        written = {key: field.annotation for key, field in hints.fields_of(annotation).items()}
        if is_model(kind):
            written |= models.computed_fields(kind)
        stored = stored_fields(kind) or {}
        fields = {key: ANY if is_custom else self.of(written[key]) for key, is_custom in stored.items()}
        if is_model(kind) and kind.__pydantic_root_model__:
            return fields["root"]
        is_open = is_model(kind) and kind.model_config.get("extra") == "allow"
        perhaps = {key: ANY | types.MISSING for key in _fields_of_heirs(kind) if key not in fields}
        return types.record(fields | perhaps, ANY if is_open else types.MISSING)


def _fields_of_heirs(kind: Any) -> Iterator[str]:
    for heir in kind.__subclasses__():
        yield from (*(stored_fields(heir) or ()), *_fields_of_heirs(heir))


def _chosen(annotation: Any) -> Type:
    if isinstance(annotation, type) and issubclass(annotation, Flag):
        return types.INTEGER
    try:
        options = [to_value(member, "") for _, member in scalars.options_of(annotation)]
    except BadValue:
        return ANY
    listed = [each for each in options if type(each) in (str, int)]
    others = [types.type_of(each) for each in options if type(each) not in (str, int)]
    return types.union([types.one_of(listed), *others]) if options else ANY
