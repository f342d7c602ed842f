import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pymysql
import pytest
import sqlalchemy
from mariadb_server import MARIADBD, MariaDbServer
from mariadb_store import MariaDbStore

from wfcore_adapters import Engine, StoreError
from wfcore_adapters.stores import TABLES, Insert, Is, Lock

pytest.register_assert_rewrite("wfcore_adapters.stores.contract", "wfcore_adapters.testing.contract")

from wfcore_adapters.testing.contract import EngineContract  # noqa: E402

FLOW = """
<workflow id="order">
  <task type="wait" id="payment" signal="paid"/>
  <task type="call" id="ship" handler="ship"/>
</workflow>"""
READ_COMMITTED = "SET tx_isolation = 'READ-COMMITTED'"
INSTANCES, JOBS, QUEUES = (table for table in TABLES if table.name in ("instances", "jobs", "queues"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not MARIADBD:
        pytest.skip("MariaDB's server is not installed")
    server = MariaDbServer(tmp_path_factory.mktemp("mariadb"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def login(server):
    """For an empty database."""
    server.sql(f"CREATE DATABASE {(name := f'shop_{uuid.uuid4().hex}')}")
    return {**server.login, "database": name}


@pytest.fixture
def store(login):
    with closing(MariaDbStore(**login)) as store:
        yield store


@pytest.fixture
def engine(store):
    with Engine(store, workflows=FLOW, handlers={"ship": lambda: None}) as engine:
        yield engine


@pytest.fixture
def host(login):
    """The application's own connection, with a table of its own."""
    with pymysql.connect(
        **login, init_command=READ_COMMITTED, cursorclass=pymysql.cursors.DictCursor
    ) as host:
        host.query("CREATE TABLE orders (id integer PRIMARY KEY)")
        yield host


def statuses(engine):
    return {each.ref: each.status for each in engine.instances()}


class TestContract(EngineContract):
    pass


# The host's transaction


def test_even_the_first_start_commits_or_rolls_back_with_the_host(engine, host, server, login):
    for number, end in enumerate((host.rollback, host.commit)):
        host.query(f"INSERT INTO orders VALUES ({number})")
        engine.start("order", ref=f"order:{number}", connection=host)
        assert engine.store.transact(lambda tx: tx.count(INSTANCES), write=False).unwrap() == {}
        end()
    assert list(statuses(engine)) == ["order:1"]
    assert server.sql(f"SELECT id FROM {login['database']}.orders") == [(1,)]


def test_a_failed_command_undoes_only_its_own_writes(engine, host):
    engine.start("order", ref="kept", connection=host)
    with pytest.raises(ValueError, match="ref must be"):
        engine.start_many("order", [{}] * 2000, refs=[*map(str, range(1999)), ""], connection=host)
    host.commit()
    assert list(statuses(engine)) == ["kept"]


def test_sqlalchemy_repeats_a_start_without_a_second_instance(engine, login):
    url = "mysql+pymysql://{user}:{password}@{host}:{port}/{database}".format(**login)
    database = sqlalchemy.create_engine(url, isolation_level="READ COMMITTED", poolclass=sqlalchemy.NullPool)
    with database.begin() as connection:
        [only] = {engine.start("order", ref="order:1", connection=connection) for _ in range(2)}
    assert [each.id for each in engine.instances()] == [only]


def test_in_autocommit_mode_a_command_commits_at_once(engine, host):
    host.autocommit(True)
    engine.start("order", ref="order:1", connection=host)
    assert list(statuses(engine)) == ["order:1"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("SET tx_isolation = 'REPEATABLE-READ'", "must be READ COMMITTED"),
        ("SET sql_mode = ''", "strict sql_mode"),
        ("SET NAMES utf8mb3", "utf8mb4"),
        ("USE mysql", "another database"),
    ],
)
def test_a_connection_that_does_not_fit_is_refused(engine, host, setting, cause):
    host.query(setting)
    with pytest.raises(StoreError, match=cause):
        engine.start("order", connection=host)


def test_an_open_transaction_holds_up_only_its_own_instance(engine, host):
    for ref in ("held", "free"):
        engine.signal(engine.start("order", ref=ref), "paid")
    engine.signal("held", "paid", connection=host)
    engine.run_due()
    assert engine.purge(0) == 1
    host.commit()
    engine.run_due()
    assert statuses(engine) == {"held": "completed"}


# Failures


@pytest.mark.parametrize("joined", [False, True])
def test_the_victim_of_a_deadlock_may_try_again(store, login, joined):
    store.transact(lambda tx: tx.write([Insert(QUEUES, [("a", ""), ("b", "")])])).unwrap()
    both_hold_one = threading.Barrier(2)

    def lock(names):
        def work(transaction):
            transaction.get(QUEUES, [names[0]], Lock.WAIT)
            both_hold_one.wait(60)
            transaction.get(QUEUES, [names[1]], Lock.WAIT)

        with pymysql.connect(**login, init_command=READ_COMMITTED) as host:
            return store.transact(work, connection=host if joined else None).swap().value_or(None)

    with ThreadPoolExecutor(2) as threads:
        [failure] = filter(None, threads.map(lock, ["ab", "ba"]))
    assert (failure.transient, failure.in_doubt) == (True, False)
    assert ("your own writes included" in failure.message) == joined


def test_a_commit_whose_answer_is_lost_is_in_doubt(engine, server, monkeypatch):
    def commit(connection):
        monkeypatch.undo()
        connection.commit()
        server.sql(f"KILL {connection.thread_id()}")
        connection.query("DO sleep(60)")  # The wait for an answer that never comes.

    engine.start("order", ref="order:1")
    monkeypatch.setattr(pymysql.Connection, "commit", commit)
    with pytest.raises(StoreError, match="may or may not have happened"):
        engine.signal("order:1", "paid", id="payment:1")
    engine.signal("order:1", "paid", id="payment:1")
    assert engine.run_due() == 1


def test_what_was_acknowledged_survives_a_kill_of_the_server(engine, server):
    engine.signal(engine.start("order", ref="order:1"), "paid")
    server.kill()
    server.start()
    engine.run_due()  # Its connections have died.
    assert statuses(engine) == {"order:1": "completed"}
    server.kill()
    failure = engine.store.transact(lambda tx: tx.now()).failure()
    server.start()
    assert (failure.transient, failure.in_doubt) == (True, False)


def test_a_wrong_password_is_lasting_and_not_shown(login):
    failure = MariaDbStore(**login | {"password": "guess"}).transact(lambda tx: tx.now()).failure()
    assert ("Access denied" in failure.message, "guess" in failure.message) == (True, False)
    assert not failure.transient


# The schema


def test_processes_that_start_at_once_finish_a_migration_that_was_cut_short(login):
    class CutShort(MariaDbStore):
        def schema(self, table):
            yield from islice(super().schema(table), 1)
            if table is JOBS:
                yield "ALTER TABLE wfcore_jobs DROP COLUMN lane"
                raise OSError("the power failed")

    assert "the power failed" in CutShort(**login).transact(lambda tx: tx.now()).failure().message

    def start(number):
        with Engine(MariaDbStore(**login), workflows=FLOW, handlers={"ship": lambda: None}) as engine:
            engine.signal(engine.start("order"), "paid")
            return engine.run_due()

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(start, range(3))) == 3


def test_a_newer_database_is_refused(store, server, login):
    store.transact(lambda tx: tx.now()).unwrap()
    server.sql(f"INSERT INTO {login['database']}.wfcore_schema_versions VALUES (99)")
    store.close()
    assert "upgrade wfcore" in store.transact(lambda tx: tx.now()).failure().message


def test_a_claim_reads_no_more_of_a_backlog_than_it_takes(store, host):
    jobs = [
        JOBS.row(f"i{number}", "s", "ab"[number % 2], number, None, None, "", "") for number in range(5000)
    ]
    store.transact(lambda tx: tx.write([Insert(JOBS, jobs)])).unwrap()

    def claim(transaction):
        assert transaction.distinct(JOBS, "lane") == ["a", "b"]
        return transaction.find(JOBS, [Is("lane", "=", "b")], order=["ready_at"], limit=3, lock=Lock.SKIP)

    assert [job.ready_at for job in store.transact(claim, connection=host).unwrap()] == [1, 3, 5]
    with host.cursor() as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Rows_read'")
        assert int(cursor.fetchone()["Value"]) < 20
