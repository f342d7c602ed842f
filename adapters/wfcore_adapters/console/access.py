"""Who is asking, and what they may see and do."""

from collections.abc import Collection
from typing import TypeAlias

from attrs import field, frozen

from wfcore.hosting import HumanTask
from wfcore.review import ReviewEntry
from wfcore_adapters.errors import ConfigurationError


class EveryRole(frozenset[str]):
    """The roles of someone who owns the database anyway."""

    def __contains__(self, role: object) -> bool:
        return True

    def __bool__(self) -> bool:
        return True


def _role_names(roles: Collection[str]) -> Collection[str]:
    if isinstance(roles, str):  # As a collection, "lead" would be four roles of one letter each.
        raise ConfigurationError(f"roles must be a collection of names, such as [{roles!r}], not one text")
    if isinstance(roles, EveryRole):
        return roles
    names = frozenset(roles)
    if not all(isinstance(name, str) for name in names):
        raise ConfigurationError(f"roles must be names, not {roles!r:.80}")
    return frozenset(filter(str.strip, names))  # `"".split(",")` gives one role without a name.


@frozen
class User:
    """`actor` (`kind:id`) goes into the history and the entries' logs."""

    actor: str = field()
    roles: Collection[str] = field(converter=_role_names)

    @actor.validator
    def _named(self, _: object, actor: str) -> None:
        if not isinstance(actor, str) or not actor.strip():
            raise ConfigurationError(f"a user's actor must be text such as 'user:3', not {actor!r:.80}")


Identity: TypeAlias = User | tuple[str, Collection[str]] | None


@frozen
class Visitor:
    """A user with the rights that their roles give."""

    actor: str
    roles: Collection[str]
    operates: bool
    """May signal, cancel, reassign work, and steer timers, queues and dead letters."""
    oversees: bool
    """May look at everything."""

    @classmethod
    def of(cls, user: User, operator_role: str, viewer_role: str) -> "Visitor":
        operates = operator_role in user.roles
        return cls(user.actor, user.roles, operates, operates or viewer_role in user.roles)

    @property
    def role_filter(self) -> Collection[str] | None:
        """The `roles` argument for the engine's lists."""
        return None if isinstance(self.roles, EveryRole) else self.roles

    @property
    def visible_roles(self) -> Collection[str] | None:
        """Likewise, for all that they may look at."""
        return None if self.oversees else self.role_filter

    def works_on(self, work: ReviewEntry | HumanTask) -> bool:
        return work.concerns(self.roles)

    def reassigns(self, work: ReviewEntry | HumanTask) -> bool:
        """Work whose role or holder is gone must not be stuck."""
        return self.operates or self.works_on(work)

    def sees(self, work: ReviewEntry | HumanTask) -> bool:
        return self.oversees or self.works_on(work)
