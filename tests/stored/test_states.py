"""Texts that `dumps` wrote in format 1 are read and run to their ends, by the core alone."""

from decimal import Decimal

import pytest

import wfcore
from stored.cases import CASES, CORRECTION, FLOWS, OPENED, RETRY_KEY, V1, at, check_end, outputs_of, records
from wfcore.codec.states import FORMAT

STORED = {record["case"]: record for record in records((V1 / "states.jsonl").read_text(encoding="utf-8"))}


def load(name):
    stored = STORED[name]
    return wfcore.parse(FLOWS[stored["workflow"]].encode()).unwrap(), wfcore.loads(stored["text"]).unwrap()


def first_events(name):
    stored = STORED[name]
    for action in stored["actions"]:
        if action["begun"]:
            yield wfcore.Lost(action["id"], "worker_lost")
        else:
            yield wfcore.Succeeded(action["id"], outputs_of(action["task"]))
    for entry in stored["entries"]:
        correction = CORRECTION if name == "many" else {}
        yield wfcore.Confirm(entry, note="Seen") if name == "unknown" else wfcore.Release(entry, correction)
    if name == "human":
        yield wfcore.Complete(stored["human_tasks"][0], "approve", {"limit": "2.20"})
    for signal in CASES[name].signals:
        yield wfcore.Signal(*signal)


@pytest.mark.parametrize("name", sorted(CASES.keys() | STORED.keys()))
def test_a_state_is_read_and_finished(name):
    definition, state = load(name)
    assert (state.version, wfcore.live_tasks(definition, state)) == (definition.version, CASES[name].live)
    calls = [action["task"] for action in STORED[name]["actions"] if not action["begun"]]
    now, events = OPENED, list(first_events(name))
    while not state.status.finished:
        now = now if events else max(now, state.resume_at)
        transition = wfcore.step(definition, state, now, events)
        assert not transition.refused
        state, events = transition.state, []
        for effect in transition.effects:
            if isinstance(effect, wfcore.Action):
                calls.append(effect.label)
                events.append(wfcore.Succeeded(effect.id, outputs_of(effect.task)))
            elif isinstance(effect, wfcore.CreateReviewEntry):
                assert effect.cause.code == "worker_lost"
                events.append(wfcore.Confirm(effect.id, note="Seen"))
    check_end(name, state.status, state.context, calls)


def test_a_retry_keeps_its_time_its_key_and_its_count():
    definition, state = load("retry")
    for seconds, attempt in ((600, 2), (1200, 3)):
        assert state.resume_at == at(seconds)
        transition = wfcore.step(definition, state, at(seconds))
        [call] = [effect for effect in transition.effects if isinstance(effect, wfcore.CallHandler)]
        assert (call.attempt, call.idempotency_key) == (attempt, RETRY_KEY)
        state = wfcore.step(definition, transition.state, at(seconds), [wfcore.Failed(call.id)]).state
    assert (state.status, state.context["tries"]) == ("completed", 3)


def test_a_begun_action_keeps_its_timeout():
    assert load("call_begun")[1].timeout_at == at(5 + 3600)


def test_a_finished_state_keeps_its_result():
    assert repr(load("done")[1].result) == repr(Decimal("12.50"))


def test_a_state_of_a_later_format_is_refused():
    text = STORED["retry"]["text"].replace('"format":1,', f'"format":{FORMAT + 1},')
    assert f"has format {FORMAT + 1}" in str(wfcore.loads(text).failure())
