"""Transactions for handlers on SQLite.

A row that breaks a deferred foreign key makes every commit fail. An authorizer could do that too, but it calls into
Python under SQLite's mutex, so rolling back from another thread could deadlock the whole process.
"""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import cast

from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.lending import ENDED, NO_TRANSACTION, refuse_ending, unending
from wfcore_adapters.stores.sql.hosts import driver_connection
from wfcore_adapters.stores.sql.pool import ConnectionPool
from wfcore_adapters.stores.sqlite import library

_TABLE = "wfcore_no_commit"
_STEPS_BETWEEN_LOOKS = 100_000


class _Lent(sqlite3.Connection):
    __enter__ = refuse_ending


def _connect(path: str) -> _Lent:
    # Should a statement roll the transaction back, the next write begins another instead of committing by itself.
    connection = sqlite3.connect(path, isolation_level="IMMEDIATE", check_same_thread=False, factory=_Lent)
    for setting in (*library.SETTINGS, "PRAGMA foreign_keys = ON"):
        connection.execute(setting)
    return connection


class SqliteLender:
    most_at_once = 1

    def __init__(self, path: str) -> None:
        # A handler that hangs keeps its connection, so the workers set the limit and the pool does not.
        self.pool = ConnectionPool(partial(_connect, path), size=sys.maxsize, empty_for_fork=True)

    @contextmanager
    def lend(self) -> Iterator[object]:
        """The store begins the transaction as it joins, and so waits its turn for the write lock."""
        connection, committed = self.pool.take(), False
        try:
            with unending(connection):
                yield connection
            connection.commit()
            committed = True
        finally:
            with suppress(sqlite3.Error):  # Closing would not, while a cursor of the handler's is open.
                connection.rollback()
            connection.row_factory, connection.text_factory = None, str
            self.pool.give_back(connection, healthy=committed)

    def guard(self, connection: object, seconds: float) -> "_Guard":
        return _Guard(connection)


class _Guard:
    is_cut_off = False

    def __init__(self, host: object) -> None:
        self._host = host
        self._connection = cast(sqlite3.Connection, driver_connection(host))
        self._revoked = False
        if not self._connection.in_transaction:
            raise Abort(NO_TRANSACTION)
        if not self._run("PRAGMA foreign_keys").fetchone()[0]:
            raise Abort(
                "`transaction` must give a connection on which PRAGMA foreign_keys = ON has been run."
            )
        key = f"REFERENCES {_TABLE} DEFERRABLE INITIALLY DEFERRED"
        self._run(f"CREATE TEMP TABLE IF NOT EXISTS {_TABLE} (id INTEGER PRIMARY KEY, absent {key})")
        self._run(f"INSERT INTO {_TABLE} VALUES (1, 0)")
        # Unlike `interrupt`, this spares the rollback, even if the handler has left a cursor open.
        self._connection.set_progress_handler(lambda: self._revoked, _STEPS_BETWEEN_LOOKS)

    def _run(self, statement: str) -> sqlite3.Cursor:
        return sqlite3.Cursor(self._connection).execute(statement)

    def lift(self) -> None:
        if driver_connection(self._host) is not self._connection or not self._is_in_place():
            raise Abort(ENDED)
        self._run(f"DELETE FROM {_TABLE}")

    def _is_in_place(self) -> bool:
        try:
            return bool(self._run(f"SELECT 1 FROM {_TABLE}").fetchall())
        except sqlite3.Error:  # A rollback may have taken the table with it.
            return False

    def revoke(self) -> None:
        self._revoked = True
        self._run("PRAGMA query_only = ON")
        sqlite3.Connection.rollback(self._connection)

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._connection.set_progress_handler(None, 0)
            if self._revoked:
                self._run("PRAGMA query_only = OFF")
            if self._is_in_place():  # SQLAlchemy takes a refused commit for the end, and would keep the lock.
                sqlite3.Connection.rollback(self._connection)
