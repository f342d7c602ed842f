"""What must not cross a fork, and ids that processes cannot both draw."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from wfcore.times import Micros

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value made on first use, and anew in the child of a fork, where the parent's threads and locks are dead."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        pid = os.getpid()
        value = self._values.get(pid)
        return self._values.setdefault(pid, self._make()) if value is None else value


class RisingIds:
    """24 hex digits: the time in milliseconds, then 48 random bits. Within a process each is above the last."""

    def __init__(self) -> None:
        self._last = 0
        self._lock = threading.Lock()

    def __call__(self, now: Micros) -> str:
        chance = int.from_bytes(os.urandom(6))
        with self._lock:
            # Half of the range is left for the ids that follow within the same millisecond.
            self._last = max((now // 1000) << 48 | chance >> 1, self._last + 1 + (chance >> 24))
            return f"{self._last:024x}"
