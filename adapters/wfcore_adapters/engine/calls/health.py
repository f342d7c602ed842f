"""Gathering what the verdict on an installation rests on."""

from wfcore.hosting import Health, LateWork, QueueFacts, Symptoms, TimerFacts, judge_health, usual_patience
from wfcore.values.times import Duration, Micros, to_micros
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.calls.places import places_in
from wfcore_adapters.engine.calls.timers import timer_info
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.repository.controls import DAMAGED_QUEUE
from wfcore_adapters.engine.repository.lanes import Lane, lane_named
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.stores.port import Lock

_MOST_KEYS_ASKED = 20


class Monitoring(Calls[Connection]):
    def health(self, *, patience: Duration | None = None) -> Health:
        """Whether work is being done. What has been due for longer than `patience` is a concern.

        That is by default a minute, or ten where `run_due` has been called within the last ten.
        """
        length = None if patience is None else arguments.duration(patience, "patience")
        self._runtime.register()
        return judge_health(self._runtime.read(lambda commit: _symptoms(commit, length)))


def _symptoms(commit: Commit, patience: Micros | None) -> Symptoms:
    repo, now = commit.repo, commit.time
    workers = repo.latest_workers(100)
    if patience is None:
        patience = usual_patience(now, next((row.seen_at for row in workers if row.kind == "cron"), None))
    cutoff, queues, schedules = now - patience, repo.queues(), repo.timers()
    timers = [timer_info(commit, name, each) for name, each in schedules.items() if each]
    sound = {name: queue for name, queue in sorted(queues.items()) if queue is not DAMAGED_QUEUE}
    return Symptoms(
        now=now,
        patience=patience,
        worker_seen_at=workers[0].seen_at if workers else None,
        late_work=[work for lane in repo.lanes() if (work := _late_work(repo, lane, cutoff))],
        abandoned=len(repo.jobs_held_by(repo.holders_gone_by(cutoff))),
        overdue_instances=repo.count_due_instances(cutoff),
        timers=[
            TimerFacts(
                each.workflow,
                to_micros(each.next_at) if each.next_at else None,
                each.waits_for is not None,
                each.last_status,
            )
            for each in timers
        ],
        queues=[QueueFacts(name, queue, [*repo.queue_keys(name).values()]) for name, queue in sound.items()],
        dead_letters=repo.count_letters() + len(queues) - len(sound) + len(schedules) - len(timers),
    )


def _late_work(repo: Repository, name: str, cutoff: Micros) -> LateWork | None:
    if not (oldest := repo.waiting_jobs(name, 1, Lock.NONE, cutoff - 1)):
        return None
    lane, waiting = lane_named(name), repo.count_waiting(name)
    if lane.queue:
        # Judged as of the cutoff, since a rate frees places a moment before a worker fills them.
        places = places_in(repo, lane.queue, waiting)
        for key in [key for key in waiting if places[key].obstacle(cutoff)]:
            del waiting[key]
        if oldest[0].queue_key not in waiting:
            keys = (key for key, _ in waiting.most_common(_MOST_KEYS_ASKED))
            oldest = [job for key in keys for job in repo.waiting_under(name, key, 1, Lock.NONE)]
    since = min((job.ready_at for job in oldest), default=cutoff)
    return LateWork(*_work_in(lane), waiting.total(), since) if since < cutoff else None


def _work_in(lane: Lane) -> tuple[str, str]:
    if lane.notice:
        return lane.notice, "notice"
    return ", ".join(call.handler for call in lane.calls) or "a webhook, mail or start", "action"
