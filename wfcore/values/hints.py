"""Resolves annotations, and reads the fields of the host's classes."""

import collections.abc
import dataclasses
import datetime
import decimal
import inspect
import sys
import typing
import uuid
from collections import abc, deque
from collections.abc import Mapping
from functools import partial
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Final, NamedTuple, NotRequired, Required, TypeVar, get_args, get_origin

import attrs
from typing_extensions import ReadOnly, is_typeddict

from wfcore.values.records import PYDANTIC, comes_from, is_model, stored_fields

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # A name that is not defined yet must not keep the other annotations from being read.
    signature_of = lambda function: inspect.signature(function, annotation_format=Format.FORWARDREF)  # noqa: E731
    _annotations_of = lambda kind: inspect.get_annotations(kind, format=Format.FORWARDREF)  # noqa: E731
else:
    signature_of, _annotations_of = inspect.signature, inspect.get_annotations

# Names that modules often import only under `TYPE_CHECKING`.
_USUAL_NAMES: dict[str, Any] = {
    **{name: vars(typing)[name] for name in typing.__all__ if name in vars(typing)},
    **{name: getattr(collections.abc, name) for name in collections.abc.__all__ if name != "ByteString"},
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "date": datetime.date,
    "datetime": datetime.datetime,
    "timedelta": datetime.timedelta,
}
_QUALIFIERS = (Annotated, Final, Required, NotRequired, ReadOnly)

COLLECTIONS: dict[Any, abc.Callable[[list[Any]], object]] = {
    **dict.fromkeys([list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([set, abc.Set, abc.MutableSet], set),
    **{kind: kind for kind in (tuple, frozenset, deque)},
}
MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


def resolve(written: object, namespace: dict[str, Any], own: Mapping[str, object] = {}) -> Any:
    """One annotation alone, so that a name which is missing at run time affects no other."""
    names = {name: each for name, each in _USUAL_NAMES.items() if name not in namespace} | dict(own)
    holder = SimpleNamespace(__annotations__={"it": written})
    return typing.get_type_hints(holder, namespace, names, include_extras=True)["it"]


def namespace_of(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return namespace_of(function.func)
    if not inspect.isroutine(function):
        function = inspect.unwrap(getattr(function, "__init__" if inspect.isclass(function) else "__call__"))
    return getattr(function, "__globals__", {})


def annotation_in(function: Any, written: object) -> Any:
    """One from the function's signature. The exception, if it cannot be resolved."""
    try:
        return Any if written is inspect.Signature.empty else resolve(written, namespace_of(function))
    except Exception as error:
        return error


def without_notes(annotation: Any) -> Any:
    """cattrs hashes an annotation, which the notes in `Annotated` need not allow."""
    if isinstance(annotation, Exception):
        return annotation
    return typing.get_type_hints(SimpleNamespace(__annotations__={"it": annotation}))["it"]


def origin_of(annotation: Any) -> Any:
    return get_origin(annotation) or annotation


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (typing.Union, UnionType)


def is_alias(annotation: Any) -> bool:
    return type(origin_of(annotation)).__name__ == "TypeAliasType"  # Of `typing` or of `typing_extensions`.


def inside(annotation: Any) -> Any:
    """What an alias, a `NewType` or a qualifier such as `Annotated` stands for. Else the annotation itself."""
    origin = origin_of(annotation)
    if get_origin(annotation) in _QUALIFIERS:
        return get_args(annotation)[0]
    if is_alias(annotation):
        meant = resolve(origin.__value__, _module_of(origin))
        return _filled(meant, dict(zip(origin.__type_params__, get_args(annotation), strict=False)))
    if isinstance(annotation, typing.NewType):
        return annotation.__supertype__
    return NoneType if annotation is None else annotation


def members_of(annotation: Any) -> list[Any]:
    """What it allows, with unions and all that `inside` sees through taken apart."""
    if (inner := inside(annotation)) is not annotation:
        return members_of(inner)
    if is_union(annotation):
        return [each for member in get_args(annotation) for each in members_of(member)]
    return [annotation]


def name_of(annotation: Any) -> str:
    origin, arguments = origin_of(annotation), get_args(annotation)
    if is_union(annotation):
        return " or ".join(map(name_of, arguments))
    if origin in _QUALIFIERS and arguments:
        return name_of(arguments[0])
    if isinstance(annotation, list):
        return f"[{', '.join(map(name_of, annotation))}]"
    if annotation is NoneType or annotation is ...:
        return "..." if annotation is ... else "None"
    name = getattr(origin, "__name__", None) or repr(origin)
    return f"{name}[{', '.join(map(name_of, arguments))}]" if arguments else name


def is_pydantic(annotation: Any) -> bool:
    """Whether pydantic builds it, as it does its models, its dataclasses and its value types."""
    kind = origin_of(annotation)
    return isinstance(kind, type) and (hasattr(kind, "__pydantic_validator__") or comes_from(kind, PYDANTIC))


def is_record(annotation: Any) -> bool:
    kind = origin_of(annotation)
    return isinstance(kind, type) and (
        is_typeddict(kind) or is_model(kind) or stored_fields(kind) is not None
    )


class Member(NamedTuple):
    """`annotation` is the exception if it cannot be resolved. `argument` is its name for `__init__`, if it has one."""

    annotation: Any
    required: bool
    argument: str | None
    has_converter: bool = False


def fields_of(annotation: Any) -> dict[str, Member]:
    """Of a record or a named tuple."""
    kind = origin_of(annotation)
    hints = _hints_of(annotation)
    if is_pydantic(kind):
        if is_model(kind):
            kind.model_rebuild()  # It may name a class that was defined after it. Raises until then.
        return {
            name: Member(resolved_in(each.rebuild_annotation(), kind), each.is_required(), name)
            for name, each in kind.__pydantic_fields__.items()
        }
    if attrs.has(kind):
        return {
            each.name: Member(
                hints.get(each.name, each.type or Any),
                each.init and each.default is attrs.NOTHING,
                each.alias if each.init else None,
                each.converter is not None,
            )
            for each in attrs.fields(kind)
        }
    if dataclasses.is_dataclass(kind):
        return {
            each.name: Member(
                hints[each.name],
                each.init and each.default is each.default_factory is dataclasses.MISSING,
                each.name if each.init else None,
            )
            for each in dataclasses.fields(kind)
        }
    if is_typeddict(kind):
        return {
            name: Member(hint, _is_required(hint, name in kind.__required_keys__), name)
            for name, hint in hints.items()
        }
    return {name: Member(hints.get(name, Any), True, name) for name in kind._fields}


def _is_required(hint: Any, otherwise: bool) -> bool:
    """A `TypedDict` does not see the qualifiers in annotations that are text."""
    while (origin := get_origin(hint)) in _QUALIFIERS:
        if origin in (Required, NotRequired):
            return origin is Required
        hint = get_args(hint)[0]
    return otherwise and not isinstance(hint, Exception)


def _hints_of(annotation: Any) -> dict[str, Any]:
    kind = origin_of(annotation)
    if not isinstance(kind, type) or is_pydantic(kind):
        return {}
    hints: dict[str, Any] = {}
    for base in reversed(vars(kind).get("__orig_bases__", kind.__bases__)):
        hints |= _hints_of(base)
    own = {name: resolved_in(each, kind) for name, each in _annotations_of(kind).items()}
    # A `TypedDict` repeats the annotations of its bases, but without their type arguments.
    hints |= {
        name: hint
        for name, hint in own.items()
        if not (name in hints and is_typeddict(kind) and _is_open(hint))
    }
    given = dict(zip(getattr(kind, "__parameters__", ()), get_args(annotation), strict=False))
    return {name: _filled(hint, given) for name, hint in hints.items()}


def resolved_in(written: object, kind: type) -> Any:
    own = {name: each for name, each in vars(kind).items() if isinstance(each, type)}
    own |= {each.__name__: each for each in (kind, *getattr(kind, "__type_params__", ()))}
    try:
        return resolve(written, _module_of(kind), own)
    except Exception as error:
        return error


def _module_of(defined: object) -> dict[str, Any]:
    return getattr(sys.modules.get(defined.__module__), "__dict__", {})


def _is_open(hint: Any) -> bool:
    return isinstance(hint, TypeVar | Exception) or bool(getattr(hint, "__parameters__", ()))


def _filled(hint: Any, given: Mapping[object, object]) -> Any:
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    variables = getattr(hint, "__parameters__", ()) if given and get_origin(hint) else ()
    return hint[tuple(given.get(each, each) for each in variables)] if variables else hint
