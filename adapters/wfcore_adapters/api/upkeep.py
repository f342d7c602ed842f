"""Deploying definitions, moving instances to them, and removing old instances."""

from collections.abc import Iterator
from functools import partial

from attrs import frozen
from returns.pipeline import is_successful

from wfcore import Definition, Status, migrate
from wfcore.times import Micros
from wfcore_adapters.errors import NotFound
from wfcore_adapters.runtime import catalog
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.rows import checked_actor, is_storable
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.runtime.starting import deploy_own
from wfcore_adapters.runtime.unprocessable import Unprocessable
from wfcore_adapters.stores.port import Delete, Is, Lock
from wfcore_adapters.stores.tables import (
    DEAD_LETTERS,
    ENTRIES,
    HISTORY,
    INSTANCES,
    LABELS,
    PARTS,
    START_KEYS,
    InstanceRow,
)

_BATCH = 500


@frozen
class Migration:
    """`reasons` say why the instance cannot move. Without any it has moved or, in a dry run, would."""

    instance_id: str
    from_version: str
    to_version: str
    reasons: tuple[str, ...]

    @property
    def moved(self) -> bool:
        return not self.reasons


def deploy(runtime: Runtime, definitions: list[Definition], connection: object) -> None:
    def work(commit: Commit) -> None:
        for definition in catalog.undeployed(commit.tx, definitions):
            catalog.deploy(commit.tx, definition, commit.now)

    runtime.command(work, connection)
    for definition in definitions:
        # Once the own files are in the store, its newest version is the one to start even after a rollback.
        runtime.catalog.give_way(definition, certain=runtime.registered)


def _batches(runtime: Runtime, where: list[Is], connection: object) -> Iterator[list[InstanceRow]]:
    def read(after: str, commit: Commit) -> list[InstanceRow]:
        return commit.tx.find(INSTANCES, [*where, Is("id", ">", after)], order=["id"], limit=_BATCH)

    after = ""
    while rows := runtime.read(partial(read, after), connection):
        yield rows
        after = rows[-1].id


def migrate_instances(
    runtime: Runtime, target: str, *, dry_run: bool, actor: str | None, connection: object
) -> list[Migration]:
    """`target` is an instance's id, or a workflow's for all of its unfinished instances."""

    def move(ids: list[str], commit: Commit) -> list[Migration]:
        results = []
        lives = commit.lock(ids, Lock.WAIT)
        for live in filter(None, map(lives.get, ids)):
            if live.row.version != newest.version:
                moved = migrate(live.definition, newest, live.state, commit.now, actor=actor)
                reasons = () if is_successful(moved) else moved.failure()
                results.append(Migration(live.row.id, live.row.version, newest.version, reasons))
                if not reasons and not dry_run:
                    live.definition = newest
                    commit.apply(live, moved.unwrap())
        return results

    checked_actor(actor)
    if not is_storable(target):
        raise NotFound(f"there is no workflow or instance {target!r:.80}")
    single = runtime.read(lambda commit: commit.tx.get(INSTANCES, [target]), connection)
    workflow = single[0].workflow if single else target
    runtime.command(partial(deploy_own, workflow=workflow), connection)
    newest = runtime.read(lambda commit: runtime.catalog.newest(commit.tx, workflow), connection)
    unfinished = (
        rows
        for status in (Status.ACTIVE, Status.ACTIVE_WITH_ERRORS)
        for rows in _batches(
            runtime, [Is("workflow", "=", workflow), Is("status", "=", status.value)], connection
        )
    )
    results: list[Migration] = []
    for rows in [single] if single else unfinished:
        old = {row.id: row.version for row in rows if row.version != newest.version}
        while old:
            try:
                results += runtime.command(partial(move, list(old)), connection)
                break
            except Unprocessable as fault:
                version = old.pop(fault.instance_id)
                results.append(Migration(fault.instance_id, version, newest.version, (fault.reason,)))
    return results


def purge(runtime: Runtime, older_than: Micros, *, dry_run: bool, connection: object) -> int:
    """Works in batches, so that others get their turn in between."""

    def remove(ids: list[str], commit: Commit) -> int:
        tx = commit.tx
        rows = tx.get(INSTANCES, ids, Lock.SKIP)
        own = Is("instance_id", "in", ids)
        kept = {row.instance_id for row in tx.find(ENTRIES, [own]) if row.open_position}
        kept |= {row.instance_id for row in tx.find(DEAD_LETTERS, [own])}
        keys = [(row.id,) for row in rows if row.id not in kept and row.updated_at <= cutoff]
        if not dry_run:
            commit.changes.append(Delete(INSTANCES, ("id",), keys))
            commit.changes += [
                Delete(table, ("instance_id",), keys)
                for table in (PARTS, HISTORY, ENTRIES, LABELS, START_KEYS)
            ]
        return len(keys)

    cutoff = runtime.read(lambda commit: commit.time, connection) - older_than
    removed = 0
    for status in (status for status in Status if status.finished):
        for rows in _batches(runtime, [Is("status", "=", status.value)], connection):
            if old := [row.id for row in rows if row.updated_at <= cutoff]:
                removed += runtime.command(partial(remove, old), connection)
    return removed
