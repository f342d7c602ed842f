"""What people have answered to a human task, as others may see it."""

from collections.abc import Collection, Iterable

from attrs import evolve, frozen

from wfcore.definition import Definition
from wfcore.effects import task_of
from wfcore.history import Kind, Record
from wfcore.interpreter.inspection import masker
from wfcore.state import State, frame_of
from wfcore.tasks.human import PersonTask
from wfcore.tasks.waiting import waiting
from wfcore.values import Variables
from wfcore.values.masking import texts_in

_TURNS = (Kind.COMPLETION, Kind.SUCCEEDED, Kind.FAILED, Kind.WITHDRAWN, Kind.NOTE)


@frozen
class Submission:
    """A completion that went to an `on_close` handler. `data` lacks the sensitive fields, and is masked."""

    outcome: str
    data: Variables
    actor: str | None


def answer_being_checked(definition: Definition, state: State, effect_id: str) -> Submission | None:
    frame = state.frames.get(frame_of(effect_id))
    if frame is None or waiting(frame).open != effect_id or not (closing := waiting(frame).closing):
        return None
    task = definition.tasks[frame.task]
    assert isinstance(task, PersonTask)
    hidden = {each.name for each in task.form_fields(definition) if each.sensitive}
    data = {
        name: value for name, value in closing["data"].items() if name not in hidden and value is not None
    }
    # One sensitive field has made the instance remember the whole answer as secret.
    plain = set(texts_in([data])) - set(texts_in([closing["data"].get(name) for name in hidden]))
    secrets = tuple(text for text in state.former_secrets if text not in plain)
    hide = masker(definition, evolve(state, former_secrets=secrets), effect_id)
    return Submission(
        closing["outcome"], {name: hide.value(value) for name, value in data.items()}, closing["actor"]
    )


def accepted_completion(records: Iterable[Record], task: str) -> Record | None:
    """The completion that closed the task with this label, if that is how it last ended."""
    turns = [record for record in records if record.task == task and record.kind in _TURNS][-2:]
    return turns[0] if [record.kind for record in turns] == [Kind.COMPLETION, Kind.SUCCEEDED] else None


def was_task_of(definition: Definition, task: str, roles: Collection[str]) -> bool:
    """For a task that has closed. A role that came from a template is no longer known."""
    found = definition.tasks.get(task_of(task))
    return isinstance(found, PersonTask) and (
        found.role is None or (isinstance(found.role, str) and found.role in roles)
    )
