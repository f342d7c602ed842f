"""An instance between two steps.

Its live work is a flat table of frames with parent links. A frame is a cursor: it walks one list of tasks
and keeps its id while it does. A container task keeps its frame where it is and gives its body to children.

Invariants:
- An unfinished instance that has had a step has the frame `ROOT`; a finished one has none.
- A frame's children are the live frames with `first <= id < first + count`, and `live` counts them.
- Every frame without children can be woken: it is on the agenda, or has a deadline, an action that is out,
  a signal or person to wait for, or a review entry.
- A frame that is part of a `State` is never changed. A step edits copies.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import Literal, TypeAlias, TypeVar

from attrs import Factory, define, evolve, field, fields, frozen

from wfcore.values import Value, Variables
from wfcore.values.table import EMPTY, PagedTable
from wfcore.values.times import Micros, to_datetime

ROOT = 1
CONTEXT = 0
"""The scope that no frame owns."""


class Status(StrEnum):
    ACTIVE = "active"
    ACTIVE_WITH_ERRORS = "active_with_errors"
    COMPLETED = "completed"
    STOPPED = "stopped"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return not self.startswith("active")


UNFINISHED = (Status.ACTIVE, Status.ACTIVE_WITH_ERRORS)
StatusName: TypeAlias = Literal["active", "active_with_errors", "completed", "stopped", "failed", "cancelled"]
"""Where a `Status` is asked for, its text will do."""
TaskStatusName: TypeAlias = Literal["executing", "waiting", "open", "error"]


class TaskStatus(StrEnum):
    EXECUTING = "executing"
    WAITING = "waiting"
    OPEN = "open"
    ERROR = "error"


class Phase(StrEnum):
    READY = "ready"  # On the agenda, about to enter its task.
    RUNNING = "running"  # Has children, an action that is out, or something to wait for.
    RETRYING = "retrying"  # Runs its task again when it is due.
    ERROR = "error"  # Waits for a reviewer.
    ENDED = "ended"  # On the agenda, past its last task.


Request: TypeAlias = Mapping[str, Value]
"""What an action sends. Each type of action declares its own as a `TypedDict`, which is stored as it is."""


@frozen
class TaskError:
    """In clear. It is masked where it is shown."""

    code: str
    message: str
    answered: bool = False  # See `Failed.answered`.
    own: bool = False  # The interpreter's, such as an expression's, and not a target's or the author's.
    task: str = ""  # Of one that is raised again: where it arose,
    unknown: bool = False  # and whether that task's outcome was unknown.


@frozen
class Question:
    """What an action's `<verify>` will ask. It is made with the request, since variables change meanwhile."""

    at: Micros
    request: Request | None  # None if it could not be rendered then.
    variables: Variables  # Those that the test names.
    queue_key: str | None = None


@define
class Attempts:
    """What one task has been through, from its first attempt until it succeeds or is left behind.

    It is only ever replaced, never changed. Making a frozen one would take several times as long.
    """

    key: str | int = 0  # The idempotency key derives from this: a `place`, or else a serial.
    request: Request | None = None  # What was last sent under that key.
    rendered_at: Micros = 0  # When that was rendered.
    corrections: int = 0  # The instance's count at that time.
    number: int = 1
    retries: dict[str, int] = Factory(dict)  # Spent, per block.
    digest: str = ""  # Format 1 kept this in place of the request.
    retried_by: int = 0  # The frame that planned the latest retry.
    error: TaskError | None = None
    doubt: TaskError | None = None  # An attempt that may have taken effect. It freezes the request.
    unknown: TaskError | None = None  # The same, for as long as it makes a repeat unsafe.
    unchecked: bool = False  # Its `<verify>` is still owed.
    losses: int = 0  # Workers lost in a row.
    postponements: int = 0
    entry: str | None = None
    earlier: Variables | None = None  # Its outputs from before it was entered, which only its templates see.
    taken: bool = False  # The request has succeeded or been postponed, so time alone must not change it.
    question: Question | None = None
    lost: str | None = None  # The one attempt in doubt, if its worker was lost and may yet report.
    held: bool = False  # It has been held since the last restore.
    details: Value = None  # From the last heartbeat that had any.
    queue_key: str | None = None  # Rendered with the request.

    def without_doubt(self) -> "Attempts":
        """Once a result or a reviewer has said what became of the attempts so far."""
        return evolve(self, doubt=None, unknown=None, unchecked=False)

    @property
    def follows_lost_worker(self) -> bool:
        """Whether a worker died with it, and no attempt has reported since."""
        was_last = self.error is not None and self.error.code == "worker_lost" and not self.postponements
        return self.losses > 0 or was_last


NO_ATTEMPTS = Attempts()


@frozen
class Finish:
    """The instance ends. `value` is the result of a completed one, and otherwise the reason."""

    status: Status
    value: Value = None
    code: str = ""  # Of the error that fails it.


@frozen
class Returned:
    """A subflow ends."""

    value: Value = None


@frozen
class Caught:
    message: str
    attempts: int
    first_task: str | None = None  # Of the catch, or empty. Format 1 had only one catch, and none of these.
    error: Variables | None = None


@frozen
class Joined:
    """The rest is not wanted: a race is won, a loop is broken, or a task with reminders is over."""


Ending: TypeAlias = Finish | Returned | Caught | Joined
"""What a frame goes on with once the work withdrawn beneath it has reported."""


@frozen
class Notes:
    """What a task remembers while it runs. Each type has a subclass, which the codec tells by its fields."""

    @property
    def winds_up(self) -> bool:
        """Whether the task's action is one that stops its work, and so is wanted even when it is withdrawn."""
        return False


N = TypeVar("N", bound=Notes)


@frozen
class Cancelling(Notes):
    """On the root, while `<on_cancel>` runs. Its undos are owed `since` the start."""

    cancelling: bool
    since: int
    reason: str


@frozen
class Reminding(Notes):
    reminded: int


@frozen
class Undo:
    """An undo that is owed. `owners` are the blocks that may ask for it, innermost first."""

    key: int
    task: str
    item: tuple[int, ...]
    owners: tuple[int, ...]
    request: Request | None
    problem: str = ""  # Why there is no request.
    corrections: int = 0
    question: Question | None = None
    place: str = ""
    secrets: tuple[str, ...] = ()  # In the request, from sensitive outputs that are gone by the time it runs.
    queue_key: str | None = None


@frozen
class KeptSignal:
    name: str
    payload: Value


@frozen
class TimerRun:
    retries: int
    spent: int = 0
    retry_at: Micros | None = None
    expires_at: Micros | None = None
    halted: bool = False  # The attempt timed out, and no other has begun.


@define
class Frame:
    # What lasts as long as the frame.
    id: int
    parent: int
    task: str
    phase: Phase = Phase.RUNNING
    item: tuple[int, ...] = ()
    scope: int = CONTEXT  # The nearest frame, itself included, that has `variables`.
    last_step: str | None = None
    caught: Variables | None = None  # Beneath a catch: `error`, which any variable of that name hides.
    variables: Variables | None = None
    sealed: bool = False  # Its scope sees no outer one.
    output_of: dict[str, str] | None = None  # For names in its scope, the task whose output each is.
    carried: dict[str, Attempts] | None = None  # In a restarting sequence: the attempts of the other tasks.
    undo: Undo | None = None
    errors: int = 0  # In an item: how many of its tasks are in error.
    streak: int = 0  # In an item: the number of the streak of errors in which it was last counted.
    withdrawn: bool = False
    # What belongs to its current task.
    attempts: Attempts | None = None
    notes: Notes | None = None
    first: int = 0
    count: int = 0
    live: int = 0
    ending: Ending | None = None
    due: Micros | None = None
    action: str | None = None
    timeout_at: Micros | None = None  # Set while a worker has begun the action.
    signal: tuple[str, int] | None = None  # The name it listens for, and its place in line.
    # Not stored: the last long value of a variable in its scope, with the size, so that only a change is measured.
    measured: dict[str, tuple[Value, int]] | None = field(default=None, eq=False, repr=False)

    def noted(self, kind: type[N]) -> N:
        assert isinstance(self.notes, kind)
        return self.notes

    def copy(self) -> "Frame":
        return Frame(*_fields_of(self))


_fields_of = attrgetter(*(each.name for each in fields(Frame)))
_due, _begun = attrgetter("due"), attrgetter("timeout_at")


def frame_of(effect_id: str) -> int:
    """The frame that an effect's id names; 0, which no frame has, for an id that is not ours."""
    number = effect_id.partition(".")[0]
    return int(number) if number.isdecimal() and len(number) < 19 else 0


def next_deadline(frame: Frame) -> Micros | None:
    if frame.timeout_at is None or (frame.due is not None and frame.due <= frame.timeout_at):
        return frame.due
    return frame.timeout_at


def _busy(frame: Frame) -> int | None:
    return None if frame.live or frame.phase is Phase.ERROR or type(frame.notes) is Reminding else 0


@frozen
class State:
    """Read `status`, `context`, `result` and the properties; the other fields are the interpreter's."""

    id: str
    workflow: str
    version: str
    context: Variables
    context_size: int
    status: Status = Status.ACTIVE
    result: Value = None
    clock: Micros | None = None  # The latest step's time; None before the first.
    serial: int = 0  # Numbers frames, attempts, entries, undos and kept signals.
    errors: int = 0
    corrections: int = 0
    agenda: tuple[int, ...] = ()
    timer: TimerRun | None = None
    former_secrets: tuple[str, ...] = field(default=(), repr=False)
    sensitive: tuple[str, ...] = ()  # The names of sensitive outputs.
    frames: PagedTable[Frame] = EMPTY
    items: PagedTable[Value] = EMPTY  # By item frame: the element until it starts, then its result.
    undos: PagedTable[Undo] = EMPTY
    signals: PagedTable[KeptSignal] = EMPTY
    signal_ids: PagedTable[tuple[str, ...]] = EMPTY  # In hash buckets.
    held: bool = False  # It is from a backup, so unsafe actions wait for a person.
    untyped: bool = False  # It began under format 1, when an output could give an input any type.
    failure: TaskError | None = (
        None  # Why it failed or was cancelled, masked. Format 1 has that in the history alone.
    )

    @property
    def planned(self) -> Micros | None:
        if self.agenda:
            return self.clock
        soonest = self.frames.least(_due)
        return soonest[0] if soonest else None

    @property
    def resume_at(self) -> datetime | None:
        """The next planned wake-up. The timeouts of actions are not among those."""
        return None if (planned := self.planned) is None else to_datetime(planned)

    @property
    def timeout_at(self) -> datetime | None:
        """When the first action that a worker has begun times out; None if there is none."""
        soonest = self.frames.least(_begun)
        return to_datetime(soonest[0]) if soonest else None

    @property
    def cancelling(self) -> bool:
        """Whether it will end as cancelled, once what it awaits has reported and `<on_cancel>` has run."""
        root = self.frames.get(ROOT)
        return root is not None and (
            isinstance(root.notes, Cancelling)
            or (isinstance(root.ending, Finish) and root.ending.status is Status.CANCELLED)
        )

    @property
    def only_waits_for_review(self) -> bool:
        return self.errors > 0 and not self.agenda and self.frames.least(_busy) is None

    def busy_frames(self) -> Iterator[Frame]:
        """Those that wait for anything but a reviewer or the frames beneath them."""
        return (frame for frame in self.frames.values() if _busy(frame) is not None)
