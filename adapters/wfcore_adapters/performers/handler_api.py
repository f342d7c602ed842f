"""What a handler receives, returns and raises."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Generic

from attrs import frozen
from typing_extensions import TypeVar

from wfcore.values.times import Duration, as_timedelta

T_co = TypeVar("T_co", covariant=True, default=Any)


@frozen
class Step:
    """Where a handler is running. `idempotency_key` is the same over all retries of the action."""

    instance_id: str
    workflow: str
    ref: str | None
    labels: Mapping[str, str]
    task: str
    attempt: int
    idempotency_key: str


@frozen
class Done(Generic[T_co]):
    """A handler's result together with a message for the history."""

    outputs: T_co = None  # type: ignore[assignment]
    message: str = ""


class Postpone(Exception):
    """Not finished yet: the handler runs again `after` this long. No error is logged, no retry spent."""

    after = timedelta(seconds=60)

    def __init__(self, message: str = "", after: Duration | None = None) -> None:
        super().__init__(message)
        if after is not None:
            self.after = delay(after)


class Fail(Exception):
    """Fails the task. `code` defaults to the class's name; `unknown` says whether it may have taken effect.

    Without `unknown` it is a refusal, unless it is raised `from` an exception that leaves the outcome unknown.
    """

    code: str | None = None
    retry_after: timedelta | None = None
    unknown: bool | None = None

    def __init__(
        self,
        message: str = "",
        code: str | int | None = None,
        retry_after: Duration | None = None,
        unknown: bool | None = None,
    ) -> None:
        super().__init__(message)
        if code is not None:
            self.code = str(code)
        if retry_after is not None:
            self.retry_after = delay(retry_after)
        if unknown is not None:
            self.unknown = unknown


def delay(written: Duration) -> timedelta:
    # `due - now` turns negative once the time has come, and then means "at once".
    if isinstance(written, timedelta):
        written = max(written, timedelta())
    return as_timedelta(written)
