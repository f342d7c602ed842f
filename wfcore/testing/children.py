"""The children of a simulation. A script says how each ends, and how long it runs until then."""

from attrs import evolve

from wfcore.effects import Action, StartWorkflow
from wfcore.events import Failed, Outcome, Succeeded, Wake
from wfcore.hosting import child_never_started
from wfcore.state import Status
from wfcore.testing.answers import answer, started
from wfcore.testing.scripts import Scripted
from wfcore.values.times import Micros


def only_looks(action: Action) -> bool:
    """Whether it asks after a child that an earlier action has started."""
    return isinstance(action, StartWorkflow) and bool(action.child or action.cancel)


class Children:
    def __init__(self) -> None:
        self._running: dict[str, tuple[Wake, Micros, Outcome]] = {}  # By key.

    def start(self, action: StartWorkflow, scripted: Scripted, time: Micros) -> Wake | None:
        """What to send when the child ends. None if the script is of the attempt itself, and starts none."""
        outcome = scripted.outcome(action.id)
        if not (action.wait and scripted.after and isinstance(outcome, Succeeded | Failed)):
            return None
        wake = Wake(f"{action.id}.end")
        self._running[action.idempotency_key] = wake, time + scripted.after, answer(action, outcome)
        return wake

    def knows(self, action: StartWorkflow) -> bool:
        return bool(action.cancel) or action.idempotency_key in self._running

    def look(self, action: StartWorkflow, time: Micros) -> tuple[Outcome, Wake | None]:
        """How the child stands, and the wake-up that is not due any more if this cancels it."""
        if action.idempotency_key not in self._running:
            return child_never_started(action), None
        wake, ends_at, outcome = self._running[action.idempotency_key]
        if ends_at <= time:
            return evolve(outcome, id=action.id), None
        if action.cancel:
            message = f"{action.workflow} was cancelled: {action.cancel}"
            return Failed(action.id, message, Status.CANCELLED.value), wake
        return started(action), None
