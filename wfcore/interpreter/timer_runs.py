"""The attempts of a timer's run. The root frame is due when one times out or the next begins."""

from attrs import evolve

from wfcore.interpreter import errors, withdrawal
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.state import ROOT, Frame, Phase, TaskError, TimerRun
from wfcore.values.times import duration_text


def begin_attempt(run: Run) -> None:
    timer, settings = run.timer, run.definition.timer
    if timer is None or settings is None:
        return
    if timer.halted:
        for frame in reversed(_all_frames(run)):
            if task_at(run, frame).holds_items:
                run.nudge(frame)
    expires_at = None if settings.timeout is None else run.time + settings.timeout
    _plan(run, evolve(timer, expires_at=expires_at, halted=False))


def on_due(run: Run, due: int) -> None:
    timer = run.timer
    assert timer is not None
    if timer.retry_at == due:
        run.timer = evolve(timer, retry_at=None)
        begin_attempt(run)
    else:
        _plan(run, evolve(timer, expires_at=None, halted=True))
        _time_out(run)


def is_stranded(run: Run) -> bool:
    """Whether the run is halted with no retry or release to come, as when its failed tasks were withdrawn."""
    return run.timer is not None and run.timer.halted and run.timer.retry_at is None and not run.errors


def _plan(run: Run, timer: TimerRun) -> None:
    run.timer = timer
    run.edit(ROOT).due = min(
        (at for at in (timer.retry_at, timer.expires_at) if at is not None), default=None
    )


def _all_frames(run: Run) -> list[Frame]:
    found, pending = [], [run.peek(ROOT)]
    while pending:
        found.append(pending.pop())
        pending += reversed(run.children(found[-1]))
    return found


def _time_out(run: Run) -> None:
    settings = run.definition.timer
    limit = duration_text(settings.timeout if settings and settings.timeout else 0)
    error = TaskError("timer_timeout", f"The run took longer than its timeout of {limit}")
    # First none is awaited any more, since failing one may withdraw the others.
    for found in _all_frames(run):
        if found.withdrawn and run.find(found.id) and _is_live(run, found):
            withdrawal.reported(run, _interrupt(run, found, error))
    live = [found for found in _all_frames(run) if run.find(found.id) and _is_live(run, found)]
    failed = [_interrupt(run, found, error) for found in live if run.find(found.id)]
    for frame in failed:
        if run.find(frame.id) and not frame.withdrawn:
            errors.unhandled(run, frame, error)


def _is_live(run: Run, frame: Frame) -> bool:
    if frame.phase is Phase.RETRYING:
        return not frame.attempts or frame.attempts.retried_by != ROOT
    task = task_at(run, frame)
    return frame.phase is Phase.READY or (frame.phase is Phase.RUNNING and task.status(frame) is not None)


def _interrupt(run: Run, found: Frame, error: TaskError) -> Frame:
    frame = run.edit(found.id)
    task_at(run, frame).interrupt(run, frame, error)
    run.drop_action(frame)
    frame.due = frame.signal = None
    errors.log_failure(run, frame, error)
    return frame
