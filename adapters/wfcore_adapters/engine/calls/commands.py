"""Starting instances, and sending them events."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import zip_longest
from typing import Any, TypedDict, TypeVar, Unpack, cast, overload

from wfcore import Cancel, Signal
from wfcore.python import vocabulary
from wfcore.python.declarations import Call, Run, Workflow
from wfcore.values.records import Named
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository.base import LONGEST_NAME
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.joining import is_on_its_own
from wfcore_adapters.engine.runtime.outbox import Live
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.runtime.starting import checked_name, definition_to_start, start_instance
from wfcore_adapters.errors import InvalidInput

R = TypeVar("R")
T = TypeVar("T")

_STARTS_PER_FLUSH = 500


class StartOptions(TypedDict, total=False):
    ref: str | None
    actor: str | None
    labels: Mapping[str, str] | None
    again: bool


def starting_one(
    workflow: str | Call[Any],
    context: Named | None,
    *,
    ref: str | None = None,
    actor: str | None = None,
    labels: Mapping[str, str] | None = None,
    again: bool = False,
) -> Callable[[Commit], str]:
    if isinstance(cast(object, workflow), Workflow) or (isinstance(workflow, Call) and context is not None):
        raise InvalidInput("a Python workflow is started by calling it with its inputs: start(fulfil(order))")
    name, inputs = (
        (workflow.workflow.name, workflow.inputs) if isinstance(workflow, Call) else (workflow, context)
    )
    origin = arguments.origin(actor, labels)
    arguments.text(name, "workflow")
    arguments.flag(again, "again")

    def start(commit: Commit) -> str:
        started = start_instance(
            commit, definition_to_start(commit, name), inputs, origin, ref=ref, again=again
        )
        return workflow.workflow.run(started) if isinstance(workflow, Call) else started

    return start


def may_share_a_commit(runtime: Runtime, ref: str | None, again: bool) -> bool:
    """Where rows are locked, a host's open transaction may hold the `ref`, and would hold all the others up.

    `again` reads whether the earlier instance has finished, which a shared commit may not have written yet.
    """
    return not again and (ref is None or runtime.has_one_writer)


class Commands(Calls[Connection]):
    @overload
    def start(
        self, workflow: Call[R], *, connection: Connection | None = None, **options: Unpack[StartOptions]
    ) -> Run[R]: ...
    @overload
    def start(
        self,
        workflow: str,
        context: Named | None = None,
        *,
        connection: Connection | None = None,
        **options: Unpack[StartOptions],
    ) -> str: ...
    def start(
        self,
        workflow: str | Call[Any],
        context: Named | None = None,
        *,
        ref: str | None = None,
        actor: str | None = None,
        labels: Mapping[str, str] | None = None,
        again: bool = False,
        connection: Connection | None = None,
    ) -> str:
        """The instance's id. With a `ref` that this workflow already has, the existing instance's.

        With `again`, that holds only while the existing one is unfinished.
        """
        work = starting_one(workflow, context, ref=ref, actor=actor, labels=labels, again=again)
        if (
            connection is None
            and may_share_a_commit(self._runtime, ref, again)
            and is_on_its_own(self._runtime)
        ):
            return self._runtime.lobby.get().run(work)
        return self._runtime.command(work, connection)

    def start_many(
        self,
        workflow: str,
        contexts: Iterable[Named | None],
        *,
        refs: Iterable[str | None] | None = None,
        actor: str | None = None,
        labels: Mapping[str, str] | None = None,
        again: bool = False,
        connection: Connection | None = None,
    ) -> list[str]:
        """Starts all in one commit, or none. `refs`, if given, has one for each context."""
        origin = arguments.origin(actor, labels)
        arguments.text(workflow, "workflow")
        arguments.flag(again, "again")
        batch = arguments.many(contexts, "contexts")
        names = [] if refs is None else arguments.many(refs, "refs")
        if refs is not None and len(names) != len(batch):
            raise InvalidInput(f"there are {len(batch)} contexts, but {len(names)} refs")

        def start(commit: Commit) -> list[str]:
            definition, ids, unwritten = definition_to_start(commit, workflow), list[str](), set[str]()
            for context, ref in zip_longest(batch, names):
                try:
                    if again and checked_name(ref, "ref", "order:7"):
                        if ref in unwritten:  # Whether its instance has finished is read from the store.
                            commit.flush()
                            unwritten.clear()
                        unwritten.add(str(ref))
                    ids.append(start_instance(commit, definition, context, origin, ref=ref, again=again))
                except InvalidInput as error:
                    raise (
                        InvalidInput(f"contexts[{len(ids)}]: {error}") if len(batch) > 1 else error
                    ) from None
                if len(ids) % _STARTS_PER_FLUSH == 0:
                    commit.flush()
                    while len(commit.written) > 4 * _STARTS_PER_FLUSH:  # More would not stay in the cache.
                        commit.written.popitem()
            return ids

        return self._runtime.command(start, connection)

    def signal(
        self,
        instance_id: str,
        name: str | vocabulary.Signal[T],
        payload: T | None = None,
        *,
        id: str | None = None,
        actor: str | None = None,
        connection: Connection | None = None,
    ) -> None:
        """A signal that nothing waits for yet is kept. A repeat of its `id` is ignored."""
        called = arguments.signal_name(name, "a signal's name")
        if not 0 < len(called) <= LONGEST_NAME:
            raise InvalidInput(f"a signal's name must have 1 to {LONGEST_NAME} characters")
        known_as = checked_name(None if id is None else str(id), "a signal's id", "payment:17")
        data = arguments.data(payload, "payload", self._runtime.limits)
        event = Signal(called, data, known_as, arguments.actor(actor), keep_id=False)

        def unless_repeated(commit: Commit, live: Live) -> Signal | None:
            if known_as is None:
                return event
            # Sent by a ref, a repeat must not reach the next instance of that ref either.
            addresses = dict.fromkeys((instance_id, live.row.id))
            is_new = all(commit.repo.note_signal(each, called, known_as, live.row.id) for each in addresses)
            return event if is_new else None

        self._send(instance_id, unless_repeated, connection)

    def cancel(
        self,
        instance_id: str,
        reason: str = "",
        *,
        actor: str | None = None,
        connection: Connection | None = None,
    ) -> None:
        """The instance ends once its begun actions have reported and its `<on_cancel>` tasks have run."""
        hide, actor = partial(self._runtime.secrets.hide, text=str(reason or "")), arguments.actor(actor)
        self._send(instance_id, lambda _, live: Cancel(hide(live.definition), actor), connection)
