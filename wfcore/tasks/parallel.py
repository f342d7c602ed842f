"""`parallel`: branches side by side, on the same variables."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import cast

from attrs import frozen

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.checking.scope import Changes, Variable, add
from wfcore.definition import Body, Tasks
from wfcore.history import Kind
from wfcore.interpreter import withdrawal
from wfcore.interpreter.run import Run
from wfcore.parsing import SOME_TASKS, TASK, reads, shape
from wfcore.state import Frame, Joined
from wfcore.tasks.base import TaskType


@frozen(kw_only=True)
class ParallelTask(TaskType):
    type = "parallel"
    shape = TASK.extended("join?=all|first", branch=("+", shape(task=SOME_TASKS)))

    first_wins: bool = reads(lambda _, element: element.get("join").strip() == "first")
    branches: tuple[Tasks, ...] = reads(
        lambda reader, element: tuple(map(reader.body, element.all("branch")))
    )

    def bodies(self) -> list[Body]:
        return [Body("branch", tasks) for tasks in self.branches]

    def used_on_entry(self) -> Mapping[str, object]:
        return {"join": self.first_wins}

    def trace(self, flow: Flow) -> None:
        scope, ends, written = flow.scope, list[Changes | None](), Changes()

        def side_by_side(carried: Changes) -> Changes:
            """What is carried is all that is written, and for each branch, `name index` for what it writes."""
            writers = Counter(name.partition(" ")[0] for name in carried if " " in name)
            marks: Changes = {}
            ends.clear()
            for index, tasks in enumerate(self.branches):
                entered = flow.entered
                with scope.beside(carried, partial(_is_own, carried, writers, index)), scope.logging() as log:
                    end = scope.path(partial(flow.tasks, tasks))
                # In a running instance, a branch that has nothing ahead of it has ended.
                ends.append({} if entered == flow.entered and not self.first_wins else end)
                for name, variable in log.items():
                    add(written, name, variable)
                    marks[f"{name} {index}"] = Variable(types.ANY)
            return written | marks

        if scope.live:
            flow.settle(self.id, side_by_side)
        else:  # A running instance's branches are taken up only once, so a second round would find them ended.
            side_by_side({})
        if self.first_wins:
            scope.follow(*ends)
            scope.write_perhaps(written)
        else:
            scope.follow(None if None in ends else _together(cast(list[Changes], ends), written))

    def enter(self, run: Run, frame: Frame) -> None:
        run.log(Kind.ENTERED, frame)
        run.reserve(frame, len(self.branches))
        for index in reversed(range(len(self.branches))):  # The agenda runs the newest first.
            run.spawn(frame, self.branches[index][0], index)

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        if not frame.live:
            run.leave(frame)
        elif self.first_wins:
            withdrawal.withdraw_beneath(run, frame, Joined())


def _is_own(carried: Changes, writers: Counter[str], index: int, name: str) -> bool:
    return writers[name] == 1 and f"{name} {index}" in carried


def _together(ends: list[Changes], written: Changes) -> Changes:
    """What one branch is sure to leave is there, though another may have been the last to write it."""
    together: Changes = {}
    sure, counts = set[str](), Counter(name for end in ends for name in end)
    for end in ends:
        for name, variable in end.items():
            add(together, name, variable)
            sure |= set() if variable.type.may_be_missing else {name}
    for name in written.keys() & together.keys():
        variable = together[name] | written[name] if counts[name] > 1 else together[name]
        if name in sure and not written[name].type.may_be_missing:
            variable = variable._replace(type=variable.type.without(types.ValueKind.MISSING))
        together[name] = variable
    return together
