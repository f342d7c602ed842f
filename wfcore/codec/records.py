"""attrs values as stored text, through cattrs. A field is stored under its name, unless `_STORED_NAMES` has another."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from wfcore.codec.text import decode, encode
from wfcore.events import Failed, KeptOutcome, Lost, Postponed, Succeeded
from wfcore.history import STANDARD_MESSAGES, Kind, Record
from wfcore.state import (
    Attempts,
    Cancelling,
    Caught,
    Ending,
    Finish,
    Frame,
    Joined,
    Notes,
    Reminding,
    Request,
    Returned,
    Status,
)
from wfcore.tasks import TASK_TYPES
from wfcore.values import Value, Variables
from wfcore.values.times import Micros, micros_in, to_datetime, to_micros, to_timedelta

if TYPE_CHECKING:
    from cattrs import Converter

from attrs import NOTHING, astuple, fields, fields_dict

T = TypeVar("T")

_VARIABLES = (Variables, Request, Mapping[str, object])
_PLAIN_TYPES = (*_VARIABLES, Variables | None, Request | None, Any, object, str | None, int | None, str | int)
# Where the stored name differs from the field's, so that the code's names are free. None is not stored.
_STORED_NAMES: dict[type, dict[str, str | None]] = {
    Attempts: {"number": "attempt"},
    Frame: {"attempts": "trial", "notes": "data", "measured": None},
}
_KEPT: dict[str, type] = {"failed": Failed, "postponed": Postponed, "lost": Lost}
_NOTES: set[type[Notes]] = {
    Cancelling,
    Reminding,
    *filter(None, (each.notes_type for each in TASK_TYPES.values())),
}


def as_variables(data: object, _: object = None) -> Variables:
    if type(data) is not dict:
        raise TypeError(f"expected an object, not {type(data).__name__}")
    return data


def _write_ending(ending: Ending | None) -> dict[str, Value] | None:
    match ending:
        case Finish(status, value, code):
            return {"kind": status.value, "value": value} | ({"code": code} if code else {})
        case Returned(value):
            return {"kind": "returned", "value": value}
        case Caught():
            return {"kind": "caught", "value": list(astuple(ending, recurse=False))}
    return {"kind": "joined"} if ending else None


def _read_ending(data: dict[str, Value], _: object) -> Ending:
    kind, value = data["kind"], data.get("value")
    if kind == "caught":
        return Caught(*data["value"])
    if kind == "returned":
        return Returned(value)
    return Joined() if kind == "joined" else Finish(Status(kind), value, data.get("code") or "")


def _write_kept(kept: KeptOutcome) -> dict[str, Any]:
    """A success's fields stand beside the time, and any other outcome's under its kind."""
    tag = next((tag for tag, kind in _KEPT.items() if isinstance(kept.outcome, kind)), None)
    return {
        "at": to_micros(kept.at),
        **({"id": kept.outcome.id, tag: plain(kept.outcome)} if tag else plain(kept.outcome)),
    }


def _read_kept(data: dict[str, Any], _: object) -> KeptOutcome:
    tag = next((tag for tag in _KEPT if tag in data), None)
    return KeptOutcome(
        to_datetime(data["at"]), built(data[tag], _KEPT[tag]) if tag else built(data, Succeeded)
    )


@cache
def _notes_with(keys: frozenset[str]) -> type[Notes]:
    """Notes are stored without a tag: no two types of them fit the same keys."""
    for kind in _NOTES:
        required = {field.name for field in fields(kind) if field.default is NOTHING}
        if required <= keys <= fields_dict(kind).keys():
            return kind
    raise ValueError("a task's notes are of no known kind")


@cache
def converter() -> "Converter":
    """Built on first use, because importing cattrs takes a good part of the time that `import wfcore` may."""
    from cattrs import Converter, gen
    from cattrs.fns import identity

    made = Converter(omit_if_default=True, detailed_validation=False)
    # Values are plain already. Passing them through saves a walk, and keeps unchanged ones the same object.
    made.register_unstructure_hook_func(lambda kind: kind in _PLAIN_TYPES, identity)
    made.register_structure_hook_func(lambda kind: kind in _VARIABLES, as_variables)
    made.register_structure_hook_func(lambda kind: kind in (object, str | int), lambda value, _: value)
    made.register_unstructure_hook(datetime, to_micros)
    made.register_structure_hook(datetime, lambda time, _: to_datetime(time))
    made.register_unstructure_hook(timedelta, micros_in)
    made.register_structure_hook(timedelta, lambda length, _: to_timedelta(length))
    made.register_unstructure_hook_func(lambda kind: kind == Ending | None, _write_ending)
    made.register_structure_hook(Ending | None, _read_ending)
    made.register_unstructure_hook_func(lambda kind: kind is Notes, plain)
    made.register_structure_hook_func(
        lambda kind: kind is Notes, lambda data, _: built(data, _notes_with(frozenset(data)))
    )
    made.register_unstructure_hook(KeptOutcome, _write_kept)
    made.register_structure_hook(KeptOutcome, _read_kept)
    for kind, names in _STORED_NAMES.items():
        renamed: Any = {name: gen.override(rename=stored, omit=not stored) for name, stored in names.items()}
        made.register_unstructure_hook(
            kind, gen.make_dict_unstructure_fn(kind, made, _cattrs_omit_if_default=True, **renamed)
        )
        made.register_structure_hook(kind, gen.make_dict_structure_fn(kind, made, **renamed))
    return made


@cache
def writer(kind: Any) -> Callable[[Any], Any]:
    return converter().get_unstructure_hook(kind)


@cache
def reader(kind: Any) -> Callable[[Any, Any], Any]:
    return converter().get_structure_hook(kind)


def plain(record: object) -> Any:
    kind: Any = type(record)
    return writer(kind)(record)


def built(data: Any, kind: Any) -> Any:
    return reader(kind)(data, kind)


def dump_record(record: object) -> str:
    return encode(plain(record))


def load_record(text: str, kind: type[T]) -> T:
    record: T = built(decode(text), kind)
    return record


def dump_history(records: Iterable[Record]) -> str:
    """History outweighs all else in a store, so it is written as bare rows.

    A row is `[kind, task, message, attempt, actor, code]` without its trailing defaults, and a number gives the
    time of the rows after it.
    """
    rows: list[Any] = []
    at = None
    for record in records:
        if record.at is not at and record.at != at:
            at = record.at
            rows.append(to_micros(at))
        message = None if record.message == STANDARD_MESSAGES[record.kind] else record.message
        if message is None and record.attempt == 1 and record.actor is None and record.code is None:
            rows.append((record.kind, record.task))
        else:
            rows.append((record.kind, record.task, message, record.attempt, record.actor, record.code))
    return encode(rows)


def load_history(text: str) -> Sequence[Record]:
    records = []
    at: Micros = 0
    for row in decode(text):
        if isinstance(row, int):
            at = row
            continue
        full: list[Any] = row if len(row) > 2 else [*row, None, 1, None, None]
        kind, task, message, attempt, actor, code = full
        message = STANDARD_MESSAGES[Kind(kind)] if message is None else message
        records.append(Record(to_datetime(at), Kind(kind), message, task, attempt, actor, code))
    return records
