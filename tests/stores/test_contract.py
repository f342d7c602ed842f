from contextlib import closing

import psycopg
import pytest

from wfcore_adapters.stores import DbApiStore, Dialect, MemoryStore, kinds
from wfcore_adapters.testing.contract import EngineContract


class TestMemory(EngineContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class TestSql(EngineContract):
    """Runs on SQLite and on PostgreSQL."""


class PlainStore(DbApiStore):
    """With the dialect's defaults, most of which the MariaDB example replaces."""

    def __init__(self, url):
        self.url, _, self.name = url.rpartition("schema=")
        super().__init__(Dialect("%s", prefix=f"{self.name}."))

    def connect(self):
        connection = psycopg.connect(self.url[:-1])
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {self.name}")
        return connection

    def schema(self, table):
        types = {
            name: "bigint" if kind.integer else 'text COLLATE "C"' for name, kind in kinds(table).items()
        }
        columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
        yield f"CREATE TABLE {self.name}.{table.name} ({columns}, PRIMARY KEY ({', '.join(table.key)}))"

    def is_transient(self, error):
        return isinstance(error, psycopg.OperationalError)


class TestDbApi(EngineContract):
    @pytest.fixture
    def store(self, postgres_url):
        with closing(PlainStore(postgres_url)) as store:
            store.transact(lambda transaction: None).unwrap()
            yield store
