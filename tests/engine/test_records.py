"""An instance of the host's own class stands wherever a mapping or a value does."""

import dataclasses
from decimal import Decimal

import attrs
import pydantic
import pytest

from support.engines import call, raising
from support.xml_tasks import simulate
from wfcore.testing import fails, succeeds
from wfcore_adapters import Fail, InvalidInput


class Model(pydantic.BaseModel):
    amount: Decimal


@dataclasses.dataclass
class Data:
    amount: Decimal


@attrs.frozen
class Attrs:
    amount: Decimal


@pytest.fixture(params=[Model, Data, Attrs])
def record(request):
    return request.param(amount=Decimal("1.10"))


STORED = {"amount": Decimal("1.10")}
WAIT = '<task type="wait" id="paid" signal="paid"/>'


def test_start_values_signals_and_variables(make, record):
    engine = make(WAIT)
    whole, nested, bare = engine.start_many("w", [record, {"order": [record]}, None])
    engine.set_variables(bare, record, actor="user:3")
    assert [engine.instance(each).context for each in (whole, nested, bare)] == [
        STORED,
        {"order": [STORED]},
        STORED,
    ]
    engine.signal(signalled := engine.start("w"), "paid", record)
    assert engine.instance(signalled).context["paid_payload"] == STORED
    with pytest.raises(InvalidInput, match="values must be a mapping of names to values, not RootModel"):
        engine.set_variables(bare, pydantic.RootModel([1]), actor="user:3")


def test_form_data(make, record):
    engine = make(
        '<task type="human" id="ask" role="lead"><title>Ask</title><field name="amount" type="decimal"/></task>'
    )
    started = engine.start("w")
    engine.tasks.complete(engine.tasks.list()[0].id, data=record)
    assert engine.instance(started).context["ask_data"] == STORED


def test_corrections_and_confirmations(make, record):
    engine = make("<review/>", call(), work=raising(Fail("no")))
    started = engine.start_many("w", [{"amount": 0}, {}])
    engine.run_due()
    released, confirmed = (engine.instance(each).open_reviews[0] for each in started)
    engine.reviews.release(released, actor="user:3", set=record)
    engine.reviews.confirm(confirmed, "seen", actor="user:3", outputs=record)
    assert [engine.instance(each).context["amount"] for each in started] == [Decimal("1.10")] * 2


def test_simulation(record):
    context = simulate(WAIT, context=record).signal("paid", record).state.context
    assert (context["amount"], context["paid_payload"]) == (Decimal("1.10"), STORED)


def test_simulated_outputs_and_corrections(record):
    simulation = simulate("<review/>", call("a"), call("b"), context={"amount": 0})
    simulation.script("a", fails(), succeeds(record)).script("b", fails()).run()
    assert simulation.release("a", set=record).run().confirm("b", record, note="seen").state.context == STORED
