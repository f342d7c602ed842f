"""What a store offers to transactional handlers, as its attribute `lender`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn, Protocol

from wfcore_adapters.errors import StoreError
from wfcore_adapters.stores.port import Store

_CANNOT_END = (
    "a transactional handler cannot commit, roll back or close its connection; return to commit, or raise"
)
ENDED = f"The handler's transaction has ended, by an error in a statement or by a rollback: {_CANNOT_END}"
NO_TRANSACTION = "`transaction` gave a connection that commits each statement by itself."
_ENDINGS = ("commit", "rollback", "close")


class Guard(Protocol):
    """Has the database refuse to commit a transaction, while a handler runs in it."""

    @property
    def is_cut_off(self) -> bool:
        """Whether the connection to the database was lost."""

    def lift(self) -> None:
        """Allows the commit. Raises `Abort` if the transaction has ended, or cannot go on."""

    def revoke(self) -> None:
        """From another thread: rolls back, and keeps the handler from writing on."""

    def close(self) -> None:
        """Just before the transaction ends: leaves the connection fit for its next use."""


class Lender(Protocol):
    """Its failures are raised as `Abort`."""

    most_at_once: int

    def lend(self) -> AbstractContextManager[object]:
        """A driver's connection in a transaction, which commits unless the block raises."""

    def guard(self, connection: object, seconds: float) -> Guard:
        """For a transaction that the store has joined, and in which a handler may take that long."""


def lender_of(store: Store) -> Lender | None:
    return getattr(store, "lender", None)


def refuse_ending(*_: object) -> NoReturn:
    raise StoreError(_CANNOT_END)


@contextmanager
def unending(connection: object) -> Iterator[None]:
    """The guard would stop a commit too, but in the database's words, and it cannot stop a rollback."""
    vars(connection).update(dict.fromkeys(_ENDINGS, refuse_ending))
    try:
        yield
    finally:
        for name in _ENDINGS:
            delattr(connection, name)
