"""Holds elements to their shapes.

Each mistake is reported once, and then mended in the tree where its meaning is clear: a misspelt name is
corrected, a needless wrapper is taken off. So it causes no further messages, and what it holds is still checked.
"""

from collections.abc import Iterable, Mapping

from wfcore.parsing.findings import Findings
from wfcore.parsing.grammar import TASK, Shape
from wfcore.parsing.xml import Element


class FormCheck:
    def __init__(self, findings: Findings, task_shapes: Mapping[str, Shape]) -> None:
        self.strays: list[Element] = []
        """Elements that have no place, but may hold tasks with problems of their own."""
        self._findings = findings
        self._task_shapes = task_shapes

    def check(self, element: Element, expected: Shape) -> None:
        """Checks `element` down to, but not inside, further tasks."""
        for name in [name for name in element.attributes if name not in expected.attributes]:
            self._unknown_attribute(element, name, expected)
        stray_count = len(self.strays)
        if not expected.text:
            if text := element.text.strip():
                self._stray_text(element, text, expected)
            element.children = self._place(element, element.children, expected)
        elif element.children:
            hint = "to use markup as text, put it in <![CDATA[ … ]]>"
            self._report(
                element, f"has no element <{element.children[0].tag:.80}>; {hint}", element.children[0]
            )
        self._check_attributes(element, expected)
        if not expected.text:
            self._check_children(element, expected, complete=len(self.strays) == stray_count)

    def _report(self, element: Element, fault: str, where: Element | None = None) -> None:
        subject = f'<task type="{element.get("type")}">' if element.tag == "task" else f"<{element.tag}>"
        self._findings.add(where or element, f"{subject} {fault}")

    def _check_attributes(self, element: Element, expected: Shape) -> None:
        for name, (required, options) in expected.attributes.items():
            written = element.attributes.get(name)
            if written is None and required:
                self._report(element, f"needs the attribute {name!r}")
            elif written is not None and options and written.strip() not in options:
                hint = self._findings.hint(written, options)
                self._findings.add(
                    element, f"{name}: {written!r:.80} is not one of {', '.join(options)}{hint}"
                )
                del element.attributes[name]

    def _check_children(self, element: Element, expected: Shape, *, complete: bool) -> None:
        seen = set()
        for child in element.children:
            mark, inner = expected.children[child.tag]
            if child.tag in seen and mark in ("", "?"):
                self._report(element, f"may hold only one <{child.tag}>", child)
                self.strays.append(child)
            seen.add(child.tag)
            if inner:
                self.check(child, inner)
        for tag, (mark, _) in expected.children.items():
            if complete and mark in ("", "+") and tag not in seen:
                self._report(element, f"needs a <{tag}>")

    def _unknown_attribute(self, element: Element, name: str, expected: Shape) -> None:
        value, unused = element.attributes.pop(name), _unused(element, expected)
        missing = [known for known in unused if expected.attributes[known].required]
        hint = f"it takes {_listed(map(repr, unused))}" if unused else "remove it"
        if held := [f"<{tag}>" for tag in expected.children if tag not in TASK.children and not unused]:
            hint = f"it holds {_listed(held)}"
        if name in expected.children:
            hint = f"write it as the element <{name}>"
            if name in _text_children(expected) and not element.one(name):
                _add_child(element, name, value)
        elif meant := self._findings.suggestion(name, unused) or (missing[0] if len(missing) == 1 else None):
            hint = f"did you mean {meant!r}?"
            element.attributes[meant] = value
        elif expected.text and not element.text.strip():
            hint = f"write the value as its text, between <{element.tag}> and </{element.tag}>"
            element.text = value
        self._report(element, f"has no attribute {name!r:.80}; {hint}")

    def _stray_text(self, element: Element, text: str, expected: Shape) -> None:
        tags, unused = _text_children(expected), _unused(element, expected)
        hint = f"text belongs in {_listed(f'<{tag}>' for tag in tags)}" if tags else "a comment is <!-- … -->"
        if missing := [name for name in unused if expected.attributes[name].required]:
            hint = f'is it meant to be {missing[0]}="…"?'
            element.attributes[missing[0]] = text
        elif missing := [tag for tag in tags if not expected.children[tag][0] and not element.one(tag)]:
            hint = f"is it meant to be in <{missing[0]}>?"
            _add_child(element, missing[0], text)
        self._report(element, f"holds no text, but has {text!r:.60}; {hint}")

    def _place(self, element: Element, children: list[Element], expected: Shape) -> list[Element]:
        """The children that have a place in `element`, once they are mended."""
        placed, misplaced = [], set()
        for child in children:
            if child.tag in expected.children:
                placed.append(child)
            elif holders := _holders(child.tag, expected):
                if child.tag not in misplaced:  # One element that is missing around them all is one mistake.
                    self._report(element, f"holds a <{child.tag}> only inside {_listed(holders)}", child)
                misplaced.add(child.tag)
                self.strays.append(child)
            else:
                placed += self._unknown_child(element, child, expected)
        return placed

    def _unknown_child(self, element: Element, child: Element, expected: Shape) -> list[Element]:
        tag, inside = child.tag, {inner.tag for inner in child.children}
        meant = self._findings.suggestion(tag, expected.children)
        if child.get("type") in self._task_shapes and "task" in expected.children:
            meant = "task"
        mended = []
        if tag in expected.attributes:
            hint = f'write it as the attribute {tag}="…"'
            element.attributes.setdefault(tag, child.text.strip())
        elif tag in self._task_shapes and "task" in expected.children:
            hint = f'write it as <task type="{tag}">'
            child.tag, child.attributes["type"], mended = "task", tag, [child]
        elif (
            inside
            and inside <= expected.children.keys()
            and not child.attributes
            and meant in (None, *inside)
        ):
            hint, mended = "write what it holds without it", child.children
        elif meant:
            hint = f"did you mean {meant!r}?"
            child.tag, mended = meant, [child]
        else:
            hint = f"it holds {_listed(f'<{known}>' for known in expected.children) or 'nothing'}"
            owners = [name for name, shape in self._task_shapes.items() if tag in shape.children]
            if len(owners) == 1:
                hint += f', while <{tag}> stands directly in <task type="{owners[0]}">'
            self.strays.append(child)
        self._report(element, f"has no element <{tag:.80}>; {hint}", child)
        return mended


def _unused(element: Element, expected: Shape) -> list[str]:
    return [name for name in expected.attributes if name not in element.attributes]


def _text_children(expected: Shape) -> list[str]:
    return [tag for tag, (_, inner) in expected.children.items() if inner and inner.text]


def _holders(tag: str, expected: Shape) -> list[str]:
    own = {name: inner for name, (_, inner) in expected.children.items() if name not in TASK.children}
    return [f"<{name}>" for name, inner in own.items() if inner and tag in inner.children]


def _add_child(element: Element, tag: str, text: str) -> None:
    child = Element(tag, {}, element.line, element.column)
    child.text = text
    element.children.append(child)


def _listed(names: Iterable[str]) -> str:
    return " or ".join(", ".join(names).rsplit(", ", 1))
