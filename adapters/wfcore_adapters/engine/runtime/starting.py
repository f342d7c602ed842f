"""Starting instances, once per `ref`."""

import math

from returns.pipeline import is_successful

from wfcore import Definition, Kind, Record, Refused, State, start
from wfcore.review import instance_of
from wfcore.values.records import Named
from wfcore.values.times import SECOND
from wfcore_adapters.engine.repository.base import LONGEST_NAME, is_storable
from wfcore_adapters.engine.repository.instances import Origin
from wfcore_adapters.engine.runtime.catalog import deploy
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.errors import InvalidInput

_CONFIRMED_FOR = SECOND


def definition_to_start(commit: Commit, workflow: str) -> Definition:
    """Looking at every start whether an own workflow was retired, or lost in a restore, would cost a round trip."""
    catalog = commit.shared.catalog
    definition = catalog.own_or_newest(commit.repo, workflow)
    if not 0 <= commit.time - catalog.confirmed_at.get(workflow, -math.inf) < _CONFIRMED_FOR:
        commit.has_deployed |= deploy_own(commit, workflow)  # That may yet be rolled back.
        if commit.repo.newest_version(workflow) is None:
            raise Refused(f"the workflow {workflow!r} is retired; deploy it to start it again")
        if commit.shared.registered and not commit.has_deployed:
            catalog.confirmed_at[workflow] = commit.time
    return definition


def deploy_own(commit: Commit, workflow: str) -> bool:
    """Whether it had to. In a host's transaction nothing could be deployed beforehand."""
    own = commit.shared.catalog.own_file(commit.repo, workflow) if is_storable(workflow) else None
    if own is None or commit.repo.has_definition(own.version):
        return False
    deploy(commit.repo, own, commit.time, from_files=True)
    return True


def newest_definition(commit: Commit, workflow: str) -> Definition:
    deploy_own(commit, workflow)
    return commit.shared.catalog.newest(commit.repo, workflow)


def checked_name(text: str | None, what: str, example: str) -> str | None:
    if text is not None and not (is_storable(text) and text.strip()):
        rule = f"text of 1 to {LONGEST_NAME} characters, without NUL or lone surrogates"
        raise InvalidInput(f"{what} must be {rule}, such as {example!r}, not {text!r:.80}")
    return text


def start_instance(
    commit: Commit,
    definition: Definition,
    context: Named | None,
    origin: Origin,
    *,
    ref: str | None = None,
    again: bool = False,
    idempotency_key: str | None = None,
    timer: bool = False,
    instance_id: str | None = None,
    sensitive: tuple[str, ...] = (),
) -> str:
    """The new instance's id, or that of the one which `ref` or `idempotency_key` already has."""
    instance_id = instance_id or commit.shared.new_id(commit.time)
    retries = commit.shared.timer_retries
    started = start(definition, instance_id, context, timer=timer, timer_retries=retries, sensitive=sensitive)
    if not is_successful(started):
        raise InvalidInput(f"{definition.id} cannot start: {'; '.join(map(str, started.failure()))}")
    if checked_name(ref, "ref", "order:7") or idempotency_key:
        key = (definition.id, ref) if ref else (idempotency_key or "",)
        if (holder := commit.repo.take_start_key(key, instance_id, again=again)) != instance_id:
            return holder
    set_going(commit, definition, started.unwrap(), ref, origin, "Instance started")
    return instance_id


def set_going(
    commit: Commit, definition: Definition, state: State, ref: str | None, origin: Origin, line: str
) -> None:
    live = commit.create(definition, state, ref, origin)
    live.history.append(Record(commit.now, Kind.INSTANCE_STARTED, line, actor=origin.actor))
    if origin.labels:
        commit.repo.add_labels(state.id, origin.labels)
    if origin.awaited_by:
        commit.repo.add_child(instance_of(origin.awaited_by), state.id)
    commit.step(live)
