"""Where jobs run: on threads made as needed, or for `async` handlers, on an event loop."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from wfcore import Failed
from wfcore_adapters.worker.flights import Flight, Report
from wfcore_adapters.worker.performers import Performers

if TYPE_CHECKING:
    import asyncio

_IDLE_SECONDS = 30


class Pool:
    """Every job begins at once, so a thread that hangs is simply never reused.

    The threads are daemons: a process can exit while one is still stuck in a handler.
    """

    def __init__(self, performers: Performers, report: Callable[[Report], None]) -> None:
        self.host_loop: asyncio.AbstractEventLoop | None = None
        self._performers = performers
        self._report = report
        self._jobs: SimpleQueue[Flight | None] = SimpleQueue()
        self._spare = 0  # Waiting threads, less the jobs that are on their way to them.
        self._lock = threading.Lock()
        self._closed = False
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self._tasks: set[asyncio.Task[None]] = set()  # A loop holds its tasks only weakly.

    def launch(self, flights: list[Flight]) -> None:
        is_async = self._performers.is_async
        if awaited := [flight for flight in flights if is_async(flight)]:
            flights = [flight for flight in flights if not is_async(flight)]
            self._loop().call_soon_threadsafe(self._create_tasks, awaited)
        with self._lock:
            missing = max(len(flights) - self._spare, 0)
            self._spare += missing - len(flights)
        for _ in range(missing):
            threading.Thread(target=self._serve, name="wfcore-action", daemon=True).start()
        for flight in flights:
            self._jobs.put(flight)

    def close(self) -> None:
        with self._lock:
            spare, self._spare, self._closed = self._spare, 0, True
        for _ in range(spare):
            self._jobs.put(None)
        if self._own_loop:
            self._own_loop.call_soon_threadsafe(self._own_loop.stop)

    def _serve(self) -> None:
        while flight := self._next():
            try:
                outcome = self._performers.perform(flight)
            except KeyboardInterrupt:  # Raised by the handler itself, as this is not the main thread.
                outcome = Failed(flight.key[1], "", "KeyboardInterrupt")
            with self._lock:
                self._spare += not self._closed
                done = self._closed
            self._report(Report(flight, outcome))
            if done:
                return

    def _next(self) -> Flight | None:
        while True:
            try:
                return self._jobs.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if self._spare > 0:
                        self._spare -= 1
                        return None

    def _loop(self) -> "asyncio.AbstractEventLoop":
        import asyncio

        if self.host_loop:
            return self.host_loop
        if self._own_loop is None:
            loop = self._own_loop = asyncio.new_event_loop()

            def run() -> None:
                loop.run_forever()
                loop.close()

            threading.Thread(target=run, name="wfcore-async", daemon=True).start()
        return self._own_loop

    def _create_tasks(self, flights: list[Flight]) -> None:
        import asyncio
        from functools import partial

        loop = asyncio.get_running_loop()
        for flight in flights:
            task = loop.create_task(self._await(flight))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            flight.cancel = partial(loop.call_soon_threadsafe, task.cancel)

    async def _await(self, flight: Flight) -> None:
        self._report(Report(flight, await self._performers.perform_async(flight)))
