"""What a handler receives, returns and raises."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, Generic, NoReturn, Protocol
from uuid import uuid4

from attrs import field, frozen
from typing_extensions import TypeVar

from wfcore.python.declarations import Raisable
from wfcore.values import BadValue, Value
from wfcore.values.details import to_details
from wfcore.values.times import Duration, as_timedelta
from wfcore_adapters.errors import InvalidInput

T_co = TypeVar("T_co", covariant=True, default=Any)


class WorkerLink(Protocol):
    def beat(self, details: Value) -> None: ...

    def is_cancelled(self) -> bool: ...

    def connection(self) -> Any: ...


class _Linked:
    """The link is no field, so that a `Step` can still be compared, pickled and returned as plain data."""

    __slots__ = ("_link",)


@frozen
class Step(_Linked):
    """Where a handler is running. `idempotency_key` is the same over all retries of the action."""

    instance_id: str
    workflow: str
    ref: str | None
    labels: Mapping[str, str]
    task: str
    attempt: int
    idempotency_key: str
    details: Any = field(default=None, kw_only=True, repr=False)
    """From the last heartbeat of an earlier attempt, or None."""

    def heartbeat(self, details: object = None) -> None:
        """Starts the timeout again. `details` show as progress, and reach the next attempt. It never waits.

        Raises `InvalidInput` for details that cannot be stored, or are larger than 64 kB.
        """
        try:
            value = to_details(details)
        except BadValue as problem:
            raise InvalidInput(str(problem)) from None
        if link := _link_of(self):
            link.beat(value)

    @property
    def cancelled(self) -> bool:
        """Whether the handler should stop: the action is withdrawn, has timed out, or is no longer this worker's."""
        link = _link_of(self)
        return link is not None and link.is_cancelled()

    @property
    def connection(self) -> Any:
        """The open transaction of a transactional call: the driver's connection, or what `transaction` yields."""
        link = _link_of(self)
        return link.connection() if link else no_connection()


def no_connection() -> NoReturn:
    raise Fail('only a call with transactional="true" has a connection', "configuration")


CURRENT_STEP: ContextVar[Callable[[], Step] | None] = ContextVar("wfcore_step", default=None)
"""The way to the `Step` of the handler that is running. Most never ask, and are spared making one."""


def current_step() -> Step:
    """Where the calling handler is running. One that a test calls directly gets a stand-in."""
    make = CURRENT_STEP.get()
    return make() if make else Step("", "", None, {}, "", 1, uuid4().hex)


def linked(step: Step, link: WorkerLink) -> Step:
    object.__setattr__(step, "_link", link)
    return step


def _link_of(step: Step) -> WorkerLink | None:
    return getattr(step, "_link", None)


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


class Fail(Raisable):
    """Fails the task. `code` defaults to the class's name; `unknown` says whether it may have taken effect.

    Without `unknown` it is a refusal, unless it is raised `from` an exception that leaves the outcome unknown.
    """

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
