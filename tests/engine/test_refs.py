"""A `ref` in place of an instance's id."""

import pytest

from support.xml_tasks import task, wait, workflow
from wfcore import Refused
from wfcore_adapters import Engine

ORDER = workflow(task("human", "look"), wait("payment", signal="paid"), id="order")
REFUND = workflow(wait("payment", signal="paid"), id="refund")


@pytest.fixture
def engine(db_url):
    with Engine(db_url, workflows=[ORDER, REFUND]) as engine:
        yield engine


def test_it_names_the_unfinished_instance(engine):
    order, refund = engine.start("order", ref="order:7"), engine.start("refund", ref="order:7")
    engine.cancel(refund)
    engine.set_variables("order:7", {"note": "x"}, actor="user:1")
    assert engine.instance("order:7").id == order
    assert engine.history("order:7") == engine.history(order)
    assert [each.instance_id for each in engine.tasks.list(instance_id="order:7")] == [order]
    engine.deploy(ORDER + "<!-- -->")
    assert [each.instance_id for each in engine.migrate("order:7")] == [order]
    engine.cancel("order:7")
    assert engine.instance(order).status == "cancelled"


def test_one_that_names_several_is_refused(engine):
    order, refund = engine.start("order", ref="order:7"), engine.start("refund", ref="order:7")
    with pytest.raises(Refused, match="names several unfinished instances") as refusal:
        engine.signal("order:7", "paid")
    assert order in str(refusal.value)
    assert engine.instance(refund).status == "active"


def test_after_the_end_it_names_the_newest(engine):
    first = engine.start("refund", ref="order:7")
    for _ in range(2):
        engine.signal("order:7", "paid", id="payment:1")
    with pytest.raises(Refused, match="finished"):
        engine.signal("order:7", "paid")
    again = engine.start_at("order:7", "payment", actor="user:1")
    engine.signal("order:7", "paid", id="payment:1")
    assert engine.instance(again).status == "active"
    assert (engine.instance("order:7").id, engine.instance(first).status) == (again, "completed")
