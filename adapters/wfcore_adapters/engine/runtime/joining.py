"""The calls that a transactional handler makes join its transaction by themselves."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.shared import Shared
from wfcore_adapters.stores.port import AnyConnection, Connection

T = TypeVar("T")

HANDLERS_TRANSACTION = ContextVar[tuple[Shared, Callable[[], Connection]] | None](
    "wfcore_joined", default=None
)
"""Whose handler is running, and the way to its connection, which raises once the transaction is over."""


def joined(
    engine: Shared, work: Callable[[Commit], T], connection: AnyConnection | None
) -> tuple[Callable[[Commit], T], AnyConnection | None]:
    current = HANDLERS_TRANSACTION.get()
    if current is None or current[0] is not engine:
        return work, connection

    def unless_over(commit: Commit) -> T:
        current[1]()  # If it has just been rolled back from outside, the store may have begun one of its own.
        return work(commit)

    return unless_over, connection or current[1]()
