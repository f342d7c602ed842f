"""Where messages meet waits, within one commit.

A worker skips a message that is locked, and comes back. A command cannot come back, so it waits, but only for a
message that decides whether a deadline of its instance fires.
"""

from collections.abc import Callable, Iterator
from heapq import merge
from operator import attrgetter
from typing import TypeAlias

from wfcore import Deliver, Listen, State, StopListening
from wfcore.hosting import Draft, Listener, is_listening, listening, pairs
from wfcore.values.times import Micros, to_datetime
from wfcore_adapters.engine.repository import ListenerRow, Repository
from wfcore_adapters.engine.repository.messages import (
    StoredMessage,
    content_of,
    listener_in,
    listener_row,
    topic_of,
)
from wfcore_adapters.stores.port import Lock

Match: TypeAlias = tuple[Listener, StoredMessage]

_position = attrgetter("position")


class Exchange:
    def __init__(self, repo: Repository) -> None:
        self.has_new_listeners = False
        self._repo = repo
        # Written last, so that every listener that a worker reads as unmatched is one that others can see.
        self._changed: dict[tuple[str, str], ListenerRow | None] = {}

    def follow(self, instance_id: str, effect: Listen | StopListening) -> None:
        row = listener_row(instance_id, effect) if isinstance(effect, Listen) else None
        self._changed[instance_id, effect.id] = row
        self.has_new_listeners |= row is not None

    def flush(self) -> None:
        self._repo.write_listeners(self._changed)
        self._changed = {}

    def matches(self, topic: str) -> Iterator[Match]:
        """As things stand, without any lock."""
        changed = self._changed
        stored = (row for row in self._repo.listeners_on(topic) if (row.instance_id, row.id) not in changed)
        own = sorted((row for row in changed.values() if row and row.topic == topic), key=_position)
        return pairs(map(listener_in, merge(stored, own, key=_position)), self._repo.messages_on(topic))

    def matches_of(self, state: State, published_by: Micros) -> list[Match]:
        """One instance's, the oldest message first. Older waits elsewhere keep what is theirs."""
        topics = {topic_of(wait) for wait in listening(state)}
        found = [
            (wait, message)
            for topic in (self._repo.topics_with_messages(topics) if topics else ())
            for wait, message in self.matches(topic)
            if wait.instance_id == state.id and message.published_at <= published_by
        ]
        return sorted(found, key=lambda match: match[1].position)

    def offer(self, match: Match, lock: Lock, step: Callable[[Deliver], Draft]) -> bool:
        """With the wait's instance locked. Returns False if another transaction has the message, or took it."""
        wait, message = match
        key = wait.instance_id, wait.id
        row = self._changed[key] if key in self._changed else self._repo.listener(*key)
        if row is None or message.position in row.refused:  # It was read before the lock.
            return True
        if not (locked := self._repo.lock_untaken([message], lock)):
            return False
        if content := content_of(locked[0]):
            done = step(Deliver(wait.id, to_datetime(message.published_at), content.payload, content.actor))
            if not done.refused:
                self._repo.take_message(locked[0])
                return True
            if not is_listening(done.state, wait.id):
                self._changed[key] = None
                return True
        self._changed[key] = row._replace(refused=f"{row.refused} {message.position}")
        return True
