"""The people and roles that work can be passed to."""

from collections.abc import Iterable

from flask import g

from wfcore.hosting import HumanTask
from wfcore.problems import did_you_mean, quoted
from wfcore.review import ReviewEntry
from wfcore_adapters.console.access import User
from wfcore_adapters.console.forms import WrongFields
from wfcore_adapters.console.pages.common import engine, visitor
from wfcore_adapters.console.wording import words


def known_roles() -> list[str]:
    return sorted({*engine().reviews.roles(), *(role for user in _users() or () for role in user.roles)})


def known_people(seen: Iterable[str | None]) -> list[str]:
    """The host's list or, without one, those `seen` on the work and those who hold entries."""
    if (users := _users()) is not None:
        return sorted(user.actor for user in users if user.roles)
    return sorted({*filter(None, seen), *engine().reviews.holders(roles=visitor().visible_roles)})


def check_recipient(actor: str, work: ReviewEntry | HumanTask) -> None:
    """`work` is as it will be once passed on. Only the host's list can tell who could not act on it."""
    if (users := _users()) is not None:
        roles = {user.actor: user.roles for user in users if user.roles}
        if actor not in roles:
            raise WrongFields({"to": f"there is nobody called {quoted(actor)}{did_you_mean(actor, roles)}"})
        if not work.concerns(roles[actor]):
            raise WrongFields({"to": f"{actor} does not have the role that this needs"})
    elif words(actor).casefold() in {words(role).casefold() for role in known_roles()}:
        raise WrongFields({"to": f"{quoted(actor)} is a role, and not a person"})


def _users() -> list[User] | None:
    if "users" not in g:
        g.users = None if g.people is None else list(g.people())
    users: list[User] | None = g.users
    return users
