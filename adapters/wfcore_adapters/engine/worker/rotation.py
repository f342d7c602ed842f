"""The keys of a lane take turns, in the order of their tickets.

A key that must wait for a time gets a ticket for then, and a paused one gets none, so neither costs anything
meanwhile. Only keys that are at their concurrency are passed over again and again, and there are no more of those
than running actions.
"""

from collections import Counter
from collections.abc import Callable, Mapping

from wfcore.scheduling import QueueState
from wfcore.values.times import Micros
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.worker.allowances import Allowance, running_in
from wfcore_adapters.engine.worker.backlog import Backlog

_LOOK_AHEAD = 8
_LARGEST_PAGE = 1024


def next_turn(
    repo: Repository, lane: str, name: str, queue: QueueState, now: Micros
) -> tuple[Micros | None, Micros | None]:
    """When a round next has something to do in the lane, and when a rate next lets one of its keys through."""
    if queue.paused:
        return None, None
    fresh = queue.for_key(None)
    full = {key for key, count in running_in(repo, name, queue).items() if fresh.allowance(count, now) == 0}
    tickets = repo.tickets(lane, len(full) + _LOOK_AHEAD)
    due = [each.queue_key for each in tickets if each.opens_at <= now]
    if len(due) > len(full.intersection(due)):  # A full key's spare tickets would hide those behind them.
        return now, None
    later = {each.queue_key: each.opens_at for each in tickets if each.opens_at > now}
    states = repo.queue_keys(name, later) if later else {}
    throttled = [at for key, at in later.items() if at != states.get(key, fresh).paused_until]
    return min(later.values(), default=None), min(throttled, default=None)


class Rotation:
    """One go at a lane: it draws tickets, shares the slots among their keys, and gives those new tickets."""

    def __init__(self, commit: Commit, lane: str, allowance: Allowance, backlog: Backlog) -> None:
        self._commit = commit
        self._lane = lane
        self._allowance = allowance
        self._backlog = backlog
        self._served: dict[str, int] = {}  # By each key that was drawn, how many of its jobs have begun.
        self._tickets_drawn = 0
        self._more_are_due = not allowance.states[None].paused

    def serve(self, wanted: int, take: Callable[[Mapping[str | None, int]], Counter[str | None]]) -> None:
        """`take` claims up to so many jobs of each key, and says how many it got."""
        keys: list[str] = []  # Those that may have more to begin.
        while wanted and (shares := self._shares((drawn := self._draw(wanted)) or keys, wanted)):
            taken = take(shares)
            wanted -= taken.total()
            for key in filter(None, shares):
                self._served[key] += taken[key]
            keys = [
                key
                for key in (*keys, *drawn)
                if taken[key] == shares.get(key, 0) and self._allowance.allowed(key, 1)
            ]
        self._give_new_tickets()

    def _draw(self, wanted: int) -> list[str]:
        """The next keys that may begin something."""
        repo, keys, size = self._commit.repo, list[str](), wanted
        while self._more_are_due and len(keys) < wanted:
            due = [each for each in repo.tickets(self._lane, size) if each.opens_at <= self._commit.time]
            self._allowance.load({each.queue_key for each in due})
            drawn: dict[str, None] = {}
            for ticket in due:
                if len(keys) == wanted:
                    break
                self._tickets_drawn += 1
                drawn[key := ticket.queue_key] = None
                if key not in self._served:
                    self._served[key] = 0
                    keys += [key] * self._allowance.allowed(key, 1)
            repo.remove_tickets((self._lane, key) for key in drawn)
            self._more_are_due = len(due) == size or len(keys) == wanted
            size = min(2 * size, _LARGEST_PAGE)
        return keys

    def _shares(self, keys: list[str], wanted: int) -> dict[str | None, int]:
        even, odd = divmod(wanted, len(keys) or 1)
        first = sorted(keys, key=self._served.__getitem__)[:wanted]
        return {key: self._allowance.allowed(key, even + (place < odd)) for place, key in enumerate(first)}

    def _give_new_tickets(self) -> None:
        """Those that got the least come first."""
        commit, emptied, opening = self._commit, self._backlog.emptied(self._served), {}
        for key in sorted(self._served, key=self._served.__getitem__):
            state = self._allowance.states[key]
            opens_at = state.reopens_at(commit.time) if state.allowance(0, commit.time) == 0 else 0
            if opens_at is not None and key not in emptied:
                opening[self._lane, key] = opens_at
        commit.repo.add_tickets(opening, commit.time, commit.shared.new_id)
        commit.outbox.has_cleared_tickets |= self._tickets_drawn > sum(not at for at in opening.values())
