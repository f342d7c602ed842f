"""`engine.queues`: the named queues and their limits."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from attrs import evolve, frozen

from wfcore.queues import QueueState
from wfcore.times import SECOND, parse_duration, to_datetime
from wfcore_adapters.api import options
from wfcore_adapters.errors import ConfigurationError, Refused
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.damage import read_queue, readable
from wfcore_adapters.runtime.jobs import lane_named
from wfcore_adapters.runtime.queue_rows import locked_queue, put_queue
from wfcore_adapters.runtime.rows import checked_name
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.stores.port import Is
from wfcore_adapters.stores.tables import JOBS, QUEUES


@frozen(kw_only=True)
class Queue:
    """Across all workers, at most `concurrency` actions run at once and at most `rate` begin within any `per`."""

    concurrency: int | None = None
    rate: float | None = None
    per: float | str | timedelta = 1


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


def queue_limits(queues: Mapping[str, Queue | Mapping[str, Any]]) -> dict[str, QueueState]:
    """Raises `ConfigurationError`."""
    limits = {}
    for name, given in options.of_type(queues, Mapping, "queues", "a mapping of names to limits").items():
        try:
            checked_name(name or "", "its name", "erp")
            options.of_type(given, Queue | Mapping, f"the queue {name!r}", "a Queue(concurrency=…, rate=…)")
            queue = given if isinstance(given, Queue) else Queue(**given)
            if isinstance(queue.rate, str):
                raise ValueError('rate must be a number, as in Queue(rate=100, per="1m")')
            rate, per = queue.rate, parse_duration(queue.per)
            if queue.concurrency is not None and not (
                type(queue.concurrency) is int and queue.concurrency > 0
            ):
                raise ValueError("concurrency must be a positive whole number")
            if not per or (rate is not None and not 0 < rate < 2**31):
                raise ValueError("rate and per must be positive")
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"the queue {name!r}: {error}") from None
        whole = None if rate is None else max(int(rate), 1)  # 0.5 a second is one in two seconds.
        per = per if rate is None or whole is None else round(per * whole / rate)
        limits[name] = QueueState(concurrency=queue.concurrency, rate=whole, per=per)
    return limits


class Queues:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def pause(self, name: str, *, connection: object = None) -> None:
        """No further action of the queue begins. Those under way finish."""
        self._set(name, True, connection)

    def resume(self, name: str, *, connection: object = None) -> None:
        """Also ends a pause from `Retry-After`."""
        self._set(name, False, connection)

    def _set(self, name: str, paused: bool, connection: object) -> None:
        def work(commit: Commit) -> None:
            queue = locked_queue(commit.tx, name)
            if any(readable(row.body, QueueState) is None for row in commit.tx.get(QUEUES, [name])):
                raise Refused(f"the queue {name!r} is damaged; requeue the dead letter queue:{name}")
            queue = evolve(queue, paused=paused, paused_until=queue.paused_until if paused else None)
            put_queue(commit.tx, name, queue, wake=True)

        checked_name(name or "", "a queue's name", "erp")
        self._runtime.command(work, connection)

    def list(self) -> list[QueueInfo]:
        def read(commit: Commit) -> list[QueueInfo]:
            tx = commit.tx
            states = {row.name: read_queue(row) for row in tx.find(QUEUES)}
            running = tx.count(JOBS, [Is("worker", ">", "")], by=["queue"])
            waiting: Counter[str] = Counter()
            for lane in map(str, tx.distinct(JOBS, "lane")):
                if name := lane_named(lane).queue:
                    waiting[name] += sum(tx.count(JOBS, [Is("lane", "=", lane)]).values())
            infos = []
            for name in sorted({*states, *waiting}):
                queue = states.get(name, QueueState())
                until = to_datetime(queue.paused_until) if queue.paused_until else None
                pause = queue.paused, until if until and until > commit.now else None
                limits = queue.concurrency, queue.rate, queue.per / SECOND
                infos.append(QueueInfo(name, *limits, *pause, waiting[name], running.get((name,), 0)))
            return infos

        self._runtime.register()
        return self._runtime.read(read)
