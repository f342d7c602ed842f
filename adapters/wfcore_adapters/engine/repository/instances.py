"""Instances, with their parts, history, labels and start keys."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from attrs import Factory, frozen

from wfcore import UNFINISHED, Record, Refused, State, Status
from wfcore.codec import dump_history, load_history
from wfcore.hosting import kind_of_ref, refs_meant
from wfcore.values.times import HOUR, Micros
from wfcore_adapters.engine.repository.base import Queries, digest, is_storable, readable
from wfcore_adapters.errors import Unprocessable
from wfcore_adapters.stores import tables
from wfcore_adapters.stores.port import AnyTable, Cell, Is, Lock
from wfcore_adapters.stores.tables import (
    HISTORY,
    INSTANCES,
    LABELS,
    PARTS,
    START_KEYS,
    HistoryRow,
    InstanceColumn,
    InstanceRow,
    LabelRow,
    PartRow,
    StartKeyRow,
)

# Leaving indexed columns out of an update spares the store their indexes.
_EVERY_STEP: tuple[InstanceColumn, ...] = ("updated_at", "revision", "head")
_WITH_WAKE: tuple[InstanceColumn, ...] = (*_EVERY_STEP, "wake_at")
_WITH_STATUS: tuple[InstanceColumn, ...] = (*_WITH_WAKE, "status", "end_hour")
_WITH_VERSION: tuple[InstanceColumn, ...] = (*_WITH_STATUS, "version")
_LABELS_AT_ONCE = 500
_MOST_KINDS = 100


@frozen
class Origin:
    actor: str | None = None
    labels: dict[str, str] = Factory(dict)
    awaited_by: str | None = None
    """For a child: its parent's id and that of the action that started it, with a dot between."""
    traceparent: str | None = None
    """Of the request that started it, or its parent."""


def origin_of(row: InstanceRow) -> Origin | None:
    return readable(row.origin, Origin)


def awaited_by(row: InstanceRow) -> str | None:
    origin = origin_of(row) if '"awaited_by"' in row.origin else None
    return origin.awaited_by if origin else None


def _end_hour(state: State, now: Micros) -> int | None:
    return None if state.status in UNFINISHED else now // HOUR


def _first_id_at(time: Micros) -> str:
    """An id begins with the millisecond in which it was made."""
    return f"{time // 1000:012x}"


Revision: TypeAlias = tuple[InstanceRow, State, Micros | None, str, dict[str, str]]
"""A row before a commit, then its state, wake-up, head and changed parts. A new row has revision 0."""


class InstanceQueries(Queries):
    def instance(self, instance_id: str, lock: Lock = Lock.NONE) -> InstanceRow | None:
        return self._in(INSTANCES).one(instance_id, lock)

    def id_named(self, name: str) -> str:
        """For an instance's id or `ref`. A ref names its unfinished instance, or else its newest."""
        if not is_storable(name) or self.instance(name):
            return name
        rows = list(self.search({"ref": name}, {}, None, None))
        unfinished = [row for row in rows if row.status in UNFINISHED]
        if len(unfinished) > 1:
            listed = " and ".join(f"{row.id} of {row.workflow}" for row in unfinished[:2])
            raise Refused(
                f"the ref {name!r} names several unfinished instances, such as {listed}; give an id"
            )
        return next((row.id for row in unfinished or rows), name)

    def instances(self, ids: Sequence[str], lock: Lock = Lock.NONE) -> list[InstanceRow]:
        return self._tx.get(INSTANCES, ids, lock)

    def next_wake(self) -> Micros | None:
        return self._in(INSTANCES).earliest("wake_at")

    def lock_due_instances(self, now: Micros, limit: int) -> list[InstanceRow]:
        return self._in(INSTANCES).find(
            Is("wake_at", "<=", now), order="wake_at", limit=limit, lock=Lock.SKIP
        )

    def instances_in(self, status: Status, workflow: str | None, after: str, limit: int) -> list[InstanceRow]:
        """Oldest first."""
        where: list[Is[InstanceColumn]] = [] if workflow is None else [Is("workflow", "=", workflow)]
        return self._in(INSTANCES).find(
            *where, Is("status", "=", status.value), Is("id", ">", after), order="id", limit=limit
        )

    def count_instances(self) -> dict[tuple[str, Status], int]:
        counted = self._in(INSTANCES).count(by=["workflow", "status"])
        return {(str(workflow), Status(str(status))): count for (workflow, status), count in counted.items()}

    def count_due_instances(self, before: Micros) -> int:
        return sum(self._in(INSTANCES).count(Is("wake_at", "<", before)).values())

    def count_started(self, since: Micros, before: Micros) -> int:
        ids: list[Is[InstanceColumn]] = [
            Is("id", ">=", _first_id_at(since)),
            Is("id", "<", _first_id_at(before)),
        ]
        return sum(self._in(INSTANCES).count(*ids).values())

    def count_ended(self, since: Micros) -> dict[tuple[Micros, Status], int]:
        """By the start of the hour, and status."""
        counted = self._in(INSTANCES).count(Is("end_hour", ">=", since // HOUR), by=["end_hour", "status"])
        return {
            (int(hour or 0) * HOUR, Status(str(status))): count for (hour, status), count in counted.items()
        }

    def count_unfinished(self) -> dict[tuple[str, str], int]:
        """By workflow and version."""
        counted = self._in(INSTANCES).count(
            Is("status", "in", [each.value for each in UNFINISHED]), by=["workflow", "version"]
        )
        return {(str(workflow), str(version)): count for (workflow, version), count in counted.items()}

    def search(
        self,
        wanted: Mapping[InstanceColumn, str],
        labels: Mapping[str, str],
        most: int | None,
        after: str | None,
        typed: str | None = None,
        parent: str | None = None,
    ) -> Iterator[InstanceRow]:
        """Candidates from the narrowest index, newest first, for as long as the caller reads on."""
        where: list[Is[InstanceColumn]] = [
            Is(name, "=", value) for name, value in wanted.items() if name == "ref" or "ref" not in wanted
        ]
        if typed is not None:
            where = [self._meant_by(typed)]
        label = digest(*map(str, next(iter(labels.items())))) if labels else None
        if parent is not None:
            label = digest(parent)
        size = max(most or 0, _LABELS_AT_ONCE) if labels or most is None else most
        while True:
            if label and "ref" not in wanted and typed is None:
                before = after or chr(sys.maxunicode)
                marks = self._in(LABELS).find(
                    Is("label", "=", label),
                    Is("instance_id", "<", before),
                    order="instance_id",
                    descending=True,
                    limit=size,
                )
                ids = [mark.instance_id for mark in marks]
                yield from sorted(self.instances(ids), key=lambda row: row.id, reverse=True)
            else:
                older: list[Is[InstanceColumn]] = [Is("id", "<", after)] if after else []
                rows = self._in(INSTANCES).find(*where, *older, order="id", descending=True, limit=size)
                ids = [row.id for row in rows]
                yield from rows
            if len(ids) < size:
                return
            after = ids[-1]

    def _meant_by(self, typed: str) -> Is[InstanceColumn]:
        if row := self.instance(typed.strip().lower()):
            return Is("id", "=", row.id)
        return Is("ref", "in", [ref for ref in refs_meant(typed, self._ref_kinds()) if is_storable(ref)])

    def _ref_kinds(self) -> set[str]:
        """Hops through the index of refs from each kind to the next, so that a start has no more to write."""
        table, kinds, following = self._in(INSTANCES), set[str](), ""
        for _ in range(_MOST_KINDS):
            if not (rows := table.find(Is("ref", ">=", following), order="ref", limit=1)):
                return kinds
            kind, following = kind_of_ref(rows[0].ref or "")
            kinds.add(kind)
        # Refs such as UUIDs have no end of kinds, and must not hide those of other workflows.
        for workflow in table.distinct("workflow"):
            newest = table.find(Is("workflow", "=", workflow), order="id", descending=True, limit=10)
            kinds.update(kind_of_ref(row.ref)[0] for row in newest if row.ref)
        return kinds

    def parts(self, instance_id: str, since: int = 0) -> list[PartRow]:
        return self._in(PARTS).find(Is("instance_id", "=", instance_id), Is("revision", ">", since))

    def part(self, instance_id: str, name: str) -> str:
        rows = self._in(PARTS).find(Is("instance_id", "=", instance_id), Is("name", "=", name))
        return rows[0].body if rows else ""

    def history(self, instance_id: str, last: int | None) -> list[Sequence[Record] | None]:
        """What each commit added, newest first, until there are `last` records; None where that is damaged."""
        parts, found = list[Sequence[Record] | None](), 0
        for row in self._in(HISTORY).find(
            Is("instance_id", "=", instance_id), order="revision", descending=True, limit=last
        ):
            try:
                parts.append(load_history(row.body))
            except Exception:
                parts.append(None)
            found += len(parts[-1] or [None])
            if last and found >= last:  # One row can hold thousands of records.
                break
        return parts

    def add_history(self, additions: list[tuple[InstanceRow, list[Record]]]) -> None:
        """Each belongs to the next revision of its row."""
        rows = []
        for row, records in additions:
            try:
                rows.append(HistoryRow(row.id, row.revision + 1, dump_history(records)))
            except Exception as error:
                raise Unprocessable.of(row.id, error) from error
        self._in(HISTORY).insert(rows)

    def write_revisions(self, revisions: list[Revision], now: Micros) -> None:
        created, parts = list[InstanceRow](), list[PartRow]()
        updates: dict[tuple[InstanceColumn, ...], list[tuple[Cell, ...]]] = {}
        for row, state, wake_at, head, texts in revisions:
            number = row.revision + 1
            if texts:
                parts += [PartRow(row.id, name, number, text) for name, text in texts.items()]
            if not row.revision:
                facts = (
                    state.status.value,
                    wake_at,
                    now,
                    now,
                    number,
                    row.origin,
                    head,
                    _end_hour(state, now),
                )
                created.append(InstanceRow(row.id, row.workflow, row.version, row.ref, *facts))
                continue
            columns = _EVERY_STEP if wake_at == row.wake_at else _WITH_WAKE
            if state.version != row.version or state.status != row.status:
                columns = _WITH_STATUS if state.version == row.version else _WITH_VERSION
            cells: tuple[Cell, ...] = (row.id, now, number, head)
            if columns is not _EVERY_STEP:
                changed = (wake_at, state.status.value, _end_hour(state, now), state.version)
                cells = (*cells, *changed)[: len(columns) + 1]
            updates.setdefault(columns, []).append(cells)
        if created:
            self._in(INSTANCES).insert(created)
        for columns, rows in updates.items():
            self._in(INSTANCES).update(columns, rows)
        if parts:
            self._in(PARTS).put(parts)

    def stop_waking(self, instance_id: str) -> None:
        self._in(INSTANCES).update(("wake_at",), [(instance_id, None)])

    def add_labels(self, instance_id: str, labels: Mapping[str, str]) -> None:
        self._in(LABELS).insert(
            [LabelRow(digest(name, value), instance_id) for name, value in labels.items()]
        )

    def add_child(self, parent_id: str, child_id: str) -> None:
        self._in(LABELS).insert([LabelRow(digest(parent_id), child_id)])

    def children(self, parent_id: str) -> Iterator[InstanceRow]:
        return self.search({}, {}, None, None, parent=parent_id)

    def take_start_key(self, key: tuple[str, ...], instance_id: str, *, again: bool) -> str:
        """The instance that has the key from now on. With `again`, a finished one gives it up."""
        wanted = StartKeyRow(digest(*key), instance_id)
        while not self._tx.add(START_KEYS, wanted):
            # There is none if it has just been purged, and then adding is tried again.
            if held := self._in(START_KEYS).one(wanted.key, Lock.WAIT if again else Lock.NONE):
                holder = self.instance(held.instance_id) if again else None
                if holder is None or not Status(holder.status).finished:
                    return held.instance_id
                self._in(START_KEYS).put([wanted])
                break
        return instance_id

    def note_signal(self, address: str, name: str, signal_id: str, instance_id: str) -> bool:
        """Whether it is new. Kept in the state, the ids would make every step dearer than the last."""
        return self._tx.add(START_KEYS, StartKeyRow(digest(address, name, signal_id), instance_id))

    def remove_live_work(self, instance_id: str) -> None:
        self._in(PARTS).delete("instance_id", [instance_id])
        self._in(tables.HUMAN_TASKS).delete("instance_id", [instance_id])
        self._in(tables.LISTENERS).delete("instance_id", [instance_id])

    def remove_instances(self, ids: Sequence[str]) -> None:
        self._in(INSTANCES).delete("id", ids)
        owned: tuple[AnyTable, ...] = (PARTS, HISTORY, tables.ENTRIES, LABELS, START_KEYS)
        for table in owned:
            self._in(table).delete("instance_id", ids)
