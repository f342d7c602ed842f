"""`SimulatedEngine`: the real engine, without waiting and without a network."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from returns.pipeline import is_successful

from wfcore import Definition, Limits, Refused
from wfcore.effects import task_of
from wfcore.hosting import printable, timeline
from wfcore.problems import did_you_mean
from wfcore.testing import START, task_named
from wfcore.values.calendars import end_of
from wfcore.values.times import Duration, to_micros
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.options import Meters, Queue, QueueOptions, Tracers
from wfcore_adapters.engine.runtime.sources import Source
from wfcore_adapters.engine.worker.transactions import TransactionFactory
from wfcore_adapters.errors import ConfigurationError, InvalidInput
from wfcore_adapters.performers.handlers.context import ContextFactory, Manager
from wfcore_adapters.stores import MemoryStore, Store
from wfcore_adapters.stores.port import Connection
from wfcore_adapters.testing.targets import Reply, Targets
from wfcore_adapters.testing.worker import SimulatedWorker

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# Naming a server keeps the engine from looking for one in the environment. Nothing connects to it.
_NO_SERVER = "smtp://simulated.invalid"
_INSTANCES_IN_A_REPORT = 10


class SimulatedOptions(TypedDict, total=False):
    """The keywords of an `Engine` that a simulated one takes too."""

    concurrency: int
    lease: Duration
    timer_retries: int
    queues: Mapping[str, Queue | QueueOptions] | None
    allow_hosts: Sequence[str]
    around_handler: ContextFactory | Manager | None
    transaction: TransactionFactory | None
    limits: Limits
    tracer_provider: Tracers | None
    meter_provider: Meters | None


class SimulatedEngine(Engine):
    """An `Engine` whose clock moves only by `advance`. It runs the real handlers, on the calling thread.

    Mail and webhooks are recorded in `mails` and `webhooks`, and answered as `script` says. It reads nothing from
    the environment. `store` is for code that passes `connection=`, which a store in memory cannot join. Further
    keywords are the `Engine`'s.
    """

    def __init__(
        self,
        workflows: Source | Iterable[Source] = (),
        handlers: Mapping[str, Callable[..., object]] | None = None,
        *,
        start: datetime = START,
        store: str | Store | None = None,
        settings: Mapping[str, str] | None = None,
        mail_from: str | None = None,
        **options: Unpack[SimulatedOptions],
    ) -> None:
        if not isinstance(start, datetime) or start.utcoffset() is None:
            raise ConfigurationError(f"start must be a datetime with a time zone, not {start!r}")
        if fixed := sorted(options.keys() & {"clock", "smtp", "webhook_performer", "mail_performer"}):
            raise ConfigurationError(f"a simulated engine brings its own {' and '.join(fixed)}")
        settings = {} if settings is None else settings
        mail_from = mail_from or "workflows@example.org"
        self._targets = Targets(settings, mail_from, lambda *file: self._performers.make_attachment(*file))
        super().__init__(
            MemoryStore() if store is None else store,
            workflows=workflows,
            handlers=handlers,
            clock=lambda: self.now,
            settings=settings,
            smtp=_NO_SERVER,
            mail_from=mail_from,
            webhook_performer=self._targets.call,
            mail_performer=self._targets.send,
            **options,
        )
        self._runtime.instead_of_waiting = self.run_due  # Only `advance` lets time pass.
        self.started_at = start.astimezone(UTC)
        self.webhooks = self._targets.webhooks
        """Every request, oldest first, whatever its reply."""
        self.mails = self._targets.mails
        """Every mail that the server did not refuse, oldest first."""
        self._definitions = list(self._runtime.sources.values())
        self._worker = SimulatedWorker(
            self._runtime, self._performers, self._targets, self._concurrency, self._lease, self.started_at
        )

    @property
    def now(self) -> datetime:
        return self._worker.now

    def deploy(self, *sources: Source, connection: Connection | None = None) -> list[Definition]:
        definitions = super().deploy(*sources, connection=connection)
        self._definitions += definitions
        return definitions

    def script(self, task: str, first: Reply, *further: Reply) -> Self:
        """The replies to a `webhook` or `email` task, or to one item's (`send[2]`), from now on. The last repeats."""
        try:
            self._check_scriptable(task)
            self._targets.script(task, (first, *further))
        except ValueError as problem:
            raise InvalidInput(str(problem)) from None
        return self

    def _check_scriptable(self, label: str) -> None:
        task_id = task_of(label)
        holders = [definition for definition in self._definitions if task_id in definition.tasks]
        if not holders:
            known = [name for definition in self._definitions for name in definition.tasks]
            raise ValueError(f"no workflow has a task {task_id!r:.80}{did_you_mean(task_id, known)}")
        senders = [each for each in holders if each.tasks[task_id].type in ("webhook", "email")]
        if not senders:
            kind = holders[0].tasks[task_id].type
            raise ValueError(
                f"{task_id} is a {kind}; only webhook and email tasks are scripted, handlers run"
            )
        named = [task_named(definition, label) for definition in senders]
        if not any(map(is_successful, named)):
            raise ValueError(named[0].failure())

    def advance(self, duration: Duration) -> int:
        """Does what is due now, on the way and at the end, each at its time. Returns the number of actions begun."""
        try:
            end = end_of(duration, to_micros(self.now))
        except ValueError as problem:
            raise InvalidInput(f"advance: {problem}") from None
        return self._worker.advance_to(end)

    def _work(
        self,
        stop: threading.Event | None,
        forever: bool,
        max_steps: int | None,
        loop: "AbstractEventLoop | None" = None,
        concurrency: int | None = None,
        lease: int | None = None,
    ) -> int:
        if forever:
            raise Refused("a simulated engine does not run for ever; call run_due() or advance()")
        most = math.inf if max_steps is None else arguments.whole_number(max_steps, "max_steps", 0)
        return self._worker.run_due(most, stop, loop)

    def timeline(self, instance_id: str) -> str:
        """An instance's history as text, with times counted from the engine's start."""
        return timeline(self.history(instance_id), since=self.started_at)

    def report(self) -> str:
        """The newest instances with their timelines, live tasks and handlers' tracebacks."""
        newest = self.instances(limit=_INSTANCES_IN_A_REPORT + 1)
        parts = ["(Older instances are left out.)"] if len(newest) > _INSTANCES_IN_A_REPORT else []
        for instance in reversed(newest[:_INSTANCES_IN_A_REPORT]):
            heading = f"{instance.workflow} {printable(instance.ref or instance.id)}: {instance.status}"
            live = ", ".join(f"{task} {status}" for task, status in instance.tasks.items())
            parts.append(f"{heading}{f' ({live})' if live else ''}\n{self.timeline(instance.id)}")
            parts += [
                f"The handler of {task} raised:\n{trace}"
                for (owner, task), trace in self._worker.tracebacks.items()
                if owner == instance.id
            ]
        if missing := self.missing_handlers():
            parts.append(f"Actions are waiting for handlers that this engine lacks: {', '.join(missing)}")
        return "\n\n".join(parts) or "No instance was started."
