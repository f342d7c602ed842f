"""Reading rows that may be damaged, so that one bad row never stops the others."""

from typing import TypeVar

from wfcore.codec.records import load_record
from wfcore.queues import QueueState
from wfcore.schedules import Schedule
from wfcore_adapters.stores.tables import QueueRow, TimerRow

T = TypeVar("T")


def readable(body: str, kind: type[T]) -> T | None:
    """None if it is damaged."""
    try:
        return load_record(body, kind)
    except Exception:
        return None


def read_queue(row: QueueRow) -> QueueState:
    """A damaged queue is paused, since its limits are unknown. The dead letters list it."""
    return readable(row.body, QueueState) or QueueState(paused=True)


def read_schedule(row: TimerRow) -> Schedule | None:
    """A damaged timer does not fire, since a run may be under way. The dead letters list it."""
    return readable(row.body, Schedule)
