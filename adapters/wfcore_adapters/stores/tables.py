"""Everything that the engine keeps in a store. Times are microseconds since 1970; a `body` is JSON."""

from typing import Literal, NamedTuple, TypeAlias

from wfcore_adapters.stores.port import AnyTable, Table


class DefinitionRow(NamedTuple):
    version: str
    workflow: str
    source: str  # The file's bytes in base64, since it declares its own encoding.


class WorkflowRow(NamedTuple):
    """The version that new instances start with."""

    id: str
    version: str
    deployed_at: int


class InstanceRow(NamedTuple):
    id: str
    workflow: str
    version: str
    ref: str | None
    status: str
    wake_at: int | None
    created_at: int
    updated_at: int
    revision: int  # Counts the writes, so that a decoded state can be reused while it is current.
    origin: str  # Who started it, and its labels.
    head: str  # The state; if that is large, only what changes with every step.
    end_hour: int | None = None  # In hours since 1970, once it has finished.


class PartRow(NamedTuple):
    """A piece of a large state. One that was removed stays with an empty body, so that readers learn of it."""

    instance_id: str
    name: str
    revision: int
    body: str


class HistoryRow(NamedTuple):
    """The records that one commit added."""

    instance_id: str
    revision: int
    body: str


class StartKeyRow(NamedTuple):
    """Makes a start happen once: per workflow and `ref`, or per idempotency key. Likewise a signal with an id."""

    key: str
    instance_id: str


class LabelRow(NamedTuple):
    label: str
    instance_id: str


class JobRow(NamedTuple):
    """An action or notice to perform. It either waits in a `lane` or is held by a `worker`.

    The actions of one branch follow each other in one `slot`, so that carrying on changes no index.
    """

    instance_id: str
    slot: str
    lane: str | None
    ready_at: int
    worker: str | None
    queue: str | None
    body: str
    id: str
    queue_key: str | None = None  # Its fingerprint.
    line: str | None = None  # While it waits with a key: the digest of its lane and that key.

    @property
    def key(self) -> tuple[str, str]:
        """What the engine knows it by."""
        return self.instance_id, self.id


class WorkerRow(NamedTuple):
    id: str
    seen_at: int
    expires_at: int
    round: int  # Tells a worker whether a commit happened whose answer it lost.
    kind: str


class QueueRow(NamedTuple):
    name: str
    body: str


class QueueKeyRow(NamedTuple):
    """The pauses and recent starts of one key of a queue, for as long as it has any."""

    id: str
    queue: str
    queue_key: str
    expires_at: int | None
    body: str


class TicketRow(NamedTuple):
    """A key's place in a lane. A line with jobs has at least one, unless its key is paused."""

    line: str
    position: str  # Sorts by whose turn comes first.
    lane: str
    queue_key: str
    opens_at: int  # 0 unless a rate or a `Retry-After` holds the key back.


class EntryRow(NamedTuple):
    """A review entry. The columns after `status` repeat what lists filter by, and are None once it closes."""

    id: str
    instance_id: str
    task: str
    status: str
    position: str  # Sorts oldest first.
    open_position: str | None
    disturbance: str | None
    owner: str | None
    deputy: str | None  # Only while it is overdue.
    assignee: str | None
    overdue: int | None
    due_at: int | None
    body: str


class HumanTaskRow(NamedTuple):
    """An open human task."""

    id: str
    instance_id: str
    role: str
    position: str
    body: str
    assignee: str | None = None


class ListenerRow(NamedTuple):
    """A wait that can take a message. A `topic` is the digest of a name and a key."""

    instance_id: str
    id: str
    topic: str
    position: str  # Sorts oldest first.
    unmatched: str | None  # Its position, until a worker has looked for its messages.
    since: int
    due_at: int | None
    refused: str  # The positions of the messages that did not fit, with spaces between them.


class MessageRow(NamedTuple):
    """A published message. Once taken, it has no topic and no body, and stays for the sake of its id."""

    id: str
    topic: str | None
    position: str  # Sorts oldest first.
    unmatched: str | None  # Its position, until a worker has looked for its wait.
    fate: str | None  # From then on, `kept` or `taken`.
    published_at: int
    expires_at: int
    body: str


class TimerRow(NamedTuple):
    workflow: str
    due_at: int | None
    body: str


class SubscriptionRow(NamedTuple):
    """A kind of notice that some process of the host wants."""

    kind: str


class DeadLetterRow(NamedTuple):
    id: str
    instance_id: str
    created_at: int
    body: str


InstanceColumn: TypeAlias = Literal[
    "id", "workflow", "version", "ref", "status", "wake_at", "created_at", "updated_at", "revision", "origin", "head",
    "end_hour",
]  # fmt: skip
JobColumn: TypeAlias = Literal[
    "instance_id", "slot", "lane", "ready_at", "worker", "queue", "body", "id", "queue_key", "line"
]
EntryColumn: TypeAlias = Literal[
    "id", "instance_id", "task", "status", "position", "open_position", "disturbance", "owner", "deputy",
    "assignee", "overdue", "due_at", "body",
]  # fmt: skip
HumanTaskColumn: TypeAlias = Literal["id", "instance_id", "role", "position", "body", "assignee"]
ListenerColumn: TypeAlias = Literal[
    "instance_id", "id", "topic", "position", "unmatched", "since", "due_at", "refused"
]
MessageColumn: TypeAlias = Literal[
    "id", "topic", "position", "unmatched", "fate", "published_at", "expires_at", "body"
]

DEFINITIONS: Table[DefinitionRow, Literal["version", "workflow", "source"]] = Table(
    "definitions", DefinitionRow, ("version",)
)
WORKFLOWS: Table[WorkflowRow, Literal["id", "version", "deployed_at"]] = Table(
    "workflows", WorkflowRow, ("id",)
)
INSTANCES: Table[InstanceRow, InstanceColumn] = Table(
    "instances",
    InstanceRow,
    ("id",),
    (
        ("wake_at",),
        ("ref", "id"),
        ("status", "id"),
        ("workflow", "id"),
        ("workflow", "status", "id"),
        ("end_hour", "status"),
    ),
)
PARTS: Table[PartRow, Literal["instance_id", "name", "revision", "body"]] = Table(
    "parts", PartRow, ("instance_id", "name"), (("instance_id", "revision"),)
)
HISTORY: Table[HistoryRow, Literal["instance_id", "revision", "body"]] = Table(
    "history", HistoryRow, ("instance_id", "revision")
)
START_KEYS: Table[StartKeyRow, Literal["key", "instance_id"]] = Table(
    "start_keys", StartKeyRow, ("key",), (("instance_id",),)
)
LABELS: Table[LabelRow, Literal["label", "instance_id"]] = Table(
    "labels", LabelRow, ("label", "instance_id"), (("instance_id",),)
)
JOBS: Table[JobRow, JobColumn] = Table(
    "jobs", JobRow, ("instance_id", "slot"), (("lane", "ready_at"), ("worker", "queue"), ("line", "ready_at"))
)
WORKERS: Table[WorkerRow, Literal["id", "seen_at", "expires_at", "round", "kind"]] = Table(
    "workers", WorkerRow, ("id",)
)
QUEUES: Table[QueueRow, Literal["name", "body"]] = Table("queues", QueueRow, ("name",))
QUEUE_KEYS: Table[QueueKeyRow, Literal["id", "queue", "queue_key", "expires_at", "body"]] = Table(
    "queue_keys", QueueKeyRow, ("id",), (("queue", "expires_at"),)
)
TICKETS: Table[TicketRow, Literal["line", "position", "lane", "queue_key", "opens_at"]] = Table(
    "tickets", TicketRow, ("line", "position"), (("lane", "position"),)
)
ENTRIES: Table[EntryRow, EntryColumn] = Table(
    "entries",
    EntryRow,
    ("id",),
    (
        ("instance_id", "task"),
        ("position",),
        ("status", "position"),
        ("open_position",),
        ("disturbance", "position"),
        ("owner", "position"),
        ("deputy", "position"),
        ("assignee", "position"),
        ("overdue", "position"),
        ("due_at",),
    ),
)
HUMAN_TASKS: Table[HumanTaskRow, HumanTaskColumn] = Table(
    "human_tasks",
    HumanTaskRow,
    ("id",),
    (("instance_id",), ("position",), ("assignee", "position"), ("role", "position")),
)
LISTENERS: Table[ListenerRow, ListenerColumn] = Table(
    "listeners", ListenerRow, ("instance_id", "id"), (("topic", "position"), ("unmatched",))
)
MESSAGES: Table[MessageRow, MessageColumn] = Table(
    "messages", MessageRow, ("id",), (("fate", "position"), ("topic", "position"), ("unmatched",))
)
TIMERS: Table[TimerRow, Literal["workflow", "due_at", "body"]] = Table("timers", TimerRow, ("workflow",))
SUBSCRIPTIONS: Table[SubscriptionRow, Literal["kind"]] = Table("subscriptions", SubscriptionRow, ("kind",))
DEAD_LETTERS: Table[DeadLetterRow, Literal["id", "instance_id", "created_at", "body"]] = Table(
    "dead_letters", DeadLetterRow, ("id",), (("instance_id",),)
)

TABLES: tuple[AnyTable, ...] = (
    DEFINITIONS, WORKFLOWS, INSTANCES, PARTS, HISTORY, START_KEYS, LABELS, JOBS, WORKERS, QUEUES, ENTRIES,
    HUMAN_TASKS, LISTENERS, MESSAGES, TIMERS, SUBSCRIPTIONS, DEAD_LETTERS, QUEUE_KEYS, TICKETS,
)  # fmt: skip
