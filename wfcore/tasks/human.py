"""`human`: a task that a person completes."""

from collections.abc import Mapping
from datetime import datetime

from attrs import evolve, frozen
from returns.result import Failure

from wfcore.checking import declared, types
from wfcore.checking.flow import Flow
from wfcore.definition import Definition
from wfcore.effects import AssignHumanTask, CloseHumanTask, OpenHumanTask, ReopenHumanTask
from wfcore.events import Assign, Complete
from wfcore.expressions import ExpressionError, Scopes, Template
from wfcore.history import Kind
from wfcore.interpreter import outputs
from wfcore.interpreter.behaviour import ACCEPTED, Acceptance
from wfcore.interpreter.run import Run
from wfcore.parsing import FIELD, TEXT, Element, Reader, reads
from wfcore.problems import did_you_mean, quoted
from wfcore.state import Frame, TaskError, TaskStatus
from wfcore.tasks import responsibility
from wfcore.tasks.waiting import WAITING, Waiting, WaitingTask, waiting
from wfcore.values import BadValue, Variables, size_of, to_value
from wfcore.values.fields import Field, field_type
from wfcore.values.masking import MASK, shorten
from wfcore.values.times import Micros, to_datetime


def _fields(reader: Reader, element: Element) -> tuple[Field, ...]:
    def read(each: Element) -> Field:
        name, kind = reader.name(each, "name", variable=True), field_type(each.get("type").strip())
        required, required_for = (
            reader.flag(each, "required"),
            reader.value(each, "required_for", _outcomes) or (),
        )
        outcomes = [outcome.strip() for outcome in (element.get("outcomes") or "done").split(",")]
        for outcome in required_for:
            if outcome not in outcomes:
                reader.problem(
                    each,
                    f"required_for: there is no outcome {quoted(outcome)}{did_you_mean(outcome, outcomes)}",
                )
        if required and required_for:
            reader.problem(each, "required_for: the field is required for every outcome already")
        return Field(
            name, kind, required, sensitive=reader.flag(each, "sensitive"), required_for=required_for
        )

    return tuple(map(read, reader.distinct(element, "field")))


@frozen(kw_only=True)
class PersonTask(WaitingTask):
    type = "human"
    shape = WAITING.extended(
        "role? assignee? exclude? outcomes?",
        title=("?", TEXT),
        description=("?", TEXT),
        field=("*", FIELD.extended("required?=true|false required_for? sensitive?=true|false")),
    )
    live_status = TaskStatus.OPEN
    output_suffixes = ("outcome", "data", "actor")

    role: Template | str | None = reads(responsibility.read_role)
    assignee: Template | None = reads(responsibility.read_actors, "assignee")
    exclude: Template | None = reads(responsibility.read_actors, "exclude")
    outcomes: tuple[str, ...] = reads(
        lambda reader, element: reader.value(element, "outcomes", _outcomes) or ("done",)
    )
    title: Template | None = reads(Reader.child_template, "title")
    description: Template | None = reads(Reader.child_template, "description")
    fields: tuple[Field, ...] = reads(_fields)
    hides_every_field: bool = reads(Reader.flag, "sensitive")
    """One sensitive field makes the task `sensitive` too, but leaves the others in the completion's line."""

    def signature(self) -> object:
        return self.outcomes, self.fields, self.on_close is None  # People are looking at this form.

    def used_on_entry(self) -> Mapping[str, object]:
        return {
            "role": self.role,
            "assignee": self.assignee,
            "exclude": self.exclude,
            "timeout": self.timeout,
            "zone": self.zone,
        }

    def trace(self, flow: Flow) -> None:
        flow.value(self.title)
        flow.value(self.description)
        for attribute, names in (("role", self.role), ("exclude", self.exclude), ("assignee", self.assignee)):
            if isinstance(names, Template):
                responsibility.trace_names(flow, names, attribute)
        left_out = types.MISSING if flow.definition.strict else types.MISSING | types.SELDOM_NULL
        left_out = types.NULL if flow.definition.is_python else left_out
        data = {
            each.name: declared.given_type(each) | (types.NEVER if each.required else left_out)
            for each in self.fields
        }
        nobody = types.NULL if flow.definition.strict else types.SELDOM_NULL
        actor = types.TEXT if self.assignee or self.exclude else types.TEXT | nobody
        self.trace_waiting(
            flow, {"outcome": types.one_of(self.outcomes), "data": types.record(data), "actor": actor}
        )

    def enter(self, run: Run, frame: Frame) -> None:
        scopes = outputs.seen_by(run, frame)
        title, description = (
            run.mask(template.text(scopes, run.now), frame, urls=False) if template else ""
            for template in (self.title, self.description)
        )
        role, assignee, excluded = self._people(scopes, run.now)
        expires = frame.due = self.expiry(run, frame)
        task_id = run.new_id(frame)
        frame.notes = Waiting(expires, open=task_id, assignee=assignee, excluded=excluded)
        due_at = None if expires is None else to_datetime(expires)
        form = (title or self.id, description, self.outcomes, self.form_fields(run.definition))
        run.effects.append(OpenHumanTask(task_id, run.label(frame), role, *form, due_at, assignee, excluded))
        run.log(Kind.STARTED, frame, f"Waiting for {assignee or role or 'a person'}: {title or self.id}")

    def form_fields(self, definition: Definition) -> tuple[Field, ...]:
        """With `sensitive` on each that must be hidden, for whatever reason."""
        hides_all = self.hides_every_field or self.output("data") in definition.sensitive
        return tuple(evolve(each, sensitive=True) for each in self.fields) if hides_all else self.fields

    def _people(self, scopes: Scopes, now: datetime) -> tuple[str | None, str | None, tuple[str, ...]]:
        role, assignee, excluded = self.role, None, tuple[str, ...]()
        if isinstance(role, Template):
            [role] = responsibility.names_from(role, "role", scopes, now)
        if self.exclude:
            excluded = responsibility.names_from(self.exclude, "exclude", scopes, now)
        if self.assignee:
            [assignee] = responsibility.names_from(self.assignee, "assignee", scopes, now)
            if assignee in excluded:
                raise ExpressionError(f"assignee: {assignee} is excluded from this task")
        return role, assignee, excluded

    def on_person(self, run: Run, frame: Frame, event: Complete | Assign) -> Acceptance:
        if waiting(frame).open != event.id:
            return Failure("the task is not open")
        if frame.action:
            return Failure("the task was already completed, and that completion is being checked")
        return (
            self._assign(run, frame, event)
            if isinstance(event, Assign)
            else self._complete(run, frame, event)
        )

    def _assign(self, run: Run, frame: Frame, event: Assign) -> Acceptance:
        notes = waiting(frame)
        if (answer := responsibility.may_assign(event, notes.assignee, notes.excluded)) is not ACCEPTED:
            return answer
        assignee, line = responsibility.assigned(event, notes.assignee)
        run.edit(frame.id).notes = evolve(notes, assignee=assignee)
        run.effects.append(AssignHumanTask(event.id, assignee))
        run.log(Kind.ASSIGNMENT, frame, line, actor=event.actor)
        return ACCEPTED

    def _complete(self, run: Run, frame: Frame, event: Complete) -> Acceptance:
        notes = waiting(frame)
        is_personal = self.assignee or self.exclude or notes.assignee or notes.excluded
        if is_personal and not responsibility.is_named(event.actor):
            return Failure("not everyone may complete this task, so a completion needs an actor")
        answer = responsibility.permission("complete", event.actor, notes.assignee, notes.excluded)
        if answer is not ACCEPTED:
            return answer
        outcome = self.outcomes[0] if event.outcome is None and len(self.outcomes) == 1 else event.outcome
        if outcome is None or outcome not in self.outcomes:
            given = f", not {quoted(outcome)}" if outcome is not None else ""
            return Failure(f"the outcome must be one of {', '.join(self.outcomes)}{given}")
        data = self._data(run, event, outcome)
        whole = dict.fromkeys(each.name for each in self.fields) | data if run.definition.is_python else data
        closing = {"outcome": outcome, "data": whole, "actor": event.actor}
        run.require_room(size_of(closing, run.definition.limits))
        frame = run.edit(frame.id)
        entered = f": {self._shown(run, frame, data)}" if data else ""
        run.log(Kind.COMPLETION, frame, f"Completed with {outcome}{entered}", actor=event.actor)
        self.renew(frame)
        self.try_closing(run, frame, closing)
        return ACCEPTED

    def _shown(self, run: Run, frame: Frame, data: Variables) -> str:
        hidden = {each.name for each in self.form_fields(run.definition) if each.sensitive} & data.keys()
        if hidden and len(hidden) < len(data):  # Another field may quote them.
            run.remember_secrets([data[name] for name in data if name in hidden])
        return run.masker(frame).excerpt(data | dict.fromkeys(hidden, MASK))

    def _data(self, run: Run, event: Complete, outcome: str) -> Variables:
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
            if field.is_required_for(outcome) and given.get(field.name) in (None, ""):
                problems.append(f"the field {field.name} is required")
            elif field.name in given and not (run.definition.strict and given[field.name] is None):
                hushed = evolve(field, sensitive=True) if self.hides_every_field else field
                try:
                    data[field.name] = hushed.convert(given[field.name], run.definition.limits)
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
        outputs.give_own(run, frame, closing)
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
