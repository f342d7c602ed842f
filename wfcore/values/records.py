"""Reads the host's own classes: dataclasses, attrs classes and pydantic models, without importing pydantic."""

import dataclasses
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, Protocol, TypeAlias, cast, get_args

import attrs


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _Attrs(Protocol):
    __attrs_attrs__: ClassVar[Any]


class _Model(Protocol):
    @property
    def model_fields_set(self) -> set[str]: ...


Named: TypeAlias = Mapping[str, object] | _Dataclass | _Attrs | _Model
"""Values by name: a mapping, or an instance of a dataclass, an attrs class or a pydantic model."""

PYDANTIC = frozenset({"pydantic", "pydantic_core", "pydantic_extra_types"})


def comes_from(kind: type, packages: frozenset[str]) -> bool:
    return any(base.__module__.partition(".")[0] in packages for base in kind.__mro__)


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and hasattr(kind, "__pydantic_root_model__")


@lru_cache(maxsize=1024)
def stored_fields(kind: Any) -> Mapping[str, bool] | None:
    """A record's fields, each with whether its class has a way of its own to write it. None for other classes."""
    if attrs.has(kind):
        return {field.name: False for field in attrs.fields(kind)}
    if dataclasses.is_dataclass(kind):
        return {field.name: False for field in dataclasses.fields(kind)}
    if not is_model(kind):
        return None
    kind.model_rebuild(raise_errors=False)  # One that names a later class has not read all its fields yet.
    serializers = kind.__pydantic_decorators__.field_serializers.values()
    named = {name for each in serializers for name in each.info.fields}
    fields = {
        name: bool(named & {name, "*"}) or any(map(_is_custom, [field.annotation, *field.metadata]))
        for name, field in kind.model_fields.items()
        if not field.exclude
    }
    # A model that keeps or forbids further keys could not take its computed fields back.
    computed = kind.model_computed_fields if kind.model_config.get("extra") in (None, "ignore") else ()
    return fields | dict.fromkeys(computed, False)


def _is_custom(annotation: object) -> bool:
    if is_model(annotation):
        return False
    hooked = hasattr(annotation, "__get_pydantic_core_schema__") or hasattr(annotation, "__value__")
    return hooked or any(map(_is_custom, get_args(annotation)))


def writes_itself(kind: Any) -> bool:
    return is_model(kind) and bool(kind.__pydantic_decorators__.model_serializers)


def content_of(record: Any, fields: Mapping[str, bool]) -> object:
    """One level of it, under the names of its fields and not their aliases."""
    if not is_model(type(record)):
        return {name: getattr(record, name) for name in fields}
    # The mode for JSON would turn decimals into text and secrets into asterisks. Warnings quote values.
    options = {"by_alias": False, "round_trip": True, "warnings": False}
    if writes_itself(type(record)) or (record.__pydantic_root_model__ and fields["root"]):
        return record.model_dump(**options)
    if record.__pydantic_root_model__:
        return record.root
    custom = {name for name, is_custom in fields.items() if is_custom}
    members = {name: getattr(record, name) for name in fields} | (record.model_extra or {})
    return members | record.model_dump(include=custom, **options) if custom else members


def as_mapping(given: Named | None) -> Mapping[str, object]:
    """For an event, whose values the step checks."""
    kind: Any = type(given)
    fields = stored_fields(kind)
    members = (given or {}) if fields is None else content_of(given, fields)
    return cast(Mapping[str, object], members)
