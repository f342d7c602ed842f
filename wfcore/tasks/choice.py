"""`choice`: the first branch whose test holds."""

from functools import partial

from attrs import frozen

from wfcore.checking.flow import Flow
from wfcore.checking.scope import Changes
from wfcore.definition import Body, Task, Tasks
from wfcore.expressions import Expression
from wfcore.history import Kind
from wfcore.interpreter.run import Run
from wfcore.parsing import ANY_TASKS, TASK, Element, Reader, reads, shape
from wfcore.state import Frame
from wfcore.tasks.base import TaskType


def _whens(reader: Reader, element: Element) -> tuple[tuple[Expression, Tasks], ...]:
    return tuple(
        (reader.required_expression(when, "test"), reader.body(when)) for when in element.all("when")
    )


@frozen(kw_only=True)
class ChoiceTask(TaskType):
    type = "choice"
    shape = TASK.extended(when=("+", shape("test", task=ANY_TASKS)), otherwise=("?", shape(task=ANY_TASKS)))

    whens: tuple[tuple[Expression, Tasks], ...] = reads(_whens)
    otherwise: Tasks = reads(lambda reader, element: reader.child_body(element, "otherwise") or ())

    def bodies(self) -> list[Body]:
        whens = [Body("when", tasks, test.source) for test, tasks in self.whens]
        return [*whens, Body("otherwise", self.otherwise, "otherwise")]

    def trace(self, flow: Flow) -> None:
        scope, ends, rest = flow.scope, list[Changes | None](), Changes()

        def branches() -> None:
            for test, tasks in self.whens:
                holds, fails = flow.condition(test)
                end = scope.path(partial(scope.follow, holds), partial(flow.tasks, tasks, expected=False))
                ends.append(None if end is None else rest | end)
                scope.follow(fails)
                rest.update(fails or {})
            flow.tasks(self.otherwise)

        otherwise = scope.path(branches)
        scope.follow(*ends, otherwise)

    def enter_at(self, run: Run, frame: Frame, body: Body, task: Task) -> Frame | None:
        return run.spawn(frame, task)

    def enter(self, run: Run, frame: Frame) -> None:
        scopes = run.scopes(frame)
        holding = (
            (f"{test.source} holds", tasks) for test, tasks in self.whens if test.holds(scopes, run.now)
        )
        why, tasks = next(holding, ("No test holds", self.otherwise))
        run.log(Kind.ENTERED, frame, why)
        if tasks:
            run.spawn(frame, tasks[0])
        else:
            run.leave(frame)
