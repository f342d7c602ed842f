"""How many actions the named queues let one commit begin, for each key and for those without one."""

from collections import Counter
from collections.abc import Collection
from typing import TypeAlias

from wfcore.scheduling import QueueState
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.runtime.commit import Commit

Freed: TypeAlias = dict[tuple[str, str | None], int]
"""By queue and key, how many jobs a commit finishes. The store shows them as running until it ends."""


def running_in(repo: Repository, name: str, queue: QueueState) -> Counter[str | None]:
    """By key, where it matters."""
    return Counter() if queue.concurrency is None else repo.count_running(name)


class Allowance:
    """Of one queue, whose lock the commit has."""

    def __init__(self, commit: Commit, name: str, queue: QueueState, freed: Freed) -> None:
        self.states: dict[str | None, QueueState] = {None: queue}
        """By key, with what has begun in this commit."""
        self._commit = commit
        self._name = name
        self._freed = freed
        self._running = running_in(commit.repo, name, queue)
        self._begun: Counter[str | None] = Counter()

    def load(self, keys: Collection[str]) -> None:
        if missing := [key for key in keys if key not in self.states]:
            stored = self._commit.repo.queue_keys(self._name, missing)
            self.states |= {key: self.states[None].for_key(stored.get(key)) for key in missing}

    def allowed(self, key: str | None, wanted: int) -> int:
        running = max(self._running[key] - self._freed.get((self._name, key), 0), 0) + self._begun[key]
        allowance = self.states[key].allowance(running, self._commit.time)
        return wanted if allowance is None else min(wanted, allowance)

    def begun(self, key: str | None, count: int) -> None:
        if count:
            self._begun[key] += count
            self.states[key] = self.states[key].after_beginning(count, self._commit.time)

    def write(self) -> None:
        repo, counted = self._commit.repo, () if self.states[None].rate is None else self._begun
        if None in counted:
            repo.put_queue(self._name, self.states[None])
        if any(self._begun):
            repo.put_queue_keys(
                self._name, {key: self.states[key] for key in counted if key}, self._commit.time
            )


class Allowances(dict[str, Allowance | None]):
    """By queue, locked on first use. One that someone else has locked is None."""

    def __init__(self, commit: Commit, freed: Freed) -> None:
        self._commit = commit
        self._freed = freed

    def __missing__(self, name: str) -> Allowance | None:
        queue = self._commit.repo.lock_queue_if_free(name)
        self[name] = Allowance(self._commit, name, queue, self._freed) if queue else None
        return self[name]
