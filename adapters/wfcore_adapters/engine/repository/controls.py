"""What steers an installation: definitions, timers, queues, subscriptions and dead letters."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from attrs import frozen

from wfcore import Definition, KeptOutcome
from wfcore.codec import dump_record
from wfcore.scheduling import QueueState, Schedule
from wfcore.values.times import Micros, to_datetime, to_micros
from wfcore_adapters.engine.repository.base import Queries, digest, readable
from wfcore_adapters.stores.port import Is, Lock
from wfcore_adapters.stores.tables import (
    DEAD_LETTERS,
    DEFINITIONS,
    QUEUE_KEYS,
    QUEUES,
    SUBSCRIPTIONS,
    TIMERS,
    WORKFLOWS,
    DeadLetterRow,
    DefinitionRow,
    QueueKeyRow,
    QueueRow,
    SubscriptionRow,
    TimerRow,
    WorkflowRow,
)

DAMAGED_QUEUE = QueueState(paused=True)
"""Stands for a queue that cannot be read. It is paused, since its limits are unknown."""
_MOST_KEYS_FORGOTTEN = 64  # Beyond as many as are written.


@frozen(kw_only=True)
class DeadLetter:
    """An instance that cannot be read or stepped, or with `job`, a notice that cannot be delivered.

    That of a damaged timer or queue has the id `timer:NAME` or `queue:NAME`, and no instance.
    """

    id: str
    instance_id: str
    reason: str
    created_at: datetime
    job: str | None = None
    outcomes: tuple[KeptOutcome, ...] = ()
    workflow: str | None = None
    ref: str | None = None


class ControlQueries(Queries):
    # Definitions

    def stored_source(self, version: str) -> str | None:
        """In base64."""
        return row.source if (row := self._in(DEFINITIONS).one(version)) else None

    def has_definition(self, version: str) -> bool:
        return bool(self._in(DEFINITIONS).count(Is("version", "=", version)))

    def newest_version(self, workflow: str) -> str | None:
        return row.version if (row := self._in(WORKFLOWS).one(workflow)) else None

    def time_as_newest(self, workflow: str, version: str, now: Micros) -> Micros | None:
        """None if another version is the newest."""
        row = self._in(WORKFLOWS).one(workflow)
        return now - row.deployed_at if row and row.version == version else None

    def workflows(self, limit: int | None = None) -> list[str]:
        return [row.id for row in self._in(WORKFLOWS).find(order="id", limit=limit)]

    def has_intact(self, definition: Definition) -> bool:
        return self._in(DEFINITIONS).one(definition.version) == _definition_row(definition)

    def put_definition(self, definition: Definition) -> None:
        self._in(DEFINITIONS).put([_definition_row(definition)])

    def make_newest(self, definition: Definition, now: Micros) -> None:
        self._in(WORKFLOWS).put([WorkflowRow(definition.id, definition.version, now)])

    def retire(self, workflow: str) -> None:
        """Its versions stay, for their instances, and so that an engine's file does not bring it back."""
        self._in(WORKFLOWS).delete("id", [workflow])
        self.remove_timer(workflow)

    # Timers. A damaged one is None, and does not fire, since a run may be under way.

    def timers(self) -> dict[str, Schedule | None]:
        return _schedules(self._in(TIMERS).find(order="workflow"))

    def timer(self, workflow: str) -> Schedule | None:
        return readable(row.body, Schedule) if (row := self._in(TIMERS).one(workflow)) else None

    def lock_timer(self, workflow: str) -> dict[str, Schedule | None]:
        """Empty if the workflow has none."""
        return _schedules(filter(None, [self._in(TIMERS).one(workflow, Lock.WAIT)]))

    def due_timers(self, now: Micros, lock: Lock) -> dict[str, Schedule | None]:
        return _schedules(self._in(TIMERS).find(Is("due_at", "<=", now), order="due_at", lock=lock))

    def next_timer_after(self, now: Micros) -> Micros | None:
        return self._in(TIMERS).earliest("due_at", now)

    def put_timer(self, workflow: str, schedule: Schedule) -> None:
        due_at = to_micros(schedule.due_at) if schedule.due_at else None
        self._in(TIMERS).put([TimerRow(workflow, due_at, dump_record(schedule))])

    def remove_timer(self, workflow: str) -> None:
        self._in(TIMERS).delete("workflow", [workflow])

    # Queues. A host's open transaction can hold one's lock, so workers never wait for it.

    def queues(self) -> dict[str, QueueState]:
        return {row.name: _queue_in(row) for row in self._in(QUEUES).find()}

    def queue(self, name: str, lock: Lock = Lock.NONE) -> QueueState | None:
        return _queue_in(row) if (row := self._in(QUEUES).one(name, lock)) else None

    def add_queue(self, name: str) -> None:
        self._tx.add(QUEUES, QueueRow(name, dump_record(QueueState())))

    def lock_queue(self, name: str) -> QueueState:
        while (queue := self.queue(name, Lock.WAIT)) is None:
            self.add_queue(name)
        return queue

    def lock_queue_if_free(self, name: str) -> QueueState | None:
        return self.queue(name, Lock.SKIP) or (None if self.queue(name) else self.lock_queue(name))

    def put_queue(self, name: str, queue: QueueState) -> None:
        self._in(QUEUES).put([QueueRow(name, dump_record(queue))])

    # The keys of a queue, by their fingerprints. Its lock guards them.

    def queue_keys(self, name: str, keys: Iterable[str] | None = None) -> dict[str, QueueState]:
        """Those that have a state; with `keys`, only of these."""
        if keys is None:
            rows = self._in(QUEUE_KEYS).find(Is("queue", "=", name))
        else:
            rows = self._tx.get(QUEUE_KEYS, [digest(name, key) for key in keys])
        return {row.queue_key: _queue_in(row) for row in rows}

    def put_queue_keys(self, name: str, states: Mapping[str, QueueState], now: Micros) -> None:
        """Also forgets keys whose states no longer matter, faster than new ones can come."""
        table = self._in(QUEUE_KEYS)
        table.put(
            [
                QueueKeyRow(digest(name, key), name, key, state.matters_until(), dump_record(state))
                for key, state in states.items()
            ]
        )
        most = len(states) + _MOST_KEYS_FORGOTTEN
        old = table.find(Is("queue", "=", name), Is("expires_at", "<=", now), order="expires_at", limit=most)
        table.delete("id", [row.id for row in old])

    # Subscriptions

    def subscriptions(self) -> set[str]:
        return {row.kind for row in self._in(SUBSCRIPTIONS).find()}

    def subscribe(self, kinds: Iterable[str]) -> None:
        self._in(SUBSCRIPTIONS).put([SubscriptionRow(kind) for kind in sorted(kinds)])

    def unsubscribe(self, kind: str) -> None:
        self._in(SUBSCRIPTIONS).delete("kind", [kind])

    # Dead letters

    def letter(self, letter_id: str, lock: Lock = Lock.NONE) -> DeadLetter | None:
        return _letter_in(row) if (row := self._in(DEAD_LETTERS).one(letter_id, lock)) else None

    def letters(self, limit: int | None) -> list[DeadLetter]:
        return [_letter_in(row) for row in self._in(DEAD_LETTERS).find(order="id", limit=limit)]

    def count_letters(self) -> int:
        return sum(self._in(DEAD_LETTERS).count().values())

    def instances_with_letters(self, ids: Sequence[str]) -> set[str]:
        return {row.instance_id for row in self._in(DEAD_LETTERS).find(Is("instance_id", "in", ids))}

    def put_letter(self, letter: DeadLetter) -> None:
        self._in(DEAD_LETTERS).put(
            [DeadLetterRow(letter.id, letter.instance_id, to_micros(letter.created_at), dump_record(letter))],
        )

    def remove_letter(self, letter_id: str) -> None:
        self._in(DEAD_LETTERS).delete("id", [letter_id])


def _definition_row(definition: Definition) -> DefinitionRow:
    return DefinitionRow(definition.version, definition.id, b64encode(definition.source).decode())


def _schedules(rows: Iterable[TimerRow]) -> dict[str, Schedule | None]:
    return {row.workflow: readable(row.body, Schedule) for row in rows}


def _queue_in(row: QueueRow | QueueKeyRow) -> QueueState:
    return readable(row.body, QueueState) or DAMAGED_QUEUE


def _letter_in(row: DeadLetterRow) -> DeadLetter:
    return readable(row.body, DeadLetter) or DeadLetter(
        id=row.id,
        instance_id=row.instance_id,
        reason="its dead letter is damaged too, so the first cause and any kept outcomes are unknown",
        created_at=to_datetime(row.created_at),
        job=row.id.partition(".")[2] or None,
    )
