"""Where an instance stands and what happens next, in the words of the console and the command line."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

from attrs import Factory, frozen

from wfcore.definition import Definition
from wfcore.interpreter.behaviour import Behaviour, task_at
from wfcore.interpreter.run import Run
from wfcore.problems import counted
from wfcore.scheduling import QueueState
from wfcore.state import Frame, Phase, State, Status
from wfcore.tasks.child import Awaiting
from wfcore.tasks.for_each import ItemCounts
from wfcore.tasks.human import PersonTask
from wfcore.tasks.waiting import Waiting, WaitingTask, waiting
from wfcore.tasks.while_loop import Looping
from wfcore.values.times import ANY_TIME, Micros, to_datetime

# Beyond these, the items of a task are only counted, whatever signal, person or child each waits for.
_MOST_SUBJECTS = 200

StepKind: TypeAlias = Literal[
    "running", "worker", "queue_paused", "key_paused", "target_paused", "queue_full", "postponed", "retry",
    "review", "signal", "time", "person", "check", "child", "reminder", "abandoned",
]  # fmt: skip

# What it does now, and what happens when it is due.
_WORDS: dict[StepKind, tuple[str, str]] = {
    "running": ("is being performed by a worker", "times out"),
    "abandoned": ("has lost its worker, and waits for another to take over", ""),
    "worker": ("waits for a worker", ""),
    "queue_paused": ("waits, because the queue {} is paused", ""),
    "key_paused": ("waits, because the queue {} is paused for its key", ""),
    "target_paused": ("waits, because the target of the queue {} has asked for a pause", "may go on"),
    "queue_full": ("waits for its turn in the queue {}, which is at its limit", ""),
    "postponed": ("is not finished yet", "is asked again"),
    "retry": ("has failed, and waits for a retry", "is tried again"),
    "review": ("has failed, and waits for review", ""),
    "signal": ("waits for the signal {}", "times out"),
    "time": ("waits for its time", "goes on"),
    "person": ("waits for an answer from {}", "times out"),
    "check": ("has its answer, which is being checked", ""),
    "child": ("waits for its child {}", "times out"),
    "reminder": ("has a reminder planned", "is sent"),
}
_PER_ITEM = ("signal", "person", "child")
_ENDS = {
    Status.COMPLETED: "It has completed.",
    Status.STOPPED: "It was stopped by its workflow.",
    Status.FAILED: "It has failed.",
    Status.CANCELLED: "It was cancelled.",
}


@frozen
class LiveStep:
    """`count` items of a task that stand alike. `task` is the first, with its item.

    `text` says what it does now, and `then` what happens at `due_at`, the earliest of theirs.
    """

    task: str
    count: int
    kind: StepKind
    subject: str
    """The queue, signal, person, role or child, masked."""
    text: str
    due_at: datetime | None
    then: str


@frozen
class Standing:
    summary: str
    steps: tuple[LiveStep, ...] = ()
    blocks: dict[str, str] = Factory(dict)
    """The tasks under way that hold others. A loop has its count, as in `1 of 2 items finished`."""
    signals: tuple[str, ...] = ()
    """The names that it waits for now, except any that hold a sensitive value."""


class QueuePlace(NamedTuple):
    """An action's queue, with the state of its key there, and how many of that key are running."""

    queue: str
    state: QueueState
    own: QueueState | None
    running: int

    def obstacle(self, now: Micros) -> tuple[StepKind, Micros | None] | None:
        """What keeps the action from beginning, and until when."""
        limits = self.own or self.state
        if self.state.paused or limits.paused:
            return "queue_paused" if self.state.paused else "key_paused", None
        if limits.is_paused(now):
            return "target_paused", limits.paused_until
        return ("queue_full", None) if limits.allowance(self.running, now) == 0 else None


def standing_of(
    definition: Definition,
    state: State,
    now: Micros,
    places: Mapping[str, QueuePlace],
    *,
    abandoned: Collection[str] = (),
    set_aside: bool = False,
) -> Standing:
    """`places` has the actions that wait in a named queue, by their ids. The `abandoned` have lost their worker."""
    if state.status.finished:
        reason = state.failure and state.failure.message
        return Standing(
            _ENDS[state.status].removesuffix(".") + f": {reason}" if reason else _ENDS[state.status]
        )
    run = Run(definition, state, ANY_TIME)
    alike: dict[tuple[str, StepKind, str], list[tuple[Frame, Micros | None]]] = {}
    holders: dict[str, list[Frame]] = {}
    signals: dict[str, None] = {}
    for frame in state.frames.values():
        task = task_at(run, frame)
        if found := _doing(task, frame, now, places):
            kind, subject, due = ("abandoned", "", None) if frame.action in abandoned else found
            if len(alike) >= _MOST_SUBJECTS and kind in _PER_ITEM:
                subject = ""
            elif subject:
                subject = run.mask(subject, frame)
            if frame.signal and frame.signal[0] == subject:
                signals[subject] = None
            alike.setdefault((task.name, kind, subject), []).append((frame, due))
        elif frame.count and frame.parent:
            holders.setdefault(task.name, []).append(frame)
    steps = []
    for (_, kind, subject), group in alike.items():
        due = min((due for _, due in group if due is not None), default=None)
        text, then = _WORDS[kind]
        if not subject and kind in _PER_ITEM:
            text = f"waits for a {kind} of its own"
        timing = (None, "") if due is None else (to_datetime(due), then)
        label = run.label(group[0][0]).replace(".after", "")  # A reminder goes by its task.
        steps.append(LiveStep(label, len(group), kind, subject, text.format(subject), *timing))
    blocks = {name: _progress(frames) for name, frames in holders.items()}
    return Standing(_summary(state, steps, set_aside), tuple(steps), blocks, tuple(signals))


def _doing(
    task: Behaviour, frame: Frame, now: Micros, places: Mapping[str, QueuePlace]
) -> tuple[StepKind, str, Micros | None] | None:
    """Its kind, its subject, and when it is due. None for a frame whose children do the work."""
    if frame.phase is Phase.ERROR:
        return "review", "", None
    if frame.phase is Phase.RETRYING:
        return "retry", "", frame.due
    if frame.live:
        return None
    if frame.action and isinstance(frame.notes, Waiting):
        return "check", "", None
    if frame.timeout_at is not None:
        return "running", "", frame.timeout_at
    if frame.action and (place := places.get(frame.action)) and (obstacle := place.obstacle(now)):
        return obstacle[0], place.queue, obstacle[1]
    if frame.action or frame.phase is not Phase.RUNNING:
        return "worker", "", None
    notes = frame.notes
    if isinstance(notes, Awaiting) and notes.child:
        return "child", notes.child, None if notes.cancel else notes.expires
    if isinstance(notes, Waiting) and notes.open:
        role = task.role if isinstance(task, PersonTask) and isinstance(task.role, str) else None
        return "person", notes.assignee or (f"the role {role}" if role else "a person"), notes.expires
    if frame.signal:
        return "signal", frame.signal[0], waiting(frame).expires
    if frame.due is None:
        return None
    if isinstance(task, WaitingTask) and waiting(frame).closing is None:
        return "time", "", frame.due
    return "reminder" if task.is_aside else "postponed", "", frame.due


def _progress(frames: list[Frame]) -> str:
    if all(frame.withdrawn for frame in frames):
        return "being withdrawn"
    if loops := [(frame, frame.notes) for frame in frames if isinstance(frame.notes, ItemCounts)]:
        # Items that were dropped would count as finished.
        if any(frame.withdrawn or frame.ending for frame, _ in loops):
            return ""
        finished = sum(notes.started - frame.live for frame, notes in loops)
        return f"{finished:,} of {counted(sum(frame.count for frame, _ in loops), 'item')} finished"
    notes = frames[0].notes
    return f"round {notes.rounds:,}" if isinstance(notes, Looping) and len(frames) == 1 else ""


def _summary(state: State, steps: list[LiveStep], set_aside: bool) -> str:
    kinds = Counter[str]()
    for step in steps:
        kinds[step.kind] += step.count
    if set_aside:
        return "It stands still as a dead letter, until an operator requeues or removes it."
    if state.cancelling:
        return "It is being cancelled, and ends once these steps are over."
    if kinds["review"]:
        rest = (
            "Nothing happens until someone decides." if state.only_waits_for_review else "The others go on."
        )
        return f"{counted(kinds['review'], 'step has', 'steps have')} failed. {rest}"
    if state.held:
        return "It was restored from a backup, and holds each unsafe action for review."
    return "It is being worked on." if kinds["running"] else "It is waiting."
