"""Which attributes and children an element may have. The parser and the XSD both draw on this."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wfcore.parsing.xml import Element
from wfcore.problems import did_you_mean


class Shape(NamedTuple):
    """`attributes` and the keys of `children` are names marked as in a pattern.

    A bare name is required, once; `?` makes it optional, `*` allows any number and `+` at least one.
    """

    attributes: Mapping[str, str]
    children: Mapping[str, tuple[str, "Shape | None"]]
    text: bool

    def extended(self, attributes: str = "", **children: "tuple[str, Shape | None]") -> "Shape":
        more = shape(attributes, **children)
        return Shape({**self.attributes, **more.attributes}, {**self.children, **more.children}, self.text)


def shape(attributes: str = "", **children: tuple[str, Shape | None]) -> Shape:
    """`shape("name type?", param=("*", PARAM))`. A trailing `_` in a child's name is dropped."""
    marks = {name.rstrip("?"): "?" if name.endswith("?") else "" for name in attributes.split()}
    return Shape(marks, {name.rstrip("_"): child for name, child in children.items()}, False)


def text_shape(attributes: str = "") -> Shape:
    return shape(attributes)._replace(text=True)


# A <task> has no shape here: it depends on the task's type.
SOME_TASKS: tuple[str, Shape | None] = ("+", None)
ANY_TASKS: tuple[str, Shape | None] = ("*", None)
ONE_TASK: tuple[str, Shape | None] = ("", None)

TEXT = text_shape()
NAMED_TEXT = text_shape("name")
REVIEW = shape("owner? deputy? escalate_after? next_step? target_id? state?")
TASK = shape("type id", review=("?", REVIEW))


def describe(element: Element) -> str:
    return f'<task type="{element.get("type")}">' if element.tag == "task" else f"<{element.tag}>"


def misfits(element: Element, expected: Shape, *, suggest: bool = True) -> Iterator[tuple[Element, str]]:
    """Everything in `element` that departs from its shape, down to but not inside further tasks."""
    for name in element.attributes:
        if name not in expected.attributes:
            hint = did_you_mean(name, expected.attributes) if suggest else ""
            if name in expected.children:
                hint = f"; write it as the element <{name}>"
            yield element, f"{describe(element)} has no attribute {name!r}{hint}"
    for name, mark in expected.attributes.items():
        if not mark and name not in element.attributes:
            yield element, f"{describe(element)} needs the attribute {name!r}"
    if not expected.text and element.text.strip():
        yield element, f"{describe(element)} holds no text, but has {element.text.strip()!r:.60}"
    seen = set()
    for position, child in enumerate(element.children):
        if child.tag not in expected.children:
            yield child, _unknown_child(element, child, expected, suggest and position < 100)
            continue
        mark, inner = expected.children[child.tag]
        if child.tag in seen and mark not in ("*", "+"):
            yield child, f"{describe(element)} may hold only one <{child.tag}>"
        seen.add(child.tag)
        if inner:
            yield from misfits(child, inner, suggest=suggest and position < 100)
    for name, (mark, _) in expected.children.items():
        if mark in ("", "+") and name not in seen:
            yield element, f"{describe(element)} needs a <{name}>"


def _unknown_child(element: Element, child: Element, expected: Shape, suggest: bool) -> str:
    if expected.text:
        hint = "; to use markup as text, put it in <![CDATA[ … ]]>"
    elif child.tag in expected.attributes:
        hint = f'; write it as the attribute {child.tag}="…"'
    else:
        hint = did_you_mean(child.tag, expected.children) if suggest else ""
    return f"{describe(element)} has no element <{child.tag}>{hint}"
