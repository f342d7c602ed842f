from pathlib import Path

import pytest

import wfcore
from wfcore.testing import Simulation, run_scenario

HERE = Path(__file__).parent
FLOW = wfcore.parse((HERE / "payment.xml").read_bytes()).unwrap()
PAYMENT = {"requester": "user:ann", "department": "sales", "payee": "Studio Nord", "amount": "4800.00"}


# The workflow alone


def test_either_approver_can_stop_the_payment():
    Simulation(FLOW, PAYMENT).complete("first", "reject", actor="user:bob").expect(
        result="rejected", calls=[]
    )
    approved = Simulation(FLOW, PAYMENT).complete("first", "approve", actor="user:bob")
    approved.complete("second", "reject", actor="user:dora").expect(result="rejected", calls=[])


# A scenario file


def test_a_colleague_takes_over_from_someone_who_is_away():
    run = run_scenario(FLOW, (HERE / "away.toml").read_bytes()).unwrap()
    assert run.passed, str(run)


# The engine


def test_it_takes_two_people_besides_the_requester(simulated_engine):
    engine = simulated_engine(FLOW)
    instance_id = engine.start("payment", PAYMENT)
    [first] = engine.tasks.list(role="sales_lead")
    with pytest.raises(wfcore.Refused, match="user:ann is excluded"):
        engine.tasks.complete(first.id, "approve", actor="user:ann")
    engine.tasks.complete(first.id, "approve", {"comment": "As ordered"}, actor="user:bob")

    [second] = engine.tasks.list(role="finance")
    for actor in ("user:ann", "user:bob"):
        with pytest.raises(wfcore.Refused, match=f"{actor} is excluded"):
            engine.tasks.complete(second.id, "approve", actor=actor)
    engine.tasks.complete(second.id, "approve", actor="user:dora")

    engine.run_due()
    assert [call.path for call in engine.webhooks] == ["/payments"]
    assert 'Completed with approve: {"comment": "As ordered"} (by user:bob)' in engine.timeline(instance_id)
