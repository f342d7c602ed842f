"""`run`: a subflow, which sees only its parameters."""

from collections.abc import Mapping

from attrs import frozen

from wfcore.checking import handlers, types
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
    shape = TASK.extended("subflow into?", param=("*", NAMED_TEXT))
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
        handlers.set_aside(flow, self, [])
        result = flow.subflow(self.subflow, params)
        flow.scope.live = bool(result.kinds)
        handlers.give_own(flow, self, {"result": types.bounded(result)})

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
        outputs.give_own(run, frame, {"result": ending.value})
        run.leave(frame)
