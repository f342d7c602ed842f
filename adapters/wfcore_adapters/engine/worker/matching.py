"""Bringing published messages and listening waits together.

Each begins as unmatched. A worker reads such a row once it is committed, looks for the other side only after that,
and clears the mark only if nothing was left to offer. So whichever side commits later finds the other.
"""

from collections.abc import Callable, Sequence

from wfcore_adapters.engine.repository.messages import Row
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.stores.port import Lock


class Matching:
    """One round's share, which ends at about `most` offers or cleared marks."""

    def __init__(self, commit: Commit, most: int) -> None:
        self._commit = commit
        self._most = most
        self._offers = 0
        self._held_up: set[str] = set()

    def run(self) -> int:
        repo = self._commit.repo
        cleared = self._side(repo.unmatched_messages, repo.keep_messages)
        return cleared + self._side(repo.unmatched_listeners, repo.keep_listeners) + self._offers

    def _side(self, find: Callable[[str, int], list[Row]], keep: Callable[[Sequence[Row]], int]) -> int:
        """It reads on past rows that are held up by a lock, so that those hold up no others."""
        after, cleared = "", 0
        while self._offers < self._most and (rows := find(after, self._most)):
            topics = dict.fromkeys(row.topic or "" for row in rows)
            settled = {topic for topic in topics if topic not in self._held_up and self._settle(topic)}
            cleared += keep([row for row in rows if row.topic in settled])
            if len(rows) < self._most or cleared >= self._most:
                break
            after = rows[-1].position
        return cleared

    def _settle(self, topic: str) -> bool:
        """Returns whether nothing is left to offer on it."""
        commit = self._commit
        while self._offers < self._most:
            if (match := next(commit.outbox.exchange.matches(topic), None)) is None:
                return True
            live = commit.lock([match[0].instance_id], Lock.SKIP).get(match[0].instance_id)
            if not (
                live and commit.deliver_in_time(live, Lock.SKIP) and commit.offer(live, match, Lock.SKIP)
            ):
                self._held_up.add(topic)
                break
            self._offers += 1
        return False
