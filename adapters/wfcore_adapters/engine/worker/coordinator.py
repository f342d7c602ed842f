"""A worker's dealings with the store, without threads or sleeping.

One round is one commit: it records the outcomes that are ready, does the work that is due, claims what
follows, and renews the lease. Nothing is performed until its round has committed.
"""

from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from wfcore import Lost
from wfcore.hosting import Notice
from wfcore.values.times import MINUTE, SECOND, Micros
from wfcore_adapters.engine.repository import WorkerRow
from wfcore_adapters.engine.repository.jobs import JobKey
from wfcore_adapters.engine.repository.lanes import HandlerCall, lane_named
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.runtime.lobby import Lobby, Party
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.worker import due_work, outcomes
from wfcore_adapters.engine.worker.claims import Claims
from wfcore_adapters.engine.worker.jobs import Beats, ClaimedJob, JobReport, too_late
from wfcore_adapters.engine.worker.leases import Leases
from wfcore_adapters.engine.worker.pulses import Pulses
from wfcore_adapters.engine.worker.suspects import ORDINARY, Process
from wfcore_adapters.engine.worker.timeouts import seconds_from_claim
from wfcore_adapters.errors import Unprocessable
from wfcore_adapters.stores.lending import lender_of

# How often an idle worker lets it be known that it is there.
_HEARTBEAT = 15 * SECOND
_WORKERS_REMEMBERED = 10 * MINUTE
# In a longer round, the first instances would wait for the last, and the worker then for all of them at once.
_MOST_OUTCOMES = 128


class _Round(NamedTuple):
    number: int
    commit: Commit
    taken: int  # How many of the reports it dealt with.
    deferred: list[JobReport]
    claimed: list[ClaimedJob]
    progressed: bool
    kept: frozenset[ClaimedJob]  # What the worker held before, and still does.
    beats: Beats
    stepped: set[str]  # The instances that it could lock, of those with reports or beats.


def _if_uncommitted(job: ClaimedJob) -> JobReport:
    """The core refuses this, unless the host's `transaction` has in fact left the success uncommitted."""
    return JobReport(job, Lost(job.key[1], "reply_lost", "The engine's `transaction` ended without a commit"))


class Coordinator:
    """Put outcomes into `reports`, call `survey` now and then, and `round` while there is something to commit.

    `seconds` is a monotonic clock, for `Leases`.
    """

    def __init__(
        self,
        runtime: Runtime,
        accepts: Callable[[HandlerCall], bool],
        lease: Micros,
        kind: str,
        *,
        concurrency: int = 1,
        seconds: Callable[[], float] | None = None,
        process: Process | None = None,
    ) -> None:
        self.id = runtime.new_id(0)
        self.reports: list[JobReport] = []
        self.deferred = 0
        """How many of those the last round could not record, because others had their locks."""
        self.time: Micros = 0
        """The store's, as last seen."""
        self.next_at: Micros | None = None
        """When something next falls due, as far as this worker knows."""
        self.began_at = 0.0
        """When the last round began, by this machine's monotonic clock."""
        self.progressed = False
        """Whether the last round did anything. If not, what it meant to do is locked by others."""
        self.lobby: Lobby | None = None
        """The callers who share its rounds."""
        self.process = process or Process()
        self.claims = Claims(self.id, accepts, runtime.subscribers, concurrency, self.process)
        if lender := lender_of(runtime.store):
            self.claims.most_transactions = lender.most_at_once
        self.leases = Leases(self.id, seconds)
        self.pulses = Pulses(seconds)
        self._held = frozenset[ClaimedJob]()  # Claimed, and without a recorded outcome.
        self._runtime = runtime
        self._lease = lease
        self._kind = kind
        self._renewed_at: Micros | None = None
        self._rounds = 0
        self._due: list[due_work.DueWork] = []
        self._in_doubt: _Round | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether a round may have committed unbeknown to it. The next one finds out."""
        return self._in_doubt is not None

    def has_work(self, slots: int) -> bool:
        return bool(self._due or self.leases.due or (slots > 0 and self.claims.has_work(slots, self._held)))

    def should_renew(self, *, holding: bool) -> bool:
        every = min(self._lease // 3, _HEARTBEAT) if holding else _HEARTBEAT
        return self._renewed_at is None or not 0 <= self.time - self._renewed_at < every

    def survey(self) -> None:
        """Finds out, by reading alone, what is due."""
        self._runtime.register()
        try:
            self._runtime.read(self._survey)
        except StoreFailed:
            self._store_failed()
            raise

    def _store_failed(self) -> None:
        self.leases.start_over()
        if not self._in_doubt:
            self.claims.turns.holds(self._held, failed=True)

    def _survey(self, commit: Commit) -> None:
        self.time = commit.time
        times = {kind: at for kind in due_work.DUE_WORK if (at := kind.next_at(commit)) is not None}
        self._due = [kind for kind, at in times.items() if at <= commit.time]
        later = [at for at in times.values() if at > commit.time]
        later += self.leases.survey(commit) + self.claims.survey(commit.repo, commit.time)
        self.next_at = min(later, default=None)
        self.pulses.survey(commit)

    def round(self, slots: int, *, do_due_work: bool = True) -> list[ClaimedJob]:
        """Returns the jobs to begin at once. After `StoreFailed` nothing is lost, and it can be called again."""
        if self._in_doubt and (claimed := self._resolve(self._in_doubt)) is not None:
            return claimed
        while True:
            try:
                return self._conclude(self._commit(slots, do_due_work))
            except Unprocessable as fault:
                self._set_aside(fault)
                self.survey()

    def _commit(self, slots: int, do_due_work: bool, *, shared: bool = True) -> _Round:
        attempted: list[_Round] = []
        callers = Party(self.lobby) if self.lobby and shared else None
        try:
            self._runtime.attempt(
                lambda commit: attempted.append(self._work(commit, slots, do_due_work, callers))
            )
        except BaseException as error:
            may_have_committed = bool(attempted) and (
                not isinstance(error, StoreFailed) or error.failure.in_doubt
            )
            if isinstance(error, StoreFailed):
                self._in_doubt = attempted[0] if may_have_committed else None
                self._store_failed()
            if not (self.lobby and callers and callers.callers):
                raise
            if may_have_committed or not isinstance(error, Exception):
                callers.failed(error)
                raise
            self.lobby.commit_apart(callers)
            if isinstance(error, StoreFailed):
                raise
            return self._commit(slots, do_due_work, shared=False)  # The fault may have been a caller's.
        return attempted[0]

    def _work(self, commit: Commit, slots: int, do_due_work: bool, callers: Party | None) -> _Round:
        self._rounds += 1
        self.time, self.began_at = commit.time, monotonic()
        # While its row is locked, others can tell that it lives, whatever holds this round up.
        commit.repo.put_worker(self._row(commit, self._rounds))
        taken = self._to_record(commit.time, do_due_work)
        beats = self.pulses.to_send(taken, commit.time)
        reports = [_if_uncommitted(each.job) if each.job.is_recorded else each for each in taken]
        deferred, freed = outcomes.record(commit, reports, beats) if reports or beats else ([], {})
        stepped = set(commit.opened if beats else ())
        progressed = len(deferred) < len(taken)
        if do_due_work:
            progressed |= self._do_due_work(commit)
        else:
            self._due, self.leases.due = [], False
        if freed:  # Only a survey notes suspects: making way for them is too dear for a guess.
            self.claims.note([name for name in commit.repo.lanes() if lane_named(name).risk in ORDINARY])
        ended = {report.job for report in deferred}
        kept = self._held.difference([report.job for report in taken if report.job not in ended])
        has_backlog = bool(self.claims.lanes)  # New instances do not pass those that wait.
        if callers and not has_backlog:
            callers.work(commit)
        claimed = self.claims.take(commit, slots, freed, kept, ended) if slots > 0 else []
        if callers and has_backlog:
            callers.work(commit)
        if self._renewed_at is None:
            commit.repo.forget_workers(commit.time - _WORKERS_REMEMBERED, spared=self.id)
        # Others poll, and waking them with every round would only have them contend for the same rows.
        commit.flush(wake_workers=False)
        has_started = bool(callers and callers.callers)
        if (has_started and commit.outbox.lanes) or not all(map(self.claims.can_serve, commit.outbox.lanes)):
            commit.repo.wake_workers()
        progressed |= bool(claimed) or has_started or commit.outbox.has_cleared_tickets
        return _Round(self._rounds, commit, len(taken), deferred, claimed, progressed, kept, beats, stepped)

    def _to_record(self, time: Micros, do_due_work: bool) -> list[JobReport]:
        """All outcomes come before any deadline fires: after a pause it reports before it judges."""
        is_overdue = any(report.job.timeout_at < time for report in self.reports[_MOST_OUTCOMES:])
        judges = is_overdue or (do_due_work and (self._due or self.leases.due))
        return self.reports[: None if judges else _MOST_OUTCOMES]

    def _do_due_work(self, commit: Commit) -> bool:
        """Returns whether it did anything."""
        if not (self._due or self.leases.due):
            return False
        revoked = self.leases.revoke(commit, due_work.BATCH) if self.leases.due else []
        for worker_id in set(revoked):
            self.process.forget(worker_id)
        if due_work.DEADLINES in self._due and self.leases.shields_a_deadline(commit):
            self._due.remove(due_work.DEADLINES)
        amounts = {kind: kind.do(commit) for kind in self._due}
        self._due = [kind for kind, amount in amounts.items() if amount >= due_work.BATCH]
        return bool(revoked) or any(amounts.values())

    def _row(self, commit: Commit, rounds: int) -> WorkerRow:
        return WorkerRow(self.id, commit.time, commit.time + self._lease, rounds, self._kind)

    def _resolve(self, doubted: _Round) -> list[ClaimedJob] | None:
        """None if the round did not commit. Otherwise, those of its jobs that may still be begun."""

        def look(commit: Commit) -> tuple[WorkerRow, set[JobKey]]:
            self.time, own = commit.time, commit.repo.lock_worker(otherwise=self._row(commit, 0))
            return own, {row.key for row in commit.repo.jobs_held_by([self.id])}

        own, held = self._runtime.attempt(look)
        self._in_doubt = None
        if own.round != doubted.number:
            return None
        self._runtime.committed(doubted.commit)
        # In the meantime a claim may have been revoked or have timed out, or be about to.
        claimed = self._conclude(doubted)
        standing = [f for f in claimed if f.key in held and self.time < min(own.expires_at, f.timeout_at)]
        self.give_back([job for job in claimed if job not in standing])
        return standing

    def _conclude(self, done: _Round) -> list[ClaimedJob]:
        commit = done.commit
        self.reports[:] = self.reports[done.taken :] + done.deferred
        self.deferred = len(done.deferred)
        self._renewed_at, self.progressed = commit.time, done.progressed
        self._held = done.kept.union(done.claimed)
        self.claims.turns.holds(self._held)
        self.claims.note(commit.outbox.lanes)
        self.pulses.committed(done.beats, done.stepped, commit.time, self._held)
        if commit.outbox.has_new_listeners and due_work.MESSAGES not in self._due:
            self._due.append(due_work.MESSAGES)
        if (wake_at := commit.soonest_wake) is not None:
            if wake_at > commit.time:
                self.next_at = min(wake_at, self.next_at or wake_at)
            elif due_work.DEADLINES not in self._due:
                self._due.append(due_work.DEADLINES)
        for job in done.claimed:
            if not isinstance(job.work, Notice):
                job.timeout_at = commit.time + seconds_from_claim(job.work) * SECOND
                job.watchlist = self.pulses.watchlist
        return done.claimed

    def give_back(self, claimed: list[ClaimedJob]) -> None:
        """For claims that ran out before they were begun: a reviewer may be acting on their loss."""
        self.reports += [JobReport(job, too_late(job)) for job in claimed]

    def _set_aside(self, fault: Unprocessable) -> None:
        own = [
            report
            for report in self.reports
            if report.job.key[0] == fault.instance_id and not isinstance(report.job.work, Notice)
        ]
        fault.outcomes += [report.outcome for report in own]
        self._runtime.set_aside(fault)
        self.pulses.give_up(fault.instance_id)
        self._held -= {report.job for report in own}
        self.reports[:] = [report for report in self.reports if not any(report is kept for kept in own)]
