"""`Engine`: what a host embeds."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Self, cast

from wfcore import DEFAULT_TIMER_RETRIES, Limits
from wfcore.values.limits import DEFAULT_LIMITS
from wfcore.values.times import Duration, Micros
from wfcore_adapters.engine import options
from wfcore_adapters.engine.calls import EngineCalls, arguments
from wfcore_adapters.engine.calls.arguments import option
from wfcore_adapters.engine.options import Meters, Queue, QueueOptions, Tracers
from wfcore_adapters.engine.runtime.catalog import Catalog
from wfcore_adapters.engine.runtime.checks import warnings_for
from wfcore_adapters.engine.runtime.joining import refuse_in_ambient_transaction
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.runtime.secrets import KnownSecrets
from wfcore_adapters.engine.runtime.shared import log
from wfcore_adapters.engine.runtime.sources import Source, in_place_of, read_definitions
from wfcore_adapters.engine.worker.loop import Worker
from wfcore_adapters.engine.worker.performers import Performers, SendEmail, SendWebhook
from wfcore_adapters.engine.worker.transactions import TransactionFactory
from wfcore_adapters.errors import ConfigurationError, InvalidInput, StoreError
from wfcore_adapters.forks import PerProcess
from wfcore_adapters.performers.handlers.context import ContextFactory, Manager, context_factory
from wfcore_adapters.performers.mail import MailPerformer
from wfcore_adapters.performers.smtp_url import parse_smtp_url
from wfcore_adapters.performers.webhook import WebhookPerformer
from wfcore_adapters.stores import Store

if TYPE_CHECKING:
    import asyncio

    from wfcore_adapters.engine.aio import AsyncEngine
    from wfcore_adapters.stores.port import AnyConnection


class Engine(EngineCalls):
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
        lease: Duration = 30,
        clock: Callable[[], datetime] | None = None,
        settings: Mapping[str, str] | None = None,
        smtp: str | None = None,
        mail_from: str | None = None,
        timer_retries: int = DEFAULT_TIMER_RETRIES,
        queues: Mapping[str, Queue | QueueOptions] | None = None,
        allow_hosts: Sequence[str] = (),
        proxy: str | None = None,
        no_proxy: str | None = None,
        ca_bundle: str | os.PathLike[str] | None = None,
        client_cert: str | os.PathLike[str] | None = None,
        client_key: str | os.PathLike[str] | None = None,
        around_handler: ContextFactory | Manager | None = None,
        transaction: TransactionFactory | None = None,
        limits: Limits = DEFAULT_LIMITS,
        webhook_performer: SendWebhook | None = None,
        mail_performer: SendEmail | None = None,
        tracer_provider: Tracers | None = None,
        meter_provider: Meters | None = None,
    ) -> None:
        self._concurrency = options.whole_number(concurrency, "concurrency", 1)
        self._lease = options.lease(lease)
        settings = os.environ if settings is None else option(settings, Mapping, "settings", "a mapping")
        smtp = options.setting(smtp, "smtp", settings)
        files = {"ca_bundle": ca_bundle, "client_cert": client_cert, "client_key": client_key}
        network = (
            None if webhook_performer else options.network(settings, proxy=proxy, no_proxy=no_proxy, **files)
        )
        self.store = options.store(store, self._lease)
        runtime = Runtime(
            store=self.store,
            clock=None if clock is None else option(clock, Callable, "clock"),
            limits=options.limits(limits),
            timer_retries=options.whole_number(timer_retries, "timer_retries", 0),
            queues=options.queues(queues or {}),
            secrets=KnownSecrets(
                settings, parse_smtp_url(smtp) if smtp else None, network.proxy if network else None
            ),
            catalog=Catalog(limits),
            providers=options.providers(tracer_provider, meter_provider),
        )
        allowed = option(allow_hosts or (), Iterable, "allow_hosts", "a list of hosts")
        self._webhooks = WebhookPerformer(settings, allowed, limits, network)
        sender = options.setting(mail_from, "mail_from", settings)
        self._mail = MailPerformer(smtp, sender, lambda *file: self._performers.make_attachment(*file))
        performers = Performers(
            runtime,
            None if around_handler is None else context_factory(around_handler),
            options.performer(webhook_performer or self._webhooks, "webhook_performer"),
            options.performer(mail_performer or self._mail, "mail_performer"),
            None if transaction is None else options.transaction(transaction),
        )
        self._idle_workers: PerProcess[list[Worker]] = PerProcess(list)
        super().__init__(runtime, performers)
        found = read_definitions(workflows, limits)
        runtime.sources = found.definitions
        runtime.catalog.adopt(runtime.sources.values())
        given = option(handlers or {}, Mapping, "handlers", "a mapping of names to functions")
        functions = found.steps | {
            name: in_place_of(found.steps.get(name), each) for name, each in given.items()
        }
        performers.add({name: performers.handler_for(name, each) for name, each in functions.items()})
        runtime.warnings = warnings_for(runtime, runtime.sources, unparsed=found.problems)
        performers.transactions.check(runtime.sources)

    @cached_property
    def aio(self) -> "AsyncEngine":
        from wfcore_adapters.engine.aio import AsyncEngine

        calls = cast("EngineCalls[AnyConnection]", self)  # Its bridge makes an async connection fit.
        return AsyncEngine(calls, self._runtime, self._work, self.close)

    def run_due(self, max_steps: int | None = None, *, stop_event: threading.Event | None = None) -> int:
        """Does all that is due, or until `stop_event` is set, and awaits what it began. Returns how many actions."""
        return self._work(stop_event, False, max_steps)

    def run_forever(
        self,
        stop_event: threading.Event | None = None,
        *,
        concurrency: int | None = None,
        lease: Duration | None = None,
    ) -> None:
        """Works until `stop_event` is set, then awaits the actions that it began. The keywords replace the engine's."""
        slots = None if concurrency is None else options.whole_number(concurrency, "concurrency", 1)
        self._work(stop_event, True, None, None, slots, None if lease is None else options.lease(lease))

    def _work(
        self,
        stop: threading.Event | None,
        forever: bool,
        max_steps: int | None,
        loop: "asyncio.AbstractEventLoop | None" = None,
        concurrency: int | None = None,
        lease: Micros | None = None,
    ) -> int:
        most = math.inf if max_steps is None else arguments.whole_number(max_steps, "max_steps", 0)
        if stop is not None and not hasattr(stop, "is_set"):
            raise InvalidInput(f"stop_event must be a threading.Event, not {type(stop).__name__}")
        refuse_in_ambient_transaction(self._runtime)
        self._runtime.find_telemetry()
        if forever:
            self._warn_of_misfits()
        # A pass leaves its worker for the next one, so that its threads are made only once.
        spare = [] if forever else self._idle_workers.get()
        try:
            worker = spare.pop()
        except IndexError:
            sizes = concurrency or self._concurrency, lease or self._lease
            worker = Worker(self._runtime, self._performers, *sizes, "worker" if forever else "cron")
        worker.runner.host_loop = loop
        with ExitStack() as closing:
            closing.callback(worker.runner.close)
            begun = worker.run(stop, forever=forever, max_steps=most)
            if not forever:
                closing.pop_all()
                spare.append(worker)
        return begun

    def _warn_of_misfits(self) -> None:
        """It works all the same: in a rolling deploy, older workers still serve those instances."""
        try:
            with suppress(StoreError):  # The worker itself waits for the store, or reports it.
                self.check_handlers()
        except ConfigurationError as error:
            for line in str(error).split("\n"):
                log.error("%s; such actions are left to other workers", line)

    def close(self) -> None:
        """Frees connections and idle threads. Stop a running worker first."""
        self._runtime.waiters.get().close()
        idle = self._idle_workers.get()
        while idle:
            idle.pop().runner.close()
        self._webhooks.close()
        self._mail.close()
        self._runtime.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
