"""Reads the values of elements, and collects every problem instead of stopping at the first.

After a problem a method returns a harmless stand-in; no definition is built from those.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

from wfcore.definition import HandlerUse, ReviewSettings, Task, Tasks
from wfcore.expressions import Expression, ExpressionError, Template, compile_expression, compile_template
from wfcore.fields import FIELD_TYPES, Field
from wfcore.parsing.grammar import Shape, misfits
from wfcore.parsing.xml import Element
from wfcore.problems import Problem, did_you_mean
from wfcore.times import Micros, parse_duration

T = TypeVar("T")

_RESERVED_NAMES = frozenset(["true", "false", "null", "none", "True", "False", "None", "now", "not"])
_MOST_SUGGESTIONS = 100
_LONGEST_NAME = 200


class Reader:
    def __init__(self, task_types: Mapping[str, type[Task]]) -> None:
        self.problems: list[Problem] = []
        self.tasks: dict[str, Task] = {}
        self.successors: dict[str, Task] = {}
        self.handler_uses: list[HandlerUse] = []
        self.subflow_calls: list[tuple[Element, str | None]] = []  # With the subflow that each stands in.
        self.compensated: set[str] = set()  # The blocks that have a `compensate`.
        self.idempotent = False
        self.subflow: str | None = None
        self.handling: str | None = None  # The block whose <catch> or <on_cancel> is being read.
        self._task_types = task_types
        self._first_lines: dict[str, int] = {}
        self._templates: dict[str, Template] = {}

    def problem(self, element: Element, message: str, lines_down: int = 0) -> None:
        self.problems.append(Problem(message, element.line + lines_down, 1 if lines_down else element.column))

    def hint(self, written: str, known: Sequence[str]) -> str:
        return did_you_mean(written, known) if len(self.problems) < _MOST_SUGGESTIONS else ""

    def check(self, element: Element, expected: Shape) -> None:
        for where, message in misfits(element, expected, suggest=len(self.problems) < _MOST_SUGGESTIONS):
            self.problem(where, message)

    # Tasks

    def task(self, element: Element) -> Task | None:
        task_id, kind = self.name(element, "id"), element.get("type")
        if task_id in self._first_lines:
            self.problem(element, f"the id {task_id!r} is already used on line {self._first_lines[task_id]}")
        elif task_id:
            self._first_lines[task_id] = element.line
        if kind not in self._task_types:
            known = list(self._task_types)
            hint = self.hint(kind, known) or f"; the types are {', '.join(known)}"
            self.problem(element, f"unknown task type {kind!r}{hint}" if kind else "<task> needs a 'type'")
            self._salvage(element)
            return None
        self.check(element, self._task_types[kind].shape)
        task = self.tasks[task_id] = self._task_types[kind](element, self)
        return task

    def body(self, element: Element | None) -> Tasks:
        """The tasks directly inside `element`, linked in order."""
        if element is None:
            return ()
        tasks = tuple(task for child in element.all("task") if (task := self.task(child)))
        self.successors.update((task.id, successor) for task, successor in pairwise(tasks))
        return tasks

    @contextmanager
    def handler_of(self, block: str) -> Iterator[None]:
        outer, self.handling = self.handling, block
        yield
        self.handling = outer

    def _salvage(self, element: Element) -> None:
        """Finds the problems of the tasks inside one of unknown type."""
        with self.handler_of(element.get("id")):
            for child in element.children:
                self.task(child) if child.tag == "task" else self._salvage(child)

    def uses_handler(self, element: Element, attribute: str, offered: tuple[str, ...] = ()) -> str:
        handler = self.word(element, attribute) or ""
        names = tuple(param.get("name") for param in element.all("param"))
        self.handler_uses.append(HandlerUse(handler, names, offered, element.line, element.column))
        return handler

    def review_settings(self, holder: Element) -> ReviewSettings | None:
        element = holder.one("review")
        if element is None:
            return None
        next_step, target_id, state = (
            self.attribute_template(element, name) for name in ("next_step", "target_id", "state")
        )
        period = self.duration(element, "escalate_after", positive=True)
        return ReviewSettings(
            self.word(element, "owner"), self.word(element, "deputy"), period, next_step, target_id, state
        )

    # Attributes

    def value(self, element: Element, attribute: str, read: Callable[[str], T]) -> T | None:
        """The attribute through `read`, which raises `ValueError` with the cause."""
        if attribute not in element.attributes:
            return None
        try:
            return read(element.attributes[attribute].strip())
        except (ValueError, ExpressionError) as error:
            self.problem(element, f"{attribute}: {error}")
            return None

    def word(self, element: Element, attribute: str) -> str | None:
        """The name of something outside the definition: a handler, role, queue or setting."""
        return self.value(element, attribute, _word)

    def name(self, element: Element, attribute: str, default: str = "", *, variable: bool = False) -> str:
        name = element.get(attribute, default)
        if attribute in element.attributes and not (name.isidentifier() and len(name) <= _LONGEST_NAME):
            meant = re.sub(r"\W+", "_", name.strip())
            hint = f"; did you mean {meant!r}?" if meant.isidentifier() and meant != name else ""
            rule = f"up to {_LONGEST_NAME} letters, digits and _, with no digit first"
            self.problem(
                element, f"{attribute}: {name!r:.80} is not usable as a variable name ({rule}){hint}"
            )
        elif variable and name in _RESERVED_NAMES:
            self.problem(element, f"{attribute}: {name!r} already has a meaning in expressions")
        return name

    def choice(self, element: Element, attribute: str, options: Sequence[str]) -> str | None:
        written = element.attributes.get(attribute)
        if written is None or written.strip() in options:
            return written and written.strip()
        hint = self.hint(written, options)
        self.problem(element, f"{attribute}: {written!r:.80} is not one of {', '.join(options)}{hint}")
        return None

    def flag(self, element: Element, attribute: str, default: bool = False) -> bool:
        written = self.choice(element, attribute, ("true", "false"))
        return default if written is None else written == "true"

    def integer(self, element: Element, attribute: str, least: int) -> int | None:
        def read(text: str) -> int:
            if not re.fullmatch("[0-9]{1,15}", text) or int(text) < least:
                raise ValueError(f"{text!r:.80} is not a whole number of at least {least}")
            return int(text)

        return self.value(element, attribute, read)

    def number(self, element: Element, attribute: str, least: float) -> float | None:
        def read(text: str) -> float:
            if not re.fullmatch(r"[0-9]{0,15}\.?[0-9]{1,15}", text) or float(text) < least:
                raise ValueError(f"{text!r:.80} is not a number of at least {least}, such as 1.5")
            return float(text)

        return self.value(element, attribute, read)

    def duration(self, element: Element, attribute: str, *, positive: bool = False) -> Micros | None:
        length = self.value(element, attribute, parse_duration)
        if positive and length == 0:
            self.problem(element, f"{attribute}: must be longer than 0")
        return length

    def expression(self, element: Element, attribute: str) -> Expression | None:
        return self.value(element, attribute, _bare_expression)

    def required_expression(self, element: Element, attribute: str) -> Expression:
        return self.expression(element, attribute) or compile_expression("null")

    def attribute_template(self, element: Element, attribute: str) -> Template | None:
        return self.value(element, attribute, compile_template)

    def duration_template(self, element: Element, attribute: str) -> Template | None:
        template = self.attribute_template(element, attribute)
        if template and template.constant is not None:
            self.duration(element, attribute)
        return template

    # Children

    def template(self, element: Element) -> Template:
        if element.text not in self._templates:
            try:
                self._templates[element.text] = compile_template(element.text)
            except ExpressionError as error:
                self.problem(element, f"<{element.tag}>: {error}", error.line)
                return compile_template("")
        return self._templates[element.text]

    def child_template(self, element: Element, tag: str) -> Template | None:
        child = element.one(tag)
        return self.template(child) if child else None

    def distinct(self, element: Element, tag: str) -> list[Element]:
        """The children with this tag, of which no two may have the same name."""
        children, seen = element.all(tag), set()
        for child in children:
            if "name" in child.attributes and child.get("name") in seen:
                self.problem(child, f"there is already a <{tag}> named {child.get('name')!r}")
            seen.add(child.get("name"))
        return children

    def params(self, element: Element) -> dict[str, Template]:
        return {self.name(param, "name"): self.template(param) for param in self.distinct(element, "param")}

    def field(self, element: Element, *, required: bool) -> Field:
        name, kind = self.name(element, "name", variable=True), self.choice(element, "type", FIELD_TYPES)
        return Field(name, kind, required, sensitive=self.flag(element, "sensitive"))


def _word(text: str) -> str:
    if not 0 < len(text) <= _LONGEST_NAME or not text.isprintable():
        raise ValueError(f"must be 1 to {_LONGEST_NAME} printable characters")
    if "{{" in text:
        raise ValueError("is a fixed name, and cannot be a template")
    return text


def _bare_expression(text: str) -> Expression:
    if text.startswith("{{") and text.endswith("}}"):
        raise ValueError(f"holds a bare expression; did you mean {text[2:-2].strip()!r:.80}?")
    return compile_expression(text)
