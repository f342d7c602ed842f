"""The logic that all SQL stores share. They supply connections and a `Dialect`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from returns.result import Failure, Result, Success

from wfcore_adapters.stores.common import READ_ONLY, Abort
from wfcore_adapters.stores.layout import Conditions
from wfcore_adapters.stores.port import (
    AnyTable,
    Cell,
    Change,
    Is,
    Lock,
    Row,
    StoreFailure,
    T,
    Table,
    Transaction,
    Update,
)
from wfcore_adapters.stores.sql import statements
from wfcore_adapters.stores.sql.hosts import driver_connection
from wfcore_adapters.stores.sql.statements import Dialect


class SqlTransaction(ABC):
    def __init__(self, dialect: Dialect, writable: bool) -> None:
        self._dialect = dialect
        self._writable = writable
        self.wakes = False

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def _query(self, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Runs a statement and returns its rows. A list among `values` is the right side of an `in`."""

    @abstractmethod
    def _insert(self, statement: str, row: Sequence[Cell]) -> bool:
        """Runs an INSERT and tells whether it made a row."""

    @abstractmethod
    def _apply(self, change: Change) -> None: ...

    def _select(self, table: AnyTable, statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Like `_query`, for whole rows of a table."""
        return self._query(statement, values)

    def get(self, table: Table[Row, Any], keys: Sequence[str], lock: Lock = Lock.NONE) -> list[Row]:
        return self.find(table, [Is(table.key[0], "in", keys)], lock=lock) if keys else []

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
        shape, values = split(where)
        if limit is not None:
            values.append(limit)
        query = table, shape, tuple(order), descending, limit is not None
        statement = statements.select(self._dialect, *query, lock)
        make, row = tuple.__new__, table.row  # A third of the time that the row's own constructor takes.
        return [make(row, cells) for cells in self._select(table, statement, values)]

    def count(
        self, table: AnyTable, where: Sequence[Is[Any]] = (), *, by: Sequence[str] = ()
    ) -> dict[tuple[Cell, ...], int]:
        shape, values = split(where)
        groups = self._query(statements.count(self._dialect, table, shape, tuple(by)), values)
        return {group[:-1]: group[-1] for group in groups if group[-1]}

    def distinct(self, table: AnyTable, column: str) -> list[Cell]:
        return [value for (value,) in self._query(statements.distinct(self._dialect, table, column), ())]

    def add(self, table: Table[Row, Any], row: Row) -> bool:
        if not self._writable:
            raise RuntimeError(READ_ONLY)
        return self._insert(statements.add(self._dialect, table), row)

    def write(self, changes: Sequence[Change], *, wake: bool = False) -> None:
        if not self._writable:
            raise RuntimeError(READ_ONLY)
        self.wakes |= wake
        for change in changes:
            if change.rows and not (isinstance(change, Update) and not change.columns):
                self._apply(change)


def split(where: Sequence[Is[Any]]) -> tuple[Conditions, list[Any]]:
    shape, values = [], []
    for column, operator, value in where:
        if operator == "in":
            value = list(value)
            if len(value) == 1:  # Only with `=` does an index also give the order of its next column.
                operator, value = "=", value[0]
        shape.append((column, operator))
        values.append(value)
    return tuple(shape), values


class SqlStore(ABC):
    @abstractmethod
    def _own(self, write: bool) -> AbstractContextManager[Transaction]:
        """A transaction on one of the store's connections, which commits unless the block raises."""

    @abstractmethod
    def _join(self, host: object, write: bool) -> AbstractContextManager[Transaction]:
        """A savepoint on the host's connection."""

    def transact(
        self, work: Callable[[Transaction], T], *, write: bool = True, connection: object = None
    ) -> Result[T, StoreFailure]:
        try:
            scope = (
                self._own(write) if connection is None else self._join(driver_connection(connection), write)
            )
            with scope as transaction:
                value = work(transaction)
        except Abort as abort:
            return Failure(abort.failure)
        return Success(value)
