import sqlite3
from collections import defaultdict
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from stored.cases_v1 import V1
from stored.cases_v2 import V2
from stored.fixtures import OPENED, result_of
from wfcore_adapters.performers.handler_api import Step
from wfcore_adapters.testing import SimulatedEngine

SETTINGS = {"ERP_URL": "https://erp.example.org", "ERP_AUTH": "t0ken", "ERP_KEY": "whsec_c2lnbmluZy1rZXk="}


class Database:
    """Plain SQL on a store's tables, which relies on none of the store's code."""

    def __init__(self, url, connection, kind):
        self.url, self.connection, self.kind = url, connection, kind
        self.prefix, self.mark = ("wfcore_", "?") if kind == "sqlite" else ("", "%s")

    def run(self, statement, *values):
        """`@` stands before a table's name, and `?` for a value."""
        cursor = self.connection.execute(statement.replace("@", self.prefix).replace("?", self.mark), values)
        return cursor.fetchall() if cursor.description else None

    def load(self, stored):
        self.run("BEGIN")
        for statement in stored.schema(self.kind):
            self.connection.execute(statement)
        for table, row in stored.rows():
            marks = ", ".join("?" * len(row))
            self.run(f"INSERT INTO @{table} ({', '.join(row)}) VALUES ({marks})", *row.values())
        self.run("COMMIT")

    def layout(self):
        """The tables' columns, and their indexes."""
        if self.kind == "sqlite":
            return self.run("SELECT name, sql FROM sqlite_master ORDER BY name")
        return self.run(
            "SELECT table_name, concat_ws(' ', column_name, data_type, is_nullable, collation_name)"
            " FROM information_schema.columns WHERE table_schema = current_schema() UNION ALL"
            " SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = current_schema() ORDER BY 1, 2"
        )

    def tables(self):
        if self.kind == "sqlite":
            found = self.run("SELECT name FROM sqlite_master WHERE type = 'table'")
        else:
            found = self.run("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return [name for (name,) in found]

    def contents(self):
        return {table: sorted(self.run(f"SELECT * FROM {table}"), key=repr) for table in self.tables()}


@pytest.fixture(params=[V1, V2], ids=str)
def stored(request):
    return request.param


@pytest.fixture
def database(stored, db_url, request):
    """The stored database, which no engine has opened yet."""
    if db_url.startswith("sqlite"):
        kind, connection = "sqlite", sqlite3.connect(db_url.removeprefix("sqlite:///"), isolation_level=None)
    else:
        import psycopg

        [schema] = parse_qs(urlsplit(db_url).query)["schema"]
        server = request.getfixturevalue("postgres_server")
        kind, connection = "postgres", psycopg.connect(server.url, autocommit=True)
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path TO {schema}")
    with closing(connection):
        database = Database(db_url, connection, kind)
        database.load(stored)
        yield database


@pytest.fixture
def calls():
    """By instance, each call's `Step` and parameters."""
    return defaultdict(list)


@pytest.fixture
def engine(database, calls):
    def work(step: Step, **params):
        calls[step.instance_id].append((step, params))
        if step.task == "post":
            step.connection.execute("SELECT 1")  # Only a transactional call has one.
        return result_of(step.task)

    handlers = dict.fromkeys(("work", "held", "absent", "weigh", "rate"), work)
    handlers["bill"] = lambda amount: f"Due: {amount}"
    with SimulatedEngine(handlers=handlers, store=database.url, start=OPENED, settings=SETTINGS) as engine:
        yield engine
