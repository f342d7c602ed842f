"""Telling an engine about its handlers, subscribers and definitions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, overload

from wfcore import Definition, Problem
from wfcore.hosting import NOTICE_KINDS, Notice, NoticeKind, printable
from wfcore.problems import counted, did_you_mean
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.repository.lanes import Risk, lane_named, notice_lane
from wfcore_adapters.engine.runtime.catalog import deploy
from wfcore_adapters.engine.runtime.checks import warnings_for
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.runtime.shared import log
from wfcore_adapters.engine.runtime.sources import Found, Source, read_definitions
from wfcore_adapters.engine.runtime.starting import deploy_own
from wfcore_adapters.engine.worker.performers import Performers
from wfcore_adapters.errors import ConfigurationError, NotFound
from wfcore_adapters.performers.handlers.handler import Handler
from wfcore_adapters.stores.port import Lock

F = TypeVar("F", bound=Callable[..., Any])

_NOTICES_PER_COMMIT = 1000


class Registration(Calls[Connection]):
    def __init__(self, runtime: Runtime, performers: Performers) -> None:
        super().__init__(runtime)
        self._performers = performers

    @overload
    def handler(self, function: F, /) -> F: ...
    @overload
    def handler(self, name: str | None = None) -> Callable[[F], F]: ...
    def handler(self, name: Any = None) -> Any:
        """`@engine.handler` registers a function under its own name, `@engine.handler("name")` under that one."""

        def register(function: F) -> F:
            own = name if isinstance(name, str) else getattr(function, "__name__", None)
            if own is None:
                raise ConfigurationError('this handler has no name; register it with engine.handler("name")')
            self._add_handler(own, function)
            return function

        return register(name) if callable(name) else register

    def _add_handler(self, name: str, function: Callable[..., object]) -> None:
        """Until the engine's first use more may follow, so only the names of its params are checked at once."""
        runtime, handler = self._runtime, self._performers.handler_for(name, function)
        if runtime.in_use:
            warnings_for(runtime, runtime.sources, handlers={name: handler.signature})
        else:
            _check_params(runtime.sources, {name: handler})
        runtime.warnings = None
        self._performers.add({name: handler})

    def missing_handlers(self) -> list[str]:
        """The handlers that actions are waiting for and that this engine lacks, or has with other params."""
        calls = (call for lane in self._runtime.query(Repository.lanes) for call in lane_named(lane).calls)
        return sorted({call.handler for call in calls if not self._performers.accepts(call)})

    def subscribe(self, kind: NoticeKind, subscriber: Callable[[Notice], object]) -> None:
        """Has this engine's workers call `subscriber` with each notice of that kind, at least once."""
        _check_kind(kind)
        arguments.option(subscriber, Callable, "a subscriber")
        self._runtime.subscribers.setdefault(kind, []).append(subscriber)
        self._runtime.registered = False

    def unsubscribe(self, kind: NoticeKind, *, connection: Connection | None = None) -> int:
        """Ends the subscription to that kind for every process. Returns how many waiting notices it dropped."""

        def drop(commit: Commit) -> int:
            lanes = [notice_lane(kind, risk) for risk in Risk]
            jobs = [
                job
                for lane in lanes
                for job in commit.repo.waiting_jobs(lane, _NOTICES_PER_COMMIT, Lock.SKIP)
            ]
            commit.repo.unsubscribe(kind)
            commit.repo.remove_jobs([job.key for job in jobs])
            return len(jobs)

        _check_kind(kind)
        self._runtime.subscribers.pop(kind, None)
        return sum(iter(lambda: self._runtime.command(drop, connection), 0))

    def validate(self, *sources: Source) -> list[Definition]:
        """Raises `ConfigurationError` with every problem, also against this engine's handlers and workflows."""
        return list(self._checked(sources)[0].definitions.values())

    def warnings(self, *sources: Source) -> list[str]:
        """A line for each thing that may fail, or looks like a slip. Without `sources`, in its own `workflows`."""
        return self._checked(sources)[1] if sources else warnings_for(self._runtime, self._runtime.sources)

    def _checked(self, sources: Sequence[Source]) -> tuple[Found, list[str]]:
        found = read_definitions(sources, self._runtime.limits)
        steps = {name: each.signature for name, each in self._new_steps(found).items()}
        return found, warnings_for(self._runtime, found.definitions, handlers=steps, unparsed=found.problems)

    def _new_steps(self, found: Found) -> dict[str, Handler]:
        performers = self._performers
        return {
            name: performers.handler_for(name, each)
            for name, each in found.steps.items()
            if name not in performers.handlers
        }

    def handler_warnings(self, *sources: Source) -> list[str]:
        """A line for each use of a handler that this engine lacks. Without `sources`, in its own `workflows`."""
        found = self._checked(sources)[0] if sources else Found(self._runtime.sources)
        return [
            f"{place}:{use.line}:{use.column}: warning: the handler {use.handler!r} is not registered"
            for place, definition in found.definitions.items()
            for use in definition.handler_uses
            if use.handler not in self._performers.handlers and use.handler not in found.steps
        ]

    def deploy(self, *sources: Source, connection: Connection | None = None) -> list[Definition]:
        """Makes these the newest versions. Running instances keep theirs."""

        def store(commit: Commit) -> list[str]:
            warnings = check(repo=commit.repo, is_deployed=True)
            for definition in sorted(definitions, key=lambda each: each.id):
                from_files = _rolls_files_back(commit.repo, definition)
                deploy(commit.repo, definition, commit.time, from_files=from_files)
            return warnings

        found = read_definitions(sources, self._runtime.limits)
        steps, definitions = self._new_steps(found), list(found.definitions.values())
        signatures = {name: each.signature for name, each in steps.items()}
        check = partial(warnings_for, self._runtime, found.definitions, handlers=signatures)
        if found.problems:
            check(unparsed=found.problems)  # Raises these with the others' problems.
        for line in self._runtime.command(store, connection):
            log.warning("%s", printable(line))
        self._performers.add(steps)
        for definition in definitions:
            # Once the own files are in the store, its newest version is the one to start even after a rollback.
            self._runtime.catalog.give_way(definition, certain=self._runtime.registered)
        return definitions

    def retire(self, workflow: str, *, connection: Connection | None = None) -> None:
        """Ends its timer, and refuses new instances until it is deployed again. Running ones finish."""

        def retire(commit: Commit) -> None:
            deploy_own(commit, workflow)
            if commit.repo.newest_version(workflow) is None:
                raise NotFound(
                    f"there is no workflow {workflow!r:.80}{did_you_mean(workflow, commit.repo.workflows())}"
                )
            commit.repo.retire(workflow)

        arguments.text(workflow, "workflow")
        self._runtime.command(retire, connection)
        self._runtime.catalog.confirmed_at.pop(workflow, None)

    def check_handlers(self) -> None:
        """Raises `ConfigurationError` where a handler does not fit a version that still has unfinished instances."""

        def read(repo: Repository) -> dict[str, Definition]:
            counts = sorted(repo.count_unfinished().items())
            found = (
                (key, count, self._runtime.catalog.version(repo, key[1]).value_or(None))
                for key, count in counts
            )
            return {
                f"<{name}, version {version}, {counted(count, 'instance')}>": each
                for (name, version), count, each in found
                if each
            }

        live, handlers = self._runtime.query(read), self._performers.handlers
        # A handler that this engine never had is another worker's. One that its own file has dropped is nobody's.
        own = {each.id: {use.handler for use in each.handler_uses} for each in self._runtime.sources.values()}
        dropped = [
            (place, Problem(f"the handler {use.handler!r} is no longer registered", use.line, use.column))
            for place, definition in live.items()
            for use in definition.handler_uses
            if use.handler not in handlers and use.handler not in own.get(definition.id, [use.handler])
        ]
        _check_params(live, handlers, dropped)


def _check_params(
    definitions: Mapping[str, Definition],
    handlers: Mapping[str, Handler],
    others: Sequence[tuple[str, Problem]] = (),
) -> None:
    problems = [
        definition.located(place, Problem(misfit, use.line, use.column))
        for place, definition in definitions.items()
        for use in definition.handler_uses
        if use.handler in handlers
        for misfit in handlers[use.handler].misfits(use.params, use.offered)
    ]
    if problems or others:
        raise ConfigurationError([*problems, *others])


def _rolls_files_back(repo: Repository, definition: Definition) -> bool:
    """Going back to an earlier version does not change where a workflow's timer comes from."""
    timer, is_newest = repo.timer(definition.id), repo.newest_version(definition.id) == definition.version
    return bool(timer and timer.from_files and repo.has_definition(definition.version) and not is_newest)


def _check_kind(kind: NoticeKind) -> None:
    if kind not in NOTICE_KINDS:
        raise ConfigurationError(f"there are no notices of kind {kind!r}, only {', '.join(NOTICE_KINDS)}")
