"""How an entry follows its task and the clock, without anyone's command."""

from datetime import datetime

from attrs import asdict, evolve

from wfcore.effects import CreateReviewEntry, UpdateReviewEntry, task_label
from wfcore.review.entry import EntryStatus, LogLine, Resolution, ReviewEntry
from wfcore.state import State

_ACCEPTED = (
    "The target accepted the request (HTTP 202) but has not reported a result. Check there, then confirm."
)


def record_id(instance_id: str, effect_id: str) -> str:
    """Of a review entry or a human task. It is unique across instances."""
    return f"{instance_id}.{effect_id}"


def instance_of(record: str) -> str:
    return record.partition(".")[0]


def open_entry(effect: CreateReviewEntry, state: State, ref: str | None, now: datetime) -> ReviewEntry:
    return ReviewEntry(
        **asdict(effect.cause),
        id=record_id(state.id, effect.id),
        instance_id=state.id,
        workflow=state.workflow,
        version=state.version,
        ref=ref,
        task=task_label(effect.task, effect.item),
        item=effect.item,
        left_behind=effect.left_behind,
        created_at=now,
        failed_at=now,
        owner=effect.owner,
        deputy=effect.deputy,
        escalate_after=effect.escalate_after,
        due_at=now + effect.escalate_after,
        log=(LogLine(now, "created", note=effect.cause.error),),
    )


def follow(entry: ReviewEntry, effect: UpdateReviewEntry, now: datetime) -> ReviewEntry:
    cause = effect.cause
    entry = evolve(entry, log=(*entry.log, LogLine(now, effect.change, note=cause.error if cause else "")))
    if effect.change == "accepted":
        return evolve(entry, left_behind=True, next_step=_ACCEPTED)
    if cause is None:
        resolution = Resolution(effect.change)
        return evolve(entry, status=EntryStatus.CLOSED, resolution=resolution, due_at=None, overdue=False)
    if entry.status is EntryStatus.RELEASED:
        due_at = now + entry.escalate_after
        entry = evolve(entry, status=EntryStatus.IN_REVIEW, failed_at=now, due_at=due_at, overdue=False)
    # What a reviewer has noted is worth more than a template, and anything more than one that renders nothing.
    noted = {name for line in entry.log if line.action == "note" for name in line.details}
    for name in ("state", "target_id"):
        if name in noted or not getattr(cause, name):
            cause = evolve(cause, **{name: getattr(entry, name)})
    return evolve(entry, **asdict(cause), left_behind=effect.change == "left_behind")


def escalate(entry: ReviewEntry, now: datetime) -> ReviewEntry:
    """For an entry whose `due_at` has come. However many periods were missed, it comes up once."""
    due_at = entry.due_at or now
    due_at += entry.escalate_after * ((now - due_at) // entry.escalate_after + 1)
    log = entry.log if entry.overdue else (*entry.log, LogLine(now, "overdue"))
    return evolve(entry, overdue=True, escalated=True, due_at=due_at, log=log)


def record_late_result(entry: ReviewEntry, text: str, now: datetime) -> ReviewEntry:
    line = LogLine(now, "late_result", note=text)
    return evolve(entry, late_results=(*entry.late_results, text), log=(*entry.log, line))
