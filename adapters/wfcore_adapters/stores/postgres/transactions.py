"""Transactions, and how those of the store's own deal with rows that others have locked."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from wfcore_adapters.stores.awaited import stop_if_cancelled
from wfcore_adapters.stores.port import Cell, Change, Is, Lock, Row, Table
from wfcore_adapters.stores.postgres.session import Session
from wfcore_adapters.stores.postgres.wire import Channel, StillLocked
from wfcore_adapters.stores.sql import statements
from wfcore_adapters.stores.sql.base import SqlTransaction, split
from wfcore_adapters.stores.sql.statements import Dialect
from wfcore_adapters.stores.tables import INSTANCES

T = TypeVar("T")

# PostgreSQL counts these for each holder of the lock anew, so they end only a wait for a slow one.
_CALLERS_WAIT = "50ms"
_WORKERS_WAIT_SECONDS = 0.25
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 0.5
_MOST_REMEMBERED = 4096
_FEWEST_ROWS_AHEAD = 16  # Fewer take the server less time than waking it takes us.


class PostgresTransaction(SqlTransaction):
    def __init__(self, wire: Channel, dialect: Dialect, writable: bool, clock_offset: int) -> None:
        super().__init__(dialect, writable)
        self._wire = wire
        self._clock_offset = clock_offset
        self.holds = False
        """Whether it has locked or written anything."""

    def now(self) -> int:
        return self._clock_offset + time.monotonic_ns() // 1000

    def _query(self, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self._wire.rows(statement, values)

    def _insert(self, statement: str, row: Sequence[Cell]) -> bool:
        added = self._wire.inserts(statement, row)
        self.holds |= added
        return added

    def _apply(self, change: Change) -> None:
        arrays = len(change.rows) > 1
        values = list(zip(*change.rows, strict=True)) if arrays else change.rows[0]
        self._wire.queue(statements.write(self._dialect, change, arrays=arrays), values)
        self.holds = True


class Contention:
    """What the threads of one process share about locked rows."""

    def __init__(self, pool_size: int) -> None:
        self.lines = WeakValueDictionary[Hashable, "threading.Lock"]()
        """Of those who wait for the same rows, one tries."""
        self.tries = threading.Semaphore(max(pool_size // 4, 1))
        """However many rows are waited for, most of the pool stays free."""
        self.holders: dict[str, str] = {}
        """For an instance that was skipped, the transaction that had it."""


class OwnTransaction(PostgresTransaction):
    """`begin` takes a connection and begins a transaction on it. `end` undoes what is left and gives it back."""

    def __init__(
        self,
        begin: Callable[[], Session],
        end: Callable[[Session], None],
        contention: Contention,
        dialect: Dialect,
        writable: bool,
    ) -> None:
        self.session = begin()
        super().__init__(self.session, dialect, writable, self.session.clock_offset)
        self._begin, self._end, self._contention = begin, end, contention
        self._is_connected = True
        self._waited = 0.0

    def release(self) -> None:
        if self._is_connected:
            self._is_connected = False
            self._end(self.session)

    def _apply(self, change: Change) -> None:
        super()._apply(change)
        if len(change.rows) >= _FEWEST_ROWS_AHEAD and self.session.is_direct:
            self.session.send_ahead()

    def add(self, table: Table[Row, Any], row: Row) -> bool:
        return self._wait_for((table, row[: len(table.key)]), partial(super().add, table, row))

    def find(
        self,
        table: Table[Row, Any],
        where: Sequence[Is[Any]] = (),
        *,
        order: Sequence[str] = (),
        descending: bool = False,
        limit: int | None = None,
        lock: Lock = Lock.NONE,
    ) -> list[Row]:
        read = partial(super().find, table, where, order=order, descending=descending, limit=limit, lock=lock)
        if lock is Lock.NONE:
            return read()
        rows = self._wait_for((table, repr(where)), read) if lock is Lock.WAIT else read()
        self.holds |= bool(rows)
        if lock is Lock.SKIP and table is INSTANCES:
            most = next((len(test.value) for test in where if test[:2] == ("id", "in")), limit)
            if len(rows) != most:
                shape, values = split(where)
                query = statements.select(
                    self._dialect, table, shape, tuple(order), descending, bool(limit), None
                )
                holders = dict(self._query(query, [*values, limit] if limit else values))
                if self._win(self._contested(holders, rows)):
                    return read()
        return rows

    # Callers

    def _wait_for(self, rows: Hashable, lock: Callable[[], T]) -> T:
        """One that holds nothing yet waits without a connection: a new transaction is as good as its old one."""
        if self.holds:
            return lock()
        contention, began = self._contention, time.monotonic()
        if rows not in contention.lines:
            try:
                return self._within(_CALLERS_WAIT, lock)
            except StillLocked:
                pass
        self.release()
        pause, line = _SHORTEST_PAUSE_SECONDS, contention.lines.setdefault(rows, threading.Lock())
        with line:
            while True:
                with contention.tries:
                    self._wire = self.session = self._begin()
                    self._is_connected = True
                    try:
                        return self._within(_CALLERS_WAIT, lock)
                    except StillLocked:
                        self.release()
                        if time.monotonic() - began >= self.session.longest_wait:
                            raise
                stop_if_cancelled()
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _within(self, limit: str, lock: Callable[[], T]) -> T:
        self._wire.queue(f"SET LOCAL lock_timeout = '{limit}'")
        value = lock()
        self._wire.queue("SET LOCAL lock_timeout TO DEFAULT")
        return value

    # Workers

    def _contested(self, holders: dict[str, str], locked: Sequence[tuple[Any, ...]]) -> list[str]:
        """The skipped instances whose lock has changed hands since they were last skipped.

        While callers queue for a lock it is never free, so a worker has to queue too. A host's long transaction
        keeps its lock, and so is waited for once at most.
        """
        for row in locked:
            holders.pop(row[0], None)
        earlier = self._contention.holders
        contested = [key for key, holder in holders.items() if earlier.get(key, holder) != holder]
        if len(earlier) > _MOST_REMEMBERED:
            earlier.clear()
        earlier.update(holders)
        return contested

    def _win(self, ids: list[str]) -> bool:
        """Waits for their locks, unless this transaction has waited enough."""
        if not ids or self._waited >= _WORKERS_WAIT_SECONDS:
            return False
        began = time.monotonic()
        lock = partial(super().find, INSTANCES, [Is("id", "in", ids)], lock=Lock.WAIT)
        self._wire.queue("SAVEPOINT contested")
        try:
            self._within(f"{_WORKERS_WAIT_SECONDS}s", lock)
        except StillLocked:
            self._wire.run("ROLLBACK TO contested")
            return False
        finally:
            self._waited += time.monotonic() - began
            # If the next savepoint cannot be made, nothing must roll back to this one.
            self._wire.queue("RELEASE contested")
        self.holds = True
        return True
