"""For a project's tests that run workflows."""

from django.test import TransactionTestCase

from wfcore.problems import unwrapped
from wfcore_adapters.django.project import project_engine
from wfcore_adapters.errors import StoreError
from wfcore_adapters.stores import TABLES, Delete, Transaction


class WorkflowTestCase(TransactionTestCase):
    """Its commits are real, so `engine.run_due()` sees them. After each test the engine's tables are emptied too."""

    def _fixture_teardown(self) -> None:
        super()._fixture_teardown()
        engine = project_engine()
        unwrapped(engine.store.transact(_empty), lambda failure: StoreError(failure.message))
        engine.forget_store()


def _empty(transaction: Transaction) -> None:
    for table in TABLES:
        keys = [tuple(getattr(row, column) for column in table.key) for row in transaction.find(table)]
        transaction.write([Delete(table, table.key, keys)])
