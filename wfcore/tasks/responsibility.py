"""Whose a human task is: its role, its assignee and the actors whom it excludes, and what each person may do."""

import re
from collections.abc import Collection
from datetime import datetime

from attrs import evolve
from returns.result import Failure

from wfcore.checking.flow import Flow
from wfcore.checking.needs import only
from wfcore.checking.types import LISTS, TEXTS
from wfcore.events import Assign
from wfcore.expressions import ExpressionError, Scopes, Template
from wfcore.expressions.budget import Meter
from wfcore.expressions.writer import Hole, Writer
from wfcore.interpreter.behaviour import ACCEPTED, Acceptance
from wfcore.parsing import Element, Reader
from wfcore.values import Value, kind_of

_LONGEST_NAME = 500
_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)


def read_role(reader: Reader, element: Element) -> Template | str | None:
    """Format 1 took a role with `{%` or `{#` as fixed text, so only `{{`, which it refused, makes a template."""
    written = element.get("role")
    if "{{" in written:
        return reader.attribute_template(element, "role")
    if "{%" in written or "{#" in written:
        reader.problem_unless_stored(
            element, "role: as a template it needs a {{ }}, as in {{ 'lead' if large else 'clerk' }}"
        )
    return reader.word(element, "role")


def read_actors(reader: Reader, element: Element, attribute: str) -> Template | None:
    template = reader.attribute_template(element, attribute)
    if template and template.constant == "":
        reader.problem(element, f"{attribute}: needs an actor, such as user:3")
    elif template and re.search(r"[,;\s]", _TAG.sub("", template.source)):
        # Two names in one text would match nobody, and so exclude nobody.
        several = "; write several as a list: {{ [one, other] }}" if attribute == "exclude" else ""
        reader.problem(
            element,
            f"{attribute}: its text is one actor, without commas or spaces outside {{{{ }}}}{several}",
        )
    return template


def _name(value: Value) -> str:
    if type(value) is not str:
        raise ValueError(f"a name must be text, not {kind_of(value)}")
    if not value.strip():
        raise ValueError("the name is empty")
    if len(value) > _LONGEST_NAME or not value.isprintable() or value != value.strip():
        raise ValueError(f"a name has up to {_LONGEST_NAME} printable characters, and no space around them")
    return value


_NAME = only("a name such as lead or user:3", TEXTS, _name)
_NAMES = evolve(_NAME, name="an actor such as user:3, or a list of them", takes=TEXTS | LISTS, element=_NAME)


def trace_names(flow: Flow, template: Template, attribute: str) -> None:
    if template.lone or template.constant is not None:
        flow.require(template, _NAMES if attribute == "exclude" else _NAME, attribute)
    elif flow.scope.live:
        reading = flow.reading(template, refuses_null=True)
        reading.against_null = f"cannot be part of a name in {attribute}"
        reading.value({})


class _NameWriter(Writer):
    """`user:{{ id }}` without an id would still look like somebody."""

    def value(self, value: Value, hole: Hole) -> None:
        if value is None or isinstance(value, bool | list | dict):
            raise ValueError(f"{hole.path} is {kind_of(value)}, which cannot be part of a name")
        if type(value) is str and not value.strip():
            raise ValueError(f"{hole.path} is empty")
        super().value(value, hole)


def names_from(template: Template, attribute: str, scopes: Scopes, now: datetime) -> tuple[str, ...]:
    """At least one, and only for `exclude` more. To name nobody would let everybody act, so that is an error."""
    try:
        if template.lone:
            value = template.evaluate(scopes, now)
        else:
            value = template.write_to(_NameWriter(Meter(now, template.bounds)), scopes).written()
        names = value if attribute == "exclude" and type(value) is list else [value]
        if not names:
            raise ValueError("the list is empty")
        return tuple(dict.fromkeys(map(_name, names)))
    except (ValueError, ExpressionError) as error:
        raise ExpressionError(f"{attribute}: {error}") from None


def is_named(actor: str | None) -> bool:
    return isinstance(actor, str) and bool(actor.strip())


def permission(
    command: str, actor: str | None, assignee: str | None, excluded: Collection[str]
) -> Acceptance:
    """Whether this actor can `complete`, `claim`, `give_back` or `delegate` the task now."""
    if actor in excluded:
        return Failure(f"{actor} is excluded from this task")
    if command != "delegate" and assignee not in (None, actor):
        return Failure(f"{assignee} holds the task; it must be delegated first")
    return Failure("nobody holds the task") if command == "give_back" and assignee is None else ACCEPTED


def may_assign(event: Assign, assignee: str | None, excluded: Collection[str]) -> Acceptance:
    if event.command not in ("claim", "give_back", "delegate"):
        return Failure(f"the command must be claim, give_back or delegate, not {event.command!r:.80}")
    if not is_named(event.actor):
        return Failure("to claim, give back or delegate a task needs an actor")
    if event.command != "delegate" and event.to is not None:
        return Failure("only a delegation names who takes over")
    if event.command == "delegate" and not is_named(event.to):
        return Failure("a delegation must name who takes over")
    if event.to in excluded:
        return Failure(f"{event.to} is excluded from this task")
    return permission(event.command, event.actor, assignee, excluded)


def assigned(event: Assign, before: str | None) -> tuple[str | None, str]:
    """Who holds the task after the event, and the line for the history."""
    after, line = {
        "claim": (event.actor, "Claimed"),
        "give_back": (None, "Given back"),
        "delegate": (event.to, f"Delegated{f' from {before}' if before else ''} to {event.to}"),
    }[event.command]
    return after, f"{line}: {event.note}" if event.note else line
