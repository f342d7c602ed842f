"""`while`: a body for as long as a test holds."""

from functools import partial

from attrs import evolve, frozen

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.checking.scope import Changes, Variable
from wfcore.definition import Body, Task, Tasks
from wfcore.expressions import Expression
from wfcore.history import Kind
from wfcore.interpreter import errors
from wfcore.interpreter.run import Run
from wfcore.parsing import SOME_TASKS, TASK, Reader, reads
from wfcore.state import NO_ATTEMPTS, Frame, Notes, TaskError
from wfcore.tasks.base import TaskType


@frozen
class Looping(Notes):
    rounds: int


@frozen(kw_only=True)
class WhileTask(TaskType):
    type = "while"
    shape = TASK.extended("test max?", task=SOME_TASKS)
    notes_type = Looping
    repeats = is_loop = True

    test: Expression = reads(Reader.required_expression, "test")
    most_rounds: int = reads(Reader.count, "max", 10_000)
    body: Tasks = reads(Reader.loop_body)

    def bodies(self) -> list[Body]:
        return [Body("while", self.body, self.test.source)]

    def trace(self, flow: Flow) -> None:
        scope = flow.scope
        first, *exits = flow.test(self.test)

        def further_round(carried: Changes) -> Changes:
            """The loop's id stands among what is carried once any path gets to another round."""
            again = {name: each for name, each in carried.items() if name != key} if carried else None
            ends: list[Changes | None] = []
            end = scope.path(
                partial(scope.follow, first, again),
                lambda: scope.follow(scope.path(partial(flow.tasks, self.body)), *jumps.continues),
                lambda: ends.extend(flow.test(self.test)),
            )
            # The round that a running instance is in comes only once, so later ones do not replace its exit.
            kept = 1 if scope.live or carried else 0
            goes_on, exits[kept:] = ends[0], [None if end is None or ends[1] is None else end | ends[1]]
            return {} if end is None or goes_on is None else end | goes_on | {key: Variable(types.ANY)}

        with scope.repeating(), flow.looping() as jumps:
            flow.settle(key := f"<{self.id}>", further_round)
        scope.follow(*exits, *jumps.breaks)

    def enter(self, run: Run, frame: Frame) -> None:
        rounds = frame.notes.rounds if isinstance(frame.notes, Looping) else 0
        if not rounds:
            run.log(Kind.ENTERED, frame)
        if not self.test.holds(run.scopes(frame), run.now):
            run.leave(frame)
        elif rounds >= self.most_rounds:
            frame.notes = None
            message = f"The loop did not end within {self.most_rounds:,} rounds"
            errors.fail(run, frame, TaskError("loop_limit", message, own=True))
        else:
            # Retries count per round, but those of the limit must add up or they would never run out.
            if frame.attempts and frame.attempts.error and frame.attempts.error.code != "loop_limit":
                frame.attempts = evolve(frame.attempts, retries={}, error=None)
            frame.notes = Looping(rounds + 1)
            run.spawn(frame, self.body[0])

    def enter_at(self, run: Run, frame: Frame, body: Body, task: Task) -> Frame | None:
        frame.notes = Looping(1)
        return run.spawn(frame, task)

    def visit(self, frame: Frame) -> str:
        """The rounds begin anew when it is released at its limit."""
        return f" {self.id}:{(frame.attempts or NO_ATTEMPTS).number}:{frame.noted(Looping).rounds}"

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        run.schedule(frame)
