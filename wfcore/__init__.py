"""The pure core: `parse` a definition, `start` an instance, `step` it, and store it with `dumps` and `loads`.

Nothing here does I/O, reads a clock or draws a random number. `wfcore_adapters` carries the effects out.
"""

from wfcore.codec.states import dumps, loads
from wfcore.definition import Definition
from wfcore.effects import (
    Action,
    CallHandler,
    CallWebhook,
    CloseHumanTask,
    CreateReviewEntry,
    DropAction,
    Effect,
    InstanceFinished,
    OpenHumanTask,
    ReopenHumanTask,
    ScheduleResume,
    SendMail,
    StartWorkflow,
    UpdateReviewEntry,
)
from wfcore.events import (
    Begun,
    Cancel,
    Complete,
    Confirm,
    Discard,
    Event,
    Failed,
    Lost,
    Outcome,
    Postponed,
    Release,
    Signal,
    Succeeded,
)
from wfcore.history import Record
from wfcore.inspection import live_tasks
from wfcore.interpreter.step import Transition, start, step
from wfcore.limits import Limits
from wfcore.migration import migrate
from wfcore.parsing.workflow import parse
from wfcore.problems import Problem, Problems
from wfcore.state import State
from wfcore.status import Status, TaskStatus

__all__ = [
    "Action",
    "Begun",
    "CallHandler",
    "CallWebhook",
    "Cancel",
    "CloseHumanTask",
    "Complete",
    "Confirm",
    "CreateReviewEntry",
    "Definition",
    "Discard",
    "DropAction",
    "Effect",
    "Event",
    "Failed",
    "InstanceFinished",
    "Limits",
    "Lost",
    "OpenHumanTask",
    "Outcome",
    "Postponed",
    "Problem",
    "Problems",
    "Record",
    "Release",
    "ReopenHumanTask",
    "ScheduleResume",
    "SendMail",
    "Signal",
    "StartWorkflow",
    "State",
    "Status",
    "Succeeded",
    "TaskStatus",
    "Transition",
    "UpdateReviewEntry",
    "dumps",
    "live_tasks",
    "loads",
    "migrate",
    "parse",
    "start",
    "step",
]
