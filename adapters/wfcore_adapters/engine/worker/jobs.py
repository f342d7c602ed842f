"""A job between its claim and its report, and the way of that report back to the worker's loop."""

import math
import threading
from collections import deque
from typing import Literal, NamedTuple, TypeAlias

from attrs import Factory, define

from wfcore import Action, GivenBack, Heartbeat, Outcome
from wfcore.hosting import Notice
from wfcore_adapters.engine.repository import InstanceRow
from wfcore_adapters.engine.repository.jobs import JobKey
from wfcore_adapters.engine.repository.lanes import Risk


@define(eq=False)
class ClaimedJob:
    """An action has its `instance` and a timeout, by the store's time and by this machine's."""

    key: JobKey
    work: Action | Notice
    instance: InstanceRow | None = None
    target: str = ""
    risk: Risk = Risk.UNSAFE
    timeout_at: float = math.inf
    timeout_at_monotonic: float = math.inf
    begin_by: float = math.inf
    launched_at: float = -math.inf
    confirmed_at: float = 0  # When the store last said that it is wanted.
    ended_in_time: bool = False  # However long its outcome then waits for the store.
    traceback: str = ""
    watchlist: "Watchlist | None" = None
    beat: Heartbeat | None = None  # The latest. Only its handler sets this, and only its worker the next.
    recorded_beat: Heartbeat | None = None
    unwanted: bool = False
    told_to_stop: bool = False  # Its handler has seen that it is unwanted.
    alarm: threading.Event | None = None  # Rolls back the transaction that its handler runs in.
    is_recorded: bool = False  # Its success has committed with its handler's writes.

    @property
    def has_new_beat(self) -> bool:
        return self.beat is not self.recorded_beat


Beats: TypeAlias = dict[ClaimedJob, Heartbeat]


@define
class Watchlist:
    """A worker's jobs whose handlers beat or read `cancelled`. Their threads add to it, so iterate over copies."""

    is_polled: bool
    beating: dict[ClaimedJob, float] = Factory(dict)  # When its next heartbeat may be written.
    listening: set[ClaimedJob] = Factory(set)


class JobReport(NamedTuple):
    job: ClaimedJob
    outcome: Outcome


def not_begun(job: ClaimedJob, reason: str) -> GivenBack:
    return GivenBack(job.key[1], f"Nothing was done, because {reason}")


def too_late(job: ClaimedJob) -> GivenBack:
    return not_begun(job, "the worker's claim ran out before it began this")


class Inbox:
    """Any thread may put, and one takes from `items`. None asks for a look at the store, and False only wakes.

    `queue.Queue` is slow, and in Python 3.11 `SimpleQueue.get` waits forever if its timeout runs out while a
    signal is being handled, or before it has begun to wait.
    """

    def __init__(self) -> None:
        self.items: deque[JobReport | Literal[False] | None] = deque()
        self._bell = threading.Lock()  # Unlocked means that it has rung.

    def put(self, item: JobReport | Literal[False] | None) -> None:
        self.items.append(item)
        if self._bell.locked():
            try:  # noqa: SIM105 (`suppress` would cost more than all the rest)
                self._bell.release()
            except RuntimeError:  # Another thread rang first.
                pass

    def ring(self) -> None:
        self.put(False)

    def wait(self, seconds: float) -> None:
        self._bell.acquire(blocking=False)
        if not self.items:
            self._bell.acquire(timeout=seconds)
