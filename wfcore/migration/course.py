"""Which of a definition's tasks lie behind an instance and which ahead."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from wfcore.definition import Body, Definition, Task
from wfcore.state import Phase, State
from wfcore.tasks.for_each import CollectTask
from wfcore.tasks.parallel import ParallelTask
from wfcore.tasks.subflow import RunTask

# Their tasks run only if something happens. For a task that is over, it no longer will.
CONTINGENT = ("catch", "on_timeout", "verify", "undo", "on_cancel", "after")


class Place(NamedTuple):
    """`holder` is None at the top of a subflow."""

    holder: Task | None
    body: Body
    position: int

    def __str__(self) -> str:
        if self.holder is None:
            return f"the subflow {self.body.caption}"
        return f"<{self.body.slot}> of {self.holder.name}" if self.holder.id else f"<{self.body.slot}>"


@lru_cache(maxsize=16)
def places(definition: Definition) -> dict[str, Place]:
    bodies: list[tuple[Task | None, Body]] = [
        (None, Body("subflow", tasks, name)) for name, tasks in definition.subflows.items()
    ]
    bodies += [(holder, body) for holder in definition.tasks.values() for body in holder.bodies()]
    return {
        task.id: Place(holder, body, position)
        for holder, body in bodies
        for position, task in enumerate(body.tasks)
    }


class Course(NamedTuple):
    """A task of a loop or a subflow can be in more than one of these."""

    behind: dict[str, Task]
    ahead: dict[str, Task]
    under_way: dict[str, Task]


def course(definition: Definition, state: State) -> Course:
    """For a state whose live tasks all have their places in `definition`."""
    where, frames = places(definition), state.frames.values()
    under_way = {each.task: definition.tasks[each.task] for each in frames if each.phase is Phase.RUNNING}
    passed: list[Task] = []
    ahead = (
        [definition.tasks[each.task] for each in frames if each.phase is not Phase.RUNNING]
        if frames
        else [definition.root]
    )
    for task in (definition.tasks[task_id] for task_id in {frame.task for frame in frames}):
        if place := where.get(task.id):
            passed += place.body.tasks[: place.position]
            ahead += place.body.tasks[place.position + 1 :]
        elif isinstance(task, CollectTask):  # It follows all of its item's body.
            passed += definition.tasks[task.name].bodies()[0].tasks
    ahead += [
        each
        for task in under_way.values()
        for body in task.bodies()
        if body.slot in CONTINGENT
        for each in body.tasks
    ]
    for frame in frames:
        if frame.live and isinstance(task := definition.tasks[frame.task], ParallelTask):
            children = filter(None, map(state.frames.get, range(frame.first, frame.first + frame.count)))
            running = {where[child.task].body.tasks[0].id for child in children}
            passed += [each for branch in task.branches if branch[0].id not in running for each in branch]
    return Course(within(definition, passed, CONTINGENT), within(definition, ahead, ()), under_way)


def within(definition: Definition, tasks: Iterable[Task], left_out: Collection[str]) -> dict[str, Task]:
    """These tasks and all that they hold or run, apart from the bodies in the slots `left_out`."""
    found, pending = dict[str, Task](), list(tasks)
    for task in pending:
        if task.id not in found:
            found[task.id] = task
            pending += [each for body in task.bodies() if body.slot not in left_out for each in body.tasks]
            pending += definition.subflows[task.subflow] if isinstance(task, RunTask) else ()
    return found
