"""Between its claim and its start, an action can wait for a thread or a blocked event loop.

Meanwhile it may time out or be withdrawn, and then it must not begin. So each passes this gate just before it
begins, and one that does not goes back to the store untouched.
"""

import threading
from time import monotonic

from wfcore.hosting import is_wanted
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.worker.jobs import ClaimedJob
from wfcore_adapters.errors import StoreError
from wfcore_adapters.stores.port import Lock

# For this long, what the store said counts as current. An action on time therefore costs no query.
_TRUSTED_SECONDS = 0.02


def is_known_unwanted(runtime: Runtime, job: ClaimedJob) -> bool:
    """Whether this process itself has withdrawn the action, or timed it out, since the claim."""
    row, cached = job.instance, runtime.cache.get().get(job.key[0])
    if row is None or cached is None or cached.revision <= row.revision:
        return False
    return not is_wanted(cached.stored.state, job.key[1])


def is_still_wanted(runtime: Runtime, job: ClaimedJob) -> bool:
    """For an action that has passed the gate, and then had to wait for the host's `around_handler`."""
    if monotonic() - job.confirmed_at > _TRUSTED_SECONDS and job not in _wanted_by_the_store(runtime, [job]):
        return False
    return monotonic() < job.timeout_at_monotonic and not is_known_unwanted(runtime, job)


def _wanted_by_the_store(runtime: Runtime, claimed: list[ClaimedJob]) -> set[ClaimedJob]:
    def wanted(commit: Commit) -> set[ClaimedJob]:
        lives = commit.lock([job.key[0] for job in claimed], Lock.NONE)
        found = ((job, lives.get(job.key[0])) for job in claimed)
        return {job for job, live in found if live and is_wanted(live.state, job.key[1])}

    try:
        return runtime.read(wanted)
    except StoreError:
        return set()


class Gate:
    def __init__(self, runtime: Runtime) -> None:
        self.waiting: set[ClaimedJob] = set()
        """Claimed, and not begun. Whoever takes one out answers for its report."""
        self.last_passed_at = 0.0
        self._runtime = runtime
        self._asking = threading.Lock()

    def take(self, job: ClaimedJob) -> bool:
        try:
            self.waiting.remove(job)
        except KeyError:
            return False
        return True

    def may_begin(self, job: ClaimedJob) -> bool:
        if job.instance is None:
            return True
        if self._is_stale(job):
            with self._asking:
                if self._is_stale(job):
                    self._ask_the_store()
        now = self.last_passed_at = monotonic()
        return now < job.begin_by and not is_known_unwanted(self._runtime, job)

    def _is_stale(self, job: ClaimedJob) -> bool:
        now = monotonic()
        return now < job.begin_by and now - job.confirmed_at > _TRUSTED_SECONDS

    def _ask_the_store(self) -> None:
        """About all that wait, so that a crowd costs one query."""
        claimed = [job for job in self.waiting.copy() if job.instance]
        confirmed = _wanted_by_the_store(self._runtime, claimed)
        now = monotonic()
        for job in claimed:
            job.confirmed_at = now
            if job not in confirmed:
                job.begin_by = now
