"""What a context holds: JSON values plus exact decimals.

`to_value` is the one gate through which host data enters, so everything behind it can rely on
plain, finite, bounded values that share nothing with the caller.
"""

import math
from collections import deque
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import compress, count, islice, repeat
from operator import is_not
from typing import Any, TypeAlias
from uuid import UUID

from wfcore.values.limits import DEFAULT_LIMITS, Limits
from wfcore.values.records import PYDANTIC, comes_from, content_of, stored_fields
from wfcore.values.times import iso_text

Value: TypeAlias = Any
"""None, bool, int, float, Decimal, str, or a list or str-keyed dict of those. Never changed in place."""

Variables: TypeAlias = dict[str, Value]

# Python refuses to print integers of more than 4,300 digits, so longer ones could not be stored.
MAX_DIGITS = 4000
_INTEGER_BOUND = 10**MAX_DIGITS
_LEAST_INTEGER = -_INTEGER_BOUND
_LISTS = (list, tuple, set, frozenset, deque)
_CONTAINERS = (dict, *_LISTS, Mapping)
_SCALARS = frozenset({type(None), bool, int, float, Decimal})
# The values of these packages, such as paths and URLs, are their text.
_TEXTUAL = PYDANTIC | {"pathlib", "ipaddress"}
_NESTING = frozenset({dict, list})
_LONG = 16
_ABSENT = object()


class BadValue(ValueError):
    """A value that a context cannot hold. The text names the path to it and the cause."""


class _Misfit(Exception):
    """Collects the path on its way out, so that the good case builds none."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str] = []


def to_value(data: object, name: str, limits: Limits = DEFAULT_LIMITS) -> Value:
    """A private copy of `data` as a `Value`. Raises `BadValue`, whose path begins with `name`.

    An instance of a dataclass, an attrs class or a pydantic model counts as an object of its fields.
    """
    if type(data) is dict and is_small_and_flat(data, limits):
        return data.copy()
    try:
        return _convert(data, [limits.context_size], limits.context_depth, limits)
    except _Misfit as refusal:
        steps = refusal.path[::-1]
        path = "".join(steps if len(steps) <= 8 else [*steps[:8], "…"])
        raise BadValue(f"{name}{path}: {refusal.reason}") from None


def to_variables(data: object, name: str, limits: Limits = DEFAULT_LIMITS) -> Variables:
    """Like `to_value`, for a mapping or a record. None is no variables."""
    values = {} if data is None else to_value(data, name, limits)
    if type(values) is not dict:
        raise BadValue(f"{name} must be a mapping of names to values, not {type(data).__name__}")
    return values


def is_small_and_flat(members: dict[Any, Any], limits: Limits) -> bool:
    """Whether it is a `Value` as it stands, and needs no walk to tell. Most results and inputs are."""
    most_bytes = 0
    for key, member in members.items():
        kind = type(member)
        if type(key) is not str:
            return False
        if kind is str:
            most_bytes += 4 * len(member)
        elif not ((kind is int and member.bit_length() <= 64) or kind is bool or member is None):
            return False
        most_bytes += len(key) + 32
    return most_bytes < limits.context_size


def _convert(data: Any, room: list[int], levels: int, limits: Limits) -> Value:
    kind: Any = type(data)
    if kind is str or (kind is int and _LEAST_INTEGER < data < _INTEGER_BOUND):
        value = data
    elif kind in _NESTING:
        return _convert_members(data, room, levels, limits)
    elif kind in _SCALARS:
        value = _convert_scalar(data)
    elif isinstance(data, _CONTAINERS):
        return _convert_members(data, room, levels, limits)
    elif not isinstance(data, Enum) and (fields := stored_fields(kind)) is not None:
        return _convert(content_of(data, fields), room, levels, limits)
    else:
        value = _convert_scalar(data)
    room[0] -= _scalar_size(value)
    if room[0] < 0:
        raise _Misfit(too_large(limits))
    return value


def _convert_members(data: Any, room: list[int], levels: int, limits: Limits) -> Value:
    room[0] -= 2
    if levels == 0 or room[0] < 0:
        raise _Misfit(too_large(limits) if levels else _too_deep(limits))
    key: Any = None
    try:
        if type(data) is not dict and isinstance(data, _LISTS):
            elements = []
            for key, element in enumerate(data):  # noqa: B007 (the handler below reads the key)
                elements.append(_convert(element, room, levels - 1, limits))
            # The order of a set differs from one process to the next.
            return sorted(elements, key=_rank) if isinstance(data, (set, frozenset)) else elements
        members = {}
        for key, member in data.items():
            if not isinstance(key, str):
                raise _Misfit(f"a key must be text, not {type(key).__name__}")
            room[0] -= len(key) + 3
            members[key if type(key) is str else str.__str__(key)] = _convert(
                member, room, levels - 1, limits
            )
        return members
    except _Misfit as refusal:
        refusal.path.append(f".{key[:60]}" if isinstance(key, str) else f"[{key!r:.60}]")
        raise


def _rank(value: Value) -> tuple[bool, Value]:
    return (False, value) if type(value) in (int, float, Decimal) else (True, str(value))


def _convert_scalar(data: object) -> Value:
    if data is None or type(data) is str or type(data) is bool:
        return data
    if type(data) is Decimal and data.is_finite():
        return data
    if isinstance(data, Enum):
        return _convert_scalar(data.value)
    if isinstance(data, int):
        if not _LEAST_INTEGER < data < _INTEGER_BOUND:
            raise _Misfit(f"an integer may have at most {MAX_DIGITS} digits")
        return int(data)
    if isinstance(data, float | Decimal):
        if not (math.isfinite(data) if isinstance(data, float) else data.is_finite()):
            raise _Misfit(f"{data} is not a finite number")
        return float(data) if isinstance(data, float) else Decimal(data)
    if isinstance(data, str):
        return str.__str__(data)
    if isinstance(data, datetime):
        if data.utcoffset() is None:
            raise _Misfit("a naive datetime is ambiguous; give it a time zone")
        try:
            return iso_text(data)
        except OverflowError:
            raise _Misfit("the time lies outside the years 1 to 9999 in UTC") from None
    if isinstance(data, timedelta):
        return data.total_seconds() if data.microseconds else data // timedelta(seconds=1)
    if hasattr(type(data), "get_secret_value"):
        raise _Misfit(
            f"a {type(data).__name__} would be stored as plain text; leave it out, or pass get_secret_value()"
        )
    if isinstance(data, date | time | UUID) or _is_textual(type(data)):
        return str(data)
    raise _Misfit(f"an object of type {type(data).__name__} is not a JSON value or a decimal")


def is_storable(kind: Any) -> bool:
    """Whether `to_value` takes instances of the class, given that it takes what they hold."""
    known = (*_SCALARS, *_CONTAINERS, str, Enum, date, time, timedelta, UUID)
    is_known = issubclass(kind, known) or stored_fields(kind) is not None or _is_textual(kind)
    return is_known and not hasattr(kind, "get_secret_value")


def _is_textual(kind: Any) -> bool:
    """A model of pydantic's first version is not, nor is a marker that has no text of its own."""
    return (
        comes_from(kind, _TEXTUAL) and kind.__str__ is not object.__str__ and not hasattr(kind, "__fields__")
    )


def copy_of(value: Value) -> Value:
    """For a value that leaves the core, so that nobody can change a state or a definition through it."""
    if type(value) is dict:
        members = value.copy()
        for key, each in value.items():
            if type(each) in _NESTING:
                members[key] = copy_of(each)
        return members
    if type(value) is list:
        return [copy_of(each) if type(each) in _NESTING else each for each in value]
    return value


def size_of(value: Value, limits: Limits = DEFAULT_LIMITS) -> int:
    """About the length of `value` as JSON text. Raises `BadValue` as soon as a limit is passed."""
    kind = type(value)
    if kind is not list and kind is not dict:
        return _scalar_size(value)
    size, level = 0, [value]
    for _ in range(limits.context_depth):
        below = []
        for container in level:
            size += 2
            if type(container) is dict:
                size += sum(map(len, container)) + 3 * len(container)
                container = container.values()
            for member in container:
                if type(member) is list or type(member) is dict:
                    below.append(member)
                else:
                    size += _scalar_size(member)
            if size + len(below) > limits.context_size:
                raise BadValue(too_large(limits))
        if not below:
            return size
        level = below
    raise BadValue(_too_deep(limits))


def is_long(value: Value) -> bool:
    return type(value) in _NESTING and len(value) >= _LONG


def differences(new: Value, old: Value) -> tuple[Value, Value]:
    """Two long lists or objects, each without the members that both have in the same places. Others come back whole.

    So one that grows in a loop is not walked in Python again and again.
    """
    if type(new) is not type(old) or not (is_long(new) and is_long(old)):
        return new, old
    if type(new) is list:
        places = [*compress(count(), map(is_not, new, old))] if any(map(is_not, new, old)) else []
        return [new[at] for at in places] + new[len(old) :], [old[at] for at in places] + old[len(new) :]
    if not (any(map(is_not, new.values(), old.values())) or any(map(is_not, new, old))):
        return _members_after(len(old), new), _members_after(len(new), old)
    added = dict(compress(new.items(), map(is_not, new.values(), map(old.get, new, repeat(_ABSENT)))))
    removed = {key: old[key] for key in added if key in old}
    if len(new) - len(added) != len(old) - len(removed):
        removed |= {key: old[key] for key in old.keys() - new.keys()}
    return added, removed


def _members_after(first: int, members: Variables) -> Variables:
    return dict(islice(reversed(members.items()), max(len(members) - first, 0)))


def _scalar_size(value: Value) -> int:
    kind = type(value)
    if kind is str:
        return 3 + (len(value) if value.isascii() else len(value.encode(errors="surrogatepass")))
    if kind is int:
        return 2 + int(value.bit_length()) // 3
    return 5 if value is None or kind is bool else 1 + len(str(value))


def too_large(limits: Limits) -> str:
    return f"larger than the context limit of {limits.context_size:,} bytes"


def _too_deep(limits: Limits) -> str:
    return f"nested deeper than the limit of {limits.context_depth} levels"


def kind_of(value: Value) -> str:
    """The value's kind, in the words of messages."""
    kinds = {bool: "a boolean", int: "an integer", float: "a number", Decimal: "a decimal", str: "text"}
    return {**kinds, list: "a list", dict: "an object"}.get(type(value), "null")
