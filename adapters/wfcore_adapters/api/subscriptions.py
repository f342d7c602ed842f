"""Which notices the host wants."""

from collections.abc import Callable

from wfcore_adapters.api import options
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.jobs import NOTICE_KINDS, Notice, NoticeKind, notice_lane
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.stores.port import Delete, Is, Lock
from wfcore_adapters.stores.tables import JOBS, SUBSCRIPTIONS

_BATCH = 1000


def subscribe(runtime: Runtime, kind: NoticeKind, subscriber: Callable[[Notice], object]) -> None:
    _check(kind)
    options.function(subscriber, "a subscriber")
    runtime.subscribers.setdefault(kind, []).append(subscriber)
    runtime.registered = False


def unsubscribe(runtime: Runtime, kind: NoticeKind, connection: object) -> int:
    def drop(commit: Commit) -> int:
        jobs = commit.tx.find(JOBS, [Is("lane", "=", notice_lane(kind))], limit=_BATCH, lock=Lock.SKIP)
        commit.changes += [
            Delete(SUBSCRIPTIONS, ("kind",), [(kind,)]),
            Delete(JOBS, JOBS.key, [(job.instance_id, job.id) for job in jobs]),
        ]
        return len(jobs)

    _check(kind)
    runtime.subscribers.pop(kind, None)
    dropped = 0
    while batch := runtime.command(drop, connection):
        dropped += batch
    return dropped


def _check(kind: NoticeKind) -> None:
    if kind not in NOTICE_KINDS:
        raise ConfigurationError(f"there are no notices of kind {kind!r}, only {', '.join(NOTICE_KINDS)}")
