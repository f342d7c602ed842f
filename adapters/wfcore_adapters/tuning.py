"""A setting of the whole Python process that holds for as long as any thread needs it."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from wfcore_adapters.forks import PerProcess

Change: TypeAlias = Callable[[], Callable[[], None]]
"""Changes the setting, and returns the way back. That leaves it alone if the host has set another meanwhile."""


class _Tuning:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._inside = 0

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._restore = self._change()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._restore()


def tuned(change: Change) -> PerProcess[_Tuning]:
    return PerProcess(partial(_Tuning, change))
