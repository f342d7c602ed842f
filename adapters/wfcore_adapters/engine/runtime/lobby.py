"""Where callers wait to share a commit, and so its lock and its sync.

Whoever next has a write transaction takes all who wait into it, and tells them once it has committed. That is the
worker, while one offers its rounds. Otherwise it is the first caller, and then a thread for those who came meanwhile.
"""

import threading
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar, cast

from attrs import define

from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.stores.port import StoreFailure

T = TypeVar("T")

Work: TypeAlias = Callable[[Commit], T]
"""It waits for no lock, and may be run again after a rollback."""
Tell: TypeAlias = Callable[[Any], None]
"""Gets the work's value or an exception, once, on any thread. It must not block."""

_MOST_AT_ONCE = 256
# Whoever should take a caller may be stuck in a log handler, behind a lock of that very caller.
_PATIENCE_SECONDS = 5
_INTERRUPTED = StoreFailure("The thread that made the commit was interrupted.", in_doubt=True)


@define(eq=False)
class _Caller:
    work: Work[object]
    tell: Tell
    alone: bool = False  # It may have spoiled a commit for others.


class _Spoiled(Exception):
    """The commit must be undone for the sake of one of several callers."""


class Party:
    """The callers of one transaction."""

    def __init__(self, lobby: "Lobby") -> None:
        self.callers: list[_Caller] = []
        self.outcomes: list[object] = []
        self.is_told = False
        self._lobby = lobby

    def take_all(self) -> None:
        waiting, callers = self._lobby.waiting, self.callers
        with self._lobby.lock:
            while waiting and len(callers) < _MOST_AT_ONCE:
                if callers and (callers[0].alone or waiting[0].alone):
                    break
                callers.append(waiting.popleft())

    def go_back(self) -> None:
        """After a rollback. There, each can still give up waiting."""
        with self._lobby.lock:
            self._lobby.waiting.extendleft(reversed(self.callers))

    def work(self, commit: Commit) -> None:
        self.take_all()
        self.outcomes, commit.on_commit = [], self._committed
        for caller in self.callers:
            try:
                self.outcomes.append(caller.work(commit))
            except self._lobby.harmless as refusal:
                self.outcomes.append(refusal)

    def _committed(self) -> None:
        self._tell(self.outcomes)

    def failed(self, error: BaseException) -> None:
        """Each gets an exception of its own, as they raise on different threads."""
        failure = error.failure if isinstance(error, StoreFailed) else _INTERRUPTED
        self._tell([StoreFailed(failure) for _ in self.callers])

    def _tell(self, outcomes: list[object]) -> None:
        if not self.is_told:
            self.is_told = True
            for caller, outcome in zip(self.callers, outcomes, strict=True):
                caller.tell(outcome)


class Lobby:
    def __init__(self, command: Callable[[Work[Any]], Any], *harmless: type[Exception]) -> None:
        """Its callers' work raises the `harmless` errors only before it changes anything."""
        self.waiting: deque[_Caller] = deque()
        self.harmless = harmless
        self._command = command
        self.lock = threading.Lock()
        self._leader: threading.Thread | None = None
        self._worker: threading.Thread | None = None
        self._ring: Callable[[], None] | None = None

    # Callers

    def run(self, work: Work[T]) -> T:
        me = threading.current_thread()
        if me in (self._leader, self._worker):  # From a signal's or a logger's handler.
            return cast(T, self._command(work))
        told: SimpleQueue[T | Exception] = SimpleQueue()
        caller = _Caller(work, told.put)
        try:
            with self.lock:
                self._enter(caller)
                self._leader = self._leader or (None if self._ring else me)
            if self._leader is me:
                self._commit()
        finally:
            self._step_down(me)
        try:
            outcome = told.get(timeout=_PATIENCE_SECONDS)
        except Empty:
            if self._leaves(caller):
                return cast(T, self._command(work))
            outcome = told.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _leaves(self, caller: _Caller) -> bool:
        with self.lock:
            if is_there := caller in self.waiting:
                self.waiting.remove(caller)
        return is_there

    def submit(self, work: Work[object], tell: Tell) -> None:
        """For a caller who must not block."""
        with self.lock:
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
        with self.lock:
            if self._leader is not leader:
                return
            is_needed = self.waiting and not self._ring
            self._leader = thread = (
                threading.Thread(target=self._lead, name="wfcore-commits") if is_needed else None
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
                self._commit()
        finally:
            self._step_down(threading.current_thread())

    def _commit(self) -> None:
        party = Party(self)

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
            # If it broke only when all was written, making each alone shows whose fault that is.
            for caller in party.callers[len(party.outcomes) :][:1] or party.callers:
                caller.alone = True
            party.go_back()
        except BaseException as error:
            if party.is_told:
                raise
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

    # The worker

    def offer_rounds(self, ring: Callable[[], None]) -> None:
        """Until it withdraws the offer, this thread answers `ring` with a round that has a `Party`."""
        if self._worker is None:
            with self.lock:
                if self._worker is None:
                    self._worker, self._ring = threading.current_thread(), ring

    def withdraw_offer(self) -> None:
        if self._worker is threading.current_thread():
            with self.lock:
                self._worker = self._ring = None
            self._step_down(None)

    def commit_apart(self, party: Party) -> None:
        """For those whose round has certainly not committed."""
        party.go_back()
        self._commit()
