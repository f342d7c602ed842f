"""The host beneath a `Simulation`: its clock, and what it does with each effect."""

from datetime import UTC, datetime
from heapq import heappop, heappush
from typing import Any, Self, TypeVar

from returns.result import Result

from wfcore.codec.states import dumps, loads
from wfcore.definition import Definition
from wfcore.effects import (
    Action,
    CallHandler,
    CreateReviewEntry,
    DropAction,
    Effect,
    InstanceFinished,
    StartWorkflow,
    UpdateReviewEntry,
    is_transactional,
    task_label,
)
from wfcore.events import Begun, Event, Heartbeat, Lost, Wake
from wfcore.history import Kind, Record
from wfcore.hosting import Worklist, timeline
from wfcore.interpreter.start import start as start_instance
from wfcore.interpreter.step import Transition, step
from wfcore.problems import Refused, unwrapped
from wfcore.python.declarations import Call, Workflow
from wfcore.review import ReviewEntry, record_id
from wfcore.state import frame_of, next_deadline
from wfcore.tasks import parse
from wfcore.testing.answers import answer
from wfcore.testing.children import Children, only_looks
from wfcore.testing.polling import Endless, Polling
from wfcore.testing.published import Published
from wfcore.testing.report import seconds
from wfcore.testing.scripts import Scripted, Scripts, succeeds
from wfcore.values.records import Named
from wfcore.values.times import Micros, micros_in, to_datetime, to_micros

START = datetime(2030, 1, 7, tzinfo=UTC)

_MOST_WORK = 1_000_000
# A step fires the deadlines of its own instant only if it has no event. This one changes nothing.
_NO_NEWS = Begun("")


T = TypeVar("T")


class SimulatedHost:
    def __init__(
        self,
        workflow: Definition | bytes | str | Workflow[..., Any] | Call[Any],
        context: Named | None = None,
        *,
        start: datetime = START,
        timer: bool = False,
        reload: bool = False,
        instance_id: str = "simulation",
    ) -> None:
        if isinstance(workflow, Call):
            context, workflow = workflow.inputs, workflow.workflow
        workflow = definition_of(workflow)
        self.state = require(start_instance(workflow, instance_id, context, timer=timer))
        if start.utcoffset() is None:
            raise ValueError("start must be an aware datetime")
        self.definition = workflow
        self.start = start
        self.now = start.astimezone(UTC)
        self.effects: list[Effect] = []
        self.history = [Record(self.now, Kind.INSTANCE_STARTED, workflow.title)]
        self.calls: list[str] = []
        """`"SECONDS task"` for every action asked for."""
        self.refused: list[str] = []
        """Why each refused event was."""
        self._reload = reload
        self._origin = self._time = to_micros(start)
        self._due_through = self._time
        self._ended: Micros | None = None
        self._steps = 0
        self._scripts = Scripts()
        self._polling = Polling()
        self._worklist = Worklist()
        self._published = Published()
        self._compensating: dict[int, str] = {}  # By an undo's frame: the label of its `compensate`.
        self._entry_ids: dict[str, list[str]] = {}  # By label.
        self._children = Children()
        self._outcomes: list[tuple[Micros, int, Action | Wake, Scripted, bool]] = []  # A heap.
        self._awaited: set[str] = set()

    def timeline(self) -> str:
        return timeline(self.history, since=self.start)

    def _move(self, end: Micros, due_through: Micros) -> Self:
        self._due_through = due_through
        self._play(end)
        self._set_clock(end)
        return self

    def _settle(self) -> Self:
        if self.state.clock is None:
            self._due_through = self._time - 1
        self._play(self._time)
        return self

    def _set_clock(self, time: Micros) -> None:
        if time > self._time:
            self._time, self.now = time, to_datetime(time)

    def _play(self, end: Micros | None) -> None:
        outcomes, most_work = self._outcomes, self._steps + len(self.history) + _MOST_WORK
        self._polling.forget()
        if self.state.clock is None:
            self._step(_NO_NEWS)
        while self._steps + len(self.history) < most_work:
            if self.definition.keyed and self._published.offer_one(self._step):
                continue
            while outcomes and outcomes[0][2].id not in self._awaited:
                heappop(outcomes)
            soonest = self.state.frames.least(next_deadline)
            due = soonest[0] if soonest and (end is None or soonest[0] <= self._due_through) else None
            if self.state.agenda:
                due = self._time
            if outcomes and all(limit is None or outcomes[0][0] <= limit for limit in (due, end)):
                self._deliver(bounded=end is not None)
            elif self.state.agenda:
                self._step(_NO_NEWS)
            elif due is not None:
                self._set_clock(due)
                self._step()
            else:
                return
        raise Endless(f"the workflow is still busy after {_MOST_WORK:,} steps and history lines")

    def _deliver(self, *, bounded: bool) -> None:
        time, _, action, scripted, repeats = heappop(self._outcomes)
        self._set_clock(time)
        if isinstance(action, Wake):
            self._step(action)
            return
        if scripted.beats:  # One at the start, and then one at each timeout.
            self._step(Heartbeat(action.id, scripted.details))
            wait = min(scripted.after, micros_in(action.timeout))
            rest = scripted._replace(after=scripted.after - wait, beats=scripted.after > wait)
            self._plan(wait, action, rest, repeats)
            return
        self._awaited.remove(action.id)
        if isinstance(action, StartWorkflow) and self._children.knows(action):
            outcome, called_off = self._children.look(action, self._time)
            self._awaited.discard(called_off.id if called_off else "")
        else:
            outcome = answer(action, scripted.outcome(action.id))
        self._step(outcome)
        task = self.definition.tasks[action.task]
        if repeats:
            self._polling.note(task, action, outcome, self.state, bounded=bounded)

    def _send(self, event: Event) -> Self:
        if refused := self._step(event).refused:
            raise self._refusal(refused[0].reason)
        return self._settle()

    def _refusal(self, reason: str) -> Refused:
        self.refused.append(f"at {seconds(self._time - self._origin)}: {reason}")
        return Refused(reason)

    def _step(self, *events: Event) -> Transition:
        transition = step(self.definition, self.state, self.now, events)
        self._carry_out(transition)
        return transition

    def _carry_out(self, transition: Transition) -> None:
        while asked := self._record(transition):
            for action in asked:
                self._begin(action)
            transition = step(self.definition, self.state, self.now, [Begun(action.id) for action in asked])

    def _begin(self, action: Action) -> None:
        if isinstance(action, StartWorkflow) and self._children.knows(action):
            self._plan(0, action, succeeds(), False)
            return
        scripted, repeats = self._scripts.take(action.task, action.item)
        if isinstance(action, StartWorkflow) and (end := self._children.start(action, scripted, self._time)):
            self._awaited.add(end.id)
            self._plan(0, action, succeeds(), False)
            self._plan(scripted.after, end, scripted, False)
        elif is_transactional(action):
            self._plan(*_cut_short(action, scripted), repeats)
        elif scripted.beats and isinstance(action, CallHandler):
            self._plan(0, action, scripted, repeats)
        elif scripted.after <= micros_in(action.timeout):
            self._plan(scripted.after, action, scripted._replace(beats=False), repeats)

    def _plan(self, wait: Micros, action: Action | Wake, scripted: Scripted, repeats: bool) -> None:
        self._steps += 1
        heappush(self._outcomes, (self._time + wait, self._steps, action, scripted, repeats))

    def _record(self, transition: Transition) -> list[Action]:
        """Returns the actions to begin."""
        self._steps += 1
        self.state = loads(dumps(transition.state)).unwrap() if self._reload else transition.state
        self.history += transition.history
        self.effects += transition.effects
        asked = []
        for effect in transition.effects:
            self._follow(effect)
            if isinstance(effect, Action):
                asked.append(effect)
                self._awaited.add(effect.id)
                if not only_looks(effect):
                    self.calls.append(f"{seconds(self._time - self._origin)} {effect.label}")
            elif isinstance(effect, DropAction):
                self._awaited.discard(effect.id)
            elif isinstance(effect, InstanceFinished):
                self._ended = self._time
        return [action for action in asked if action.id in self._awaited]

    def _follow(self, effect: Effect) -> None:
        if isinstance(effect, UpdateReviewEntry):
            self._entry(record_id(self.state.id, effect.id))
        elif isinstance(effect, Action | CreateReviewEntry):
            frame = self.state.frames.get(frame_of(effect.id))
            if frame and frame.undo:
                holder = self.state.frames[frame.parent]
                self._compensating[frame.id] = task_label(holder.task, holder.item)
        if isinstance(effect, CreateReviewEntry):
            for label in filter(
                None, (task_label(effect.task, effect.item), self._compensating.get(frame_of(effect.id)))
            ):
                self._entry_ids.setdefault(label, []).append(record_id(self.state.id, effect.id))
        self._published.follow(effect)
        self._worklist.follow(effect, self.state, None, self.now)

    def _entry(self, entry_id: str) -> ReviewEntry:
        """Escalates on reading: that moves no instance, so the clock need not stop for it."""
        while (entry := self._worklist.entries[entry_id]).due_at and entry.due_at <= self.now:
            self._worklist.escalate_if_due(entry, self.now if entry.overdue else entry.due_at)
        return entry


def _cut_short(action: Action, scripted: Scripted) -> tuple[Micros, Action, Scripted]:
    """A transactional handler is timed by its host, and has no heartbeats."""
    if scripted.after > (timeout := micros_in(action.timeout)):
        return timeout, action, Scripted(lambda action_id: Lost.timed_out(action_id, timeout), timeout)
    return scripted.after, action, scripted._replace(beats=False)


def definition_of(workflow: Definition | bytes | str | Workflow[..., Any]) -> Definition:
    if not isinstance(workflow, Workflow):
        return workflow if isinstance(workflow, Definition) else require(parse(workflow))
    from wfcore.python.translation import translate  # Only Python workflows pay for importing it.

    return require(
        translate(workflow).alt(lambda found: "\n".join(each.at(file) for file, each in found))
    ).definition


def require(result: Result[T, object]) -> T:
    return unwrapped(result, lambda problem: ValueError(str(problem)))
