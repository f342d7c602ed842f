"""Published messages, and the waits that listen for them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeVar

from attrs import frozen

from wfcore import Listen
from wfcore.codec import dump_record
from wfcore.hosting import Listener, Publication, listener_for
from wfcore.values import Value
from wfcore.values.times import Micros
from wfcore_adapters.engine.repository.base import Queries, Rows, digest, readable
from wfcore_adapters.stores.port import Delete, Is, Lock
from wfcore_adapters.stores.tables import (
    INSTANCES,
    LISTENERS,
    MESSAGES,
    ListenerRow,
    MessageColumn,
    MessageRow,
)

Row = TypeVar("Row", ListenerRow, MessageRow)

_KEPT, _TAKEN = "kept", "taken"
_FIRST_PAGE, _LARGEST_PAGE = 4, 512


@frozen
class Content:
    name: str
    key: str
    payload: Value = None
    id: str | None = None
    actor: str | None = None


@frozen
class StoredMessage(Publication):
    id: str


def content_of(row: MessageRow) -> Content | None:
    return readable(row.body, Content)


def topic_of(about: Listen | Content) -> str:
    return digest(about.name, about.key)


def listener_row(instance_id: str, wait: Listen) -> ListenerRow:
    own = listener_for(instance_id, wait)
    position = f"{own.since:015x}{instance_id}{int(wait.id.partition('.')[2]):09x}"
    return ListenerRow(instance_id, wait.id, topic_of(wait), position, position, own.since, own.due_at, "")


def listener_in(row: ListenerRow) -> Listener:
    return Listener(row.instance_id, row.id, row.since, row.due_at, tuple(row.refused.split()))


def _oldest_first(rows: Rows[Row, Any], *where: Is[Any]) -> Iterator[Row]:
    """For as long as the caller reads on."""
    after, size = "", _FIRST_PAGE
    while True:
        yield from (page := rows.find(*where, Is("position", ">", after), order="position", limit=size))
        if len(page) < size:
            return
        after, size = page[-1].position, min(4 * size, _LARGEST_PAGE)


def _expired(fate: str, before: Micros) -> list[Is[MessageColumn]]:
    return [Is("fate", "=", fate), Is("position", "<", f"{before:015x}"), Is("expires_at", "<", before)]


class MessageQueries(Queries):
    def add_message(self, content: Content, now: Micros, keep: Micros, unique: str) -> bool:
        """Whether it is new. `unique` rises from one call to the next."""
        position, messages = f"{now:015x}{unique}", self._in(MESSAGES)
        key = position if content.id is None else digest(content.name, content.id)
        row = MessageRow(
            key, topic_of(content), position, position, None, now, now + keep, dump_record(content)
        )
        while True:
            # A repeat only reads, so it neither waits for whoever is taking the message nor holds them up.
            earlier = None if content.id is None else messages.one(key)
            if earlier and earlier.expires_at < now:
                earlier = messages.one(key, Lock.WAIT)
            if earlier and earlier.expires_at >= now:
                return False
            if earlier:  # Only its id is given up.
                messages.put([row, earlier._replace(id=earlier.position)] if earlier.topic else [row])
                return True
            if self._tx.add(MESSAGES, row):
                return True

    # Matching

    def has_unmatched(self) -> bool:
        return bool(self.unmatched_messages("", 1) or self.unmatched_listeners("", 1))

    def unmatched_messages(self, after: str, limit: int) -> list[MessageRow]:
        return self._in(MESSAGES).find(Is("unmatched", ">", after), order="unmatched", limit=limit)

    def unmatched_listeners(self, after: str, limit: int) -> list[ListenerRow]:
        return self._in(LISTENERS).find(Is("unmatched", ">", after), order="unmatched", limit=limit)

    def topics_with_messages(self, topics: Collection[str]) -> list[str]:
        return sorted(
            str(topic) for (topic,) in self._in(MESSAGES).count(Is("topic", "in", topics), by=["topic"])
        )

    def messages_on(self, topic: str) -> Iterator[StoredMessage]:
        """Those that no wait has taken, oldest first."""
        for row in _oldest_first(self._in(MESSAGES), Is("topic", "=", topic)):
            yield StoredMessage(row.position, row.published_at, row.expires_at, row.id)

    def listeners_on(self, topic: str) -> Iterator[ListenerRow]:
        """Oldest first."""
        return _oldest_first(self._in(LISTENERS), Is("topic", "=", topic))

    def listener(self, instance_id: str, wait_id: str) -> ListenerRow | None:
        return next(
            iter(self._in(LISTENERS).find(Is("instance_id", "=", instance_id), Is("id", "=", wait_id))), None
        )

    def lock_untaken(self, messages: Sequence[StoredMessage | MessageRow], lock: Lock) -> list[MessageRow]:
        """Those that are still there to be taken and, under `Lock.SKIP`, free."""
        positions = {each.position for each in messages}
        rows = self._tx.get(MESSAGES, [each.id for each in messages], lock)
        return [row for row in rows if row.topic and row.position in positions]

    def take_message(self, row: MessageRow) -> None:
        self._in(MESSAGES).update(("topic", "unmatched", "fate", "body"), [(row.id, None, None, _TAKEN, "")])

    def keep_messages(self, rows: Sequence[MessageRow]) -> int:
        """Marks those as matched that are free and untaken, and returns how many."""
        locked = self.lock_untaken(rows, Lock.SKIP)
        self._in(MESSAGES).update(("unmatched", "fate"), [(row.id, None, _KEPT) for row in locked])
        return len(locked)

    def keep_listeners(self, rows: Sequence[ListenerRow]) -> int:
        """Marks those as matched whose instances are free, and returns how many."""
        # Their instances' locks guard them.
        locked = {row.id for row in self._tx.get(INSTANCES, [row.instance_id for row in rows], Lock.SKIP)}
        cells = [(row.instance_id, row.id, None) for row in rows if row.instance_id in locked]
        self._in(LISTENERS).update(("unmatched",), cells)
        return len(cells)

    def write_listeners(self, changes: dict[tuple[str, str], ListenerRow | None]) -> None:
        self._in(LISTENERS).put([row for row in changes.values() if row])
        if gone := [key for key, row in changes.items() if row is None]:
            self._tx.write([Delete(LISTENERS, LISTENERS.key, gone)])

    def remove_listeners(self, instance_id: str) -> None:
        self._in(LISTENERS).delete("instance_id", [instance_id])

    # Expired ones

    def count_expired_messages(self, now: Micros) -> int:
        return sum(self._in(MESSAGES).count(*_expired(_KEPT, now)).values())

    def expired_messages(self, now: Micros, after: str, limit: int | None) -> list[MessageRow]:
        where = _expired(_KEPT, now)
        return self._in(MESSAGES).find(*where, Is("position", ">", after), order="position", limit=limit)

    def remove_messages(self, expired_before: Micros, limit: int) -> int:
        """Spares those that no worker has looked at, since a wait may be there for them. Returns how many."""
        ids = [
            row.id
            for fate in (_KEPT, _TAKEN)
            for row in self._in(MESSAGES).find(*_expired(fate, expired_before), limit=limit, lock=Lock.SKIP)
        ]
        self._in(MESSAGES).delete("id", ids)
        return len(ids)
