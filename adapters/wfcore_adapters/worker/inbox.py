"""How other threads reach a worker's loop."""

import threading
from collections import deque

from wfcore_adapters.worker.flights import Report


class Inbox:
    """Any thread may put, and one takes from `items`. None asks for a look at the store.

    `queue.Queue` is slow, and in Python 3.11 `SimpleQueue.get` waits forever if its timeout runs out while a
    signal is being handled, or before it has begun to wait.
    """

    def __init__(self) -> None:
        self.items: deque[Report | None] = deque()
        self._bell = threading.Lock()  # Unlocked means that it has rung.

    def put(self, item: Report | None) -> None:
        self.items.append(item)
        if self._bell.locked():
            try:  # noqa: SIM105 (`suppress` would cost more than all the rest)
                self._bell.release()
            except RuntimeError:  # Another thread rang first.
                pass

    def wait(self, seconds: float) -> None:
        self._bell.acquire(blocking=False)
        if not self.items:
            self._bell.acquire(timeout=seconds)
