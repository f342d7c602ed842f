"""What the interpreter asks its host to do. An `id` is unique within its instance."""

from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from attrs import Factory, field, frozen

from wfcore.state import Status
from wfcore.values import Value, Variables
from wfcore.values.fields import Field

WAIT_FOR_TRANSACTION = timedelta(minutes=5)
"""A host times a transactional handler itself, once the transaction is open. The core allows it this much more."""


def task_label(task: str, item: tuple[int, ...]) -> str:
    """`send` outside a `for_each`, `send[2]` in its third item, `send[2][0]` in a nested one."""
    return task + "".join([f"[{index}]" for index in item]) if item else task


def task_of(label: str) -> str:
    """`send` for `send[2]`."""
    return label.partition("[")[0]


@frozen
class _Attempt:
    """One attempt of an action. Its outcome comes back as an event with the same `id`."""

    id: str
    task: str
    item: tuple[int, ...]
    attempt: int
    idempotency_key: str
    timeout: timedelta
    queue: str | None
    queue_key: str | None = field(default=None, kw_only=True)
    """The queue's limits apply to each key apart. A sensitive one comes as its fingerprint."""
    after_loss: bool = field(default=False, kw_only=True)
    """A worker died during the last attempt, perhaps of it. So it should not run beside unsafe work."""
    safe: bool = field(default=False, kw_only=True)
    """Whether it is idempotent, so that losing it costs nobody a review."""
    details: Value = field(default=None, kw_only=True, repr=False)
    """From the last heartbeat of an earlier attempt. They are no part of the request."""

    @property
    def label(self) -> str:
        return task_label(self.task, self.item)


@frozen
class CallHandler(_Attempt):
    """`offered` holds further arguments, for an `on_close` handler that names them."""

    handler: str
    params: Variables
    offered: Variables = Factory(dict)
    whole: bool = field(default=False, kw_only=True)
    """Its task has `into`, so the result is one output even if it is an object."""
    transactional: bool = field(default=False, kw_only=True)
    """Its writes must commit with the step that takes its success, and otherwise be rolled back."""


@frozen
class Header:
    """With `secret`, the host's setting of that name follows `value`, after a space if there is one."""

    name: str
    value: str
    secret: str | None = None


@frozen
class CallWebhook(_Attempt):
    """`base` and `sign` name settings of the host; with `base`, `url` is what follows it.

    `guarded` says that a value from the context supplied the scheme or the host.
    """

    method: str
    base: str | None
    url: str
    guarded: bool
    headers: tuple[Header, ...]
    body: str | None
    sign: str | None
    accept: tuple[int, ...]


@frozen
class Attachment:
    """A file that `handler` makes from `params` when the mail is sent."""

    name: str
    handler: str
    params: Variables


@frozen
class SendMail(_Attempt):
    """Each address is one mailbox: `ann@example.org` or `Ann <ann@example.org>`."""

    sender: str | None
    to: tuple[str, ...]
    cc: tuple[str, ...]
    bcc: tuple[str, ...]
    reply_to: tuple[str, ...]
    subject: str
    body: str | None
    html: str | None
    attachments: tuple[Attachment, ...]


@frozen
class StartWorkflow(_Attempt):
    """With `wait`, it is asked for again after each `Wake`, until `child_outcome` finds the child finished."""

    workflow: str
    ref: str | None
    params: Variables
    wait: bool = field(default=False, kw_only=True)
    child: str | None = field(default=None, kw_only=True)
    """The instance that an earlier attempt under this key has started."""
    cancel: str | None = field(default=None, kw_only=True)
    """Why the child is to be cancelled. If there is none, none may be started under this key any more."""
    sensitive: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    """Texts within the params that the new instance must mask too. Pass them to `start`."""


@frozen
class DropAction:
    """The action is no longer wanted or awaited. If no worker has begun it, none may."""

    id: str


@frozen
class ScheduleResume:
    """Call `step` again at this time. It replaces any earlier plan; an early call is harmless."""

    resume_at: datetime


@frozen
class OpenHumanTask:
    id: str
    task: str
    role: str | None
    title: str
    description: str
    outcomes: tuple[str, ...]
    fields: tuple[Field, ...]
    due_at: datetime | None
    assignee: str | None = None
    excluded: tuple[str, ...] = ()


@frozen
class AssignHumanTask:
    """The task was claimed or delegated or, where `assignee` is None, given back."""

    id: str
    assignee: str | None


@frozen
class ReopenHumanTask:
    """The `on_close` handler turned a completion down. Show `message`; the task is still open."""

    id: str
    message: str


@frozen
class CloseHumanTask:
    id: str


@frozen
class Listen:
    """A wait takes one message of this name and key, published by `due_at`. The key is in clear."""

    id: str
    name: str
    key: str = field(repr=False)
    since: datetime
    due_at: datetime | None


@frozen
class StopListening:
    id: str


@frozen
class Cause:
    """Why a task needs a person, and where the business case stands."""

    error: str
    code: str
    unknown: bool
    last_step: str | None
    state: str
    target_id: str
    next_step: str


@frozen
class CreateReviewEntry:
    """With `left_behind`, the workflow has gone on without the task."""

    id: str
    task: str
    item: tuple[int, ...]
    cause: Cause
    owner: str | None
    deputy: str | None
    escalate_after: timedelta
    left_behind: bool


@frozen
class UpdateReviewEntry:
    """What became of an entry's task. `failed` and `left_behind` come with the latest `cause`."""

    id: str
    change: Literal["failed", "succeeded", "accepted", "withdrawn", "left_behind"]
    cause: Cause | None = None


@frozen
class InstanceFinished:
    status: Status
    result: Value


Action: TypeAlias = CallHandler | CallWebhook | SendMail | StartWorkflow
Effect: TypeAlias = (
    Action
    | DropAction
    | ScheduleResume
    | Listen
    | StopListening
    | OpenHumanTask
    | AssignHumanTask
    | ReopenHumanTask
    | CloseHumanTask
    | CreateReviewEntry
    | UpdateReviewEntry
    | InstanceFinished
)


def is_transactional(work: object) -> bool:
    return type(work) is CallHandler and work.transactional
