"""Looking at instances."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import datetime
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from wfcore import UNFINISHED, Definition, Kind, Record, State, Status, StatusName, TaskStatus, live_tasks
from wfcore.codec import may_be_cancelling
from wfcore.hosting import Standing, masked, masker, progress, standing_of
from wfcore.problems import did_you_mean
from wfcore.review import instance_of
from wfcore.values import Value, Variables, copy_of
from wfcore.values.times import to_datetime
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection, Page
from wfcore_adapters.engine.calls.places import places_of
from wfcore_adapters.engine.repository import InstanceColumn, InstanceRow
from wfcore_adapters.engine.repository.instances import Origin, origin_of
from wfcore_adapters.engine.repository.jobs import is_notice
from wfcore_adapters.engine.runtime.commit import Commit, no_instance
from wfcore_adapters.errors import InvalidInput
from wfcore_adapters.stores.port import Lock

_Details = tuple[Definition, State, tuple[str, ...]]


class Instance:
    """An instance at one moment. For one from a list, its state is decoded on first use."""

    def __init__(self, row: InstanceRow, load: Callable[[], _Details], may_cancel: bool = True) -> None:
        origin = _origin(row)
        self.id = row.id
        self.workflow = row.workflow
        self.version = row.version
        self.ref = row.ref
        self.actor = origin.actor
        self.labels = origin.labels
        self.parent = _parent_in(origin)
        """The id of the instance that started it and waits for its end."""
        self.status = Status(row.status)
        self.created_at = to_datetime(row.created_at)
        self.updated_at = to_datetime(row.updated_at)
        self.resume_at: datetime | None = None if row.wake_at is None else to_datetime(row.wake_at)
        self._load = load
        self._may_cancel = may_cancel

    def __repr__(self) -> str:
        return f"<Instance {self.id} of {self.workflow}: {self.status}>"

    @cached_property
    def _details(self) -> _Details:
        return self._load()

    @property
    def definition(self) -> Definition:
        """The version that it is pinned to."""
        return self._details[0]

    @cached_property
    def context(self) -> Variables:
        """In clear. Show people `masked_context`."""
        return deepcopy(self._details[1].context)

    @cached_property
    def result(self) -> Value:
        return copy_of(self._details[1].result)

    @cached_property
    def masked_context(self) -> Variables:
        return masked(*self._details[:2], self._details[1].context)

    @cached_property
    def masked_result(self) -> Value:
        return masker(*self._details[:2]).value(self._details[1].result)

    @cached_property
    def tasks(self) -> dict[str, TaskStatus]:
        """The live tasks, with their items, as in `send[2]`."""
        return live_tasks(*self._details[:2])

    @cached_property
    def progress(self) -> Variables:
        """By live task, the details of its last heartbeat, masked."""
        return progress(*self._details[:2])

    @property
    def cancelling(self) -> bool:
        """Whether it is being cancelled: it awaits a begun action, or runs `<on_cancel>`."""
        return self._may_cancel and self._details[1].cancelling

    @property
    def processing(self) -> bool:
        """Whether a worker is performing one of its actions."""
        return self._details[1].timeout_at is not None

    @property
    def held(self) -> bool:
        """Whether it holds its unsafe actions for review, after a restore."""
        return self._details[1].held

    @property
    def only_waits_for_review(self) -> bool:
        return self._details[1].only_waits_for_review

    @property
    def open_reviews(self) -> tuple[str, ...]:
        """The ids of its open review entries, oldest first."""
        return self._details[2]


def _origin(row: InstanceRow) -> Origin:
    """A damaged one must not keep the instance, or its page of a list, from being seen."""
    return origin_of(row) or Origin()


def _parent_in(origin: Origin) -> str | None:
    return origin.awaited_by and instance_of(origin.awaited_by)


def _may_cancel(commit: Commit, row: InstanceRow) -> bool:
    """So that a list can say which are being cancelled without decoding every state."""
    return row.status in UNFINISHED and may_be_cancelling(row.head, partial(commit.repo.part, row.id))


class _Moment(NamedTuple):
    """What one revision of an instance has in the store. A state that is not in memory is decoded on first use."""

    row: InstanceRow
    state: Callable[[], State]
    open_reviews: tuple[str, ...]


def _moments(commit: Commit, rows: list[InstanceRow]) -> list[_Moment]:
    """Reading takes several queries and no lock, so an instance that moves meanwhile is read again."""
    moments = {}
    for lock in (Lock.NONE, Lock.NONE, Lock.WAIT):
        ids = [row.id for row in rows]
        rows = commit.repo.instances(ids, lock) if lock is Lock.WAIT else rows
        entries = commit.repo.open_entry_ids(ids)
        for row in rows:
            moments[row.id] = _Moment(row, commit.state_reader(row), tuple(entries.get(row.id, ())))
        rows = [row for row in commit.repo.instances(ids) if row != moments[row.id].row]
        if not rows:
            break
    return list(moments.values())


class InstanceLookups(Calls[Connection]):
    def instance(self, instance_id: str, *, connection: Connection | None = None) -> Instance:
        """Raises `NotFound`."""

        def read(commit: Commit) -> Instance:
            [moment] = _moments(commit, [commit.named(instance_id, Lock.NONE).row])
            details = commit.definition_of(moment.row), moment.state(), moment.open_reviews
            return Instance(moment.row, lambda: details)

        arguments.text(instance_id, "an instance's id")
        return self._runtime.read(read, connection)

    def instances(
        self,
        *,
        search: str | None = None,
        ref: str | None = None,
        workflow: str | None = None,
        status: Status | StatusName | None = None,
        labels: Mapping[str, str] | None = None,
        parent: str | None = None,
        limit: int | None = 100,
        after: str | None = None,
        connection: Connection | None = None,
    ) -> Page[Instance]:
        """Those that meet all the filters, newest first.

        `search` is what a person typed: an id, or a `ref` such as `order:7`, also as `7`, `#7` or `Order 7`.
        """
        most, marks = arguments.one_more(limit, after), labels or {}
        given: dict[InstanceColumn, str | None] = {"ref": ref, "workflow": workflow, "status": status}
        wanted = {
            name: str(arguments.text(value, name)) for name, value in given.items() if value is not None
        }
        for name, text in (("search", search), ("parent", parent)):
            if text is not None:
                arguments.text(text, name)
        for name, value in arguments.of_type(marks, Mapping, "labels", "a mapping").items():
            arguments.text(value, f"the label {name}")
        if status is not None and status not in list(Status):
            hint = did_you_mean(status, Status) or f"; it is one of {', '.join(Status)}"
            raise InvalidInput(f"there is no status {status!r:.80}{hint}")

        def fits(row: InstanceRow) -> bool:
            same = all(getattr(row, name) == value for name, value in wanted.items())
            same = same and (parent is None or _parent_in(_origin(row)) == parent)
            return same and (not marks or marks.items() <= _origin(row).labels.items())

        def find(most: int | None, after: str | None, commit: Commit) -> Page[Instance]:
            rows = list(
                islice(filter(fits, commit.repo.search(wanted, marks, most, after, search, parent)), most)
            )
            moments = (each for each in _moments(commit, rows[: most and most - 1]) if fits(each.row))
            shown = [
                Instance(each.row, partial(self._details, each), _may_cancel(commit, each.row))
                for each in moments
            ]
            return Page(shown, rows[-2].id if len(rows) == most else None)

        page = self._runtime.read(partial(find, most, after), connection)
        # One that moved while it was read may no longer fit, and an empty page would pass for "there is none".
        while most and page.next and len(page) < most - 1:
            rest = self._runtime.read(partial(find, most - len(page), page.next), connection)
            page = Page([*page, *rest], rest.next)
        return page

    def running(self, *, limit: int | None = 100) -> list[Instance]:
        """Those that have an action with a worker, oldest first."""

        def find(commit: Commit) -> list[Instance]:
            jobs = commit.repo.jobs_held_by([worker.id for worker in commit.repo.holders()])
            ids = sorted({job.instance_id for job in jobs if not is_notice(job)})[:limit]
            moments = _moments(commit, sorted(commit.repo.instances(ids), key=lambda row: row.id))
            return [Instance(each.row, partial(self._details, each)) for each in moments]

        arguments.count(limit, "limit")
        return self._runtime.read(find)

    def standing(self, instance_id: str, *, connection: Connection | None = None) -> Standing:
        """What each live step waits for, and what happens next."""

        def read(commit: Commit) -> Standing:
            repo, live = commit.repo, commit.named(instance_id, Lock.NONE)
            jobs, gone = repo.jobs_of(live.row.id), repo.holders_gone_by(commit.time)
            return standing_of(
                live.definition,
                live.state,
                commit.time,
                places_of(repo, jobs),
                abandoned={job.id for job in jobs if job.worker in gone},
                set_aside=repo.letter(live.row.id) is not None,
            )

        arguments.text(instance_id, "an instance's id")
        return self._runtime.read(read, connection)

    def _details(self, moment: _Moment) -> _Details:
        loaded = self._runtime.catalog.loaded.get(moment.row.version)
        definition = loaded or self._runtime.read(lambda commit: commit.definition_of(moment.row))
        return definition, moment.state(), moment.open_reviews

    def history(
        self, instance_id: str, *, last: int | None = None, connection: Connection | None = None
    ) -> list[Record]:
        """Oldest first; with `last`, only that many of the newest."""
        arguments.count(last, "last")
        arguments.text(instance_id, "an instance's id")
        parts = self._runtime.query(lambda repo: repo.history(repo.id_named(instance_id), last), connection)
        if not parts:
            raise no_instance(instance_id)
        records: list[Record] = []
        for part in reversed(parts):
            at = records[-1].at if records else to_datetime(0)
            records += part or [Record(at, Kind.NOTE, "This part of the history is damaged")]
        return records[-last:] if last else records
