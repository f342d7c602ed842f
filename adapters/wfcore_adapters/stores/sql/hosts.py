"""Finds the driver's connection behind what a host passes as `connection=`, importing no framework."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from wfcore_adapters.stores.awaited import AwaitedCall
from wfcore_adapters.stores.common import Abort

ASYNC_SQLALCHEMY = ("sqlalchemy.AsyncSession", "sqlalchemy.AsyncConnection")
ASYNCPG = ("asyncpg.Connection", "asyncpg.PoolConnectionProxy")
_ASYNC = (
    *ASYNC_SQLALCHEMY,
    *ASYNCPG,
    "sqlalchemy.async_scoped_session",
    "sqlalchemy.AdaptedConnection",  # What a plain `Session` has within `run_sync`.
    "psycopg.AsyncConnection",
    "aiosqlite.Connection",
)


def is_a(value: object, *names: str) -> bool:
    """Like `isinstance`, for classes given as `package.Class`."""
    kind: type = type(value)
    return not _class_names(kind).isdisjoint(names)


@lru_cache(maxsize=64)
def _class_names(kind: type) -> frozenset[str]:
    return frozenset(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


def is_async(connection: object) -> bool:
    return is_a(connection, *_ASYNC)


@contextmanager
def refusing_unusable() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A framework's own classes cannot be named without importing it.
        raise Abort(f"`connection` cannot be used: {error}") from error


def driver_connection(connection: Any) -> object:
    """Unwraps SQLAlchemy and Django. Anything else is returned as it is, for the store to judge."""
    with refusing_unusable():
        connection = library_connection(connection)
        if is_a(connection, "sqlalchemy.Connection"):
            connection = connection.connection.dbapi_connection
        elif _is_django(connection):
            connection.validate_thread_sharing()
            connection.validate_no_broken_transaction()
            connection.ensure_connection()
            connection = connection.connection
    if is_async(connection):
        raise Abort(
            "`connection` is async, so make the call with `await engine.aio`, and pass it the async "
            "session or connection itself."
        )
    return connection


def library_connection(connection: Any) -> Any:
    """For SQLAlchemy, its `Connection`, in a transaction. Anything else is returned as it is."""
    if is_a(connection, "sqlalchemy.scoped_session"):
        connection = connection()
    if is_a(connection, "sqlalchemy.Session"):
        connection = connection.connection()
    if is_a(connection, "sqlalchemy.Connection") and not connection.in_transaction():
        connection.begin()  # Or the host's `commit()` would see nothing to commit.
    return connection


def _is_django(connection: object) -> bool:
    return hasattr(connection, "in_atomic_block")  # Its wrapper, or its proxy for one.


def as_raised_by(connection: Any, error: Exception) -> Exception:
    """A driver's error, as a statement of the host's own on that connection would have raised it."""
    connection = connection.library if isinstance(connection, AwaitedCall) else library_connection(connection)
    if is_a(connection, "sqlalchemy.Connection"):
        from sqlalchemy.exc import DBAPIError

        dialect = connection.dialect
        wrapped: Exception = DBAPIError.instance(
            None, None, error, dialect.loaded_dbapi.Error, dialect=dialect
        )
        return wrapped
    if _is_django(connection):
        try:
            with connection.wrap_database_errors:
                raise error
        except Exception as translated:
            return translated
    return error


def wrong_kind(host: object, database: str, driver: str) -> Abort:
    kind = type(host)
    return Abort(
        f"This store is on {database}, so `connection` must be a {driver} connection, or a SQLAlchemy "
        f"Connection or Session or a Django connection that uses one, not {kind.__module__}.{kind.__name__}."
    )
