"""Questions about a state, for hosts that show one."""

from wfcore.definition import Definition
from wfcore.effects import task_label, task_of
from wfcore.interpreter import outputs
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run, masker_for
from wfcore.state import ROOT, Phase, State, TaskStatus, frame_of
from wfcore.values import Variables, copy_of
from wfcore.values.masking import MASK, Masker
from wfcore.values.times import ANY_TIME


def live_tasks(definition: Definition, state: State) -> dict[str, TaskStatus]:
    """Each live action, wait, human task and task in error, and each block with a retry planned."""
    found: dict[str, TaskStatus] = {}
    run = Run(definition, state, ANY_TIME)
    for frame in state.frames.values():
        task = task_at(run, frame)
        status = task.status(frame) if frame.phase is Phase.RUNNING else None
        if frame.phase is Phase.ERROR:
            status = TaskStatus.ERROR
        elif frame.phase is Phase.RETRYING:
            status = TaskStatus.WAITING
            if frame.attempts and frame.attempts.retried_by != ROOT:
                block = state.frames[frame.attempts.retried_by]
                found[task_label(block.task, block.item)] = status
        if status:
            found[task_label(task.name, frame.item)] = status
    return found


def progress(definition: Definition, state: State) -> Variables:
    """By task, the details of its last heartbeat, as people may see them."""
    found: Variables = {}
    run = Run(definition, state, ANY_TIME)
    for frame in state.frames.values():
        if frame.attempts and (details := frame.attempts.details) is not None:
            is_secret = task_at(run, frame).sensitive  # They may well hold what is to become its outputs.
            found[run.label(frame)] = MASK if is_secret else run.masker(frame).value(details)
    return found


def variables_at(definition: Definition, state: State, effect_id: str) -> Variables:
    """The variables that the task behind an effect's id sees, in clear. Empty once that task is gone."""
    run = Run(definition, state, ANY_TIME)
    frame = run.frame_named(effect_id)
    scopes = outputs.seen_by(run, frame) if frame else ()
    return {
        name: copy_of(value)
        for scope in scopes[::-1]
        if frame and scope is not frame.caught
        for name, value in scope.items()
    }


def is_out(state: State, action_id: str) -> bool:
    """Whether the instance awaits this attempt's outcome."""
    frame = state.frames.get(frame_of(action_id))
    return frame is not None and frame.action == action_id


def is_wanted(state: State, action_id: str) -> bool:
    """Whether a worker that has claimed the action, but not yet begun it, still may."""
    frame = state.frames.get(frame_of(action_id))
    if frame is None or frame.action != action_id:
        return False
    return not frame.withdrawn or bool(frame.notes and frame.notes.winds_up)


def masker(definition: Definition, state: State, effect_id: str = "") -> Masker:
    """With an effect's id, it also knows the sensitive outputs of the item or subflow that the effect is from."""
    run = Run(definition, state, ANY_TIME)
    return run.masker(run.frame_named(effect_id))


def is_sensitive(definition: Definition, state: State, name: str) -> bool:
    return name in definition.sensitive or name in state.sensitive


def masked(definition: Definition, state: State, variables: Variables) -> Variables:
    """`variables` of this instance as people may see them."""
    names = (*definition.sensitive, *state.sensitive)
    hide = masker_for(names, (state.context, variables), state.former_secrets)
    return {name: MASK if name in names else hide.value(value) for name, value in variables.items()}


def shown_outputs(definition: Definition, task: str, given: Variables) -> Variables:
    """For outputs that may never have reached the instance, which therefore does not know to mask them."""
    giver = definition.tasks.get(task_of(task))
    return given | dict.fromkeys(outputs.secret_among(giver, given), MASK) if giver else given
