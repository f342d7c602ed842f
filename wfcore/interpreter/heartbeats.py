"""An action that is out says that it lives, and how far it has come."""

from attrs import evolve
from returns.result import Failure

from wfcore.events import Heartbeat
from wfcore.interpreter.behaviour import ACCEPTED, NOT_CURRENT, Acceptance, task_at
from wfcore.interpreter.run import Run
from wfcore.state import NO_ATTEMPTS
from wfcore.values import BadValue
from wfcore.values.details import to_details


def receive(run: Run, event: Heartbeat) -> Acceptance:
    found = run.frame_named(event.id)
    if found is None or found.action != event.id:
        return NOT_CURRENT
    if found.timeout_at is None:
        return Failure("the attempt is not begun")
    try:
        details = to_details(event.details)
    except BadValue as problem:
        return Failure(str(problem))
    frame = run.edit(found.id)
    frame.timeout_at = run.time + task_at(run, frame).action_timeout()
    if details is not None:
        frame.attempts = evolve(frame.attempts or NO_ATTEMPTS, details=details)
    return ACCEPTED
