"""Transactional calls: the handler's writes and its success are one commit.

Any other outcome is rolled back and reported as usual. That is right even after a commit whose answer was lost: the
report waits for the instance's lock, and the core refuses it if the success is there.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from time import monotonic
from typing import Any, TypeAlias

from wfcore import CallHandler, Definition, Failed, GivenBack, Lost, Outcome, Succeeded
from wfcore.effects import WAIT_FOR_TRANSACTION
from wfcore.hosting import is_out, is_wanted, printable, rejection
from wfcore.values.times import micros_in
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.runtime.joining import HANDLERS_TRANSACTION
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.runtime.shared import log
from wfcore_adapters.engine.worker.jobs import ClaimedJob, too_late
from wfcore_adapters.engine.worker.timeouts import timed_out
from wfcore_adapters.errors import ConfigurationError, StoreError
from wfcore_adapters.performers.handler_api import Fail
from wfcore_adapters.performers.handlers.context import ContextFactory, in_context
from wfcore_adapters.performers.results import outcome_of_error
from wfcore_adapters.stores import MemoryStore
from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.lending import Guard, lender_of
from wfcore_adapters.stores.port import Lock

TransactionFactory: TypeAlias = Callable[[], AbstractContextManager[Any]]
Call: TypeAlias = Callable[[Callable[[], Any]], Outcome]
"""Runs the handler, given the way to its connection."""

_PAUSE = timedelta(seconds=1)
_NO_LENDER = "this store lends no connection to transactional handlers; give the engine a `transaction`"


class Transactions:
    def __init__(
        self, runtime: Runtime, given: TransactionFactory | None, around: ContextFactory | None
    ) -> None:
        lender = lender_of(runtime.store)
        self._runtime = runtime
        self._around = around or nullcontext
        # A store in memory runs the handler all the same, for tests.
        without = nullcontext if isinstance(runtime.store, MemoryStore) else None
        self._open: TransactionFactory | None = given or (lender.lend if lender else without)

    def check(self, definitions: Mapping[str, Definition]) -> None:
        problems = [
            definition.located(place, task.at.problem(_NO_LENDER))
            for place, definition in definitions.items()
            for task in definition.tasks.values()
            if self._open is None and getattr(task, "transactional", False)
        ]
        if problems:
            raise ConfigurationError(problems)

    def perform(self, job: ClaimedJob, action: CallHandler, call: Call) -> Outcome:
        """A success has been recorded, as `job.is_recorded` then says."""
        if self._open is None:
            return Failed(action.id, _NO_LENDER, "configuration")
        attempt = _Attempt(self._runtime, job, action)
        try:
            # Outside the transaction, since it may close the very connection.
            in_context(self._around, attempt.run)(self._open, call)
        except (Exception, Abort) as error:
            return attempt.outcome or attempt.outcome_of(error)
        assert attempt.outcome is not None
        return attempt.outcome


class _RollBack(Exception):
    """The task has not succeeded."""


class _Attempt:
    def __init__(self, runtime: Runtime, job: ClaimedJob, action: CallHandler) -> None:
        self.outcome: Outcome | None = None
        """Once it is certain."""
        self._runtime = runtime
        self._job = job
        self._action = action
        self._joins = not isinstance(runtime.store, MemoryStore)
        self._connection: Any = None
        self._guard: Guard | None = None
        self._began = self._is_over = self._timed_out = self._may_have_committed = False

    def run(self, open_transaction: TransactionFactory, call: Call) -> None:
        with ExitStack() as transaction:
            self._connection = transaction.enter_context(open_transaction())
            joined = self._connection if self._joins else None
            if self._joins and joined is None:
                raise Fail("`transaction` must yield its connection", "configuration")
            # On SQLite this waits for the write lock.
            time = self._runtime.attempt(self._time_if_wanted, connection=joined)
            if lender := lender_of(self._runtime.store):
                self._guard = lender.guard(joined, self._action.timeout.total_seconds())
                transaction.callback(self._guard.close)
            with self._watched(time), self._joined_by_calls():
                outcome = call(self._current_connection)
            if self._timed_out:
                raise self._roll_back(timed_out(self._job))
            if self._guard and self._guard.is_cut_off:
                raise self._roll_back(self._cut_off())
            if not isinstance(outcome, Succeeded):
                raise self._roll_back(outcome)
            if self._guard:
                self._guard.lift()

            def record(commit: Commit) -> Commit:
                self._record(commit, outcome)
                if not self._joins:  # A test's own commit may yet fail.
                    transaction.close()
                return commit

            commit = self._runtime.attempt(record, connection=joined)
            self._may_have_committed = True
        if not self._may_have_committed:
            raise Fail("`transaction` must not suppress exceptions", "configuration")
        self.outcome, self._job.is_recorded = outcome, True
        if self._joins:
            self._runtime.committed(commit)

    def _roll_back(self, outcome: Outcome) -> _RollBack:
        self.outcome = outcome
        return _RollBack()

    def _time_if_wanted(self, commit: Commit) -> int:
        live = commit.lock([self._job.key[0]], Lock.NONE).get(self._job.key[0])
        if self._job.unwanted or not (live and is_wanted(live.state, self._action.id)):
            raise self._roll_back(too_late(self._job))
        return commit.time

    def _record(self, commit: Commit, outcome: Succeeded) -> None:
        live = commit.lock([self._job.key[0]], Lock.WAIT).get(self._job.key[0])
        if live:
            commit.step(live)  # What has fallen due comes first, and may end the attempt.
        if not (live and is_out(live.state, outcome.id)):
            raise self._roll_back(Lost(outcome.id, "worker_lost"))
        if failure := rejection(self._action, commit.step(live, [outcome])):
            raise self._roll_back(failure)
        commit.outbox.finish_job(self._job.key)
        commit.flush()

    # While the handler runs

    def _current_connection(self) -> Any:
        if self._is_over:
            raise StoreError("the transaction of this handler is over")
        if self._connection is None:
            raise Fail(
                "a store in memory has no connection; give the engine a `transaction`", "configuration"
            )
        return self._connection

    @contextmanager
    def _joined_by_calls(self) -> Iterator[None]:
        token = HANDLERS_TRANSACTION.set((self._runtime, self._current_connection) if self._joins else None)
        try:
            yield
        finally:
            HANDLERS_TRANSACTION.reset(token)

    @contextmanager
    def _watched(self, time: int) -> Iterator[None]:
        """The timeout counts only in here. It has a thread, as the worker's may be waiting for this write lock."""
        job, timeout = self._job, self._action.timeout
        job.alarm = alarm = threading.Event()
        watch = threading.Thread(target=partial(self._watch, alarm), name="wfcore-timeout", daemon=True)
        watch.start()
        _allow(job, time, timeout)
        self._began = True
        try:
            yield
        finally:
            self._is_over = True
            alarm.set()
            watch.join()
            _allow(job, time, timeout + WAIT_FOR_TRANSACTION)

    def _watch(self, alarm: threading.Event) -> None:
        alarm.wait(min(self._action.timeout.total_seconds(), threading.TIMEOUT_MAX))
        if self._is_over:
            return
        self._timed_out = self._is_over = self._job.unwanted = True
        try:
            if self._guard:
                self._guard.revoke()
        except (Exception, Abort) as error:
            place = f"{self._job.key[0]} {self._action.label}"
            log.warning("%s has timed out, but keeps its locks: %s", place, printable(str(error)))

    # Errors around the handler

    def _cut_off(self) -> Lost:
        return Lost(self._action.id, "worker_lost", "The connection to the database was lost")

    def outcome_of(self, error: BaseException) -> Outcome:
        outcome = outcome_of_error(self._action.id, error)
        if isinstance(error, Abort | StoreFailed):
            outcome, may_pass = Failed(outcome.id, str(error), "transaction"), error.failure.transient
        elif self._began:
            may_pass = isinstance(outcome, Failed) and outcome.unknown
        else:  # Drivers and frameworks all have these names for a database or a pool that does not answer.
            may_pass = type(error).__name__ in ("OperationalError", "TimeoutError", "PoolTimeout")
        if not may_pass:
            return outcome
        if self._may_have_committed:
            return self._cut_off()
        return GivenBack(
            outcome.id, f"Nothing was written, because the store failed: {outcome.message}", _PAUSE
        )


def _allow(job: ClaimedJob, time: int, length: timedelta) -> None:
    job.timeout_at, job.timeout_at_monotonic = time + micros_in(length), monotonic() + length.total_seconds()
