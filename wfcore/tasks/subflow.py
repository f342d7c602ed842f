"""`run`: a subflow, which sees only its parameters."""

from collections.abc import Mapping

from attrs import frozen

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.definition import Named
from wfcore.history import Kind
from wfcore.interpreter import outputs
from wfcore.interpreter.run import Run
from wfcore.parsing import NAMED_TEXT, TASK, Element, Reader, reads
from wfcore.state import Ending, Frame, Returned
from wfcore.tasks.base import TaskType, evaluate_all
from wfcore.values import size_of


@frozen(kw_only=True)
class RunTask(TaskType):
    type = "run"
    shape = TASK.extended("subflow", param=("*", NAMED_TEXT))
    takes_return = True
    output_suffixes = ("result",)

    subflow: str = reads(lambda _, element: element.get("subflow").strip())
    params: Named = reads(Reader.params, variables=True)

    def check_form(self, element: Element, reader: Reader) -> None:
        reader.subflow_calls.append((element, reader.subflow))

    def signature(self) -> object:
        return self.subflow

    def used_on_entry(self) -> Mapping[str, object]:
        return {"params": self.params}

    def trace(self, flow: Flow) -> None:
        params = flow.values(self.params)
        flow.take_away(self.outputs)
        result = flow.subflow(self.subflow, params)
        flow.scope.live = bool(result.kinds)
        flow.give({f"{self.id}_result": types.bounded(result)}, self.at)

    def enter(self, run: Run, frame: Frame) -> None:
        params = evaluate_all(self.params, outputs.seen_by(run, frame), run.now)
        size_of(params, run.definition.limits)
        run.log(Kind.ENTERED, frame)
        child = run.spawn(frame, run.definition.subflows[self.subflow][0])
        run.give_scope(child, params)
        child.sealed, child.caught = True, None

    def visit(self, frame: Frame) -> str:
        return f" {self.id}"

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        self.on_cleared(run, frame, Returned())

    def on_cleared(self, run: Run, frame: Frame, ending: Ending) -> None:
        assert isinstance(ending, Returned)
        run.output(frame, {f"{self.id}_result": ending.value}, checked=False)
        run.leave(frame)
