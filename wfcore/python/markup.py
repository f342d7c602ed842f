"""The two things that a translation writes: XML elements, and the text of expressions."""

import re
from collections.abc import Iterator
from decimal import Decimal
from enum import IntEnum
from html import escape
from typing import NamedTuple

from attrs import Factory, define

from wfcore.definition import SourcePlace
from wfcore.python.shapes import Shape
from wfcore.values import Value

_MARKUP = re.compile(r"\{[{%#]")


@define(eq=False)
class Tag:
    """An attribute that is None is left out."""

    tag: str
    origin: SourcePlace
    attributes: dict[str, str | None] = Factory(dict)
    children: "list[Tag]" = Factory(list)
    text: str | None = None

    def lines(self, indent: str = "") -> Iterator[tuple[str, SourcePlace]]:
        given = ((name, value) for name, value in self.attributes.items() if value is not None)
        opening = (
            indent + f"<{self.tag}" + "".join(f' {name}="{_in_attribute(value)}"' for name, value in given)
        )
        if self.children:
            yield f"{opening}>", self.origin
            for child in self.children:
                yield from child.lines(f"{indent}  ")
            yield f"{indent}</{self.tag}>", self.origin
        else:
            whole = "/>" if self.text is None else f">{escape(self.text, quote=False)}</{self.tag}>"
            yield from ((line, self.origin) for line in (opening + whole).split("\n"))


def _in_attribute(text: str) -> str:
    return escape(text, quote=False).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")


class Level(IntEnum):
    """How tightly an expression holds together."""

    CONDITION = 0
    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    SUM = 5
    JOINED = 6
    PRODUCT = 7
    SIGN = 8
    FILTERED = 9
    ATOM = 10


class Term(NamedTuple):
    """An expression. One that `is_sure` cannot fail, so it does not matter when it is evaluated."""

    code: str
    shape: Shape
    level: Level = Level.ATOM
    is_sure: bool = False

    def within(self, level: int) -> str:
        return self.code if self.level >= level else f"({self.code})"

    def filtered(self, name: str, shape: Shape, *given: "Term", **named: "Term") -> "Term":
        arguments = [each.code for each in given] + [f"{key}={each.code}" for key, each in named.items()]
        call = f"{name}({', '.join(arguments)})" if arguments else name
        return Term(f"{self.within(Level.FILTERED)} | {call}", shape, Level.FILTERED)

    @property
    def template(self) -> str:
        return f"{{{{ {self.code} }}}}"


def literal(value: Value) -> tuple[str, Level]:
    if value is None or type(value) is bool:
        return {None: "null", True: "true", False: "false"}[value], Level.ATOM
    if type(value) is Decimal:
        return f"'{value}' | decimal", Level.FILTERED
    if type(value) is list:
        return f"[{', '.join(literal(each)[0] for each in value)}]", Level.ATOM
    if type(value) is dict:
        return "{" + ", ".join(
            f"{key!r}: {literal(each)[0]}" for key, each in value.items()
        ) + "}", Level.ATOM
    return (code := repr(value)), Level.SIGN if code.startswith("-") else Level.ATOM


def is_plain(text: str) -> bool:
    """Whether, between other parts of a template, it stands for itself."""
    return text.isprintable() and not _MARKUP.search(text + "{")


def as_prose(text: str) -> str:
    """The author's own text in a mail, a URL or a body, which unlike a value is not escaped."""
    if not re.sub("[\n\t]", "", text).isprintable() or "endraw" in text:
        return f"{{{{ {text!r} | safe }}}}"
    return f"{{% raw %}}{text}{{% endraw %}}" if _MARKUP.search(text + "{") else text
