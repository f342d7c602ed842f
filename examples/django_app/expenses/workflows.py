from decimal import Decimal
from uuid import UUID

from expenses.models import Expense
from wfcore_adapters import flow


@flow.step(transactional=True)  # Its write commits with the step's success, so it happens exactly once.
def record(expense_id: UUID, decision: str) -> None:
    Expense.objects.filter(id=expense_id).update(decision=decision)


@flow.workflow(title="Expense claim", owner="lead")
def decide_expense(expense_id: UUID, amount: Decimal) -> None:
    @flow.on_cancel
    def withdraw() -> None:
        record(expense_id, "cancelled")

    answer = flow.ask(f"Pay back {amount} EUR?", role="lead", outcomes=["approve", "reject"])
    record(expense_id, answer.outcome)
