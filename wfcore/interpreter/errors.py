"""Where an error goes. It arises at one task, and nothing unwinds until something takes it."""

from attrs import evolve

from wfcore.events import Failed, Lost
from wfcore.expressions import ExpressionError
from wfcore.history import Kind
from wfcore.interpreter import entries, withdrawal
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.repeats import Verdict, may_repeat, verdict_of
from wfcore.state import NO_ATTEMPTS, ROOT, Cancelling, Finish, Frame, Phase, Status, TaskError
from wfcore.values import BadValue
from wfcore.values.fields import Mistyped
from wfcore.values.masking import LONGEST_MESSAGE, shorten
from wfcore.values.times import Micros, duration_text

RESTORED = TaskError(
    "restored", "The instance is from a backup, and this may have been done since that was made"
)
_LOSS_MESSAGES = {
    "timeout": "No outcome within the timeout",
    "reply_lost": "The request was sent, but no reply came",
    "worker_lost": "The worker was lost while it performed this",
}
_NOT_REPEATED = (
    "Not repeated, because it may have taken effect: it is not idempotent, and no check has ruled that out"
)


def task_error(run: Run, frame: Frame, code: str, message: str, *, answered: bool = False) -> TaskError:
    if len(message) > LONGEST_MESSAGE:  # Half a secret could not be masked later.
        message = shorten(run.mask(message, frame, urls=False))
    return TaskError(code if len(code) <= 200 else run.mask(code, frame)[:200], message or "Failed", answered)


def failure_of(run: Run, frame: Frame, outcome: Failed | Lost) -> TaskError:
    message = outcome.message or _LOSS_MESSAGES.get(outcome.code, "")
    answered = verdict_of(outcome) is Verdict.TARGET_ERROR
    return task_error(run, frame, outcome.code, message, answered=answered)


def error_from(run: Run, frame: Frame, problem: ExpressionError | BadValue) -> TaskError:
    code = "bad_result" if isinstance(problem, Mistyped) else "limit"
    code = "expression" if isinstance(problem, ExpressionError) else code
    return evolve(task_error(run, frame, code, str(problem)), own=True)


def fail(run: Run, frame: Frame, error: TaskError, not_before: Micros = 0) -> None:
    """Fails the frame's task. No retry comes sooner than `not_before` from now."""
    log_failure(run, frame, error)
    if frame.withdrawn:
        withdrawal.reported(run, frame)
        return
    if error == RESTORED:  # Nothing has gone wrong that a retry or a catch is meant for.
        entries.park(run, frame)
        return
    for block in run.ancestors(frame):
        if task_at(run, block).take_error(run, block, frame, error, not_before):
            return
    unhandled(run, frame, error, not_before)


def may_retry(run: Run, frame: Frame, *, by: Frame) -> bool:
    """For one who has a retry to give. Where the rule forbids it, the history says so."""
    if may_repeat(frame.attempts or NO_ATTEMPTS, even_unknown=task_at(run, by).repeats_unknown(run)):
        return True
    if run.history[-1].message != _NOT_REPEATED:
        run.log(Kind.NOTE, frame, _NOT_REPEATED)
    return False


def log_failure(run: Run, frame: Frame, error: TaskError) -> None:
    frame.attempts = evolve(frame.attempts or NO_ATTEMPTS, error=error, losses=0, postponements=0)
    frame.phase = Phase.READY  # Nothing of it runs any more. Whatever takes the error says what follows.
    run.log(Kind.FAILED, frame, error.message, code=error.code)


def unhandled(run: Run, frame: Frame, error: TaskError, not_before: Micros = 0) -> None:
    """No block took the error, so it goes to the timer's retries, to review, or ends the instance."""
    root = run.peek(ROOT)
    is_final = task_at(run, frame).fails_instance and not error.own
    if run.timer is not None and not is_final:
        if _timer_may_repeat(run, frame):
            _retry_timer_run(run, frame, error, not_before)
        else:
            entries.park(run, frame)
    elif not (run.definition.fails_on_error or is_final) or isinstance(root.notes, Cancelling):
        entries.park(run, frame)
    elif root.ending is None:
        _fail_instance(run, frame, error.code, error.message)
    elif isinstance(root.ending, Finish) and root.ending.status is Status.FAILED:
        withdrawal.pass_over(run, frame)
    else:  # The instance only stays to finish a compensation, and ends as it was told to.
        entries.park(run, frame)


def _fail_instance(run: Run, frame: Frame, code: str, reason: str) -> None:
    withdrawal.end_instance(run, Status.FAILED, run.mask(reason, frame), run.masker(frame).code(code))
    withdrawal.pass_over(run, frame)


def plan_retry(run: Run, frame: Frame, at: Micros, retries: dict[str, int], which: str, by: int) -> None:
    run.log(Kind.RETRY_PLANNED, frame, f"{which} in {duration_text(at - run.time)}")
    frame.attempts = evolve(frame.attempts or NO_ATTEMPTS, retries=retries, retried_by=by)
    frame.phase, frame.due = Phase.RETRYING, at


def retry(run: Run, frame: Frame) -> None:
    """For a planned retry that is due. An earlier release, or version, may have planned one that is not allowed."""
    attempts = frame.attempts or NO_ATTEMPTS
    planner = task_at(run, run.peek(attempts.retried_by))
    if attempts.error is None or may_repeat(attempts, even_unknown=planner.repeats_unknown(run)):
        run_again(run, frame)
    else:
        fail(run, frame, attempts.error)


def run_again(run: Run, frame: Frame) -> None:
    """Begins the next attempt, for a retry or a release."""
    attempts = frame.attempts or NO_ATTEMPTS
    frame.attempts = evolve(attempts, number=attempts.number + 1)
    task_at(run, run.peek(frame.parent)).repeat_child(run, frame)


def _timer_may_repeat(run: Run, frame: Frame) -> bool:
    holders = (task_at(run, holder) for holder in run.ancestors(frame))
    if any(holder.holds_items or holder.is_aside for holder in holders):
        return False
    return may_retry(run, frame, by=run.peek(ROOT))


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
            _fail_instance(run, frame, error.code, reason)
            return
        retry_at = run.time + max(settings.retry_after, not_before)
        timer = run.timer = evolve(timer, spent=timer.spent + 1, retry_at=retry_at)
        root = run.edit(ROOT)
        root.due = min(retry_at, timer.expires_at or retry_at)
    plan_retry(
        run, frame, max(retry_at, run.time), {}, f"Retry {timer.spent} of {timer.retries} of the run", ROOT
    )
