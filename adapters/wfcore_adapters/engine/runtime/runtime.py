"""The transactions that everything else runs in, and what follows their commit."""

import logging
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import Factory, define, evolve

from wfcore import Definition, Kind, Refused
from wfcore.hosting import printable
from wfcore.problems import unwrapped
from wfcore.scheduling import QueueState
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.repository.controls import DAMAGED_QUEUE
from wfcore_adapters.engine.runtime.catalog import adopt, needs_adopting
from wfcore_adapters.engine.runtime.checks import children_of, warnings_for
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.failures import StoreFailed, store_error
from wfcore_adapters.engine.runtime.joining import Ambient, is_on_its_own, joined
from wfcore_adapters.engine.runtime.lobby import Lobby
from wfcore_adapters.engine.runtime.shared import Shared, log
from wfcore_adapters.engine.runtime.waiters import Waiters, is_at_rest
from wfcore_adapters.errors import InvalidInput, NotFound, Unprocessable
from wfcore_adapters.forks import PerProcess
from wfcore_adapters.stores.awaited import stop_if_cancelled
from wfcore_adapters.stores.port import AnyConnection, Lock, Store, Transaction

if TYPE_CHECKING:
    from wfcore_adapters.telemetry import Telemetry

T = TypeVar("T")

_LEVELS = dict.fromkeys((Kind.FAILED, Kind.LATE_RESULT, Kind.WARNING), logging.WARNING) | dict.fromkeys(
    (Kind.INSTANCE_STARTED, Kind.INSTANCE_FINISHED, Kind.REVIEW, Kind.CANCEL, Kind.MIGRATED), logging.INFO
)


@define(kw_only=True, slots=False)
class Runtime(Shared):
    store: Store
    providers: tuple[Any, Any]
    telemetry: "Telemetry | None" = None
    sources: dict[str, Definition] = Factory(dict)
    """The engine's own workflows, by where they came from."""
    warnings: list[str] | None = None
    """About those. None while there are handlers that they have not been checked against."""
    in_use: bool = False
    ambient: Ambient | None = None
    instead_of_waiting: Callable[[], object] | None = None
    waiters: PerProcess[Waiters] = Factory(lambda: PerProcess(Waiters))
    lobby: PerProcess[Lobby] = Factory(
        lambda self: PerProcess(partial(Lobby, self.command, InvalidInput, NotFound, Refused)),
        takes_self=True,
    )
    """For starts, which read nothing that another has written, and are refused before they change anything."""
    commands: PerProcess[Lobby] = Factory(
        lambda self: PerProcess(partial(Lobby, self.command)), takes_self=True
    )

    @property
    def has_one_writer(self) -> bool:
        """Then a write transaction, once begun, waits for no lock."""
        return getattr(self.store, "has_one_writer", False)

    def find_telemetry(self) -> None:
        """Hosts set their providers up at any time, so it looks on first use and whenever a worker starts."""
        # A host that has not imported OpenTelemetry has set no provider, and is spared the import.
        if self.telemetry is None and (
            any(self.providers) or ("opentelemetry" in sys.modules and _has_provider())
        ):
            from wfcore_adapters.telemetry import Telemetry

            self.telemetry = Telemetry(*self.providers)

    def read(self, work: Callable[[Commit], T], connection: AnyConnection | None = None) -> T:
        return self.attempt(work, write=False, connection=connection)

    def query(self, ask: Callable[[Repository], T], connection: AnyConnection | None = None) -> T:
        return self.read(lambda commit: ask(commit.repo), connection)

    def command(self, work: Callable[[Commit], T], connection: AnyConnection | None = None) -> T:
        """Runs a caller's work and commits it, or leaves it in the host's transaction."""
        work, connection = joined(self, work, connection)
        if connection is None:
            self.register()
        elif not self.in_use:
            self._begin_use(connection)
        flushing = partial(_flushing, work)
        try:
            try:
                return self.attempt(flushing, connection=connection)
            except StoreFailed as error:
                # Worth one more try only if nothing can have been committed, as for the victim of a deadlock.
                if connection is not None or error.failure.in_doubt or not error.failure.transient:
                    raise
                return self.attempt(flushing)
        except Unprocessable as fault:
            if connection is None:
                self.set_aside(fault)
            raise

    def short_command(self, work: Callable[[Commit], T], connection: AnyConnection | None = None) -> T:
        """Where callers would take turns at one lock, they share a commit. Each sees what those before it wrote."""
        if connection is None and self.has_one_writer and is_on_its_own(self):
            return self.commands.get().run(partial(_flushing, work))
        return self.command(work, connection)

    def attempt(
        self, work: Callable[[Commit], T], *, write: bool = True, connection: AnyConnection | None = None
    ) -> T:
        work, connection = joined(self, work, connection)

        def within(tx: Transaction) -> tuple[Commit, T]:
            commit = Commit(self, Repository(tx))
            value = work(commit)
            stop_if_cancelled()
            return commit, value

        result = self.store.transact(within, write=write, connection=connection)
        commit, value = unwrapped(result, lambda failure: store_error(failure, connection))
        if connection is None:
            self.committed(commit)
        elif commit.written:
            # The host may yet roll back, but a cached state is used only if the store has it.
            self.cache.get().keep(commit.written.values())
        return value

    def committed(self, commit: Commit) -> None:
        if commit.written:
            self.cache.get().keep(commit.written.values())
            if awaited := (waiters := self.waiters.get()).by_instance:
                states = [stored.state for _, _, stored in commit.written.values()]
                waiters.tell([(each.id, each) for each in states if each.id in awaited and is_at_rest(each)])
        if commit.on_commit:  # Before the log, one of whose handlers may be waiting for it.
            commit.on_commit()
        level = log.getEffectiveLevel()
        for state, records in commit.logged:
            if self.telemetry:
                self.telemetry.count(state, records)
            for record in records:
                if (own := _LEVELS.get(record.kind, logging.DEBUG)) >= level:
                    extra = {"instance_id": state.id, "task": record.task, "kind": record.kind.value}
                    text = printable(record.message)
                    log.log(own, "%s %s %s: %s", state.id, record.task or "-", record.kind, text, extra=extra)
        for instance_id, task, trace in commit.tracebacks:
            indented = "".join(f"\n    {printable(line)}" for line in trace.split("\n"))
            extra = {"instance_id": instance_id, "task": task, "kind": "traceback"}
            log.warning("%s %s raised:%s", instance_id, task, indented, extra=extra)

    def set_aside(self, fault: Unprocessable) -> None:
        self.attempt(lambda commit: commit.set_aside(fault))
        log.error("%s; it is now a dead letter", printable(str(fault)))
        if self.telemetry:
            self.telemetry.count_dead_letter()

    def register(self) -> None:
        """Deploys the engine's own definitions, queues and subscriptions, on first use."""
        if not self.in_use:
            self._begin_use(None)
        if not self.registered:
            self.find_telemetry()
            if self.read(lambda commit: self._register(commit, dry=True)):
                self.attempt(lambda commit: self._register(commit, dry=False))
            self.registered = True

    def _begin_use(self, connection: AnyConnection | None) -> None:
        """By now the handlers are registered. Raises `ConfigurationError` for as long as a workflow has a problem."""
        if children_of(self.sources) - self.catalog.own.keys():
            self.warnings = self.query(lambda repo: warnings_for(self, self.sources, repo=repo), connection)
        for line in warnings_for(self, self.sources) if self.warnings is None else self.warnings:
            log.warning("%s", printable(line))
        self.in_use = True

    def _register(self, commit: Commit, *, dry: bool) -> bool:
        """Returns whether anything is, or was, to be written."""
        repo = commit.repo
        self.catalog.forget_replaced(repo)
        definitions = [
            each
            for each in sorted(self.catalog.own.values(), key=lambda each: each.id)
            if needs_adopting(repo, each)
        ]
        kinds = self.subscribers.keys() - repo.subscriptions() if self.subscribers else set()
        queues = [name for name in sorted(self.queues) if self._with_own_limits(name, repo.queue(name))]
        if not dry:
            # Only these are locked, so a host's transaction that holds another keeps no worker from starting.
            for name in queues:
                if queue := self._with_own_limits(name, repo.queue(name, Lock.WAIT)):
                    repo.put_queue(name, queue)
                    commit.outbox.give_turns(repo.held_back(name))  # The old rate no longer counts.
            repo.subscribe(kinds)
            for definition in definitions:
                adopt(repo, definition, commit.time)
        return bool(definitions or kinds or queues)

    def _with_own_limits(self, name: str, stored: QueueState | None) -> QueueState | None:
        """None if nothing is to be written. A damaged queue may have been paused, so a person decides on it."""
        own = self.queues[name]
        queue = evolve(stored or own, concurrency=own.concurrency, rate=own.rate, per=own.per)
        return None if stored is DAMAGED_QUEUE or queue == stored else queue


def _flushing(work: Callable[[Commit], T], commit: Commit) -> T:
    value = work(commit)
    commit.flush()
    return value


def _has_provider() -> bool:
    """Until a host sets one, OpenTelemetry's API hands out stand-ins of its own."""
    try:
        from opentelemetry import metrics, trace
    except ImportError:
        return False
    providers = ((trace, trace.get_tracer_provider()), (metrics, metrics.get_meter_provider()))
    return any(not type(provider).__module__.startswith(api.__name__) for api, provider in providers)
