from decimal import Decimal
from pathlib import Path

import pytest
from order import order as in_python
from shop import Shop

import wfcore
from wfcore.testing import Simulation, fails, run_scenario, succeeds

HERE = Path(__file__).parent
ORDER = {
    "order_id": 7,
    "email": "customer@example.org",
    "articles": [
        {"sku": "lamp", "quantity": 1, "price": "40.00"},
        {"sku": "bulb", "quantity": 3, "price": "2.50"},
    ],
}


@pytest.fixture(params=["Python", "XML"])
def workflow(request):
    return (
        in_python if request.param == "Python" else wfcore.parse((HERE / "order.xml").read_bytes()).unwrap()
    )


# The workflow alone


def test_only_the_article_that_failed_is_dispatched_again(workflow):
    order = Simulation(workflow, ORDER)
    order.script("reserve", succeeds({"total": 47}))
    order.script("dispatch[1]", fails("busy", code="503"), succeeds())
    order.signal("paid").advance("1h")
    order.expect(calls=["0 reserve", "0 send_invoice", "0 dispatch[0]", "0 dispatch[1]", "60 dispatch[1]"])


# A scenario file


def test_an_unpaid_order_lapses(workflow):
    run = run_scenario(workflow, (HERE / "never_paid.toml").read_bytes()).unwrap()
    assert run.passed, str(run)


# The engine with the real handlers


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def engine(simulated_engine, workflow, shop):
    return simulated_engine(workflow, shop.handlers())


def test_a_late_payer_is_reminded_and_gets_each_article_when_it_is_ready(engine):
    order = engine.start("order", ORDER, ref="order:7")
    engine.advance("10d")
    engine.signal(order, "paid")
    engine.advance("2d")
    engine.signal(order, "shipped:bulb", {"tracking": "B-1"})
    engine.advance("18d")
    engine.signal(order, "shipped:lamp", {"tracking": "L-1"})
    engine.run_due()

    assert [mail.subject for mail in engine.mails] == [
        "Your order 7",
        "Reminder: order 7",
        "bulb is on its way",
        "lamp is on its way",
    ]
    assert "47.50 EUR" in engine.mails[0].body
    assert "bulb,3,2.50" in engine.mails[0].attachments["invoice.csv"]
    assert engine.instance(order).status == "completed"
    assert engine.result(order) == ["L-1", "B-1"]


def test_cancelling_refunds_what_has_not_shipped(engine, shop):
    order = engine.start("order", ORDER)
    engine.signal(order, "paid")
    engine.signal(order, "shipped:bulb", {"tracking": "B-1"})
    engine.advance("3d")
    assert 7 in shop.reserved

    engine.cancel(order, "The lamp takes too long", actor="customer:19")
    engine.run_due()

    refund = engine.webhooks[-1]
    assert (refund.path, refund.json) == ("/refunds", {"order": 7, "amount": Decimal("40.00")})
    assert (engine.instance(order).status, shop.reserved) == ("cancelled", {})


def test_cancelling_before_payment_refunds_nothing(engine):
    order = engine.start("order", ORDER)
    engine.advance("1d")
    engine.cancel(order)
    engine.run_due()
    assert (engine.instance(order).status, engine.webhooks) == ("cancelled", [])
