"""A definition as a Mermaid flowchart.

A task is labelled with its attributes as written, and drawn by the slots of its `bodies()`. A slot that is not
named here becomes a box around its tasks, so a new task type needs no change in this module.
"""

import re
from typing import NamedTuple

from wfcore.definition import Body, Definition, Task, Tasks
from wfcore.parsing import Element
from wfcore.parsing.xml import read_tree

_ALTERNATIVES = ("when", "otherwise")
_LOOPS = ("while", "for_each")
_IN_CAPTIONS = ("test", "items", "as")  # The attributes that a loop's arrow shows.
_DETOURS = ("catch", "on_timeout")  # They run in the task's place, and the workflow goes on after them.
_ASIDES = ("verify", "undo", "after")
_ENDINGS = (
    "return",
    "stop",
    "fail",
    "break",
    "continue",
)  # Task types that nothing follows, unless they have a `when`.

_BOX, _ROUND, _DIAMOND, _HEXAGON, _SUBROUTINE = "[_]", "([_])", "{_}", "{{_}}", "[[_]]"
_LONGEST_LINE = 60
# Mermaid reads HTML, Markdown, icons, formulas and its keyword `direction` even between quotes.
_MARKUP = re.compile(
    r"""[^\w ,.=()'/?+-] | (?<![^\W_])_ | _(?![^\W_]) | ^[+-] | (?<=www)\. | (?<=\d)[.)](?!\S) | (?<=direction)[ ]""",
    re.VERBOSE | re.IGNORECASE,
)


class _Exit(NamedTuple):
    """The beginning of an arrow that has no target yet."""

    node: str
    caption: str = ""
    arrow: str = "-->"


def mermaid(definition: Definition) -> str:
    """The text of a flowchart: the workflow, and beside it `<on_cancel>` and each subflow."""
    chart = _Chart(definition)
    for body in definition.root.bodies():
        if body.slot == "workflow":
            chart.flow(definition.title or definition.id, body.tasks, "end")
        elif body.tasks:
            chart.flow(body.caption, body.tasks, "cancelled")
    for name, tasks in definition.subflows.items():
        chart.open_box(_label(f"subflow {name}"))
        chart.entrances[name] = chart.flow(name, tasks, "return")
        chart.close_box()
    for node, name in chart.calls:
        chart.link([_Exit(node, "runs", "-.->")], chart.entrances[name])
    # A node belongs to the box that mentions it first, so the arrows come last.
    return "\n".join(["flowchart TD", *chart.nodes, *chart.arrows, ""])


class _Chart:
    """Nodes are numbered, since Mermaid's ids cannot hold every script and clash with its keywords."""

    def __init__(self, definition: Definition) -> None:
        self.nodes: list[str] = []
        self.arrows: list[str] = []
        self.entrances: dict[str, str] = {}
        self.calls: list[tuple[str, str]] = []
        self._written = _task_attributes(read_tree(definition.source, definition.limits))
        self._indent = "  "
        self._jumps: dict[str, list[_Exit]] = {}  # Out of the loop that is being drawn.

    def flow(self, beginning: str, tasks: Tasks, ending: str) -> str:
        start = self._node(_ROUND, _label(beginning), [])
        if exits := self._tasks(tasks, [_Exit(start)]):
            self._node(_ROUND, _label(ending), exits)
        return start

    def open_box(self, label: str) -> str:
        box = f"n{len(self.nodes)}"
        self.nodes.append(f"{self._indent}subgraph {box}[{label}]")
        self._indent += "  "
        return box

    def close_box(self) -> None:
        self._indent = self._indent[2:]
        self.nodes.append(f"{self._indent}end")

    def link(self, exits: list[_Exit], target: str) -> None:
        for node, caption, arrow in exits:
            self.arrows.append(f"  {node} {arrow}{f'|{_label(caption)}|' if caption else ''} {target}")

    def _node(self, outline: str, label: str, exits: list[_Exit]) -> str:
        node = f"n{len(self.nodes)}"
        self.nodes.append(f"{self._indent}{node}{outline.replace('_', label)}")
        self.link(exits, node)
        return node

    def _tasks(self, tasks: Tasks, exits: list[_Exit]) -> list[_Exit]:
        for task in tasks:
            exits = self._task(task, exits)
        return exits

    def _task(self, task: Task, exits: list[_Exit]) -> list[_Exit]:
        task, bodies = task.as_written()
        held = [body for body in bodies if body.slot not in (*_DETOURS, *_ASIDES)]
        node, exits = self._holder(task, held, exits) if held else self._leaf(task, exits)
        for body in bodies:
            if body.slot in (*_DETOURS, *_ASIDES):
                after = self._tasks(body.tasks, [_Exit(node, body.caption, "-.->")])
                exits += after if body.slot in _DETOURS else []
        return exits

    def _leaf(self, task: Task, exits: list[_Exit]) -> tuple[str, list[_Exit]]:
        written, label = self._written[task.id], _label(*self._describe(task))
        if task.type in _ENDINGS and "when" not in written:
            return self._jumping(task, self._node(_ROUND, label, exits)), []
        node = self._jumping(task, self._node(_SUBROUTINE if "subflow" in written else _BOX, label, exits))
        if "subflow" in written:
            self.calls.append((node, written["subflow"].strip()))
        return node, [_Exit(node, "otherwise" if task.type in _ENDINGS else "")]

    def _jumping(self, task: Task, node: str) -> str:
        if task.type in self._jumps:
            self._jumps[task.type].append(_Exit(node, task.type))
        return node

    def _holder(self, task: Task, bodies: list[Body], exits: list[_Exit]) -> tuple[str, list[_Exit]]:
        slot = bodies[0].slot
        if slot in _ALTERNATIVES:
            node = self._node(_DIAMOND, _label(task.id), exits)
            return node, self._fan_out(node, bodies)
        if slot in _LOOPS:
            node = self._node(_HEXAGON, _label(*self._describe(task, _IN_CAPTIONS)), exits)
            outer, self._jumps = self._jumps, {"break": [], "continue": []}
            ends = [end._replace(caption=end.caption or "next") for end in self._fan_out(node, bodies)]
            jumps, self._jumps = self._jumps, outer
            self.link([*ends, *jumps["continue"]], node)
            return node, [_Exit(node, "done"), *jumps["break"]]
        lines = self._describe(task)
        if slot == "branch":
            node = self._node("[/_\\]", _label(*lines), exits)
            ends = self._fan_out(node, bodies)
            return node, [_Exit(self._node("[\\_/]", _label("join"), ends))] if ends else []
        captions = [body.caption for body in bodies if body.caption] or lines[1:2]
        box = self.open_box(_label(f"{task.id} ({', '.join([*captions, *lines[2:]])})"))
        for body in bodies:
            exits = self._tasks(body.tasks, exits)
        self.close_box()
        return box, exits

    def _fan_out(self, node: str, bodies: list[Body]) -> list[_Exit]:
        return [end for body in bodies for end in self._tasks(body.tasks, [_Exit(node, body.caption)])]

    def _describe(self, task: Task, omitted: tuple[str, ...] = ()) -> list[str]:
        written = self._written[task.id].items()
        details = [f"{name} = {value}" for name, value in written if name not in ("id", "type", *omitted)]
        return [task.id, task.type, *details]


def _task_attributes(root: Element) -> dict[str, dict[str, str]]:
    found, waiting = {}, [root]
    while waiting:
        element = waiting.pop()
        waiting += element.children
        if element.tag == "task":
            found[element.get("id")] = element.attributes
    return found


def _label(*lines: str) -> str:
    return '"' + "<br>".join(map(_text, lines)) + '"'


def _text(line: str) -> str:
    line = " ".join(line.split())
    line = line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 1] + "…"
    return _MARKUP.sub(_escaped, line) or " "


def _escaped(found: re.Match[str]) -> str:
    return f"#{ord(found[0])};" if found[0].isascii() else found[0]
