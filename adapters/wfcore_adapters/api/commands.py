"""Starting instances, and sending them events."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest

from wfcore import Cancel, Event, Signal
from wfcore_adapters.api import arguments
from wfcore_adapters.errors import InvalidInput, NotFound, Refused
from wfcore_adapters.runtime.commit import Commit, Live
from wfcore_adapters.runtime.rows import LONGEST_NAME, Origin, checked_actor, checked_name
from wfcore_adapters.runtime.runtime import Runtime
from wfcore_adapters.runtime.starting import definition_to_start, start_instance

_STARTS_PER_FLUSH = 500


def start_many(
    runtime: Runtime,
    workflow: str,
    contexts: Iterable[Mapping[str, object] | None],
    refs: Iterable[str | None] | None,
    origin: Origin,
    again: bool,
    connection: object,
) -> list[str]:
    arguments.text(workflow, "workflow")
    arguments.flag(again, "again")
    batch = arguments.many(contexts, "contexts")
    names = [] if refs is None else arguments.many(refs, "refs")
    if refs is not None and len(names) != len(batch):
        raise InvalidInput(f"there are {len(batch)} contexts, but {len(names)} refs")

    def start(commit: Commit) -> list[str]:
        definition, ids = definition_to_start(commit, workflow), list[str]()
        unwritten: set[str] = set()
        for context, ref in zip_longest(batch, names):
            try:
                if again and checked_name(ref, "ref", "order:7"):
                    if ref in unwritten:  # Whether its instance has finished is read from the store.
                        commit.flush()
                        unwritten.clear()
                    unwritten.add(str(ref))
                ids.append(start_instance(commit, definition, context, origin, ref=ref, again=again))
            except InvalidInput as error:
                raise (InvalidInput(f"contexts[{len(ids)}]: {error}") if len(batch) > 1 else error) from None
            if len(ids) % _STARTS_PER_FLUSH == 0:
                commit.flush()
                if runtime.telemetry is None:  # It counts them.
                    del commit.written[4 * _STARTS_PER_FLUSH :]  # More would not stay in the cache.
        return ids

    return runtime.command(start, connection)


def signal_event(
    runtime: Runtime, name: str, payload: object, signal_id: object, actor: str | None
) -> Signal:
    if not 0 < len(arguments.text(name, "a signal's name")) <= LONGEST_NAME:
        raise InvalidInput(f"a signal's name must have 1 to {LONGEST_NAME} characters")
    known_as = checked_name(None if signal_id is None else str(signal_id), "a signal's id", "payment:17")
    return Signal(name, arguments.data(payload, "payload", runtime.limits), known_as, checked_actor(actor))


def send(runtime: Runtime, instance_id: str, event: Event, connection: object) -> None:
    arguments.text(instance_id, "an instance's id")
    runtime.command(lambda commit: apply(commit, commit.one(instance_id), event), connection)


def cancel(runtime: Runtime, instance_id: str, reason: str, actor: str | None, connection: object) -> None:
    def work(commit: Commit) -> None:
        live = commit.one(instance_id)
        apply(commit, live, Cancel(runtime.secrets.hide(live.definition, str(reason or "")), actor))

    arguments.text(instance_id, "an instance's id")
    checked_actor(actor)
    runtime.command(work, connection)


def apply(commit: Commit, live: Live, event: Event) -> None:
    for refusal in commit.step(live, [event]).refused:
        raise Refused(refusal.reason)


def owner_of(commit: Commit, record_id: str, kind: str) -> Live:
    """Locks the instance that a human task or a review entry belongs to."""
    try:
        return commit.one(record_id.partition(".")[0])
    except NotFound:
        raise NotFound(f"there is no {kind} {record_id!r:.80}") from None
