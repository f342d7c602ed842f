"""`Engine`: what a host embeds."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from datetime import datetime, timedelta
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from wfcore import Cancel, Definition, Event, Limits, Record, Signal
from wfcore.interpreter.step import DEFAULT_TIMER_RETRIES
from wfcore.limits import DEFAULT_LIMITS
from wfcore.times import Micros, parse_duration
from wfcore_adapters.api import instances, overview, upkeep
from wfcore_adapters.api.dead_letters import DeadLetters
from wfcore_adapters.api.human_tasks import HumanTasks
from wfcore_adapters.api.instances import Instance
from wfcore_adapters.api.paging import Page, one_more
from wfcore_adapters.api.queues import Queue, Queues, queue_limits
from wfcore_adapters.api.reviews import Reviews
from wfcore_adapters.api.timers import Timers
from wfcore_adapters.errors import ConfigurationError, InvalidInput, NotFound, Refused, WfcoreError
from wfcore_adapters.performers.mail import MailPerformer
from wfcore_adapters.performers.webhook import WebhookPerformer
from wfcore_adapters.runtime import catalog
from wfcore_adapters.runtime.catalog import Source, read_definitions
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.jobs import NOTICE_KINDS, Notice, NoticeKind
from wfcore_adapters.runtime.process import PerProcess
from wfcore_adapters.runtime.rows import checked_actor, checked_name, is_storable
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.runtime.starting import checked_origin, definition_to_start, start_instance
from wfcore_adapters.stores import Store, open_store
from wfcore_adapters.worker.loop import Worker
from wfcore_adapters.worker.performers import Around, Performers, SendEmail, SendWebhook, check_params

if TYPE_CHECKING:
    import asyncio

    from wfcore_adapters.api.aio import AsyncEngine

F = TypeVar("F", bound=Callable[..., Any])

_STARTS_PER_FLUSH = 500


class Engine:
    """Runs workflows on a store. Making one opens no connection and starts no thread, and it survives a fork.

    Every call is safe from any thread. A command has committed when it returns, unless it was given the host's
    `connection`. Errors are subclasses of `WfcoreError`.
    """

    def __init__(
        self,
        store: str | Store,
        *,
        workflows: Source | Iterable[Source] = (),
        handlers: Mapping[str, Callable[..., object]] | None = None,
        concurrency: int = 64,
        lease: float | str | timedelta = 30,
        clock: Callable[[], datetime] | None = None,
        settings: Mapping[str, str] | None = None,
        smtp: str | None = None,
        mail_from: str | None = None,
        timer_retries: int = DEFAULT_TIMER_RETRIES,
        queues: Mapping[str, Queue | Mapping[str, Any]] | None = None,
        allow_hosts: Sequence[str] = (),
        around_handler: Around | None = None,
        limits: Limits = DEFAULT_LIMITS,
        webhook_performer: SendWebhook | None = None,
        mail_performer: SendEmail | None = None,
    ) -> None:
        self._concurrency = _whole_number(concurrency, "concurrency", 1, ConfigurationError)
        self._lease = _duration(lease, "lease", ConfigurationError)
        if not self._lease:
            raise ConfigurationError("lease must be longer than 0")
        if isinstance(store, str):
            store = open_store(store, stall_timeout=max(self._lease / 1e6, 5))
        elif not hasattr(store, "transact"):
            raise ConfigurationError(
                f"the store must be a URL such as sqlite:///app.db, or a Store, not {store!r}"
            )
        runtime = self._runtime = Runtime(
            store,
            clock=clock,
            limits=limits,
            timer_retries=_whole_number(timer_retries, "timer_retries", 0, ConfigurationError),
            queues=queue_limits(queues or {}),
        )
        settings = os.environ if settings is None else settings
        self._webhooks = WebhookPerformer(settings, allow_hosts, limits)
        self._mail = MailPerformer(
            smtp or settings.get("WFCORE_SMTP") or os.environ.get("WFCORE_SMTP"),
            mail_from or settings.get("WFCORE_MAIL_FROM") or os.environ.get("WFCORE_MAIL_FROM"),
            lambda attachment, step: self._performers.make_attachment(attachment, step),
        )
        self._performers: Performers = Performers(
            runtime,
            _around(around_handler),
            webhook_performer or self._webhooks,
            mail_performer or self._mail,
        )
        self._idle_workers: PerProcess[list[Worker]] = PerProcess(list)
        self._sources = read_definitions(workflows, limits)
        runtime.catalog.adopt(self._sources.values())
        self._add_handlers(handlers or {})
        self.tasks = HumanTasks(runtime)
        self.reviews = Reviews(runtime)
        self.timers = Timers(runtime)
        self.queues = Queues(runtime)
        self.dead_letters = DeadLetters(runtime)

    @cached_property
    def aio(self) -> "AsyncEngine":
        from wfcore_adapters.api.aio import AsyncEngine

        return AsyncEngine(self)

    # Setting up

    @overload
    def handler(self, function: F, /) -> F: ...
    @overload
    def handler(self, name: str | None = None) -> Callable[[F], F]: ...
    def handler(self, name: Any = None) -> Any:
        """`@engine.handler` registers a function under its own name, `@engine.handler("name")` under that one."""

        def register(function: F) -> F:
            self._add_handlers({name if isinstance(name, str) else function.__name__: function})
            return function

        return register(name) if callable(name) else register

    def _add_handlers(self, functions: Mapping[str, Callable[..., object]]) -> None:
        handlers = {
            name: self._performers.handler_for(name, function) for name, function in functions.items()
        }
        check_params(self._sources, handlers)
        self._performers.handlers.update(handlers)

    def subscribe(self, kind: NoticeKind, subscriber: Callable[[Notice], object]) -> None:
        """Has this engine's workers call `subscriber` with each notice of that kind, at least once."""
        if kind not in NOTICE_KINDS:
            raise ConfigurationError(f"there are no notices of kind {kind!r}, only {', '.join(NOTICE_KINDS)}")
        self._runtime.subscribers.setdefault(kind, []).append(subscriber)
        self._runtime.registered = False

    def validate(self, *sources: Source) -> list[Definition]:
        """Raises `ConfigurationError` with every problem, including `<param>`s that do not fit a handler."""
        found = read_definitions(sources, self._runtime.limits)
        check_params(found, self._performers.handlers)
        return list(found.values())

    def deploy(self, *sources: Source, connection: object = None) -> list[Definition]:
        """Makes these the newest versions. Running instances keep theirs."""
        definitions = self.validate(*sources)

        def deploy(commit: Commit) -> None:
            for definition in catalog.undeployed(commit.tx, definitions):
                catalog.deploy(commit.tx, definition, commit.now)

        self._runtime.command(deploy, connection)
        for definition in definitions:  # From now on the store's newest version is the one to start.
            self._runtime.catalog.own.pop(definition.id, None)
        return definitions

    # Commands

    def start(
        self,
        workflow: str,
        context: Mapping[str, object] | None = None,
        *,
        ref: str | None = None,
        actor: str | None = None,
        labels: Mapping[str, str] | None = None,
        again: bool = False,
        connection: object = None,
    ) -> str:
        """The instance's id. With a `ref` that this workflow already has, the existing instance's.

        With `again`, that holds only while the existing one is unfinished.
        """
        return self.start_many(
            workflow, [context], refs=[ref], actor=actor, labels=labels, again=again, connection=connection
        )[0]

    def start_many(
        self,
        workflow: str,
        contexts: Iterable[Mapping[str, object] | None],
        *,
        refs: Iterable[str | None] | None = None,
        actor: str | None = None,
        labels: Mapping[str, str] | None = None,
        again: bool = False,
        connection: object = None,
    ) -> list[str]:
        """Starts all in one commit, or none. `refs`, if given, has one for each context."""
        origin = checked_origin(actor, labels)
        batch, names = list(contexts), [] if refs is None else list(refs)
        if refs is not None and len(names) != len(batch):
            raise InvalidInput(f"there are {len(batch)} contexts, but {len(names)} refs")

        def start(commit: Commit) -> list[str]:
            definition, ids = definition_to_start(commit, workflow), list[str]()
            for context, ref in zip_longest(batch, names):
                try:
                    ids.append(start_instance(commit, definition, context, origin, ref=ref, again=again))
                except InvalidInput as error:
                    raise (
                        InvalidInput(f"contexts[{len(ids)}]: {error}") if len(batch) > 1 else error
                    ) from None
                if len(ids) % _STARTS_PER_FLUSH == 0:
                    commit.flush()
                    del commit.written[4 * _STARTS_PER_FLUSH :]  # More would not stay in the cache.
            return ids

        return self._runtime.command(start, connection)

    def signal(
        self,
        instance_id: str,
        name: str,
        payload: object = None,
        *,
        id: str | None = None,
        actor: str | None = None,
        connection: object = None,
    ) -> None:
        """A signal that nothing waits for yet is kept. A repeat of its `id` is ignored."""
        if not isinstance(name, str) or not name:
            raise InvalidInput(f"a signal's name must be text, not {name!r:.80}")
        signal_id = checked_name(None if id is None else str(id), "a signal's id", "payment:17")
        self._send(instance_id, Signal(name, payload, signal_id, checked_actor(actor)), connection)

    def cancel(
        self, instance_id: str, reason: str = "", *, actor: str | None = None, connection: object = None
    ) -> None:
        """The instance ends once its begun actions have reported and its `<on_cancel>` tasks have run."""
        self._send(instance_id, Cancel(str(reason or ""), checked_actor(actor)), connection)

    def _send(self, instance_id: str, event: Event, connection: object) -> None:
        def send(commit: Commit) -> None:
            for refusal in commit.step(commit.one(instance_id), [event]).refused:
                raise Refused(refusal.reason)

        self._runtime.command(send, connection)

    def migrate(
        self, target: str, *, dry_run: bool = False, actor: str | None = None, connection: object = None
    ) -> list[upkeep.Migration]:
        """Moves an instance, or all unfinished ones of a workflow, to the newest definition where they fit it."""
        if not is_storable(target):
            raise NotFound(f"there is no workflow or instance {target!r:.80}")
        actor = checked_actor(actor)
        return upkeep.migrate_instances(
            self._runtime, target, dry_run=dry_run, actor=actor, connection=connection
        )

    def purge(
        self, older_than: float | str | timedelta, *, dry_run: bool = False, connection: object = None
    ) -> int:
        """Removes the instances that finished at least that long ago and have no open entry. Returns how many."""
        age = _duration(older_than, "older_than", InvalidInput)
        return upkeep.purge(self._runtime, age, dry_run=dry_run, connection=connection)

    # Working

    def run_due(self, max_steps: int | None = None, *, stop_event: threading.Event | None = None) -> int:
        """Does all that is due, and awaits what it began. Returns the number of actions begun."""
        return self._work(stop_event, False, max_steps)

    def run_forever(
        self,
        stop_event: threading.Event | None = None,
        *,
        concurrency: int | None = None,
        lease: float | str | timedelta | None = None,
    ) -> None:
        """Works until `stop_event` is set, then awaits the actions that it began.

        `concurrency` and `lease` replace the engine's own, for this worker alone.
        """
        own = copy(self)
        if concurrency is not None:
            own._concurrency = _whole_number(concurrency, "concurrency", 1, ConfigurationError)
        if lease is not None:
            own._lease = _duration(lease, "lease", ConfigurationError)
            if not own._lease:
                raise ConfigurationError("lease must be longer than 0")
        own._work(stop_event, True, None)

    def _work(
        self,
        stop: threading.Event | None,
        forever: bool,
        max_steps: int | None,
        loop: "asyncio.AbstractEventLoop | None" = None,
    ) -> int:
        most = math.inf if max_steps is None else _whole_number(max_steps, "max_steps", 0, InvalidInput)
        idle = self._idle_workers.get()
        try:
            worker = ([] if forever else idle).pop()
        except IndexError:
            kind = "worker" if forever else "cron"
            worker = Worker(self._runtime, self._performers, self._concurrency, self._lease, kind)
        worker.pool.host_loop = loop
        reusable = False
        try:
            begun = worker.run(stop, forever=forever, max_steps=most)
            reusable = not forever
            return begun
        finally:
            idle.append(worker) if reusable else worker.pool.close()

    # Looking

    def instance(self, instance_id: str, *, connection: object = None) -> Instance:
        return instances.get(self._runtime, instance_id, connection)

    def instances(
        self,
        *,
        ref: str | None = None,
        workflow: str | None = None,
        status: str | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int | None = 100,
        after: str | None = None,
        connection: object = None,
    ) -> Page[Instance]:
        """Those that meet all the filters, newest first."""
        filters = {"ref": ref, "workflow": workflow, "status": status}
        return instances.search(self._runtime, filters, labels or {}, limit, after, connection)

    def history(
        self, instance_id: str, *, last: int | None = None, connection: object = None
    ) -> list[Record]:
        """Oldest first; with `last`, only that many of the newest."""
        one_more(last, None)
        return self._runtime.read(lambda commit: instances.history(commit.tx, instance_id, last), connection)

    def definition(self, workflow: str) -> Definition:
        """The newest version."""
        self._runtime.register()
        return self._runtime.read(lambda commit: self._runtime.catalog.newest(commit.tx, workflow))

    def overview(self) -> overview.Overview:
        self._runtime.register()
        return self._runtime.read(overview.overview)

    def missing_handlers(self) -> list[str]:
        """The handlers that actions are waiting for and that this engine lacks."""
        return self._runtime.read(lambda commit: overview.missing_handlers(commit, self._performers.handlers))

    def close(self) -> None:
        """Frees connections and idle threads. Stop a running worker first."""
        idle = self._idle_workers.get()
        while idle:
            idle.pop().pool.close()
        self._webhooks.close()
        self._mail.close()
        self._runtime.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _whole_number(value: int, name: str, least: int, error: type[WfcoreError]) -> int:
    if type(value) is not int or value < least:
        raise error(f"{name} must be a whole number of at least {least}, not {value!r}")
    return value


def _duration(value: object, name: str, error: type[WfcoreError]) -> Micros:
    try:
        return parse_duration(value)
    except ValueError as problem:
        raise error(f"{name}: {problem}") from None


def _around(given: Any) -> Around | None:
    """Takes a function that makes a context manager, or a manager that can be entered again and again."""
    if hasattr(type(given), "__enter__"):
        return lambda: given
    if given is not None and not callable(given):
        raise ConfigurationError("around_handler must be a context manager, or a function that makes one")
    around: Around | None = given
    return around
