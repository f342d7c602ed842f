"""Whether a label such as `pick[2]` can mean anything in a workflow, so that a slip never passes silently."""

import re
from collections.abc import Iterable

from wfcore.definition import Definition, Task
from wfcore.problems import did_you_mean
from wfcore.tasks.action import ActionTask
from wfcore.tasks.human import Human
from wfcore.tasks.subflow import RunSubflow
from wfcore.tasks.waiting import WaitingTask

_LABEL = re.compile(r"([^\[\]]+)((?:\[(?:0|[1-9][0-9]*)\])*)")


def task_problem(definition: Definition, label: str) -> str | None:
    found = _LABEL.fullmatch(label)
    if found is None:
        return f"{label!r:.80} is not a task such as send, or an item's such as send[2]"
    task, indexes = found[1], found[2].count("[")
    if task not in definition.tasks:
        return f"the workflow has no task {task!r:.80}{did_you_mean(task, definition.tasks)}"
    if indexes and indexes > (depth := _item_depth(definition, task)):
        return f"{label} names no task: {task} lies in {depth or 'no'} for_each"
    return None


def script_problem(definition: Definition, label: str) -> str | None:
    if problem := task_problem(definition, label):
        return problem
    task = definition.tasks[label.partition("[")[0]]
    if isinstance(task, ActionTask) or (isinstance(task, WaitingTask) and task.on_close):
        return None
    return f"{task.id} is a {task.type}; only actions and on_close handlers have outcomes"


def human_problem(definition: Definition, label: str) -> str | None:
    if problem := task_problem(definition, label):
        return problem
    task = definition.tasks[label.partition("[")[0]]
    return None if isinstance(task, Human) else f"{task.id} is a {task.type}; only a human task is completed"


def _item_depth(definition: Definition, wanted: str) -> int:
    """In how many `for_each` tasks it can lie. One counts itself, since its `collect` fails per item."""
    deepest: dict[str, int] = {}
    pending: list[tuple[Task, int]] = [(definition.root, 0)]
    while pending:
        task, depth = pending.pop()
        depth += task.holds_items
        if depth > deepest.get(task.id, -1):
            deepest[task.id] = depth
            pending += [(inner, depth) for inner in _inner_tasks(definition, task)]
    return deepest.get(wanted, 0)


def _inner_tasks(definition: Definition, task: Task) -> Iterable[Task]:
    if isinstance(task, RunSubflow):
        return definition.subflows[task.subflow]
    return [inner for body in task.bodies() for inner in body.tasks]
