"""A call that `engine.aio` makes on a host's async connection. It runs on a thread, while its task awaits it."""

from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import define, field

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Cancelled(BaseException):
    """Unwinds the thread of a call whose task was cancelled."""


@define
class AwaitedCall:
    """What a store gets as `connection`, in place of the async one."""

    given: Any
    """What the host passed."""
    library: Any
    """SQLAlchemy's plain `Connection` behind that, or else the same."""
    driver: Any
    """The connection of psycopg or asyncpg, or the one of sqlite3 within aiosqlite's."""
    on_loop: "Callable[[Coroutine[Any, Any, Any]], Future[Any]]"
    is_cancelled: bool = False
    _savepoint: ExitStack = field(init=False, factory=ExitStack)
    _has_savepoint: bool = field(init=False, default=False)

    def enclose(self, savepoint: AbstractContextManager[object]) -> None:
        """The first savepoint given lasts for the rest of the call, which may take several transactions."""
        if not self._has_savepoint:
            self._savepoint.enter_context(savepoint)
            self._has_savepoint = True

    def run(self, call: Callable[[], T]) -> T:
        """The caller gives it a `contextvars` context of its own, since the thread may outlive it."""
        _CURRENT.set(self)
        with self._savepoint:
            value = call()
            if self._has_savepoint:  # Without one, it may have committed.
                stop_if_cancelled()
        return value


_CURRENT: ContextVar[AwaitedCall] = ContextVar("wfcore_awaited_call")


def stop_if_cancelled() -> None:
    """For where a call waits, or is about to keep its writes."""
    if (call := _CURRENT.get(None)) and call.is_cancelled:
        raise Cancelled
