"""Whether a label such as `pick[2]` can mean anything in a workflow, so that a slip never passes silently."""

import re
from collections.abc import Iterable

from returns.result import Failure, Result, Success

from wfcore.definition import Definition, Task
from wfcore.problems import did_you_mean
from wfcore.tasks.action import ActionTask
from wfcore.tasks.human import PersonTask
from wfcore.tasks.subflow import RunTask
from wfcore.tasks.waiting import WaitingTask

_LABEL = re.compile(r"([^\[\]]+)((?:\[(?:0|[1-9][0-9]*)\])*)")


def task_named(definition: Definition, label: str) -> Result[Task, str]:
    found = _LABEL.fullmatch(label)
    if found is None:
        return Failure(f"{label!r:.80} is not a task such as send, or an item's such as send[2]")
    task, indexes = found[1], found[2].count("[")
    if task not in definition.tasks:
        return Failure(f"the workflow has no task {task!r:.80}{did_you_mean(task, definition.tasks)}")
    if indexes and indexes > (depth := _item_depth(definition, task)):
        return Failure(f"{label} names no task: {task} lies in {depth or 'no'} for_each")
    return Success(definition.tasks[task])


def scriptable(definition: Definition, label: str) -> Result[Task, str]:
    def check(task: Task) -> Result[Task, str]:
        if isinstance(task, ActionTask) or (isinstance(task, WaitingTask) and task.on_close):
            return Success(task)
        return Failure(f"{task.id} is a {task.type}; only actions and on_close handlers have outcomes")

    return task_named(definition, label).bind(check)


def completable(definition: Definition, label: str) -> Result[Task, str]:
    def check(task: Task) -> Result[Task, str]:
        if isinstance(task, PersonTask):
            return Success(task)
        return Failure(f"{task.id} is a {task.type}; only a human task is completed, claimed or delegated")

    return task_named(definition, label).bind(check)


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
    if isinstance(task, RunTask):
        return definition.subflows[task.subflow]
    return [inner for body in task.bodies() for inner in body.tasks]
