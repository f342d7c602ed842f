import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from support.postgres import with_options
from support.stores import insert, names, read_names
from wfcore_adapters.stores import open_store
from wfcore_adapters.stores.tables import QUEUES

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("db_url", ["postgres"], indirect=True)


@pytest.fixture
def address(db_url, request):
    """The store's database, as its driver takes it."""
    if db_url.startswith("sqlite"):
        return db_url.removeprefix("sqlite:///")
    return request.getfixturevalue("postgres_server").url


@pytest.fixture
def connect(db_url, address):
    driver = sqlite3 if db_url.startswith("sqlite") else psycopg
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(driver.connect(address, **options)))


@pytest.fixture(params=["driver", "Connection", "Session", "scoped_session"])
def host(request, db_url, connect):
    if request.param == "driver":
        yield connect()
        return
    url = db_url if db_url.startswith("sqlite") else "postgresql+psycopg://"
    engine = sqlalchemy.create_engine(url, creator=connect)
    make = {"Connection": engine.connect, "Session": lambda: Session(engine)}
    with closing(make.get(request.param, lambda: scoped_session(sessionmaker(engine)))()) as host:
        yield host
    engine.dispose()


def test_the_host_decides_between_commit_and_rollback(store, host):
    store.transact(insert("gone"), connection=host).unwrap()
    assert (names(store, connection=host), names(store)) == (["gone"], [])
    host.rollback()
    store.transact(insert("kept", "too"), connection=host).unwrap()
    assert names(store) == []
    host.commit()
    assert names(store) == ["kept", "too"]


def test_a_failure_undoes_only_its_own_call(store, host):
    def interrupted(transaction):
        insert("interrupted")(transaction)
        read_names(transaction)
        raise KeyError

    for name in ("a", "b"):
        with pytest.raises(KeyError):
            store.transact(interrupted, connection=host)
        store.transact(insert(name), connection=host).unwrap()
        store.transact(insert("refused", name), connection=host).failure()
    host.commit()
    assert names(store) == ["a", "b"]


def test_django(db_url, address, store):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": address}
    if not db_url.startswith("sqlite"):
        options = conninfo_to_dict(address)
        database = {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": options.pop("dbname"),
            "OPTIONS": options,
        }
    script = f"""
from django.conf import settings
settings.configure(DATABASES={{"default": {database!r}}})
from django.db import connection, transaction
from support.stores import insert, names
from wfcore_adapters.stores import open_store
store = open_store({db_url!r})
with transaction.atomic():
    store.transact(insert("gone"), connection=connection).unwrap()
    assert names(store, connection=connection) == ["gone"]
    transaction.set_rollback(True)
    assert "error occurred" in store.transact(insert("broken"), connection=connection).failure().message
with transaction.atomic():
    store.transact(insert("kept"), connection=connection).unwrap()
    with transaction.atomic():
        store.transact(insert("inner"), connection=connection).unwrap()
        transaction.set_rollback(True)
store.transact(insert("autocommit"), connection=connection).unwrap()
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=True)
    assert names(store) == ["autocommit", "kept"]


def test_a_closed_or_foreign_connection_is_refused(store, connect):
    closed = connect()
    closed.close()
    assert "closed" in store.transact(insert("a"), connection=closed).failure().message
    assert "not builtins.str" in store.transact(insert("a"), connection="default").failure().message


def test_a_connection_of_the_other_kind_is_refused(sqlite_url, postgres_url, postgres_server):
    with closing(sqlite3.connect(":memory:")) as lite, psycopg.connect(postgres_server.url) as postgres:
        for url, host, wanted in [(sqlite_url, postgres, "a sqlite3"), (postgres_url, lite, "a psycopg")]:
            assert wanted in open_store(url).transact(insert("a"), connection=host).failure().message


@on_sqlite
def test_a_connection_to_another_file_is_refused(store, tmp_path):
    names(store)
    for path in (tmp_path / "other.db", ":memory:"):
        with closing(sqlite3.connect(path)) as host:
            assert "another database" in store.transact(insert("a"), connection=host).failure().message
            assert host.execute("SELECT * FROM sqlite_master").fetchall() == []


@on_postgres
def test_a_connection_to_another_database_is_refused(store, address):
    with psycopg.connect(with_options(address, dbname="template1")) as host:
        assert "another database" in store.transact(insert("a"), connection=host).failure().message


@on_sqlite
@pytest.mark.parametrize("first_use", [insert("gone"), read_names])
def test_first_use_while_the_host_holds_the_write_lock(store, connect, first_use):
    host = connect()
    host.execute("CREATE TABLE orders (id)")
    host.execute("INSERT INTO orders VALUES (1)")
    store.transact(first_use, write=first_use is not read_names, connection=host).unwrap()
    host.rollback()
    host.execute("INSERT INTO orders VALUES (2)")
    store.transact(insert("kept"), connection=host).unwrap()
    host.commit()
    assert (names(store), host.execute("SELECT * FROM orders").fetchall()) == (["kept"], [(2,)])


@on_sqlite
def test_the_settings_of_a_sqlite_host_neither_matter_nor_change(store, connect):
    host = connect(timeout=7)
    host.row_factory, host.text_factory = lambda _, row: {"cell": row[0]}, bytes
    store.transact(insert("é"), connection=host).unwrap()
    assert names(store, connection=host) == ["é"]
    assert host.execute("SELECT 'a'").fetchone() == {"cell": b"a"}
    assert host.execute("PRAGMA busy_timeout").fetchone() == {"cell": 7000}


@on_sqlite
def test_a_sqlite_host_whose_snapshot_is_stale_is_told_so(store, connect):
    names(store)
    host = connect()
    host.execute("BEGIN")
    names(store, connection=host)
    store.transact(insert("a")).unwrap()
    failure = store.transact(insert("b"), connection=host).failure()
    assert "BEGIN IMMEDIATE" in failure.message
    assert host.in_transaction


@on_sqlite
def test_a_deferred_sqlite_transaction_waits_for_the_writer_before_it(store, connect):
    names(store)
    host, writer = connect(), connect(check_same_thread=False)
    writer.execute("INSERT INTO wfcore_queues VALUES ('first', '')")
    host.execute("BEGIN")
    commit = threading.Timer(0.05, writer.commit)
    commit.start()
    assert store.transact(read_names, connection=host).unwrap() == ["first"]
    commit.join()


@on_postgres
def test_the_settings_of_a_psycopg_host_neither_matter_nor_change(store, connect):
    host = connect(row_factory=dict_row, cursor_factory=psycopg.ClientCursor)
    host.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
    host.adapters.register_loader("int8", psycopg.types.string.TextLoader)
    store.transact(insert("a"), connection=host).unwrap()
    assert store.transact(lambda t: t.count(QUEUES), connection=host).unwrap() == {(): 1}
    assert host.execute("SHOW transaction_isolation").fetchone() == {"transaction_isolation": "serializable"}
    assert host.execute("SELECT name FROM pg_prepared_statements").fetchall() == []


@on_postgres
def test_a_failed_transaction_stays_failed(store, connect):
    host = connect()
    with pytest.raises(psycopg.DataError):
        host.execute("SELECT 1 / 0")
    assert "aborted" in store.transact(insert("a"), connection=host).failure().message
    host.rollback()
    assert host.execute("SELECT 1").fetchone() == (1,)
