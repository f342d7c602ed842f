"""`engine.queues`: the named queues and their limits."""

from collections import Counter
from datetime import datetime

from attrs import evolve, frozen

from wfcore import Refused
from wfcore.scheduling import QueueState
from wfcore.values.times import SECOND, to_datetime
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository.controls import DAMAGED_QUEUE
from wfcore_adapters.engine.repository.lanes import lane_named
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.starting import checked_name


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


class Queues(Calls[Connection]):
    def pause(self, name: str, *, connection: Connection | None = None) -> None:
        """No further action of the queue begins. Those under way finish."""
        self._set(name, True, connection)

    def resume(self, name: str, *, connection: Connection | None = None) -> None:
        """Also ends a pause from `Retry-After`."""
        self._set(name, False, connection)

    def _set(self, name: str, paused: bool, connection: Connection | None) -> None:
        def work(commit: Commit) -> None:
            if (queue := commit.repo.lock_queue(name)) is DAMAGED_QUEUE:
                raise Refused(f"the queue {name!r} is damaged; requeue the dead letter queue:{name}")
            commit.repo.put_queue(
                name, evolve(queue, paused=paused, paused_until=queue.paused_until if paused else None)
            )
            commit.repo.wake_workers()

        checked_name(name or "", "a queue's name", "erp")
        self._runtime.command(work, connection)

    def list(self) -> list[QueueInfo]:
        def read(commit: Commit) -> list[QueueInfo]:
            states, waiting = commit.repo.queues(), Counter[str]()
            for lane in commit.repo.lanes():
                if name := lane_named(lane).queue:
                    waiting[name] += commit.repo.count_waiting(lane)
            infos = []
            for name in sorted({*states, *waiting}):
                queue = states.get(name, QueueState())
                until = to_datetime(queue.paused_until) if queue.paused_until else None
                pause = queue.paused, until if until and until > commit.now else None
                limits = queue.concurrency, queue.rate, queue.per / SECOND
                infos.append(QueueInfo(name, *limits, *pause, waiting[name], commit.repo.count_running(name)))
            return infos

        self._runtime.register()
        return self._runtime.read(read)
