"""One instance on a simulated clock, with scripts in place of the world."""

from collections.abc import Mapping
from datetime import UTC, datetime
from heapq import heappop, heappush
from typing import Self, TypeVar, Unpack

from returns.pipeline import is_successful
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
    OpenHumanTask,
    UpdateReviewEntry,
    task_label,
)
from wfcore.events import Begun, Cancel, Complete, Event, Heartbeat, Signal
from wfcore.history import Kind, Record
from wfcore.hosting import DEFAULT_KEEP, Worklist, timeline
from wfcore.interpreter.inspection import live_tasks, masked, masker
from wfcore.interpreter.step import Transition, step
from wfcore.interpreter.step import start as start_instance
from wfcore.problems import Refused, unwrapped
from wfcore.review import ReviewEntry, commands, decide, record_id
from wfcore.state import Status, TaskStatus, frame_of, next_deadline
from wfcore.tasks import parse
from wfcore.testing import labels
from wfcore.testing.answers import answer
from wfcore.testing.polling import Endless, Polling
from wfcore.testing.published import Published
from wfcore.testing.report import Expected, Report, differences, explain, read_expectations, seconds
from wfcore.testing.scripts import Scripted, Scripts
from wfcore.values import Value, Variables, copy_of
from wfcore.values.calendars import end_of
from wfcore.values.records import Named, as_mapping
from wfcore.values.times import Duration, Micros, micros_in, to_datetime, to_micros

START = datetime(2030, 1, 7, tzinfo=UTC)
REVIEWER = "user:reviewer"

_MOST_WORK = 1_000_000
# A step fires the deadlines of its own instant only if it has no event. This one changes nothing.
_NO_NEWS = Begun("")


T = TypeVar("T")


class Simulation:
    """Script the outcomes, then move the clock or send an event; the first of those sets the instance going.

    Every action is begun when the step that asked for it ends. At one instant outcomes come first, then events,
    then deadlines. With `reload`, the state is saved and loaded between all steps. A wrong definition, input,
    duration or task label raises `ValueError`.
    """

    def __init__(
        self,
        workflow: Definition | bytes | str,
        context: Named | None = None,
        *,
        start: datetime = START,
        timer: bool = False,
        reload: bool = False,
        instance_id: str = "simulation",
    ) -> None:
        if not isinstance(workflow, Definition):
            workflow = _require(parse(workflow))
        self.state = _require(start_instance(workflow, instance_id, context, timer=timer))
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
        self._outcomes: list[tuple[Micros, int, Action, Scripted, bool]] = []  # A heap.
        self._awaited: set[str] = set()

    def script(self, task: str, first: Scripted, *further: Scripted) -> Self:
        """The outcomes of an action or `on_close` handler from now on, in order. The last repeats."""
        _require(labels.scriptable(self.definition, task))
        self._scripts.set(task, (first, *further))
        return self

    # The clock

    def run(self) -> Self:
        """Goes on until nothing more can happen without an event. Raises `Endless` if that never comes."""
        self._play(None)
        self._due_through = self._time
        return self

    def advance(self, duration: Duration) -> Self:
        """Lets time pass, visiting every outcome and deadline on the way and at its end."""
        end = end_of(duration, self._time)
        return self._move(end, end)

    def at(self, since_start: Duration) -> Self:
        """Advances to that time, but holds its own deadlines back, so that events sent next are just in time."""
        end = end_of(since_start, self._origin)
        if end < self._time:
            raise ValueError(f"the clock is already at {seconds(self._time - self._origin)} seconds")
        return self._move(end, end - 1)

    # Events. Each raises `Refused` where the engine would refuse it.

    def signal(
        self, name: str, payload: object = None, *, id: str | None = None, actor: str | None = None
    ) -> Self:
        return self._settle()._send(Signal(name, payload, id, actor))

    def publish(
        self, name: str, key: object, payload: object = None, *, id: str | None = None,
        keep: Duration = DEFAULT_KEEP, actor: str | None = None,
    ) -> Self:  # fmt: skip
        self._settle()._published.add(self.now, name, key, payload, id, keep, actor)
        return self._settle()

    def cancel(self, reason: str = "", *, actor: str | None = None) -> Self:
        return self._settle()._send(Cancel(reason, actor))

    def complete(
        self,
        task: str,
        outcome: str | None = None,
        data: Named | None = None,
        *,
        actor: str | None = None,
    ) -> Self:
        _require(labels.completable(self.definition, task))
        opened = next(
            (each for each in self._settle()._worklist.tasks.values() if each and each.task == task), None
        )
        if opened is None:
            raise self._refusal(f"{task} is not open")
        return self._send(Complete(opened.effect_id, outcome, as_mapping(data), actor))

    def release(
        self,
        task: str,
        *,
        set: Named | None = None,
        checked: bool = False,
        note: str = "",
        actor: str = REVIEWER,
    ) -> Self:
        note = note or ("Checked in the simulation" if checked else "")
        return self.review(
            task, commands.ReleaseEntry(actor=actor, set=as_mapping(set), checked=checked, note=note)
        )

    def confirm(
        self, task: str, outputs: Named | None = None, *, note: str = "", actor: str = REVIEWER
    ) -> Self:
        return self.review(task, commands.ConfirmEntry(actor=actor, outputs=as_mapping(outputs), note=note))

    def discard(self, task: str, reason: str = "Not wanted any more", *, actor: str = REVIEWER) -> Self:
        return self.review(task, commands.DiscardEntry(actor=actor, note=reason))

    def review(self, task: str, command: commands.Command, *, newest: Definition | None = None) -> Self:
        """Any command on the task's entry. A `compensate` stands for its failing undo."""
        _require(labels.task_named(self.definition, task))
        entries = [self._entry(entry_id) for entry_id in self._settle()._entry_ids.get(task, ())]
        if not entries:
            raise self._refusal(f"{task} has no review entry")
        # The oldest that the command fits, or else the newest, which will say why not.
        fitting = (
            each for each in entries if is_successful(commands.permission(each, command.name, command.actor))
        )
        entry = next(fitting, entries[-1])
        decided = decide(self.definition, self.state, entry, command, self.now, newest=newest)
        decision = unwrapped(decided, self._refusal)
        self.definition = newest or self.definition
        self._worklist.put(decision.entry)
        self._carry_out(decision.transition)
        return self._settle()

    # Looking

    @property
    def status(self) -> Status:
        return self.state.status

    @property
    def context(self) -> Variables:
        context: Variables = copy_of(self.state.context)
        return context

    @property
    def result(self) -> Value:
        return copy_of(self.state.result)

    @property
    def tasks(self) -> dict[str, TaskStatus]:
        return live_tasks(self.definition, self.state)

    @property
    def reviews(self) -> list[ReviewEntry]:
        """Every entry, oldest first."""
        return [self._entry(entry_id) for entry_id in self._worklist.entries]

    @property
    def human_tasks(self) -> list[OpenHumanTask]:
        """Those that are open."""
        opened = (effect for effect in self.effects if isinstance(effect, OpenHumanTask))
        return [effect for effect in opened if self._worklist.tasks[record_id(self.state.id, effect.id)]]

    def actions(self, task: str | None = None) -> list[Action]:
        """All that were asked for, or those of one task (`send`) or item (`send[2]`)."""
        if task is not None:
            _require(labels.task_named(self.definition, task))
        asked = [effect for effect in self.effects if isinstance(effect, Action)]
        return [action for action in asked if task in (None, action.task, action.label)]

    def timeline(self) -> str:
        return timeline(self.history, since=self.start)

    def report(self, *, in_clear: bool = False) -> Report:
        """Where things stand. Sensitive inputs are masked, unless `in_clear`."""
        state, planned = self.state, self.state.planned
        hidden = (self.definition.sensitive or state.sensitive or state.former_secrets) and not in_clear
        return Report(
            status=state.status,
            result=masker(self.definition, state).value(state.result) if hidden else self.result,
            context=masked(self.definition, state, state.context) if hidden else self.context,
            calls=list(self.calls),
            ended_at=None if self._ended is None else seconds(self._ended - self._origin),
            resume_at=None if planned is None else seconds(planned - self._origin),
            tasks=self.tasks,
            reviews=[f"{entry.task} {entry.status}" for entry in self.reviews],
            errors=sum(record.kind is Kind.FAILED for record in self.history),
            refused=len(self.refused),
        )

    def differences(self, expected: Mapping[str, object]) -> list[str]:
        """How the report departs from `expected`, which is a scenario's `[expect]`."""
        wanted, problems = read_expectations(dict(expected), self.start)
        if problems:
            raise ValueError("\n".join(problems))
        return differences(self.report(in_clear=True), wanted, masker(self.definition, self.state))

    def expect(self, **expected: Unpack[Expected]) -> Self:
        """Asserts the keys given, as a scenario's `[expect]` does. A failure shows the timeline."""
        __tracebackhide__ = True
        if found := self.differences(expected):
            raise AssertionError(explain(found, self.timeline(), self.refused))
        return self

    # Stepping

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
        if scripted.beats:  # One at the start, and then one at each timeout.
            self._step(Heartbeat(action.id, scripted.details))
            wait = min(scripted.after, micros_in(action.timeout))
            rest = scripted._replace(after=scripted.after - wait, beats=scripted.after > wait)
            self._plan(wait, action, rest, repeats)
            return
        self._awaited.remove(action.id)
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
                scripted, repeats = self._scripts.take(action.task, action.item)
                if scripted.beats and isinstance(action, CallHandler):
                    self._plan(0, action, scripted, repeats)
                elif scripted.after <= micros_in(action.timeout):
                    self._plan(scripted.after, action, scripted._replace(beats=False), repeats)
            transition = step(self.definition, self.state, self.now, [Begun(action.id) for action in asked])

    def _plan(self, wait: Micros, action: Action, scripted: Scripted, repeats: bool) -> None:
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


def _require(result: Result[T, object]) -> T:
    return unwrapped(result, lambda problem: ValueError(str(problem)))
