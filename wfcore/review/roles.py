"""The roles that definitions name, and so those that work can be handed to."""

from collections.abc import Collection, Iterable

from returns.result import Failure, Result, Success

from wfcore.definition import Definition
from wfcore.tasks.human import PersonTask


def roles_in(definitions: Iterable[Definition]) -> list[str]:
    roles = set[str | None]()
    for definition in definitions:
        for task in (definition.root, *definition.tasks.values()):
            if task.review:
                roles |= {task.review.owner, task.review.deputy}
            if isinstance(task, PersonTask) and isinstance(task.role, str):
                roles.add(task.role)
    return sorted(filter(None, roles))


def spelling(role: str | None, known: Collection[str]) -> Result[None, str]:
    """A host may have roles that no definition names, but hardly one that differs only as pages spell it."""
    if role and role not in known:
        for each in known:
            if _plain(each) == _plain(role):
                return Failure(f"there is no role {role!r}; it is written {each!r}")
    return Success(None)


def _plain(role: str) -> str:
    return role.replace("_", " ").strip().casefold()
