"""`sequence`: tasks in order, which with `restart` are repeated as a whole."""

from functools import partial

from attrs import frozen

from wfcore.checking.flow import Flow
from wfcore.definition import Body, Task, Tasks
from wfcore.history import Kind
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.parsing import SOME_TASKS, TASK, Element, Reader, reads
from wfcore.state import NO_ATTEMPTS, Frame
from wfcore.tasks.action import ActionTask
from wfcore.tasks.base import TaskType
from wfcore.tasks.set_var import SetVarTask


@frozen(kw_only=True)
class SequenceTask(TaskType):
    type = "sequence"
    shape = TASK.extended("restart?=true|false", task=SOME_TASKS)

    restart: bool = reads(Reader.flag, "restart")
    body: Tasks = reads(Reader.body)

    @property
    def repeats(self) -> bool:
        return self.restart

    def check_form(self, element: Element, reader: Reader) -> None:
        for child in element.all("task") if self.restart else ():
            task = reader.tasks.get(child.get("id"))
            if (
                task
                and not isinstance(task, SetVarTask)
                and not (isinstance(task, ActionTask) and not task.undo)
            ):
                reader.problem(
                    child, 'a sequence with restart="true" holds only set_var and actions without <undo>'
                )
            elif after := child.one("after"):
                reader.problem(after, 'within restart="true", put the <after> on the sequence itself')

    def bodies(self) -> list[Body]:
        return [Body("restart" if self.restart else "sequence", self.body)]

    def trace(self, flow: Flow) -> None:
        if self.restart:
            flow.repeatedly(self.id, partial(flow.tasks, self.body))
        else:
            flow.tasks(self.body)

    def enter(self, run: Run, frame: Frame) -> None:
        run.log(Kind.ENTERED, frame)
        child = run.spawn(frame, self.body[0])
        if self.restart:
            child.carried = {}

    def enter_at(self, run: Run, frame: Frame, body: Body, task: Task) -> Frame | None:
        return None if self.restart else run.spawn(frame, task)

    def repeat_child(self, run: Run, child: Frame) -> None:
        # Going back would lose track of an instance that the task has started and still waits for.
        if child.carried is None or task_at(run, child).outlasts_withdrawal(child):
            run.schedule(child)
            return
        child.carried = {**child.carried, child.task: child.attempts or NO_ATTEMPTS}
        child.due = None
        run.move(child, self.body[0])
