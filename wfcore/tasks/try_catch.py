"""`try_catch`: retries the one task that failed, then catches."""

from functools import partial
from typing import NamedTuple

from attrs import evolve, frozen

from wfcore.checking import types
from wfcore.checking.findings import Weight
from wfcore.checking.flow import Flow
from wfcore.checking.scope import Changes
from wfcore.definition import Body, Task, Tasks
from wfcore.expressions import Expression, ExpressionError
from wfcore.history import Kind
from wfcore.interpreter import errors, withdrawal
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.parsing import ANY_TASKS, SOME_TASKS, TASK, Element, Reader, reads, shape
from wfcore.problems import NOWHERE, counted
from wfcore.scheduling import Backoff
from wfcore.state import NO_ATTEMPTS, Caught, Ending, Frame, Notes, TaskError
from wfcore.tasks.base import TaskType
from wfcore.tasks.set_var import SetVarTask
from wfcore.values import Variables
from wfcore.values.times import MINUTE, YEAR, Micros, parse_duration

_CAUGHT = ("fehler", "versuche", "error", "attempts")
_ERROR = {
    "error": types.record(dict.fromkeys(("message", "code", "task"), types.TEXT) | {"unknown": types.BOOLEAN})
}


@frozen
class Trying(Notes):
    since: int
    """The serial at which it began, which marks the undos that it is owed."""
    catching: bool = False


class Retry(NamedTuple):
    most: int
    when: Expression | None
    even_unknown: bool
    backoff: Backoff


def _retry(reader: Reader, element: Element) -> Retry:
    retry = element.one_or_empty("retry")
    delays = reader.value(retry, "backoff", lambda text: tuple(map(parse_duration, text.split(","))))
    cap = reader.duration(retry, "cap")
    if cap is not None and cap > YEAR:
        reader.problem(retry, "cap: may be at most a year (365d)")
    factor, jitter = reader.number(retry, "factor", 1), reader.number(retry, "jitter", 0)
    if jitter is not None and jitter > 1:
        reader.problem(retry, "jitter: is a fraction from 0 to 1, such as 0.2")
    backoff = Backoff(delays or (MINUTE,), factor or 1, YEAR if cap is None else cap, jitter or 0)
    return Retry(
        reader.integer(retry, "max", 0) or 0,
        reader.expression(retry, "when"),
        "unknown" in retry.attributes,
        backoff,
    )


class Catch(NamedTuple):
    when: Expression | None
    tasks: Tasks


def _catches(reader: Reader, element: Element) -> tuple[Catch, ...]:
    catches = element.all("catch")
    for catch in catches[:-1]:
        if "when" not in catch.attributes:
            reader.problem(catch, "a <catch> without when takes every error, so it must be the last")
    return tuple(
        Catch(reader.expression(each, "when"), reader.handling_body(each, element.get("id")))
        for each in catches
    )


def _facts_of(run: Run, failed: Frame, error: TaskError) -> Variables:
    unknown = error.unknown or bool(failed.attempts and failed.attempts.unknown)
    task = error.task or task_at(run, failed).name
    return {"message": error.message, "code": error.code, "task": task, "unknown": unknown}


@frozen(kw_only=True)
class TryCatchTask(TaskType):
    type = "try_catch"
    notes_type = Trying
    shape = TASK.extended(
        try_=("", shape(task=SOME_TASKS)),
        retry=("?", shape("max? backoff? factor? cap? jitter? when? unknown?=repeat")),
        catch=("*", shape("when?", task=ANY_TASKS)),
    )

    body: Tasks = reads(lambda reader, element: reader.child_body(element, "try") or ())
    retry: Retry = reads(_retry)
    catches: tuple[Catch, ...] = reads(_catches)
    compensates: bool = reads(lambda reader, element: element.get("id") in reader.compensated)

    def bodies(self) -> list[Body]:
        tried = Body("try", self.body, f"try {self.retry.most + 1} times" if self.retry.most else "try")
        caught = (
            Body("catch", tasks, f"catch {when.source}" if when else "catch") for when, tasks in self.catches
        )
        return [tried, *caught]

    def _caught_names(self) -> list[str]:
        return [f"{self.id}_{name}" for name in _CAUGHT]

    def trace(self, flow: Flow) -> None:
        scope, entered, undone = flow.scope, flow.entered, flow.undone
        flow.undone = {}
        flow.take_away(self._caught_names())
        written: Changes = {}

        def attempt() -> None:
            """A `set_var` at the end assigns nothing if it fails, and nothing can fail after it."""
            risky = len(self.body) - isinstance(self.body[-1], SetVarTask)
            with scope.logging() as log:
                flow.tasks(self.body[:risky])
            written.update(log)
            flow.tasks(self.body[risky:])

        tried = scope.path(attempt)

        def after_an_error() -> None:
            scope.live = flow.entered > entered
            scope.write_perhaps(written)
            flow.note("error", _ERROR["error"], NOWHERE)
            if (
                self.retry.when
                and flow.condition(self.retry.when, _ERROR)[0] is not None
                and not self.retry.most
            ):
                flow.site(self.retry.when.at).report(
                    Weight.REMARK, "this <retry> can never apply: it has no max"
                )
            ends = []
            for when, tasks in self.catches:
                holds, fails = flow.condition(when, _ERROR) if when else ({} if scope.live else None, None)
                ends.append(scope.path(partial(scope.follow, holds), partial(self._trace_catch, flow, tasks)))
                scope.live &= fails is not None
            scope.follow(*ends)

        scope.follow(tried, scope.path(after_an_error))
        flow.undone, inner = undone, flow.undone
        flow.note_undone(inner)

    def _trace_catch(self, flow: Flow, tasks: Tasks) -> None:
        if not flow.definition.is_python:
            caught = zip(self._caught_names(), (types.TEXT, types.INTEGER) * 2, strict=True)
            flow.give(dict(caught), self.at, own=True)
        outer, flow.scope.caught = flow.scope.caught, _ERROR
        flow.tasks(tasks, expected=False)
        flow.scope.caught = outer

    def enter(self, run: Run, frame: Frame) -> None:
        run.log(Kind.ENTERED, frame)
        run.forget(frame, self._caught_names())
        frame.notes = Trying(run.spawn(frame, self.body[0]).id)

    def enter_at(self, run: Run, frame: Frame, body: Body, task: Task) -> Frame | None:
        if body.slot != "try":
            return None
        run.forget(frame, self._caught_names())
        child = run.spawn(frame, task)
        frame.notes = Trying(child.id)
        return child

    def repeats_unknown(self, run: Run) -> bool:
        return self.retry.even_unknown

    def undo_mark(self, frame: Frame) -> int | None:
        notes = frame.noted(Trying)
        return notes.since if self.compensates and not notes.catching else None

    def take_error(self, run: Run, block: Frame, failed: Frame, error: TaskError, not_before: Micros) -> bool:
        if block.noted(Trying).catching or (error.own and run.definition.is_python):
            return False
        attempts = failed.attempts or NO_ATTEMPTS
        spent = attempts.retries.get(self.id, 0)
        if (
            spent < self.retry.most
            and errors.may_retry(run, failed, by=block)
            and self._applies(self.retry.when, run, block, failed, error)
        ):
            seed = f"{run.state.id} {run.label(failed)} {attempts.number}"
            delay = max(self.retry.backoff.delay(spent, seed), not_before)
            # The counts of blocks further in start over.
            outer = {holder.task for holder in run.ancestors(block)}
            retries = {name: count for name, count in attempts.retries.items() if name in outer}
            which = f"Retry {spent + 1} of {self.retry.most}"
            errors.plan_retry(run, failed, run.time + delay, {**retries, self.id: spent + 1}, which, block.id)
            return True
        # A withdrawn block only waits for a compensation. It still retries that, but runs nothing new.
        fitting = (each for each in self.catches if self._applies(each.when, run, block, failed, error))
        if block.withdrawn or (catch := next(fitting, None)) is None:
            return False
        if block.ending is None:
            code, message = run.masker(failed).code(error.code), run.mask(error.message, failed, urls=False)
            shown = evolve(error, code=code, message=message)
            first_task = catch.tasks[0].id if catch.tasks else ""
            caught = Caught(shown.message, spent + 1, first_task, _facts_of(run, failed, shown))
            withdrawal.withdraw_beneath(run, run.edit(block.id), caught)
        withdrawal.pass_over(run, failed)
        return True

    def _applies(
        self, when: Expression | None, run: Run, block: Frame, failed: Frame, error: TaskError
    ) -> bool:
        if when is None:
            return True
        try:
            return when.holds(({"error": _facts_of(run, failed, error)}, *run.scopes(block)), run.now)
        except ExpressionError as problem:
            # The first error must not be lost behind this one, so it travels on.
            run.log(Kind.NOTE, block, f"The condition {when.source} counts as false: {problem}")
            return False

    def on_cleared(self, run: Run, frame: Frame, ending: Ending) -> None:
        assert isinstance(ending, Caught)
        values = zip(_CAUGHT, (ending.message, ending.attempts) * 2, strict=True)
        if not run.definition.is_python:
            run.output(frame, {f"{self.id}_{name}": value for name, value in values}, checked=False)
        run.log(Kind.CAUGHT, frame, f"Caught after {counted(ending.attempts, 'attempt')}: {ending.message}")
        frame.notes = Trying(frame.noted(Trying).since, catching=True)
        first_task = ending.first_task
        if first_task is None:
            first_task = next((task.id for catch in self.catches for task in catch.tasks), "")
        if first_task:
            run.spawn(frame, run.tasks[first_task]).caught = ending.error and {"error": ending.error}
        else:
            self.child_ended(run, frame, frame)

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        self.on_dropped(run, frame)
        run.leave(frame)

    def on_dropped(self, run: Run, frame: Frame) -> None:
        """Forgets the undos that no block further out may ask for."""
        if self.compensates and isinstance(frame.notes, Trying):
            mark = frame.notes.since
            owed = run.undos.between(mark, run.serial + 1)
            run.undos = run.undos.updated({}, [key for key, undo in owed if undo.owners[-1] == mark])
