"""Hearing of commits on other connections. SQLite announces none, but asking it whether there was one is cheap."""

import threading
from collections.abc import Callable

from wfcore_adapters.stores.common import Abort

_ASKS_EVERY = 0.005
# Each wake costs a worker some queries, and a host may write to the same file all the time.
_PAUSE_AFTER_WAKE = 0.02
_PAUSE_AFTER_FAILURE = 1


def relay(
    version: Callable[[], object],
    own_writes: Callable[[], object],
    wake: Callable[[], None],
    stopped: threading.Event,
) -> None:
    """The store's own commits change `version` too, and wake by themselves. So it asks only when those pause."""
    seen, writes, pause = None, own_writes(), _ASKS_EVERY
    while not stopped.wait(pause):
        pause = _ASKS_EVERY
        if writes != (writes := own_writes()):
            continue
        try:
            if seen != (seen := version()):
                wake()
                pause = _PAUSE_AFTER_WAKE
        except Abort:
            pause = _PAUSE_AFTER_FAILURE
