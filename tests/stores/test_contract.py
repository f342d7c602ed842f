import pytest

from wfcore_adapters.stores import MemoryStore
from wfcore_adapters.testing.contract import EngineContract


class TestMemory(EngineContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class TestSql(EngineContract):
    """Runs on SQLite and on PostgreSQL."""
