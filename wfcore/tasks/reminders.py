"""`<after>`: tasks that run beside another for as long as that is live.

The parser puts a `RemindedTask` in that task's place, whose first child runs it. So no task type knows of reminders.
"""

from functools import partial
from string import digits

from attrs import frozen

from wfcore.checking.flow import Flow, Traceable
from wfcore.checking.needs import ZONE
from wfcore.definition import Body, Definition, Task, Tasks
from wfcore.expressions import ExpressionError, Template, compile_template
from wfcore.history import Kind
from wfcore.interpreter import entries, errors, withdrawal
from wfcore.interpreter.behaviour import Behaviour
from wfcore.interpreter.run import Run
from wfcore.parsing import Element, Reader
from wfcore.state import Ending, Frame, Joined, Reminding, TaskError
from wfcore.tasks.deadlines import deadline_at, read_deadline, read_zone, trace_deadline
from wfcore.tasks.parallel import trace_side_by_side
from wfcore.values.times import Micros, parse_span


def with_reminders(reader: Reader, element: Element, main: Task) -> Task:
    reminders = []
    for index, after in enumerate(element.all("after")):
        every, most = reader.attribute_template(after, "every"), reader.integer(after, "max", 1)
        if most and most > 1 and "every" not in after.attributes:
            reader.problem(after, 'max: needs every="…", without which it runs once')
        if every and every.constant is not None:
            reader.value(after, "every", _require_a_length)
        reminders.append(
            ReminderTask(
                id=f"{main.id}.after{index + 1}",
                at=after.position(),
                review=main.review,
                first=read_deadline(reader, after, "for", "either") or compile_template("0"),
                every=every,
                zone=read_zone(reader, after),
                most=most if every else 1,
                body=reader.body(after),
            )
        )
    whole = RemindedTask(id=f"{main.id}.after", at=main.at, main=main, reminders=tuple(reminders))
    reader.tasks.update((each.id, each) for each in (whole, *reminders))
    return whole


def _require_a_length(text: str) -> None:
    if not any(parse_span(text)):
        raise ValueError("must be longer than 0")


@frozen(kw_only=True)
class ReminderTask(Traceable, Behaviour):
    """Sleeps, runs its tasks, and begins again."""

    type = "after"
    is_aside = True

    first: Template
    every: Template | None
    zone: Template | None
    most: int | None
    body: Tasks

    @property
    def name(self) -> str:
        """Not its task's, which an error of its own does not touch."""
        return self.id.rstrip(digits)

    @property
    def repeats(self) -> bool:
        return self.every is not None

    @property
    def caption(self) -> str:
        every = f", every {self.every.source}" if self.every else ""
        return f"after {self.first.source}{every}" + (f", {self.most} times" if every and self.most else "")

    def trace(self, flow: Flow) -> None:
        def one_round() -> None:
            flow.tasks(self.body)
            trace_deadline(flow, self.every, "every", "either", zoned=bool(self.zone))

        flow.require(self.zone, ZONE, "zone")
        trace_deadline(flow, self.first, "for", "either", zoned=bool(self.zone))
        if self.every and not flow.scope.live:  # A round is under way, and others may follow.
            one_round()
        if self.every:
            flow.repeatedly(self.id, one_round)
        else:
            one_round()

    def enter(self, run: Run, frame: Frame) -> None:
        frame.notes = notes = frame.notes if isinstance(frame.notes, Reminding) else Reminding(0)
        frame.first = frame.count = 0
        attribute, delay = ("every", self.every) if notes.reminded else ("for", self.first)
        if delay is None or self._is_spent(frame):
            run.advance(frame)
            return
        try:
            frame.due = deadline_at(run, frame, delay, self.zone, attribute, "either")
            if notes.reminded and frame.due <= run.time:
                raise ExpressionError("every: must lie in the future")
        except ExpressionError as problem:
            errors.log_failure(run, frame, errors.error_from(run, frame, problem))
            entries.park(run, frame)
        else:
            run.settle(frame)

    def _is_spent(self, frame: Frame) -> bool:
        return self.most is not None and frame.noted(Reminding).reminded >= self.most

    def on_due(self, run: Run, frame: Frame) -> None:
        if self._is_spent(frame):  # A migration has lowered its `max`.
            run.advance(frame)
            return
        frame.notes = Reminding(number := frame.noted(Reminding).reminded + 1)
        run.log(
            Kind.NOTE, frame, f"Reminder {number}" + (f" of {self.most}" if self.most and self.every else "")
        )
        run.spawn(frame, self.body[0])

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        run.schedule(frame)

    def visit(self, frame: Frame) -> str:
        return f" {self.id}:{frame.noted(Reminding).reminded}"

    def take_error(self, run: Run, block: Frame, failed: Frame, error: TaskError, not_before: Micros) -> bool:
        entries.park(run, failed)
        return True


@frozen(kw_only=True)
class RemindedTask(Traceable, Behaviour):
    type = "reminded"

    main: Task
    reminders: tuple[ReminderTask, ...]

    def bodies(self) -> list[Body]:
        return [
            Body("task", (self.main,)),
            *(Body("after", each.body, each.caption) for each in self.reminders),
        ]

    def as_written(self) -> tuple[Task, list[Body]]:
        return self.main, [*self.main.bodies(), *self.bodies()[1:]]

    def used_on_entry(self) -> dict[str, object]:
        plans = [(each.first, each.every, each.zone, each.most, each.body[0].id) for each in self.reminders]
        return {"reminders": plans}

    def trace(self, flow: Flow) -> None:
        walks = [partial(flow.task, each) for each in (self.main, *self.reminders)]
        ends, writes = trace_side_by_side(flow, self.id, walks)
        flow.scope.follow(ends[0])
        for written in writes[1:]:
            flow.scope.write_perhaps(written)

    def enter(self, run: Run, frame: Frame) -> None:
        self._begin(run, frame, self.main)

    def enter_at(self, run: Run, frame: Frame, body: Body, task: Task) -> Frame | None:
        return self._begin(run, frame, task) if body.slot == "task" else None

    def _begin(self, run: Run, frame: Frame, main: Task) -> Frame:
        run.reserve(frame, 1 + len(self.reminders))
        child = run.spawn(frame, main, 0)
        for index, reminder in enumerate(self.reminders, 1):  # The newest on the agenda is the first to run.
            run.spawn(frame, reminder, index)
        return child

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        if child.id == frame.first:
            withdrawal.withdraw_beneath(run, frame, Joined())

    def child_timed_out(self, run: Run, frame: Frame) -> None:
        for child in run.children(frame)[1:]:
            withdrawal.withdraw_item(run, run.edit(child.id))

    def on_cleared(self, run: Run, frame: Frame, ending: Ending) -> None:
        run.advance(frame)


def count_reminders(definition: Definition, task_id: str) -> int:
    holder = definition.tasks.get(f"{task_id}.after")
    return len(holder.reminders) if isinstance(holder, RemindedTask) else 0
