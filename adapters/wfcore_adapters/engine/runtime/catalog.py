"""Definitions: the engine's own files, and the versions in the store."""

from base64 import b64decode
from collections.abc import Iterable

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from wfcore import Definition, Limits, parse
from wfcore.problems import did_you_mean, unwrapped
from wfcore.scheduling import schedule_for
from wfcore.values.times import Micros, to_datetime
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.errors import ConfigurationError, NotFound


class Catalog:
    """An engine starts a workflow from its own file where it has one, since that is what its handlers fit."""

    def __init__(self, limits: Limits) -> None:
        self.own: dict[str, Definition] = {}
        self._maybe_deployed: dict[str, set[str]] = {}
        self._limits = limits
        self.confirmed_at: dict[str, Micros] = {}
        """When the store last showed that an own workflow is there, and not retired."""
        self.loaded: dict[str, Definition] = {}

    def adopt(self, definitions: Iterable[Definition]) -> None:
        for definition in definitions:
            self.own[definition.id] = self.loaded[definition.version] = definition

    def give_way(self, definition: Definition, *, certain: bool) -> None:
        """A deployment through this engine replaces its own file, unless the host then rolls it back."""
        if certain:
            self.own.pop(definition.id, None)
        elif definition.id in self.own:
            self._maybe_deployed.setdefault(definition.id, set()).add(definition.version)

    def forget_replaced(self, repo: Repository) -> None:
        """In the engine's own transaction, which sees only what hosts have committed."""
        for workflow, versions in list(self._maybe_deployed.items()):
            if repo.newest_version(workflow) in versions:
                self.own.pop(workflow, None)

    def version(self, repo: Repository, version: str) -> Result[Definition, str]:
        if version not in self.loaded:
            if (source := repo.stored_source(version)) is None:
                return Failure(f"its definition, version {version}, is missing from the store")
            try:
                parsed = parse(b64decode(source), self._limits, stored=True)
            except ValueError as error:
                return Failure(f"its stored definition, version {version}, is damaged: {error}")
            if not is_successful(parsed):
                return Failure(
                    f"its stored definition, version {version}, does not parse: {parsed.failure()[0]}"
                )
            if parsed.unwrap().version != version:
                return Failure(f"its stored definition, version {version}, has been altered")
            self.loaded[version] = parsed.unwrap()
        return Success(self.loaded[version])

    def newest(self, repo: Repository, workflow: str) -> Definition:
        if (version := repo.newest_version(workflow)) is None:
            known = repo.workflows(limit=200)
            hint = did_you_mean(str(workflow), known) or ("" if known else "; nothing is deployed yet")
            raise NotFound(f"there is no workflow {workflow!r}{hint}")
        found = self.version(repo, version)
        return unwrapped(
            found, lambda why: ConfigurationError(f"the workflow {workflow!r} cannot be used: {why}")
        )

    def own_file(self, repo: Repository, workflow: str) -> Definition | None:
        replacements = self._maybe_deployed.get(workflow)
        return (
            None if replacements and repo.newest_version(workflow) in replacements else self.own.get(workflow)
        )

    def own_or_newest(self, repo: Repository, workflow: str) -> Definition:
        return self.own_file(repo, workflow) or self.newest(repo, workflow)


def needs_adopting(repo: Repository, definition: Definition) -> bool:
    return not repo.has_intact(definition) or _has_unmarked_timer(repo, definition)


def adopt(repo: Repository, definition: Definition, now: Micros) -> None:
    """For an engine's own file. It becomes the newest version only if the store has never had it."""
    if _has_unmarked_timer(repo, definition) or not repo.has_definition(definition.version):
        deploy(repo, definition, now, from_files=True)
    else:
        repo.put_definition(definition)


def _has_unmarked_timer(repo: Repository, definition: Definition) -> bool:
    schedule = repo.timer(definition.id) if definition.timer else None
    return (
        schedule is not None
        and schedule.from_files is None
        and repo.newest_version(definition.id) == definition.version
    )


def deploy(repo: Repository, definition: Definition, now: Micros, *, from_files: bool) -> None:
    """Makes it the newest version of its workflow, with its queues and timer."""
    repo.put_definition(definition)
    repo.make_newest(definition, now)
    # Added now, since a worker can skip a row that is locked, but not one that is being inserted.
    for queue in sorted(definition.queues):
        if repo.queue(queue) is None:
            repo.add_queue(queue)
    earlier = repo.lock_timer(definition.id)
    if definition.timer:
        schedule = schedule_for(
            definition.timer, earlier.get(definition.id), to_datetime(now), from_files=from_files
        )
        repo.put_timer(definition.id, schedule)
        repo.wake_workers()
    elif earlier:
        repo.remove_timer(definition.id)
