"""Looking at the review queue."""

import builtins
from collections.abc import Collection
from datetime import datetime
from typing import TypedDict

from attrs import frozen

from wfcore.hosting import masked, needed_outputs, variables_at
from wfcore.review import EntryStatus, EntryStatusName, ReviewEntry, loops_around, roles_in, without_lists
from wfcore.values import Variables
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection, Page
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.repository.base import is_storable, readable
from wfcore_adapters.engine.repository.worklist import EntryFilter, entry_in
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.errors import InvalidInput, NotFound
from wfcore_adapters.stores.port import Lock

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


class ReviewCounts(TypedDict):
    """How many entries are `open`, how many of those `overdue`, and how many `held` by the actor."""

    open: int
    overdue: int
    held: int


class ReviewLists(Calls[Connection]):
    def list(
        self,
        *,
        status: EntryStatus | EntryStatusName | None = None,
        instance_id: str | None = None,
        roles: Collection[str] | None = None,
        assignee: str | None = None,
        overdue: bool = False,
        disturbance: str | None = None,
        include_closed: bool = False,
        newest_first: bool = False,
        limit: int | None = None,
        after: str | None = None,
        connection: Connection | None = None,
    ) -> Page[ReviewEntry]:
        """Open entries, by default oldest first. `roles` keeps those that a person with them is responsible for.

        `roles`, `assignee`, `overdue` and `disturbance` match open entries only.
        """
        if status is not None and status not in builtins.list(EntryStatus):
            raise InvalidInput(f"there is no status {status!r:.80}; it is one of {', '.join(EntryStatus)}")
        most, roles = arguments.one_more(limit, after), arguments.role_names(roles)
        wanted = EntryFilter(
            status,
            self._id_named(instance_id, connection),
            assignee,
            disturbance,
            roles,
            overdue,
            include_closed,
            newest_first,
        )
        rows = self._runtime.query(lambda repo: repo.list_entries(wanted, after, most), connection)
        return self._page(rows, entry_in, limit, connection)

    def get(self, entry_id: str, *, connection: Connection | None = None) -> ReviewEntry:
        return self._runtime.read(lambda commit: entry_of(commit, entry_id), connection)

    def variables(
        self,
        entry_id: str,
        *,
        mask: bool = True,
        loop_lists: bool = True,
        connection: Connection | None = None,
    ) -> Variables:
        """What the entry's task sees, and so what a release can correct.

        Without `loop_lists`, it lacks the lists that the loops around the task have copied their items from.
        """

        def read(commit: Commit) -> Variables:
            entry = entry_of(commit, entry_id)
            live = commit.one(entry.instance_id, Lock.NONE)
            found = {} if entry.left_behind else variables_at(live.definition, live.state, entry.effect_id)
            found = masked(live.definition, live.state, found) if mask else found
            return (
                found
                if loop_lists
                else without_lists(found, loops_around(live.definition, live.state, entry.effect_id))
            )

        return self._runtime.read(read, connection)

    def needed_outputs(self, entry_id: str, *, connection: Connection | None = None) -> dict[str, str]:
        """The outputs that a confirmation must give, each with a later task that reads it."""

        def read(commit: Commit) -> dict[str, str]:
            entry = entry_of(commit, entry_id)
            if entry.left_behind or not entry.is_open:
                return {}
            live = commit.one(entry.instance_id, Lock.NONE)
            return needed_outputs(live.definition, live.state, entry.effect_id, commit.shared.signatures())

        return self._runtime.read(read, connection)

    def counts(self, *, roles: Collection[str] | None = None, actor: str | None = None) -> ReviewCounts:
        roles = arguments.role_names(roles)
        groups = self._runtime.query(lambda repo: repo.count_open_entries(roles, "overdue", "assignee"))
        return {
            "open": groups.total(),
            "overdue": sum(count for (overdue, _), count in groups.items() if overdue),
            "held": sum(count for (_, holder), count in groups.items() if actor and holder == actor),
        }

    def disturbance_counts(
        self, disturbance: str, *, roles: Collection[str] | None = None
    ) -> dict[EntryStatus, int]:
        """The open cases of a disturbance, by status."""
        name, roles = arguments.text(disturbance, "disturbance"), arguments.role_names(roles)
        groups = self._runtime.query(lambda repo: repo.count_open_entries(roles, "status", disturbance=name))
        return {EntryStatus(str(status)): count for (status,), count in groups.items()}

    def roles(self) -> builtins.list[str]:
        """Those that the newest definitions name."""
        return self._runtime.read(known_roles, None)

    def holders(self, *, roles: Collection[str] | None = None) -> builtins.list[str]:
        """Those who hold an open entry of these roles."""
        roles = arguments.role_names(roles)
        groups = self._runtime.query(lambda repo: repo.count_open_entries(roles, "assignee", held=True))
        return sorted(str(holder) for (holder,) in groups)

    def disturbances(
        self,
        *,
        roles: Collection[str] | None = None,
        limit: int | None = None,
        connection: Connection | None = None,
    ) -> builtins.list[Disturbance]:
        """The largest first. `list(disturbance=…)` gives the cases of one."""

        def find(repo: Repository) -> builtins.list[Disturbance]:
            found = []
            for (name,), count in repo.count_open_entries(roles, "disturbance").most_common(limit):
                rows = repo.list_entries(EntryFilter(disturbance=str(name), roles=roles), None, _CASES_TRIED)
                cases = (readable(row.body, ReviewEntry) for row in rows)
                # Its last entry may have closed since the count.
                if first := next(filter(None, cases), None):
                    cause = (first.workflow, first.task_id, first.code)
                    found.append(Disturbance(str(name), *cause, count, first.error, first.failed_at))
            return found

        arguments.count(limit, "limit")
        roles = arguments.role_names(roles)
        return self._runtime.query(find, connection)


def known_roles(commit: Commit) -> list[str]:
    """A definition that cannot be read names none."""
    repo, catalog = commit.repo, commit.shared.catalog
    newest = (
        catalog.version(repo, repo.newest_version(name) or "").value_or(None) for name in repo.workflows()
    )
    return roles_in(filter(None, newest))


def entry_of(commit: Commit, entry_id: str) -> ReviewEntry:
    if not is_storable(entry_id) or entry_id not in (entries := commit.outbox.entries([entry_id])):
        raise NotFound(f"there is no review entry {entry_id!r:.80}")
    return entries[entry_id]
