"""Converts a value to a parameter's annotation with cattrs, but only where nothing is lost or guessed.

Messages name the kind of a value and never show it, since it may be sensitive.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, TypeAlias, get_args

from cattrs import Converter
from cattrs.cols import list_structure_factory
from cattrs.errors import IterableValidationError
from typing_extensions import is_typeddict

from wfcore.values import BadValue, Value, copy_of, hints, kind_of
from wfcore.values.hints import COLLECTIONS, MAPPINGS, name_of, origin_of
from wfcore_adapters.performers.handlers import models
from wfcore_adapters.performers.handlers.models import Unfit
from wfcore_adapters.performers.handlers.scalars import SCALARS, choice, is_choice, misfit, scalar

_Hook: TypeAlias = Callable[[Value, Any], Any]

_PROBLEMS_SHOWN = 5
_MOST_TYPES = 60


def structure(value: Value, annotation: Any, name: str) -> object:
    """Raises `BadValue`, with paths that begin with `name`. The result shares no list or object with `value`."""
    try:
        return _converter.structure(value if _is_built_anew(annotation) else copy_of(value), annotation)
    except Exception as error:
        problems = [f"{path}: {cause}" for path, cause in _problems(error, name)]
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] if len(problems) > _PROBLEMS_SHOWN else []
        raise BadValue("; ".join(problems[:_PROBLEMS_SHOWN] + more)) from None


@lru_cache(maxsize=1024)
def _is_built_anew(annotation: Any) -> bool:
    """Whether it is typed down to its scalars, so that converting to it is a copy already."""
    found = [annotation]
    for each in found:
        members = _members_within(each)
        # A generic class can name ever further forms of itself.
        if members is None or len(found) > _MOST_TYPES:
            return False
        found += [member for member in map(hints.without_notes, members) if member not in found]
    return True


def _members_within(annotation: Any) -> list[Any] | None:
    """None if a value may pass through it as it is."""
    origin = origin_of(annotation)
    if origin in (*SCALARS,) or is_choice(annotation):
        return []
    if hints.is_record(annotation) and not (is_typeddict(origin) or hints.is_pydantic(annotation)):
        return [
            Any if each.has_converter else each.annotation for each in hints.fields_of(annotation).values()
        ]
    if hints.is_union(annotation) or origin in (*COLLECTIONS, *MAPPINGS):
        return [each for each in get_args(annotation) if each is not ...] or None
    return None


def can_build(annotation: Any) -> bool:
    """Whether any value at all converts to this class."""
    if _converter.get_structure_hook(annotation) is not _as_it_is:
        return True
    samples: list[Value] = [None, True, 0.5, Decimal(), "", [], {}]
    with suppress(TypeError):  # A protocol that cannot be checked at run time.
        return any(isinstance(each, origin_of(annotation)) for each in samples)
    return False


def _problems(error: BaseException, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(error, Unfit):
        yield from ((path + within, cause) for within, cause in error.problems)
    elif isinstance(error, IterableValidationError):
        placed, others = error.group_exceptions()
        for inner, step in [
            *((each, f"[{note.index!r}]") for each, note in placed),
            *((each, "") for each in others),
        ]:
            yield from _problems(inner, path + step)
    elif isinstance(error, BadValue):
        yield path, str(error)
    else:  # The text of a validator's error tends to quote the value.
        yield path, f"is refused by its class ({type(error).__name__})"


def _union_hook(annotation: Any) -> _Hook:
    members = hints.members_of(annotation)
    candidates = [member for member in members if member is not type(None)]
    keys = [hints.fields_of(each).keys() if hints.is_record(each) else None for each in candidates]

    def rank(value: Value, at: int) -> tuple[int, bool]:
        """The class that would drop the fewest keys comes first, and `str`, which takes any number, last."""
        names = keys[at]
        return len(value.keys() - names) if names is not None and type(value) is dict else 0, candidates[
            at
        ] is str

    def convert(value: Value, _: Any) -> object:
        if type(value) in members:
            return value
        if len(candidates) == 1:
            return _converter.structure(value, candidates[0])
        for at in sorted(range(len(candidates)), key=lambda at: rank(value, at)):
            with suppress(Exception):
                return _converter.structure(value, candidates[at])
        raise misfit(name_of(annotation), value)

    return convert


def _record_hook(annotation: Any) -> _Hook:
    kind = origin_of(annotation)
    fields = {
        name: field._replace(annotation=hints.without_notes(field.annotation))
        for name, field in hints.fields_of(annotation).items()
        if field.argument
    }
    # A `TypedDict` is the object itself, with any further keys.
    keeps_others = is_typeddict(kind)
    plan = [(name, field.argument, field.annotation, field) for name, field in fields.items()]
    as_stored = [field.argument for field in fields.values()], [field.annotation for field in fields.values()]
    may_fit = as_stored[0] == list(fields)

    def convert(value: Value, _: Any) -> object:
        if type(value) is not dict:
            raise misfit(kind_of({}), value)
        if may_fit and ([*value], [*map(type, value.values())]) == as_stored:  # As in most lines of a list.
            return kind(**value)
        arguments = dict(value) if keeps_others else {}
        problems: list[tuple[str, str]] = []
        for name, argument, wanted, field in plan:
            try:
                if name in value:
                    given = value[name]
                    arguments[argument] = (
                        given if type(given) is wanted else _member(given, field, annotation, name)
                    )
                elif field.required:
                    raise BadValue("is missing")
            except Exception as error:
                problems += _problems(error, f".{name}")
        if problems:
            raise Unfit(problems)
        return kind(**arguments)

    return convert


def _member(value: Value, field: hints.Member, record: Any, name: str) -> object:
    annotation = field.annotation
    try:
        if isinstance(annotation, Exception):  # The name may have been defined since.
            annotation = hints.fields_of(record)[name].annotation
        if isinstance(annotation, Exception):
            raise BadValue(f"its annotation cannot be resolved at run time: {annotation}")
        return _converter.structure(value, annotation)
    except Exception:
        if field.has_converter:
            return value
        raise


def _only_from(kind: type, hook: _Hook) -> _Hook:
    """Left alone, cattrs would take text for a list of letters, and an object for a list of its keys."""

    def checked(value: Value, annotation: Any) -> object:
        if type(value) is not kind:
            raise misfit(kind_of(kind()), value)
        return hook(value, annotation)

    return checked


def _collection_hook(annotation: Any) -> _Hook:
    kind, members = origin_of(annotation), get_args(annotation) or (Any, ...)
    if kind is tuple and members[-1] is not ...:
        return _only_from(list, _fixed_tuple)
    as_list: Any = list.__class_getitem__(members[0])
    elements = list_structure_factory(as_list, _converter)
    return _only_from(list, lambda value, _: COLLECTIONS[kind](elements(value, as_list)))


def _fixed_tuple(value: list[Value], annotation: Any) -> object:
    members = get_args(annotation)
    if len(value) != len(members):
        raise BadValue(f"expected {len(members)} elements, got {len(value)}")
    return tuple(map(_converter.structure, value, members))


def _as_it_is(value: Value, annotation: Any) -> object:
    """For a type that cattrs cannot build, such as `object` or a type variable."""
    if isinstance(origin_of(annotation), type) and not isinstance(value, origin_of(annotation)):
        raise BadValue(f"{kind_of(value)} cannot be converted to {name_of(annotation)}")
    return value


def _inner_hook(annotation: Any) -> _Hook:
    inner = hints.inside(annotation)
    return lambda value, _: _converter.structure(value, inner)


def _plain_hook(value: Value, kind: type) -> object:
    # cattrs looks a class up by its bases first, so an enum of text or numbers arrives here.
    return choice(value, kind, _converter.structure) if issubclass(kind, Enum) else scalar(value, kind)


_converter = Converter(structure_fallback_factory=lambda _: _as_it_is)
for _kind in SCALARS:
    _converter.register_structure_hook(_kind, _plain_hook)
_converter.register_structure_hook_func(
    is_choice, lambda value, kind: choice(value, kind, _converter.structure)
)
_converter.register_structure_hook_factory(hints.is_union, _union_hook)
_converter.register_structure_hook_factory(lambda kind: origin_of(kind) in COLLECTIONS, _collection_hook)
_converter.register_structure_hook_factory(
    lambda kind: origin_of(kind) in MAPPINGS,
    lambda kind: _only_from(dict, _converter.gen_structure_mapping(kind)),
)
_converter.register_structure_hook_factory(hints.is_record, _record_hook)
_converter.register_structure_hook_func(hints.is_pydantic, models.build)
_converter.register_structure_hook_factory(lambda kind: hints.inside(kind) is not kind, _inner_hook)
