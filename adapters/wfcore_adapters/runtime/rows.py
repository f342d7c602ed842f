"""Records as the rows that a store keeps."""

import json
import re
from collections.abc import Collection
from datetime import datetime
from hashlib import blake2b

from attrs import Factory, frozen

from wfcore.codec.records import dump_record
from wfcore.fields import Field
from wfcore.review import ReviewEntry
from wfcore.schedules import Schedule
from wfcore.times import to_micros
from wfcore_adapters.errors import InvalidInput, NotFound
from wfcore_adapters.stores.tables import EntryRow, HumanTaskRow, TimerRow

# Four bytes each still fit into an index entry of PostgreSQL.
LONGEST_NAME = 500
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@frozen
class Origin:
    actor: str | None = None
    labels: dict[str, str] = Factory(dict)


@frozen(kw_only=True)
class HumanTask:
    """An open human task. `message` says why its `on_close` handler turned the last completion down."""

    id: str
    instance_id: str
    workflow: str
    ref: str | None
    task: str
    role: str | None
    title: str
    description: str
    outcomes: tuple[str, ...]
    fields: tuple[Field, ...]
    created_at: datetime
    due_at: datetime | None
    message: str = ""

    def concerns(self, roles: Collection[str]) -> bool:
        """Whether a person with these roles may complete it. A task without a role is everyone's."""
        return self.role is None or self.role in roles


def is_storable(text: object) -> bool:
    """Whether a column can hold it. No row has a key that fails this."""
    return isinstance(text, str) and len(text) <= LONGEST_NAME and not _UNSTORABLE.search(text)


def no_instance(instance_id: object) -> NotFound:
    hint = "; this looks like a ref, so list the instances with that ref" if ":" in str(instance_id) else ""
    return NotFound(f"there is no instance {instance_id!r:.80}{hint}")


def checked_name(text: str | None, what: str, example: str) -> str | None:
    if text is not None and not (is_storable(text) and text.strip()):
        rule = f"text of 1 to {LONGEST_NAME} characters, without NUL or lone surrogates"
        raise InvalidInput(f"{what} must be {rule}, such as {example!r}, not {text!r:.80}")
    return text


def checked_actor(actor: str | None) -> str | None:
    return checked_name(actor, "actor", "user:3")


def digest(*parts: str) -> str:
    """A short key for any texts."""
    return blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


def disturbance_id(entry: ReviewEntry) -> str:
    return digest(entry.workflow, entry.task_id, entry.code)


def position(created_at: datetime, record_id: str) -> str:
    """Sorts by time, then by instance, then in the order in which the instance made them."""
    instance_id, _frame, serial = record_id.split(".")
    return f"{to_micros(created_at):015x}{instance_id}{int(serial):09x}"


def entry_row(entry: ReviewEntry) -> EntryRow:
    place = position(entry.created_at, entry.id)
    always = (entry.id, entry.instance_id, entry.task, entry.status.value, place)
    if not entry.is_open:
        return EntryRow(*always, None, None, None, None, None, None, None, dump_record(entry))
    return EntryRow(
        *always,
        open_position=place,
        disturbance=disturbance_id(entry),
        owner=entry.owner or "",
        deputy=entry.deputy if entry.escalated else None,
        assignee=entry.assignee,
        overdue=1 if entry.overdue else None,
        due_at=to_micros(entry.due_at) if entry.due_at else None,
        body=dump_record(entry),
    )


def human_task_row(task: HumanTask) -> HumanTaskRow:
    place = position(task.created_at, task.id)
    return HumanTaskRow(task.id, task.instance_id, task.role or "", place, dump_record(task))


def timer_row(workflow: str, schedule: Schedule) -> TimerRow:
    return TimerRow(workflow, to_micros(schedule.due_at) if schedule.due_at else None, dump_record(schedule))
