"""The handlers of `booking.xml`."""

from collections.abc import Callable
from decimal import Decimal
from typing import TypedDict

from wfcore_adapters import Fail

LIMITS = {"workshop": Decimal(5000), "office": Decimal(500)}


class Allowance(TypedDict):
    limit: Decimal


def approval_limit(cost_centre: str) -> Allowance:
    if cost_centre not in LIMITS:
        raise Fail(f"there is no cost centre {cost_centre!r}", code="unknown_cost_centre")
    return {"limit": LIMITS[cost_centre]}


def check_decision(outcome: str, data: dict[str, str | None]) -> None:
    """Runs before the approval closes. If it fails, the task stays open and shows the message."""
    if outcome == "reject" and not data.get("reason"):
        raise Fail("Please say why you reject it.")


HANDLERS: dict[str, Callable[..., object]] = {
    "approval_limit": approval_limit,
    "check_decision": check_decision,
}
