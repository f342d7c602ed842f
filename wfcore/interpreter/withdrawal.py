"""Taking live work back.

Everything withdrawn goes at once, except the actions and compensations that have begun, and the frames above
them. Those stay, marked `withdrawn`, until they report. A marked frame's own `ending` is never carried out, which is
how an outer withdrawal overrides an inner one.
"""

from wfcore.history import Kind
from wfcore.interpreter import entries
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.run import Run
from wfcore.state import ROOT, Ending, Finish, Frame, Phase, Status
from wfcore.values import Value


def end_instance(run: Run, status: Status, value: Value = None, code: str = "") -> None:
    root = run.edit(ROOT)
    run.timer = root.due = None
    withdraw_beneath(run, root, Finish(status, value, code))


def withdraw_beneath(run: Run, holder: Frame, ending: Ending) -> None:
    """Withdraws the holder's children, and calls its `on_cleared` once they have all reported."""
    holder.ending = ending
    _withdraw(run, run.children(holder))
    _tell_parent(run, holder, None)


def withdraw_item(run: Run, item: Frame) -> None:
    """Withdraws one child. Its parent sees it end, marked `withdrawn`."""
    _withdraw(run, [item])
    if run.find(item.id) is None:
        _tell_parent(run, run.edit(item.parent), item)


def reported(run: Run, frame: Frame) -> None:
    """A withdrawn frame has had the outcome that it stayed for."""
    _drop(run, frame)
    _tell_parent(run, run.edit(frame.parent), frame)


def pass_over(run: Run, frame: Frame) -> None:
    """After a withdrawal for this frame's failure. If it was an undo, the compensation goes on without it."""
    if not run.find(frame.id) or frame.withdrawn:
        return
    if task_at(run, frame).outlasts_withdrawal(frame):
        _withdraw(run, [frame])
    else:
        _drop(run, frame)
        holder = run.edit(frame.parent)
        task_at(run, holder).child_ended(run, holder, frame)


def _withdraw(run: Run, tops: list[Frame]) -> None:
    found, pending = [], tops
    while pending:
        frame = pending.pop()
        if not frame.withdrawn:
            found.append(frame.id)
            if not task_at(run, frame).outlasts_withdrawal(frame):
                pending += run.children(frame)
    # Reversed, that walk gives children before their parents, in document order.
    for frame in map(run.edit, reversed(found)):
        frame.withdrawn = True
        frame.due = frame.signal = None
        task = task_at(run, frame)
        task.interrupt(run, frame, None)
        if frame.live or frame.timeout_at is not None or task.outlasts_withdrawal(frame):
            continue
        if frame.phase is Phase.ERROR or (
            task.status(frame) and frame.phase not in (Phase.READY, Phase.ENDED)
        ):
            run.log(Kind.WITHDRAWN, frame)
        if frame.phase is Phase.ERROR:
            entries.unpark(run, frame, by_reviewer=False)
        run.drop_action(frame)
        _drop(run, frame)


def _drop(run: Run, frame: Frame) -> None:
    if frame.phase is not Phase.ENDED:
        task_at(run, frame).on_dropped(run, frame)
    entries.abandon(run, frame)
    run.remove(frame)


def _tell_parent(run: Run, parent: Frame, child: Frame | None) -> None:
    while parent.withdrawn and not task_at(run, parent).outlasts_withdrawal(parent):
        if parent.live:
            return
        _drop(run, parent)
        parent, child = run.edit(parent.parent), parent
    task = task_at(run, parent)
    if parent.ending is None:
        assert child is not None
        task.child_ended(run, parent, child)
    elif not parent.live:
        ending, parent.ending = parent.ending, None
        task.on_cleared(run, parent, ending)
