"""`engine.aio`: the same calls for `async` code. Each runs the engine's own on a thread."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial, wraps
from typing import Any, ParamSpec, Self, TypeVar, Unpack, overload

from wfcore import State
from wfcore.python.declarations import Call, Run
from wfcore.values import Value
from wfcore.values.records import Named
from wfcore.values.times import Duration
from wfcore_adapters.engine.bridge import Courier, join, on_own_thread
from wfcore_adapters.engine.calls import EngineCalls
from wfcore_adapters.engine.calls.base import Calls
from wfcore_adapters.engine.calls.commands import StartOptions, may_share_a_commit, starting_one
from wfcore_adapters.engine.calls.results import ResultWait
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.runtime.joining import is_on_its_own, refuse_in_ambient_transaction
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.stores.port import AnyConnection
from wfcore_adapters.stores.sql.hosts import is_async

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(call: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    owner = getattr(call, "__self__", None)
    ambient = owner._runtime.ambient if isinstance(owner, Calls) else None

    @wraps(call)
    async def awaiting(*args: P.args, **kwargs: P.kwargs) -> T:
        connection = kwargs.get("connection")
        if is_async(connection):
            return await join(connection, partial(call, *args, **kwargs))
        # A plain connection belongs to its thread; on another, Django's would even be a different one.
        if connection is not None:
            return call(*args, **kwargs)
        if ambient:
            return await ambient.on_its_thread(partial(call, *args, **kwargs))
        return await asyncio.to_thread(call, *args, **kwargs)

    return awaiting


class _Tasks:
    def __init__(self, engine: EngineCalls[AnyConnection]) -> None:
        self.list = _awaitable(engine.tasks.list)
        self.get = _awaitable(engine.tasks.get)
        self.complete = _awaitable(engine.tasks.complete)
        self.claim = _awaitable(engine.tasks.claim)
        self.give_back = _awaitable(engine.tasks.give_back)
        self.delegate = _awaitable(engine.tasks.delegate)


class _Reviews:
    def __init__(self, engine: EngineCalls[AnyConnection]) -> None:
        reviews = engine.reviews
        self.list = _awaitable(reviews.list)
        self.get = _awaitable(reviews.get)
        self.variables = _awaitable(reviews.variables)
        self.needed_outputs = _awaitable(reviews.needed_outputs)
        self.counts = _awaitable(reviews.counts)
        self.disturbances = _awaitable(reviews.disturbances)
        self.disturbance_counts = _awaitable(reviews.disturbance_counts)
        self.roles = _awaitable(reviews.roles)
        self.holders = _awaitable(reviews.holders)
        self.claim = _awaitable(reviews.claim)
        self.note = _awaitable(reviews.note)
        self.request_correction = _awaitable(reviews.request_correction)
        self.handover = _awaitable(reviews.handover)
        self.release = _awaitable(reviews.release)
        self.release_many = _awaitable(reviews.release_many)
        self.settle = _awaitable(reviews.settle)
        self.confirm = _awaitable(reviews.confirm)
        self.discard = _awaitable(reviews.discard)


class _Timers:
    def __init__(self, engine: EngineCalls[AnyConnection]) -> None:
        self.list = _awaitable(engine.timers.list)
        self.wake = _awaitable(engine.timers.wake)
        self.pause = _awaitable(engine.timers.pause)
        self.resume = _awaitable(engine.timers.resume)


class _Queues:
    def __init__(self, engine: EngineCalls[AnyConnection]) -> None:
        self.list = _awaitable(engine.queues.list)
        self.keys = _awaitable(engine.queues.keys)
        self.pause = _awaitable(engine.queues.pause)
        self.resume = _awaitable(engine.queues.resume)


class _DeadLetters:
    def __init__(self, engine: EngineCalls[AnyConnection]) -> None:
        self.list = _awaitable(engine.dead_letters.list)
        self.requeue = _awaitable(engine.dead_letters.requeue)
        self.remove = _awaitable(engine.dead_letters.remove)


def _report_death(worker: asyncio.Task[None]) -> None:
    # Not by our logger, which is silent until the host has set logging up.
    if not worker.cancelled() and (error := worker.exception()):
        message = "The wfcore worker has died, so this process performs no more actions"
        worker.get_loop().call_exception_handler({"message": message, "exception": error})


class AsyncEngine:
    def __init__(
        self,
        engine: EngineCalls[AnyConnection],
        runtime: Runtime,
        work: Callable[..., int],
        close: Callable[[], None],
    ) -> None:
        self._runtime = runtime
        self._register = _awaitable(runtime.register)
        self._work = work
        self._courier = Courier()
        self.validate = _awaitable(engine.validate)
        self.handler_warnings = _awaitable(engine.handler_warnings)
        self.warnings = _awaitable(engine.warnings)
        self.deploy = _awaitable(engine.deploy)
        self._start: Callable[..., Awaitable[Any]] = _awaitable(engine.start)
        self.start_many = _awaitable(engine.start_many)
        self.signal = _awaitable(engine.signal)
        self.publish = _awaitable(engine.publish)
        self.expired_messages = _awaitable(engine.expired_messages)
        self.cancel = _awaitable(engine.cancel)
        self.instance = _awaitable(engine.instance)
        self.instances = _awaitable(engine.instances)
        self.running = _awaitable(engine.running)
        self.standing = _awaitable(engine.standing)
        self.history = _awaitable(engine.history)
        self.workflows = _awaitable(engine.workflows)
        self.definition = _awaitable(engine.definition)
        self.overview = _awaitable(engine.overview)
        self.health = _awaitable(engine.health)
        self.activity = _awaitable(engine.activity)
        self.migrate = _awaitable(engine.migrate)
        self.versions = _awaitable(engine.versions)
        self.retire = _awaitable(engine.retire)
        self.check_handlers = _awaitable(engine.check_handlers)
        self.hold = _awaitable(engine.hold)
        self.clear_hold = _awaitable(engine.clear_hold)
        self.set_variables = _awaitable(engine.set_variables)
        self.start_at = _awaitable(engine.start_at)
        self.purge = _awaitable(engine.purge)
        self.missing_handlers = _awaitable(engine.missing_handlers)
        self.unsubscribe = _awaitable(engine.unsubscribe)
        self.close = _awaitable(close)
        self.tasks = _Tasks(engine)
        self.reviews = _Reviews(engine)
        self.timers = _Timers(engine)
        self.queues = _Queues(engine)
        self.dead_letters = _DeadLetters(engine)

    @overload
    async def start(
        self, workflow: Call[T], *, connection: AnyConnection | None = None, **options: Unpack[StartOptions]
    ) -> Run[T]: ...
    @overload
    async def start(
        self,
        workflow: str,
        context: Named | None = None,
        *,
        connection: AnyConnection | None = None,
        **options: Unpack[StartOptions],
    ) -> str: ...
    async def start(
        self, workflow: Any, context: Any = None, *, connection: Any = None, **options: Any
    ) -> Any:
        runtime = self._runtime
        shares = may_share_a_commit(runtime, options.get("ref"), options.get("again", False))
        if connection is not None or runtime.ambient or not (shares and is_on_its_own(runtime)):
            return await self._start(workflow, context, connection=connection, **options)
        told, tell = self._courier.expect()
        runtime.lobby.get().submit(starting_one(workflow, context, **options), tell)
        if isinstance(outcome := await told, Exception):
            raise outcome
        return outcome

    @overload
    async def result(self, instance_id: Run[T], *, timeout: Duration | None = None) -> T: ...
    @overload
    async def result(self, instance_id: str, *, timeout: Duration | None = None) -> Value: ...
    async def result(
        self, instance_id: str, *, timeout: Duration | None = None, connection: object = None
    ) -> Any:
        """It takes no thread while it waits."""
        await self._refuse_in_ambient_transaction()
        waiting = ResultWait(self._runtime, instance_id, timeout, connection)
        if self._runtime.instead_of_waiting:
            await self.run_due()
            return waiting.give_up()
        told, tell = self._courier.expect()
        leave = waiting.join(tell)
        try:
            async with asyncio.timeout(waiting.seconds):
                found = await told
        except TimeoutError:
            return await asyncio.to_thread(waiting.give_up)
        finally:
            leave()
        if isinstance(found, State) and not found.status.finished:
            return await asyncio.to_thread(waiting.conclude, found)
        return waiting.conclude(found)

    async def _refuse_in_ambient_transaction(self) -> None:
        if ambient := self._runtime.ambient:
            await ambient.on_its_thread(partial(refuse_in_ambient_transaction, self._runtime))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @asynccontextmanager
    async def lifespan(self, app: object = None, /) -> AsyncIterator[None]:
        """Runs a worker during the block, then drains it and closes the engine. `app` is what FastAPI passes.

        A worker that dies is reported to the loop's exception handler at once, and raises when the block ends.
        """
        async with self:
            try:
                await self._register()  # A wrong workflow or password keeps the application from starting.
            except StoreFailed as error:
                if not error.failure.transient:  # The worker waits for a database that is only away.
                    raise
            stop = threading.Event()
            worker = asyncio.create_task(self.run_forever(stop))
            worker.add_done_callback(_report_death)
            try:
                yield
            finally:
                stop.set()
                await worker

    async def run_due(self, max_steps: int | None = None) -> int:
        """`async` handlers run on the caller's loop."""
        return await self._run(threading.Event(), False, max_steps)

    async def run_forever(self, stop_event: asyncio.Event | threading.Event | None = None) -> None:
        """Works until `stop_event` is set or its task is cancelled, and drains either way."""
        stop = (
            threading.Event() if stop_event is None or isinstance(stop_event, asyncio.Event) else stop_event
        )
        watching = None
        if isinstance(stop_event, asyncio.Event):
            watching = asyncio.ensure_future(stop_event.wait())
            watching.add_done_callback(lambda _: stop.set())
        try:
            await self._run(stop, True, None)
        finally:
            if watching:
                watching.cancel()

    async def _run(self, stop: threading.Event, forever: bool, max_steps: int | None) -> int:
        await self._refuse_in_ambient_transaction()
        loop = asyncio.get_running_loop()
        # A thread of its own: on the loop's few, a worker would take one from the host for good.
        working = on_own_thread(partial(self._work, stop, forever, max_steps, loop), "wfcore-worker")
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            stop.set()
            await asyncio.shield(working)
            raise
