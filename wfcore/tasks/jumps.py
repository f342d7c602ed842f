"""`break` and `continue`: they withdraw the nearest loop's work, or that of its round or item."""

from functools import partial
from typing import ClassVar

from attrs import frozen

from wfcore.checking.flow import Flow
from wfcore.expressions import Expression
from wfcore.history import Kind
from wfcore.interpreter import withdrawal
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.parsing import TASK, Element, Reader, reads
from wfcore.state import Frame, Joined
from wfcore.tasks.base import TaskType

_MOST_IN_A_LOOP = 100  # The checker keeps the variables at each.


@frozen(kw_only=True)
class _Jump(TaskType):
    shape = TASK.extended("when?")
    ends_loop: ClassVar[bool]

    when: Expression | None = reads(Reader.expression, "when")

    def check_form(self, element: Element, reader: Reader) -> None:
        if reader.jumps is None:
            reader.problem(
                element, f"{self.type} belongs inside a while or for_each, in the same flow or subflow"
            )
            return
        reader.jumps += 1
        if reader.jumps == _MOST_IN_A_LOOP + 1:
            reader.problem(element, f"a loop may have at most {_MOST_IN_A_LOOP} of break and continue")

    def trace(self, flow: Flow) -> None:
        holds, fails = flow.condition(self.when) if self.when else ({}, None)
        flow.scope.path(partial(flow.scope.follow, holds), partial(flow.jump, ends_loop=self.ends_loop))
        flow.scope.follow(fails)

    def enter(self, run: Run, frame: Frame) -> None:
        if self.when and not self.when.holds(run.scopes(frame), run.now):
            run.succeed(frame, f"{self.when.source} does not hold")
            return
        run.log(Kind.SUCCEEDED, frame)
        run.settle(frame)
        child = frame
        while not task_at(run, loop := run.peek(child.parent)).is_loop:
            child = loop
        if self.ends_loop:
            withdrawal.withdraw_beneath(run, run.edit(loop.id), Joined())
        else:
            withdrawal.withdraw_item(run, run.edit(child.id))


@frozen(kw_only=True)
class BreakTask(_Jump):
    type = "break"
    ends_loop = True


@frozen(kw_only=True)
class ContinueTask(_Jump):
    type = "continue"
    ends_loop = False
