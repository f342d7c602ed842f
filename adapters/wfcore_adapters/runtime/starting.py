"""Starting instances, once per `ref`."""

from collections.abc import Mapping

from returns.pipeline import is_successful

from wfcore import Definition, Record, Status, start
from wfcore.codec.records import dump_record
from wfcore.history import Kind
from wfcore_adapters.errors import InvalidInput
from wfcore_adapters.runtime import catalog
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.rows import Origin, checked_actor, checked_name, digest, is_storable
from wfcore_adapters.stores.port import Insert, Lock, Put
from wfcore_adapters.stores.tables import INSTANCES, LABELS, START_KEYS, LabelRow, StartKeyRow


def checked_origin(actor: str | None, labels: Mapping[str, str] | None) -> Origin:
    if labels is not None and not isinstance(labels, Mapping):
        raise InvalidInput("labels must be a mapping such as {'tenant': 'north'}")
    for name, value in (labels or {}).items():
        checked_name("" if name is None else name, "a label's name", "tenant")
        checked_name("" if value is None else value, f"the label {name}", "north")
    return Origin(checked_actor(actor), dict(labels or {}))


def definition_to_start(commit: Commit, workflow: str) -> Definition:
    runtime = commit.runtime
    definition = runtime.catalog.for_start(commit.tx, workflow)
    # In a host's transaction nothing could be deployed beforehand, and what is deployed now may be rolled back.
    if not runtime.registered and not catalog.is_stored(commit.tx, definition):
        catalog.deploy(commit.tx, definition, commit.now)
    return definition


def deploy_own(commit: Commit, workflow: str) -> None:
    """For a command that needs the workflow's timer or newest version, and may be the engine's first."""
    if is_storable(workflow) and workflow in commit.runtime.catalog.own:
        definition_to_start(commit, workflow)


def start_instance(
    commit: Commit,
    definition: Definition,
    context: Mapping[str, object] | None,
    origin: Origin,
    *,
    ref: str | None = None,
    again: bool = False,
    idempotency_key: str | None = None,
    timer: bool = False,
) -> str:
    """The new instance's id, or that of the one which `ref` or `idempotency_key` already has."""
    runtime = commit.runtime
    instance_id = runtime.new_id(commit.time)
    started = start(definition, instance_id, context, timer=timer, timer_retries=runtime.timer_retries)
    if not is_successful(started):
        raise InvalidInput(f"{definition.id} cannot start: {'; '.join(map(str, started.failure()))}")
    if checked_name(ref, "ref", "order:7") or idempotency_key:
        key = digest(definition.id, ref) if ref else digest(idempotency_key or "")
        if existing := _take_key(commit, StartKeyRow(key, instance_id), again):
            return existing
    live = commit.create(definition, started.unwrap(), ref, dump_record(origin))
    live.history.append(Record(commit.now, Kind.INSTANCE_STARTED, "Instance started", actor=origin.actor))
    if origin.labels:
        rows = [LabelRow(digest(name, value), instance_id) for name, value in origin.labels.items()]
        commit.changes.append(Insert(LABELS, rows))
    commit.step(live)
    return instance_id


def _take_key(commit: Commit, wanted: StartKeyRow, again: bool) -> str | None:
    """Returns the instance that keeps the key, unless that is now the wanted one."""
    tx = commit.tx
    while not tx.add(START_KEYS, wanted):
        # There is none if it has just been purged, and then adding is tried again.
        for held in tx.get(START_KEYS, [wanted.key], Lock.WAIT if again else Lock.NONE):
            rows = tx.get(INSTANCES, [held.instance_id]) if again else []
            if not any(Status(row.status).finished for row in rows):
                return held.instance_id
            tx.write([Put(START_KEYS, [wanted])])
            return None
    return None
