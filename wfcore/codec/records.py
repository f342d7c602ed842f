"""attrs values as stored text, through cattrs. Field names and the tags below are the stored format."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from wfcore.codec.text import decode, encode
from wfcore.effects import Action, CallHandler, CallWebhook, SendMail, StartWorkflow
from wfcore.history import STANDARD_MESSAGES, Kind, Record
from wfcore.times import Micros, to_datetime, to_micros
from wfcore.values import Variables

if TYPE_CHECKING:
    from cattrs import Converter

T = TypeVar("T")

# Explicit, so that renaming a class does not break what is stored.
_ACTION_TAGS: dict[type[Action], str] = {
    CallHandler: "call",
    CallWebhook: "webhook",
    SendMail: "email",
    StartWorkflow: "start",
}
_ACTION_TYPES = {tag: kind for kind, tag in _ACTION_TAGS.items()}
_PLAIN_TYPES = (Any, Variables, Variables | None, str | None, int | None)
_MICROSECOND = timedelta(microseconds=1)


def as_variables(data: object, _: object = None) -> Variables:
    if type(data) is not dict:
        raise TypeError(f"expected an object, not {type(data).__name__}")
    return data


@cache
def converter() -> "Converter":
    """Built on first use, because importing cattrs takes a good part of the time that `import wfcore` may."""
    from cattrs import Converter
    from cattrs.fns import identity

    made = Converter(omit_if_default=True, detailed_validation=False)
    # Values are plain already. Passing them through saves a walk, and keeps unchanged ones the same object.
    made.register_unstructure_hook_func(lambda kind: kind in _PLAIN_TYPES, identity)
    made.register_structure_hook_func(lambda kind: kind == Variables, as_variables)
    made.register_unstructure_hook(datetime, to_micros)
    made.register_structure_hook(datetime, lambda time, _: to_datetime(time))
    made.register_unstructure_hook(timedelta, lambda length: length // _MICROSECOND)
    made.register_structure_hook(timedelta, lambda length, _: length * _MICROSECOND)
    return made


@cache
def writer(kind: Any) -> Callable[[Any], Any]:
    return converter().get_unstructure_hook(kind)


@cache
def reader(kind: Any) -> Callable[[Any, Any], Any]:
    return converter().get_structure_hook(kind)


def _plain(record: object) -> Any:
    kind: Any = type(record)
    return writer(kind)(record)


def _built(data: Any, kind: Any) -> Any:
    return reader(kind)(data, kind)


def dump_record(record: object) -> str:
    return encode(_plain(record))


def load_record(text: str, kind: type[T]) -> T:
    record: T = _built(decode(text), kind)
    return record


def dump_action(action: Action) -> str:
    return encode([_ACTION_TAGS[type(action)], _plain(action)])


def load_action(text: str) -> Action:
    tag, fields = decode(text)
    action: Action = _built(fields, _ACTION_TYPES[tag])
    return action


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
