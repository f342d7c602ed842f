"""Events and effects in their stored form."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import get_args

import pytest

import wfcore
from wfcore import dump_effect, dump_event, load_effect, load_event

_AT = datetime(2030, 1, 7, 9, tzinfo=UTC)
_DATA = {"amount": Decimal("12.50"), "odd": ["\ud800", 2**70, None, {"$wf.decimal": "1"}]}
_HEAD = ("2.3", "pay", (1, 0), 2, "key", timedelta(seconds=1.5), "erp")
_AT = datetime(2030, 1, 7, tzinfo=UTC)
_CAUSE = wfcore.Cause("No reply", "timeout", True, "reserve", "open", "A-1", "Check")

EVENTS = {
    "begun": wfcore.Begun("2.3"),
    "wake": wfcore.Wake("2.3"),
    "heartbeat": wfcore.Heartbeat("2.3", _DATA),
    "succeeded": wfcore.Succeeded("2.3", _DATA, "HTTP 200", sensitive=("token",)),
    "failed": wfcore.Failed(
        "2.3", "Busy", "500", retry_after=timedelta(minutes=1), unknown=True, answered=True
    ),
    "postponed": wfcore.Postponed("2.3", "Not yet", timedelta()),
    "given_back": wfcore.GivenBack("2.3", "No thread"),
    "lost": wfcore.Lost("2.3", "reply_lost", "Reset"),
    "signal": wfcore.Signal("paid", _DATA, "payment:1", "bank:1"),
    "deliver": wfcore.Deliver("2.3", _AT, _DATA, "bank:1"),
    "complete": wfcore.Complete("2.3", "approve", _DATA, "user:1"),
    "assign": wfcore.Assign("2.3", "delegate", "user:1", "user:2", "Away"),
    "cancel": wfcore.Cancel("Withdrawn", "user:1"),
    "release": wfcore.Release("2.3", _DATA, True, "user:1"),
    "confirm": wfcore.Confirm("2.3", _DATA, "Seen", "user:1"),
    "set_variables": wfcore.SetVariables(_DATA, "Typo", "user:1"),
    "hold": wfcore.Hold(False, "user:1"),
    "discard": wfcore.Discard("2.3", "Twice", "user:1"),
}
EFFECTS = {
    "listen": wfcore.Listen("2.3", "paid", "7", _AT, _AT),
    "stop_listening": wfcore.StopListening("2.3"),
    "call": wfcore.CallHandler(*_HEAD, "charge", _DATA, {"outcome": "approve"}),
    "webhook": wfcore.CallWebhook(
        *_HEAD, "PUT", "ERP", "/a", True, (wfcore.Header("A", "b", "KEY"),), "{}", "SIGN", (409,)
    ),
    "email": wfcore.SendMail(
        *_HEAD,
        None,
        ("a@example.org",),
        (),
        (),
        (),
        "Hi",
        "Text",
        None,
        (wfcore.Attachment("a.pdf", "pdf", _DATA),),
    ),
    "start": wfcore.StartWorkflow(*_HEAD, "child", "order:7", _DATA),
    "drop_action": wfcore.DropAction("2.3"),
    "schedule_resume": wfcore.ScheduleResume(_AT),
    "open_human_task": wfcore.OpenHumanTask(
        "2.3",
        "ask",
        "lead",
        "Title",
        "",
        ("yes",),
        (wfcore.Field("n", "decimal", True),),
        _AT,
        "u:2",
        ("u:1",),
    ),
    "assign_human_task": wfcore.AssignHumanTask("2.3", "user:2"),
    "reopen_human_task": wfcore.ReopenHumanTask("2.3", "Too much"),
    "close_human_task": wfcore.CloseHumanTask("2.3"),
    "create_review_entry": wfcore.CreateReviewEntry(
        "2.3", "pay", (1,), _CAUSE, "lead", None, timedelta(days=1), False
    ),
    "update_review_entry": wfcore.UpdateReviewEntry("2.3", "failed", _CAUSE),
    "instance_finished": wfcore.InstanceFinished(wfcore.Status.COMPLETED, _DATA),
}


def test_the_samples_cover_every_kind():
    assert set(map(type, EVENTS.values())) == {*get_args(wfcore.Event), wfcore.GivenBack}
    assert set(map(type, EFFECTS.values())) == set(get_args(wfcore.Effect))


@pytest.mark.parametrize("tag", EVENTS)
def test_an_event_comes_back_exactly(tag):
    text = dump_event(EVENTS[tag]).unwrap().encode().decode()
    loaded = load_event(text).unwrap()
    assert (json.loads(text)[0], loaded, repr(loaded)) == (tag, EVENTS[tag], repr(EVENTS[tag]))


@pytest.mark.parametrize("tag", EFFECTS)
def test_an_effect_comes_back_exactly(tag):
    text = dump_effect(EFFECTS[tag]).encode().decode()
    assert (json.loads(text)[0], repr(load_effect(text).unwrap())) == (tag, repr(EFFECTS[tag]))


def test_an_event_with_data_that_no_step_would_take_is_refused():
    assert "naive datetime" in str(
        dump_event(wfcore.Signal("paid", {"at": _AT.replace(tzinfo=None)})).failure()
    )


@pytest.mark.parametrize(
    "text",
    ["", "{}", "[]", '["other", {}]', '["lost", {"id": "1", "code": "x"}]', '["call", {}]', '["begun", 5]'],
)
def test_other_text_is_no_event_and_no_effect(text):
    assert str(load_event(text).failure()).startswith("not a readable event")
    assert str(load_effect(text).failure()).startswith("not a readable effect")
