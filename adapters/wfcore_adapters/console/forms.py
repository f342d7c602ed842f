"""What a sent form says, which of its fields are wrong, and what of it may be shown again.

A field whose name begins with `SECRET` is never shown again. Nor is the value in a row of name and value, if the
form's `secret_names` has that name or `*`. The script's drafts follow the same two rules.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from flask import g, request

from wfcore.review import steps_of
from wfcore.values import BadValue

SECRET = "secret:"


class WrongFields(BadValue):
    """`problems` has a sentence for each field's name. The page marks those fields."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("; ".join(problems.values()))
        self.problems = problems


@contextmanager
def reading(name: str) -> Iterator[None]:
    """A `BadValue` in here is that field's fault."""
    try:
        yield
    except BadValue as problem:
        raise WrongFields({name: str(problem)}) from None


def written(name: str) -> str:
    """A field of the form. Browsers send every line break as CRLF."""
    return request.form.get(name, "").replace("\r\n", "\n").strip()


def required(name: str, otherwise: str) -> str:
    """A browser takes a space for an answer."""
    if not (text := written(name)):
        raise WrongFields({name: otherwise})
    return text


def kept(name: str) -> list[str]:
    """What was sent under that name, without secrets."""
    sent = [] if name.startswith(SECRET) else request.form.getlist(name)
    if name != "value":
        return sent
    secret, rows = request.form.getlist("secret_names"), zip(request.form.getlist("name"), sent, strict=False)
    return ["" if "*" in secret or steps_of(row)[0] in secret else text for row, text in rows]


def typed(command: str, name: str, otherwise: str = "", position: int = 0) -> str:
    """What a field shows: after a refusal of its own form, what was typed into it."""
    sent = kept(name) if request.form.get("command") == command else []
    return sent[position] if position < len(sent) else otherwise


def problem_with(command: str, name: str) -> str | None:
    refusal = g.get("refusal")
    is_own = isinstance(refusal, WrongFields) and request.form.get("command") == command
    return refusal.problems.get(name) if is_own else None
