"""`parallel`: branches side by side, on the same variables."""

from wfcore.definition import Body, Task
from wfcore.history import Kind
from wfcore.interpreter import withdrawal
from wfcore.interpreter.run import Run
from wfcore.parsing.grammar import SOME_TASKS, TASK, shape
from wfcore.parsing.reader import Reader
from wfcore.parsing.xml import Element
from wfcore.state import Ending, Frame


class Parallel(Task):
    type = "parallel"
    shape = TASK.extended("join?=all|first", branch=("+", shape(task=SOME_TASKS)))

    def __init__(self, element: Element, reader: Reader) -> None:
        super().__init__(element, reader)
        self.first_wins = element.get("join").strip() == "first"
        self.branches = [reader.body(branch) for branch in element.all("branch")]

    def bodies(self) -> list[Body]:
        return [Body("branch", tasks) for tasks in self.branches]

    def enter(self, run: Run, frame: Frame) -> None:
        run.log(Kind.ENTERED, frame)
        run.reserve(frame, len(self.branches))
        for index in reversed(range(len(self.branches))):  # The agenda runs the newest first.
            run.spawn(frame, self.branches[index][0], index)

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        if not frame.live:
            run.leave(frame)
        elif self.first_wins:
            withdrawal.withdraw_beneath(run, frame, Ending("joined"))
