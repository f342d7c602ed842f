"""`step`: the whole interpreter, as one pure function."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import assert_never

from attrs import frozen
from returns.result import Failure

from wfcore.definition import Definition
from wfcore.effects import Effect, ScheduleResume
from wfcore.events import (
    Assign,
    Begun,
    Cancel,
    Complete,
    Confirm,
    Deliver,
    Discard,
    Event,
    Failed,
    Heartbeat,
    Hold,
    Lost,
    Outcome,
    Postponed,
    Release,
    SetVariables,
    Signal,
    Succeeded,
    Wake,
)
from wfcore.expressions import ExpressionError
from wfcore.history import Record
from wfcore.interpreter import (
    decisions,
    errors,
    heartbeats,
    outputs,
    repairs,
    signals,
    timer_runs,
    withdrawal,
)
from wfcore.interpreter.behaviour import ACCEPTED, NOT_CURRENT, Acceptance, task_at
from wfcore.interpreter.run import Run
from wfcore.state import ROOT, Frame, Phase, State, frame_of, next_deadline
from wfcore.values import BadValue
from wfcore.values.times import Micros, to_datetime, to_micros

TASKS_PER_STEP = 10_000


@frozen
class Refusal:
    """An event that changed nothing, and why."""

    event: Event
    reason: str


@frozen
class Transition:
    """Store `state` and `history`, then carry out `effects`, in order."""

    state: State
    effects: tuple[Effect, ...]
    history: tuple[Record, ...]
    refused: tuple[Refusal, ...]


def step(definition: Definition, state: State, now: datetime, events: Iterable[Event] = ()) -> Transition:
    """Fires the deadlines before `now`, applies `events` in order, and runs until everything waits.

    Deadlines equal to `now` fire only where there are no events. If nothing happens, `state` itself comes back.
    """
    if now.utcoffset() is None:
        raise ValueError("now must be an aware datetime")
    draft = Draft(definition, state, now, to_micros(now), tuple(events))
    new, effects = draft.state, draft.effects
    if new is state:
        return Transition(state, (), (), draft.refused)
    planned = new.planned
    # A plan that has come due is used up, so the same time again is a new plan.
    if planned is not None and (planned <= (new.clock or 0) or planned != state.planned):
        effects.append(ScheduleResume(to_datetime(planned)))
    return Transition(new, tuple(effects), tuple(draft.history), draft.refused)


class Draft:
    """A `step` that freezes its state only when that is read, and leaves `ScheduleResume` to the state's `planned`.

    Until then a host can `begin` the actions that it has asked for, which spares them a step of their own.
    """

    __slots__ = ("_as_of", "_run", "_state", "effects", "history", "refused")

    def __init__(
        self,
        definition: Definition,
        state: State,
        now: datetime,
        time: Micros,
        events: Sequence[Event],
        lends_params: bool = False,
    ) -> None:
        """`time` is `now` again, since a host has both for many steps.

        With `lends_params`, those of a `CallHandler` are the state's own, and the host must give its handler a copy.
        """
        if state.version != definition.version:
            raise ValueError(
                f"instance {state.id} runs version {state.version} of {state.workflow}, "
                f"not version {definition.version} of {definition.id}; see migrate"
            )
        run = self._run = Run(definition, state, now, time)
        run.lends_params = lends_params
        self._state: State | None = None
        self.effects = run.effects
        self.history = run.history
        refused = []
        if state.clock is None:
            run.add(Frame(run.next_serial(), 0, definition.root.id, Phase.READY))
        elif run.agenda:  # The last step stopped short, perhaps before it had delivered these.
            run.deliverable = [(key, kept.name) for key, kept in run.signals.items()]
        if events and type(events[0]) is Hold and not state.status.finished:
            repairs.hold(run, events[0])  # Before the deadlines that have passed since the backup.
            events = events[1:]
        early = 0
        # A heartbeat that was held up still shows that its action lives, so it comes before the timeout.
        while early < len(events) and type(beat := events[early]) is Heartbeat:
            early += 1
            if (answer := heartbeats.receive(run, beat)) is not ACCEPTED:
                refused.append(Refusal(beat, run.mask(answer.failure())))
        self._as_of = run.time
        if run.agenda or state.clock != run.time:  # Otherwise the last step has fired every earlier deadline.
            if definition.keyed and len(events) == 1 and type(message := events[0]) is Deliver:
                self._as_of = min(run.time, to_micros(message.published_at))
            _work(run, self._as_of - 1)
        for event in events[early:] if early else events:
            if (answer := _apply(run, event)) is not ACCEPTED:
                refused.append(Refusal(event, run.mask(answer.failure())))
            elif run.agenda or run.timer or run.deliverable:
                _drain(run)
        if not events:
            _work(run, run.time)
        self.refused = tuple(refused)

    def begin(self, action_id: str, time: Micros) -> bool:
        """Takes `Begun` at that time, if a further step would do nothing else. If not, that step must be made."""
        run = self._run
        if self._state is not None or run.agenda or not time == run.time == self._as_of:
            return False
        return _begin(run, action_id) is ACCEPTED

    @property
    def state(self) -> State:
        if self._state is None:
            run = self._run
            run.flush()
            before = run.state
            if run.frames is before.frames and not run.history and len(run.agenda) == len(before.agenda):
                self._state = before
                return before
            if self._as_of != run.time and (due := run.frames.least(next_deadline)) and due[0] < run.time:
                run.time -= (
                    1  # By this the next step knows, even at the same instant, that deadlines are left.
                )
            self._state = run.freeze()
        return self._state


def _work(run: Run, through: int) -> None:
    """Runs what is ready, and fires the deadlines up to `through`, earliest first."""
    while True:
        if run.agenda or run.timer or run.deliverable:
            _drain(run)
        run.flush()
        soonest = run.frames.least(next_deadline)
        if soonest is None or soonest[0] > through:
            return
        # For a wait that has just begun to listen, the host may keep a message.
        if soonest[0] == run.time and (run.agenda or run.began_listening):
            return
        _fire(run, run.edit(soonest[1]), soonest[0])


def _drain(run: Run) -> None:
    """Works the agenda off, newest first, so that each branch runs until it blocks."""
    agenda, ready, running = run.agenda, Phase.READY, Phase.RUNNING
    while agenda or run.deliverable or (run.timer and timer_runs.is_stranded(run)):
        if not agenda:
            if run.deliverable:
                signals.deliver_oldest(run)
            else:
                timer_runs.begin_attempt(run)
            continue
        frame = run.take(agenda.pop())
        if frame is None:
            continue
        if frame.phase is ready:
            if run.entered >= TASKS_PER_STEP:
                agenda.append(frame.id)
                return
            run.entered += 1
            frame.phase = running
            task = task_at(run, frame)
            if task.outputs or task.into:
                outputs.set_aside(run, frame, task)
            try:
                task.enter(run, frame)
            except (ExpressionError, BadValue) as problem:
                errors.fail(run, frame, errors.error_from(run, frame, problem))
        elif frame.phase is Phase.ENDED:
            _end(run, frame)
        elif frame.phase is Phase.RUNNING and not frame.withdrawn:
            task_at(run, frame).proceed(run, frame)


def _end(run: Run, frame: Frame) -> None:
    if frame.withdrawn:
        withdrawal.reported(run, frame)
        return
    run.remove(frame)
    parent = run.edit(frame.parent)
    task = task_at(run, parent)
    if not task.holds_items:  # One item's progress says nothing about the next.
        parent.last_step = frame.last_step
    task.child_ended(run, parent, frame)


def _fire(run: Run, frame: Frame, deadline: int) -> None:
    task = task_at(run, frame)
    if frame.due != deadline:
        assert frame.action is not None
        lost = Lost.timed_out(frame.action, task.action_timeout())
        run.drop_action(frame)
        task.on_outcome(run, frame, lost)
        return
    frame.due = None
    if frame.id == ROOT:
        timer_runs.on_due(run, deadline)
    elif frame.phase is Phase.RETRYING:
        errors.retry(run, frame)
    else:
        task.on_due(run, frame)


def _apply(run: Run, event: Event) -> Acceptance:
    if isinstance(event, (Succeeded, Begun, Failed, Postponed, Lost)):
        return _apply_to_attempt(run, event)
    if isinstance(event, Signal) and signals.is_repeat(run, event):
        return ACCEPTED
    if run.status.finished:
        return Failure(f"the instance is finished ({run.status})")
    try:
        match event:
            case Signal():
                return signals.receive(run, event)
            case Deliver():
                return signals.deliver(run, event)
            case Complete() | Assign():
                frame = run.frame_named(event.id)
                if frame is None:
                    return Failure("the task is not open")
                return task_at(run, frame).on_person(run, frame, event)
            case Wake():
                frame = run.frame_named(event.id)
                return task_at(run, frame).on_wake(run, frame) if frame else NOT_CURRENT
            case Heartbeat():
                return heartbeats.receive(run, event)
            case Cancel():
                return decisions.cancel(run, event)
            case Release() | Confirm() | Discard():
                return decisions.review(run, event)
            case SetVariables():
                return repairs.set_variables(run, event)
            case Hold():
                return repairs.hold(run, event)
            case _:
                assert_never(event)
    except BadValue as problem:
        return Failure(str(problem))


def _apply_to_attempt(run: Run, event: Begun | Outcome) -> Acceptance:
    if isinstance(event, Begun):
        return _begin(run, event.id)
    found = run.find(frame_of(event.id))
    if found is None:
        return NOT_CURRENT
    task = task_at(run, found)
    if found.action != event.id:
        return task.on_late_outcome(run, found, event)
    frame = run.edit(found.id)
    frame.action = frame.timeout_at = None
    task.on_outcome(run, frame, event)
    return ACCEPTED


def _begin(run: Run, action_id: str) -> Acceptance:
    found = run.find(frame_of(action_id))
    if found is None or found.action != action_id:
        return NOT_CURRENT
    if found.timeout_at is not None:
        return Failure("the attempt is already begun")
    run.edit(found.id).timeout_at = run.time + task_at(run, found).action_timeout()
    return ACCEPTED
