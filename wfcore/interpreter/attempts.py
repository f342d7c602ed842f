"""Asking for an action, and what every kind of action has in common until it reports."""

from collections.abc import Callable
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import TypeAlias

from attrs import evolve

from wfcore.events import Postponed, Succeeded
from wfcore.expressions import ExpressionError, Scopes
from wfcore.history import Kind
from wfcore.interpreter.run import Run
from wfcore.state import FIRST_TRIAL, Frame, Trial
from wfcore.times import LONGEST, MINUTE, Micros, to_datetime
from wfcore.values import BadValue, Variables, to_value

DEFAULT_TIMEOUT: Micros = 5 * MINUTE

Render: TypeAlias = Callable[[Scopes, datetime], Variables]


def _hash(text: str, size: int) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


def ask(run: Run, frame: Frame, request: Variables, render: Render) -> tuple[str, int, str]:
    """Marks a new attempt of what `render` gave as out. Returns its id, its number and its idempotency key."""
    frame.action = run.new_id(frame)
    trial, digest = frame.trial, _hash(repr(request), 8)
    if trial is None:
        trial = Trial(frame.undo.key if frame.undo else run.serial, digest, run.time, run.corrections)
    else:
        # What changes between plain retries must not change the key.
        changed = trial.corrections != run.corrections and trial.digest != digest
        is_new = not trial.key or (changed and _differs_by_more_than_time(run, frame, trial, render))
        key = run.serial if is_new else trial.key
        trial = evolve(trial, key=key, digest=digest, rendered_at=run.time, corrections=run.corrections)
    frame.trial = trial
    return frame.action, trial.attempt, _hash(f"{run.state.workflow} {run.state.id} {trial.key}", 16)


def _differs_by_more_than_time(run: Run, frame: Frame, trial: Trial, render: Render) -> bool:
    """A request that holds `now` differs every time, whether or not a correction has touched it."""
    try:
        return _hash(repr(render(run.scopes(frame), to_datetime(trial.rendered_at))), 8) != trial.digest
    except ExpressionError:
        return True


def delay_of(duration: timedelta | None) -> Micros:
    return min(max(duration // timedelta(microseconds=1), 0), LONGEST) if duration else 0


def postpone(run: Run, frame: Frame, outcome: Postponed) -> Micros:
    """Returns when the action runs again."""
    trial = frame.trial or FIRST_TRIAL
    count = trial.postponements + 1
    frame.trial = evolve(trial, postponements=count, losses=0)
    # Only the 1st, 2nd, 4th, 8th … are logged, so that weeks of polling stay a few lines.
    if count & (count - 1) == 0:
        again = f"{outcome.message or 'Not finished yet'} (postponed {count} times)"
        run.log(Kind.POSTPONED, frame, outcome.message if count == 1 else again)
    return run.time + delay_of(outcome.after)


def merge_outputs(run: Run, frame: Frame, outcome: Succeeded) -> None:
    """Raises `BadValue`, and merges nothing, if the context cannot hold them."""
    if outcome.outputs:
        outputs = to_value(outcome.outputs, "outputs", run.definition.limits)
        if type(outputs) is not dict:
            raise BadValue("outputs: must be a mapping of names to values")
        run.output(frame, outputs)
