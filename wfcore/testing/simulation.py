"""One instance on a simulated clock, with scripts in place of the world."""

from collections.abc import Mapping
from typing import Self, Unpack

from attrs import evolve
from returns.pipeline import is_successful

from wfcore.definition import Definition
from wfcore.effects import (
    Action,
    OpenHumanTask,
)
from wfcore.events import Assign, Cancel, Complete, Signal
from wfcore.history import Kind
from wfcore.hosting import DEFAULT_KEEP
from wfcore.interpreter.inspection import live_tasks, masked, masker
from wfcore.problems import unwrapped
from wfcore.review import ReviewEntry, commands, decide, record_id
from wfcore.state import Status, TaskStatus
from wfcore.testing import labels
from wfcore.testing.children import only_looks
from wfcore.testing.host import SimulatedHost, require
from wfcore.testing.report import Expected, Report, differences, explain, read_expectations, seconds
from wfcore.testing.scripts import Scripted
from wfcore.values import Value, Variables, copy_of
from wfcore.values.calendars import end_of
from wfcore.values.records import Named, as_mapping
from wfcore.values.times import Duration

REVIEWER = "user:reviewer"


class Simulation(SimulatedHost):
    """Script the outcomes, then move the clock or send an event; the first of those sets the instance going.

    Every action is begun when the step that asked for it ends. At one instant outcomes come first, then events,
    then deadlines. With `reload`, the state is saved and loaded between all steps. A wrong definition, input,
    duration or task label raises `ValueError`.
    """

    def script(self, task: str, first: Scripted, *further: Scripted) -> Self:
        """The outcomes of an action or `on_close` handler from now on, in order. The last repeats."""
        require(labels.scriptable(self.definition, task))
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
        return self._send(Complete(self._open_id(task), outcome, as_mapping(data), actor))

    def claim(self, task: str, *, actor: str) -> Self:
        return self._send(Assign(self._open_id(task), "claim", actor))

    def give_back(self, task: str, *, actor: str, note: str = "") -> Self:
        return self._send(Assign(self._open_id(task), "give_back", actor, None, note))

    def delegate(self, task: str, to: str, *, actor: str, note: str = "") -> Self:
        return self._send(Assign(self._open_id(task), "delegate", actor, to, note))

    def _open_id(self, task: str) -> str:
        require(labels.completable(self.definition, task))
        for each in self._settle()._worklist.tasks.values():
            if each and each.task == task:
                return each.effect_id
        raise self._refusal(f"{task} is not open")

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
        require(labels.task_named(self.definition, task))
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
        """Those that are open, each with its present assignee."""
        opened = (effect for effect in self.effects if isinstance(effect, OpenHumanTask))
        tasks = ((effect, self._worklist.tasks[record_id(self.state.id, effect.id)]) for effect in opened)
        return [evolve(effect, assignee=task.assignee) for effect, task in tasks if task]

    def actions(self, task: str | None = None) -> list[Action]:
        """All that were asked for, or those of one task (`send`) or item (`send[2]`)."""
        if task is not None:
            require(labels.task_named(self.definition, task))
        asked = [each for each in self.effects if isinstance(each, Action) and not only_looks(each)]
        return [action for action in asked if task in (None, action.task, action.label)]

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
