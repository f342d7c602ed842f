"""Connections that are opened on demand, by the thread that needs one, and never cross a fork.

Opening in the caller means that it learns the real cause of a failure at once, and that no thread runs.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from wfcore_adapters.stores.common import Abort

SIZE = 20
WAIT_SECONDS = 60
FORK_WAIT_SECONDS = 10


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

_pools: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()
_registry = threading.Lock()  # Held throughout a fork.
_inherited: list[object] = []  # The parent's connections, which the garbage collector must not close.


class Pool(Generic[C]):
    """With `empty_for_fork`, a fork waits for connections in use and closes all of them first.

    SQLite needs that. It keeps one record of a file's locks for the whole process, so with any connection
    open, a child would believe that it held its parent's locks, even on connections of its own.
    """

    def __init__(self, connect: Callable[[], C], *, empty_for_fork: bool = False) -> None:
        self._connect = connect
        self._empty_for_fork = empty_for_fork
        self._changed = threading.Condition()
        self._idle: list[C] = []
        self._lent: dict[C, bool] = {}  # Whether each may be used again.
        self._users: list[int] = []  # A thread's id for each connection that it has or is opening.
        self._forking = self._spoiled = False
        weakref.finalize(self, _close_all, self._idle)
        with _registry:
            _pools.add(self)

    def take(self) -> C:
        with self._changed:
            if self._spoiled:
                raise Abort("This process was forked during a transaction, so it cannot use the database.")
            if not self._changed.wait_for(self._has_room, WAIT_SECONDS):
                raise Abort(f"All {SIZE} connections stayed in use for {WAIT_SECONDS} s.", transient=True)
            self._users.append(threading.get_ident())
            if self._idle:
                connection = self._idle.pop()
                self._lent[connection] = True
                return connection
        try:
            connection = self._connect()
        except BaseException:
            self._leave()
            raise
        with self._changed:
            self._lent[connection] = True
        return connection

    def give_back(self, connection: C, *, healthy: bool) -> None:
        with self._changed:
            if connection not in self._lent:  # It was lent to the parent of this process.
                return
            if self._lent.pop(connection) and healthy:
                self._idle.append(connection)
            else:
                connection.close()
            self._leave()

    def close(self) -> None:
        """Closes idle connections now, and the others as they come back."""
        with self._changed:
            _close_all(self._idle)
            self._lent = dict.fromkeys(self._lent, False)

    def _has_room(self) -> bool:
        return len(self._users) < SIZE and not self._forking

    def _leave(self) -> None:
        with self._changed:
            self._users.remove(threading.get_ident())
            self._changed.notify_all()

    def before_fork(self) -> None:
        self._changed.acquire()
        if self._empty_for_fork:
            self._forking = True
            self._changed.wait_for(lambda: set(self._users) <= {threading.get_ident()}, FORK_WAIT_SECONDS)
            _close_all(self._idle)

    def after_fork(self, in_child: bool) -> None:
        self._forking = False
        if in_child:
            self._spoiled |= self._empty_for_fork and bool(self._users)
            _inherited.extend([*self._idle, *self._lent])
            self._idle.clear()
            self._lent, self._users, self._changed = {}, [], threading.Condition()
        else:
            self._changed.notify_all()
            self._changed.release()


def _close_all(connections: list[C]) -> None:
    while connections:
        connections.pop().close()


def _before_fork() -> None:
    _registry.acquire()
    for pool in _pools:
        pool.before_fork()


def _after_fork(in_child: bool) -> None:
    for pool in _pools:
        pool.after_fork(in_child)
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
