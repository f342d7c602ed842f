"""Keeps connections between actions."""

import os
import threading
import time
from collections.abc import Hashable
from typing import Generic, Protocol, TypeVar

_MOST_KEPT = 64


class _Closable(Protocol):
    def close(self) -> None: ...


_Connection = TypeVar("_Connection", bound=_Closable)


class IdleConnections(Generic[_Connection]):
    """Hands each connection to one thread at a time, and none that was idle longer than `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        # By process, so that a forked child touches neither its parent's sockets nor a lock that was held.
        self._shelves: dict[int, tuple[threading.Lock, list[tuple[float, Hashable, _Connection]]]] = {}

    def take(self, key: Hashable = None) -> _Connection | None:
        lock, kept = self._shelf()
        with lock:
            oldest = time.monotonic() - self._seconds
            while kept and kept[0][0] < oldest:
                kept.pop(0)[2].close()
            for index in reversed(range(len(kept))):
                if kept[index][1] == key:
                    return kept.pop(index)[2]
        return None

    def keep(self, connection: _Connection, key: Hashable = None) -> None:
        lock, kept = self._shelf()
        with lock:
            kept.append((time.monotonic(), key, connection))
            if len(kept) > _MOST_KEPT:
                kept.pop(0)[2].close()

    def take_all(self) -> list[_Connection]:
        lock, kept = self._shelf()
        with lock:
            connections = [connection for _, _, connection in kept]
            kept.clear()
        return connections

    def _shelf(self) -> tuple[threading.Lock, list[tuple[float, Hashable, _Connection]]]:
        process = os.getpid()
        return self._shelves.get(process) or self._shelves.setdefault(process, (threading.Lock(), []))
