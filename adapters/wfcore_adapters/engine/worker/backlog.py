"""A lane's jobs as one round sees them. The store shows those it has dealt with as waiting until it ends."""

from collections import defaultdict
from collections.abc import Iterable

from wfcore_adapters.engine.repository import JobRow, Repository
from wfcore_adapters.engine.repository.jobs import JobKey
from wfcore_adapters.stores.port import Lock


class Backlog:
    def __init__(self, repo: Repository, lane: str) -> None:
        self.seen: defaultdict[str | None, set[JobKey]] = defaultdict(set)
        """By key, the jobs that the round has dealt with."""
        self._repo = repo
        self._lane = lane
        self._read_to_the_end: set[str | None] = set()

    def next(self, key: str | None, count: int) -> list[JobRow]:
        """Locks them, and passes over those that someone else has locked."""
        seen = self.seen[key]
        limit = len(seen) + count + (key is not None)  # One more tells whether the key needs another turn.
        found = self._repo.waiting_under(self._lane, key, limit, Lock.SKIP)
        if len(found) < limit:
            self._read_to_the_end.add(key)
        return [row for row in found if row.key not in seen][:count]

    def emptied(self, keys: Iterable[str]) -> set[str]:
        """Those that have no job left, not even a locked one."""
        short = [key for key in keys if key in self._read_to_the_end]
        counts = self._repo.count_waiting(self._lane, short) if short else {}
        return {key for key in short if counts.get(key, 0) <= len(self.seen[key])}
