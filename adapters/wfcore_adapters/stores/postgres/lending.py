"""Transactions for handlers on PostgreSQL, on connections apart from the store's, whose settings they could change.

A cursor `WITH HOLD` is run when its transaction commits. So one that must fail makes every commit fail.
"""

import math
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, cast

import psycopg

from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.lending import ENDED, NO_TRANSACTION, unending
from wfcore_adapters.stores.postgres.server import Server
from wfcore_adapters.stores.postgres.session import Session
from wfcore_adapters.stores.postgres.wire import ConnectionLost, cause
from wfcore_adapters.stores.sql.hosts import driver_connection
from wfcore_adapters.stores.sql.pool import ConnectionPool

_CURSOR = "wfcore_no_commit"
_FAILING = "SELECT current_setting('a transactional handler cannot commit')"


class PostgresLender:
    def __init__(self, server: Server, pool_size: int, stall_timeout: float, idle_seconds: float) -> None:
        self.most_at_once = max(pool_size // 2, 1)
        # A handler that hangs keeps its connection, so the workers set the limit and the pool does not.
        self.pool = ConnectionPool(self._connect, size=sys.maxsize, idle_seconds=idle_seconds)
        self._server = server
        self._stall_timeout = stall_timeout

    def _connect(self) -> Session:
        session, stall_timeout = self._server.connect(), self._stall_timeout
        session.prepare, session.is_excused = False, lambda silence: silence < stall_timeout
        # After a handler's ROLLBACK, psycopg then begins a transaction in which nothing can be written.
        session.connection.autocommit, session.connection.read_only = False, True
        if not session.is_direct:
            session.connection.prepare_threshold = None
        return session

    @contextmanager
    def lend(self) -> Iterator[object]:
        session, committed = self.pool.take(), False
        try:
            session.run("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE")
            with unending(session.connection):
                yield session.connection
            session.commit()
            committed = True
        except ConnectionLost:
            self.pool.close()  # The others lead to the same place.
            raise
        finally:
            session.undo("ROLLBACK")
            session.connection.row_factory = psycopg.rows.tuple_row
            self.pool.give_back(session, healthy=committed)

    def guard(self, connection: object, seconds: float) -> "_Guard":
        return _Guard(self._server, connection, seconds, self._stall_timeout)


def _limits(seconds: float) -> str:
    """By these the server frees the locks of a worker that has frozen or vanished."""
    limit = math.ceil(min(seconds * 1000, 2**31 - 1))
    return f"SET LOCAL statement_timeout = {limit}; SET LOCAL idle_in_transaction_session_timeout = {limit}"


class _Guard:
    def __init__(self, server: Server, host: object, seconds: float, stall_timeout: float) -> None:
        self._server = server
        self._host = host
        self._connection = cast(psycopg.Connection[Any], driver_connection(host))
        self._stall_timeout = stall_timeout
        self._name = (
            f"wfcore handler {uuid.uuid4().hex}"  # Finds this very transaction, also behind a pooler.
        )
        if self._connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            raise Abort(NO_TRANSACTION)
        self._run(
            f"SET LOCAL application_name = '{self._name}'; {_limits(seconds + 1)}; "
            f"DECLARE {_CURSOR} CURSOR WITH HOLD FOR {_FAILING}"
        )

    @property
    def is_cut_off(self) -> bool:
        return bool(self._connection.closed)

    def _run(self, statements: str) -> None:
        with self._connection.cursor() as cursor:
            cursor.execute(statements)

    def lift(self) -> None:
        if driver_connection(self._host) is not self._connection:
            raise Abort(ENDED)
        try:
            self._run(f"CLOSE {_CURSOR}; {_limits(self._stall_timeout)}")
        except (psycopg.errors.InvalidCursorName, psycopg.errors.InFailedSqlTransaction):
            raise Abort(ENDED) from None
        except psycopg.Error as error:
            raise Abort(f"PostgreSQL: {cause(error)}", transient=self.is_cut_off) from error

    def revoke(self) -> None:
        with closing(self._server.connect()) as other:
            other.run(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1",
                [self._name],
            )

    def close(self) -> None:
        """All that it has set ends with the transaction."""
