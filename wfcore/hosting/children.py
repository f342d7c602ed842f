"""What an instance's end means to those who wait for it."""

from wfcore.definition import Definition
from wfcore.effects import StartWorkflow
from wfcore.events import Failed, Outcome, Succeeded
from wfcore.hosting.recovery import GIVEN_UP
from wfcore.interpreter.inspection import masker
from wfcore.replies import workflow_started
from wfcore.state import State, Status, TaskError
from wfcore.tasks.child import Awaiting, ChildTask
from wfcore.values import copy_of


def failure_in(state: State) -> TaskError | None:
    """Why the instance has failed or was cancelled, masked. None for any other status."""
    if state.status not in (Status.FAILED, Status.CANCELLED):
        return None
    return state.failure or TaskError(state.status.value, "")


def child_outcome(start: StartWorkflow, definition: Definition, child: State, *, in_doubt: bool) -> Outcome:
    """For a `StartWorkflow` with `wait`. The child is `in_doubt` if it has left an open review entry behind."""
    started = workflow_started(start, child.id)
    if not child.status.finished:
        return started
    ending = f"{child.workflow} {child.id} {'was ' * (child.status is Status.CANCELLED)}{child.status}"
    if failure := failure_in(child):
        message = f"{ending}: {failure.message}".removesuffix(": ")
        # Of one that was given up, nobody knows how far it had come.
        return Failed(start.id, message, failure.code, unknown=in_doubt or failure.code == GIVEN_UP)
    outputs = {f"{start.task}_status": child.status.value, f"{start.task}_result": copy_of(child.result)}
    secrets = masker(definition, child).found_in(child.result)
    return Succeeded(start.id, {**started.outputs, **outputs}, ending, sensitive=secrets)


def child_never_started(start: StartWorkflow) -> Failed:
    return Failed(start.id, f"{start.workflow} was not started", Status.CANCELLED.value)


def has_children(definition: Definition) -> bool:
    return any(isinstance(task, ChildTask) for task in definition.tasks.values())


def children_alone_awaited(state: State) -> list[str]:
    """The children, if nothing can move the instance on but their ends and its own reviewers. Otherwise none."""
    children = []
    for frame in state.busy_frames():
        child = frame.notes.child if isinstance(frame.notes, Awaiting) else None
        if child is None or frame.action or frame.due is not None or state.agenda:
            return []
        children.append(child)
    return children
