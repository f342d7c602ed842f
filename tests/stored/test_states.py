"""Texts that `dumps` wrote in each format are read and run to their ends, by the core alone."""

from decimal import Decimal

import pytest

import wfcore
from stored.cases_v1 import RETRY_KEY, V1
from stored.cases_v2 import TOKEN, V2
from stored.fixtures import AMOUNT, at
from stored.in_core import finish, load
from wfcore.codec.states import FORMAT
from wfcore.effects import task_of
from wfcore.hosting import failure_in, masker

ALL = [(each, name) for each in (V1, V2) for name in sorted(each.cases.keys() | each.states.keys())]


@pytest.mark.parametrize(("stored", "name"), ALL, ids=str)
def test_a_state_is_read_and_finished(stored, name):
    definition, state = load(stored, name)
    live = wfcore.live_tasks(definition, state)
    assert (state.version, live) == (definition.version, stored.cases[name].live)
    calls = [task_of(action["task"]) for action in stored.states[name]["actions"] if not action["begun"]]
    state, actions = finish(stored, name)
    stored.check_end(name, state.status, state.context, calls + [action.task for action in actions])


def test_a_request_in_doubt_stays_frozen():
    [pay] = finish(V2, "frozen")[1]
    assert (pay.attempt, pay.idempotency_key) == (2, V2.states["frozen"]["key"])
    assert pay.params == {"amount": AMOUNT, "at": "2030-01-07T00:00:00Z"}


def test_a_check_asks_about_the_request_that_was_sent():
    [look_up] = finish(V2, "verify_again")[1]
    assert look_up.params == {"amount": AMOUNT}


def test_an_undo_keeps_its_request_and_its_queue_key():
    log_out, _ = finish(V2, "cancel_awaits")[1]
    assert (log_out.params, log_out.queue_key) == ({"token": TOKEN}, "shop:1")


def test_heartbeat_details_reach_the_next_attempt():
    [again] = finish(V2, "heartbeat")[1]
    assert again.details == {"rows": 300, "sum": AMOUNT}


def test_a_sensitive_output_stays_masked():
    assert TOKEN not in masker(*load(V2, "sensitive")).text(f"Bad token {TOKEN}")


def test_a_failed_state_keeps_its_failure():
    failure = failure_in(load(V2, "failed")[1])
    assert (failure.code, failure.message) == ("no_stock", "Sold out")


def test_a_retry_keeps_its_time_its_key_and_its_count():
    definition, state = load(V1, "retry")
    for seconds, attempt in ((600, 2), (1200, 3)):
        assert state.resume_at == at(seconds)
        transition = wfcore.step(definition, state, at(seconds))
        [call] = [effect for effect in transition.effects if isinstance(effect, wfcore.CallHandler)]
        assert (call.attempt, call.idempotency_key) == (attempt, RETRY_KEY)
        state = wfcore.step(definition, transition.state, at(seconds), [wfcore.Failed(call.id)]).state
    assert (state.status, state.context["tries"]) == ("completed", 3)


def test_a_begun_action_keeps_its_timeout():
    assert load(V1, "call_begun")[1].timeout_at == at(5 + 3600)


def test_a_finished_state_keeps_its_result():
    assert repr(load(V1, "done")[1].result) == repr(Decimal("12.50"))


def test_a_state_of_a_later_format_is_refused():
    text = V1.states["retry"]["text"].replace('"format":1,', f'"format":{FORMAT + 1},')
    assert f"has format {FORMAT + 1}" in str(wfcore.loads(text).failure())
