import pytest

from wfcore_adapters.stores import MemoryStore
from wfcore_adapters.stores.contract import StoreContract


class TestMemory(StoreContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class TestSql(StoreContract):
    """Runs on SQLite and on PostgreSQL."""
