"""A job that may have killed its last worker runs only beside those that can afford to die with it.

Suspects and the work that they must not meet take turns, so that neither is starved. A suspect first waits for the
jobs that it found in its way while all else goes on, since one long action must not stop a worker. Only then is
nothing more claimed that would be in its way.
"""

import threading
from collections.abc import Set

from wfcore_adapters.engine.repository.lanes import Risk
from wfcore_adapters.engine.worker.jobs import ClaimedJob
from wfcore_adapters.forks import PerProcess

ORDINARY = frozenset({Risk.SAFE, Risk.UNSAFE})
_COMPANY = {
    Risk.SAFE: ORDINARY | {Risk.SUSPECT},
    Risk.UNSAFE: ORDINARY,
    Risk.SUSPECT: frozenset({Risk.SAFE, Risk.SUSPECT}),
    Risk.ALONE: frozenset[Risk](),
}


class Process:
    """The workers that would die together, by id."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.held: dict[str, Set[ClaimedJob]] = {}
        self.claiming: dict[str, Set[Risk]] = {}
        self.awaited: dict[str, Risk] = {}
        """The suspects whose turn is next."""
        self.has_met_suspects = False

    def forget(self, worker_id: str) -> None:
        with self.lock:
            for each in (self.held, self.claiming, self.awaited):
                each.pop(worker_id, None)


THIS_PROCESS = PerProcess(Process)


class Turns:
    def __init__(self, worker_id: str, process: Process) -> None:
        self._id = worker_id
        self._process = process
        self._in_the_way: set[ClaimedJob] | None = None
        self._suspects_went_last = False

    @property
    def is_awaited(self) -> bool:
        """Whether the others make way for a suspect of this worker, until `allowed` finds that gone."""
        return self._id in self._process.awaited

    def allowed(self, held: Set[ClaimedJob], waiting: Set[Risk], *, claiming: bool) -> Set[Risk]:
        """What may be claimed now. If it is `claiming`, the others reckon with all of that until it `holds`."""
        process = self._process
        with process.lock:
            process.has_met_suspects |= not waiting <= ORDINARY
            if not process.has_met_suspects:
                if claiming:
                    process.claiming[self._id] = ORDINARY
                return ORDINARY
            jobs = [job for own in (process.held | {self._id: held}).values() for job in own]
            present = {job.risk for job in jobs}
            present.update(*(risks for worker, risks in process.claiming.items() if worker != self._id))
            process.awaited.pop(self._id, None)
            # No suspect joins others that are running already, or their turn might never end.
            if suspect := self._next_suspect(jobs, waiting) if present <= ORDINARY else None:
                process.awaited[self._id] = suspect
            if suspect and present <= _COMPANY[suspect]:
                allowed = frozenset({suspect})
            else:
                allowed = ORDINARY.intersection(
                    *map(_COMPANY.__getitem__, {*present, *process.awaited.values()})
                )
            if claiming:
                process.claiming[self._id] = allowed
                if not allowed <= ORDINARY:
                    self._in_the_way, self._suspects_went_last = None, True
                elif allowed == ORDINARY:
                    self._suspects_went_last = False
        return allowed

    def _next_suspect(self, jobs: list[ClaimedJob], waiting: Set[Risk]) -> Risk | None:
        if waiting <= ORDINARY or (self._suspects_went_last and waiting & ORDINARY):
            self._in_the_way = None
            return None
        suspect = Risk.SUSPECT if Risk.SUSPECT in waiting else Risk.ALONE
        if self._in_the_way is None:
            self._in_the_way = {job for job in jobs if job.risk not in _COMPANY[suspect]}
        return suspect if self._in_the_way.isdisjoint(jobs) else None

    def holds(self, held: Set[ClaimedJob], *, failed: bool = False) -> None:
        """After a round. Nobody makes way for a worker whose store has `failed`."""
        process = self._process
        with process.lock:
            process.held[self._id] = held
            process.claiming.pop(self._id, None)
            if failed:
                process.awaited.pop(self._id, None)
