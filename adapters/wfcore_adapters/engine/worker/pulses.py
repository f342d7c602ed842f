"""What passes between a worker and its running handlers: heartbeats one way, and the word to stop the other.

A handler's thread only sets fields of its job and lists it here, so a job that does neither costs nothing.
"""

from collections.abc import Callable, Collection, Sequence, Set
from contextlib import suppress
from functools import partial
from time import monotonic

from wfcore import Heartbeat
from wfcore.effects import is_transactional
from wfcore.hosting import is_wanted
from wfcore.values import Value
from wfcore.values.times import SECOND, Micros
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.worker.jobs import Beats, ClaimedJob, JobReport, Watchlist
from wfcore_adapters.engine.worker.timeouts import seconds_allowed
from wfcore_adapters.errors import StoreError, Unprocessable
from wfcore_adapters.performers.handler_api import no_connection

_LONGEST_GAP_SECONDS = 1
_LOCKED_PAUSE_SECONDS = 0.05


class JobLink:
    """The handler's end, behind its `Step`."""

    __slots__ = ("_job", "_runtime", "connection")

    def __init__(
        self, runtime: Runtime, job: ClaimedJob, connection: Callable[[], object] = no_connection
    ) -> None:
        self.connection = connection
        self._runtime = runtime
        self._job = job

    def beat(self, details: Value) -> None:
        job, last = self._job, self._job.beat
        if is_transactional(
            job.work
        ):  # It must not keep its locks, nor hand on progress that is rolled back.
            return
        job.beat = Heartbeat(job.key[1], last.details if last and details is None else details)
        job.timeout_at_monotonic = monotonic() + seconds_allowed(job)
        if last is None and job.watchlist:
            job.watchlist.beating[job] = 0

    def is_cancelled(self) -> bool:
        """Only the first call asks the store. From then on the worker does, if it runs beside the handler."""
        job, watchlist = self._job, self._job.watchlist
        if not (job.unwanted or (watchlist and job in watchlist.listening)):
            if watchlist and watchlist.is_polled:
                watchlist.listening.add(job)
            with suppress(StoreError):
                self._runtime.read(partial(_mark_unwanted, [job]))
        job.told_to_stop = job.unwanted
        return job.told_to_stop


def _mark_unwanted(jobs: Collection[ClaimedJob], commit: Commit) -> None:
    """Where an instance cannot be read, nothing is known, and its handlers go on."""
    rows = {row.id: row for row in commit.repo.instances(sorted({job.key[0] for job in jobs}))}
    for job in jobs:
        with suppress(Unprocessable):
            row = rows.get(job.key[0])
            if row is None or not is_wanted(commit.open(row).state, job.key[1]):
                job.unwanted = True


class Pulses:
    """The worker's end. `seconds` is a monotonic clock; without one, every heartbeat is due at once."""

    def __init__(self, seconds: Callable[[], float] | None) -> None:
        self.watchlist = Watchlist(is_polled=seconds is not None)
        self._seconds = seconds or (lambda: float("inf"))

    def survey(self, commit: Commit) -> None:
        if jobs := [job for job in self.watchlist.listening.copy() if not job.unwanted]:
            _mark_unwanted(jobs, commit)

    @property
    def are_due(self) -> bool:
        beating = self.watchlist.beating
        return bool(beating) and any(
            job.has_new_beat and self._seconds() >= at for job, at in beating.copy().items()
        )

    def to_send(self, reports: Sequence[JobReport], time: Micros) -> Beats:
        """Those that are due, and those that cannot wait: the job has ended, or the store's time has run on."""
        if not self.watchlist.beating:
            return {}
        ended, now = {report.job for report in reports}, self._seconds()
        return {
            job: job.beat
            for job, at in self.watchlist.beating.copy().items()
            if job.beat and job.has_new_beat and (now >= at or job in ended or time >= job.timeout_at)
        }

    def committed(self, beats: Beats, recorded: Set[str], time: Micros, held: Set[ClaimedJob]) -> None:
        """`recorded` names the instances that took their beats. The others were locked."""
        beating, listening = self.watchlist.beating, self.watchlist.listening
        for job, beat in beats.items():
            pause = _LOCKED_PAUSE_SECONDS
            if job.key[0] in recorded:
                job.recorded_beat, job.timeout_at = beat, time + seconds_allowed(job) * SECOND
                pause = min(_LONGEST_GAP_SECONDS, seconds_allowed(job) / 3)
            beating[job] = self._seconds() + pause
        if beating or listening:
            for job in {*beating.copy(), *listening.copy()} - held:
                job.unwanted = True
                beating.pop(job, None)
                listening.discard(job)

    def give_up(self, instance_id: str) -> None:
        """For a dead letter, whose every heartbeat would undo another round."""
        for job in self.watchlist.beating.copy():
            if job.key[0] == instance_id:
                del self.watchlist.beating[job]
