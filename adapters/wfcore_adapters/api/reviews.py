"""`engine.reviews`: the review queue. The rules are in `wfcore.review`."""

import builtins
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from datetime import datetime

from attrs import frozen
from returns.pipeline import is_successful

from wfcore.codec.records import load_record
from wfcore.inspection import masked, variables_at
from wfcore.review import EntryStatus, ReviewEntry, commands, decide
from wfcore.values import Variables
from wfcore_adapters.api.paging import Page, one_more
from wfcore_adapters.errors import InvalidInput, NotFound, Refused, WfcoreError
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.rows import checked_actor, checked_name, is_storable
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.runtime.unprocessable import Unprocessable
from wfcore_adapters.stores.port import Is, Lock, Transaction
from wfcore_adapters.stores.tables import ENTRIES, EntryRow

_RELEASES_PER_COMMIT = 200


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


class Reviews:
    """A command returns the entry as it then is, or raises `Refused` with the reason and changes nothing.

    With `revision`, an entry's as someone saw it, the command is refused if the entry has changed since.
    """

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
        most = one_more(limit, after)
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
        return Page((load_record(row.body, ReviewEntry) for row in rows[:limit]), following)

    def get(self, entry_id: str, *, connection: object = None) -> ReviewEntry:
        return self._runtime.read(lambda commit: _entry(commit, entry_id), connection)

    def variables(self, entry_id: str, *, mask: bool = True, connection: object = None) -> Variables:
        """What the entry's task sees, and so what a release can correct."""

        def read(commit: Commit) -> Variables:
            entry = _entry(commit, entry_id)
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
                    for row in commit.tx.find(ENTRIES, query, order=["position"], limit=1)
                ]
                if rows:  # Its last entry may have closed since the count.
                    first = load_record(min(rows, key=lambda row: row.position).body, ReviewEntry)
                    cause = (first.workflow, first.task_id, first.code)
                    found.append(Disturbance(str(name), *cause, count, first.error, first.failed_at))
            return found

        return self._runtime.read(find, connection)

    def claim(
        self, entry_id: str, *, actor: str, revision: int | None = None, connection: object = None
    ) -> ReviewEntry:
        return self._command(entry_id, commands.Claim(actor=actor, revision=revision), connection)

    def note(
        self,
        entry_id: str,
        note: str = "",
        *,
        actor: str,
        state: str | None = None,
        target_id: str | None = None,
        next_step: str | None = None,
        revision: int | None = None,
        connection: object = None,
    ) -> ReviewEntry:
        command = commands.Note(
            actor=actor, note=note, state=state, target_id=target_id, next_step=next_step, revision=revision
        )
        return self._command(entry_id, command, connection)

    def request_correction(
        self,
        entry_id: str,
        note: str,
        *,
        actor: str,
        where: str = "",
        revision: int | None = None,
        connection: object = None,
    ) -> ReviewEntry:
        """`note` says what must be fixed, and `where` in which system or record."""
        command = commands.RequestCorrection(actor=actor, note=note, where=where, revision=revision)
        return self._command(entry_id, command, connection)

    def handover(
        self,
        entry_id: str,
        to: str | None = None,
        *,
        actor: str,
        role: str | None = None,
        note: str = "",
        revision: int | None = None,
        connection: object = None,
    ) -> ReviewEntry:
        """To the person `to`, to the owning `role`, or both."""
        to, role = checked_name(to, "to", "user:4"), checked_name(role, "role", "purchasing")
        command = commands.Handover(actor=actor, to=to, role=role, note=note, revision=revision)
        return self._command(entry_id, command, connection)

    def release(
        self,
        entry_id: str,
        *,
        actor: str,
        set: Mapping[str, object] | None = None,
        checked: bool = False,
        newest: bool = False,
        record_version: str | None = None,
        note: str = "",
        revision: int | None = None,
        connection: object = None,
    ) -> ReviewEntry:
        """Runs the task again, with the variables in `set` corrected and, with `newest`, on the newest definition.

        `checked` states that an action whose outcome is unknown did not take effect.
        """
        command = commands.Release(
            actor=actor,
            set=set or {},
            checked=checked,
            record_version=record_version,
            note=note,
            revision=revision,
        )
        return self._command(entry_id, command, connection, newest)

    def release_many(
        self,
        entry_ids: Iterable[str],
        *,
        actor: str,
        set: Mapping[str, object] | None = None,
        checked: bool = False,
        newest: bool = False,
        note: str = "",
        connection: object = None,
    ) -> dict[str, ReviewEntry | WfcoreError]:
        """Releases a chosen group, judging each on its own. Gives each id's entry, or why it was not released."""
        command = commands.Release(actor=_required(actor), set=set or {}, checked=checked, note=note)
        ids = builtins.list(dict.fromkeys(entry_ids))
        results: dict[str, ReviewEntry | WfcoreError] = {}

        def release(commit: Commit) -> dict[str, ReviewEntry | WfcoreError]:
            known = [entry_id for entry_id in batch if is_storable(entry_id)]
            commit.lock([entry_id.partition(".")[0] for entry_id in known], Lock.WAIT)
            commit.outbox.entries(known)
            done: dict[str, ReviewEntry | WfcoreError] = {}
            for entry_id in batch:
                try:
                    done[entry_id] = _carry_out(commit, entry_id, command, newest)
                except (NotFound, Refused) as refusal:
                    done[entry_id] = refusal
            return done

        for first in range(0, len(ids), _RELEASES_PER_COMMIT):
            while batch := [
                each for each in ids[first : first + _RELEASES_PER_COMMIT] if each not in results
            ]:
                try:
                    results |= self._runtime.command(release, connection)
                except Unprocessable as fault:
                    results |= {
                        each: fault for each in batch if str(each).partition(".")[0] == fault.instance_id
                    }
        return results

    def confirm(
        self,
        entry_id: str,
        note: str = "",
        *,
        actor: str,
        outputs: Mapping[str, object] | None = None,
        revision: int | None = None,
        connection: object = None,
    ) -> ReviewEntry:
        """The result is there: the task counts as succeeded, and is not sent again."""
        command = commands.Confirm(actor=actor, note=note, outputs=outputs or {}, revision=revision)
        return self._command(entry_id, command, connection)

    def discard(
        self,
        entry_id: str,
        reason: str = "",
        *,
        actor: str,
        revision: int | None = None,
        connection: object = None,
    ) -> ReviewEntry:
        """Drops the innermost item around the task or, outside any, cancels the instance. It needs a reason."""
        return self._command(
            entry_id, commands.Discard(actor=actor, note=reason, revision=revision), connection
        )

    def _command(
        self, entry_id: str, command: commands.Command, connection: object, newest: bool = False
    ) -> ReviewEntry:
        _required(command.actor)
        return self._runtime.command(lambda commit: _carry_out(commit, entry_id, command, newest), connection)


def _required(actor: str) -> str:
    return checked_actor(actor or "") or ""


def _entry(commit: Commit, entry_id: str) -> ReviewEntry:
    if not is_storable(entry_id) or entry_id not in (entries := commit.outbox.entries([entry_id])):
        raise NotFound(f"there is no review entry {entry_id!r:.80}")
    return entries[entry_id]


def _carry_out(commit: Commit, entry_id: str, command: commands.Command, newest: bool) -> ReviewEntry:
    try:
        live = commit.one(str(entry_id).partition(".")[0])
    except NotFound:
        raise NotFound(f"there is no review entry {entry_id!r:.80}") from None
    entry = _entry(commit, entry_id)
    target = commit.runtime.catalog.newest(commit.tx, entry.workflow) if newest else None
    decided = decide(live.definition, live.state, entry, command, commit.now, newest=target)
    if not is_successful(decided):
        raise Refused(decided.failure())
    live.definition = target or live.definition
    commit.outbox.put_entry(decided.unwrap().entry)
    commit.apply(live, decided.unwrap().transition)
    return _entry(commit, entry_id)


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
