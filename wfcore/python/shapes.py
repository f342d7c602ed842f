"""The Python types that a value may have.

Storing keeps None, booleans, numbers, text, lists and dicts as they are, and the dialect treats those as Python does.
All else becomes one of them: a time becomes text, a record a dict. Shapes are how a translation still tells them apart.
"""

import inspect
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any, Literal, NamedTuple, Never, NoReturn, TypeAlias, get_args, get_origin

from typing_extensions import is_protocol, is_typeddict

from wfcore.python.declarations import Run
from wfcore.values import hints, is_storable
from wfcore.values.records import comes_from, is_model, stored_fields, writes_itself


class TypeForm(NamedTuple):
    """`object` stands for any JSON value. `parts` are a dict's keys and values, or else the elements."""

    kind: type
    parts: tuple[frozenset[Any], ...] = ()
    is_fixed: bool = False  # A tuple with a part for each position.
    annotation: Any = None  # Of a class with fields.

    @property
    def is_record(self) -> bool:
        return self.annotation is not None and self.kind not in (dict, tuple)

    @property
    def is_enum(self) -> bool:
        return issubclass(self.kind, Enum)

    @property
    def elements(self) -> "Shape":
        """What a loop visits."""
        if self.kind in (object, str):
            return frozenset({self})
        return self.parts[0] if self.kind is dict else joined(*self.parts)

    def fields(self) -> "dict[str, Shape]":
        """Those that are stored."""
        stored = stored_fields(self.kind) or {}
        members = hints.fields_of(self.annotation).items() if self.annotation is not None else ()
        return {
            name: ANY if stored.get(name) else shape_of(each.annotation)
            for name, each in members
            if name in stored or not self.is_record
        }


Shape: TypeAlias = frozenset[TypeForm]

SCALARS = (NoneType, bool, int, float, Decimal, str)
NUMBERS = (bool, int, float, Decimal)
TIMES = (datetime, date, timedelta)
_DEEPEST = 8
_OPERATORS = [f"__{each}__" for each in ("eq", "lt", "le", "gt", "ge", "add", "sub", "mul")]


def of(*kinds: type) -> Shape:
    return frozenset(map(TypeForm, kinds))


NEVER, ANY, NONE, BOOL, INT, TEXT = of(), of(object), of(NoneType), of(bool), of(int), of(str)


def holding(kind: type, *parts: Shape) -> Shape:
    return frozenset({TypeForm(kind, parts)})


def tuple_of(positions: Iterable[Shape]) -> Shape:
    return frozenset({TypeForm(tuple, tuple(positions), is_fixed=True)})


def joined(*shapes: Shape) -> Shape:
    """Containers of one kind become one form, so that a list which grows stays one."""
    forms: dict[object, TypeForm] = {}
    for form in (form for shape in shapes for form in shape):
        key = form.kind, len(form.parts), form.is_fixed, id(form.annotation)
        known = forms.setdefault(key, form)
        forms[key] = form._replace(parts=tuple(map(joined, known.parts, form.parts)))
    return frozenset(forms.values())


def present(shape: Shape) -> list[TypeForm]:
    """Without None, which the checker sees to. In an order that is the same in every process."""
    return sorted((form for form in shape if form.kind is not NoneType), key=lambda form: form.kind.__name__)


def elements_of(shape: Shape) -> Shape:
    return joined(*(form.elements for form in present(shape)))


def name_of(form: TypeForm) -> str:
    return "a value of unknown type" if form.kind is object else form.kind.__name__


def shape_of(annotation: Any, depth: int = 0) -> Shape:
    """An exception stands for an annotation that cannot be resolved."""
    if isinstance(annotation, Exception) or depth > _DEEPEST:
        return of(Exception)
    return joined(*(_of_member(each, depth + 1) for each in hints.members_of(annotation)))


def _of_member(annotation: Any, depth: int) -> Shape:
    kind, arguments = hints.origin_of(annotation), get_args(annotation)
    if get_origin(annotation) is Literal:
        return of(*map(type, arguments))
    if kind in (Never, NoReturn):
        return NEVER
    if kind is Any or not isinstance(kind, type):
        return ANY
    if kind is Run:
        return TEXT
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    if is_named_tuple or is_typeddict(kind):
        members = [shape_of(each.annotation, depth) for each in hints.fields_of(annotation).values()]
        form = (
            TypeForm(tuple, tuple(members), True)
            if is_named_tuple
            else TypeForm(dict, (TEXT, joined(*members)))
        )
        return frozenset({form._replace(annotation=annotation)})
    if is_model(kind) and _is_unfinished(kind):
        return of(Exception)
    if hints.is_record(kind) and not writes_itself(kind) and not (is_model(kind) and _is_root(kind)):
        return frozenset({TypeForm(kind, annotation=annotation)})
    parts = [shape_of(each, depth) for each in arguments if each is not ...]
    if kind is tuple and arguments and arguments[-1] is not ...:
        return tuple_of(parts)
    if kind in hints.COLLECTIONS:
        built: Any = hints.COLLECTIONS[kind]
        return holding(set if built is frozenset else built, parts[0] if parts else ANY)
    return holding(dict, *(parts or [TEXT, ANY])) if kind in hints.MAPPINGS else of(kind)


def _is_unfinished(model: Any) -> bool:
    return model.model_rebuild(raise_errors=False) is False


def _is_root(model: Any) -> bool:
    return bool(model.__pydantic_root_model__)


def shape_of_value(value: Any) -> Shape:
    kind = type(value)
    if kind in (list, set, frozenset):
        return holding(list if kind is list else set, joined(*map(shape_of_value, value)))
    if kind is dict:
        return holding(
            dict, joined(*map(shape_of_value, value)), joined(*map(shape_of_value, value.values()))
        )
    return tuple_of(map(shape_of_value, value)) if kind is tuple else shape_of(kind)


def is_kept(form: TypeForm) -> bool:
    """Whether storing leaves such a value as it is."""
    if form.kind in (list, dict):
        return all(is_kept(each) for part in form.parts for each in part)
    return form.kind is object or form.kind in SCALARS


def unstorable(shape: Shape, seen: set[type] | None = None) -> Iterator[str]:
    """What it may hold that storing would refuse or change, each with what to do instead."""
    seen = set() if seen is None else seen
    for form in present(shape):
        kind, name = form.kind, form.kind.__name__
        if form.is_enum and any(each.value is None for each in members_of(form)):
            yield f"{name}, which has a member that is stored as None; give that another value"
        elif kind is dict and (keys := [each for each in present(form.parts[0]) if not _is_key(each)]):
            yield f"a dict with {name_of(keys[0])} keys, which cannot be stored; use text or a StrEnum"
        elif comes_from(kind, frozenset({"returns"})):
            yield f"{name}, which a workflow cannot take apart; return the value, and raise flow.Fail"
        elif kind is bytes or hasattr(kind, "get_secret_value"):
            yield f"{name}, which cannot be stored; pass text, or the name of a file or a setting"
        elif not (kind in (object, Exception) or is_storable(kind) or _stands_for_others(kind)):
            yield f"{name}, which cannot be stored; pass its key instead, and load it in the step that needs it"
        elif kind not in seen:
            seen.update([kind] if form.is_record else [])
            for part in form.fields().values() if form.is_record else form.parts:
                yield from unstorable(part, seen)


def _is_key(form: TypeForm) -> bool:
    return form.kind is object or issubclass(form.kind, str)


def _stands_for_others(kind: type) -> bool:
    return inspect.isabstract(kind) or is_protocol(kind)


def acts_as_value(form: TypeForm) -> bool:
    """An enum of text or integers compares and adds as its value does."""
    return form.is_enum and issubclass(form.kind, (str, int)) and not has_own_operators(form)


def has_own_operators(form: TypeForm) -> bool:
    """Whether the author has given an enum or a named tuple its own way to compare or add."""
    classes = hints.origin_of(form.annotation or form.kind).__mro__
    return any(inspect.isfunction(vars(each).get(name)) for each in classes for name in _OPERATORS)


def as_values(shape: Shape) -> Shape:
    """With such enums as their values."""
    return frozenset(
        TypeForm(str if issubclass(form.kind, str) else int) if acts_as_value(form) else form
        for form in shape
    )


def is_text(form: TypeForm) -> bool:
    """Whether it is stored as what `str` gives."""
    own = form.kind.__module__.partition(".")[0]
    return form.kind in (str, date, time) or own in ("uuid", "pathlib", "ipaddress")


def keeps_truth(form: TypeForm) -> bool:
    if form.is_enum:
        return all(bool(each) is bool(each.value) for each in members_of(form))
    if form.is_record:
        return bool(form.fields()) and not any(hasattr(form.kind, each) for each in ("__bool__", "__len__"))
    return bool(form.parts) or is_kept(form) or is_text(form) or form.kind in (*TIMES, tuple)


def members_of(form: TypeForm) -> list[Enum]:
    kind: Any = form.kind
    return list(kind)


def unlike(left: Shape, right: Shape) -> tuple[TypeForm, TypeForm] | None:
    """Two forms whose stored values are equal, or not, otherwise than in Python."""
    pairs = ((one, other) for one in present(as_values(left)) for other in present(as_values(right)))
    return next((pair for pair in pairs if not _compare_as_stored(*pair)), None)


def _compare_as_stored(one: TypeForm, other: TypeForm) -> bool:
    if all(is_kept(each) for each in (one, other)):
        return True
    if one.kind is not other.kind or one.is_record:
        return False
    if one.kind is tuple and (has_own_operators(one) or has_own_operators(other)):
        return False
    if one.kind in (list, tuple, dict):
        if one.kind is tuple and not (one.is_fixed and other.is_fixed):
            return not unlike(one.elements, other.elements)
        return not any(map(unlike, one.parts, other.parts))
    if one.is_enum:
        return not inspect.isfunction(one.kind.__eq__)
    return is_text(one) or one.kind in TIMES


def is_ordered_as_stored(shape: Shape) -> bool:
    forms = present(as_values(shape))
    if any(form.kind is tuple and has_own_operators(form) for form in forms):
        return False
    if any(form.kind in (date, timedelta, list, tuple) for form in forms):
        parts = (
            part
            for form in forms
            for part in (form.parts if form.is_fixed else [form.elements])
            if form.parts
        )
        return len({form.kind for form in forms}) == 1 and all(map(is_ordered_as_stored, parts))
    return all(map(is_kept, forms))


def lost_in(given: Shape, wanted: Shape) -> Iterator[TypeForm]:
    """The forms that the annotation `wanted` would not bring back from storage."""
    for form in present(given):
        if is_kept(form):
            continue
        rivals = [each for each in present(wanted) if _stored_as(each) is _stored_as(form)]
        is_vague = TypeForm(object) in wanted and not acts_as_value(form)
        kinds = tuple(each.kind for each in rivals)
        is_cut_down = form.is_record and form.kind not in kinds and issubclass(form.kind, kinds)
        if is_vague or is_cut_down or (len(rivals) > 1 and not _told_apart(rivals)):
            yield form
        elif form.parts and rivals and rivals[0].parts:
            own, theirs = form.parts[-1:], rivals[0].parts[-1:]
            if form.kind is not dict:
                both_fixed = form.is_fixed and rivals[0].is_fixed
                own, theirs = (
                    (form.parts, rivals[0].parts) if both_fixed else ((form.elements,), (rivals[0].elements,))
                )
            for part, other in zip(own, theirs, strict=False):
                yield from lost_in(part, other)


def _stored_as(form: TypeForm) -> type:
    if form.is_record:
        return dict
    if form.is_enum:
        return type(members_of(form)[0].value)
    if form.kind in (tuple, set):
        return list
    return str if is_text(form) or form.kind is datetime else int if form.kind is timedelta else form.kind


def _told_apart(rivals: list[TypeForm]) -> bool:
    """Records are, by the names of their fields or by a `Literal` among them."""
    if not all(each.is_record for each in rivals):
        return False
    marks = {
        frozenset(
            (name, member.annotation if get_origin(member.annotation) is Literal else None)
            for name, member in hints.fields_of(each.annotation).items()
        )
        for each in rivals
    }
    return len(marks) == len(rivals)
