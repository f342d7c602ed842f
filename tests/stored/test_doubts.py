"""An instance of format 1 follows today's rules from the moment that it is opened."""

import pytest

import wfcore
from stored.cases_v1 import V1
from stored.fixtures import records

STORED = {record["case"]: record for record in records(V1.text("doubts.jsonl"))}


def when_due(name):
    definition = wfcore.parse(STORED[name]["source"], stored=True).unwrap()
    state = wfcore.loads(wfcore.dumps(wfcore.loads(STORED[name]["text"]).unwrap())).unwrap()
    return wfcore.step(definition, state, state.resume_at or state.timeout_at)


def kinds(transition, kind):
    return [effect for effect in transition.effects if isinstance(effect, kind)]


@pytest.mark.parametrize("name", ["unanswered", "unanswered, with a check"])
def test_a_retry_that_was_planned_does_not_repeat_what_got_no_answer(name):
    moved = when_due(name)
    assert kinds(moved, wfcore.CallHandler) == []
    assert [entry.cause.unknown for entry in kinds(moved, wfcore.CreateReviewEntry)] == [True]
    assert any(record.message.startswith("Not repeated") for record in moved.history)


@pytest.mark.parametrize("name", ["own error", "idempotent", "refused after a timeout"])
def test_what_is_repeated_keeps_its_key_and_its_last_request(name):
    [repeat] = kinds(when_due(name), wfcore.CallHandler)
    assert [repeat.idempotency_key, repeat.params] == STORED[name]["sent"][-1]


@pytest.mark.parametrize(("name", "output"), [("open approval", "ask_outcome"), ("action out", "pay_result")])
def test_a_timeout_leaves_no_answer_of_the_round_before(name, output):
    assert output in wfcore.loads(STORED[name]["text"]).unwrap().context
    assert output not in when_due(name).state.context
