"""Moving instances to another version, holding them after a restore, and removing old instances."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial

from attrs import evolve, frozen
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from wfcore import UNFINISHED, Definition, Hold, Status, migrate
from wfcore.hosting import masker
from wfcore.review import instance_of
from wfcore.values import Variables, copy_of
from wfcore.values.masking import shorten
from wfcore.values.times import Duration
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository import (
    InstanceRow,
    Repository,
)
from wfcore_adapters.engine.repository.base import is_storable
from wfcore_adapters.engine.repository.instances import awaited_by
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.outbox import Live
from wfcore_adapters.engine.runtime.starting import deploy_own
from wfcore_adapters.errors import NotFound, Unprocessable
from wfcore_adapters.stores.port import Lock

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


class Upkeep(Calls[Connection]):
    """These calls work in batches, so that others get their turn in between."""

    def versions(self, workflow: str) -> dict[str, int]:
        """Those that have unfinished instances, each with how many."""
        counts = self._runtime.query(Repository.count_unfinished)
        return {version: count for (name, version), count in sorted(counts.items()) if name == workflow}

    def migrate(
        self,
        target: str,
        *,
        to: str | None = None,
        rewrite: Callable[[Variables], Mapping[str, object]] | None = None,
        accept: Collection[str] = (),
        progress: Callable[[int, int], object] | None = None,
        dry_run: bool = False,
        actor: str | None = None,
        connection: Connection | None = None,
    ) -> list[Migration]:
        """Moves an instance, or all unfinished ones of a workflow, to the version `to` where they fit it.

        That is by default the one that this engine starts. `rewrite` gets a copy of each one's variables, and returns
        the new ones. `accept` names tasks and variables whose reasons do not count. `progress` gets how many
        instances have been dealt with, and of how many.
        """

        def move(commit: Commit, instance_id: str) -> tuple[str, ...] | None:
            if (live := commit.opened.get(instance_id)) is None:  # It has been purged meanwhile.
                return None
            attempt = partial(migrate, live.definition, new, live.state, commit.now, actor=actor)
            moved = _rewritten(live, rewrite).bind(
                lambda context: attempt(context=context, accept=accepted, handlers=handlers)
            )
            if is_successful(moved) and not dry_run:
                live.definition = new
                commit.apply(live, moved.unwrap())
            return moved.swap().value_or(())

        arguments.actor(actor)
        accepted = [arguments.text(each, "a name in accept") for each in arguments.many(accept, "accept")]
        for name, function in (("rewrite", rewrite), ("progress", progress)):
            arguments.of_type(function, Callable | None, name, "a function")
        single, handlers = self._single(target, connection), self._runtime.signatures()
        workflow = single.workflow if single else target
        if not dry_run:  # That must not even deploy the engine's own file.
            self._runtime.command(partial(deploy_own, workflow=workflow), connection)
        new = self._runtime.read(lambda commit: _version_named(commit, workflow, to), connection)
        total = 1
        if progress and not single:
            total = sum(count for version, count in self.versions(workflow).items() if version != new.version)
        results: list[Migration] = []
        for rows in [[single]] if single else self._batches(UNFINISHED, workflow, connection):
            old = {row.id: row.version for row in rows if row.version != new.version}
            for instance_id, result in self._each(old, move, connection, write=not dry_run).items():
                reasons = (result.reason,) if isinstance(result, Unprocessable) else result
                if reasons is not None:
                    results.append(Migration(instance_id, old[instance_id], new.version, reasons))
            if progress and old:
                progress(len(results), max(total, len(results)))
        return results

    def hold(self, target: str | None = None, *, actor: str | None = None) -> int:
        """For a database that was restored from a backup, before any worker starts. Returns how many instances.

        It pauses every timer, and has every unfinished instance hold each unsafe action for review. With `target`,
        it does so only for that instance or workflow.
        """

        def pause_timers(commit: Commit) -> None:
            for workflow in commit.repo.timers():
                schedule = target in (None, workflow) and commit.repo.lock_timer(workflow).get(workflow)
                if schedule:
                    commit.repo.put_timer(
                        workflow, evolve(schedule, paused=True, woken_at=None, woken_by=None)
                    )

        event = Hold(True, arguments.actor(actor))
        self._runtime.command(pause_timers)
        return self._send_hold(event, target)

    def clear_hold(self, target: str | None = None, *, actor: str | None = None) -> int:
        """Of an instance, a workflow's or all. Returns how many. Entries stay open, and timers paused."""
        return self._send_hold(Hold(False, arguments.actor(actor)), target)

    def _send_hold(self, event: Hold, target: str | None) -> int:
        def send(commit: Commit, instance_id: str) -> bool:
            live = commit.opened.get(instance_id)
            return (
                live is not None and (event.on or live.state.held) and not commit.step(live, [event]).refused
            )

        single, done = None if target is None else self._single(target, None), set[str]()
        if target is not None and not (
            single or self.versions(target) or target in self._runtime.query(Repository.workflows)
        ):
            raise NotFound(f"there is no workflow or instance {target!r:.80}")
        # One that falls into error changes its status, and so comes up again.
        for rows in [[single]] if single else self._batches(UNFINISHED, target, None):
            results = self._each([row.id for row in rows if row.id not in done], send, None)
            done |= {instance_id for instance_id, result in results.items() if result is True}
        return len(done)

    def purge(
        self, older_than: Duration, *, dry_run: bool = False, connection: Connection | None = None
    ) -> int:
        """Removes the instances that finished at least that long ago and have no open entry. Returns how many.

        A child stays until its parent has finished. Messages that expired as long ago go too, and are not counted.
        """

        def remove(ids: list[str], commit: Commit) -> int:
            rows = commit.repo.instances(ids, Lock.SKIP)
            kept = {*commit.repo.open_entry_ids(ids), *commit.repo.instances_with_letters(ids)}
            parents = {row.id: instance_of(action) for row in rows if (action := awaited_by(row))}
            waiting = {
                row.id for row in commit.repo.instances([*parents.values()]) if row.status in UNFINISHED
            }
            kept.update(child for child, parent in parents.items() if parent in waiting)
            gone = [row.id for row in rows if row.id not in kept and row.updated_at <= cutoff]
            if not dry_run:
                commit.repo.remove_instances(gone)
            return len(gone)

        age, removed = arguments.duration(older_than, "older_than"), 0
        cutoff = self._runtime.read(lambda commit: commit.time, connection) - age
        for rows in self._batches([status for status in Status if status.finished], None, connection):
            if old := [row.id for row in rows if row.updated_at <= cutoff]:
                removed += self._runtime.command(partial(remove, old), connection)
        while not dry_run and self._runtime.command(
            lambda commit: commit.repo.remove_messages(cutoff, _BATCH), connection
        ):
            pass
        return removed

    def _single(self, target: str, connection: Connection | None) -> InstanceRow | None:
        """None if `target` may be a workflow."""
        if not is_storable(target):
            raise NotFound(f"there is no workflow or instance {target!r:.80}")
        if target in self._runtime.catalog.own:
            return None
        return self._runtime.query(
            lambda repo: None if target in repo.workflows() else repo.instance(repo.id_named(target)),
            connection,
        )

    def _batches(
        self, statuses: Iterable[Status], workflow: str | None, connection: Connection | None
    ) -> Iterator[list[InstanceRow]]:
        for status in statuses:
            find, after = partial(Repository.instances_in, status=status, workflow=workflow, limit=_BATCH), ""
            while rows := self._runtime.query(partial(find, after=after), connection):
                yield rows
                after = rows[-1].id


def _version_named(commit: Commit, workflow: str, version: str | None) -> Definition:
    if version is None:
        return commit.shared.catalog.own_or_newest(commit.repo, workflow)
    found = commit.shared.catalog.version(commit.repo, arguments.text(version, "to")).value_or(None)
    if found is None or found.id != workflow:
        raise NotFound(f"the workflow {workflow!r:.80} has no usable version {version!r:.80}")
    return found


def _rewritten(
    live: Live, rewrite: Callable[[Variables], Mapping[str, object]] | None
) -> Result[Mapping[str, object] | None, tuple[str, ...]]:
    if rewrite is None:
        return Success(None)
    try:
        context = rewrite(copy_of(live.state.context))
    except Exception as error:
        cause = masker(live.definition, live.state).text(str(error))
        return Failure((shorten(f"rewrite raised {type(error).__name__}: {cause}"),))
    if context is None:
        return Failure(("rewrite returned None; it must return the variables",))
    return Success(context)
