"""Outcomes that come too late, and instances that the engine could not process."""

from collections.abc import Container
from datetime import datetime
from html import escape

from attrs import evolve

from wfcore.definition import Definition
from wfcore.effects import Cause, InstanceFinished, UpdateReviewEntry, task_label
from wfcore.events import Failed, KeptOutcome, Lost, Outcome, Postponed, Succeeded
from wfcore.history import Kind, Record
from wfcore.interpreter.inspection import masker, shown_outputs
from wfcore.interpreter.step import Transition
from wfcore.review import ReviewEntry, follow
from wfcore.state import State, Status, TaskError, frame_of
from wfcore.tasks import parse
from wfcore.values import BadValue, size_of, to_value
from wfcore.values.json_text import to_json
from wfcore.values.masking import Masker, shorten
from wfcore.values.times import to_micros

GIVEN_UP = "given_up"
_WHY_LEFT_BEHIND = (
    "The instance was given up as a dead letter. Settle the case by hand, then confirm or discard."
)


def late_result(definition: Definition, state: State, task: str, outcome: Outcome, now: datetime) -> Record:
    """The history line for an outcome that came after its timeout or lease, and so moved nothing."""
    hide = masker(definition, state, outcome.id)
    if isinstance(outcome, Succeeded):
        try:
            given = shown_outputs(definition, task, to_value(outcome.outputs, "outputs", definition.limits))
            shown = to_json(hide.value(Masker(outcome.sensitive).value(given)))
        except BadValue as problem:
            shown = str(problem)
        text = f"succeeded ({outcome.message}) with {shown}" if outcome.message else f"succeeded with {shown}"
    elif isinstance(outcome, Postponed):
        text = f"was postponed: {outcome.message}"
    else:
        ending = "failed" if isinstance(outcome, Failed) else "was lost"
        text = f"{ending} ({outcome.code}): {outcome.message}"
    text = f"Late result: it {text}".removesuffix(" with {}").removesuffix(": ")
    return Record(now, Kind.LATE_RESULT, shorten(hide.text(text)), task)


def keep(outcome: Outcome, now: datetime) -> KeptOutcome:
    if isinstance(outcome, Succeeded):
        try:
            outcome = evolve(outcome, outputs=to_value(outcome.outputs, "outputs"))
        except BadValue as problem:
            outcome = Failed(outcome.id, str(problem), "bad_result", unknown=True)
    return KeptOutcome(now, outcome)


def without_data(kept: KeptOutcome) -> KeptOutcome:
    """For showing. Without the state, its texts and outputs cannot be masked."""
    if isinstance(kept.outcome, Succeeded):
        return KeptOutcome(kept.at, Succeeded(kept.outcome.id))
    outcome = evolve(kept.outcome, message="")
    return KeptOutcome(kept.at, evolve(outcome, code="error") if isinstance(outcome, Failed) else outcome)


def label_of(definition: Definition, state: State, action_id: str) -> str:
    """Empty if the action's task is gone."""
    frame = state.frames.get(frame_of(action_id))
    return task_label(definition.tasks[frame.task].name, frame.item) if frame else ""


def forsaken(state: State, waiting: Container[str], held: Container[str]) -> list[Lost]:
    """For the actions that are out, but that no worker will report on, as after a row was restored from a backup."""
    return [
        Lost(frame.action, "worker_lost")
        for frame in state.frames.values()
        if frame.action
        and frame.action not in held
        and (frame.action not in waiting or frame.timeout_at is not None)
    ]


def stand_in(workflow: str) -> Definition:
    """For a finished instance whose definition is lost, since none can be opened without one."""
    source = f'<workflow id="{escape(workflow)}"><task type="stop" id="definition_lost"/></workflow>'
    return parse(source).unwrap()


def give_up(
    definition: Definition, instance_id: str, status: Status, reason: str, now: datetime, actor: str | None
) -> Transition:
    """Ends an instance whose state cannot be used, without its context. One that had finished keeps its status."""
    ended = State(instance_id, definition.id, definition.version, {}, size_of({}), clock=to_micros(now))
    if status.finished:
        line = Record(now, Kind.NOTE, f"Given up as a dead letter: {reason}", actor=actor)
        return Transition(evolve(ended, status=status), (), (line,), ())
    line = Record(now, Kind.INSTANCE_FINISHED, f"Failed: given up as a dead letter: {reason}", actor=actor)
    failure = TaskError(GIVEN_UP, f"Given up as a dead letter: {reason}")
    effects = (InstanceFinished(Status.FAILED, None),)
    return Transition(evolve(ended, status=Status.FAILED, failure=failure), effects, (line,), ())


def leave_behind(entry: ReviewEntry, now: datetime) -> ReviewEntry:
    """For an open entry of an instance that was given up."""
    cause = Cause(entry.error, entry.code, entry.unknown, entry.last_step, "", "", _WHY_LEFT_BEHIND)
    return follow(entry, UpdateReviewEntry(entry.effect_id, "left_behind", cause), now)
