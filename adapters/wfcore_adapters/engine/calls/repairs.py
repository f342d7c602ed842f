"""Mending one instance by hand. Each repair is in the history, with its actor."""

from functools import partial

from returns.pipeline import is_successful

from wfcore import Refused, SetVariables, start_at
from wfcore.hosting import judge_change
from wfcore.problems import unwrapped
from wfcore.values.masking import shorten
from wfcore.values.records import Named
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository.base import read_for
from wfcore_adapters.engine.repository.instances import Origin
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.outbox import Live
from wfcore_adapters.engine.runtime.starting import definition_to_start, set_going


class Repairs(Calls[Connection]):
    def set_variables(
        self,
        instance_id: str,
        values: Named,
        *,
        actor: str,
        note: str = "",
        connection: Connection | None = None,
    ) -> None:
        """Changes the context of an unfinished instance. What it has already asked for stays as it is."""

        def repair(commit: Commit, live: Live) -> SetVariables:
            unwrapped(
                judge_change(live.definition, live.state, None, given, commit.shared.signatures()), Refused
            )
            return SetVariables(given, commit.shared.secrets.hide(live.definition, note), actor)

        given = arguments.variables(values, "values", self._runtime.limits)
        arguments.text(note, "note")
        arguments.actor(actor or "")
        self._send(instance_id, repair, connection)

    def start_at(
        self,
        instance_id: str,
        task: str,
        *,
        actor: str,
        set: Named | None = None,
        connection: Connection | None = None,
    ) -> str:
        """Starts an instance at `task`, with the variables, `ref` and labels of a finished one. Returns its id.

        It is refused while an earlier such instance, or another with that `ref`, is unfinished.
        """

        def repair(commit: Commit) -> str:
            old = commit.named(instance_id)
            definition = definition_to_start(commit, old.row.workflow)
            new_id = commit.shared.new_id(commit.time)
            begin = partial(start_at, old.definition, definition, old.state, commit.now, instance_id=new_id)
            started = begin(task=task, values=given, handlers=commit.shared.signatures())
            if not is_successful(started):
                raise Refused("; ".join(map(str, started.failure())))
            if entries := commit.repo.open_entry_ids([old.row.id]).get(old.row.id):
                raise Refused(
                    f"what the instance has done is still in doubt; close the entry {entries[0]} first"
                )
            key = (definition.id, old.row.ref) if old.row.ref else (old.row.id,)
            if (holder := commit.repo.take_start_key(key, new_id, again=True)) != new_id:
                raise Refused(f"the instance {holder} is already at work on this")
            origin = arguments.origin(actor, read_for(old.row.id, old.row.origin, Origin).labels)
            changes = f", and with {', '.join(given)} set" if given else ""
            line = shorten(f"Started at {task}, with the variables of {old.row.id}{changes}")
            set_going(commit, definition, started.unwrap(), old.row.ref, origin, line)
            commit.note(old, f"Started again at {task}, as {new_id}", actor)
            return new_id

        given = arguments.variables(set, "set", self._runtime.limits)
        arguments.text(instance_id, "an instance's id")
        arguments.text(task, "task")
        arguments.actor(actor or "")
        return self._runtime.command(repair, connection)
