"""`engine.tasks`: the open human tasks."""

from collections.abc import Collection

from wfcore import Assign, Complete
from wfcore.hosting import HumanTask, answer_being_checked
from wfcore.values.records import Named
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection, Page, owner_of, send
from wfcore_adapters.engine.repository.worklist import task_in
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.starting import checked_name
from wfcore_adapters.errors import NotFound


class HumanTasks(Calls[Connection]):
    def list(
        self,
        *,
        role: str | None = None,
        roles: Collection[str] | None = None,
        assignee: str | None = None,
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
        instance_id = self._id_named(instance_id, connection)
        holder = checked_name(assignee, "assignee", "user:3")
        rows = self._runtime.query(
            lambda repo: repo.list_tasks(names, instance_id, after, most, holder), connection
        )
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
        """A task with an `on_close` handler stays open, and `being_checked`, until a worker has run that."""

        def work(commit: Commit) -> None:
            send(commit, live := owner_of(commit, task_id, "human task"), event)
            if answer := answer_being_checked(live.definition, live.state, effect_id):
                worklist = commit.outbox.worklist
                if task := worklist.tasks.get(task_id) or commit.repo.human_task(task_id):
                    worklist.await_check(task, answer)

        effect_id = _effect_id(task_id)
        arguments.of_type(outcome, str | None, "outcome", "text")
        fields = arguments.variables(data, "data", self._runtime.limits)
        event = Complete(effect_id, outcome, fields, arguments.actor(actor))
        self._runtime.short_command(work, connection)

    def claim(self, task_id: str, *, actor: str, connection: Connection | None = None) -> None:
        """From now on only `actor` can complete it. Refused while someone else holds it."""
        self._assign(task_id, Assign(_effect_id(task_id), "claim", actor), connection)

    def give_back(
        self, task_id: str, *, actor: str, note: str = "", connection: Connection | None = None
    ) -> None:
        """Its assignee leaves it to its role."""
        self._assign(task_id, Assign(_effect_id(task_id), "give_back", actor, None, note), connection)

    def delegate(
        self, task_id: str, to: str, *, actor: str, note: str = "", connection: Connection | None = None
    ) -> None:
        """`actor` need not hold it, since its assignee may be away."""
        checked_name(arguments.text(to, "to"), "to", "user:4")
        self._assign(task_id, Assign(_effect_id(task_id), "delegate", actor, to, note), connection)

    def _assign(self, task_id: str, event: Assign, connection: Connection | None) -> None:
        arguments.actor(arguments.text(event.actor, "actor"))
        arguments.text(event.note, "note")
        self._runtime.short_command(
            lambda commit: send(commit, owner_of(commit, task_id, "human task"), event), connection
        )


def _effect_id(task_id: str) -> str:
    return arguments.text(task_id, "a task's id").partition(".")[2]
