"""The `Store` protocol: keyed tables, a few kinds of query, and transactions.

A store knows nothing of workflows. `tables.py` lists what it keeps; a column holds text (valid Unicode
without NUL, ordered by code point), a 64-bit integer, or None.
"""

from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from attrs import field, frozen
from returns.result import Result

Cell: TypeAlias = str | int | None
Key: TypeAlias = tuple[str | int, ...]
Row = TypeVar("Row", bound=tuple[Any, ...])
Column = TypeVar("Column", bound=str)
T = TypeVar("T")


@frozen(eq=False)
class Table(Generic[Row, Column]):
    """`row` is a named tuple whose first fields are the `key`, and `Column` is a `Literal` of its fields' names.

    Each index lists columns that queries filter and sort by, and holds only the rows whose first such
    column is not None.
    """

    name: str
    row: type[Row]
    key: tuple[Column, ...]
    indexes: tuple[tuple[Column, ...], ...] = ()

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.row.__annotations__)


AnyTable: TypeAlias = Table[Any, Any]


class Is(NamedTuple, Generic[Column]):
    """A condition on one column. As in SQL, a None in the column meets none of them.

    `in` takes a sequence of values.
    """

    column: Column
    operator: Literal["=", "<", "<=", ">", ">=", "in"]
    value: Any


class Lock(StrEnum):
    """What a read does about rows, in a store where writers run side by side. Locks last until the end."""

    NONE = "none"
    WAIT = "wait"  # Lock them in key order, and return them as they are once locked.
    SKIP = "skip"  # Lock them, and leave out those that another transaction has locked.


class Insert(NamedTuple, Generic[Row]):
    """Rows whose keys are new."""

    table: Table[Row, Any]
    rows: Sequence[Row]


class Put(NamedTuple, Generic[Row]):
    """Rows that replace any with the same key."""

    table: Table[Row, Any]
    rows: Sequence[Row]


class Update(NamedTuple, Generic[Column]):
    """Each row is a key followed by new values for `columns`. A missing key is passed over."""

    table: Table[Any, Column]
    columns: tuple[Column, ...]
    rows: Sequence[tuple[Cell, ...]]


class Delete(NamedTuple, Generic[Column]):
    """Removes every row whose `columns` equal one of `rows`."""

    table: Table[Any, Column]
    columns: tuple[Column, ...]
    rows: Sequence[tuple[Cell, ...]]


Change: TypeAlias = Insert[Any] | Put[Any] | Update[Any] | Delete[Any]


@frozen
class StoreFailure:
    """`message` names the cause and holds no password. Trying again can help if it is `transient`.

    With `in_doubt` the commit was sent and its answer lost, so it may have happened. `conflict` is the driver's own
    error for a serialization failure or a deadlock, which a host's retry loop is to see.
    """

    message: str
    transient: bool = False
    in_doubt: bool = False
    conflict: Exception | None = field(default=None, eq=False, repr=False)


class Connection(Protocol):
    """A host's open transaction: a connection of sqlite3, psycopg, psycopg2, SQLAlchemy or Django, or a session."""

    def commit(self) -> None: ...

    def rollback(self) -> None: ...


class _AwaitsCommit(Protocol):
    def commit(self) -> Awaitable[None]: ...

    def rollback(self) -> Awaitable[None]: ...


class _Asyncpg(Protocol):
    def is_in_transaction(self) -> bool: ...


class _PooledAsyncpg(Protocol):
    def _detach(self) -> object:
        """Its public methods are made at run time, where pyright does not see them."""


AsyncConnection: TypeAlias = _AwaitsCommit | _Asyncpg | _PooledAsyncpg
"""The same for `engine.aio`: an async connection of aiosqlite, psycopg, asyncpg or SQLAlchemy, or an async session."""
AnyConnection: TypeAlias = Connection | AsyncConnection


class Transaction(Protocol):
    """Reads see what was committed before them, and this transaction's own writes."""

    def now(self) -> int:
        """The store's time, in microseconds since 1970."""

    def get(self, table: Table[Row, Any], keys: Sequence[str], lock: Lock = Lock.NONE) -> list[Row]:
        """The rows that exist for `keys`, in any order. Only for tables whose key is one column."""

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
        """The rows that meet all of `where` and have no None in `order`. Ties come in any order."""

    def count(
        self, table: AnyTable, where: Sequence[Is[Any]] = (), *, by: Sequence[str] = ()
    ) -> dict[tuple[Cell, ...], int]:
        """How many rows meet `where`, for each combination of the columns `by` that has any."""

    def distinct(self, table: AnyTable, column: str) -> list[Cell]:
        """The values of an index's first column, sorted, at a cost that follows their number."""

    def add(self, table: Table[Row, Any], row: Row) -> bool:
        """Inserts `row` unless its key exists. Of two transactions that race, the second waits."""

    def write(self, changes: Sequence[Change], *, wake: bool = False) -> None:
        """Applies changes, no two of which touch the same row. `wake` calls the listeners on commit.

        A store may send them with the next read or the commit, so a refusal can come as late as that.
        """


class Store(Protocol):
    def transact(
        self, work: Callable[[Transaction], T], *, write: bool = True, connection: object = None
    ) -> Result[T, StoreFailure]:
        """Runs `work` once and commits durably. If it raises, nothing is kept and the exception passes on.

        With `connection`, the host's open transaction, it runs inside that and commits nothing. Any thread
        may call this, and so may the child of a fork. Without `write`, `work` must only read.
        """

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        """Calls `wake` after commits that ask for it, if the store can. Returns the way to stop that."""

    def close(self) -> None:
        """Frees connections. A later `transact` opens new ones."""
