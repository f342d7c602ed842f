"""Leaves pydantic's classes to pydantic, which the host has imported if there are any."""

import sys
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from typing import Annotated, Any, get_args, get_origin

from wfcore.values import Value
from wfcore.values.hints import (
    is_pydantic,
    is_record,
    origin_of,
    resolved_in,
    signature_of,
)
from wfcore.values.records import is_model

# What a message may tell of its context: these come from the class, and the others from the value.
_DECLARED = frozenset(
    [
        "gt",
        "ge",
        "lt",
        "le",
        "multiple_of",
        "min_length",
        "max_length",
        "actual_length",
        "field_type",
        "pattern",
        "expected",
        "class_name",
        "max_digits",
        "decimal_places",
        "whole_digits",
        "discriminator",
        "expected_schemes",
        "expected_version",
    ]
)


class Unfit(ValueError):
    """`problems` are pairs of a path and a cause."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        self.problems = problems


@lru_cache(maxsize=1024)
def _adapter(annotation: Any) -> Any:
    return sys.modules["pydantic"].TypeAdapter(annotation)


def build(value: Value, annotation: Any) -> object:
    """Never strictly, since a context holds dates and the like as text."""
    try:
        return _adapter(annotation).validate_python(value, strict=False, by_name=True)
    except sys.modules["pydantic"].ValidationError as error:
        raise Unfit([(_path(each["loc"]), _cause(each)) for each in error.errors()]) from None


def _path(steps: Iterable[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in steps)


def _cause(problem: dict[str, Any]) -> str:
    if problem["type"] == "missing":
        return "is missing"
    # An error without a `url` is the host's own, whose text may hold anything.
    is_safe = "url" in problem and problem.get("ctx", {}).keys() <= _DECLARED
    return str(problem["msg"]) if is_safe else f"is refused by its class ({problem['type']})"


def takes_other_input(annotation: Any) -> bool:
    """Whether pydantic may take for it what the annotation does not say."""
    if get_origin(annotation) is Annotated:
        notes = [inner for each in get_args(annotation)[1:] for inner in getattr(each, "metadata", [each])]
        return any(_is_lenient(each) for each in notes)
    kind = origin_of(annotation)
    if is_pydantic(kind) and is_record(kind):
        declared = kind.__pydantic_decorators__
        validators = [*declared.model_validators.values(), *declared.root_validators.values()]
        hooks = [vars(base).get("__get_pydantic_core_schema__") for base in kind.__mro__ if not _is_own(base)]
        has_init = is_model(kind) and kind.__pydantic_custom_init__
        return has_init or any(hooks) or any(each.info.mode != "after" for each in validators)
    if isinstance(kind, type) and issubclass(kind, Enum) and kind._missing_.__module__ != "enum":
        return True
    return hasattr(kind, "__get_pydantic_core_schema__")


def _is_own(kind: type) -> bool:
    return kind.__module__.startswith("pydantic.")


def _is_lenient(note: object) -> bool:
    hooked = hasattr(note, "__get_pydantic_core_schema__") and type(note).__name__ != "AfterValidator"
    return hooked or bool(getattr(note, "coerce_numbers_to_str", False))


def _config(kind: Any) -> Any:
    return getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})


def lenient_fields(kind: Any, names: Iterable[str]) -> set[str]:
    """Those that a validator sees before their annotation does."""
    declared = getattr(kind, "__pydantic_decorators__", None)
    validators = [*declared.field_validators.values(), *declared.validators.values()] if declared else []
    named = {name for each in validators if each.info.mode != "after" for name in each.info.fields}
    return set(names) if "*" in named or _config(kind).get("coerce_numbers_to_str") else named


def aliased_fields(kind: Any, names: Iterable[str]) -> set[str]:
    """Those that may arrive under another name. Of a plain class within a model, that is any."""
    if not is_pydantic(kind):
        return set(names)
    return {
        name for name, each in kind.__pydantic_fields__.items() if each.validation_alias not in (None, name)
    }


def computed_fields(kind: Any) -> dict[str, Any]:
    getters = {
        name: getattr(each.wrapped_property, "fget", None) or each.wrapped_property.func
        for name, each in kind.model_computed_fields.items()
    }
    return {
        name: resolved_in(signature_of(getter).return_annotation, kind) for name, getter in getters.items()
    }
