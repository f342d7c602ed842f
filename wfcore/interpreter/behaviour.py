"""What the interpreter asks of a task type."""

from typing import ClassVar, Final, TypeAlias

from returns.result import Failure, Result, Success

from wfcore.definition import Body, Task
from wfcore.effects import Listen
from wfcore.events import Assign, Complete, Outcome
from wfcore.interpreter.run import Run
from wfcore.state import Ending, Frame, Notes, TaskError, TaskStatus
from wfcore.values import Value
from wfcore.values.times import Micros

Acceptance: TypeAlias = Result[None, str]
"""What an event leads to. A failure says why it is refused, and nothing has changed then."""
ACCEPTED: Final[Acceptance] = Success(None)


NOT_CURRENT: Final[Acceptance] = Failure("the attempt is no longer the current one")


class Behaviour(Task):
    """A type needs `enter`, and any of the other hooks. All that varies lives in the frame, never in the task.

    A hook receives its frame ready for editing, unless it says otherwise.
    """

    __slots__ = ()

    live_status: ClassVar[TaskStatus | None] = None
    """What users see while it runs; None for a task that only holds others."""
    notes_type: ClassVar[type[Notes] | None] = None

    def status(self, frame: Frame) -> TaskStatus | None:
        return self.live_status

    def enter(self, run: Run, frame: Frame) -> None:
        """Begins the task, or begins it again after an error. Raising `ExpressionError` or `BadValue` fails it."""
        raise NotImplementedError

    def enter_at(self, run: Run, frame: Frame, body: Body, task: Task) -> Frame | None:
        """Begins in the middle, and returns the frame of that task within it. None if it cannot."""
        return None

    def on_confirm(self, run: Run, frame: Frame) -> None:
        """A reviewer says that the task in error has succeeded."""
        run.succeed(frame, "Confirmed by a reviewer")

    # For a task that holds others

    def proceed(self, run: Run, frame: Frame) -> None:
        """Its running frame was put on the agenda."""

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        run.leave(frame)

    def child_timed_out(self, run: Run, frame: Frame) -> None:
        """A child's `<on_timeout>` is about to take its place. `frame` is not yet ready for editing."""

    def repeat_child(self, run: Run, child: Frame) -> None:
        """A retry or release runs a child's task again."""
        run.schedule(child)

    def child_in_error(self, run: Run, frame: Frame, child: Frame, change: int, by_reviewer: bool) -> None:
        """For `holds_items`: a task at or beneath `child` fell into error (+1) or left it (-1)."""

    def take_error(self, run: Run, block: Frame, failed: Frame, error: TaskError, not_before: Micros) -> bool:
        """Is offered an error from beneath it, with `block` not yet ready for editing."""
        return False

    def visit(self, frame: Frame) -> str:
        """What tells this run of the tasks within it from their other runs, apart from an item's index."""
        return ""

    def repeats_unknown(self, run: Run) -> bool:
        """Whether the retries that it plans have `unknown="repeat"`."""
        return False

    def undo_mark(self, frame: Frame) -> int | None:
        """Its mark on the undos of actions that succeed beneath it, if it may ask for them."""
        return None

    # For a task that waits

    def on_due(self, run: Run, frame: Frame) -> None:
        raise NotImplementedError

    def on_signal(self, run: Run, frame: Frame, payload: Value) -> None:
        raise NotImplementedError

    def listens_under(self, frame: Frame) -> Listen | None:
        """What the host was told, if it can take a message. `frame` is not yet ready for editing."""
        return None

    def on_person(self, run: Run, frame: Frame, event: Complete | Assign) -> Acceptance:
        """`frame` is not yet ready for editing."""
        return Failure("the task is not open")

    def on_wake(self, run: Run, frame: Frame) -> Acceptance:
        """`frame` is not yet ready for editing."""
        return NOT_CURRENT

    def action_timeout(self) -> Micros:
        raise NotImplementedError

    def on_outcome(self, run: Run, frame: Frame, outcome: Outcome) -> None:
        raise NotImplementedError

    def on_late_outcome(self, run: Run, frame: Frame, outcome: Outcome) -> Acceptance:
        """For an attempt that is not out. `frame` is not yet ready for editing."""
        return NOT_CURRENT

    def on_hold(self, run: Run, frame: Frame) -> None:
        """The state is from a backup, and what it shows as out may have been done."""

    # Withdrawal

    def interrupt(self, run: Run, frame: Frame, error: TaskError | None) -> None:
        """Stops waiting: it is withdrawn or, with `error`, fails without awaiting its action."""

    def outlasts_withdrawal(self, frame: Frame) -> bool:
        """Whether the work beneath it goes on to its end, and the withdrawal waits for that."""
        return False

    def on_dropped(self, run: Run, frame: Frame) -> None:
        """Its withdrawn frame is about to go."""

    def on_cleared(self, run: Run, frame: Frame, ending: Ending) -> None:
        """All that it withdrew has reported."""
        run.leave(frame)


def task_at(run: Run, frame: Frame) -> Behaviour:
    """Every type in `wfcore.tasks` is a `Behaviour`, which a definition, being data, does not know."""
    return run.tasks[frame.task]  # type: ignore[return-value]  # `cast` would be a call on every step.
