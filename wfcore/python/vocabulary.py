"""What a workflow's body can say besides plain Python. These give the types, and the translation gives the meaning."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from typing import Any, Generic, Literal, NoReturn, TypeAlias, TypedDict, Unpack, cast, overload

from attrs import evolve, frozen
from typing_extensions import TypeVar

from wfcore.python.declarations import Call, Duration, Run, outside

T = TypeVar("T")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
Payload = TypeVar("Payload", default=Literal[True])
Time = TypeVar("Time", datetime, date)

Work: TypeAlias = Callable[[], Awaitable[T]] | Callable[[], T]
"""A lambda, or the name of a step, a subflow or a function that is defined in the workflow."""
Deadline: TypeAlias = Duration | datetime | date
Addresses: TypeAlias = str | Sequence[str] | None


class _Caught(Exception):
    code: str
    message: str
    task: str


class Failed(_Caught):
    """What `except` takes: a step has failed, and is known to have had no effect, or is safe to repeat."""


class Unknown(_Caught):
    """What `except` takes for a step that may have taken effect."""


@frozen
class Error:
    """What a retry's `when` is asked about."""

    code: str
    message: str
    task: str
    unknown: bool


# Blocks


def retry(
    *,
    max: int,
    backoff: Duration | Sequence[Duration] | None = None,
    factor: float | None = None,
    cap: Duration | None = None,
    jitter: float | None = None,
    when: Callable[[Error], object] | None = None,
    unknown: Literal["repeat"] | None = None,
) -> AbstractContextManager[None, None]:
    """Applies to each step inside, and not to the block."""
    outside("retry")


def review(
    *,
    owner: str | None = None,
    deputy: str | None = None,
    escalate_after: Duration | None = None,
    next_step: str | None = None,
    target_id: object = None,
    state: str | None = None,
) -> AbstractContextManager[None, None]:
    """Fills in the review entries of what fails inside."""
    outside("review")


def after(
    delay: Deadline,
    remind: Work[object],
    *,
    every: Duration | None = None,
    max: int | None = None,
    zone: str | None = None,
) -> AbstractContextManager[None, None]:
    """Runs `remind` beside the block, for as long as that is live."""
    outside("after")


def restart() -> AbstractContextManager[None, None]:
    """A retry or release goes back to the block's first step, so that data is loaded afresh."""
    outside("restart")


def each(items: Iterable[T], concurrency: int = 1, *, pause_after: int = 20) -> Iterable[T]:
    """In a `for` or a comprehension: the items are independent, and one that waits for review holds up no other."""
    outside("each")


@overload
def parallel(first: Work[A], second: Work[B], /) -> tuple[A, B]: ...
@overload
def parallel(first: Work[A], second: Work[B], third: Work[C], /) -> tuple[A, B, C]: ...
@overload
def parallel(first: Work[A], second: Work[B], third: Work[C], fourth: Work[D], /) -> tuple[A, B, C, D]: ...
@overload
def parallel(*branches: Work[Any]) -> tuple[Any, ...]: ...
def parallel(*branches: Work[Any]) -> tuple[Any, ...]:
    """Runs the branches side by side, and gives their results."""
    outside("parallel")


@overload
def race(first: Work[A], second: Work[B], /) -> tuple[A | None, B | None]: ...
@overload
def race(first: Work[A], second: Work[B], third: Work[C], /) -> tuple[A | None, B | None, C | None]: ...
@overload
def race(*branches: Work[Any]) -> tuple[Any, ...]: ...
def race(*branches: Work[Any]) -> tuple[Any, ...]:
    """The first branch to finish withdraws the others, whose results are None."""
    outside("race")


def on_cancel(function: Callable[[], object]) -> None:
    """Decorates a function in the workflow's body, which runs when the instance is cancelled."""
    outside("on_cancel")


def compensate() -> None:
    """In an `except`, undoes what succeeded in its `try`. In `on_cancel`, all that succeeded."""
    outside("compensate")


def require(condition: object, message: str = "", *, code: str = "failed") -> None:
    """Fails like a step unless the condition holds. Unlike a `raise`, that waits for a reviewer's correction."""
    outside("require")


def stop() -> NoReturn:
    """Ends the instance as `stopped`."""
    outside("stop")


# Actions


def action(
    call: T,
    *,
    name: str | None = None,
    timeout: Duration | None = None,
    idempotent: bool | None = None,
    queue: str | None = None,
    queue_key: object = None,
    sensitive: bool | None = None,
    expect: Callable[[T], object] | None = None,
    undo: Callable[[T], object] | None = None,
    verify: Work[T | None] | None = None,
    found: Callable[[T], object] | None = None,
) -> T:
    """Options for this one call of a step, a webhook, a mail or another workflow."""
    outside("action")


@frozen
class Secret:
    """A header's value: the host's setting of that name, after `prefix` and a space."""

    setting: str
    prefix: str = ""


@frozen
class Reply:
    status: int
    headers: Mapping[str, str]
    response: Any


def webhook(
    url: str,
    *,
    base: str | None = None,
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "POST",
    headers: Mapping[str, str | Secret] | None = None,
    fields: Mapping[str, object] | None = None,
    body: object = None,
    accept: Sequence[int] = (),
    sign: str | None = None,
) -> Reply:
    outside("webhook")


@frozen
class Sent:
    message_id: str
    refused: list[str]


def email(
    *,
    to: Addresses = None,
    cc: Addresses = None,
    bcc: Addresses = None,
    sender: str | None = None,
    reply_to: Addresses = None,
    subject: str | None = None,
    body: str | None = None,
    html: str | None = None,
    attachments: Mapping[str, Work[bytes | str]] | None = None,
) -> Sent:
    outside("email")


def start(call: Call[T], *, ref: str | None = None) -> Run[T]:
    """Starts an independent instance."""
    outside("start")


def child(call: Call[T], *, ref: str | None = None) -> T:
    """Starts an instance, and waits for its result."""
    outside("child")


# Waiting


def sleep(duration: Duration, *, zone: str | None = None, name: str | None = None) -> None:
    outside("sleep")


def sleep_until(time: datetime | date, *, zone: str | None = None, name: str | None = None) -> None:
    outside("sleep_until")


class WaitOptions(TypedDict, total=False):
    zone: str
    name: str
    sensitive: bool
    on_close: Callable[..., object]
    """A step, or a `functools.partial` of one with keywords."""


@frozen(init=False)
class Signal(Generic[Payload]):
    """Without a type, its payload is True. A `*` in the name stands for what `signal[part]` puts there."""

    name: str
    type: Any

    def __init__(self, name: str, type: type[Payload] | None = None) -> None:
        cast(Any, self).__attrs_init__(name, type)

    def __getitem__(self, part: object) -> "Signal[Payload]":
        return evolve(self, name=self.name.replace("*", str(part)))

    @overload
    def wait(
        self, *, key: object = None, timeout: Deadline, **options: Unpack[WaitOptions]
    ) -> Payload | None: ...
    @overload
    def wait(self, *, key: object = None, **options: Unpack[WaitOptions]) -> Payload: ...
    def wait(
        self, *, key: object = None, timeout: Deadline | None = None, **options: Unpack[WaitOptions]
    ) -> Any:
        """The payload, or None once the timeout has run out."""
        outside("Signal.wait")


@frozen
class Answer(Generic[T]):
    outcome: str
    data: T
    actor: str | None


class AskOptions(WaitOptions, total=False):
    description: str
    outcomes: Sequence[str]
    role: str
    assignee: str
    exclude: str | Sequence[str | None] | None


@overload
def ask(
    title: str, form: type[T], *, timeout: Deadline, **options: Unpack[AskOptions]
) -> Answer[T] | None: ...
@overload
def ask(title: str, form: type[T], **options: Unpack[AskOptions]) -> Answer[T]: ...
@overload
def ask(title: str, *, timeout: Deadline, **options: Unpack[AskOptions]) -> Answer[object] | None: ...
@overload
def ask(title: str, **options: Unpack[AskOptions]) -> Answer[object]: ...
def ask(
    title: str, form: type | None = None, *, timeout: Deadline | None = None, **options: Unpack[AskOptions]
) -> Any:
    """A human task. `form` is a record, whose fields the person fills in."""
    outside("ask")


# Time


def now() -> datetime:
    outside("now")


def scheduled_at() -> datetime:
    """The time that a timer's run stands for."""
    outside("scheduled_at")


def plus(time: Time, duration: Duration, zone: str = "UTC") -> Time:
    """By the calendar of the zone, so the duration may have months."""
    outside("plus")


def minus(time: Time, duration: Duration, zone: str = "UTC") -> Time:
    outside("minus")


def plus_business_days(
    time: Time,
    days: int,
    zone: str = "UTC",
    holidays: Sequence[date] = (),
    weekend: Sequence[str] = ("Sat", "Sun"),
) -> Time:
    outside("plus_business_days")


def at_time(day: datetime | date, time_of_day: str, zone: str = "UTC") -> datetime:
    outside("at_time")


def strftime(time: datetime | date, format: str, zone: str = "UTC") -> str:
    outside("strftime")
