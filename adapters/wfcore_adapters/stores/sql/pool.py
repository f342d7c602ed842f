"""Connections that are opened on demand, by the thread that needs one, and never cross a fork.

Opening in the caller means that it learns the real cause of a failure at once. psycopg's own pool opens in the
background, where a wrong password shows as a timeout, and it does not survive a fork.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Generic, Protocol, TypeVar

from wfcore_adapters.forks import PerProcess
from wfcore_adapters.stores.common import Abort

WAIT_SECONDS = 60
FORK_WAIT_SECONDS = 10
FULL_SERVER_WAIT_SECONDS = 20  # Long enough for other processes to close what they no longer use.
_FULL_SERVER_PAUSE_SECONDS = 0.5


class ServerFull(Abort):
    """The server takes no further connection."""


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class _Connections(Generic[C]):
    """Those of one process."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.idle: list[tuple[float, C]] = []  # Each with the time it came back, the latest last.
        self.lent: dict[C, bool] = {}  # Whether each may be used again.
        self.users: list[int] = []  # A thread's id for each connection that it has or is opening.
        self.line: deque[object] = deque()  # First come, first served, or busy callers would starve a worker.
        self.forking = False
        self.sweeper: tuple[threading.Thread, threading.Event] | None = None
        self.no_sweeper_until = 0.0

    def enter(self, size: int) -> None:
        def is_my_turn() -> bool:
            return self.line[0] is ticket and len(self.users) < size and not self.forking

        with self.lock:
            self.line.append(ticket := object())
            try:
                if not self.changed.wait_for(is_my_turn, WAIT_SECONDS):
                    raise Abort(f"All {size} connections stayed in use for {WAIT_SECONDS} s.", transient=True)
                self.users.append(threading.get_ident())
            finally:
                self.line.remove(ticket)
                self.changed.notify_all()

    def leave(self) -> None:
        with self.lock:
            self.users.remove(threading.get_ident())
            if self.users or self.line or self.forking:
                self.changed.notify_all()

    def close_idle(self) -> None:
        while self.idle:
            self.idle.pop()[1].close()

    def start_sweeper(self, seconds: float) -> None:
        if self.sweeper or monotonic() < self.no_sweeper_until:
            return
        stopped = threading.Event()
        thread = threading.Thread(
            target=self._sweep, args=(seconds, stopped), name="wfcore-pool", daemon=True
        )
        try:
            thread.start()
            self.sweeper = thread, stopped
        except RuntimeError:  # The next thread that can be had is better spent on an action.
            self.no_sweeper_until = monotonic() + seconds

    def _sweep(self, seconds: float, stopped: threading.Event) -> None:
        """Closes each connection that has been idle for that long, until no idle one is left."""
        pause = seconds
        while not stopped.wait(pause):
            with self.lock:
                while self.idle and (pause := self.idle[0][0] + seconds - monotonic()) <= 0:
                    self.idle.pop(0)[1].close()
                if not (self.idle or stopped.is_set()):
                    self.sweeper = None
                    return

    def close(self) -> threading.Thread | None:
        """Returns the sweeper, which is about to end."""
        with self.lock:
            self.close_idle()
            self.lent = dict.fromkeys(self.lent, False)
            if not self.sweeper:
                return None
            (thread, stopped), self.sweeper = self.sweeper, None
            stopped.set()
            return thread

    @contextmanager
    def emptied(self) -> Iterator[None]:
        with self.lock:
            self.forking = True
            self.changed.wait_for(lambda: set(self.users) <= {threading.get_ident()}, FORK_WAIT_SECONDS)
            self.close_idle()
            yield
            self.forking = False
            self.changed.notify_all()


class ConnectionPool(Generic[C]):
    """With `empty_for_fork`, a fork waits for connections in use and closes all of them first.

    SQLite needs that. It keeps one record of a file's locks for the whole process, so with any connection
    open, a child would believe that it held its parent's locks, even on connections of its own.
    """

    def __init__(
        self,
        connect: Callable[[], C],
        *,
        size: int = 20,
        idle_seconds: float | None = None,
        empty_for_fork: bool = False,
    ) -> None:
        self._connect = connect
        self._size = size
        self._idle_seconds = idle_seconds
        self._own = PerProcess[_Connections[C]](
            _Connections, _Connections.emptied if empty_for_fork else None
        )
        weakref.finalize(self, lambda own: own.get().close(), self._own)

    @property
    def is_awaited(self) -> bool:
        """Whether a thread waits for a connection."""
        return bool(self._own.get().line)

    def take(self) -> C:
        own = self._own.get()
        inherited = self._own.by_process.values() if self._own.during_fork else ()
        if len(inherited) > 1 and any(each.users for each in inherited if each is not own):
            raise Abort("This process was forked during a transaction, so it cannot use the database.")
        with own.lock:
            if own.idle and not (own.line or own.forking) and len(own.users) < self._size:
                own.users.append(threading.get_ident())
                own.lent[connection := own.idle.pop()[1]] = True
                return connection
        own.enter(self._size)
        try:
            connection = self._idle_or_new(own)
        except BaseException:
            own.leave()
            raise
        with own.lock:
            own.lent[connection] = True
        return connection

    def _idle_or_new(self, own: _Connections[C]) -> C:
        give_up_at, pause = monotonic() + FULL_SERVER_WAIT_SECONDS, 0.0
        while True:
            with own.lock:
                if own.changed.wait_for(lambda: own.idle, pause):
                    return own.idle.pop()[1]
            try:
                return self._connect()
            except ServerFull:
                if monotonic() >= give_up_at:
                    raise
                pause = _FULL_SERVER_PAUSE_SECONDS

    def give_back(self, connection: C, *, healthy: bool) -> None:
        own = self._own.get()
        with own.lock:
            if connection not in own.lent:  # It was lent to the parent of this process.
                return
            if own.lent.pop(connection) and healthy:
                own.idle.append((monotonic(), connection))
                if self._idle_seconds is not None:
                    own.start_sweeper(self._idle_seconds)
            else:
                connection.close()
            own.leave()

    def close(self) -> None:
        """Closes idle connections now, and the others as they come back."""
        if sweeper := self._own.get().close():
            sweeper.join()
