import gzip
import sqlite3
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from stored.cases import V1, records


class Database:
    """Plain SQL on a store's tables, which relies on none of the store's code."""

    def __init__(self, url, connection, kind):
        self.url, self.connection, self.kind = url, connection, kind
        self.prefix, self.mark = ("wfcore_", "?") if kind == "sqlite" else ("", "%s")

    def run(self, statement, *values):
        """`@` stands before a table's name, and `?` for a value."""
        cursor = self.connection.execute(statement.replace("@", self.prefix).replace("?", self.mark), values)
        return cursor.fetchall() if cursor.description else None

    def load_version_1(self):
        self.run("BEGIN")
        for statement in (V1 / f"schema.{self.kind}.sql").read_text(encoding="utf-8").split(";\n")[:-1]:
            self.connection.execute(statement)
        rows = (V1 / "rows.jsonl").read_bytes() + gzip.decompress((V1 / "long_row.jsonl.gz").read_bytes())
        for table, row in records(rows):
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


@pytest.fixture
def database(db_url, request):
    """The database of version 1, which no engine has opened yet."""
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
        database.load_version_1()
        yield database
