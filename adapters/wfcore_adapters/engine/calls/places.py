"""Where waiting actions stand in their queues."""

from collections.abc import Collection

from wfcore.hosting import QueuePlace
from wfcore.scheduling import QueueState
from wfcore_adapters.engine.repository import JobRow, Repository
from wfcore_adapters.engine.worker.allowances import running_in


def places_in(repo: Repository, name: str, keys: Collection[str | None]) -> dict[str | None, QueuePlace]:
    """By key; None is for the actions without one."""
    queue = repo.queue(name) or QueueState()
    states, running = repo.queue_keys(name, filter(None, keys)), running_in(repo, name, queue)
    return {
        key: QueuePlace(name, queue, queue.for_key(states.get(key)) if key else None, running[key])
        for key in keys
    }


def places_of(repo: Repository, jobs: list[JobRow]) -> dict[str, QueuePlace]:
    """By the id of each action among them that waits in a named queue."""
    queued = [(job.id, job.queue, job.queue_key) for job in jobs if job.lane and job.queue]
    places = {
        name: places_in(repo, name, {key for _, queue, key in queued if queue == name})
        for name in {queue for _, queue, _ in queued}
    }
    return {action: places[name][key] for action, name, key in queued}
