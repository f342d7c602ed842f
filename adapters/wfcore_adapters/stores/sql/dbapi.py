"""The SQL store for any database that has a DB-API driver."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from wfcore_adapters.stores.common import Abort, Listeners
from wfcore_adapters.stores.port import AnyTable, Transaction
from wfcore_adapters.stores.sql import schema
from wfcore_adapters.stores.sql.base import SqlStore
from wfcore_adapters.stores.sql.plain import PlainTransaction
from wfcore_adapters.stores.sql.pool import ConnectionPool
from wfcore_adapters.stores.sql.statements import Dialect
from wfcore_adapters.stores.tables import TABLES

_IDLE_SECONDS = 10
_ALL_ROLLED_BACK = (
    "The whole transaction of `connection` is rolled back, your own writes included. Begin it anew."
)


class DbApiStore(SqlStore):
    """A subclass says how to connect, how to make a table, and what the driver's errors mean."""

    def __init__(self, dialect: Dialect, *, pool_size: int = 10) -> None:
        self.dialect = dialect
        self._pool = ConnectionPool(self._open, size=pool_size, idle_seconds=_IDLE_SECONDS)
        self._listeners = Listeners()
        self._has_tables = False

    @abstractmethod
    def connect(self) -> Any:
        """A new connection that any thread may use, without autocommit, at the level READ COMMITTED."""

    @abstractmethod
    def schema(self, table: AnyTable) -> Iterable[str]:
        """Statements that make a table, or add what it lacks. Each may run again, and in two processes at once."""

    @abstractmethod
    def is_transient(self, error: Exception) -> bool:
        """Whether trying again can help, as after a deadlock or a lost connection."""

    def is_duplicate(self, error: Exception) -> bool:
        """For a database on which `Dialect.on_add` answers an existing key with an error."""
        return False

    def join(self, host: Any) -> Any | None:
        """A cursor in the host's transaction, or None if it is in autocommit mode outside of one.

        Raises an exception that says why, for a connection that does not fit.
        """
        raise ValueError("it cannot join the transaction of `connection`")

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        return self._listeners.add(wake)

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _guard(self, *, in_doubt: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            message = f"{type(self).__name__}: {error}."
            raise Abort(message, transient=self.is_transient(error), in_doubt=in_doubt) from error

    def _on(self, cursor: Any, write: bool) -> PlainTransaction:
        return PlainTransaction(self.dialect, write, cursor, self._guard, self.is_duplicate)

    def _open(self) -> Any:
        with self._guard():
            connection = self.connect()
            try:
                self._migrate(self._on(connection.cursor(), True), connection.commit)
            except BaseException:
                connection.close()
                raise
        self._has_tables = True
        return connection

    def _migrate(self, transaction: PlainTransaction, commit: Callable[[], None]) -> None:
        """DDL may commit by itself. So the version is written last, and a migration that was cut short runs again."""
        transaction.run(schema.versions_table(self.dialect))
        [(version,)] = transaction.run(schema.version_query(self.dialect))
        if not schema.is_current(version):
            for table in TABLES:
                for statement in self.schema(table):
                    transaction.run(statement)
            transaction.add(schema.VERSIONS_TABLE, schema.VersionRow(schema.latest_version()))
        commit()

    def _begin(self, write: bool, *, may_retry: bool = True) -> tuple[Any, PlainTransaction]:
        connection = self._pool.take()
        try:
            with self._guard():
                return connection, self._on(connection.cursor(), write)
        except BaseException as error:
            self._pool.give_back(connection, healthy=False)
            if not (may_retry and isinstance(error, Abort)):
                raise
        self._pool.close()  # It died while idle, and most likely so did the rest.
        return self._begin(write, may_retry=False)

    @contextmanager
    def _own(self, write: bool) -> Iterator[Transaction]:
        (connection, transaction), healthy = self._begin(write), False
        try:
            yield transaction
            with self._guard(in_doubt=write):
                connection.commit()
            healthy = True
        except (Exception, Abort):  # After an interrupt, an answer may be half read.
            with suppress(Exception):
                connection.rollback()
                healthy = True
            raise
        finally:
            self._pool.give_back(connection, healthy=healthy)
        if transaction.wakes:
            self._listeners.call()

    def _join(self, host: object, write: bool) -> AbstractContextManager[Transaction]:
        if not self._has_tables:  # On the host's connection, DDL could commit its transaction.
            self._pool.give_back(self._pool.take(), healthy=True)
        with self._guard():
            cursor = self.join(host)
        return self._own(write) if cursor is None else self._savepoint(self._on(cursor, write))

    @contextmanager
    def _savepoint(self, transaction: PlainTransaction) -> Iterator[Transaction]:
        transaction.run("SAVEPOINT wfcore")
        try:
            yield transaction
            transaction.run("RELEASE SAVEPOINT wfcore")
        except BaseException as error:
            try:
                transaction.run("ROLLBACK TO SAVEPOINT wfcore")
                transaction.run("RELEASE SAVEPOINT wfcore")
            except Abort:  # The savepoint is gone, as after a deadlock.
                if isinstance(error, Abort):
                    raise Abort(f"{error} {_ALL_ROLLED_BACK}", transient=error.failure.transient) from error
            raise
