"""`return`, `stop` and `fail`: the ways to leave early."""

from functools import partial

from attrs import evolve, frozen

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.checking.needs import Need, ObjectNeed, only
from wfcore.expressions import Expression, ExpressionError, Template
from wfcore.history import Kind
from wfcore.interpreter import errors, outputs, withdrawal
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.parsing import TASK, TEXT, Element, Reader, reads
from wfcore.state import ROOT, Frame, Returned, Status, TaskError
from wfcore.tasks.base import TaskType
from wfcore.values import Value, size_of

_ERROR_TEXTS = dict.fromkeys(("code", "message"), only("text", types.TEXTS))
_ERROR = Need(
    name="an object with the texts code and message",
    takes=types.OBJECTS,
    objects=(ObjectNeed(_ERROR_TEXTS, frozenset(_ERROR_TEXTS)),),
)


@frozen(kw_only=True)
class ReturnTask(TaskType):
    type = "return"
    shape = TASK.extended(value=("?", TEXT))

    value: Template | None = reads(Reader.child_template, "value")

    def trace(self, flow: Flow) -> None:
        flow.end(flow.value(self.value) if self.value else types.NULL)

    def trace_confirmed(self, flow: Flow) -> None:
        flow.end(types.NULL)

    def enter(self, run: Run, frame: Frame) -> None:
        value = self.value.evaluate(run.scopes(frame), run.now) if self.value else None
        self._return(run, frame, value)

    def on_confirm(self, run: Run, frame: Frame) -> None:
        self._return(run, frame, None)

    def _return(self, run: Run, frame: Frame, value: Value) -> None:
        size = size_of(value, run.definition.limits)
        caller = next(holder for holder in run.ancestors(frame) if task_at(run, holder).takes_return)
        if caller.id != ROOT and value is not None:
            run.require_room(size)
        run.log(Kind.SUCCEEDED, frame)
        run.settle(frame)
        if caller.id == ROOT:
            withdrawal.end_instance(run, Status.COMPLETED, value)
        else:
            outputs.pass_on_sensitivity(run, frame, task_at(run, caller).output("result"), value)
            withdrawal.withdraw_beneath(run, run.edit(caller.id), Returned(value))


@frozen(kw_only=True)
class StopTask(TaskType):
    type = "stop"
    shape = TASK

    def trace(self, flow: Flow) -> None:
        flow.end()

    def enter(self, run: Run, frame: Frame) -> None:
        run.log(Kind.SUCCEEDED, frame)
        run.settle(frame)
        withdrawal.end_instance(run, Status.STOPPED)


@frozen(kw_only=True)
class FailTask(TaskType):
    type = "fail"
    shape = TASK.extended("code? when? error? final?=true|false", message=("?", TEXT))

    code: str = reads(lambda reader, element: reader.word(element, "code") or "failed")
    when: Expression | None = reads(Reader.expression, "when")
    message: Template | None = reads(Reader.child_template, "message")
    error: Expression | None = reads(Reader.expression, "error")
    final: bool = reads(Reader.flag, "final")

    @property
    def fails_instance(self) -> bool:
        return self.final

    def check_form(self, element: Element, reader: Reader) -> None:
        if self.error and (self.message or "code" in element.attributes):
            reader.problem(element, "error: has the code and the message, so leave those out")

    def trace(self, flow: Flow) -> None:
        holds, fails = flow.condition(self.when) if self.when else ({}, None)
        flow.scope.path(
            partial(flow.scope.follow, holds),
            partial(flow.value, self.message),
            partial(flow.require, self.error, _ERROR, "error"),
        )
        flow.scope.follow(fails)

    def enter(self, run: Run, frame: Frame) -> None:
        scopes = run.scopes(frame)
        if self.when and not self.when.holds(scopes, run.now):
            run.succeed(frame, f"{self.when.source} does not hold")
            return
        if self.error:
            errors.fail(run, frame, _error_like(run, frame, self.error.evaluate(scopes, run.now)))
            return
        message = self.message.text(scopes, run.now) if self.message else ""
        errors.fail(run, frame, errors.task_error(run, frame, self.code, message or f"Failed at {self.id}"))


def _error_like(run: Run, frame: Frame, given: Value) -> TaskError:
    """From an object such as a catch's `error`."""
    if type(given) is not dict or not all(type(given.get(name)) is str for name in _ERROR_TEXTS):
        raise ExpressionError(f"error: expected {_ERROR.name}")
    error = errors.task_error(run, frame, given["code"], given["message"] or given["code"])
    return evolve(error, task=str(given.get("task", "")), unknown=given.get("unknown") is True)
