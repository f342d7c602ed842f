from pathlib import Path

import pytest
from billing import Provider

CUSTOMER = {"email": "customer@example.org", "plan": "basic", "start": "2030-01-31T10:00:00+01:00"}


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
def engine(simulated_engine, provider):
    workflow = Path(__file__).with_name("subscription.xml")
    return simulated_engine(workflow, {"request_payment": provider.request_payment})


def pay_for(engine, provider, days):
    """The provider's webhook knows only its own id, and may come twice."""
    for _ in range(days):
        engine.advance("1d")
        for invoice in provider.invoices[-1:]:
            engine.publish("paid", invoice.payment_id, id=invoice.payment_id, keep="40d")


def test_it_bills_on_the_last_day_of_short_months_for_years(engine, provider):
    engine.start("subscription", CUSTOMER, ref="customer:7")
    pay_for(engine, provider, days=3 * 365)

    history = engine.history("customer:7")
    days = [
        str(each.at.date()) for each in history if each.kind == "started" and each.task.startswith("bill")
    ]
    assert (len(days), days[:3], days[25]) == (36, ["2030-01-31", "2030-02-28", "2030-03-31"], "2032-02-29")
    assert (engine.mails, engine.expired_messages()) == ([], [])


def test_a_new_plan_counts_from_the_next_bill(engine, provider):
    engine.start("subscription", CUSTOMER, ref="customer:7")
    pay_for(engine, provider, days=30)
    engine.signal("customer:7", "plan", "team")
    pay_for(engine, provider, days=30)

    assert [each.amount for each in provider.invoices] == [9, 29]


def test_reminders_come_on_business_days_and_then_it_lapses(engine):
    subscription = engine.start("subscription", CUSTOMER | {"holidays": ["2030-02-04"]})
    engine.advance("P2M")

    # The bill is from a Thursday, and the Monday after it is a holiday. 08:00 UTC is 09:00 in Berlin.
    assert [f"{mail.at:%a %d %H:%M}" for mail in engine.mails] == ["Wed 06 08:00", "Wed 13 08:00"]
    assert engine.instance(subscription).result == "unpaid"
