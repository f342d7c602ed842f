"""The examples pass the checker without a warning, and it finds every slip in one of their names."""

import re
import runpy
from pathlib import Path

import pytest

from wfcore_adapters import ConfigurationError
from wfcore_adapters.testing import SimulatedEngine

HERE = Path(__file__).parent
WORKFLOWS = sorted(HERE.rglob("*.xml"))
EXPRESSION = re.compile(r'\{\{(.*?)\}\}|\b(?:test|when|items|collect|until)="([^"]*)"')
# The keys of an HTTP reply have no type.
NAME = re.compile(r"(?<!_response\.)\b(?!is\b|defined\b|default\b)[a-z_]+\b")


def settle(refund_id: int, decision: str) -> None:
    """As in the Flask app, which cannot be loaded without its settings."""


def handlers_of(workflow):
    match workflow.parent.name:
        case "shop_order":
            return runpy.run_path(HERE / "shop_order/shop.py")["Shop"]().handlers()
        case "booking_approval":
            return runpy.run_path(HERE / "booking_approval/bookings.py")["HANDLERS"]
        case "subscription_billing":
            provider = runpy.run_path(HERE / "subscription_billing/billing.py")["Provider"]()
            return {"request_payment": provider.request_payment}
        case "material_requests":
            return runpy.run_path(HERE / "material_requests/materials.py")["Requests"]({}).handlers()
        case "flask_app":
            return {"settle": settle}
    return {}


def slips_in(source):
    for expression in EXPRESSION.finditer(source):
        for name in NAME.finditer(source, *expression.span(expression.lastindex)):
            word, at = name[0], len(name[0]) // 2
            swapped, changed = word[1:2] + word[0] + word[2:], word[:at] + "x" + word[at + 1 :]
            for slip in {word[:-1], word + word[-1], word[:at] + word[at + 1 :], swapped, changed} - {
                word,
                "",
            }:
                yield slip, source[: name.start()] + slip + source[name.end() :]


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda each: each.name)
def test_every_slip_is_found(workflow):
    source = workflow.read_text(encoding="utf-8")
    engine, slips = SimulatedEngine(source, handlers_of(workflow)), list(slips_in(source))
    assert engine.warnings() == []
    assert len(slips) >= 10
    for slip, misspelt in slips:
        with pytest.raises(ConfigurationError, match=rf"\b{slip}\b"):
            engine.validate(misspelt)
