"""The SQLite store: one file, in WAL mode, for any number of processes on one machine."""

import json
import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

from wfcore_adapters.stores.awaited import AwaitedCall
from wfcore_adapters.stores.common import Abort, Listeners, in_background
from wfcore_adapters.stores.port import AnyTable, Cell, Change, Transaction
from wfcore_adapters.stores.sql import schema, statements
from wfcore_adapters.stores.sql.base import SqlStore, SqlTransaction
from wfcore_adapters.stores.sql.hosts import wrong_kind
from wfcore_adapters.stores.sql.pool import ConnectionPool
from wfcore_adapters.stores.sqlite import library, watching
from wfcore_adapters.stores.sqlite.interpreter import SHORT_TURNS
from wfcore_adapters.stores.sqlite.lending import SqliteLender
from wfcore_adapters.stores.sqlite.locks import PATIENCE_SECONDS, Turnstile, is_busy, when_free

DIALECT = statements.Dialect(
    prefix="wfcore_",
    index_prefix="wfcore_",
    mark="?",
    member="IN (SELECT value FROM json_each({}))",
    hint=" INDEXED BY {}",
    text="text",
    narrow="WITHOUT ROWID",
    busy="",
    fence="--",
)
# sqlite3 lets go of the interpreter lock for each row and each cell, so rows travel together. That costs more work.
# A process that began its last write so recently is short of no turns, and does without.
_QUICK_SECONDS = 0.03
_MOST_ROWS = 64 if sqlite3.sqlite_version_info >= (3, 33) else 1  # That brought UPDATE FROM.
_NO_TURNSTILE = Turnstile(None)
_FAULTS = (sqlite3.Error, OSError, OverflowError, UnicodeEncodeError)
_ALL_ROLLED_BACK = (
    "SQLite has rolled back the whole transaction of `connection`, your own writes included. Begin it anew."
)
_NOT_AS_JSON = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG)
_MAY_PASS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PROTOCOL)


class _Session:
    """A connection, ours or the host's, on which every error is an `Abort` and nothing waits unfairly."""

    def __init__(self, connection: sqlite3.Connection, path: str, timeout: float) -> None:
        self.connection = connection
        self.cursor = sqlite3.Cursor(connection)  # Made directly, it has none of the host's factories.
        self.turnstile = _NO_TURNSTILE
        self.file = path  # Without links, once it exists: the log lies beside that.
        self._path = path
        self._timeout = timeout

    def query(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            try:
                return self.cursor.execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                # Even a reader has to wait while another process sets up or recovers the log.
                if not is_busy(error):
                    raise
                when_free(partial(self.cursor.execute, statement, values), _NO_TURNSTILE, self._timeout)
                return self.cursor.fetchall()
        except _FAULTS as error:
            raise _failure(self._path, error) from error

    def repeat(self, statement: str, rows: Sequence[Sequence[Cell]]) -> int:
        try:
            return self.cursor.executemany(statement, rows).rowcount
        except _FAULTS as error:
            raise _failure(self._path, error) from error

    def lock(self) -> None:
        """Takes the write lock, and begins a transaction unless one is open."""
        try:
            if self.connection.in_transaction:  # It may have the lock already, so it waits for no turn.
                when_free(self._write_nothing, self.turnstile, self._timeout)
            else:
                begin = partial(self.cursor.execute, "BEGIN IMMEDIATE")
                when_free(begin, self.turnstile, self._timeout, PATIENCE_SECONDS)
        except _FAULTS as error:
            raise _failure(self._path, error) from error

    def shorten_log(self) -> None:
        if self.turnstile.log_size() > library.LOG_BYTES:
            self.lock()
            library.checkpoint(self.file)
            self.query("ROLLBACK")  # Only a transaction that begins after the checkpoint starts the log anew.

    def _write_nothing(self) -> None:
        # Looking for the table first would fix a snapshot, which the next commit elsewhere makes useless.
        try:
            self.cursor.execute(f"DELETE FROM {DIALECT.prefix}{schema.VERSIONS} WHERE 0")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            self.cursor.execute(schema.versions_table(DIALECT))

    def version(self) -> int:
        name = DIALECT.prefix + schema.VERSIONS
        exists = self.query("SELECT 1 FROM sqlite_master WHERE name = ?", [name])
        return int(self.query(schema.version_query(DIALECT))[0][0]) if exists else 0

    def commit(self) -> None:
        try:
            self.cursor.execute("COMMIT")
        except sqlite3.Error as error:
            # After a failed write or sync, the whole commit may still be in the log.
            in_doubt = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_IOERR
            raise _failure(self._path, error, in_doubt=in_doubt) from error

    def undo(self, *commands: str) -> None:
        with suppress(sqlite3.Error):  # After some errors SQLite has rolled back by itself.
            for command in commands:
                self.cursor.execute(command)

    def close(self) -> None:
        self.turnstile.close()
        self.connection.close()


def _failure(path: str, error: Exception, *, in_doubt: bool = False) -> Abort:
    code, cause = getattr(error, "sqlite_errorcode", 0), str(error)
    conflict = error if code == sqlite3.SQLITE_BUSY_SNAPSHOT else None
    if conflict:
        cause += (
            ": the transaction of `connection` has read data that changed since, so it can no longer write. "
            "Roll it back and try again; BEGIN IMMEDIATE prevents this"
        )
    elif code == sqlite3.SQLITE_CANTOPEN and os.path.isdir(path):
        cause = "that is a folder, not a file"
    elif code == sqlite3.SQLITE_CANTOPEN and not os.path.isdir(os.path.dirname(path)):
        cause = "its folder does not exist"
    return Abort(
        f"SQLite database {path}: {cause}.",
        transient=code & 0xFF in _MAY_PASS,
        in_doubt=in_doubt,
        conflict=conflict,
    )


def _connect(path: str, timeout: float) -> _Session:
    library.check()
    try:
        with ExitStack() as on_failure:
            connection = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False, cached_statements=512
            )
            session = on_failure.enter_context(closing(_Session(connection, path, timeout)))
            schema.is_current(session.version())  # A newer database is refused before anything changes.
            if session.query("PRAGMA journal_mode = WAL") != [("wal",)]:
                raise Abort(f"SQLite database {path}: it cannot be put in WAL mode.")
            for setting in library.SETTINGS:
                session.query(setting)
            is_current = schema.is_current(session.version())  # This read also creates the log.
            session.file = os.path.realpath(path)
            session.turnstile = Turnstile(session.file)
            if not is_current:
                session.lock()
                schema.migrate(DIALECT, session.version(), session.query)
                session.commit()
            on_failure.pop_all()
            return session
    except _FAULTS as error:
        raise _failure(path, error) from error


def _json_list(values: list[Cell]) -> str:
    text = json.dumps(values, ensure_ascii=False)
    if (
        "\\u0000" in text
    ):  # No cell contains NUL, but `json_each` would cut such a value short, and it could match one.
        text = json.dumps([v for v in values if not (isinstance(v, str) and "\0" in v)], ensure_ascii=False)
    # Older libraries misread an escaped pair of surrogates, so only lone ones are escaped.
    return text.encode(errors="backslashreplace").decode()


class _Transaction(SqlTransaction):
    def __init__(self, session: _Session, writable: bool, quick_until: float = math.inf) -> None:
        super().__init__(DIALECT, writable)
        self._session = session
        self._quick_until = quick_until

    def _may_be_crowded(self) -> bool:
        return self._writable and time.monotonic() >= self._quick_until

    def now(self) -> int:
        return time.time_ns() // 1000

    def _query(self, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self._session.query(statement, [_json_list(v) if type(v) is list else v for v in values])

    def _select(self, table: AnyTable, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        if self._may_be_crowded():
            try:
                return list(json.loads(self._query(statements.as_one_cell(table, statement), values)[0][0]))
            except Abort as error:  # JSON cannot hold the bytes of a damaged cell, or a gigabyte.
                if getattr(error.__cause__, "sqlite_errorcode", 0) not in _NOT_AS_JSON:
                    raise
        return self._query(statement, values)

    def _insert(self, statement: str, row: Sequence[Cell]) -> bool:
        return self._session.repeat(statement, [row]) == 1

    def _apply(self, change: Change) -> None:
        if len(change.rows) == 1 or not self._may_be_crowded():
            self._session.repeat(statements.write(DIALECT, change), change.rows)
            return
        for first in range(0, len(change.rows), _MOST_ROWS):
            rows = change.rows[first : first + _MOST_ROWS]
            self._session.repeat(statements.write(DIALECT, change, rows=len(rows)), [[*chain(*rows)]])


class SqliteStore(SqlStore):
    """A writer waits for up to `lock_timeout` seconds for the one before it."""

    has_one_writer = True

    def __init__(self, path: str, *, lock_timeout: float = 60) -> None:
        self.path = os.path.abspath(path)
        self._timeout = lock_timeout
        self._pool = ConnectionPool(partial(_connect, self.path, lock_timeout), empty_for_fork=True)
        self._watcher = ConnectionPool(
            partial(_connect, self.path, lock_timeout), size=1, empty_for_fork=True
        )
        self._listeners = Listeners()
        self._quick_until = 0.0
        self.lender = SqliteLender(self.path)

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        leave = self._listeners.add(wake)
        stop_watching = in_background(
            partial(watching.relay, self._data_version, lambda: self._quick_until, wake)
        )

        def stop() -> None:
            leave()
            stop_watching()

        return stop

    def _data_version(self) -> object:
        session = self._watcher.take()
        try:
            return session, session.query("PRAGMA data_version")  # It counts for one connection alone.
        finally:
            self._watcher.give_back(session, healthy=True)

    def close(self) -> None:
        self._pool.close()
        self._watcher.close()
        self.lender.pool.close()

    @contextmanager
    def _own(self, write: bool) -> Iterator[Transaction]:
        session = self._pool.take()
        transaction, began = _Transaction(session, write, self._quick_until), time.monotonic()
        try:
            with SHORT_TURNS.get():
                if write:
                    session.shorten_log()
                    session.lock()
                else:
                    session.query("BEGIN")
                yield transaction
                session.commit()
        except BaseException:
            session.undo("ROLLBACK")
            raise
        finally:
            self._pool.give_back(session, healthy=not session.connection.in_transaction)
        if write:
            self._quick_until = began + _QUICK_SECONDS
        if transaction.wakes:
            self._listeners.call()

    def _join(self, host: object, write: bool) -> AbstractContextManager[Transaction]:
        call, host = (host, host.driver) if isinstance(host, AwaitedCall) else (None, host)
        if not isinstance(host, sqlite3.Connection):
            raise wrong_kind(host, "SQLite", "sqlite3 or aiosqlite")
        library.check()
        try:
            session = _Session(host, self.path, self._timeout)
            path = os.fsdecode(session.query("PRAGMA database_list")[0][2])
        except sqlite3.Error as error:
            raise Abort(f"`connection` cannot be used: {error}") from error
        if not (os.path.exists(path) and os.path.exists(self.path) and os.path.samefile(path, self.path)):
            raise Abort(f"`connection` is to another database: {path or ':memory:'}, not {self.path}.")
        if not host.in_transaction:
            if not write or host.isolation_level is None or getattr(host, "autocommit", None) is True:
                return self._own(write)  # There is no transaction to join, and none is about to begin.
            # WAL mode can be set only now, outside a transaction.
            self._pool.give_back(self._pool.take(), healthy=True)
        if call and write:
            call.enclose(self._savepoint(session, write))
        return self._savepoint(session, write)

    @contextmanager
    def _savepoint(self, session: _Session, write: bool) -> Iterator[Transaction]:
        host = session.connection
        with ExitStack() as restore:
            restore.enter_context(SHORT_TURNS.get())
            restore.callback(setattr, host, "text_factory", host.text_factory)
            host.text_factory = str
            [(busy_timeout,)] = session.query("PRAGMA busy_timeout")
            restore.callback(session.undo, f"PRAGMA busy_timeout = {busy_timeout}")
            session.query("PRAGMA busy_timeout = 0")
            # Releasing a savepoint outside a transaction would commit, so there `lock` begins one and leaves
            # it open, just as the host's first write would have.
            nested = host.in_transaction
            try:
                if nested:
                    session.query("SAVEPOINT wfcore")
                if write or not schema.is_current(session.version()):
                    with closing(Turnstile(os.path.realpath(self.path))) as session.turnstile:
                        session.lock()
                    # The host may hold the lock, so no other connection can migrate; and it may roll back,
                    # so the outcome is not remembered.
                    schema.migrate(DIALECT, session.version(), session.query)
                yield _Transaction(session, write)
                if nested:
                    session.query("RELEASE wfcore")
            except BaseException as error:
                session.undo(*(("ROLLBACK TO wfcore", "RELEASE wfcore") if nested else ("ROLLBACK",)))
                if nested and not host.in_transaction and isinstance(error, Abort):
                    raise Abort(f"{error} {_ALL_ROLLED_BACK}", transient=error.failure.transient) from error
                raise
