"""`human`: a task that a person completes."""

from collections.abc import Mapping

from attrs import evolve, frozen
from returns.result import Failure

from wfcore.checking import declared, types
from wfcore.checking.flow import Flow
from wfcore.effects import CloseHumanTask, OpenHumanTask, ReopenHumanTask
from wfcore.events import Complete
from wfcore.expressions import Template
from wfcore.history import Kind
from wfcore.interpreter import outputs
from wfcore.interpreter.behaviour import ACCEPTED, Acceptance
from wfcore.interpreter.run import Run
from wfcore.parsing import FIELD, TEXT, Element, Reader, reads
from wfcore.problems import did_you_mean, quoted
from wfcore.state import Frame, TaskError, TaskStatus
from wfcore.tasks.waiting import WAITING, Waiting, WaitingTask, waiting
from wfcore.values import BadValue, Variables, size_of, to_value
from wfcore.values.fields import Field, field_type
from wfcore.values.masking import shorten
from wfcore.values.times import Micros, to_datetime


def _fields(reader: Reader, element: Element) -> tuple[Field, ...]:
    def read(each: Element) -> Field:
        name, kind = reader.name(each, "name", variable=True), field_type(each.get("type").strip())
        return Field(name, kind, reader.flag(each, "required"))

    return tuple(map(read, reader.distinct(element, "field")))


@frozen(kw_only=True)
class PersonTask(WaitingTask):
    type = "human"
    shape = WAITING.extended(
        "role? outcomes?",
        title=("?", TEXT),
        description=("?", TEXT),
        field=("*", FIELD.extended("required?=true|false")),
    )
    live_status = TaskStatus.OPEN
    output_suffixes = ("outcome", "data", "actor")

    role: str | None = reads(Reader.word, "role")
    outcomes: tuple[str, ...] = reads(
        lambda reader, element: reader.value(element, "outcomes", _outcomes) or ("done",)
    )
    title: Template | None = reads(Reader.child_template, "title")
    description: Template | None = reads(Reader.child_template, "description")
    fields: tuple[Field, ...] = reads(_fields)

    def signature(self) -> object:
        return self.outcomes, self.fields, self.on_close is None  # People are looking at this form.

    def used_on_entry(self) -> Mapping[str, object]:
        return {"role": self.role, "timeout": self.timeout, "zone": self.zone}

    def trace(self, flow: Flow) -> None:
        flow.value(self.title)
        flow.value(self.description)
        left_out = types.MISSING if flow.definition.strict else types.MISSING | types.SELDOM_NULL
        data = {
            each.name: declared.given_type(each) | (types.NEVER if each.required else left_out)
            for each in self.fields
        }
        actor = types.TEXT | (types.NULL if flow.definition.strict else types.SELDOM_NULL)
        self.trace_waiting(
            flow, {"outcome": types.one_of(self.outcomes), "data": types.record(data), "actor": actor}
        )

    def enter(self, run: Run, frame: Frame) -> None:
        scopes = outputs.seen_by(run, frame)
        title, description = (
            run.mask(template.text(scopes, run.now), frame, urls=False) if template else ""
            for template in (self.title, self.description)
        )
        expires = frame.due = self.expiry(run, frame)
        task_id = run.new_id(frame)
        frame.notes = Waiting(expires, open=task_id)
        due_at = None if expires is None else to_datetime(expires)
        form = (title or self.id, description, self.outcomes, self.fields)
        run.effects.append(OpenHumanTask(task_id, run.label(frame), self.role, *form, due_at))
        run.log(Kind.STARTED, frame, f"Waiting for {self.role or 'a person'}: {title or self.id}")

    def on_complete(self, run: Run, frame: Frame, event: Complete) -> Acceptance:
        if waiting(frame).open != event.id:
            return Failure("the task is not open")
        if frame.action:
            return Failure("the task was already completed, and that completion is being checked")
        outcome = self.outcomes[0] if event.outcome is None and len(self.outcomes) == 1 else event.outcome
        if outcome is None or outcome not in self.outcomes:
            given = f", not {quoted(outcome)}" if outcome is not None else ""
            return Failure(f"the outcome must be one of {', '.join(self.outcomes)}{given}")
        closing = {"outcome": outcome, "data": self._data(run, event), "actor": event.actor}
        run.require_room(size_of(closing, run.definition.limits))
        frame = run.edit(frame.id)
        run.log(Kind.COMPLETION, frame, f"Completed with {outcome}", actor=event.actor)
        self.renew(frame)
        self.try_closing(run, frame, closing)
        return ACCEPTED

    def _data(self, run: Run, event: Complete) -> Variables:
        given = to_value(event.data, "data", run.definition.limits)
        if type(given) is not dict:
            raise BadValue("data must be an object that maps fields to values")
        names = [field.name for field in self.fields]
        problems = [
            f"there is no field {quoted(name)}{did_you_mean(name, names)}"
            for name in given
            if name not in names
        ]
        data = {}
        for field in self.fields:
            if field.required and given.get(field.name) in (None, ""):
                problems.append(f"the field {field.name} is required")
            elif field.name in given and not (run.definition.strict and given[field.name] is None):
                try:
                    data[field.name] = field.convert(given[field.name], run.definition.limits)
                except BadValue as error:
                    problems.append(f"the field {error}")
        if problems:
            raise BadValue(shorten(run.mask("; ".join(problems))))
        return data

    def on_due(self, run: Run, frame: Frame) -> None:
        self.expire(run, frame)

    def stay_open(self, run: Run, frame: Frame, message: str, again_at: Micros) -> None:
        frame.notes = evolve(waiting(frame), closing=None)
        run.effects.append(ReopenHumanTask(waiting(frame).open or "", shorten(run.mask(message, frame))))

    def close(self, run: Run, frame: Frame, closing: Variables, message: str) -> None:
        self.interrupt(run, frame, None)
        outputs.give(
            run, frame, {f"{self.id}_{name}": value for name, value in closing.items()}, checked=False
        )
        frame.last_step = run.label(frame)
        run.succeed(frame, message)

    def interrupt(self, run: Run, frame: Frame, error: TaskError | None) -> None:
        if task_id := waiting(frame).open:
            run.effects.append(CloseHumanTask(task_id))
            frame.notes = evolve(waiting(frame), open=None)


def _outcomes(text: str) -> tuple[str, ...]:
    outcomes = tuple(outcome.strip() for outcome in text.split(","))
    if not all(outcomes) or len(set(outcomes)) != len(outcomes):
        raise ValueError(f"{text!r:.80} is not a list of different names such as approve,reject")
    return outcomes
