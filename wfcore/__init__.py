"""The pure core: `parse` a definition, `start` an instance, `step` it, and store it with `dumps` and `loads`.

Nothing here does I/O, reads a clock or draws a random number. `wfcore_adapters` carries the effects out.
"""

from wfcore.checking import Diagnosis, Host, check
from wfcore.codec.messages import dump_effect, dump_event, load_effect, load_event
from wfcore.codec.states import dumps, loads
from wfcore.definition import Definition, Task, Tasks
from wfcore.effects import (
    Action,
    AssignHumanTask,
    Attachment,
    CallHandler,
    CallWebhook,
    Cause,
    CloseHumanTask,
    CreateReviewEntry,
    DropAction,
    Effect,
    Header,
    InstanceFinished,
    Listen,
    OpenHumanTask,
    ReopenHumanTask,
    ScheduleResume,
    SendMail,
    StartWorkflow,
    StopListening,
    UpdateReviewEntry,
)
from wfcore.events import (
    Assign,
    Begun,
    Cancel,
    Complete,
    Confirm,
    Deliver,
    Discard,
    Event,
    Failed,
    GivenBack,
    Heartbeat,
    Hold,
    KeptOutcome,
    Lost,
    Outcome,
    Postponed,
    Release,
    SetVariables,
    Signal,
    Succeeded,
    Wake,
)
from wfcore.history import Kind, Record
from wfcore.interpreter.inspection import live_tasks
from wfcore.interpreter.start import DEFAULT_TIMER_RETRIES, start
from wfcore.interpreter.step import Refusal, Transition, step
from wfcore.migration import migrate, start_at
from wfcore.problems import Problem, Problems, Refused, WfcoreError
from wfcore.state import UNFINISHED, State, Status, StatusName, TaskStatus
from wfcore.tasks import parse
from wfcore.values.fields import Field
from wfcore.values.limits import Limits

__all__ = [
    "DEFAULT_TIMER_RETRIES", "UNFINISHED", "Action", "Assign", "AssignHumanTask", "Attachment", "Begun",
    "CallHandler", "CallWebhook", "Cancel", "Cause", "CloseHumanTask", "Complete", "Confirm",
    "CreateReviewEntry", "Definition", "Deliver", "Diagnosis", "Discard", "DropAction", "Effect", "Event",
    "Failed", "Field", "GivenBack", "Header", "Heartbeat", "Hold", "Host", "InstanceFinished", "KeptOutcome",
    "Kind", "Limits", "Listen", "Lost", "OpenHumanTask", "Outcome", "Postponed", "Problem", "Problems",
    "Record", "Refusal", "Refused", "Release", "ReopenHumanTask", "ScheduleResume", "SendMail", "SetVariables",
    "Signal", "StartWorkflow", "State", "Status", "StatusName", "StopListening", "Succeeded", "Task",
    "TaskStatus", "Tasks", "Transition", "UpdateReviewEntry", "Wake", "WfcoreError", "check",
    "dump_effect", "dump_event", "dumps", "live_tasks", "load_effect", "load_event", "loads", "migrate", "parse",
    "start", "start_at", "step",
]  # fmt: skip
