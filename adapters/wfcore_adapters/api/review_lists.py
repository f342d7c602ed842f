"""Looking at the review queue."""

import builtins
from collections import Counter
from collections.abc import Collection
from copy import deepcopy
from datetime import datetime

from attrs import frozen

from wfcore.inspection import masked, variables_at
from wfcore.review import EntryStatus, ReviewEntry
from wfcore.values import Variables
from wfcore_adapters.api import arguments
from wfcore_adapters.api.dead_letters import intact
from wfcore_adapters.api.paging import Page, one_more
from wfcore_adapters.errors import InvalidInput, NotFound
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.damage import readable
from wfcore_adapters.runtime.rows import is_storable
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.stores.port import Is, Lock, Transaction
from wfcore_adapters.stores.tables import ENTRIES, EntryRow

# A disturbance is described by its oldest case that can be read.
_CASES_TRIED = 5


@frozen
class Disturbance:
    """The open entries that share a workflow, a task and an error code. `error` and `since` are the oldest one's."""

    id: str
    workflow: str
    task: str
    code: str
    count: int
    error: str
    since: datetime


class ReviewLists:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def list(
        self,
        *,
        status: str | None = None,
        instance_id: str | None = None,
        roles: Collection[str] | None = None,
        assignee: str | None = None,
        overdue: bool = False,
        disturbance: str | None = None,
        include_closed: bool = False,
        limit: int | None = None,
        after: str | None = None,
        connection: object = None,
    ) -> Page[ReviewEntry]:
        """Open entries, oldest first. `roles` keeps those that a person with them is responsible for.

        `roles`, `assignee`, `overdue` and `disturbance` match open entries only.
        """
        if status is not None and status not in builtins.list(EntryStatus):
            raise InvalidInput(f"there is no status {status!r:.80}; it is one of {', '.join(EntryStatus)}")
        most, roles = one_more(limit, after), arguments.role_names(roles)
        given = {
            "instance_id": instance_id,
            "assignee": assignee,
            "disturbance": disturbance,
            "status": status,
        }
        where = [Is(name, "=", str(value)) for name, value in given.items() if value is not None]
        if not all(is_storable(condition.value) for condition in where):
            return Page()
        where += [Is("overdue", "=", 1)] if overdue else []
        only_open = status is None and not include_closed
        order = "open_position" if only_open and not where and roles is None else "position"
        if only_open and instance_id is not None:
            where.append(Is("open_position", ">", ""))
        where.append(Is(order, ">", after or ""))

        def find(commit: Commit) -> dict[str, EntryRow]:
            found = (
                commit.tx.find(ENTRIES, query, order=[order], limit=most) for query in _per_role(where, roles)
            )
            return {row.position: row for rows in found for row in rows}

        rows = [row for _, row in sorted(self._runtime.read(find, connection).items())]
        following = rows[limit - 1].position if limit and len(rows) > limit else None
        return Page(intact(self._runtime, rows[:limit], ReviewEntry, connection), following)

    def get(self, entry_id: str, *, connection: object = None) -> ReviewEntry:
        return self._runtime.read(lambda commit: entry_of(commit, entry_id), connection)

    def variables(self, entry_id: str, *, mask: bool = True, connection: object = None) -> Variables:
        """What the entry's task sees, and so what a release can correct."""

        def read(commit: Commit) -> Variables:
            entry = entry_of(commit, entry_id)
            live = commit.one(entry.instance_id, Lock.NONE)
            found = {} if entry.left_behind else variables_at(live.definition, live.state, entry.effect_id)
            return masked(live.definition, live.state, found) if mask else deepcopy(found)

        return self._runtime.read(read, connection)

    def counts(self, *, roles: Collection[str] | None = None, actor: str | None = None) -> dict[str, int]:
        """How many entries are `open`, how many of those `overdue`, and how many `held` by `actor`."""

        def count(commit: Commit) -> dict[str, int]:
            groups = _grouped(commit.tx, roles, "overdue", "assignee")
            return {
                "open": groups.total(),
                "overdue": sum(n for (overdue, _), n in groups.items() if overdue),
                "held": sum(n for (_, holder), n in groups.items() if actor and holder == actor),
            }

        roles = arguments.role_names(roles)
        return self._runtime.read(count)

    def disturbances(
        self, *, roles: Collection[str] | None = None, limit: int | None = None, connection: object = None
    ) -> builtins.list[Disturbance]:
        """The largest first. `list(disturbance=…)` gives the cases of one."""

        def find(commit: Commit) -> builtins.list[Disturbance]:
            found = []
            for (name,), count in _grouped(commit.tx, roles, "disturbance").most_common(limit):
                queries = _per_role([Is("disturbance", "=", name)], roles)
                rows = [
                    row
                    for query in queries
                    for row in commit.tx.find(ENTRIES, query, order=["position"], limit=_CASES_TRIED)
                ]
                cases = (
                    readable(row.body, ReviewEntry) for row in sorted(rows, key=lambda row: row.position)
                )
                # Its last entry may have closed since the count.
                if first := next(filter(None, cases), None):
                    cause = (first.workflow, first.task_id, first.code)
                    found.append(Disturbance(str(name), *cause, count, first.error, first.failed_at))
            return found

        arguments.count(limit, "limit")
        roles = arguments.role_names(roles)
        return self._runtime.read(find, connection)


def entry_of(commit: Commit, entry_id: str) -> ReviewEntry:
    if not is_storable(entry_id) or entry_id not in (entries := commit.outbox.entries([entry_id])):
        raise NotFound(f"there is no review entry {entry_id!r:.80}")
    return entries[entry_id]


def _per_role(where: list[Is], roles: Collection[str] | None) -> list[list[Is]]:
    """One query for each way of being responsible, so that each can follow an index."""
    if roles is None:
        return [where]
    names = [role for role in roles if is_storable(role)]
    return [[Is("owner", "=", name), *where] for name in ("", *names)] + [
        [Is("deputy", "=", name), *where] for name in names
    ]


def _grouped(tx: Transaction, roles: Collection[str] | None, *columns: str) -> Counter[tuple[object, ...]]:
    groups: Counter[tuple[object, ...]] = Counter()
    counted = tx.count(ENTRIES, [Is("open_position", ">", "")], by=["owner", "deputy", *columns])
    for (owner, deputy, *key), count in counted.items():
        if roles is None or not owner or owner in roles or deputy in roles:
            groups[tuple(key)] += count
    return groups
