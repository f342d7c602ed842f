"""The workflow itself, as the task at the top of every instance."""

from functools import partial

from attrs import frozen

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.definition import Body, Task, Tasks
from wfcore.effects import InstanceFinished
from wfcore.history import Kind
from wfcore.interpreter import timer_runs
from wfcore.interpreter.run import Run
from wfcore.parsing import Reader, reads
from wfcore.scheduling import SCHEDULED_AT
from wfcore.state import ROOT, Cancelling, Ending, Finish, Frame, Status, TaskError
from wfcore.tasks.base import TaskType
from wfcore.values import copy_of
from wfcore.values.table import EMPTY


@frozen(kw_only=True)
class RootTask(TaskType):
    type = "workflow"
    takes_return = True

    body: Tasks = reads(Reader.body)
    on_cancel: Tasks = reads(
        lambda reader, element: reader.handling_body(element.one_or_empty("on_cancel"), "")
    )
    compensates: bool = reads(lambda reader, _: "" in reader.compensated)

    def bodies(self) -> list[Body]:
        return [Body("workflow", self.body), Body("on_cancel", self.on_cancel, "on cancel")]

    def trace(self, flow: Flow) -> None:
        if flow.definition.has_scheduled_at:
            flow.set({SCHEDULED_AT: types.DATETIME})
        scope, entered = flow.scope, flow.entered
        with scope.logging() as written:
            scope.path(partial(flow.tasks, self.body))
        scope.live = flow.entered > entered
        scope.write_perhaps(written)
        flow.tasks(self.on_cancel)

    def enter(self, run: Run, frame: Frame) -> None:
        if run.definition.has_scheduled_at and SCHEDULED_AT not in run.context:
            run.output(frame, run.definition.timer_values(run.now), checked=False)
        timer_runs.begin_attempt(run)
        run.spawn(frame, self.body[0])

    def enter_at(self, run: Run, frame: Frame, body: Body, task: Task) -> Frame | None:
        return run.spawn(frame, task) if body.slot == "workflow" else None

    def repeats_unknown(self, run: Run) -> bool:
        return run.definition.timer is not None and run.definition.timer.repeats_unknown

    def undo_mark(self, frame: Frame) -> int | None:
        return ROOT if self.compensates else None

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        self.on_cleared(run, frame, Finish(Status.COMPLETED))

    def on_cleared(self, run: Run, frame: Frame, ending: Ending) -> None:
        assert isinstance(ending, Finish)
        status, value = ending.status, ending.value
        if isinstance(frame.notes, Cancelling):
            status, value = Status.CANCELLED, frame.notes.reason
        elif status is Status.CANCELLED and self.on_cancel:
            frame.notes = Cancelling(True, ROOT, value)
            run.spawn(frame, self.on_cancel[0])
            return
        run.status = status
        run.result, reason = (value, "") if status is Status.COMPLETED else (None, value)
        if status in (Status.FAILED, Status.CANCELLED):
            run.failure = TaskError(ending.code or status.value, reason or "")
        run.log(Kind.INSTANCE_FINISHED, None, status.capitalize() + (f": {reason}" if reason else ""))
        run.effects.append(InstanceFinished(status, copy_of(run.result)))
        run.remove(frame)
        run.agenda.clear()
        run.timer = None
        # The signals' ids stay, so that a late repeat is ignored.
        run.items = run.undos = run.signals = EMPTY
