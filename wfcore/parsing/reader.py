"""Reads the values of elements, and collects every problem instead of stopping at the first.

After a problem a method returns a harmless stand-in; no definition is built from those.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import ClassVar, Concatenate, ParamSpec, TypeVar, cast

from attrs import field, fields

from wfcore.definition import HandlerUse, Named, ReviewSettings, SettingUse, SignalNames, Task, Tasks
from wfcore.expressions import Expression, ExpressionError, Template, compile_expression, compile_template
from wfcore.expressions.budget import Bounds
from wfcore.parsing.findings import Findings
from wfcore.parsing.form import FormCheck
from wfcore.parsing.grammar import Shape
from wfcore.parsing.xml import Element
from wfcore.values.times import Micros, parse_duration

T = TypeVar("T")
P = ParamSpec("P")

_RESERVED_NAMES = frozenset(["true", "false", "null", "none", "True", "False", "None", "now", "not"])
_LONGEST_NAME = 200


class Readable(Task):
    """What the parser asks of a task type: a `shape`, which the XSD has too, and fields that are made by `reads`."""

    __slots__ = ()

    shape: ClassVar[Shape]

    @classmethod
    def variant(cls, element: Element) -> "type[Readable]":
        """The class that reads this element, for a type that has several."""
        return cls

    def check_form(self, element: Element, reader: "Reader") -> None:
        """Reports what is wrong between its fields, and tells the reader what the whole definition must know."""


def reads(read: "Callable[Concatenate[Reader, Element, P], T]", *args: P.args, **kwargs: P.kwargs) -> T:
    """A task's field, whose value is `read(reader, element, …)`. Fields are read in their order."""
    return cast(T, field(metadata={"read": lambda reader, element: read(reader, element, *args, **kwargs)}))


class Reader:
    def __init__(
        self,
        task_types: Mapping[str, type[Readable]],
        with_reminders: "Callable[[Reader, Element, Task], Task]",
        bounds: Bounds,
        *,
        stored: bool = False,
    ) -> None:
        self.findings = Findings()
        self.form = FormCheck(self.findings, {name: each.shape for name, each in task_types.items()})
        self.tasks: dict[str, Task] = {}
        self.successors: dict[str, Task] = {}
        self.handler_uses: list[HandlerUse] = []
        self.setting_uses: dict[SettingUse, None] = {}
        self.queues: set[str] = set()
        self.awaited: set[SignalNames] = set()
        self.sensitive_inputs: frozenset[str] = frozenset()
        self.sensitive_signals: set[SignalNames] = set()
        self.keyed: set[SignalNames] = set()
        self.subflow_calls: list[tuple[Element, str | None]] = []  # With the subflow that each stands in.
        self.compensated: set[str] = set()  # The blocks that have a `compensate`.
        self.idempotent = False
        self.subflow: str | None = None
        self.handling: str | None = None  # The block whose <catch> or <on_cancel> is being read.
        self.jumps: int | None = None  # Counts `break` and `continue` in the loop that is being read.
        self._task_types = task_types
        self._with_reminders = with_reminders
        self._bounds = bounds
        self._stored = stored
        self._first_lines: dict[str, int] = {}
        self._templates: dict[str, Template] = {}

    def problem(self, element: Element, message: str) -> None:
        self.findings.add(element, message)

    def problem_unless_stored(self, element: Element, message: str) -> None:
        """For what an earlier release accepted: a version that was stored then must still load and run."""
        if not self._stored:
            self.problem(element, message)

    def hint(self, written: str, known: Iterable[str]) -> str:
        return self.findings.hint(written, known)

    # Tasks

    def task(self, element: Element, *, in_body: bool = False) -> Task | None:
        task_type = self._task_types.get(element.get("type").strip()) or self._guess_type(element)
        if task_type:
            self.form.check(element, task_type.shape)
        task_id = self.name(element, "id")
        if task_id in self._first_lines:
            first, other = sorted((self._first_lines[task_id], element.line))
            where = (
                f"already used on line {first}" if other == element.line else f"used again on line {other}"
            )
            self.problem(element, f"the id {task_id!r:.80} is {where}")
        elif task_id:
            self._first_lines[task_id] = element.line
        if task_type is None:
            self.form.strays += element.children
            return None
        task = self.tasks[task_id] = self.read(task_type.variant(element), element, task_id)
        if after := element.one("after"):
            if in_body:
                return self._with_reminders(self, element, task)
            self.problem(after, "<after> cannot stand on a check or an undo; put it on the task around")
        return task

    def read(self, task_type: type[Readable], element: Element, task_id: str) -> Task:
        """From an element that has been held to its shape."""
        review = self._review_settings(element.one("review"))
        own = {each.name: each.metadata["read"](self, element) for each in fields(task_type) if each.metadata}
        into = self.name(element, "into", variable=True) or None
        sensitive = any(self.flag(each, "sensitive") for each in (element, *element.all("field")))
        task = task_type(
            id=task_id, at=element.position(), review=review, sensitive=sensitive, into=into, **own
        )
        task.check_form(element, self)
        return task

    def _guess_type(self, element: Element) -> type[Readable] | None:
        """Reports a missing or unknown type. Gives the one meant, if the element's content bears the guess out."""
        written, all_types = element.get("type"), f"the types are {', '.join(self._task_types)}"
        meant = self.findings.suggestion(written, self._task_types)
        if "type" not in element.attributes:
            hint = self.findings.suggestion("type", element.attributes)
            hint = f"is {hint!r:.80} meant to be it?" if hint else all_types
            self.problem(element, f"<task> needs the attribute 'type'; {hint}")
        else:
            hint = f"did you mean {meant!r}?" if meant else all_types
            self.problem(element, f"unknown task type {written!r:.80}; {hint}")
        if meant is None:
            return None
        expected = self._task_types[meant].shape
        fits = element.attributes.keys() <= expected.attributes.keys()
        if not (fits and all(child.tag in expected.children for child in element.children)):
            return None
        element.attributes["type"] = meant
        return self._task_types[meant]

    def body(self, element: Element) -> Tasks:
        """The tasks directly inside `element`, linked in order."""
        tasks = tuple(task for child in element.all("task") if (task := self.task(child, in_body=True)))
        self.successors.update((task.id, successor) for task, successor in pairwise(tasks))
        return tasks

    def child_body(self, element: Element, tag: str) -> Tasks | None:
        return self.body(child) if (child := element.one(tag)) else None

    def loop_body(self, element: Element) -> Tasks:
        outer, self.jumps = self.jumps, 0
        tasks = self.body(element)
        self.jumps = outer
        return tasks

    def handling_body(self, element: Element, block: str) -> Tasks:
        """A body in which a `compensate` covers `block`."""
        outer, self.handling = self.handling, block
        tasks = self.body(element)
        self.handling = outer
        return tasks

    def salvage(self) -> None:
        """Finds the problems of the tasks that stand in no valid place."""
        self.handling, self.jumps = (
            "",
            0,
        )  # Whether the place was meant to be a <catch> or a loop is not known.
        while self.form.strays:
            stray = self.form.strays.pop()
            if stray.tag == "task":
                self.task(stray, in_body=True)
            else:
                self.form.strays += stray.children

    def uses_handler(self, element: Element, attribute: str, offered: tuple[str, ...] = ()) -> str:
        handler = self.word(element, attribute) or ""
        names = tuple(param.get("name") for param in element.all("param"))
        self.handler_uses.append(HandlerUse(handler, names, offered, element.line, element.column))
        return handler

    def _review_settings(self, element: Element | None) -> ReviewSettings | None:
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
        """The name of something outside the definition: a handler, role or queue."""
        return self._fixed(element, attribute, _word)

    def queue(self, element: Element) -> str | None:
        if name := self.word(element, "queue"):
            self.queues.add(name)
        return name

    def setting(self, element: Element, attribute: str) -> str | None:
        """The name of a host's setting. What looks like its value is refused without being shown."""
        written = element.get(attribute).strip()
        if re.search(r"://|\s|^whsec_", written) and "{{" not in written:
            self.problem(
                element, f"{attribute}: takes the name of a setting, such as ERP_URL, and not its value"
            )
            return None
        if name := self.word(element, attribute):
            self.setting_uses[SettingUse(name, attribute)] = None
        return name

    def _fixed(self, element: Element, attribute: str, read: Callable[[str], T]) -> T | None:
        if "{{" in element.get(attribute):
            self.problem(element, f"{attribute}: is fixed, and cannot be a template")
            return None
        return self.value(element, attribute, read)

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

    def flow_id(self, element: Element) -> str:
        """The id of a workflow or subflow."""
        self.value(element, "id", _flow_id)
        return element.get("id").strip()

    def flag(self, element: Element, attribute: str, default: bool = False) -> bool:
        """For an attribute whose shape allows only `true|false`."""
        return element.get(attribute).strip() == "true" if attribute in element.attributes else default

    def integer(self, element: Element, attribute: str, least: int) -> int | None:
        def read(text: str) -> int:
            if not re.fullmatch("[0-9]{1,15}", text) or int(text) < least:
                raise ValueError(f"{text!r:.80} is not a whole number of at least {least}")
            return int(text)

        return self._fixed(element, attribute, read)

    def count(self, element: Element, attribute: str, default: int) -> int:
        return self.integer(element, attribute, 1) or default

    def number(self, element: Element, attribute: str, least: float) -> float | None:
        def read(text: str) -> float:
            if not re.fullmatch(r"[0-9]{0,15}\.?[0-9]{1,15}", text) or float(text) < least:
                raise ValueError(f"{text!r:.80} is not a number of at least {least}, such as 1.5")
            return float(text)

        return self._fixed(element, attribute, read)

    def duration(self, element: Element, attribute: str, *, positive: bool = False) -> Micros | None:
        length = self._fixed(element, attribute, parse_duration)
        if positive and length == 0:
            self.problem(element, f"{attribute}: must be longer than 0")
        return length

    def expression(self, element: Element, attribute: str) -> Expression | None:
        return self.value(
            element, attribute, lambda text: _bare_expression(text, self._bounds).placed(element.position())
        )

    def child_expression(self, element: Element, tag: str, attribute: str) -> Expression | None:
        return self.expression(child, attribute) if (child := element.one(tag)) else None

    def required_expression(self, element: Element, attribute: str) -> Expression:
        return self.expression(element, attribute) or compile_expression("null")

    def attribute_template(self, element: Element, attribute: str) -> Template | None:
        return self.value(
            element, attribute, lambda text: compile_template(text, self._bounds).placed(element.position())
        )

    # Children

    def template(self, element: Element) -> Template:
        if element.text not in self._templates:
            try:
                self._templates[element.text] = compile_template(element.text, self._bounds)
            except ExpressionError as error:
                self.findings.add(element, f"<{element.tag}>: {error}", error.line)
                return compile_template("")
        return self._templates[element.text].placed(element.position(of_text=True))

    def child_template(self, element: Element, tag: str) -> Template | None:
        child = element.one(tag)
        return self.template(child) if child else None

    def distinct(self, element: Element, tag: str) -> list[Element]:
        """The children with this tag, of which no two may have the same name."""
        children, seen = element.all(tag), set()
        for child in children:
            if "name" in child.attributes and child.get("name") in seen:
                self.problem(child, f"there is already a <{tag}> named {child.get('name')!r:.80}")
            seen.add(child.get("name"))
        return children

    def params(self, element: Element, *, variables: bool = False) -> Named:
        params = self.distinct(element, "param")
        return tuple((self.name(param, "name", variable=variables), self.template(param)) for param in params)


def _word(text: str) -> str:
    if not 0 < len(text) <= _LONGEST_NAME or not text.isprintable():
        raise ValueError(f"must be 1 to {_LONGEST_NAME} printable characters")
    return text


def _flow_id(text: str) -> str:
    if not 0 < len(text) <= _LONGEST_NAME or not f"_{text}".replace("-", "").replace(".", "").isidentifier():
        raise ValueError(
            f"{text!r:.80} is not usable as an id (up to {_LONGEST_NAME} letters, digits, _, - and .)"
        )
    return text


def _bare_expression(text: str, bounds: Bounds) -> Expression:
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9][0-9:.+Z-]*)?", text):
        raise ValueError(f"holds an expression, in which a time needs quotes; did you mean \"'{text:.80}'\"?")
    try:
        return compile_expression(text, bounds)
    except ExpressionError as error:
        if "{{" in text:
            meant = " ".join(text.replace("{{", "").replace("}}", "").split())
            raise ValueError(f"holds an expression, without {{{{ }}}}; did you mean {meant!r:.80}?") from None
        if str(error).startswith("syntax error") and re.search(r"&&|\|\||!(?!=)", text):
            raise ValueError(f"{error}; the logical operators are 'and', 'or' and 'not'") from None
        raise
