"""An action that may have taken effect: its `<verify>`, a repeat after a lost worker, the hold after a restore."""

from contextlib import suppress
from datetime import datetime
from typing import ClassVar, Literal

from attrs import evolve, frozen

from wfcore.definition import Task
from wfcore.effects import UpdateReviewEntry
from wfcore.events import Failed, Outcome, Succeeded
from wfcore.expressions import Expression, ExpressionError, Scopes, Template
from wfcore.history import Kind
from wfcore.interpreter import entries, errors, outputs, timer_runs, withdrawal
from wfcore.interpreter.behaviour import ACCEPTED, NOT_CURRENT, Acceptance, task_at
from wfcore.interpreter.run import Run
from wfcore.parsing import Element, Reader, reads
from wfcore.state import NO_ATTEMPTS, Frame, Notes, Phase, Question, Request, TaskError
from wfcore.tasks import verifying
from wfcore.tasks.base import TaskType
from wfcore.tasks.keys import read_key, render_key
from wfcore.values.keys import as_shown
from wfcore.values.times import Micros

_MOST_LOSSES_IN_A_ROW = 3


@frozen
class Checking(Notes):
    """While its `<verify>` runs. `wait` is the error's own delay, or None where the check only guards a repeat."""

    wait: Micros | None


def read_idempotent(reader: Reader, element: Element, *, harmless: bool = False) -> bool:
    return reader.flag(element, "idempotent", harmless or reader.idempotent)


def _read_queue_key(reader: Reader, element: Element) -> Template | None:
    if "queue_key" in element.attributes and "queue" not in element.attributes:
        reader.problem(element, "queue_key needs the attribute 'queue', whose limits it applies to each key")
    return read_key(reader, element, "queue_key")


def read_inner(reader: Reader, holder: Element, role: Literal["verify", "undo"]) -> "DoubtingTask | None":
    element = holder.one_or_empty(role).one("task")
    task = reader.task(element) if element else None
    if element is None or task is None:
        return None
    if not isinstance(task, DoubtingTask):
        reader.problem(element, f"<{role}> holds an action (call, webhook, email or start), not {task.type}")
        return None
    for tag in ("undo", "verify") if role == "verify" else ("undo",):
        if nested := element.one(tag):
            reader.problem(nested, f"an action inside <{role}> cannot have its own <{tag}>")
    inner = reader.tasks[task.id] = evolve(task, is_check=role == "verify", is_undo=role == "undo")
    return inner


@frozen(kw_only=True)
class DoubtingTask(TaskType):
    notes_type: ClassVar[type[Notes]] = Checking

    is_undo: bool = False
    idempotent: bool = reads(read_idempotent)
    queue: str | None = reads(Reader.queue)
    queue_key: Template | None = reads(_read_queue_key)
    found: Expression | None = reads(Reader.child_expression, "verify", "test")
    check: "DoubtingTask | None" = reads(read_inner, "verify")

    @property
    def is_safe_after_restore(self) -> bool:
        return self.idempotent or self.is_check

    def render(self, scopes: Scopes, now: datetime) -> Request:
        raise NotImplementedError

    def judge(self, run: Run, outcome: Outcome) -> Outcome:
        """Lets a type see a failure in what a host reports as a success."""
        return outcome

    def _ask(self, run: Run, frame: Frame) -> None:
        raise NotImplementedError

    def _succeeded(self, run: Run, frame: Frame, message: str) -> None:
        raise NotImplementedError

    def enter(self, run: Run, frame: Frame) -> None:
        attempts = frame.attempts
        # The earlier request may have finished since it was last looked for.
        if attempts and attempts.doubt and self.check and not attempts.postponements:
            self._start_check(run, frame, self.check, None)
        else:
            self._ask(run, frame)

    def _failed(self, run: Run, frame: Frame, error: TaskError, wait: Micros = 0) -> None:
        if self.is_check:
            run.log(Kind.NOTE, frame, f"The check failed, so nothing was learned: {error.message}")
            self._report_check(run, frame, None)
        else:
            errors.fail(run, frame, error, wait)

    def on_late_outcome(self, run: Run, frame: Frame, outcome: Outcome) -> Acceptance:
        """If a worker that counted as lost reports after all, that ends the doubt, unless someone has acted since."""
        attempts, outcome = frame.attempts, self.judge(run, outcome)
        is_result = isinstance(outcome, Succeeded) or (isinstance(outcome, Failed) and not outcome.unknown)
        if not (attempts and attempts.lost == outcome.id and is_result) or frame.withdrawn:
            return NOT_CURRENT
        frame = run.edit(frame.id)
        if frame.phase is Phase.ERROR:
            timer_runs.begin_attempt(run)
            entries.unpark(run, frame, by_reviewer=False)
        self._drop_check(run, frame)
        frame.phase, frame.due = Phase.RUNNING, None
        frame.attempts = evolve(attempts.without_doubt(), lost=None)
        run.log(Kind.LATE_RESULT, frame, "Its result has come after all")
        self.on_outcome(run, frame, outcome)
        # A retry has taken the refusal, or a child runs on. Either leaves a reviewer nothing to do.
        goes_on = run.find(frame.id) and frame.phase in (Phase.RETRYING, Phase.RUNNING)
        if goes_on and frame.attempts and frame.attempts.entry:
            run.effects.append(UpdateReviewEntry(frame.attempts.entry, "withdrawn"))
            frame.attempts = evolve(frame.attempts, entry=None)
        return ACCEPTED

    def _note_doubt(self, frame: Frame, error: TaskError) -> None:
        attempts = frame.attempts or NO_ATTEMPTS
        # A later answer says nothing about an earlier request that got none.
        says_less = attempts.unknown and error.answered and not attempts.unknown.answered
        doubt = attempts.unknown if says_less else error
        unknown = None if self.idempotent else doubt
        frame.attempts = evolve(attempts, error=error, doubt=doubt, unknown=unknown)

    def _lost(self, run: Run, frame: Frame, error: TaskError, wait: Micros) -> None:
        self._note_doubt(frame, error)
        if self.check and not frame.withdrawn:
            self._start_check(run, frame, self.check, wait)
        else:
            self._not_found(run, frame, wait)

    def _start_check(self, run: Run, frame: Frame, check: "DoubtingTask", wait: Micros | None) -> None:
        attempts = frame.attempts or NO_ATTEMPTS
        frame.notes = Checking(wait)
        doubt = attempts.doubt.message if attempts.doubt else ""
        run.log(Kind.NOTE, frame, f"Checking whether it took effect: {doubt}")
        run.spawn(frame, check)

    def render_queue_key(self, run: Run, frame: Frame, now: datetime) -> str | None:
        """From the variables that the frame has today. Raises `ExpressionError`."""
        if self.queue_key is None:
            return None
        key = render_key(self.queue_key, outputs.seen_by(run, frame), now, "queue_key")
        # Masking knows a sensitive value only as it is, and not what a filter makes of it.
        named = {*run.definition.sensitive, *run.sensitive} & {*verifying.names_in(self.queue_key.source)}
        return as_shown(key, sensitive=bool(named) or run.mask(key, frame) != key)

    def _queue_key_for(self, run: Run, frame: Frame, now: datetime) -> str | None:
        """An undo and a check have theirs from when their requests were made."""
        if frame.undo and frame.undo.request is not None:
            return frame.undo.queue_key
        if not self.is_check:
            return self.render_queue_key(run, frame, now)
        sender = run.peek(frame.parent)
        if guarded := self._guarded(run, frame):
            return (sender.attempts or NO_ATTEMPTS).queue_key or guarded._queue_key_for(run, sender, now)
        asked = verifying.question_of(sender)
        return (asked and asked.queue_key) or self.render_queue_key(run, sender, now)

    def _guarded(self, run: Run, check: Frame) -> "DoubtingTask | None":
        """A check that guards a repeat waits where the repeat would, or a pause could make its answer stale."""
        sender = run.peek(check.parent)
        task, guards = task_at(run, sender), sender.noted(Checking).wait is None
        return task if guards and not self.queue and isinstance(task, DoubtingTask) else None

    def question(self, run: Run, frame: Frame) -> Question | None:
        if self.check is None or self.found is None:
            return None
        asked = verifying.question(run, frame, self.check.render, self.found)
        with suppress(ExpressionError):  # The check fails of it, if it is ever needed.
            asked = evolve(asked, queue_key=self.check.render_queue_key(run, frame, run.now))
        return asked

    def _report_check(self, run: Run, check: Frame, given: list[str] | None) -> None:
        """`given` names the check's outputs; None if it failed."""
        run.remove(check)
        frame = run.edit(check.parent)
        task = task_at(run, frame)
        assert isinstance(task, DoubtingTask)
        task._checked(run, frame, self, given)

    def _checked(self, run: Run, frame: Frame, check: Task, given: list[str] | None) -> None:
        answered = given is not None
        wait, frame.notes = frame.noted(Checking).wait, None
        frame.first = frame.count = 0
        try:
            if given is not None and self.found and verifying.holds(run, frame, check, self.found, given):
                self._succeeded(run, frame, "The check found that it took effect")
                return
        except ExpressionError as problem:
            answered = False
            run.log(Kind.NOTE, frame, f"The check's test failed, so nothing was learned: {problem}")
        attempts = frame.attempts or NO_ATTEMPTS
        # Without an answer, a repeat that was allowed only because of the check is not allowed after all.
        in_vain = not (answered or self.idempotent) and (attempts.unchecked or attempts.unknown is None)
        if answered:
            run.log(Kind.NOTE, frame, "The check found that nothing took effect")
        unknown = None if answered or self.idempotent else attempts.doubt
        frame.attempts = evolve(attempts, unchecked=False, unknown=unknown)
        if wait is not None:
            self._not_found(run, frame, wait)
        elif frame.withdrawn:
            withdrawal.reported(run, frame)
        elif in_vain and attempts.doubt:
            self._failed(run, frame, attempts.doubt)
        else:
            self._ask(run, frame)

    def _not_found(self, run: Run, frame: Frame, wait: Micros) -> None:
        attempts = frame.attempts
        assert attempts is not None
        assert attempts.error is not None
        safe = attempts.error.code == "worker_lost" and not attempts.unknown and not frame.withdrawn
        if safe and attempts.losses < _MOST_LOSSES_IN_A_ROW:
            run.log(Kind.NOTE, frame, "The worker was lost; repeating this is safe")
            frame.attempts = evolve(attempts, losses=attempts.losses + 1, number=attempts.number + 1)
            self._ask(run, frame)
        else:
            self._failed(run, frame, attempts.error, wait)

    def interrupt(self, run: Run, frame: Frame, error: TaskError | None) -> None:
        if error is None:
            return
        cut_off = frame.timeout_at is not None or frame.live > 0
        if frame.timeout_at is not None:
            self._note_doubt(frame, error)
        self._drop_check(run, frame)
        if cut_off and self.check and frame.attempts and frame.attempts.unknown:
            frame.attempts = evolve(frame.attempts or NO_ATTEMPTS, unchecked=True)

    def _drop_check(self, run: Run, frame: Frame) -> None:
        for check in run.children(frame):
            run.drop_action(run.edit(check.id))
            run.remove(check)
        frame.notes, frame.first, frame.count = None, 0, 0

    # After a restore

    def on_hold(self, run: Run, frame: Frame) -> None:
        if frame.action and not self.is_safe_after_restore:
            run.drop_action(frame)
            self._hold(run, frame)

    def _hold(self, run: Run, frame: Frame) -> None:
        doubt, check = errors.RESTORED, None if frame.withdrawn else self.check
        attempts = evolve(frame.attempts or NO_ATTEMPTS, error=doubt, doubt=doubt, unknown=doubt)
        frame.attempts = evolve(attempts, held=True, unchecked=check is not None, lost=None)
        if check:
            self._start_check(run, frame, check, None)
        else:
            errors.fail(run, frame, doubt)

    # Withdrawal

    def on_dropped(self, run: Run, frame: Frame) -> None:
        attempts = frame.attempts or NO_ATTEMPTS
        if self.is_check:
            frame.attempts = None  # A check only reads, so it leaves nothing to review.
        elif isinstance(frame.notes, Checking) and frame.notes.wait is not None and attempts.error:
            errors.log_failure(run, frame, attempts.error)
        if frame.undo and not attempts.unknown:
            run.undos = run.undos.updated({frame.undo.key: frame.undo})
