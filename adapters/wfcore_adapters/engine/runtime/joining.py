"""The transaction that a call joins by itself: a transactional handler's, or else that of the host's framework."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Protocol, TypeVar

from wfcore import Refused
from wfcore_adapters.stores.port import AnyConnection, Connection

T = TypeVar("T")
Given = TypeVar("Given")

HANDLERS_TRANSACTION = ContextVar[tuple[object, Callable[[], Connection]] | None](
    "wfcore_joined", default=None
)
"""Whose handler is running, and the way to its connection, which raises once the transaction is over."""


class Ambient(Protocol):
    """A framework that keeps a connection for each thread."""

    def connection(self) -> Connection | None:
        """This thread's, while it has a transaction open."""

    def on_its_thread(self, call: Callable[[], T]) -> Awaitable[T]:
        """Runs the call where the connection of the calling task lives."""


class Joiner(Protocol):
    ambient: Ambient | None


def joined(
    engine: Joiner, work: Callable[[Given], T], connection: AnyConnection | None
) -> tuple[Callable[[Given], T], AnyConnection | None]:
    current = HANDLERS_TRANSACTION.get()
    if current is None or current[0] is not engine:
        return work, engine.ambient.connection() if engine.ambient and connection is None else connection

    def unless_over(commit: Given) -> T:
        current[1]()  # If it has just been rolled back from outside, the store may have begun one of its own.
        return work(commit)

    return unless_over, connection or current[1]()


def is_on_its_own(engine: Joiner) -> bool:
    """Whether a call without `connection` has no transaction to join."""
    return HANDLERS_TRANSACTION.get() is None and (not engine.ambient or engine.ambient.connection() is None)


def refuse_in_ambient_transaction(engine: Joiner) -> None:
    """For calls that wait for work on other connections."""
    if engine.ambient and engine.ambient.connection() is not None:
        raise Refused(
            "no worker sees what an open transaction has written, so this call cannot be made inside `atomic()`; "
            "commit first"
        )
