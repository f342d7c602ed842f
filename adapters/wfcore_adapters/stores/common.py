"""What the built-in stores have in common: giving up on a transaction, and listening for commits."""

import logging
import os
import threading
from collections.abc import Callable

from wfcore_adapters.stores.port import StoreFailure

READ_ONLY = "A transaction that was opened with write=False tried to write."
_ENDS_WITHIN_SECONDS = 2  # Unless the database has gone silent, which must not hold up a worker's exit.


class Abort(BaseException):
    """Carries a failure out through the caller's `work` to `transact`, which returns it.

    It is no `Exception`, so that `work` cannot mistake an outage for a fault of its own and carry on.
    """

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        in_doubt: bool = False,
        conflict: Exception | None = None,
    ) -> None:
        super().__init__(message)
        self.failure = StoreFailure(message, transient, in_doubt, conflict)


def in_background(relay: Callable[[threading.Event], None]) -> Callable[[], None]:
    """Runs what hears of other processes' commits until its event is set. Returns the way to stop it."""
    stopped, process = threading.Event(), os.getpid()
    thread = threading.Thread(target=relay, args=(stopped,), name="wfcore-listen", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        logging.getLogger(__name__).warning("Other processes' work is found by polling alone: %s", error)
        return lambda: None

    def stop() -> None:
        if os.getpid() == process:  # A forked child has no such thread.
            stopped.set()
            thread.join(_ENDS_WITHIN_SECONDS)

    return stop


class Listeners:
    def __init__(self) -> None:
        self._wakes: dict[object, Callable[[], None]] = {}

    def add(self, wake: Callable[[], None]) -> Callable[[], None]:
        token = object()
        self._wakes[token] = wake

        def stop() -> None:
            self._wakes.pop(token, None)

        return stop

    def call(self) -> None:
        for wake in self._wakes.copy().values():
            wake()
