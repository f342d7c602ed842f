"""`compensate`: the undos that a block is owed, newest first, one at a time."""

from attrs import evolve, frozen

from wfcore.checking.flow import Flow
from wfcore.expressions import ExpressionError
from wfcore.history import Kind
from wfcore.interpreter import asking, outputs
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.parsing import TASK, Element, Reader, reads
from wfcore.state import ROOT, Frame, Notes, Phase, Undo
from wfcore.tasks.base import TaskType
from wfcore.tasks.doubts import DoubtingTask
from wfcore.tasks.try_catch import Trying


@frozen
class Undoing(Notes):
    below: int
    """The key of the undo that it took last."""


@frozen(kw_only=True)
class CompensateTask(TaskType):
    type = "compensate"
    shape = TASK
    notes_type = Undoing

    block: str = reads(lambda reader, _: reader.handling or "")
    """The `try_catch` whose undos it runs; empty for the whole instance."""

    def check_form(self, element: Element, reader: Reader) -> None:
        if reader.handling is None:
            reader.problem(element, "compensate belongs inside a <catch> or <on_cancel>")
        reader.compensated.add(self.block)

    def trace(self, flow: Flow) -> None:
        flow.scope.write_perhaps(flow.undone)

    def enter(self, run: Run, frame: Frame) -> None:
        if frame.notes is None:
            run.log(Kind.ENTERED, frame)
        block = next(holder for holder in run.ancestors(frame) if holder.task == self.block)
        # The block's mark is also the serial from which its undos begin.
        mark = block.noted(Trying).since if self.block else ROOT
        below = frame.notes.below if isinstance(frame.notes, Undoing) else run.serial + 1
        owed = run.undos.between(mark, below, descending=True)
        undo = next((undo for _, undo in owed if mark in undo.owners), None)
        if undo is None:
            run.leave(frame)
            return
        run.undos = run.undos.updated({}, [undo.key])
        frame.notes = Undoing(undo.key)
        child = run.spawn(frame, run.tasks[undo.task])
        child.undo, child.item = undo, undo.item

    def outlasts_withdrawal(self, frame: Frame) -> bool:
        return frame.notes is not None and frame.phase is not Phase.ERROR

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        run.schedule(frame)


def owe(run: Run, done: Frame, undo: DoubtingTask) -> None:
    """Renders the undo of an action that has just succeeded, if any block may ask for it."""
    marks = (task_at(run, holder).undo_mark(holder) for holder in run.ancestors(done))
    if owners := tuple(mark for mark in marks if mark is not None):
        owed = Undo(run.next_serial(), undo.id, done.item, owners, None, corrections=run.corrections)
        try:
            request = undo.render(run.scopes(done), run.now)
            owed = evolve(owed, queue_key=undo.render_queue_key(run, done, run.now))
            secrets = outputs.secrets_within(run, done, request) if run.sensitive else ()
            owed = evolve(owed, request=request, question=undo.question(run, done), secrets=secrets)
        except ExpressionError as error:
            owed = evolve(owed, problem=str(error))
        run.undos = run.undos.updated({owed.key: evolve(owed, place=asking.place(run, done, undo.id))})
