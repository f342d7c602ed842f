"""Events and effects as text, so that they can wait in a store or cross a queue: `[tag, fields]` in JSON."""

from collections.abc import Mapping
from typing import TypeVar

from returns.result import Failure, Result, Success

from wfcore import effects, events
from wfcore.codec.records import built, plain
from wfcore.codec.states import describe_damage
from wfcore.codec.text import decode, encode
from wfcore.effects import Effect
from wfcore.events import Event
from wfcore.problems import Problem
from wfcore.values import BadValue, to_value
from wfcore.values.limits import Limits

# Explicit, so that renaming a class does not break what is stored.
_EFFECTS: dict[str, type[Effect]] = {
    "call": effects.CallHandler,
    "webhook": effects.CallWebhook,
    "email": effects.SendMail,
    "start": effects.StartWorkflow,
    "drop_action": effects.DropAction,
    "schedule_resume": effects.ScheduleResume,
    "listen": effects.Listen,
    "stop_listening": effects.StopListening,
    "open_human_task": effects.OpenHumanTask,
    "assign_human_task": effects.AssignHumanTask,
    "reopen_human_task": effects.ReopenHumanTask,
    "close_human_task": effects.CloseHumanTask,
    "create_review_entry": effects.CreateReviewEntry,
    "update_review_entry": effects.UpdateReviewEntry,
    "instance_finished": effects.InstanceFinished,
}
_EVENTS: dict[str, type[Event]] = {
    "begun": events.Begun,
    "heartbeat": events.Heartbeat,
    "succeeded": events.Succeeded,
    "failed": events.Failed,
    "postponed": events.Postponed,
    "given_back": events.GivenBack,
    "lost": events.Lost,
    "signal": events.Signal,
    "deliver": events.Deliver,
    "wake": events.Wake,
    "complete": events.Complete,
    "assign": events.Assign,
    "cancel": events.Cancel,
    "release": events.Release,
    "confirm": events.Confirm,
    "discard": events.Discard,
    "set_variables": events.SetVariables,
    "hold": events.Hold,
}
_TAGS = {kind: tag for kinds in (_EFFECTS, _EVENTS) for tag, kind in kinds.items()}
_ANY_SIZE = Limits(context_size=2**62, context_depth=200)  # The step applies the limits of its definition.

T = TypeVar("T")


def dump_effect(effect: Effect) -> str:
    """Text for `load_effect`. It holds sensitive values in clear."""
    return encode([_TAGS[type(effect)], plain(effect)])


def load_effect(text: str) -> Result[Effect, Problem]:
    """The effect that `dump_effect` wrote, or why the text is none."""
    return _load(text, _EFFECTS, "effect")


def dump_event(event: Event) -> Result[str, Problem]:
    """Text for `load_event`, or which of the event's data `step` would refuse too, such as a naive time."""
    try:
        return Success(encode([_TAGS[type(event)], to_value(plain(event), "event", _ANY_SIZE)]))
    except BadValue as error:
        return Failure(Problem(str(error)))


def load_event(text: str) -> Result[Event, Problem]:
    """The event that `dump_event` wrote, or why the text is none."""
    return _load(text, _EVENTS, "event")


def _load(text: str, kinds: Mapping[str, type[T]], what: str) -> Result[T, Problem]:
    try:
        tag, members = decode(text)
        return Success(built(members, kinds[tag]))
    except Exception as error:
        return Failure(describe_damage(error, what))
