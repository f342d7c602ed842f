"""What `wait` and `human` share: a timeout, and an `on_close` handler that may hold the end back."""

from functools import partial

from attrs import evolve, frozen

from wfcore.checking import handlers
from wfcore.checking.flow import Flow
from wfcore.checking.needs import ZONE
from wfcore.checking.types import Type
from wfcore.definition import Body, Named, Tasks
from wfcore.effects import CallHandler, Listen
from wfcore.events import Failed, GivenBack, Outcome, Postponed, Succeeded
from wfcore.expressions import ExpressionError, Template
from wfcore.history import TIMED_OUT, Kind
from wfcore.interpreter import asking, errors, outputs, withdrawal
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.parsing import ANY_TASKS, NAMED_TEXT, TASK, Element, Reader, reads, shape
from wfcore.repeats import Verdict, verdict_of
from wfcore.state import NO_ATTEMPTS, Frame, Notes, TaskError, TaskStatus
from wfcore.tasks.base import TaskType, evaluate_all
from wfcore.tasks.deadlines import DEADLINES, deadline_at, read_deadline, read_zone, trace_deadline
from wfcore.values import BadValue, Variables, copy_of
from wfcore.values.times import MINUTE, Micros, to_timedelta

WAITING = TASK.extended(
    "timeout? zone? on_close? into? sensitive?=true|false",
    param=("*", NAMED_TEXT),
    on_timeout=("?", shape(task=ANY_TASKS)),
)


@frozen
class Waiting(Notes):
    expires: Micros | None = None
    signal: tuple[str, int] | None = None  # What a wait listens for, and its place in line.
    open: str | None = None  # The id under which a human task is open.
    closing: Variables | None = None  # What it closes with, if the handler agrees.
    expired: bool = False  # Its time ran out while the handler was at work.
    assignee: str | None = None  # Who holds a human task.
    excluded: tuple[str, ...] = ()
    key: str | None = None
    listening: Listen | None = None  # For as long as a wait with a key can take a message.


def waiting(frame: Frame) -> Waiting:
    return frame.notes if isinstance(frame.notes, Waiting) else Waiting()


@frozen(kw_only=True)
class WaitingTask(TaskType):
    """Its `on_close` handler is offered its outputs, under their suffixes."""

    notes_type = Waiting

    timeout: Template | None = reads(read_deadline, "timeout")
    zone: Template | None = reads(read_zone)
    on_close: str | None = reads(Reader.word, "on_close")
    params: Named = reads(Reader.params)
    on_timeout: Tasks | None = reads(Reader.child_body, "on_timeout")

    def check_form(self, element: Element, reader: Reader) -> None:
        if self.on_close:
            reader.uses_handler(element, "on_close", self.output_suffixes)
        elif "on_close" not in element.attributes and (param := element.one("param")):
            reader.problem(param, "a <param> here is for the on_close handler, and there is none")
        if (on_timeout := element.one("on_timeout")) and "timeout" not in element.attributes:
            reader.problem(on_timeout, "<on_timeout> needs a timeout on its task")
        if self.zone and element.attributes.keys().isdisjoint(DEADLINES):
            reader.problem(element, "a zone here is for the timeout, and there is none")

    def close(self, run: Run, frame: Frame, closing: Variables, message: str) -> None:
        """Ends the task with what it waited for."""
        raise NotImplementedError

    def stay_open(self, run: Run, frame: Frame, message: str, again_at: Micros) -> None:
        """The handler failed or was postponed."""
        raise NotImplementedError

    def bodies(self) -> list[Body]:
        return [] if self.on_timeout is None else [Body("on_timeout", self.on_timeout, "timeout")]

    def status(self, frame: Frame) -> TaskStatus | None:
        return None if frame.count else self.live_status  # Its <on_timeout> tasks run in its place.

    def action_timeout(self) -> Micros:
        return asking.DEFAULT_TIMEOUT

    def trace_waiting(self, flow: Flow, closing: dict[str, Type], *, gives: bool = True) -> None:
        """`closing` has the types of what it waits for."""
        scope = flow.scope
        flow.require(self.zone, ZONE, "zone")
        trace_deadline(flow, self.timeout, "timeout", zoned=bool(self.zone))
        possible = handlers.outputs_of(self, handlers.result_of(flow, self.on_close)) if self.on_close else []
        if self.on_close:
            handlers.trace_params(flow, self.on_close, self.params, closing if scope.live else {}, self.at)
        handlers.set_aside(flow, self, possible)

        def closed() -> None:
            if possible:
                handlers.give_one_of(flow, self, possible)
            handlers.give_own(flow, self, closing if gives else {})

        if self.on_timeout is None:
            closed()
        else:
            flow.either(closed, partial(flow.tasks, self.on_timeout))

    def expiry(self, run: Run, frame: Frame) -> Micros | None:
        return deadline_at(run, frame, self.timeout, self.zone, "timeout") if self.timeout else None

    def try_closing(self, run: Run, frame: Frame, closing: Variables) -> None:
        if self.on_close is None:
            self.close(run, frame, closing, "")
            return
        if self.sensitive:  # They are no outputs yet, but the handler's error may quote them.
            named = {f"{self.id}_{name}": value for name, value in closing.items()}
            run.remember_secrets(outputs.secret_among(self, named))
        frame.notes = evolve(waiting(frame), closing=closing)
        frame.due, frame.signal = waiting(frame).expires, None
        try:
            render = partial(evaluate_all, self.params, outputs.seen_by(run, frame))
            action, number, key, params = asking.ask(run, frame, render)
        except ExpressionError as problem:
            error = errors.error_from(run, frame, problem)
            self.interrupt(run, frame, error)
            errors.fail(run, frame, error)
            return
        head = (action, self.id, frame.item, number, key, to_timedelta(self.action_timeout()), None)
        call = CallHandler(*head, self.on_close, params, copy_of(closing))
        run.effects.append(asking.with_details(frame, call))

    def renew(self, frame: Frame) -> None:
        """Something new to close with is something new to send, under a key of its own."""
        if frame.attempts:
            frame.attempts = evolve(
                frame.attempts, key=0, doubt=None, postponements=0, taken=False, details=None
            )

    def on_outcome(self, run: Run, frame: Frame, outcome: Outcome) -> None:
        if isinstance(outcome, Postponed):
            message, again_at = outcome.message or "Not finished yet", asking.postpone(run, frame, outcome)
        else:
            if isinstance(outcome, Succeeded):
                try:
                    asking.merge_outputs(run, frame, outcome)
                except BadValue as problem:
                    error = errors.error_from(run, frame, problem)
                else:
                    self.close(run, frame, waiting(frame).closing or {}, outcome.message)
                    return
            else:
                error = errors.failure_of(run, frame, outcome)
            run.log(Kind.FAILED, frame, error.message, code=error.code)
            attempts = frame.attempts or NO_ATTEMPTS
            refused = isinstance(outcome, Failed) and verdict_of(outcome) is Verdict.REFUSED
            doubt = attempts.doubt if refused else error
            frame.attempts = evolve(attempts, number=attempts.number + 1, doubt=doubt, postponements=0)
            message, again_at = error.message, run.time + MINUTE
        if frame.withdrawn:
            withdrawal.reported(run, frame)
        elif waiting(frame).expired:
            self.expire(run, frame)
        elif isinstance(outcome, GivenBack):
            self.try_closing(run, frame, waiting(frame).closing or {})
        else:
            self.stay_open(run, frame, message, again_at)

    def expire(self, run: Run, frame: Frame) -> None:
        if frame.timeout_at is not None:  # A begun handler is awaited, and its success wins.
            frame.notes = evolve(waiting(frame), expired=True)
            return
        error = TaskError("timeout", TIMED_OUT)
        outputs.set_aside(run, frame, self)  # Format 1 left an earlier round's in place while it waited.
        run.drop_action(frame)
        self.interrupt(run, frame, error)
        frame.notes = frame.signal = frame.due = None
        if self.on_timeout is None:
            errors.fail(run, frame, error)
            return
        run.log(Kind.NOTE, frame, error.message)
        task_at(run, parent := run.peek(frame.parent)).child_timed_out(run, parent)
        if self.on_timeout:
            run.spawn(frame, self.on_timeout[0])
        else:
            run.leave(frame)
