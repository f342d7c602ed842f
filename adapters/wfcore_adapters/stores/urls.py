"""From a database URL to a store. No message here quotes the URL, since it may hold a password."""

import os
import re
from urllib.parse import unquote

from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.stores.memory import MemoryStore
from wfcore_adapters.stores.port import Store
from wfcore_adapters.stores.sqlite import SqliteStore

_FORMS = "sqlite:///relative/path.db, sqlite:////absolute/path.db or postgresql://user@host/database"


def open_store(url: str, *, stall_timeout: float = 30) -> Store:
    """The store that `url` names. It connects, and creates its tables, when it is first used.

    PostgreSQL ends a transaction of ours that has been silent for `stall_timeout` seconds, so that a frozen
    process cannot keep its locks.
    """
    # As in SQLAlchemy's URLs, a driver may follow the scheme. The store uses its own in any case.
    match = re.fullmatch(r"([A-Za-z][A-Za-z0-9]*)(?:\+\w+)?://([^\0]*)", url.strip())
    if not match:
        raise ConfigurationError(f"The database URL does not have one of the forms {_FORMS}.")
    scheme, rest = match[1].lower(), match[2]
    if scheme == "sqlite":
        return _sqlite(rest)
    if scheme in ("postgresql", "postgres"):
        return _postgres(rest, stall_timeout)
    raise ConfigurationError(f"The database URL has the unknown scheme {scheme!r}. Use {_FORMS}.")


def _sqlite(rest: str) -> Store:
    if rest in ("/:memory:", ":memory:"):
        return MemoryStore()
    if rest in ("", "/"):
        raise ConfigurationError("The SQLite URL names no file. Write it as sqlite:///path.db.")
    if not rest.startswith("/"):
        raise ConfigurationError(
            "A SQLite URL has three slashes before a relative path (sqlite:///app.db) and four before an "
            "absolute one (sqlite:////data/app.db)."
        )
    if "?" in rest:
        raise ConfigurationError("A SQLite URL takes no options. Write a ? in a file's name as %3F.")
    if "%00" in rest:
        raise ConfigurationError("The name of a SQLite file cannot contain NUL.")
    return SqliteStore(os.path.expanduser(unquote(rest[1:])))


def _postgres(rest: str, stall_timeout: float) -> Store:
    try:
        from wfcore_adapters.stores.postgres import PostgresStore
    except ImportError as error:
        raise ConfigurationError(
            f"PostgreSQL needs the extra `postgres`: pip install 'psycopg[binary]>=3.2' ({error})."
        ) from error
    return PostgresStore(f"postgresql://{rest}", stall_timeout=stall_timeout)
