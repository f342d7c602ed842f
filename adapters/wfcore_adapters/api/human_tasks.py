"""`engine.tasks`: the open human tasks."""

from collections.abc import Collection, Mapping

from wfcore import Complete
from wfcore.codec.records import load_record
from wfcore_adapters.api.paging import Page, one_more
from wfcore_adapters.errors import NotFound, Refused
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.rows import HumanTask, checked_actor, is_storable
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.stores.port import Is
from wfcore_adapters.stores.tables import HUMAN_TASKS, HumanTaskRow


class HumanTasks:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def list(
        self,
        *,
        role: str | None = None,
        roles: Collection[str] | None = None,
        instance_id: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        connection: object = None,
    ) -> Page[HumanTask]:
        """Oldest first. `role` gives that role's tasks; `roles` all that a person with those may complete."""
        most = one_more(limit, after)
        where = [Is("instance_id", "=", instance_id)] if instance_id is not None else []
        where += [Is("position", ">", after)] if after else []
        if not all(is_storable(condition.value) for condition in where):
            return Page()
        names = {role} if role is not None else None if roles is None else {"", *roles}
        queries = (
            [where]
            if names is None
            else [[Is("role", "=", name), *where] for name in names if is_storable(name)]
        )

        def find(commit: Commit) -> "Collection[HumanTaskRow]":
            return [
                row
                for query in queries
                for row in commit.tx.find(HUMAN_TASKS, query, order=["position"], limit=most)
            ]

        rows = sorted(self._runtime.read(find, connection), key=lambda row: row.position)
        following = rows[limit - 1].position if limit and len(rows) > limit else None
        return Page((load_record(row.body, HumanTask) for row in rows[:limit]), following)

    def get(self, task_id: str, *, connection: object = None) -> HumanTask:
        ids = [task_id] if is_storable(task_id) else []
        for row in self._runtime.read(lambda commit: commit.tx.get(HUMAN_TASKS, ids), connection):
            return load_record(row.body, HumanTask)
        raise NotFound(f"there is no open human task {task_id!r:.80}")

    def complete(
        self,
        task_id: str,
        outcome: str | None = None,
        data: Mapping[str, object] | None = None,
        *,
        actor: str | None = None,
        connection: object = None,
    ) -> None:
        """A task with an `on_close` handler stays open until a worker has run that."""
        instance_id, _, effect_id = str(task_id).partition(".")
        event = Complete(effect_id, outcome, {} if data is None else data, checked_actor(actor))

        def complete(commit: Commit) -> None:
            try:
                live = commit.one(instance_id)
            except NotFound:
                raise NotFound(f"there is no human task {task_id!r:.80}") from None
            for refusal in commit.step(live, [event]).refused:
                raise Refused(refusal.reason)

        self._runtime.command(complete, connection)
