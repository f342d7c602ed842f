"""Talking to PostgreSQL in few round trips: statements queue up, and travel in one libpq pipeline.

This uses psycopg's `pq` layer. Its cursors cost several times as much per statement, and on a host's
connection they would bring in the host's row factories and adapters.
"""

import selectors
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import count
from time import monotonic
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap, Transformer
from psycopg.pq import DiagnosticField, ExecStatus, PipelineStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from wfcore_adapters.stores.common import Abort

# By SQLSTATE: connection faults, shutdown, and our own stall timeout.
_LOST = ("08", "57P", "25P03")
# Conflicts, exhausted resources, cancellation, and I/O errors.
_MAY_PASS = ("40", "53", "57", "58")
# A serialization failure and a deadlock, after which a host runs its transaction again.
_CONFLICTS = ("40001", "40P01")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_ADAPTERS = AdaptersMap(psycopg.adapters)

_FAILED = ExecStatus.FATAL_ERROR
_TEXT, _BINARY = 0, 1
_TEXT_OID, _BIGINT_OID = 25, 20
_array_header = struct.Struct("!5i").pack  # Dimensions, has NULLs, type, length, first subscript.
_bigint = struct.Struct("!iq").pack
_length = struct.Struct("!i").pack
_NULL = _length(-1)


class ConnectionLost(Abort):
    """The connection broke, went silent, or no longer leads to the primary."""


class ReadOnly(ConnectionLost):
    """The server has refused a write."""


class StillLocked(Abort):
    """A wait for a lock ended without it, by a timeout or in a deadlock."""


_KINDS: dict[str, type[Abort]] = {"25006": ReadOnly, "55P03": StillLocked, "40P01": StillLocked}


def cause(error: Exception) -> str:
    return " ".join(str(error).split())


def _array(cells: Sequence[Any]) -> tuple[bytes, int]:
    sample = next((cell for cell in cells if cell is not None), None)
    if sample is None:  # As text, an array need not name its type.
        return b"{%b}" % b",".join([b"NULL"] * len(cells)), _TEXT
    if isinstance(sample, int):
        oid, items = _BIGINT_OID, [_NULL if cell is None else _bigint(8, cell) for cell in cells]
    else:
        oid = _TEXT_OID
        items = [_NULL if cell is None else _length(len(data := cell.encode())) + data for cell in cells]
    return _array_header(1, None in cells, oid, len(cells), 1) + b"".join(items), _BINARY


def _encode(values: Sequence[Any]) -> tuple[list[bytes | None], list[int]]:
    encoded: list[bytes | None] = []
    formats = [_TEXT] * len(values)
    try:
        for value in values:
            if isinstance(value, str):
                if "\0" in value:  # libpq would silently cut the text short.
                    raise Abort("PostgreSQL: text cannot contain NUL.")
                encoded.append(value.encode())
            elif isinstance(value, int):
                encoded.append(b"%d" % value)
            elif value is None:
                encoded.append(None)
            else:
                data, formats[len(encoded)] = _array(value)
                encoded.append(data)
    except (UnicodeEncodeError, struct.error) as error:
        raise Abort(f"PostgreSQL: a value cannot be stored: {error}.") from error
    return encoded, formats


class Channel(ABC):
    """A connection on which every error is an `Abort`."""

    is_excused: Callable[[float], bool] | None = None
    _queue: list[Any]

    @property
    @abstractmethod
    def is_idle(self) -> bool: ...

    @property
    @abstractmethod
    def _is_closed(self) -> bool: ...

    @abstractmethod
    def queue(self, statement: str, values: Sequence[Any] = ()) -> None:
        """The statement goes out with the next one that is not queued, which also reports its failure."""

    @abstractmethod
    def run(self, statement: str, values: Sequence[Any] = ()) -> object: ...

    @abstractmethod
    def rows(self, statement: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def inserts(self, statement: str, values: Sequence[Any]) -> bool:
        """Runs an INSERT and tells whether it made a row."""

    @abstractmethod
    def close(self) -> None: ...

    def undo(self, *statements: str) -> None:
        """Drops what is queued and rolls back. A connection on which that fails has nothing to keep."""
        self._queue.clear()
        if not self._is_closed and not self.is_idle:
            try:
                for statement in statements:
                    self.run(statement)
            except Abort:
                self.close()


class Wire(Channel):
    """After each `patience` seconds of silence it gives up, unless `is_excused`, which is told their total."""

    prepare = False
    """Without this it leaves nothing behind in the session, as befits the host's, or one that a pooler lends."""

    def __init__(
        self, connection: psycopg.Connection[Any] | psycopg.AsyncConnection[Any], patience: float
    ) -> None:
        self._connection = connection
        # An async connection's lock is held by the task that awaits this thread.
        self._lock = connection.lock if isinstance(connection, psycopg.Connection) else nullcontext()
        self._pgconn = connection.pgconn
        self._patience = patience
        self._names: dict[str, bytes] = {}
        self._numbers = count()
        self._queue: list[tuple[str, list[bytes | None], list[int]]] = []
        self._batches = self._answers = 0  # Sent, and not yet received.
        # The statements that those prepare, each with the position of its answer and its name.
        self._preparing: dict[str, tuple[int, bytes]] = {}
        self._decoder = Transformer(_ADAPTERS)
        self._selector = _Selector()
        self._socket = self._pgconn.socket
        self._selector.register(self._socket, selectors.EVENT_READ)

    @property
    def is_idle(self) -> bool:
        return self._pgconn.transaction_status == TransactionStatus.IDLE

    @property
    def _is_closed(self) -> bool:
        return self._connection.closed

    def queue(self, statement: str, values: Sequence[Any] = ()) -> None:
        self._queue.append((statement, *_encode(values)))

    def rows(self, statement: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        result = self.run(statement, values)
        self._decoder.set_pgresult(result)
        rows = self._decoder.load_rows(0, result.ntuples, tuple)
        self._decoder.set_pgresult(None)
        return rows

    def inserts(self, statement: str, values: Sequence[Any]) -> bool:
        return self.run(statement, values).command_tuples == 1

    def run(self, statement: str, values: Sequence[Any] = ()) -> PGresult:
        """One round trip. The first statement that fails stops all that follow it."""
        self.queue(statement, values)
        results: list[PGresult] = []
        with self._in_pipeline(results):
            self._send()
            for _ in range(self._batches):
                self._receive(results)
            self._pgconn.exit_pipeline_mode()
        preparing, self._preparing = self._preparing, {}
        self._batches = self._answers = 0
        failed_at = next((at for at, each in enumerate(results) if each.status == _FAILED), len(results))
        self._names |= {text: name for text, (at, name) in preparing.items() if at < failed_at}
        if failed_at < len(results):
            raise _failure(results[failed_at])
        return results[-1]

    def send_ahead(self) -> None:
        """Has the server work on what is queued meanwhile. The next `run` reports its failure.

        Only on a connection that nobody else uses.
        """
        if not self.is_idle:  # Only once a transaction has begun does a failure stop what is sent later.
            with self._in_pipeline([]):
                self._send()

    @contextmanager
    def _in_pipeline(self, results: list[PGresult]) -> Iterator[None]:
        try:
            with self._lock:
                self._pgconn.enter_pipeline_mode()
                yield
        except psycopg.OperationalError as error:
            self.close()
            last_words = next((_message(each) for each in results if each.status == _FAILED), None)
            reason = last_words or cause(error)
            raise ConnectionLost(
                f"The connection to PostgreSQL was lost: {reason}", transient=True
            ) from error
        except BaseException:
            if not self._connection.closed and self._pgconn.pipeline_status != PipelineStatus.OFF:
                self.close()  # Interrupted halfway, it is of no use to anyone.
            raise
        finally:
            self._queue.clear()

    def _send(self) -> None:
        pgconn, preparing = self._pgconn, self._preparing
        for statement, values, formats in self._queue:
            name = preparing[statement][1] if statement in preparing else self._names.get(statement)
            if not name and self.prepare:
                name = b"s%d" % next(self._numbers)
                preparing[statement] = self._answers, name
                pgconn.send_prepare(name, statement.encode())
                self._answers += 1
            if name:
                pgconn.send_query_prepared(name, values, formats)
            else:
                pgconn.send_query_params(statement.encode(), values, None, formats)
            self._answers += 1
        pgconn.pipeline_sync()  # Only after this does the server time a client that has frozen.
        self._batches += 1
        if pgconn.flush():
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while pgconn.flush():
                self._wait()
            self._selector.modify(self._socket, selectors.EVENT_READ)

    def _receive(self, results: list[PGresult]) -> None:
        pgconn, ended = self._pgconn, False
        while True:
            while pgconn.is_busy():
                self._wait()
            result = pgconn.get_result()
            if result is None:
                if ended:  # One None follows each answer; a second means that no more will come.
                    raise psycopg.OperationalError("the server stopped answering")
            elif result.status == ExecStatus.PIPELINE_SYNC:
                return
            else:
                results.append(result)
            ended = result is None

    def _wait(self) -> None:
        began = monotonic()
        while not self.stirs_within(self._patience):
            if not (self.is_excused and self.is_excused(monotonic() - began)):
                raise psycopg.OperationalError(f"no answer came for {monotonic() - began:.0f} s")
        self._pgconn.consume_input()  # While sending too, or both sides could wait for the other to read.

    def stirs_within(self, seconds: float) -> bool:
        return bool(self._selector.select(seconds))

    def close(self) -> None:
        self._pgconn.finish()


def _failure(result: PGresult) -> Abort:
    state = (result.error_field(DiagnosticField.SQLSTATE) or b"08").decode()
    return refusal(state, _message(result), psycopg.errors.error_from_result(result))


def refusal(state: str, message: str, error: Exception) -> Abort:
    """By its SQLSTATE. `error` is the driver's own."""
    kind = ConnectionLost if state.startswith(_LOST) else _KINDS.get(state, Abort)
    return kind(
        f"PostgreSQL: {message}",
        transient=kind is not Abort or state.startswith(_MAY_PASS),
        conflict=error if state in _CONFLICTS else None,
    )


def _message(result: PGresult) -> str:
    """Leaves out the server's DETAIL, which quotes rows."""
    text = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    return " ".join(text.decode(errors="replace").split())
