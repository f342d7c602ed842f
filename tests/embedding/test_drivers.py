"""What differs between the drivers of a plain host: their errors, and how values reach PostgreSQL."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

import asyncpg
import django.db
import psycopg
import psycopg2
import pytest
import sqlalchemy
from psycopg2.extras import RealDictCursor
from sqlalchemy.orm import Session

from wfcore_adapters import Engine, StoreError
from wfcore_adapters.engine.bridge import join
from wfcore_adapters.stores import contract, open_store

FLOW = '<workflow id="order"><task type="wait" id="payment" signal="paid"/></workflow>'
SERIALIZABLE = "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"


def test_a_serialization_failure_is_the_error_of_the_hosts_library(host, db_url):
    on_sqlite = db_url.startswith("sqlite")
    if isinstance(host.connection, Session):
        known, original = sqlalchemy.exc.OperationalError, lambda error: error.orig
    elif hasattr(host.connection, "in_atomic_block"):
        known, original = django.db.OperationalError, lambda error: error.__cause__
    else:
        known = sqlite3.OperationalError if on_sqlite else psycopg.errors.SerializationFailure
        original = lambda error: error  # noqa: E731

    def conflicting():
        with host.begin():
            if not on_sqlite:
                host.execute(SERIALIZABLE)
            elif known is not django.db.OperationalError:
                host.execute("BEGIN")
            engine.instance(order, connection=host.connection)
            engine.signal(order, "noted")
            engine.signal(order, "paid", connection=host.connection)

    with Engine(db_url, workflows=FLOW) as engine:
        order = engine.start("order")
        with pytest.raises(known, match=r"database is locked|could not serialize") as raised:
            conflicting()
        with host.commits() as connection:
            engine.signal(order, "paid", connection=connection)
        assert engine.instance(order).status == "completed"
    error = original(raised.value)
    assert error.sqlite_errorname == "SQLITE_BUSY_SNAPSHOT" if on_sqlite else error.sqlstate == "40001"
    assert isinstance(raised.value, StoreError)


@pytest.fixture(params=["psycopg2", "sqlalchemy"])
def older_host(request, postgres_url, postgres_server):
    """A connection on psycopg2, and how to run a statement there. It closes before the schema is dropped."""
    if request.param == "psycopg2":
        with closing(psycopg2.connect(postgres_server.url, cursor_factory=RealDictCursor)) as connection:
            yield connection, connection.cursor().execute
        return
    connect = partial(psycopg2.connect, postgres_server.url)
    database = sqlalchemy.create_engine("postgresql+psycopg2://", creator=connect)
    with Session(database) as session:
        yield session, lambda statement: session.execute(sqlalchemy.text(statement))
    database.dispose()


def test_a_psycopg2_host_decides_between_commit_and_rollback(older_host, postgres_url):
    connection, _ = older_host
    with Engine(postgres_url, workflows=FLOW) as engine:
        for end, statuses in ((connection.rollback, []), (connection.commit, ["completed"])):
            order = engine.start("order", ref="order:7", connection=connection)
            assert engine.start("order", ref="order:7", connection=connection) == order
            engine.signal(order, "paid", "100% $1", connection=connection)
            assert engine.instance(order, connection=connection).context["payment_payload"] == "100% $1"
            assert engine.instances() == []
            end()
            assert [instance.status for instance in engine.instances()] == statuses


def test_a_psycopg2_host_gets_its_own_serialization_failure(older_host, postgres_url):
    connection, execute = older_host
    is_session = isinstance(connection, Session)
    with Engine(postgres_url, workflows=FLOW) as engine:
        order = engine.start("order")
        execute(SERIALIZABLE)
        engine.instance(order, connection=connection)
        engine.signal(order, "noted")
        known = sqlalchemy.exc.OperationalError if is_session else psycopg2.errors.SerializationFailure
        with pytest.raises(known) as raised:
            engine.signal(order, "paid", connection=connection)
    assert (raised.value.orig if is_session else raised.value).pgcode == "40001"
    assert isinstance(raised.value, StoreError)


def test_psycopg2_in_autocommit_mode_commits_at_once_and_is_refused_once_closed(
    postgres_url, postgres_server
):
    with Engine(postgres_url, workflows=FLOW) as engine:
        with closing(psycopg2.connect(postgres_server.url)) as connection:
            connection.autocommit = True
            assert engine.instance(engine.start("order", connection=connection)).status == "active"
        with pytest.raises(StoreError, match="closed"):
            engine.start("order", connection=connection)


class _Joining:
    """A store that does everything in a host's transaction, which it then commits."""

    def __init__(self, store, driver, address):
        self._store, self._driver, self._address = store, driver, address
        self.listen, self.close = store.listen, store.close

    def transact(self, work, *, write=True, connection=None):
        transact = partial(self._store.transact, work, write=write)
        return transact(connection=connection) if connection else self._driver(self._address, transact)


def _on_psycopg2(address, transact):
    with closing(psycopg2.connect(address)) as connection, connection:
        return transact(connection=connection)


def _on_asyncpg(address, transact):
    async def joined():
        connection = await asyncpg.connect(address)
        try:
            async with connection.transaction():
                return await join(connection, transact)
        finally:
            await connection.close()

    return asyncio.run(joined())


class TestTheContractInAHostsTransaction(contract.StoreContract):
    @pytest.fixture(params=[_on_psycopg2, _on_asyncpg], ids=["psycopg2", "asyncpg"])
    def store(self, request, postgres_url, postgres_server):
        with closing(open_store(postgres_url)) as store:
            yield _Joining(store, request.param, postgres_server.url)
