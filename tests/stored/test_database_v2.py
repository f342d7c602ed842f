"""What format 2 adds to a database is found, read and acted on."""

import pytest

from stored.cases_v2 import TOKEN, V2
from stored.fixtures import AMOUNT, at
from stored.in_engine import check_fields, find, finish
from wfcore.problems import Refused, WfcoreError
from wfcore_adapters.errors import InstanceFailed, StoreError
from wfcore_adapters.performers.handler_api import Fail


@pytest.fixture
def stored():
    return V2


def test_actions_go_out_as_they_were_asked_for(engine, calls):
    finish(engine, V2)
    first = {name: calls[find(engine, name).id][0] for name, case in V2.cases.items() if case.calls}
    step, params = first["frozen"]
    assert (step.attempt, step.idempotency_key) == (2, V2.states["frozen"]["key"])
    assert params == {"amount": AMOUNT, "at": "2030-01-07T00:00:00Z"}
    assert first["passed_on"][1]["amount"] == list(range(200))
    assert first["verify"][1] == first["verify_again"][1] == {"amount": AMOUNT}
    assert first["sensitive"][1] == first["cancel_awaits"][1] == first["cancel_undoes"][1] == {"token": TOKEN}
    assert first["cursor"][1] == {"after": 7}
    assert first["heartbeat"][0].details == {"rows": 300, "sum": AMOUNT}
    assert [params["parcel"] for _, params in calls[find(engine, "python").id]] == ["b", "c", "c"]
    assert engine.result(find(engine, "python").id) == 82


def test_instances_are_read(engine):
    instances = engine.instances(limit=None)
    assert {each.ref for each in instances if each.held} == {"case:held", "case:held_action"}
    cancelling = {f"case:{name}" for name, case in V2.cases.items() if case.status == "cancelled"}
    assert {each.ref for each in instances if each.cancelling} == cancelling
    assert find(engine, "heartbeat").progress == {"load": {"rows": 300, "sum": AMOUNT}}
    assert find(engine, "child").parent == find(engine, "parent").id
    assert find(engine, "parent").resume_at == at(14 * 86400)
    assert find(engine, "reminders").resume_at == at(5 + 1800)
    assert find(engine, "python").context["_weigh"] == 5
    check_fields(
        engine.reviews.get(find(engine, "held_action").open_reviews[0]), code="restored", unknown=True
    )
    with pytest.raises(InstanceFailed) as failed:
        engine.result(find(engine, "failed").id)
    check_fields(failed.value, code="no_stock", reason="Sold out")


@pytest.mark.parametrize("name", ["sensitive", "cancel_awaits", "cancel_undoes"])
def test_a_sensitive_output_stays_masked(engine, name):
    """In the last two it has left the context, and only an undo still holds it."""

    def refuse(token):
        raise Fail(f"Bad token {token}")

    engine.handler("work")(refuse)
    engine.handler("absent")(refuse)
    engine.signal(find(engine, "sensitive").id, "go")
    engine.advance("1m")
    instance = find(engine, name)
    shown = repr([instance.masked_context, engine.history(instance.id), engine.reviews.list()])
    assert engine.reviews.get(instance.open_reviews[0]).error.startswith("Bad token")
    assert TOKEN not in shown


def test_messages_keep_their_fates(engine):
    [expired] = engine.expired_messages()
    check_fields(expired, name="paid", key="expired", id="bank-3", actor="bank", expired_at=at(2))
    engine.publish("paid", "taken", "repeat", id="bank-2")
    engine.run_due()
    assert find(engine, "taken").tasks == {"two": "waiting"}


def test_a_task_keeps_its_assignee_and_its_exclusions(engine):
    [task] = engine.tasks.list(assignee="user:3")
    check_fields(task, ref="case:assigned", role="lead_de")
    with pytest.raises(Refused, match="user:3"):
        engine.tasks.complete(task.id, "reject", actor="user:7")
    with pytest.raises(WfcoreError, match="limit"):
        engine.tasks.complete(task.id, "approve", actor="user:3")
    engine.tasks.give_back(task.id, actor="user:3")
    with pytest.raises(Refused, match="exclude"):
        engine.tasks.claim(task.id, actor="user:2")


def test_a_task_whose_answer_is_being_checked_takes_no_other(engine):
    [task] = engine.tasks.list(assignee="user:5")
    with pytest.raises(Refused, match="being"):
        engine.tasks.complete(task.id, "approve", actor="user:5")


def test_the_stored_wake_reaches_its_parent(engine):
    engine.run_due()
    assert [find(engine, name).status for name in ("unwoken_parent", "parent")] == ["completed", "active"]


def test_a_cancelled_parent_cancels_its_stored_child(engine):
    engine.cancel(find(engine, "parent").id)
    engine.signal(find(engine, "child").id, "back")
    engine.run_due()
    assert find(engine, "parent").status == find(engine, "child").status == "cancelled"


def test_each_key_keeps_its_pause_and_its_rate(engine):
    def waiting():
        return {each.key: each.paused for each in engine.queues.keys("erp") if each.waiting}

    assert waiting() == {"acme": True, "globex": False, "initech": False}
    engine.advance(589)
    assert waiting() == {"acme": True, "globex": False}
    engine.advance(1)
    assert waiting() == {"acme": True}


def test_a_large_state_is_held_to_its_checksum(database, engine):
    [(instance_id,)] = database.run("SELECT DISTINCT instance_id FROM @parts")
    database.run("UPDATE @parts SET body = replace(body, 'xxxx', 'xxxy')")
    with pytest.raises(StoreError, match="parts do not belong to its head"):
        engine.signal(instance_id, "go")
