"""Instances that start others, and wait for them.

No transaction here locks both a parent and its child, so none can deadlock over their order.
"""

from attrs import evolve

from wfcore import Cancel, Failed, Outcome, Refused, StartWorkflow, Status, Wake
from wfcore.hosting import child_never_started, child_outcome
from wfcore.replies import workflow_started
from wfcore.review import record_id
from wfcore_adapters.engine.repository.instances import Origin
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.starting import definition_to_start, start_instance
from wfcore_adapters.errors import Unprocessable
from wfcore_adapters.stores.port import Lock


def start(commit: Commit, action: StartWorkflow, parent_id: str, origin: Origin) -> Outcome:
    """The action's key makes every repeat safe."""
    if not action.wait:
        return workflow_started(action, _begin(commit, action, origin))
    child_id = action.child or _child_for(commit, action, parent_id, origin)
    if child_id == parent_id:
        return child_never_started(action)
    if (child := commit.lock([child_id], Lock.WAIT).get(child_id)) is None:
        return Failed(action.id, f"{action.workflow} {child_id} is no longer stored", "purged", unknown=True)
    if action.cancel and not child.state.status.finished:  # One that is already ending refuses this.
        commit.step(child, [Cancel(action.cancel, origin.actor)])
    commit.flush()
    in_doubt = child.state.status in (Status.FAILED, Status.CANCELLED) and commit.repo.open_entry_ids(
        [child_id]
    )
    return child_outcome(action, child.definition, child.state, in_doubt=bool(in_doubt))


def _begin(commit: Commit, action: StartWorkflow, origin: Origin, child_id: str | None = None) -> str:
    """For a child, the action's key has been taken already."""
    return start_instance(
        commit,
        definition_to_start(commit, action.workflow),
        action.params,
        origin,
        ref=action.ref,
        again=action.wait,
        idempotency_key=None if action.wait else action.idempotency_key,
        instance_id=child_id,
        sensitive=action.sensitive,
    )


def _child_for(commit: Commit, action: StartWorkflow, parent_id: str, origin: Origin) -> str:
    """To cancel a child that is not there, the parent takes the key itself, before a slow attempt can."""
    wanted = parent_id if action.cancel else commit.shared.new_id(commit.time)
    holder = commit.repo.take_start_key((action.idempotency_key,), wanted, again=False)
    if holder == wanted and not action.cancel:
        # The task may have ended since the claim. If it has not, any later attempt waits for the key.
        if not commit.repo.has_job((parent_id, action.id)):
            raise Refused(f"{action.workflow} was not started, because this attempt had been given up")
        owner = _begin(commit, action, evolve(origin, awaited_by=record_id(parent_id, action.id)), wanted)
        if owner != wanted:  # That one is not this parent's to cancel.
            raise Refused(f"the unfinished instance {owner} of {action.workflow} already has this ref")
    return holder


def wake_parent(commit: Commit, action: str) -> None:
    parent_id, _, action_id = action.partition(".")
    try:
        parent = commit.lock([parent_id], Lock.WAIT).get(parent_id)
    except Unprocessable:
        if commit.repo.letter(parent_id):  # Requeueing wakes it.
            return
        raise
    if parent:
        commit.step(parent, [Wake(action_id)])
