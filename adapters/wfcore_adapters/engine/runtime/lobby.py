"""Where callers wait to share a commit, and so its lock and its sync.

Whoever next has a write transaction takes all who wait into it, and tells them once it has committed. That is the
worker, while one offers its rounds. Otherwise it is the first caller, and then a thread for those who came meanwhile.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from wfcore import Refused
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.errors import ConfigurationError, InvalidInput, NotFound
from wfcore_adapters.stores.port import StoreFailure

T = TypeVar("T")

Work: TypeAlias = Callable[[Commit], T]
"""It waits for no lock, and raises one of `_REFUSALS` only before it has changed anything."""
Tell: TypeAlias = Callable[[Any], None]
"""Gets the work's value or an exception, once, on any thread. It must not block."""

_REFUSALS = (InvalidInput, NotFound, Refused)
_MOST_AT_ONCE = 256
_INTERRUPTED = StoreFailure("The thread that made the commit was interrupted.", in_doubt=True)


class _Caller(NamedTuple):
    work: Work[object]
    tell: Tell


class _Spoiled(Exception):
    """One caller's work has broken the commit, and only making each alone shows whose."""


class Party:
    """The callers of one transaction."""

    def __init__(self, waiting: deque[_Caller]) -> None:
        self.callers: list[_Caller] = []
        self._waiting = waiting
        self._outcomes: list[object] = []

    def take_all(self) -> None:
        with suppress(IndexError):  # Another thread may be taking them too.
            while self._waiting and len(self.callers) < _MOST_AT_ONCE:
                self.callers.append(self._waiting.popleft())

    def work(self, commit: Commit) -> None:
        self.take_all()
        self._outcomes = []
        for caller in self.callers:
            try:
                self._outcomes.append(caller.work(commit))
            except _REFUSALS as refusal:
                self._outcomes.append(refusal)

    def committed(self) -> None:
        for caller, outcome in zip(self.callers, self._outcomes, strict=True):
            caller.tell(outcome)

    def failed(self, error: BaseException) -> None:
        """Each gets an exception of its own, as they raise on different threads."""
        for caller in self.callers:
            caller.tell(StoreFailed(error.failure if isinstance(error, StoreFailed) else _INTERRUPTED))


class Lobby:
    def __init__(self, command: Callable[[Work[Any]], Any]) -> None:
        self.waiting: deque[_Caller] = deque()
        self._command = command
        self._lock = threading.Lock()
        self._leader: threading.Thread | None = None
        self._worker: threading.Thread | None = None
        self._ring: Callable[[], None] | None = None

    # Callers

    def run(self, work: Work[T]) -> T:
        me = threading.current_thread()
        if me in (self._leader, self._worker):  # From a signal's or a logger's handler.
            return cast(T, self._command(work))
        told: SimpleQueue[T | Exception] = SimpleQueue()
        try:
            with self._lock:
                self._enter(_Caller(work, told.put))
                self._leader = self._leader or (None if self._ring else me)
            if self._leader is me:
                self._commit(self.waiting)
        finally:
            self._step_down(me)
        if isinstance(outcome := told.get(), Exception):
            raise outcome
        return outcome

    def submit(self, work: Work[object], tell: Tell) -> None:
        """For a caller who must not block."""
        with self._lock:
            self._enter(_Caller(work, tell))
        self._step_down(None)

    def _enter(self, caller: _Caller) -> None:
        self.waiting.append(caller)
        if self._ring:
            self._ring()

    # Leading

    def _step_down(self, leader: threading.Thread | None) -> None:
        """If that is who leads, a thread takes over those who still wait."""
        if self._leader is not leader:
            return
        with self._lock:
            if self._leader is not leader:
                return
            is_needed = self.waiting and not self._ring
            self._leader = thread = (
                threading.Thread(target=self._lead, name="wfcore-starts") if is_needed else None
            )
        try:
            if thread:
                thread.start()
        except RuntimeError:
            self._leader = threading.current_thread()
            self._lead()

    def _lead(self) -> None:
        try:
            while self.waiting and not self._ring:
                self._commit(self.waiting)
        finally:
            self._step_down(threading.current_thread())

    def _commit(self, waiting: deque[_Caller]) -> None:
        party = Party(waiting)

        def work(commit: Commit) -> None:
            try:
                party.work(commit)
                commit.flush()
            except Exception:
                if len(party.callers) > 1:
                    raise _Spoiled from None
                raise

        try:
            self._command(work)
        except _Spoiled:
            for caller in party.callers:
                self._commit(deque([caller]))
        except BaseException as error:
            if not party.callers:  # They have met the same obstacle, and need not each sit through it again.
                party.take_all()
            if isinstance(error, Exception) and (
                len(party.callers) == 1 or isinstance(error, ConfigurationError)
            ):
                for caller in party.callers:
                    caller.tell(error)
            else:
                party.failed(error)
            if not isinstance(error, Exception):
                raise
        else:
            party.committed()

    # The worker

    def offer_rounds(self, ring: Callable[[], None]) -> None:
        """Until it withdraws the offer, this thread answers `ring` with a round that has a `Party`."""
        if self._worker is None:
            with self._lock:
                if self._worker is None:
                    self._worker, self._ring = threading.current_thread(), ring

    def withdraw_offer(self) -> None:
        if self._worker is threading.current_thread():
            with self._lock:
                self._worker = self._ring = None
            self._step_down(None)

    def commit_apart(self, party: Party) -> None:
        """For those whose round has certainly not committed."""
        self._commit(deque(party.callers))
