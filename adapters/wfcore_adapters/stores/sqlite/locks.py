"""Waiting for SQLite's write lock, fairly.

SQLite's own waiting is to sleep and look again, ever more rarely, so a writer that commits back to back
keeps everyone else out. Here whoever is next holds a turnstile, which the last writer must pass again.
"""

import os
import sqlite3
import sys
import time
from collections.abc import Callable

from wfcore_adapters.forks import PerProcess
from wfcore_adapters.stores.awaited import stop_if_cancelled
from wfcore_adapters.stores.common import Abort

if sys.platform != "win32":
    import fcntl

# After this long a writer tries out of turn, in case the one at the turnstile is frozen.
PATIENCE_SECONDS = 0.05
_NEXT_POLLS_EVERY = 0.0003
_OTHERS_POLL_EVERY = 0.002
# More waiting threads than this poll more rarely, or they would take the interpreter from the one that has the lock.
_CROWD = 16
_WAITING = PerProcess[set[object]](set)


class Turnstile:
    """An advisory lock on the write-ahead log, a file on which SQLite itself takes none.

    It only orders writers, and safety never rests on it. Without a log, and on Windows, it is always open.
    """

    def __init__(self, database: str | None) -> None:
        self._file: int | None = None
        if database and os.path.exists(log := f"{database}-wal"):
            self._file = os.open(log, os.O_RDONLY)

    def log_size(self) -> int:
        """Not by `stat`: after that, Linux gives the file a new time with the next write, which slows its sync."""
        return 0 if self._file is None else os.lseek(self._file, 0, os.SEEK_END)

    def enter(self) -> bool:
        if sys.platform != "win32" and self._file is not None:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def leave(self) -> None:
        if sys.platform != "win32" and self._file is not None:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


def is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def when_free(
    attempt: Callable[[], object], turnstile: Turnstile, timeout: float, patience: float = 0
) -> None:
    """Repeats `attempt`, which must not wait itself, until it no longer finds the database busy."""
    began, is_next, waiting = time.monotonic(), False, _WAITING.get()
    waiting.add(attempt)
    try:
        while True:
            is_next = is_next or turnstile.enter()
            waited = time.monotonic() - began
            if is_next or waited >= patience:
                try:
                    attempt()
                    return
                except sqlite3.OperationalError as error:
                    if not is_busy(error) or error.sqlite_errorcode == sqlite3.SQLITE_BUSY_SNAPSHOT:
                        raise
                if waited > timeout:
                    raise Abort(
                        f"Another transaction kept SQLite's write lock for over {timeout:g} s. If it is "
                        "the caller's own, pass it as `connection=`.",
                        transient=True,
                    )
            stop_if_cancelled()
            time.sleep(_NEXT_POLLS_EVERY if is_next else _OTHERS_POLL_EVERY * max(len(waiting) / _CROWD, 1))
    finally:
        waiting.discard(attempt)
        if is_next:
            turnstile.leave()
