"""`choice`: the first branch whose test holds."""

from wfcore.definition import Body, Task
from wfcore.history import Kind
from wfcore.interpreter.run import Run
from wfcore.parsing.grammar import ANY_TASKS, TASK, shape
from wfcore.parsing.reader import Reader
from wfcore.parsing.xml import Element
from wfcore.state import Frame


class Choice(Task):
    type = "choice"
    shape = TASK.extended(when=("+", shape("test", task=ANY_TASKS)), otherwise=("?", shape(task=ANY_TASKS)))

    def __init__(self, element: Element, reader: Reader) -> None:
        super().__init__(element, reader)
        self.whens = [
            (reader.required_expression(when, "test"), reader.body(when)) for when in element.all("when")
        ]
        self.otherwise = reader.body(element.one("otherwise"))

    def bodies(self) -> list[Body]:
        whens = [Body("when", tasks, test.source) for test, tasks in self.whens]
        return [*whens, Body("otherwise", self.otherwise, "otherwise")]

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
