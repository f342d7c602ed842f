"""Recording what actions reported."""

from collections.abc import Sequence
from operator import attrgetter

from attrs import evolve

from wfcore import Event, Failed, Heartbeat, Kind, Lost, Outcome
from wfcore.hosting import Notice, is_out, masker
from wfcore.values.keys import identity
from wfcore.values.times import Micros, delay_of, to_datetime
from wfcore_adapters.engine.repository.lanes import queue_key_of
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.outbox import Live
from wfcore_adapters.engine.worker import notices
from wfcore_adapters.engine.worker.allowances import Freed
from wfcore_adapters.engine.worker.jobs import Beats, JobReport
from wfcore_adapters.stores.port import Lock

_kind_of = attrgetter("kind")


def record(commit: Commit, reports: Sequence[JobReport], beats: Beats) -> tuple[list[JobReport], Freed]:
    """Returns the reports that must wait for their instance's or queue's lock, and the slots that it has freed."""
    by_instance: dict[str, list[JobReport]] = {}
    deferred: list[JobReport] = []
    for report in reports:
        job = report.job
        if isinstance(job.work, Notice):
            notices.record(commit, job.key, job.work, report.outcome)
        elif (
            (queue := job.work.queue)
            and _pause_asked(report.outcome)
            and not commit.repo.lock_queue_if_free(queue)
        ):
            deferred.append(report)
        else:
            by_instance.setdefault(job.key[0], []).append(report)
    beats_of: dict[str, list[Heartbeat]] = {}
    for job, beat in beats.items():
        beats_of.setdefault(job.key[0], []).append(beat)
        by_instance.setdefault(job.key[0], [])
    lives = commit.lock(by_instance, Lock.SKIP)
    if absent := by_instance.keys() - lives.keys():
        # One that is absent without the lock too has been purged, and has no use for a late result.
        deferred += [
            report for row in commit.repo.instances(sorted(absent)) for report in by_instance[row.id]
        ]
    freed: Freed = {}
    for instance_id, own in by_instance.items():
        if live := lives.get(instance_id):
            _record(commit, live, own, beats_of.get(instance_id, ()), freed)
    return deferred, freed


def _pause_asked(outcome: Outcome) -> Micros:
    return delay_of(outcome.retry_after) if isinstance(outcome, Failed) else 0


def _record(
    commit: Commit, live: Live, reports: list[JobReport], beats: Sequence[Heartbeat], freed: Freed
) -> None:
    before, cut_short, missed = live.latest.state, [], commit.time
    events: list[Event] = [*beats]
    for job, outcome in reports:
        if job.traceback and not isinstance(job.work, Notice):
            # Before the step, which may end the item whose sensitive outputs it quotes.
            trace = masker(live.definition, before, job.work.id).text(job.traceback)
            commit.tracebacks += ((live.row.id, job.work.label, trace),)
        # An outcome that an outage or a lock has held up is applied as of its deadline, before that fires.
        if job.timeout_at < missed and job.ended_in_time:
            missed = round(job.timeout_at)
        # A handler that stopped because its claim was lost has not finished, so its outcome must settle nothing.
        if job.told_to_stop and not is_out(before, job.key[1]):
            cut_short.append(job)
        else:
            events.append(outcome)
    as_of = to_datetime(missed) if missed < commit.time else None
    transition = commit.step(live, events, as_of)
    if beats and as_of:  # Their timeouts start from now.
        commit.step(live, beats)
    # The result of a lost attempt may be taken too, but its job has been revoked.
    refusals, some_were_lost = transition.refused, Kind.LATE_RESULT in map(_kind_of, transition.history)
    for job, outcome in reports:
        action = job.work
        assert not isinstance(action, Notice)
        is_late = job in cut_short or (bool(refusals) and any(each.event is outcome for each in refusals))
        was_held = not is_late and (not some_were_lost or is_out(before, action.id))
        commit.outbox.finish_job(job.key, held=was_held and action.queue is None)
        if is_late:
            # The action's id is the fencing token: the core has moved on, and this must not move it back.
            if not isinstance(outcome, Lost):
                commit.add_late_result(live, action.label, outcome)
        elif was_held and action.queue:
            share = action.queue, queue_key_of(action)
            freed[share] = freed.get(share, 0) + 1
        if action.queue and (pause := _pause_asked(outcome)):
            _pause(commit, action.queue, action.queue_key, commit.time + pause)


def _pause(commit: Commit, name: str, shown_key: str | None, until: Micros) -> None:
    repo = commit.repo
    queue = repo.lock_queue(name)  # `record` has got the lock.
    if shown_key is None:
        repo.put_queue(name, queue.after_retry_after(until))
    else:
        key = identity(shown_key)
        own = evolve(queue.for_key(repo.queue_keys(name, [key]).get(key)), key=shown_key)
        repo.put_queue_keys(name, {key: own.after_retry_after(until)}, commit.time)
