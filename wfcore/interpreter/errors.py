"""Where an error goes. It arises at one task, and nothing unwinds until something takes it."""

from attrs import evolve

from wfcore.expressions import ExpressionError
from wfcore.history import Kind
from wfcore.interpreter import entries, withdrawal
from wfcore.interpreter.run import Run
from wfcore.masking import shorten
from wfcore.state import FIRST_TRIAL, ROOT, Frame, Phase, TaskError
from wfcore.status import Status
from wfcore.times import Micros, duration_text
from wfcore.values import BadValue


def task_error(run: Run, code: str, message: str) -> TaskError:
    """An error as it may be stored and shown."""
    return TaskError(run.mask(code)[:200], shorten(run.mask(message)) or "Failed")


def error_from(run: Run, problem: ExpressionError | BadValue) -> TaskError:
    return task_error(run, "expression" if isinstance(problem, ExpressionError) else "limit", str(problem))


def fail(run: Run, frame: Frame, error: TaskError, not_before: Micros = 0) -> None:
    """Fails the frame's task. No retry comes sooner than `not_before` from now."""
    log_failure(run, frame, error)
    if frame.withdrawn:
        withdrawal.reported(run, frame)
        return
    for block in run.ancestors(frame):
        if run.tasks[block.task].take_error(run, block, frame, error, not_before):
            return
    unhandled(run, frame, error, not_before)


def log_failure(run: Run, frame: Frame, error: TaskError) -> None:
    frame.trial = evolve(frame.trial or FIRST_TRIAL, error=error, losses=0, postponements=0)
    frame.phase = Phase.READY  # Nothing of it runs any more. Whatever takes the error says what follows.
    run.log(Kind.FAILED, frame, error.message, code=error.code)


def unhandled(run: Run, frame: Frame, error: TaskError, not_before: Micros = 0) -> None:
    """No block took the error, so it goes to the timer's retries, to review, or ends the instance."""
    if run.timer is not None:
        if _timer_may_repeat(run, frame):
            _retry_timer_run(run, frame, error, not_before)
        else:
            entries.park(run, frame)
    elif run.definition.fails_on_error and not run.peek(ROOT).notes.get("cancelling"):
        withdrawal.end_instance(run, Status.FAILED, error.message)
    else:
        entries.park(run, frame)


def plan_retry(run: Run, frame: Frame, at: Micros, retries: dict[str, int], which: str, by: int) -> None:
    run.log(Kind.RETRY_PLANNED, frame, f"{which} in {duration_text(at - run.time)}")
    frame.trial = evolve(frame.trial or FIRST_TRIAL, retries=retries, retried_by=by)
    frame.phase, frame.due = Phase.RETRYING, at


def run_again(run: Run, frame: Frame) -> None:
    """Begins the next attempt, for a retry or a release."""
    trial = frame.trial or FIRST_TRIAL
    frame.trial = evolve(trial, attempt=trial.attempt + 1)
    run.tasks[run.peek(frame.parent).task].repeat_child(run, frame)


def _timer_may_repeat(run: Run, frame: Frame) -> bool:
    if any(run.tasks[holder.task].holds_items for holder in run.ancestors(frame)):
        return False
    timer = run.definition.timer
    return not (frame.trial and frame.trial.unknown) or (timer is not None and timer.retries is not None)


def _retry_timer_run(run: Run, frame: Frame, error: TaskError, not_before: Micros) -> None:
    timer, settings = run.timer, run.definition.timer
    assert timer is not None
    assert settings is not None
    retry_at = timer.retry_at
    if retry_at is None:
        if timer.spent >= timer.retries:
            reason = (
                f"The maximum number of retries ({timer.retries}) was reached. Last error: {error.message}"
            )
            withdrawal.end_instance(run, Status.FAILED, reason)
            return
        retry_at = run.time + max(settings.retry_after, not_before)
        timer = run.timer = evolve(timer, spent=timer.spent + 1, retry_at=retry_at)
        root = run.edit(ROOT)
        root.due = min(retry_at, timer.expires_at or retry_at)
    plan_retry(
        run, frame, max(retry_at, run.time), {}, f"Retry {timer.spent} of {timer.retries} of the run", ROOT
    )
