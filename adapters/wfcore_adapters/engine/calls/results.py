"""Waiting for an instance's result."""

import threading
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, overload

from wfcore import Refused, State, Status
from wfcore.hosting import children_alone_awaited, failure_in, has_children
from wfcore.python.declarations import Run
from wfcore.values import BadValue, Value, copy_of
from wfcore.values.times import SECOND, Duration
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository.base import is_storable
from wfcore_adapters.engine.runtime.commit import Commit, no_instance
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.runtime.joining import HANDLERS_TRANSACTION, refuse_in_ambient_transaction
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.runtime.waiters import Tell, is_at_rest
from wfcore_adapters.errors import (
    InstanceCancelled,
    InstanceFailed,
    NeedsReview,
    NoResult,
    NotFound,
    StillRunning,
    Unprocessable,
)
from wfcore_adapters.stores.port import Lock

R = TypeVar("R")

_OR_UNCOMMITTED = "; if a transaction has started it, commit first"
_IN_A_TRANSACTION = (
    "no worker sees what an open transaction has written, so the result could never come; commit first"
)


class ResultCalls(Calls[Connection]):
    @overload
    def result(self, instance_id: Run[R], *, timeout: Duration | None = None) -> R: ...
    @overload
    def result(self, instance_id: str, *, timeout: Duration | None = None) -> Value: ...
    def result(self, instance_id: str, *, timeout: Duration | None = None, connection: object = None) -> Any:
        """Waits while a worker, in any process, brings the instance to its end. Raises a `NoResult` if it has none."""
        waiting = ResultWait(self._runtime, instance_id, timeout, connection)
        if work := self._runtime.instead_of_waiting:
            work()
            return waiting.give_up()
        told: SimpleQueue[State | Exception] = SimpleQueue()
        leave = waiting.join(told.put)
        try:
            return waiting.conclude(told.get(timeout=waiting.seconds))
        except Empty:
            return waiting.give_up()
        finally:
            leave()


class ResultWait:
    """One call of `result`, apart from how its caller sleeps."""

    def __init__(self, runtime: Runtime, name: str, timeout: Duration | None, connection: object) -> None:
        if connection is not None or HANDLERS_TRANSACTION.get():
            raise Refused(_IN_A_TRANSACTION)
        refuse_in_ambient_transaction(runtime)
        length = None if timeout is None else arguments.duration(timeout, "timeout")
        self.seconds = None if length is None else min(length / SECOND, threading.TIMEOUT_MAX)
        self._runtime = runtime
        self._name = arguments.text(name, "an instance's id")
        if not is_storable(name):
            raise no_instance(name)

    def join(self, tell: Tell) -> Callable[[], None]:
        """Returns the way to leave again."""
        waiters, name = self._runtime.waiters.get(), str(self._name)
        waiters.add(name, tell, partial(_look, self._runtime), self._is_under_way)
        return partial(waiters.remove, name, tell)

    def _is_under_way(self) -> bool:
        cached = self._runtime.cache.get().get(self._name)
        return cached is not None and not is_at_rest(cached.stored.state)

    def give_up(self) -> Any:
        """After a last look, which a timeout of 0 is there for."""
        if (found := _look(self._runtime, [self._name]).get(self._name)) is None:
            raise StillRunning(f"the instance {self._name} has not finished yet, and goes on", self._name)
        return self.conclude(found)

    def conclude(self, found: State | Exception) -> Any:
        """It reads the store only for an instance that waits for review."""
        if isinstance(found, Exception):
            raise found
        if not found.status.finished:
            raise self._runtime.read(lambda commit: _review_needed(commit, found.id, [found.id]))
        if failure := failure_in(found):
            is_cancelled = found.status is Status.CANCELLED
            ending = (
                f"the instance {found.id} {'was cancelled' if is_cancelled else 'failed'}: {failure.message}"
            )
            error = (InstanceCancelled if is_cancelled else InstanceFailed)(
                ending.removesuffix(": "), found.id
            )
            vars(error).update(code=failure.code, reason=failure.message)
            raise error
        return _typed(self._name, found) if isinstance(self._name, Run) else copy_of(found.result)


def _typed(run: Run[Any], state: State) -> object:
    from wfcore_adapters.performers.handlers.structuring import structure

    workflow = run.workflow
    if workflow.name != state.workflow:
        raise NoResult(
            f"the instance {state.id} is one of {state.workflow}, not of {workflow.name}", state.id
        )
    try:
        return structure(state.result, workflow.result_type, "result")
    except BadValue as problem:
        why = (
            "was stopped"
            if state.status is Status.STOPPED
            else f"has a result that {workflow.name} does not: {problem}"
        )
        raise NoResult(f"the instance {state.id} {why}", state.id) from None


def _review_needed(commit: Commit, instance_id: str, family: list[str]) -> NeedsReview:
    """`family` is the instance, and all below it that it waits for."""
    open_ids = commit.repo.open_entry_ids(family)
    entries = commit.repo.entries([each for member in family for each in open_ids.get(member, [])])
    causes = "".join(f": {each.task}: {each.error}" for each in entries[:1])
    where = " in a child" * (len(family) > 1)
    awaited = f"review{where}{causes}" if entries or not where else "a child that is a dead letter"
    error = NeedsReview(f"the instance {instance_id} waits for {awaited}", instance_id)
    error.entries = tuple(each.id for each in entries)
    return error


def _held_up_by_children(commit: Commit, state: State) -> NeedsReview | None:
    """It reads ever larger batches, since mostly the first child can move by itself."""
    family, seen = [state.id, *children_alone_awaited(state)], 1
    while batch := family[seen : 2 * seen]:
        seen += len(batch)
        alive = set(batch) - _dead_among(commit, batch)
        try:
            opened = commit.lock(alive, Lock.NONE)
        except Unprocessable:
            return None
        for child in (opened.get(each) for each in batch if each in alive):
            below = children_alone_awaited(child.state) if child else []
            if not (child and (below or child.state.only_waits_for_review)):
                return None
            family += below
    return _review_needed(commit, state.id, family) if len(family) > 1 else None


def _dead_among(commit: Commit, ids: list[str]) -> set[str]:
    """An instance's letter may also be that of one of its notices."""
    return {each for each in set(commit.repo.instances_with_letters(ids)) if commit.repo.letter(each)}


def _look(runtime: Runtime, names: list[str]) -> dict[str, State | Exception]:
    """A store that is only away is waited for."""

    def read(commit: Commit) -> dict[str, State | Exception]:
        rows = {row.id: row for row in commit.repo.instances(names)}
        active = [row for row in rows.values() if row.status == Status.ACTIVE]
        dead = _dead_among(commit, [row.id for row in active])
        # The row tells all, unless the instance may be waiting for a child.
        childless = {version for version in {row.version for row in active} if _is_childless(commit, version)}
        moving = {row.id for row in active if row.version in childless}
        found = {name: _at_rest(commit, name) for name in names if name not in moving}
        found |= {name: NeedsReview(f"the instance {name} is a dead letter", name) for name in dead}
        return {name: each for name, each in found.items() if each is not None}

    try:
        return runtime.read(read)
    except StoreFailed as error:
        if error.failure.transient:
            return {}
        raise


def _is_childless(commit: Commit, version: str) -> bool:
    return not commit.shared.catalog.version(commit.repo, version).map(has_children).value_or(False)


def _at_rest(commit: Commit, name: str) -> State | Exception | None:
    try:
        state = commit.named(name, Lock.NONE).state
    except NotFound as error:
        # It was started in this process, in a transaction that is still open or was rolled back.
        return (
            Refused(_IN_A_TRANSACTION)
            if commit.shared.cache.get().get(name)
            else NotFound(f"{error}{_OR_UNCOMMITTED}")
        )
    except (Refused, Unprocessable) as error:
        return error
    return state if is_at_rest(state) else _held_up_by_children(commit, state)
