"""Where jobs run: on threads made as needed, or for `async` handlers, on an event loop."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from wfcore import Failed
from wfcore_adapters.engine.worker.gate import Gate
from wfcore_adapters.engine.worker.jobs import ClaimedJob, JobReport, not_begun, too_late
from wfcore_adapters.engine.worker.performers import Performers

if TYPE_CHECKING:
    import asyncio

    from wfcore_adapters.engine.worker.event_loop import OwnLoop

_IDLE_SECONDS = 30
_CLOSING_SECONDS = 2  # A handler can block its event loop for good.


class Runner:
    """Every job begins at once, so a thread that hangs is simply never reused.

    The threads are daemons: a process can exit while one is still stuck in a handler.
    """

    def __init__(self, performers: Performers, gate: Gate, report: Callable[[JobReport], None]) -> None:
        self.host_loop: asyncio.AbstractEventLoop | None = None
        self._performers = performers
        self._gate = gate
        self._report = report
        self._jobs: SimpleQueue[ClaimedJob | None] = SimpleQueue()
        self._spare = 0  # Waiting threads, less the jobs that are on their way to them.
        self._dismissed: SimpleQueue[threading.Thread] = SimpleQueue()
        self._lock = threading.Lock()
        self._closed = False
        self._own: OwnLoop | None = None
        self._tasks: dict[ClaimedJob, asyncio.Task[None]] = {}  # A loop holds its tasks only weakly.

    def launch(self, claimed: list[ClaimedJob]) -> list[ClaimedJob]:
        """Returns those for which there was no thread. Each of the others is reported when it ends."""
        is_async, refused = self._performers.is_async, []
        if awaited := [job for job in claimed if is_async(job)]:
            claimed = [job for job in claimed if not is_async(job)] if len(awaited) < len(claimed) else []
            try:
                loop = self._loop()
                loop.call_soon_threadsafe(self._create_tasks, loop, awaited)
            except (RuntimeError, OSError):
                refused = awaited
        with self._lock:
            threads = min(self._spare, len(claimed))
            self._spare -= threads
        try:
            while threads < len(claimed):
                threading.Thread(target=self._serve, name="wfcore-action", daemon=True).start()
                threads += 1
        except RuntimeError:
            claimed, refused = claimed[:threads], refused + claimed[threads:]
        for job in claimed:
            self._jobs.put(job)
        return refused

    def cancel(self, job: ClaimedJob) -> None:
        """Only a transaction and an `async` handler can be stopped. A loop that has been closed runs none."""
        if job.alarm:
            job.alarm.set()
        if self._performers.is_async(job):
            with suppress(RuntimeError):
                self._loop().call_soon_threadsafe(self._cancel_task, job)

    def close(self) -> None:
        """Returns once the idle threads have ended. The others end with their handlers."""
        with self._lock:
            spare, self._spare, self._closed = self._spare, 0, True
        for _ in range(spare):
            self._jobs.put(None)
        with suppress(Empty):  # While the interpreter shuts down, daemons no longer run.
            for _ in range(spare):
                self._dismissed.get(timeout=_CLOSING_SECONDS).join(_CLOSING_SECONDS)
        if self._own:
            self._own.close(_CLOSING_SECONDS)

    def _admit(self, job: ClaimedJob) -> bool:
        """Whether it is to begin now. If not, it has been reported."""
        in_time = self._gate.may_begin(job)
        if not self._gate.take(job):
            return False
        if not in_time:
            self._report(JobReport(job, too_late(job)))
        return in_time

    # Threads

    def _serve(self) -> None:
        while job := self._next():
            outcome = None
            try:
                if self._admit(job):
                    outcome = self._performers.perform(job)
            except KeyboardInterrupt:  # Raised by the handler itself, as this is not the main thread.
                outcome = Failed(job.key[1], "", "KeyboardInterrupt")
            with self._lock:
                if self._closed:
                    return
                self._spare += 1
            if outcome:
                self._report(JobReport(job, outcome))

    def _next(self) -> ClaimedJob | None:
        while True:
            try:
                job = self._jobs.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if self._spare > 0:
                        self._spare -= 1
                        return None
            else:
                if job is None:
                    self._dismissed.put(threading.current_thread())
                return job

    # Tasks

    def _loop(self) -> "asyncio.AbstractEventLoop":
        if self.host_loop:
            return self.host_loop
        if self._own is None:
            from wfcore_adapters.engine.worker.event_loop import OwnLoop  # Importing asyncio is slow.

            self._own = OwnLoop()
        return self._own.loop

    def _create_tasks(self, loop: "asyncio.AbstractEventLoop", claimed: list[ClaimedJob]) -> None:
        for job in claimed:
            ended = partial(self._task_ended, job)
            task = self._tasks[job] = loop.create_task(self._perform(job, ended))
            task.add_done_callback(ended)

    async def _perform(self, job: ClaimedJob, ended: "Callable[[asyncio.Task[None]], None]") -> None:
        """It reports at once: a callback would wait its turn behind handlers that block the loop."""
        if self._admit(job):
            self._report(JobReport(job, await self._performers.perform_async(job)))
        if task := self._tasks.pop(job, None):  # An eager task may end before it is listed.
            task.remove_done_callback(ended)  # That spares the loop a turn for each.

    def _cancel_task(self, job: ClaimedJob) -> None:
        if task := self._tasks.get(job):
            task.cancel()

    def _task_ended(self, job: ClaimedJob, task: "asyncio.Task[None]") -> None:
        del self._tasks[job]
        if task.cancelled():  # Once a handler runs, its cancellation is an outcome like any other.
            if self._gate.take(job):
                self._report(
                    JobReport(job, not_begun(job, "it was cancelled before its event loop got to it"))
                )
        elif error := task.exception():  # Ctrl-C, on a host's loop in the main thread.
            self._report(JobReport(job, Failed(job.key[1], "", type(error).__name__, unknown=True)))
