"""Runs one of the engine's plain calls on a host's async connection.

The call gets a thread, so that no wait and no long step holds up the loop. That thread is never one of a pool: those
who wait for a lock could fill it, and keep out the one who holds the lock. The host's connections bound their number.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from wfcore_adapters.engine.runtime.failures import store_error
from wfcore_adapters.stores.awaited import AwaitedCall
from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.sql.hosts import ASYNC_SQLALCHEMY, is_a, library_connection, refusing_unusable

T = TypeVar("T")

# By a connection's id. Calls on one connection take turns, or one's rollback could undo the other's writes.
_turns = WeakValueDictionary[int, asyncio.Lock]()


def on_own_thread(work: Callable[[], T], name: str) -> asyncio.Future[T]:
    thread = ThreadPoolExecutor(1, name)
    working = asyncio.get_running_loop().run_in_executor(thread, work)
    thread.shutdown(wait=False)
    return working


class Courier(threading.local):
    """Brings values from any thread to tasks. Waking a loop is a system call, so all that is ready shares one."""

    _letters: "_Letters | None" = None

    def expect(self) -> tuple[asyncio.Future[Any], Callable[[object], None]]:
        """A future, and the way to settle it. Its task may give up meanwhile, and its loop may close."""
        loop = asyncio.get_running_loop()
        if self._letters is None or self._letters.loop is not loop:
            self._letters = _Letters(loop)
        future = loop.create_future()
        return future, partial(self._letters.put, future)


class _Letters:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._ready: deque[tuple[asyncio.Future[Any], object]] = deque()
        self._is_announced = False

    def put(self, future: asyncio.Future[Any], value: object) -> None:
        self._ready.append((future, value))
        if not self._is_announced:
            self._is_announced = True
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_announced = False
        while self._ready:
            future, value = self._ready.popleft()
            if not future.done():
                future.set_result(value)


async def join(connection: Any, call: Callable[..., T]) -> T:
    """`call` takes the keyword `connection`."""
    if is_a(connection, "sqlalchemy.async_scoped_session"):
        connection = connection()
    try:
        async with _turns.setdefault(id(connection), asyncio.Lock()):
            return await _join(connection, call)
    except Abort as abort:
        raise store_error(abort.failure, None) from abort.__cause__


async def _join(given: Any, call: Callable[..., T]) -> T:
    library = driver = given
    with refusing_unusable():
        if is_a(given, *ASYNC_SQLALCHEMY):
            library, driver = await given.run_sync(_behind)
        # aiosqlite has a thread for each connection, and no public way to run a function there.
        lite = driver if is_a(driver, "aiosqlite.Connection") else None
        driver = lite._conn if lite else driver
    on_loop = partial(asyncio.run_coroutine_threadsafe, loop=asyncio.get_running_loop())
    awaited = AwaitedCall(given, library, driver, on_loop)
    work = partial(copy_context().run, awaited.run, partial(call, connection=awaited))
    async with driver.lock if is_a(driver, "psycopg.AsyncConnection") else nullcontext():
        running = asyncio.ensure_future(lite._execute(work)) if lite else on_own_thread(work, "wfcore-call")
        return await _outcome(running, awaited)


def _behind(session_or_connection: object) -> tuple[Any, Any]:
    connection = library_connection(session_or_connection)
    return connection, connection.connection.driver_connection


async def _outcome(running: asyncio.Future[T], call: AwaitedCall) -> T:
    """However often it is cancelled, it waits until the thread has let go of the host's connection."""
    task, cancellation = asyncio.current_task(), None
    assert task
    earlier = task.cancelling()
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as error:
            cancellation, call.is_cancelled = error, True
    if cancellation and (running.cancelled() or running.exception()):
        raise cancellation
    if cancellation:
        # It came too late to undo the writes. So the call returns, and the task's next wait is cancelled.
        task.get_loop().call_soon(_cancel_again, task, earlier, cancellation)
    return running.result()


def _cancel_again(task: asyncio.Task[Any], earlier: int, cancellation: asyncio.CancelledError) -> None:
    if task.cancelling() > earlier:  # A timeout whose block has ended meanwhile has taken its request back.
        task.uncancel()
        task.cancel(*cancellation.args)
