"""The `Store` protocol: keyed tables, a few kinds of query, and transactions.

A store knows nothing of workflows. `tables.py` lists what it keeps; a column holds text (valid Unicode
without NUL, ordered by code point), a 64-bit integer, or None.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from attrs import frozen
from returns.result import Result

Cell: TypeAlias = str | int | None
Key: TypeAlias = tuple[str | int, ...]
Row = TypeVar("Row", bound=tuple[Any, ...])
T = TypeVar("T")


@frozen(eq=False)
class Table(Generic[Row]):
    """`row` is a named tuple whose first fields are the `key`.

    Each index lists columns that queries filter and sort by, and holds only the rows whose first such
    column is not None.
    """

    name: str
    row: type[Row]
    key: tuple[str, ...]
    indexes: tuple[tuple[str, ...], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.row.__annotations__)


class Is(NamedTuple):
    """A condition on one column. As in SQL, a None in the column meets none of them.

    `in` takes a sequence of values.
    """

    column: str
    operator: Literal["=", "<", "<=", ">", ">=", "in"]
    value: Any


class Lock(Enum):
    """What a read does about rows, in a store where writers run side by side. Locks last until the end."""

    NONE = "none"
    WAIT = "wait"  # Lock them in key order, and return them as they are once locked.
    SKIP = "skip"  # Lock them, and leave out those that another transaction has locked.


class Insert(NamedTuple):
    """Rows whose keys are new."""

    table: Table[Any]
    rows: Sequence[tuple[Any, ...]]


class Put(NamedTuple):
    """Rows that replace any with the same key."""

    table: Table[Any]
    rows: Sequence[tuple[Any, ...]]


class Update(NamedTuple):
    """Each row is a key followed by new values for `columns`. A missing key is passed over."""

    table: Table[Any]
    columns: tuple[str, ...]
    rows: Sequence[tuple[Any, ...]]


class Delete(NamedTuple):
    """Removes every row whose `columns` equal one of `rows`."""

    table: Table[Any]
    columns: tuple[str, ...]
    rows: Sequence[tuple[Any, ...]]


Change: TypeAlias = Insert | Put | Update | Delete


@frozen
class StoreFailure:
    """`message` names the cause and holds no password. Trying again can help if it is `transient`.

    With `in_doubt` the commit was sent and its answer lost, so it may have happened.
    """

    message: str
    transient: bool = False
    in_doubt: bool = False


class Transaction(Protocol):
    """Reads see what was committed before them, and this transaction's own writes."""

    def now(self) -> int:
        """The store's time, in microseconds since 1970."""

    def get(self, table: Table[Row], keys: Sequence[str], lock: Lock = Lock.NONE) -> list[Row]:
        """The rows that exist for `keys`, in any order. Only for tables whose key is one column."""

    def find(
        self,
        table: Table[Row],
        where: Sequence[Is] = (),
        *,
        order: Sequence[str] = (),
        descending: bool = False,
        limit: int | None = None,
        lock: Lock = Lock.NONE,
    ) -> list[Row]:
        """The rows that meet all of `where` and have no None in `order`. Ties come in any order."""

    def count(
        self, table: Table[Any], where: Sequence[Is] = (), *, by: Sequence[str] = ()
    ) -> dict[tuple[Cell, ...], int]:
        """How many rows meet `where`, for each combination of the columns `by` that has any."""

    def distinct(self, table: Table[Any], column: str) -> list[Cell]:
        """The values of an index's first column, sorted, at a cost that follows their number."""

    def add(self, table: Table[Row], row: Row) -> bool:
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
