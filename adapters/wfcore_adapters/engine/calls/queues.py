"""`engine.queues`: the named queues and their limits."""

from collections import Counter
from datetime import datetime

from attrs import evolve, frozen

from wfcore import Action, Refused, load_effect
from wfcore.scheduling import QueueState
from wfcore.values.keys import identity
from wfcore.values.times import SECOND, to_datetime
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository import JobRow, Repository
from wfcore_adapters.engine.repository.controls import DAMAGED_QUEUE
from wfcore_adapters.engine.repository.lanes import lane_named
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.starting import checked_name
from wfcore_adapters.stores.port import Lock


@frozen
class QueueInfo:
    """`per` is in seconds. `paused_until` comes from a reply's `Retry-After`."""

    name: str
    concurrency: int | None
    rate: int | None
    per: float
    paused: bool
    paused_until: datetime | None
    waiting: int
    running: int


@frozen
class QueueKeyInfo:
    """`key` is a fingerprint, unless an action has shown that it is not sensitive."""

    key: str
    paused: bool
    paused_until: datetime | None
    waiting: int
    running: int


class Queues(Calls[Connection]):
    """Wherever a call takes a `key`, its fingerprint does as well."""

    def pause(self, name: str, *, key: object = None, connection: Connection | None = None) -> None:
        """No further action of the queue begins, or none with that key. Those under way finish."""
        self._set(name, key, True, connection)

    def resume(self, name: str, *, key: object = None, connection: Connection | None = None) -> None:
        """Also ends a pause from `Retry-After`. The pauses of a queue and of its keys end apart."""
        self._set(name, key, False, connection)

    def _set(self, name: str, key: object, paused: bool, connection: Connection | None) -> None:
        def changed(state: QueueState) -> QueueState:
            return evolve(state, paused=paused, paused_until=state.paused_until if paused else None)

        def work(commit: Commit) -> None:
            repo = commit.repo
            if (queue := repo.lock_queue(name)) is DAMAGED_QUEUE:
                raise Refused(f"the queue {name!r} is damaged; requeue the dead letter queue:{name}")
            if known is None:
                repo.put_queue(name, changed(queue))
            else:
                lanes, own = (
                    _keyed_lanes(repo, name),
                    queue.for_key(repo.queue_keys(name, [known]).get(known)),
                )
                shown = own.key or _shown_by(_first_waiting(repo, lanes, known))
                repo.put_queue_keys(name, {known: changed(evolve(own, key=shown))}, commit.time)
                commit.outbox.give_turns((lane, known) for lane in lanes if not paused)
            repo.wake_workers()

        checked_name(name or "", "a queue's name", "erp")
        known = self._identity(key)
        self._runtime.command(work, connection)

    def _identity(self, key: object) -> str | None:
        return None if key is None else identity(arguments.key(key, self._runtime.limits))

    def keys(self, name: str, *, key: object = None, limit: int | None = 100) -> list[QueueKeyInfo]:
        """The keys that have actions or a pause: the paused first, then by their backlog."""

        def read(commit: Commit) -> list[QueueKeyInfo]:
            repo, lanes = commit.repo, _keyed_lanes(commit.repo, name)
            states, waiting = repo.queue_keys(name, only), Counter[str | None]()
            for lane in lanes:
                waiting.update(repo.count_waiting(lane, only))
            jobs = [job for job in repo.running_jobs(name) if only is None or job.queue_key in only]
            running, begun = Counter(job.queue_key for job in jobs), {job.queue_key: job for job in jobs}
            pauses = {each: pause for each, state in states.items() if any(pause := _pause_of(state, commit))}
            found = filter(None, {*pauses, *waiting, *running})
            infos = []
            for each in sorted(found, key=lambda each: (each not in pauses, -waiting[each], each))[:limit]:
                job = begun.get(each) or _first_waiting(repo, lanes, each)
                shown = _shown_by(job) or states.get(each, QueueState()).key or each
                infos.append(
                    QueueKeyInfo(shown, *pauses.get(each, (False, None)), waiting[each], running[each])
                )
            return infos

        checked_name(name or "", "a queue's name", "erp")
        arguments.count(limit, "limit")
        only = [known] if (known := self._identity(key)) else None
        return self._runtime.read(read)

    def list(self) -> list[QueueInfo]:
        def read(commit: Commit) -> list[QueueInfo]:
            states, waiting = commit.repo.queues(), Counter[str]()
            for lane in commit.repo.lanes():
                if name := lane_named(lane).queue:
                    waiting[name] += commit.repo.count_waiting(lane).total()
            infos = []
            for name in sorted({*states, *waiting}):
                queue = states.get(name, QueueState())
                limits = queue.concurrency, queue.rate, queue.per / SECOND
                counts = waiting[name], commit.repo.count_running(name).total()
                infos.append(QueueInfo(name, *limits, *_pause_of(queue, commit), *counts))
            return infos

        self._runtime.register()
        return self._runtime.read(read)


def _pause_of(state: QueueState, commit: Commit) -> tuple[bool, datetime | None]:
    until = state.paused_until
    return state.paused, to_datetime(until) if until and until > commit.time else None


def _keyed_lanes(repo: Repository, name: str) -> list[str]:
    return [lane for lane in repo.lanes() if lane_named(lane).keyed and lane_named(lane).queue == name]


def _first_waiting(repo: Repository, lanes: list[str], key: str) -> JobRow | None:
    return next((job for lane in lanes for job in repo.waiting_under(lane, key, 1, Lock.NONE)), None)


def _shown_by(job: JobRow | None) -> str | None:
    action = job and load_effect(job.body).value_or(None)
    return action.queue_key if isinstance(action, Action) else None
