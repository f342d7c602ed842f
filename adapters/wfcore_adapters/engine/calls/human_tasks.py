"""`engine.tasks`: the open human tasks."""

from collections.abc import Collection

from wfcore import Complete
from wfcore.hosting import HumanTask
from wfcore.values.records import Named
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Page, owner_of, send
from wfcore_adapters.engine.repository.worklist import task_in
from wfcore_adapters.errors import NotFound
from wfcore_adapters.stores.port import Connection


class HumanTasks(Calls):
    def list(
        self,
        *,
        role: str | None = None,
        roles: Collection[str] | None = None,
        instance_id: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        connection: Connection | None = None,
    ) -> Page[HumanTask]:
        """Oldest first. `role` gives that role's tasks; `roles` all that a person with those may complete."""
        most = arguments.one_more(limit, after)
        names = None if roles is None else {"", *(arguments.role_names(roles) or ())}
        if role is not None:
            names = {arguments.text(role, "role")} & (names or {role})
        rows = self._runtime.query(lambda repo: repo.list_tasks(names, instance_id, after, most), connection)
        return self._page(rows, task_in, limit, connection)

    def get(self, task_id: str, *, connection: Connection | None = None) -> HumanTask:
        if task := self._runtime.query(lambda repo: repo.human_task(task_id), connection):
            return task
        raise NotFound(f"there is no open human task {task_id!r:.80}")

    def complete(
        self,
        task_id: str,
        outcome: str | None = None,
        data: Named | None = None,
        *,
        actor: str | None = None,
        connection: Connection | None = None,
    ) -> None:
        """A task with an `on_close` handler stays open until a worker has run that."""
        effect_id = arguments.text(task_id, "a task's id").partition(".")[2]
        arguments.of_type(outcome, str | None, "outcome", "text")
        fields = arguments.variables(data, "data", self._runtime.limits)
        event = Complete(effect_id, outcome, fields, arguments.actor(actor))
        self._runtime.command(
            lambda commit: send(commit, owner_of(commit, task_id, "human task"), event), connection
        )
