"""`engine.tasks`: the open human tasks."""

from collections.abc import Collection, Mapping

from wfcore import Complete
from wfcore_adapters.api import arguments, commands
from wfcore_adapters.api.dead_letters import intact
from wfcore_adapters.api.paging import Page, one_more
from wfcore_adapters.errors import NotFound
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.outbox import read_body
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
        names = None if roles is None else {"", *(arguments.role_names(roles) or ())}
        if role is not None:
            names = {arguments.text(role, "role")} & (names or {role})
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
        return Page(intact(self._runtime, rows[:limit], HumanTask, connection), following)

    def get(self, task_id: str, *, connection: object = None) -> HumanTask:
        ids = [task_id] if is_storable(task_id) else []
        for row in self._runtime.read(lambda commit: commit.tx.get(HUMAN_TASKS, ids), connection):
            return read_body(row.instance_id, row.body, HumanTask)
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
        effect_id = arguments.text(task_id, "a task's id").partition(".")[2]
        arguments.of_type(outcome, str | None, "outcome", "text")
        fields = arguments.variables(data, "data", self._runtime.limits)
        event = Complete(effect_id, outcome, fields, checked_actor(actor))

        def complete(commit: Commit) -> None:
            commands.apply(commit, commands.owner_of(commit, task_id, "human task"), event)

        self._runtime.command(complete, connection)
