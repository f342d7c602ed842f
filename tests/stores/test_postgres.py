import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
from returns.pipeline import is_successful

from support.postgres import PASSWORD, sql, with_options
from support.stores import insert, names, read_names
from wfcore_adapters.stores import Lock, Put, open_store
from wfcore_adapters.stores.postgres.wire import Wire
from wfcore_adapters.stores.tables import QUEUES, QueueRow
from workers.harness import until


@pytest.fixture
def db_url(postgres_url):
    return postgres_url


def lock(*keys, how=Lock.WAIT):
    return lambda transaction: [row.name for row in transaction.get(QUEUES, keys, how)]


def test_a_locked_row_is_skipped_without_waiting(store):
    store.transact(insert("a", "b")).unwrap()

    def work(transaction):
        lock("a")(transaction)
        return store.transact(lock("a", "b", how=Lock.SKIP)).unwrap()

    assert store.transact(work).unwrap() == ["b"]


def test_a_deadlock_is_transient(store):
    store.transact(insert("a", "b")).unwrap()
    both_hold_one = threading.Barrier(2)

    def cross(keys):
        return store.transact(lambda t: (lock(keys[0])(t), both_hold_one.wait(), lock(keys[1])(t)))

    with ThreadPoolExecutor() as pool:
        [failure] = [
            result.failure() for result in pool.map(cross, ["ab", "ba"]) if not is_successful(result)
        ]
    assert "deadlock" in failure.message
    assert (failure.transient, failure.in_doubt) == (True, False)


def test_a_frozen_transaction_loses_its_locks_and_cannot_commit(store, db_url):
    store.transact(insert("a")).unwrap()

    def freeze(transaction):
        lock("a")(transaction)
        store.transact(lock("a")).unwrap()
        insert("late")(transaction)

    with closing(open_store(db_url, stall_timeout=0.3)) as frozen:
        assert frozen.transact(freeze).failure().transient
    assert names(store) == ["a"]


def test_unsafe_defaults_of_the_server_are_overridden(db_url):
    options = "-csynchronous_commit%3Doff%20-cdefault_transaction_isolation%3Dserializable"
    query = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
    with closing(open_store(with_options(db_url, options=options))) as store:
        assert store.transact(lambda t: t._wire.rows(query)).unwrap() == [("on", "read committed")]


def test_a_failure_quotes_no_row_and_the_connection_serves_on(store):
    assert "secret" not in store.transact(insert("secret", "secret")).failure().message
    store.transact(insert("a", "b")).unwrap()
    assert names(store) == ["a", "b"]


def test_a_refused_connection_names_its_cause(own_postgres_server):
    url = own_postgres_server.url
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    for wrong, cause in [
        (url.replace(PASSWORD, "hunter2"), "password authentication failed"),
        (f"{url}_typo", '"postgres_typo" does not exist'),
        (with_options(url, dbname="latin"), "LATIN1"),
    ]:
        failure = open_store(wrong).transact(insert("a")).failure()
        assert cause in failure.message
        assert "hunter2" not in failure.message
        assert not failure.transient


def test_a_role_needs_no_more_than_its_own_schema(own_postgres_server):
    with psycopg.connect(own_postgres_server.url) as admin:
        admin.execute(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA wfcore AUTHORIZATION app")
    with closing(open_store(with_options(own_postgres_server.url, user="app"))) as store:
        store.transact(insert("a")).unwrap()
        assert names(store) == ["a"]


def test_the_store_and_its_listener_outlive_a_crash(own_postgres_server):
    server, woken = own_postgres_server, threading.Semaphore(0)
    with closing(open_store(server.url)) as store:
        stop = store.listen(woken.release)
        assert woken.acquire(timeout=30)  # It is listening.
        store.transact(lambda _: store.transact(insert("a", wake=True)).unwrap()).unwrap()  # Two connections.
        assert woken.acquire(timeout=30)

        server.restart(crash=True)
        assert names(store) == ["a"]
        assert woken.acquire(timeout=30)
        store.transact(insert("b", wake=True)).unwrap()
        assert woken.acquire(timeout=30)
        stop()

        cut_off = store.transact(lambda transaction: (server.stop(), transaction.count(QUEUES))).failure()
        away = store.transact(insert("c")).failure()
        assert "refused" in away.message
        assert [(f.transient, f.in_doubt) for f in (cut_off, away)] == [(True, False)] * 2
        server.start()
        assert names(store) == ["a", "b"]


@contextmanager
def relay(port, cut):
    """Passes one connection on to `port`. Once `cut` is set, it hangs up instead of passing on an answer."""

    def serve():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(65536)
                if not data or (source is server and cut.is_set()):
                    return
                (server if source is client else client).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(serve)
        yield listener.getsockname()[1]


def test_a_commit_whose_answer_is_lost_is_in_doubt(own_postgres_server):
    url, cut = own_postgres_server.url, threading.Event()
    with (
        relay(own_postgres_server.port, cut) as port,
        closing(open_store(with_options(url, port=port))) as store,
    ):
        failure = store.transact(lambda transaction: (insert("a")(transaction), cut.set())).failure()
    assert failure.in_doubt
    with closing(open_store(url)) as store:
        assert names(store) == ["a"]


# Writes that are sent ahead

MANY = [f"n{number:02}" for number in range(40)]
HOLDERS = "SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND query LIKE '%queues%'"


def test_a_frozen_transaction_loses_the_locks_of_what_it_sent_ahead(store, db_url, postgres_server):
    def freeze(transaction):
        read_names(transaction)  # Nothing goes ahead until the transaction is known to have begun.
        insert(*MANY)(transaction)
        until(lambda: sql(postgres_server.url, HOLDERS) == [(1,)])
        store.transact(insert(MANY[0])).unwrap()

    with closing(open_store(db_url, stall_timeout=1)) as frozen:
        assert frozen.transact(freeze).failure().transient
    assert names(store) == MANY[:1]


def test_a_write_that_fails_ahead_keeps_all_later_ones_from_committing(store):
    def work(transaction):
        read_names(transaction)
        insert(*MANY, MANY[0])(transaction)
        transaction.write([Put(QUEUES, [QueueRow(f"later {name}", "") for name in MANY])])

    for _ in range(2):  # The second time, the connection has prepared some of the statements.
        failure = store.transact(work).failure()
        assert ("duplicate key" in failure.message, failure.in_doubt) == (True, False)
        assert names(store) == []
    store.transact(lambda t: t.write([Put(QUEUES, [QueueRow(name, "") for name in MANY])])).unwrap()
    assert names(store) == MANY


@pytest.mark.parametrize("again", [[], MANY[:1]])
def test_what_was_sent_ahead_is_undone_if_the_work_raises(store, again):
    with pytest.raises(ZeroDivisionError):
        store.transact(lambda t: (read_names(t), insert(*MANY, *again)(t), 1 / 0))
    assert store.transact(lambda t: (insert(*MANY)(t), read_names(t))[1]).unwrap() == MANY


def test_nothing_commits_by_itself_behind_a_begin_that_failed(store, monkeypatch):
    def work(transaction):
        for first in "ab":
            insert(*(first + name for name in MANY))(transaction)

    store.transact(insert(*MANY)).unwrap()  # Which prepares the statement.
    queue = Wire.queue
    with monkeypatch.context() as patch:
        patch.setattr(
            Wire, "queue", lambda wire, text, *more: queue(wire, text.replace("BEGIN", "BEGUN"), *more)
        )
        assert "BEGUN" in store.transact(work).failure().message
    assert names(store) == MANY
