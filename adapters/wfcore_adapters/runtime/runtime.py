"""An engine's store, clock and definitions, and the transactions that everything else runs in."""

import logging
import sys
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import evolve
from returns.pipeline import is_successful

from wfcore import Limits
from wfcore.history import Kind
from wfcore.queues import QueueState
from wfcore.times import Micros, to_datetime, to_micros
from wfcore_adapters.errors import ConfigurationError, StoreError
from wfcore_adapters.runtime import burial, catalog
from wfcore_adapters.runtime.catalog import Catalog
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.damage import readable
from wfcore_adapters.runtime.jobs import Notice
from wfcore_adapters.runtime.process import PerProcess, RisingIds
from wfcore_adapters.runtime.queue_rows import queue_row
from wfcore_adapters.runtime.secrets import KnownSecrets
from wfcore_adapters.runtime.state_cache import StateCache
from wfcore_adapters.runtime.unprocessable import Unprocessable
from wfcore_adapters.stores.port import Lock, Put, Store, StoreFailure, Transaction
from wfcore_adapters.stores.tables import QUEUES, SUBSCRIPTIONS, QueueRow, SubscriptionRow

if TYPE_CHECKING:
    from wfcore_adapters.telemetry import Telemetry

T = TypeVar("T")

log = logging.getLogger("wfcore")
log.addHandler(logging.NullHandler())

_LEVELS = {Kind.FAILED: logging.WARNING, Kind.LATE_RESULT: logging.WARNING} | dict.fromkeys(
    (Kind.INSTANCE_STARTED, Kind.INSTANCE_FINISHED, Kind.REVIEW, Kind.CANCEL, Kind.MIGRATED), logging.INFO
)


def one_line(text: str) -> str:
    """A target's text must not be able to forge a line of the log."""
    return text if text.isprintable() else ascii(text)[1:-1]


def _has_global_provider() -> bool:
    """Imports nothing. Until a host sets a provider, OpenTelemetry's API hands out stand-ins of its own."""
    for signal, getter in (("trace", "get_tracer_provider"), ("metrics", "get_meter_provider")):
        api = f"opentelemetry.{signal}"
        get = getattr(sys.modules.get(api), getter, None)
        if get and not type(get()).__module__.startswith(api):
            return True
    return False


class StoreFailed(StoreError):
    def __init__(self, failure: StoreFailure) -> None:
        doubt = " The commit may or may not have happened." if failure.in_doubt else ""
        super().__init__(failure.message + doubt)
        self.failure = failure


class Runtime:
    def __init__(
        self,
        store: Store,
        *,
        clock: Callable[[], datetime] | None,
        limits: Limits,
        timer_retries: int,
        queues: dict[str, QueueState],
        secrets: KnownSecrets,
        providers: tuple[Any, Any],
    ) -> None:
        self.store = store
        self.clock = clock
        self.limits = limits
        self.timer_retries = timer_retries
        self.catalog = Catalog(limits)
        self.cache = PerProcess(StateCache)
        self.subscribers: dict[str, list[Callable[[Notice], object]]] = {}
        self.registered = False
        """Whether the store is known to have this engine's definitions, queues and subscriptions."""
        self.secrets = secrets
        self.queues = queues
        """The limits that this engine was given."""
        self.telemetry: Telemetry | None = None
        self._providers = providers
        self._ids = PerProcess(RisingIds)

    def find_telemetry(self) -> None:
        """Hosts set their providers up at any time, so it looks on first use and whenever a worker starts."""
        if self.telemetry is None and (any(self._providers) or _has_global_provider()):
            from wfcore_adapters.telemetry import Telemetry

            self.telemetry = Telemetry(self, *self._providers)

    def new_id(self, now: Micros) -> str:
        return self._ids.get()(now)

    def time(self, tx: Transaction) -> Micros:
        if self.clock is None:
            return tx.now()
        now = self.clock()
        if not isinstance(now, datetime) or now.utcoffset() is None:
            raise ConfigurationError(f"clock must give a datetime with a time zone, not {now!r}")
        return to_micros(now)

    def transact(
        self, work: Callable[[Transaction], T], *, write: bool = True, connection: object = None
    ) -> T:
        result = self.store.transact(work, write=write, connection=connection)
        if not is_successful(result):
            raise StoreFailed(result.failure())
        return result.unwrap()

    def read(self, work: Callable[[Commit], T], connection: object = None) -> T:
        return self.attempt(work, write=False, connection=connection)

    def command(self, work: Callable[[Commit], T], connection: object = None) -> T:
        """Runs a caller's work and commits it, or leaves it in the host's transaction."""
        if connection is None:
            self.register()

        def flushing(commit: Commit) -> T:
            value = work(commit)
            commit.flush()
            return value

        try:
            try:
                return self.attempt(flushing, connection=connection)
            except StoreFailed as error:
                # Such as a deadlock, of which this was the victim.
                if connection is not None or error.failure.in_doubt or not error.failure.transient:
                    raise
                return self.attempt(flushing)
        except Unprocessable as fault:
            if connection is None:
                self.bury(fault)
            raise

    def attempt(self, work: Callable[[Commit], T], *, write: bool = True, connection: object = None) -> T:
        def within(tx: Transaction) -> tuple[Commit, T]:
            commit = Commit(self, tx)
            return commit, work(commit)

        commit, value = self.transact(within, write=write, connection=connection)
        if connection is None:  # The host may yet roll back.
            self.committed(commit)
        return value

    def committed(self, commit: Commit) -> None:
        if commit.written:
            self.cache.get().keep(commit.written)
        if self.telemetry:
            self.telemetry.committed(commit)
        level = log.getEffectiveLevel()
        for instance_id, records in commit.logged:
            for record in records:
                if (own := _LEVELS.get(record.kind, logging.DEBUG)) >= level:
                    text = one_line(record.message)
                    extra = {"instance_id": instance_id, "task": record.task, "kind": record.kind.value}
                    log.log(
                        own, "%s %s %s: %s", instance_id, record.task or "-", record.kind, text, extra=extra
                    )
        for instance_id, task, trace in commit.tracebacks:
            indented = "".join(f"\n    {one_line(line)}" for line in trace.split("\n"))
            extra = {"instance_id": instance_id, "task": task, "kind": "traceback"}
            log.warning("%s %s raised:%s", instance_id, task, indented, extra=extra)

    def bury(self, fault: Unprocessable) -> None:
        self.transact(lambda tx: burial.bury(tx, fault, self.time(tx)))
        log.error("%s; it is now a dead letter", one_line(str(fault)))
        if self.telemetry:
            self.telemetry.buried()

    def register(self) -> None:
        """Deploys the engine's own definitions, queues and subscriptions, on first use."""
        if not self.registered:
            self.find_telemetry()
            if self.transact(lambda tx: self._register(tx, dry=True), write=False):
                self.transact(lambda tx: self._register(tx, dry=False))
            self.registered = True

    def _register(self, tx: Transaction, *, dry: bool) -> bool:
        """Returns whether anything is, or was, to be written."""
        self.catalog.forget_replaced(tx)
        definitions = catalog.undeployed(tx, self.catalog.own.values())
        kinds = self.subscribers.keys() - {row.kind for row in tx.get(SUBSCRIPTIONS, list(self.subscribers))}
        queues = self._queues_to_change(tx, sorted(self.queues), Lock.NONE)
        if not dry:
            # Only these are locked, so a host's transaction that holds another keeps no worker from starting.
            queues = self._queues_to_change(tx, [row.name for row in queues], Lock.WAIT)
            tx.write(
                [Put(SUBSCRIPTIONS, [SubscriptionRow(kind) for kind in sorted(kinds)]), Put(QUEUES, queues)]
            )
            for definition in definitions:
                catalog.deploy(tx, definition, to_datetime(self.time(tx)))
        return bool(definitions or kinds or queues)

    def _queues_to_change(self, tx: Transaction, names: list[str], lock: Lock) -> list[QueueRow]:
        stored = {row.name: readable(row.body, QueueState) for row in tx.get(QUEUES, names, lock)}
        changed = []
        for name in names:
            own = self.queues[name]
            if queue := stored.get(name, own):  # A damaged one may have been paused, so a person decides.
                queue = evolve(queue, concurrency=own.concurrency, rate=own.rate, per=own.per)
                if queue != stored.get(name):
                    changed.append(queue_row(name, queue))
        return changed
