"""Whether what a transactional handler wrote may commit."""

from wfcore.effects import CallHandler
from wfcore.events import Failed
from wfcore.history import Kind
from wfcore.interpreter.step import Draft, Transition


def rejection(call: CallHandler, transition: Draft | Transition) -> Failed | None:
    """For the step that gave the current attempt its success. None if the task has succeeded.

    Otherwise the step is undone with the writes, and this failure is reported. The success itself must not be:
    a later step might take it.
    """
    endings = (Kind.SUCCEEDED, Kind.FAILED)
    ending = next(line for line in transition.history if line.task == call.label and line.kind in endings)
    return None if ending.kind is Kind.SUCCEEDED else Failed(call.id, ending.message, ending.code or "error")
