"""The statuses that users see."""

from enum import StrEnum


class Status(StrEnum):
    ACTIVE = "active"
    ACTIVE_WITH_ERRORS = "active_with_errors"
    COMPLETED = "completed"
    STOPPED = "stopped"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return not self.startswith("active")


class TaskStatus(StrEnum):
    EXECUTING = "executing"
    WAITING = "waiting"
    OPEN = "open"
    ERROR = "error"
