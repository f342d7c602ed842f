"""What an operator does to an instance as a whole: setting variables, and holding it after a restore."""

from attrs import evolve
from returns.result import Failure

from wfcore.events import Hold, SetVariables
from wfcore.history import Kind
from wfcore.interpreter import outputs
from wfcore.interpreter.behaviour import ACCEPTED, Acceptance, task_at
from wfcore.interpreter.run import Run
from wfcore.state import ROOT
from wfcore.values import to_value


def set_variables(run: Run, event: SetVariables) -> Acceptance:
    """Raises `BadValue` for values that do not fit."""
    limits = run.definition.limits
    values = to_value(event.values, "variables", limits)
    if type(values) is not dict or not values:
        return Failure("name at least one variable to set")
    values = outputs.as_declared(run, values)
    root = run.peek(ROOT)
    run.assign(root, values)
    outputs.disown(run, root, values)
    run.log(Kind.NOTE, None, f"Set {', '.join(values)}: {event.note}".removesuffix(": "), actor=event.actor)
    return ACCEPTED


def hold(run: Run, event: Hold) -> Acceptance:
    run.held = event.on
    line = "Restored from a backup: unsafe actions are held for review" if event.on else "The hold is cleared"
    run.log(Kind.NOTE, None, line, actor=event.actor)
    run.flush()
    for frame_id, _ in list(run.frames.items()) if event.on else ():
        if frame := run.take(frame_id):
            # What a reviewer decided before the backup says nothing about the time since.
            frame.attempts = frame.attempts and evolve(frame.attempts, held=False, lost=None)
            frame.carried = frame.carried and {
                task: evolve(each, held=False) for task, each in frame.carried.items()
            }
            task_at(run, frame).on_hold(run, frame)
    return ACCEPTED
