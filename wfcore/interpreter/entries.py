"""Tasks in error: parking them for a reviewer, and what their review entries are told."""

from typing import Any

from attrs import evolve

from wfcore.definition import ReviewSettings
from wfcore.effects import Cause, CreateReviewEntry, UpdateReviewEntry
from wfcore.expressions import ExpressionError
from wfcore.history import Kind
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.state import NO_ATTEMPTS, Attempts, Frame, Phase, TaskError
from wfcore.values.masking import shorten
from wfcore.values.times import DAY, to_timedelta

_NEXT_STEPS = {
    "expression": "Correct the variables or the definition, then release.",
    "unexpected_result": "Compare the result in the target with what was agreed. Correct and release, or confirm.",
    "unreachable": "Nothing was sent. Release when the target can be reached again.",
    "configuration": "Have the missing or wrong setting fixed, then release.",
    "loop_limit": "Find out why the loop does not end. Correct its variables and release, or discard.",
    "limit": "Make the data smaller or have the limit raised, then release.",
}
_WHEN_UNKNOWN = (
    "Check in the target whether this took effect. If it did, confirm. If not, release as checked."
)
_WHEN_LEFT_BEHIND = (
    "The workflow went on without this. Check in the target whether it took effect, "
    "put right what follows from that, then confirm or discard."
)
_OTHERWISE = "Remove the cause or correct the data, then release."


def park(run: Run, frame: Frame) -> None:
    """Puts the frame's task in `error`, under a new entry or the one that it was released from."""
    frame.phase, frame.due = Phase.ERROR, None
    frame.attempts = _report(run, frame, frame.attempts or NO_ATTEMPTS, left_behind=False)
    _count(run, frame, +1, by_reviewer=False)


def unpark(run: Run, frame: Frame, *, by_reviewer: bool) -> None:
    frame.phase = Phase.RUNNING
    _count(run, frame, -1, by_reviewer=by_reviewer)


def abandon(run: Run, frame: Frame) -> None:
    """The frame goes without its task having succeeded. An unknown outcome must outlive it."""
    for task, attempts in {**(frame.carried or {}), frame.task: frame.attempts}.items():
        if attempts and attempts.unknown:
            _report(run, evolve(frame, task=task, attempts=attempts), attempts, left_behind=True)
        elif attempts and attempts.entry:
            run.effects.append(UpdateReviewEntry(attempts.entry, "withdrawn"))


def _count(run: Run, frame: Frame, change: int, *, by_reviewer: bool) -> None:
    run.errors += change
    child = frame
    for parent in run.ancestors(frame):
        if task_at(run, child).is_aside:
            return
        task = task_at(run, parent)
        if task.holds_items:
            task.child_in_error(run, run.edit(parent.id), run.edit(child.id), change, by_reviewer)
        child = parent


def _report(run: Run, frame: Frame, attempts: Attempts, *, left_behind: bool) -> Attempts:
    settings = _settings(run, frame)
    cause = _cause(run, frame, attempts, settings, left_behind)
    if attempts.entry:
        run.effects.append(
            UpdateReviewEntry(attempts.entry, "left_behind" if left_behind else "failed", cause)
        )
        return attempts
    entry = run.new_id(frame)
    period = to_timedelta(settings.escalate_after or DAY)
    task = task_at(run, frame).name
    run.effects.append(
        CreateReviewEntry(
            entry, task, frame.item, cause, settings.owner, settings.deputy, period, left_behind
        )
    )
    owner = f" by {settings.owner}" if settings.owner else ""
    run.log(
        Kind.REVIEW, frame, f"Needs review{owner}" + (": the outcome is unknown" if attempts.unknown else "")
    )
    return evolve(attempts, entry=entry)


def _settings(run: Run, frame: Frame) -> ReviewSettings:
    merged: list[Any] = [None] * len(ReviewSettings._fields)
    for holder in (frame, *run.ancestors(frame)):
        if settings := task_at(run, holder).review:
            merged = [
                inner if inner is not None else outer for inner, outer in zip(merged, settings, strict=True)
            ]
    return ReviewSettings(*merged)


def _cause(run: Run, frame: Frame, attempts: Attempts, settings: ReviewSettings, left_behind: bool) -> Cause:
    error = attempts.error or TaskError("error", "")
    message = error.message
    if attempts.unknown and attempts.unknown != error:
        message += f" (an earlier attempt may have taken effect: {attempts.unknown.message})"
    texts = []
    for template in (settings.state, settings.target_id, settings.next_step):
        try:
            texts.append(
                shorten(run.mask(template.text(run.scopes(frame), run.now), frame)) if template else ""
            )
        except ExpressionError:
            texts.append("")
    state, target_id, next_step = texts
    if settings.next_step is None:
        unknown = _WHEN_LEFT_BEHIND if left_behind else _WHEN_UNKNOWN
        next_step = unknown if attempts.unknown else _NEXT_STEPS.get(error.code, _OTHERWISE)
    message, code = run.mask(message, frame), run.masker(frame).code(error.code)
    return Cause(message, code, attempts.unknown is not None, frame.last_step, state, target_id, next_step)
