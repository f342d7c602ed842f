"""Holds definitions to the core's checker, with what this engine knows of their surroundings."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from wfcore import Definition, Host, Problem, check
from wfcore.checking import Signature
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.runtime.shared import Shared
from wfcore_adapters.errors import ConfigurationError


def warnings_for(
    shared: Shared,
    definitions: Mapping[str, Definition],
    *,
    handlers: Mapping[str, Signature] | None = None,
    repo: Repository | None = None,
    is_deployed: bool = False,
    unparsed: Sequence[tuple[str | None, Problem]] = (),
) -> list[str]:
    """Each definition is under its file's name. Raises `ConfigurationError` with the problems of all,
    after those of the files that were `unparsed`.

    With `repo`, the deployed workflows count too. What `is_deployed` now can reckon with no others.
    """
    workflows: dict[str, Definition | None] = dict.fromkeys(repo.workflows()) if repo else {}
    at_hand = shared.catalog.own | {each.id: each for each in definitions.values()}
    for name in children_of(definitions) - at_hand.keys():
        if repo and (version := repo.newest_version(name)):
            workflows[name] = shared.catalog.version(repo, version).value_or(None)
    host = Host(
        handlers={**shared.signatures(), **(handlers or {})},
        workflows=workflows | at_hand,
        has_all_workflows=is_deployed,
        queues=shared.queues,
    )
    found = {place: check(definition, host) for place, definition in definitions.items()}
    if problems := [
        *unparsed,
        *(
            definitions[place].located(place, problem)
            for place, each in found.items()
            for problem in each.problems
        ),
    ]:
        raise ConfigurationError(problems)
    lines = (
        definitions[place].located(place, warning)
        for place, each in found.items()
        for warning in each.warnings
    )
    return [evolve(warning, message=f"warning: {warning.message}").at(place) for place, warning in lines]


def children_of(definitions: Mapping[str, Definition]) -> set[str]:
    tasks = (task for each in definitions.values() for task in each.tasks.values())
    return {str(task.target()) for task in tasks if task.type == "start"}
