"""A review entry: one failed task on a work list for people."""

from collections.abc import Collection
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal, TypeAlias

from attrs import Factory, frozen

from wfcore.effects import task_label, task_of
from wfcore.values import Variables


class EntryStatus(StrEnum):
    NEW = "new"
    IN_REVIEW = "in_review"
    CORRECTION_REQUIRED = "correction_required"
    RELEASED = "released"
    CLOSED = "closed"


EntryStatusName: TypeAlias = Literal["new", "in_review", "correction_required", "released", "closed"]


class Resolution(StrEnum):
    SUCCEEDED = "succeeded"
    CONFIRMED = "confirmed"
    DISCARDED = "discarded"
    WITHDRAWN = "withdrawn"


@frozen
class LogLine:
    """Who did what, when and why. A line without an actor is the engine's."""

    at: datetime
    action: str
    actor: str | None = None
    note: str = ""
    details: Variables = Factory(dict)


@frozen(kw_only=True)
class ReviewEntry:
    id: str
    instance_id: str
    workflow: str
    version: str
    ref: str | None = None
    task: str
    """With its item, as in `transfer[2]`."""
    item: tuple[int, ...] = ()
    error: str
    code: str
    unknown: bool = False
    """The action may have taken effect."""
    left_behind: bool = False
    """The workflow has gone on without the task, so the entry can only be closed."""
    created_at: datetime
    failed_at: datetime
    last_step: str | None = None
    state: str = ""
    target_id: str = ""
    next_step: str = ""
    owner: str | None = None
    deputy: str | None = None
    assignee: str | None = None
    status: EntryStatus = EntryStatus.NEW
    resolution: Resolution | None = None
    resent_at: datetime | None = None
    """When it was last released. That says nothing about the result."""
    late_results: tuple[str, ...] = ()
    escalate_after: timedelta
    due_at: datetime | None
    """When it next comes up as overdue, unless someone touches it."""
    overdue: bool = False
    escalated: bool = False
    """It has been overdue, so the deputy is responsible too."""
    log: tuple[LogLine, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.status is not EntryStatus.CLOSED

    @property
    def task_id(self) -> str:
        return task_of(self.task)

    @property
    def revision(self) -> int:
        """Rises with every change. A command that names it is refused if the entry has changed since."""
        return len(self.log)

    @property
    def effect_id(self) -> str:
        """The id by which the interpreter knows it."""
        return self.id[len(self.instance_id) + 1 :]

    @property
    def failed_again(self) -> bool:
        """Whether it is back from its last release."""
        line = self.last("release", "failed")
        return self.is_open and self.resent_at is not None and line is not None and line.action == "failed"

    def last(self, *actions: str) -> LogLine | None:
        return next((line for line in reversed(self.log) if line.action in actions), None)

    def is_about(self, label: str | None) -> bool:
        """Whether a task belongs to the entry's own item, or to what lies around that."""
        return task_label("", self.item).startswith((label or "").removeprefix(task_of(label or "")))

    def concerns(self, roles: Collection[str]) -> bool:
        """Whether a person with these roles is responsible. An entry without an owner is everyone's."""
        return self.owner is None or self.owner in roles or (self.escalated and self.deputy in roles)
