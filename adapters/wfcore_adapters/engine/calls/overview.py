"""The installation at a glance."""

from datetime import datetime

from attrs import frozen

from wfcore import Definition, Status
from wfcore.values.times import HOUR, to_datetime
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.runtime.commit import Commit


@frozen
class WorkerInfo:
    """`kind` is `worker` for `run_forever`, and `cron` for `run_due`."""

    id: str
    kind: str
    seen_at: datetime


@frozen
class Overview:
    now: datetime
    counts: dict[str, dict[Status, int]]
    """Instances by status, for every deployed workflow."""
    workers: tuple[WorkerInfo, ...]
    """The latest seen first."""
    expired_messages: int = 0
    """How many were published, and taken by no wait."""


@frozen
class ActiveHour:
    """`failures` are the instances that ended as failed, and the review entries that were opened."""

    since: datetime
    started: int
    ended: int
    failures: int


class Installation(Calls[Connection]):
    def workflows(self) -> list[str]:
        """The ids of all that are deployed, sorted."""
        self._runtime.register()
        return self._runtime.query(Repository.workflows)

    def definition(self, workflow: str) -> Definition:
        """The newest version."""
        self._runtime.register()
        return self._runtime.query(lambda repo: self._runtime.catalog.newest(repo, workflow))

    def activity(self) -> list[ActiveHour]:
        """The last 24 hours, the present one last. What has been purged no longer counts."""

        def read(commit: Commit) -> list[ActiveHour]:
            repo, hours = commit.repo, []
            first = (commit.time // HOUR - 23) * HOUR
            ends = repo.count_ended(first)
            for since in range(first, commit.time + 1, HOUR):
                started = repo.count_started(since, since + HOUR)
                ended = sum(ends.get((since, status), 0) for status in Status)
                failures = ends.get((since, Status.FAILED), 0) + repo.count_entries_opened(
                    since, since + HOUR
                )
                hours.append(ActiveHour(to_datetime(since), started, ended, failures))
            return hours

        return self._runtime.read(read)

    def overview(self) -> Overview:
        def read(commit: Commit) -> Overview:
            counts: dict[str, dict[Status, int]] = {name: {} for name in commit.repo.workflows()}
            for (workflow, status), count in commit.repo.count_instances().items():
                counts.setdefault(workflow, {})[status] = count
            workers = (
                WorkerInfo(row.id, row.kind, to_datetime(row.seen_at))
                for row in commit.repo.latest_workers(100)
            )
            return Overview(
                commit.now, counts, tuple(workers), commit.repo.count_expired_messages(commit.time)
            )

        self._runtime.register()
        return self._runtime.read(read)
