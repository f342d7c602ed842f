"""`parallel`: branches side by side, on the same variables."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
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
        scope, written = flow.scope, Changes()
        walks = [partial(flow.tasks, tasks) for tasks in self.branches]
        ends, writes = trace_side_by_side(flow, self.id, walks, idle=None if self.first_wins else {})
        for name, variable in chain.from_iterable(each.items() for each in writes):
            add(written, name, variable)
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


def trace_side_by_side(
    flow: Flow, key: str, walks: Sequence[Callable[[], object]], idle: Changes | None = None
) -> tuple[list[Changes | None], list[Changes]]:
    """Each walk's end, and all that it writes. In a running instance, one with nothing ahead of it ends as `idle`."""
    scope, ends, writes = flow.scope, list[Changes | None](), list[Changes]()

    def side_by_side(carried: Changes) -> Changes:
        """What is carried is all that is written, and for each branch, `name index` for what it writes."""
        writers = Counter(name.partition(" ")[0] for name in carried if " " in name)
        written: Changes = {}
        del ends[:], writes[:]
        for index, walk in enumerate(walks):
            entered = flow.entered
            with scope.beside(carried, partial(_is_own, carried, writers, index)), scope.logging() as log:
                end = scope.path(walk)
            ends.append(idle if entered == flow.entered else end)
            writes.append(log)
            for name, variable in log.items():
                add(written, name, variable)
                written[f"{name} {index}"] = Variable(types.ANY)
        return written

    if scope.live:
        flow.settle(key, side_by_side)
    else:  # A running instance's branches are taken up only once, so a second round would find them ended.
        side_by_side({})
    return ends, writes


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
