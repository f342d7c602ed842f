"""The slots that one round may fill. Some are kept for targets that have none, so a slow one holds up no other."""

from collections import Counter
from collections.abc import Collection, Container

from wfcore_adapters.engine.repository.lanes import TRANSACTIONS, Risk
from wfcore_adapters.engine.worker.jobs import ClaimedJob

_SLOTS_PER_RESERVED = 8
_FEWEST_SLOTS_TO_RESERVE = 4
_MOST_RESERVED = 16


class Room:
    def __init__(
        self,
        slots: int,
        concurrency: int,
        running: Collection[ClaimedJob],
        risks: Container[Risk],
        most_transactions: int,
    ) -> None:
        self.by_target = dict(Counter([job.target for job in running])) if running else {}
        self._slots = self.unreserved = slots
        self._risks = risks
        self._most_transactions = most_transactions
        if concurrency >= _FEWEST_SLOTS_TO_RESERVE:
            reserved = min(max(concurrency // _SLOTS_PER_RESERVED, 1), _MOST_RESERVED)
            self.unreserved = min(slots, concurrency - reserved - len(running))
        if Risk.ALONE in risks:
            self._slots = self.unreserved = min(slots, 1)

    def allows(self, target: str, risk: Risk) -> int:
        if self._slots <= 0 or risk not in self._risks:
            return 0
        free = self.unreserved if self.unreserved > 0 else int(not self.by_target.get(target))
        if (
            target == TRANSACTIONS
        ):  # The others stay unclaimed, where no timeout runs and no crash reaches them.
            return min(free, self._most_transactions - self.by_target.get(target, 0))
        return free

    def fill(self, target: str, count: int) -> None:
        self._slots -= count
        self.unreserved -= count
        self.by_target[target] = self.by_target.get(target, 0) + count
