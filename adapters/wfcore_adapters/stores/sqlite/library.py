"""What the store needs of the SQLite library, and how it keeps clear of that library's WAL-reset bug.

Before 3.51.3, commits can be lost if one connection begins a checkpoint just as another's commit starts the log anew.
SQLite's automatic checkpoints run after the write lock is let go, which is when the next writer takes its turn. So
they are switched off, and a writer has one made while it holds that lock.
"""

import sqlite3
from contextlib import closing, suppress
from functools import cache

from wfcore_adapters.stores.common import Abort

OLDEST = (3, 24, 0)  # That brought ON CONFLICT DO UPDATE.
LOG_BYTES = 4 * 2**20  # About where SQLite would make a checkpoint itself.
SETTINGS = (
    "PRAGMA synchronous = FULL",
    "PRAGMA fullfsync = ON",  # Without it, macOS leaves data in the drive's cache.
    "PRAGMA wal_autocheckpoint = 0",
    f"PRAGMA journal_size_limit = {LOG_BYTES}",  # So the file is longer only while the log is.
)


@cache
def _has_json() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("SELECT * FROM json_each('[]')")
        except sqlite3.OperationalError:
            return False
    return True


def check() -> None:
    if sqlite3.sqlite_version_info < OLDEST or not _has_json():
        raise Abort(
            f"wfcore needs SQLite {'.'.join(map(str, OLDEST))} or later, with its JSON functions. This Python has "
            f"{sqlite3.sqlite_version}{'' if _has_json() else ', without them'}."
        )


def checkpoint(database: str) -> None:
    """Another connection must hold the write lock. As with an automatic one, a failure only puts it off."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=0)) as connection:
        for statement in (*SETTINGS, "PRAGMA wal_checkpoint(PASSIVE)"):
            connection.execute(statement)
