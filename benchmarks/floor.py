"""What the databases alone can do: per step, one state replaced and one history row added, 64 to a commit."""

import sqlite3
from collections.abc import Callable
from contextlib import closing

from benchmarks.measuring import seconds

_BATCH = 64
_INSTANCES = 20 * _BATCH
_STEPS = 10
_TABLES = (
    "CREATE TABLE states (id bigint PRIMARY KEY, body text)",
    "CREATE TABLE history (id bigint, step bigint, body text, PRIMARY KEY (id, step))",
)


def _rate(commit: Callable[[list[int], int, str, str], None]) -> float:
    def run() -> None:
        for first in range(0, _INSTANCES, _BATCH):
            for step in range(_STEPS):
                commit(list(range(first, first + _BATCH)), step, str(step) * 500, "h" * 100)

    return _INSTANCES * _STEPS / seconds(run)


def steps_a_second(url: str) -> float:
    return _sqlite(url.removeprefix("sqlite:///")) if url.startswith("sqlite") else _postgres(url)


def _sqlite(path: str) -> float:
    def commit(ids: list[int], step: int, state: str, line: str) -> None:
        with connection:
            connection.executemany("UPDATE states SET body = ? WHERE id = ?", [(state, i) for i in ids])
            connection.executemany("INSERT INTO history VALUES (?, ?, ?)", [(i, step, line) for i in ids])

    with closing(sqlite3.connect(path)) as connection:
        for statement in ("PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL", *_TABLES):
            connection.execute(statement)
        with connection:
            connection.executemany("INSERT INTO states VALUES (?, '')", [(i,) for i in range(_INSTANCES)])
        return _rate(commit)


def _postgres(url: str) -> float:
    import psycopg

    def commit(ids: list[int], step: int, state: str, line: str) -> None:
        connection.execute(
            "WITH updated AS (UPDATE states SET body = new.body FROM unnest(%b::bigint[], %b::text[]) new(id, body)"
            " WHERE states.id = new.id)"
            " INSERT INTO history SELECT id, %s, body FROM unnest(%b::bigint[], %b::text[]) new(id, body)",
            [ids, [state] * len(ids), step, ids, [line] * len(ids)],
        )

    with psycopg.connect(url, autocommit=True) as connection:
        for statement in (*_TABLES, f"INSERT INTO states SELECT generate_series(0, {_INSTANCES - 1}), ''"):
            connection.execute(statement)
        return _rate(commit)
