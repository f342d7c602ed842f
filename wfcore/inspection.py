"""Questions about a state, for hosts that show one."""

from datetime import UTC, datetime

from wfcore.definition import Definition
from wfcore.effects import task_label
from wfcore.events import Failed, Outcome, Postponed, Succeeded
from wfcore.history import Kind, Record
from wfcore.interpreter.run import Run, masker_for
from wfcore.json_text import to_json
from wfcore.masking import MASK, Masker, shorten
from wfcore.state import ROOT, Phase, State
from wfcore.status import TaskStatus
from wfcore.values import BadValue, Variables, to_value

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def live_tasks(definition: Definition, state: State) -> dict[str, TaskStatus]:
    """Each live action, wait, human task and task in error, and each block with a retry planned."""
    found: dict[str, TaskStatus] = {}
    for _, frame in state.frames.items():
        task = definition.tasks[frame.task]
        status = task.status(frame) if frame.phase is Phase.RUNNING else None
        if frame.phase is Phase.ERROR:
            status = TaskStatus.ERROR
        elif frame.phase is Phase.RETRYING:
            status = TaskStatus.WAITING
            if frame.trial and frame.trial.retried_by != ROOT:
                block = state.frames[frame.trial.retried_by]
                found[task_label(block.task, block.item)] = status
        if status:
            found[task_label(task.name, frame.item)] = status
    return found


def variables_at(definition: Definition, state: State, effect_id: str) -> Variables:
    """The variables that the task behind an effect's id sees, in clear. Empty once that task is gone."""
    run = Run(definition, state, _ANY_TIME)
    frame = run.frame_named(effect_id)
    return (
        {name: value for scope in run.scopes(frame)[::-1] for name, value in scope.items()} if frame else {}
    )


def masker(definition: Definition, state: State) -> Masker:
    return masker_for(definition, state.context, state.former_secrets)


def masked(definition: Definition, state: State, variables: Variables) -> Variables:
    """`variables` of this instance as people may see them."""
    hide = masker(definition, state)
    return {
        name: MASK if name in definition.sensitive else hide.value(value) for name, value in variables.items()
    }


def late_result(definition: Definition, state: State, task: str, outcome: Outcome, now: datetime) -> Record:
    """The history line for an outcome that came after its timeout or lease, and so moved nothing."""
    hide = masker(definition, state)
    if isinstance(outcome, Succeeded):
        try:
            outputs = to_json(hide.value(to_value(outcome.outputs, "outputs", definition.limits)))
        except BadValue as problem:
            outputs = str(problem)
        text = f"succeeded{f' ({outcome.message})' if outcome.message else ''} with {outputs}".removesuffix(
            " with {}"
        )
    elif isinstance(outcome, Postponed):
        text = f"was postponed: {outcome.message}"
    else:
        text = (
            f"{'failed' if isinstance(outcome, Failed) else 'was lost'} ({outcome.code}): {outcome.message}"
        )
    return Record(
        now, Kind.LATE_RESULT, shorten(hide.text(f"Late result: it {text}".removesuffix(": "))), task
    )
