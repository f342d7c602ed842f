"""A transaction in plain SQL, on a DB-API cursor. What needs one database's tricks takes several statements here."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from operator import attrgetter
from typing import Any

from wfcore_adapters.stores.port import AnyTable, Cell, Change, Delete, Is, Key, Lock, Put, Row, Table
from wfcore_adapters.stores.sql import statements
from wfcore_adapters.stores.sql.base import SqlTransaction, split
from wfcore_adapters.stores.sql.statements import Dialect

# A planner may turn a longer list into a join, which locks in an order of its own.
_KEYS_AT_ONCE = 500


class PlainTransaction(SqlTransaction):
    """`guard` surrounds each call to the driver, and turns its errors into `Abort`."""

    def __init__(
        self,
        dialect: Dialect,
        writable: bool,
        cursor: Any,
        guard: Callable[[], AbstractContextManager[None]],
        is_duplicate: Callable[[Exception], bool],
    ) -> None:
        super().__init__(dialect, writable)
        self._cursor, self._guard, self._is_duplicate = cursor, guard, is_duplicate
        self._numbered = re.compile(rf"{re.escape(dialect.mark)}(\d+)")
        # Asked even without a clock, since it also shows that the connection is alive.
        [(now,)] = self.run(f"SELECT {dialect.now or 'NULL'}")
        self._clock_offset = (time.time_ns() // 1000 if now is None else int(now)) - _monotonic_micros()

    def now(self) -> int:
        return self._clock_offset + _monotonic_micros()

    def run(self, statement: str, *values: Sequence[Cell]) -> list[tuple[Any, ...]]:
        """A cell of bytes is read as UTF-8."""
        with self._guard():
            self._cursor.execute(statement, *values)
            rows = self._cursor.fetchall() if self._cursor.description else ()
            return [tuple(cell.decode() if type(cell) is bytes else cell for cell in row) for row in rows]

    def _bound(self, statement: str, values: Sequence[Any]) -> tuple[str, list[Cell]]:
        """With the driver's placeholders for the numbered ones, and one for each member of a list."""
        cells: list[Cell] = []

        def marks(found: re.Match[str]) -> str:
            value = values[int(found[1]) - 1]
            members = value if type(value) is list else [value]
            cells.extend(members)
            return ", ".join([self._dialect.mark] * len(members)) or "NULL"

        return self._numbered.sub(marks, statement), cells

    def _query(self, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self.run(*self._bound(statement, values))

    def _insert(self, statement: str, row: Sequence[Cell]) -> bool:
        with self._guard():
            try:
                self._cursor.execute(*self._bound(statement, row))
            except Exception as error:
                if self._is_duplicate(error):
                    return False
                raise
            return bool(self._cursor.rowcount == 1)

    def _apply(self, change: Change) -> None:
        table = change.table
        if isinstance(change, Put) and table.columns == table.key:
            for row in change.rows:
                self.add(table, row)
            return
        if isinstance(change, Delete) and change.columns[0] != table.key[0]:
            # A DELETE takes no hint, and one that scans the table waits for every row that is locked.
            keys = [key for cells in change.rows for key in self._keys(table, _equal(change.columns, cells))]
            change = Delete(table, table.key, keys)
        numbered = statements.write(self._dialect, change)
        places = [int(number) - 1 for number in self._numbered.findall(numbered)]
        if rows := [[row[place] for place in places] for row in change.rows]:
            with self._guard():
                self._cursor.executemany(self._numbered.sub(self._dialect.mark, numbered), rows)

    def distinct(self, table: AnyTable, column: str) -> list[Cell]:
        values: list[Cell] = []
        while rows := self.find(
            table, [Is(column, ">", last) for last in values[-1:]], order=[column], limit=1
        ):
            values.append(getattr(rows[0], column))
        return values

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
        """Locks by key alone: through another index, a database may lock what it only passes, in any order."""
        if lock is Lock.NONE:
            return super().find(table, where, order=order, descending=descending, limit=limit)
        if limit is None and [test[:2] for test in where] == [(*table.key, "in")]:
            rows = self._lock(table, [(key,) for key in where[0].value if key is not None], (), lock)
        else:
            rows, tried, size = [], set[Key](), limit
            while True:
                page = self._keys(table, where, order=order, descending=descending, limit=size)
                keys = [key for key in page if key not in tried][: limit and limit - len(rows)]
                rows += self._lock(table, keys, where, lock)
                tried.update(keys)
                if not (lock is Lock.SKIP and size and keys) or len(rows) == limit:
                    break
                size *= 2  # Others have some of this page, so it looks further.
        rows = [row for row in rows if all(getattr(row, column) is not None for column in order)]
        return sorted(rows, key=attrgetter(*order), reverse=descending) if order else rows

    def _keys(self, table: AnyTable, where: Sequence[Is[Any]], **page: Any) -> list[Key]:
        return [row[: len(table.key)] for row in self.find(table, where, **page)]

    def _lock(
        self, table: Table[Row, Any], keys: list[Key], where: Sequence[Is[Any]], lock: Lock
    ) -> list[Row]:
        """Those that still meet `where` once they are locked."""
        ending, rows = self._dialect.wait if lock is Lock.WAIT else self._dialect.skip, []
        for by_key in _batches(table, keys):
            shape, values = split([*by_key, *where])
            query = statements.select(self._dialect, table, shape, table.key, False, False, lock)
            rows += [table.row(*cells) for cells in self._query(query + ending, values)]
        return rows


def _equal(columns: Sequence[str], cells: Sequence[Cell]) -> list[Is[Any]]:
    return [Is(column, "=", cell) for column, cell in zip(columns, cells, strict=True)]


def _batches(table: AnyTable, keys: list[Key]) -> Iterator[list[Is[Any]]]:
    """Conditions that name each of the keys once, in order."""
    for start, group in groupby(sorted(set(keys)), lambda key: key[:-1]):
        ends = [key[-1] for key in group]
        for first in range(0, len(ends), _KEYS_AT_ONCE):
            yield [
                *_equal(table.key[:-1], start),
                Is(table.key[-1], "in", ends[first : first + _KEYS_AT_ONCE]),
            ]


def _monotonic_micros() -> int:
    return time.monotonic_ns() // 1000
