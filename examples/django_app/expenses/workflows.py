from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from uuid import UUID

from django.db import close_old_connections, connection

from expenses.models import Expense
from wfcore_adapters import Engine


def record_decision(expense_id: UUID, decision: str) -> None:
    Expense.objects.filter(id=expense_id).update(decision=decision)


@contextmanager
def like_a_request() -> Iterator[None]:
    """Handlers run on the worker's threads, where Django cleans up no connection by itself."""
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


@cache
def engine() -> Engine:
    """Made on first use, because a test run changes the database's name after the modules are imported."""
    return Engine(
        f"sqlite:///{connection.settings_dict['NAME']}",
        workflows=Path(__file__).with_name("expense.xml"),
        handlers={"record_decision": record_decision},
        around_handler=like_a_request,
    )
