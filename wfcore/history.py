"""The lines of an instance's history."""

from datetime import datetime
from enum import StrEnum

from attrs import frozen


class Kind(StrEnum):
    INSTANCE_STARTED = "instance_started"
    INSTANCE_FINISHED = "instance_finished"
    ENTERED = "entered"  # A task that holds others.
    LEFT = "left"
    STARTED = "started"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    POSTPONED = "postponed"
    RETRY_PLANNED = "retry_planned"
    CAUGHT = "caught"
    WITHDRAWN = "withdrawn"
    LATE_RESULT = "late_result"
    SIGNAL = "signal"
    COMPLETION = "completion"
    ASSIGNMENT = "assignment"
    CANCEL = "cancel"
    REVIEW = "review"
    MIGRATED = "migrated"
    NOTE = "note"
    WARNING = "warning"


STANDARD_MESSAGES = {kind: kind.replace("_", " ").capitalize() for kind in Kind} | {
    Kind.POSTPONED: "Not finished yet",
    Kind.CANCEL: "Cancellation requested",
}
TIMED_OUT = "Nothing came before the timeout"


@frozen
class Record:
    """`task` has its item, as in `send[2]`. `attempt` counts from 1; `code` is an error's."""

    at: datetime
    kind: Kind
    message: str
    task: str | None = None
    attempt: int | None = None
    actor: str | None = None
    code: str | None = None

    @property
    def is_timeout(self) -> bool:
        """Whether a wait or a human task has run out of time."""
        return self.kind in (Kind.NOTE, Kind.FAILED) and self.message == TIMED_OUT

    @property
    def is_routine(self) -> bool:
        """Whether it only says that a block began or ended, which timelines leave out."""
        return self.kind in (Kind.ENTERED, Kind.LEFT) and self.message == STANDARD_MESSAGES[self.kind]
