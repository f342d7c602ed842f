"""Asking for an action, and what every kind of action has in common until it reports."""

from collections.abc import Callable, Collection
from datetime import datetime
from hashlib import blake2b
from typing import TypeVar

from attrs import evolve

from wfcore.effects import Action, task_label
from wfcore.events import GivenBack, Postponed, Succeeded
from wfcore.history import Kind
from wfcore.interpreter import outputs
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.state import NO_ATTEMPTS, ROOT, Attempts, Frame, Request
from wfcore.values import BadValue, Value, copy_of, to_value
from wfcore.values.times import MINUTE, Micros, delay_of, to_datetime

DEFAULT_TIMEOUT: Micros = 5 * MINUTE

R = TypeVar("R", bound=Request)


def _hash(text: str, size: int) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


def place(run: Run, frame: Frame, task: str) -> str:
    """Names this visit of a task by where it is and not by when it comes, so it is the same after a restore."""
    visits = (
        ""
        if frame.parent == ROOT
        else "".join([task_at(run, each).visit(each) for each in run.ancestors(frame)])
    )
    return f"{run.state.version[:6]}{visits} {task_label(task, frame.item)}"


def ask(
    run: Run, frame: Frame, render: Callable[[datetime], R], place: str = "", lent: bool = False
) -> tuple[str, int, str, R]:
    """Marks a new attempt as out. Returns its id, its number, its idempotency key and its request.

    One key never goes with two requests. Unless it is `lent`, it is a copy. Raises what `render` raises.
    """
    attempts = frame.attempts
    frozen = _frozen_request(run, attempts, render) if attempts and attempts.key else None
    request = render(run.now) if frozen is None else frozen
    frame.action = run.new_id(frame)
    first_key = place or (frame.undo.key if frame.undo else run.serial)
    if attempts is None:
        attempts = Attempts(first_key, request, run.time, run.corrections)
    elif request is frozen:
        attempts = evolve(attempts, request=request, digest="", corrections=run.corrections)
    else:
        key = first_key if not attempts.key else attempts.key if _was_sent(attempts, request) else run.serial
        attempts = evolve(attempts, key=key, request=request, digest="", taken=False, question=None)
        attempts = evolve(attempts, rendered_at=run.time, corrections=run.corrections)
    frame.attempts = evolve(attempts, lost=None) if attempts.lost else attempts
    key_text = _hash(f"{run.state.workflow} {run.state.id} {attempts.key}", 16)
    sent: Value = request if lent else copy_of(request)
    return frame.action, attempts.number, key_text, sent


def with_details(frame: Frame, action: Action) -> Action:
    """Hands on what the earlier attempts' heartbeats have left."""
    details = frame.attempts and frame.attempts.details
    return action if details is None else evolve(action, details=copy_of(details))


def _frozen_request(run: Run, attempts: Attempts, render: Callable[[datetime], Request]) -> Request | None:
    """What must be sent again as it was, because the target may know it under its key."""
    if not (attempts.doubt or attempts.postponements or attempts.taken):
        return None
    corrected = attempts.entry and not attempts.postponements and attempts.corrections != run.corrections
    is_fixed = (attempts.doubt or attempts.postponements) and not corrected
    if is_fixed and not attempts.digest:
        return attempts.request
    # Rendered for the same time, it differs only if the variables do. Format 1 kept no request to go back to.
    again = render(to_datetime(attempts.rendered_at))
    return again if is_fixed or _was_sent(attempts, again) else None


def _was_sent(attempts: Attempts, request: Request) -> bool:
    """Compared as written, since 1, 1.0 and true are equal in Python, but not on the wire."""
    if attempts.request is None:
        return _hash(repr(request), 8) == attempts.digest
    return repr(request) == repr(attempts.request)


def postpone(run: Run, frame: Frame, outcome: Postponed) -> Micros:
    """Returns when the action runs again."""
    attempts = frame.attempts or NO_ATTEMPTS
    count = attempts.postponements + 1
    frame.attempts = evolve(attempts, postponements=count)
    if not isinstance(outcome, GivenBack):
        frame.attempts = evolve(frame.attempts, losses=0, taken=True)
    # Only the 1st, 2nd, 4th, 8th … are logged, so that weeks of polling stay a few lines.
    if count & (count - 1) == 0:
        again = f"{outcome.message or 'Not finished yet'} (postponed {count} times)"
        run.log(Kind.POSTPONED, frame, outcome.message if count == 1 else again)
    return run.time + delay_of(outcome.after)


def merge_outputs(run: Run, frame: Frame, outcome: Succeeded) -> Collection[str]:
    """Returns their names. Raises `BadValue`, and merges nothing, if the context cannot hold them."""
    if outcome.sensitive:
        run.remember_secrets(list(outcome.sensitive))
    task = run.tasks[frame.task]
    given = to_value(outcome.outputs, "outputs", run.definition.limits) if outcome.outputs else {}
    if type(given) is not dict:
        raise BadValue("outputs: must be a mapping of names to values")
    if task.into:
        given = {task.into: outputs.as_one(task, given)}
    if given:
        outputs.give(run, frame, given)
    return given
