"""A host application's transaction, with each library on each database."""

import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest
import sqlalchemy
from django.apps import apps
from django.conf import UserSettingsHolder, global_settings, settings
from django.db import transaction
from django.db.utils import ConnectionHandler
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.orm import Session


class Host:
    """Each transaction also writes a row of the host's own, before and after the engine's command."""

    def __init__(self, connection, execute, begin):
        self.connection = connection
        self.execute = execute
        self.begin = begin
        with begin():
            execute("CREATE TEMPORARY TABLE own_rows (n integer)")

    @contextmanager
    def commits(self):
        before = self._own_rows()
        with self.begin():
            self._write()
            yield self.connection
            self._write()
        assert self._own_rows() == before + 2

    @contextmanager
    def rolls_back(self):
        before = self._own_rows()
        try:
            with self.begin():
                self._write()
                yield self.connection
                raise _ChangedItsMind
        except _ChangedItsMind:
            assert self._own_rows() == before

    def _write(self):
        self.execute("INSERT INTO own_rows VALUES (1)")

    def _own_rows(self):
        with self.begin():
            return self.execute("SELECT count(*) FROM own_rows").fetchone()[0]


class _ChangedItsMind(Exception):
    pass


@contextmanager
def _driver(on_sqlite, address, _monkeypatch):
    with closing((sqlite3 if on_sqlite else psycopg).connect(address)) as connection:
        yield Host(
            connection, connection.execute, (lambda: connection) if on_sqlite else connection.transaction
        )


@contextmanager
def _sqlalchemy(on_sqlite, address, _monkeypatch):
    url, driver = ("sqlite://", sqlite3) if on_sqlite else ("postgresql+psycopg://", psycopg)
    engine = sqlalchemy.create_engine(
        url, creator=lambda: driver.connect(address), poolclass=sqlalchemy.StaticPool
    )
    with Session(engine) as session:
        yield Host(session, lambda sql: session.execute(sqlalchemy.text(sql)), session.begin)
    engine.dispose()


@contextmanager
def _django(on_sqlite, address, monkeypatch):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": address}
    if not on_sqlite:
        options = conninfo_to_dict(address)
        database = {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": options.pop("dbname"),
            "OPTIONS": options,
        }
    monkeypatch.setattr(transaction, "connections", ConnectionHandler({"default": database}))

    monkeypatch.setattr(apps, "ready", True)

    def execute(sql):
        cursor = connection.cursor()
        cursor.execute(sql)
        return cursor

    # `configure` works only once in a process, which other tests share.
    before, settings._wrapped = settings._wrapped, UserSettingsHolder(global_settings)
    try:
        with closing(transaction.get_connection()) as connection:
            yield Host(connection, execute, transaction.atomic)
    finally:
        settings._wrapped = before


@pytest.fixture(params=[_driver, _sqlalchemy, _django], ids=lambda library: library.__name__[1:])
def host(request, db_url, monkeypatch):
    on_sqlite = db_url.startswith("sqlite")
    address = (
        db_url.removeprefix("sqlite:///") if on_sqlite else request.getfixturevalue("postgres_server").url
    )
    with request.param(on_sqlite, address, monkeypatch) as host:
        yield host
