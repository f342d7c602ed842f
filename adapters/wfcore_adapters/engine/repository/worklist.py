"""Review entries and open human tasks."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wfcore.codec import dump_record
from wfcore.hosting import HumanTask, Worklist
from wfcore.review import ReviewEntry
from wfcore.values.times import Micros, to_micros
from wfcore_adapters.engine.repository.base import Queries, digest, is_storable, read_for
from wfcore_adapters.stores.port import Cell, Is
from wfcore_adapters.stores.tables import (
    ENTRIES,
    HUMAN_TASKS,
    EntryColumn,
    EntryRow,
    HumanTaskColumn,
    HumanTaskRow,
)

_IS_OPEN: Is[EntryColumn] = Is("open_position", ">", "")


class EntryFilter(NamedTuple):
    """`assignee`, `disturbance`, `roles` and `overdue` match open entries only."""

    status: str | None = None
    instance_id: str | None = None
    assignee: str | None = None
    disturbance: str | None = None
    roles: Collection[str] | None = None
    overdue: bool = False
    include_closed: bool = False
    newest_first: bool = False


def entry_in(row: EntryRow) -> ReviewEntry:
    return read_for(row.instance_id, row.body, ReviewEntry)


def task_in(row: HumanTaskRow) -> HumanTask:
    return read_for(row.instance_id, row.body, HumanTask)


class WorklistQueries(Queries):
    def entries(self, ids: Sequence[str]) -> list[ReviewEntry]:
        return [entry_in(row) for row in self._tx.get(ENTRIES, list(filter(is_storable, ids)))]

    def entries_of(self, instance_id: str, task: str | None = None) -> list[EntryRow]:
        of_task: list[Is[EntryColumn]] = [] if task is None else [Is("task", "=", task)]
        return self._in(ENTRIES).find(Is("instance_id", "=", instance_id), *of_task)

    def open_entry_ids(self, instance_ids: Sequence[str]) -> dict[str, list[str]]:
        """By instance, oldest first."""
        found: dict[str, list[str]] = {}
        rows = self._in(ENTRIES).find(Is("instance_id", "in", instance_ids), _IS_OPEN)
        for row in sorted(rows, key=_position_of):
            found.setdefault(row.instance_id, []).append(row.id)
        return found

    def list_entries(self, wanted: EntryFilter, after: str | None, limit: int | None) -> list[EntryRow]:
        """There may be more than `limit`."""
        columns: tuple[EntryColumn, ...] = ("instance_id", "assignee", "disturbance", "status")
        given = zip(
            columns, (wanted.instance_id, wanted.assignee, wanted.disturbance, wanted.status), strict=True
        )
        where: list[Is[EntryColumn]] = [
            Is(name, "=", str(value)) for name, value in given if value is not None
        ]
        where += [Is("overdue", "=", 1)] if wanted.overdue else []
        only_open = wanted.status is None and not wanted.include_closed
        order: EntryColumn = (
            "open_position" if only_open and not where and wanted.roles is None else "position"
        )
        where += [_IS_OPEN] if only_open and wanted.instance_id is not None else []
        # One query for each way of being responsible, so that each can follow an index.
        ways: list[list[Is[EntryColumn]]] = [[]]
        if wanted.roles is not None:
            ways = [[Is("owner", "=", role)] for role in ("", *wanted.roles)]
            ways += [[Is("deputy", "=", role)] for role in wanted.roles]
        backwards = wanted.newest_first
        where.append(Is(order, "<", after) if backwards and after else Is(order, ">", after or ""))
        found = (
            self._in(ENTRIES).find(*way, *where, order=order, descending=backwards, limit=limit)
            for way in ways
        )
        return sorted({row for rows in found for row in rows}, key=_position_of, reverse=backwards)

    def count_open_entries(
        self,
        roles: Collection[str] | None,
        *by: EntryColumn,
        disturbance: str | None = None,
        held: bool = False,
    ) -> Counter[tuple[Cell, ...]]:
        groups: Counter[tuple[Cell, ...]] = Counter()
        # Closed entries have neither a disturbance nor an assignee.
        where: Is[EntryColumn] = Is("assignee", ">", "") if held else _IS_OPEN
        if disturbance is not None:
            where = Is("disturbance", "=", disturbance if is_storable(disturbance) else "")
        counted = self._in(ENTRIES).count(where, by=["owner", "deputy", *by])
        for (owner, deputy, *key), count in counted.items():
            if roles is None or not owner or owner in roles or deputy in roles:
                groups[tuple(key)] += count
        return groups

    def next_escalation(self) -> Micros | None:
        return self._in(ENTRIES).earliest("due_at")

    def count_entries_opened(self, since: Micros, before: Micros) -> int:
        times: list[Is[EntryColumn]] = [
            Is("position", ">=", f"{since:015x}"),
            Is("position", "<", f"{before:015x}"),
        ]
        return sum(self._in(ENTRIES).count(*times).values())

    def due_entries(self, now: Micros, limit: int) -> list[EntryRow]:
        return self._in(ENTRIES).find(Is("due_at", "<=", now), order="due_at", limit=limit)

    def stop_escalating(self, entry_id: str) -> None:
        self._in(ENTRIES).update(("due_at",), [(entry_id, None)])

    def remove_entry(self, entry_id: str) -> None:
        self._in(ENTRIES).delete("id", [entry_id])

    def human_task(self, task_id: str) -> HumanTask | None:
        return task_in(row) if (row := self._in(HUMAN_TASKS).one(task_id)) else None

    def list_tasks(
        self,
        roles: Collection[str] | None,
        instance_id: str | None,
        after: str | None = None,
        limit: int | None = None,
        assignee: str | None = None,
    ) -> list[HumanTaskRow]:
        """Oldest first. There may be more than `limit`. The empty role stands for tasks without one."""
        where: list[Is[HumanTaskColumn]] = (
            [] if instance_id is None else [Is("instance_id", "=", instance_id)]
        )
        where += [Is("position", ">", after)] if after else []
        where += [] if assignee is None else [Is("assignee", "=", assignee)]
        ways: list[list[Is[HumanTaskColumn]]] = (
            [[]] if roles is None else [[Is("role", "=", role)] for role in roles]
        )
        found = (self._in(HUMAN_TASKS).find(*way, *where, order="position", limit=limit) for way in ways)
        return sorted((row for rows in found for row in rows), key=_position_of)

    def write_worklist(self, worklist: Worklist) -> None:
        if not (worklist.changed_entries or worklist.tasks):
            return
        self._in(ENTRIES).put([_entry_row(entry) for entry in worklist.changed_entries.values()])
        self._in(HUMAN_TASKS).put([_task_row(task) for task in worklist.tasks.values() if task])
        self._in(HUMAN_TASKS).delete("id", [task_id for task_id, task in worklist.tasks.items() if not task])


def _position_of(row: EntryRow | HumanTaskRow) -> str:
    return row.position


def _position(record: ReviewEntry | HumanTask) -> str:
    """Sorts by time, then by instance, then in the order in which the instance made them."""
    instance_id, _frame, serial = record.id.split(".")
    return f"{to_micros(record.created_at):015x}{instance_id}{int(serial):09x}"


def _entry_row(entry: ReviewEntry) -> EntryRow:
    always = (entry.id, entry.instance_id, entry.task, entry.status.value, _position(entry))
    if not entry.is_open:
        return EntryRow(*always, None, None, None, None, None, None, None, dump_record(entry))
    return EntryRow(
        *always,
        open_position=_position(entry),
        disturbance=digest(entry.workflow, entry.task_id, entry.code),
        owner=entry.owner or "",
        deputy=entry.deputy if entry.escalated else None,
        assignee=entry.assignee,
        overdue=1 if entry.overdue else None,
        due_at=to_micros(entry.due_at) if entry.due_at else None,
        body=dump_record(entry),
    )


def _task_row(task: HumanTask) -> HumanTaskRow:
    return HumanTaskRow(
        task.id, task.instance_id, task.role or "", _position(task), dump_record(task), task.assignee
    )
