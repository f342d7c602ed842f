"""A loop copies its list when it begins, so a correction must go to the item and not to the list."""

import re
from typing import NamedTuple

from returns.result import Failure, Result, Success

from wfcore.definition import Definition
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.review.corrections import ValuePath, value_at, with_correction
from wfcore.state import State
from wfcore.tasks.for_each import ForEachTask
from wfcore.values import Variables
from wfcore.values.times import ANY_TIME

_LIST = re.compile(r"\s*(?P<path>\w+(?:\.\w+)*)\s*(?:$|(?P<filtered>\|))")


class Loop(NamedTuple):
    variable: str
    list_path: ValuePath
    position: int | None
    """The item's place in the list, unless a filter has come between them."""


def loops_around(definition: Definition, state: State, effect_id: str) -> list[Loop]:
    """Those over a list that lies in a variable."""
    run, loops = Run(definition, state, ANY_TIME), []
    if frame := run.frame_named(effect_id):
        for parent in run.ancestors(frame):
            task = task_at(run, parent)
            is_item = len(frame.item) > len(parent.item)
            if is_item and isinstance(task, ForEachTask) and (found := _LIST.match(task.items.source)):
                position = None if found["filtered"] else frame.item[len(parent.item)]
                loops.append(Loop(task.variable, tuple(found["path"].split(".")), position))
    return loops


def without_lists(variables: Variables, loops: list[Loop]) -> Variables:
    for loop in loops:
        *holder, key = loop.list_path
        # The item may have the list's name, and so hide it.
        if (
            loop.list_path[0] != loop.variable
            and type(value_at(variables, loop.list_path).value_or(None)) is list
        ):
            rest = {
                name: each
                for name, each in value_at(variables, tuple(holder)).unwrap().items()
                if name != key
            }
            variables = with_correction(variables, variables, tuple(holder), rest) if holder else rest
    return variables


def effectiveness(changed: Variables, variables: Variables, loops: list[Loop]) -> Result[None, str]:
    """Refuses a correction that changes an item's place in its list, and leaves the item as it is."""
    for variable, list_path, position in loops:
        if position is not None and list_path[0] in changed and variable not in changed:
            old, new = (
                value_at(each, (*list_path, position)).value_or(None) for each in (variables, changed)
            )
            if old != new:
                listed = ".".join(map(str, list_path))
                return Failure(f"the task works on {variable}, a copy from {listed}, so correct {variable}")
    return Success(None)
