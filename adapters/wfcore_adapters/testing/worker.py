"""A worker in simulated time: the real coordinator, with every job performed on the calling thread."""

import math
import weakref
from collections import Counter
from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from threading import Event
from typing import TYPE_CHECKING

from wfcore import Outcome, Postponed, Refused
from wfcore.hosting import Notice, masker
from wfcore.testing import Endless
from wfcore.values.times import SECOND, Micros, to_datetime, to_micros
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.gate import is_known_unwanted
from wfcore_adapters.engine.worker.jobs import ClaimedJob, JobReport
from wfcore_adapters.engine.worker.performers import Performers
from wfcore_adapters.engine.worker.timeouts import timed_out
from wfcore_adapters.performers.handlers.handler import loop_is_running
from wfcore_adapters.stores.port import Lock
from wfcore_adapters.testing.targets import Targets

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_MOST_POSTPONEMENTS_IN_AN_INSTANT = 1000


class SimulatedWorker:
    """A handler takes no time. A scripted reply takes what its script says."""

    def __init__(
        self,
        runtime: Runtime,
        performers: Performers,
        targets: Targets,
        concurrency: int,
        lease: Micros,
        now: datetime,
    ) -> None:
        self.now = now
        self.tracebacks: dict[tuple[str, str], str] = {}
        """By instance and task, the last that its handler raised."""
        self._runtime = runtime
        self._performers = performers
        self._targets = targets
        self._concurrency = concurrency
        self._coordinator = Coordinator(runtime, performers.accepts, lease, "cron", concurrency=concurrency)
        self._under_way: list[tuple[Micros, int, JobReport]] = []  # A heap, by the time of arrival.
        self._order = count()
        self._postponements: Counter[tuple[str, str]] = Counter()
        self._own_loop: AbstractEventLoop | None = None
        self._busy = False

    def advance_to(self, end: Micros) -> int:
        begun = self.run_due()
        while (due := self._next_at()) <= end:
            self.now = to_datetime(int(due))
            begun += self.run_due()
        self.now = to_datetime(end)
        return begun

    def _next_at(self) -> float:
        planned = self._coordinator.next_at
        arrival = self._under_way[0][0] if self._under_way else math.inf
        return arrival if planned is None else min(planned, arrival)

    def run_due(
        self,
        max_steps: float = math.inf,
        stop: Event | None = None,
        host_loop: "AbstractEventLoop | None" = None,
    ) -> int:
        if self._busy:
            raise Refused("a handler or subscriber cannot run the simulated engine that is running it")
        self._busy = True
        try:
            return self._run_due(max_steps, stop, host_loop)
        finally:
            self._busy = False
            self._postponements.clear()

    def _run_due(self, max_steps: float, stop: Event | None, host_loop: "AbstractEventLoop | None") -> int:
        coordinator, begun, settled = self._coordinator, 0, False
        while self._under_way and self._under_way[0][0] <= to_micros(self.now):
            coordinator.reports.append(heappop(self._under_way)[2])
        while not settled:
            coordinator.survey()
            settled = True
            while True:
                draining = begun >= max_steps or bool(stop and stop.is_set())
                slots = (
                    0 if draining else int(min(self._concurrency - len(self._under_way), max_steps - begun))
                )
                must_commit = coordinator.reports or coordinator.in_doubt
                if not must_commit and (draining or not coordinator.has_work(slots)):
                    break
                claimed = coordinator.round(slots, do_due_work=not draining)
                if not coordinator.progressed:
                    break
                settled = False
                for job in claimed:
                    if is_known_unwanted(self._runtime, job):  # An earlier handler has withdrawn it.
                        coordinator.give_back([job])
                        continue
                    begun += not isinstance(job.work, Notice)
                    self._begin(job, host_loop)
                self._refuse_endless_polling()
        return begun

    def _begin(self, job: ClaimedJob, host_loop: "AbstractEventLoop | None") -> None:
        instance_id, work = job.key[0], job.work
        self._targets.expect(instance_id, self.now)
        outcome, delay = self._perform(job, host_loop), self._targets.delay
        if not isinstance(work, Notice):
            if job.traceback:
                live = self._runtime.read(lambda commit: commit.one(instance_id, Lock.NONE))
                trace = masker(live.definition, live.state, work.id).text(job.traceback)
                self.tracebacks[instance_id, work.label] = trace
            if delay > (timeout := round(work.timeout.total_seconds() * SECOND)):
                delay, outcome = timeout, timed_out(job)
            if isinstance(outcome, Postponed):
                self._postponements[instance_id, work.label] += 1
        if delay:
            heappush(
                self._under_way, (to_micros(self.now) + delay, next(self._order), JobReport(job, outcome))
            )
        else:
            self._coordinator.reports.append(JobReport(job, outcome))

    def _refuse_endless_polling(self) -> None:
        for report in self._coordinator.reports:
            work = report.job.work
            if isinstance(work, Notice):
                continue
            if self._postponements[report.job.key[0], work.label] > _MOST_POSTPONEMENTS_IN_AN_INSTANT:
                raise Endless(
                    f"{work.label} keeps being postponed by 0 seconds, so the clock cannot move; give it a delay"
                )

    def _perform(self, job: ClaimedJob, host_loop: "AbstractEventLoop | None") -> Outcome:
        if not self._performers.is_async(job):
            return self._performers.perform(job)
        import asyncio

        if host_loop:
            return asyncio.run_coroutine_threadsafe(self._performers.perform_async(job), host_loop).result()
        if loop_is_running():  # It is busy with our caller, so the handler gets a loop of its own.
            return self._performers.perform(job)
        # One for all, as in a real worker: handlers share clients that are bound to it.
        if self._own_loop is None:
            self._own_loop = asyncio.new_event_loop()
            weakref.finalize(self, self._own_loop.close)
        return self._own_loop.run_until_complete(self._performers.perform_async(job))
