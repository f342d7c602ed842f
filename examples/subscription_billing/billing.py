"""The handler of `subscription.xml`. A real one would call the payment provider."""

from dataclasses import dataclass
from decimal import Decimal

from wfcore_adapters import Fail, Step

PRICES = {"basic": Decimal("9.00"), "team": Decimal("29.00")}


@dataclass
class Invoice:
    payment_id: str
    amount: Decimal


class Provider:
    def __init__(self) -> None:
        self.invoices: list[Invoice] = []

    def request_payment(self, step: Step, plan: str) -> Invoice:
        if plan not in PRICES:
            raise Fail(f"there is no plan {plan!r}", code="unknown_plan")
        self.invoices.append(Invoice(f"pay_{step.idempotency_key}", PRICES[plan]))
        return self.invoices[-1]
