"""The store's statements on a host's connection, for each driver."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from time import monotonic
from typing import Any

import psycopg
from psycopg.pq import PipelineStatus, TransactionStatus

from wfcore_adapters.stores.awaited import AwaitedCall, Cancelled
from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.postgres.wire import Channel, Wire, refusal
from wfcore_adapters.stores.sql.hosts import ASYNCPG, is_a, wrong_kind

_LOOK_SECONDS = 0.05  # How often a statement that waits looks whether its call was cancelled.


class HostChannel(Channel):
    place = ""
    """Where it leads, if the driver tells."""
    opening: str | None = None
    """The BEGIN that the host's next statement would send, if the driver has not sent it with ours."""
    _is_interruptible = False

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Lets a cancelled call end a statement that waits. Outside a savepoint, that would fail the transaction."""
        self._is_interruptible = True
        try:
            yield
        finally:
            self._is_interruptible = False


def channel_to(host: object, patience: float, stall_timeout: float) -> HostChannel:
    if isinstance(host, psycopg.Connection):
        return _Psycopg(host, patience)
    if is_a(host, "psycopg2.connection"):
        return _Psycopg2(host)
    if isinstance(host, AwaitedCall):
        if isinstance(host.driver, psycopg.AsyncConnection):
            return _AsyncPsycopg(host, patience)
        if is_a(host.driver, *ASYNCPG):
            return _Asyncpg(host, stall_timeout)
        host = host.driver
    raise wrong_kind(host, "PostgreSQL", "psycopg, psycopg2 or asyncpg")


class _Psycopg(Wire, HostChannel):
    def __init__(self, host: psycopg.Connection[Any] | psycopg.AsyncConnection[Any], patience: float) -> None:
        if host.closed:
            raise Abort("`connection` is closed.")
        if host.info.pipeline_status != PipelineStatus.OFF or host.info.encoding != "utf-8":
            raise Abort("`connection` must have the client encoding UTF8, and not be in pipeline mode.")
        super().__init__(host, patience)
        self.place = f" at {host.info.host}:{host.info.port}"
        if not host.autocommit:
            level = host.isolation_level
            words = ["BEGIN", f"ISOLATION LEVEL {level.name.replace('_', ' ')}" if level else ""]
            words.append({True: "READ ONLY", False: "READ WRITE", None: ""}[host.read_only])
            words.append({True: "DEFERRABLE", False: "NOT DEFERRABLE", None: ""}[host.deferrable])
            self.opening = " ".join(words)


class _AsyncPsycopg(_Psycopg):
    """Beneath, it is libpq's connection all the same, so the call's thread talks to the server itself."""

    def __init__(self, call: AwaitedCall, patience: float) -> None:
        super().__init__(call.driver, patience)
        self._call = call

    def stirs_within(self, seconds: float) -> bool:
        until = monotonic() + seconds
        while not super().stirs_within(min(seconds, _LOOK_SECONDS)):
            if monotonic() >= until:
                return False
            if self._is_interruptible and self._call.is_cancelled:
                with suppress(psycopg.Error, CancelledError):
                    self._call.on_loop(self._call.driver.cancel_safe(timeout=self._patience)).result()
        return True


class _OneByOne(HostChannel):
    """For a driver that has no pipeline. It begins transactions, and notices a dead server, in its own way."""

    def __init__(self) -> None:
        self._queue: list[tuple[str, Sequence[Any]]] = []

    @abstractmethod
    def _execute(self, statement: str, values: list[Any]) -> list[tuple[Any, ...]]: ...

    def queue(self, statement: str, values: Sequence[Any] = ()) -> None:
        self._queue.append((statement, values))

    def rows(self, statement: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        self.queue(statement, values)
        try:
            return [
                self._execute(text, [list(cell) if isinstance(cell, tuple) else cell for cell in cells])
                for text, cells in self._queue
            ][-1]
        except Exception as error:  # Drivers raise built-in errors too, as for a value that they cannot send.
            state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
            message = str(error).partition("\n")[0]  # Without the server's DETAIL, which quotes rows.
            state = state or ("08" if self._is_closed else "")
            raise refusal(state, message or type(error).__name__, error) from None
        finally:
            self._queue.clear()

    def run(self, statement: str, values: Sequence[Any] = ()) -> None:
        self.rows(statement, values)

    def inserts(self, statement: str, values: Sequence[Any]) -> bool:
        return bool(self.rows(f"{statement} RETURNING 1", values))


class _Psycopg2(_OneByOne):
    def __init__(self, host: Any) -> None:
        super().__init__()
        self._host = host

    @property
    def is_idle(self) -> bool:
        return bool(self._host.get_transaction_status() == TransactionStatus.IDLE)

    @property
    def _is_closed(self) -> bool:
        return bool(self._host.closed)

    def _execute(self, statement: str, values: list[Any]) -> list[tuple[Any, ...]]:
        from psycopg2.extensions import cursor as plain_cursor

        with plain_cursor(self._host) as cursor:  # Not the host's kind, whose rows may be dicts.
            named = {str(number): value for number, value in enumerate(values, 1)}
            cursor.execute(re.sub(r"\$(\d+)", r"%(\1)s", statement), named)
            return cursor.fetchall() if cursor.description else []

    def close(self) -> None:
        self._host.close()


class _Asyncpg(_OneByOne):
    """Each statement is awaited on the host's loop."""

    def __init__(self, call: AwaitedCall, stall_timeout: float) -> None:
        super().__init__()
        self._call, self._stall_timeout = call, stall_timeout

    @property
    def is_idle(self) -> bool:
        return not self._call.driver.is_in_transaction()

    @property
    def _is_closed(self) -> bool:
        try:
            return bool(self._call.driver.is_closed())
        except Exception:  # A pool's proxy refuses every call once its connection is lost or given back.
            return True

    def _execute(self, statement: str, values: list[Any]) -> list[tuple[Any, ...]]:
        answer = self._call.on_loop(self._fetch(statement, values))
        try:
            return [tuple(row) for row in answer.result()]
        except CancelledError:
            raise Cancelled from None

    async def _fetch(self, statement: str, values: list[Any]) -> Any:
        import asyncio  # Not for hosts without it, since importing it takes long.

        def through_sqlalchemy(_: object) -> Any:
            # Its adapter sends BEGIN, and names statements as the host's pooler needs. Its `Connection`
            # would be invalidated by an interruption.
            with closing(call.library.connection.cursor()) as cursor:
                cursor.execute(statement, values)
                return cursor.fetchall() if cursor.description else []

        call, give_up_at = self._call, monotonic() + self._stall_timeout
        fetching = asyncio.ensure_future(
            call.driver.fetch(statement, *values)
            if call.given is call.driver
            else call.given.run_sync(through_sqlalchemy)
        )
        while not (await asyncio.wait([fetching], timeout=_LOOK_SECONDS))[0]:
            if call.is_cancelled and self._is_interruptible:
                fetching.cancel()  # asyncpg then cancels the statement, and has the next one wait for that.
            elif call.is_cancelled and monotonic() >= give_up_at:
                call.driver.terminate()
                fetching.cancel()
        return fetching.result()

    def close(self) -> None:
        async def terminate() -> None:
            if not self._is_closed:
                self._call.driver.terminate()

        self._call.on_loop(terminate()).result()
