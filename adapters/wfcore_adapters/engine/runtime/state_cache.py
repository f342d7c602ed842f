"""Decoded states, kept so that the next step of an instance need not read it again."""

import threading
from collections import OrderedDict
from collections.abc import Iterable

from attrs import define

from wfcore.codec import Stored

_BYTES_PER_ROW = 200


@define
class Cached:
    revision: int
    head: str
    stored: Stored
    weight: int


class _Shelf:
    def __init__(self, budget: int, fewest: int) -> None:
        self.entries: OrderedDict[str, Cached] = OrderedDict()
        self._weight = 0
        self._budget = budget
        self._fewest = fewest

    def discard(self, instance_id: str) -> None:
        if old := self.entries.pop(instance_id, None):
            self._weight -= old.weight

    def add(self, instance_id: str, cached: Cached) -> None:
        self.entries[instance_id] = cached
        self._weight += cached.weight
        while self._weight > self._budget and len(self.entries) > self._fewest:
            self._weight -= self.entries.popitem(last=False)[1].weight


class StateCache:
    """Large states have a shelf of their own, so that small ones never evict them."""

    def __init__(self) -> None:
        self._small = _Shelf(budget=2 * 2**20, fewest=0)
        self._large = _Shelf(budget=32 * 2**20, fewest=4)
        self._lock = threading.Lock()

    def get(self, instance_id: str) -> Cached | None:
        return self._small.entries.get(instance_id) or self._large.entries.get(instance_id)

    def keep(self, states: Iterable[tuple[int, str, Stored]]) -> None:
        """Each is a revision, its head and its state."""
        with self._lock:
            for revision, head, stored in states:
                state = stored.state
                self._small.discard(state.id)
                if stored.large is not None:
                    self._large.discard(state.id)
                    weight = state.context_size + _BYTES_PER_ROW * (len(state.frames) + len(state.items))
                    self._large.add(state.id, Cached(revision, head, stored, weight))
                elif state.frames.size:  # A small finished one takes no more steps.
                    self._small.add(state.id, Cached(revision, head, stored, len(head)))
