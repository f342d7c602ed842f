"""The share of a worker's slots that goes to jobs that wait, ahead of the instances that it has open.

Swapping one for the other costs as much as a step. So the share is put off for a moment, in which instances with
quick steps mostly come to rest, and leave their slots anyway.
"""

from wfcore.values.times import SECOND, Micros

_ONE_IN = 8
_LONGEST_DELAY = SECOND // 10
_MOST_ROUNDS = 32  # A host's clock may stand still.


class OlderWork:
    def __init__(self, concurrency: int) -> None:
        self._most_owed = max(concurrency // 2, 1)
        self._owed = 0.0
        self._settled_at: Micros = 0
        self._rounds = 0  # Since then.

    def share_of(self, slots: int, now: Micros) -> int:
        self._owed = min(self._owed + slots / _ONE_IN, self._most_owed)
        self._rounds += 1
        can_wait = self._rounds < _MOST_ROUNDS and 0 <= now - self._settled_at < _LONGEST_DELAY
        return 0 if can_wait else min(int(self._owed), slots)

    def served(self, slots: int, now: Micros) -> None:
        """Those that no open instance wanted count too."""
        self._owed = max(self._owed - slots, 0)
        if slots and self._owed < 1:
            self._settled_at, self._rounds = now, 0
