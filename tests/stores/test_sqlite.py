import os
import random
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.stores import insert, names
from wfcore_adapters.stores import Delete, Insert, MemoryStore, Update, open_store
from wfcore_adapters.stores.contract import StoreContract
from wfcore_adapters.stores.sqlite import SqliteStore, library
from wfcore_adapters.stores.sqlite.locks import Turnstile
from wfcore_adapters.stores.tables import HISTORY, QUEUES


@pytest.fixture
def db_url(sqlite_url):
    return sqlite_url


@pytest.fixture
def path(tmp_path):
    return tmp_path / "wfcore.db"


def pragma(store, text):
    return store.transact(lambda transaction: transaction._session.query(f"PRAGMA {text}")).unwrap()[0][0]


def test_commits_are_durable(store):
    assert (pragma(store, "journal_mode"), pragma(store, "synchronous")) == ("wal", 2)


def test_a_file_that_cannot_be_used_names_the_cause(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    for name, cause in [
        ("no/app.db", "folder does not exist"),
        (".", "is a folder"),
        ("notes.txt", "not a data"),
    ]:
        failure = open_store(f"sqlite:///{tmp_path}/{name}").transact(insert("a")).failure()
        assert cause in failure.message
        assert str(tmp_path) in failure.message
        assert not failure.transient


def test_a_full_disk_is_transient_and_loses_nothing(store):
    store.transact(insert("a")).unwrap()
    pragma(store, "max_page_count = 1")
    failure = store.transact(insert("b", "c" * 100_000)).failure()
    assert "full" in failure.message
    assert failure.transient
    pragma(store, "max_page_count = 1000000")
    store.transact(insert("d")).unwrap()
    assert names(store) == ["a", "d"]


def test_while_another_writes_reading_works_and_writing_times_out(store, path):
    names(store)
    with closing(sqlite3.connect(path)) as other, closing(SqliteStore(str(path), lock_timeout=0.01)) as fresh:
        other.execute("BEGIN IMMEDIATE")
        assert names(fresh) == []
        failure = fresh.transact(insert("a")).failure()
    assert "write lock" in failure.message
    assert failure.transient


def test_a_caller_is_next_after_a_worker_that_commits_back_to_back(store, path, db_url, monkeypatch):
    monkeypatch.setattr("wfcore_adapters.stores.sqlite.PATIENCE_SECONDS", 60)  # However busy the machine is.
    names(store)
    with (
        closing(Turnstile(str(path))) as probe,
        closing(open_store(db_url)) as caller,
        ThreadPoolExecutor() as pool,
    ):

        def until_the_caller_waits(_):
            call = pool.submit(caller.transact, insert("caller"))
            while probe.enter():
                probe.leave()
                threading.Event().wait(0.001)
            return call

        call = store.transact(until_the_caller_waits).unwrap()
        assert store.transact(lambda transaction: transaction.count(QUEUES)).unwrap() == {(): 1}
        call.result().unwrap()


def test_a_writer_frozen_at_the_turnstile_stops_nobody(store, path):
    names(store)
    with closing(Turnstile(str(path))) as frozen:
        assert frozen.enter()
        store.transact(insert("a")).unwrap()
    assert names(store) == ["a"]


def test_a_commit_itself_wakes_listeners_only_if_it_asks_for_that(store):
    for each in (store, MemoryStore()):
        heard = {}
        stop = each.listen(
            lambda each=each, heard=heard: heard.setdefault(threading.get_ident(), names(each))
        )
        each.transact(insert("a")).unwrap()
        each.transact(insert("a", wake=True)).failure()
        each.transact(insert("b", wake=True)).unwrap()
        stop()
        assert heard[threading.get_ident()] == ["a", "b"]


def test_listeners_hear_of_commits_on_other_connections(store, path):
    woken = threading.Semaphore(0)
    stop = store.listen(woken.release)
    assert woken.acquire(timeout=60)  # Something may have been committed before it listened.
    with closing(sqlite3.connect(path, isolation_level=None)) as host:
        for number in range(3):
            host.execute(f"CREATE TABLE orders_{number} (id)")
            assert woken.acquire(timeout=60)
    stop()
    assert not woken.acquire(blocking=False)


def test_history_takes_little_more_than_its_own_bytes(store, path):
    noise = random.Random(1)
    for batch in range(20):
        ids = [f"{batch:012}{noise.getrandbits(32):08x}" for _ in range(64)]
        for revision in range(11):
            change = Insert(HISTORY, [(id_, revision, "x" * 100) for id_ in ids])
            store.transact(lambda transaction, change=change: transaction.write([change])).unwrap()
    store.close()
    assert path.stat().st_size / (20 * 64) < 1900


@pytest.mark.parametrize(
    ("version", "has_json", "ending"),
    [((3, 23, 1), True, f"has {sqlite3.sqlite_version}."), ((3, 37, 0), False, "without them.")],
)
def test_a_library_that_will_not_do_is_refused_untouched(store, path, monkeypatch, version, has_json, ending):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    monkeypatch.setattr(library, "_has_json", lambda: has_json)
    failure = store.transact(insert("a")).failure()
    assert failure.message.startswith("wfcore needs SQLite 3.24.0 or later, with its JSON functions.")
    assert (failure.message.endswith(ending), failure.transient, path.exists()) == (True, False, False)


def test_the_log_stays_short_and_nobody_can_commit_during_a_checkpoint(store, path, monkeypatch):
    checkpoint, sizes = library.checkpoint, []

    def watched(database):
        sizes.append(os.path.getsize(f"{path}-wal"))
        with closing(sqlite3.connect(path, timeout=0)) as other, pytest.raises(sqlite3.Error, match="locked"):
            other.execute("BEGIN IMMEDIATE")
        checkpoint(database)

    monkeypatch.setattr(library, "checkpoint", watched)
    for revision in range(30):
        change = Insert(HISTORY, [("a", revision, "x" * 2**19)])
        store.transact(lambda transaction, change=change: transaction.write([change])).unwrap()
    assert (pragma(store, "wal_autocheckpoint"), pragma(store, "integrity_check")) == (0, "ok")
    assert len(sizes) == 3
    assert max(sizes) < 5 * 2**20


def test_threads_take_short_turns_only_during_a_transaction(store):
    usual = sys.getswitchinterval()
    assert store.transact(lambda _: (names(store), sys.getswitchinterval())[1]).unwrap() < usual / 10
    store.transact(insert("a", "a")).failure()
    assert sys.getswitchinterval() == usual
    store.transact(lambda _: sys.setswitchinterval(0.02)).unwrap()
    chosen = sys.getswitchinterval()
    sys.setswitchinterval(usual)
    assert chosen == pytest.approx(0.02)


@pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 33), reason="it needs UPDATE FROM")
def test_a_slow_process_makes_as_few_calls_for_many_rows_as_for_one(store, monkeypatch):
    monkeypatch.setattr("wfcore_adapters.stores.sqlite._QUICK_SECONDS", 0)
    rows, run, cells = [(f"q{number:02}", "é\n") for number in range(60)], [], []

    def work(transaction):
        transaction._session.connection.set_trace_callback(run.append)
        transaction._session.cursor.row_factory = lambda _, row: cells.extend(row) or row
        transaction.write([Insert(QUEUES, rows)])
        transaction.write([Update(QUEUES, ("body",), [(name, "new") for name, _ in rows[:40]])])
        transaction.write([Delete(QUEUES, ("name",), [(name,) for name, _ in rows[:20]])])
        return transaction.find(QUEUES, order=["name"], descending=True)

    assert store.transact(work).unwrap()[::-1] == [(name, "new") for name, _ in rows[20:40]] + rows[40:]
    assert (len(run), len(cells)) == (5, 1)


def test_a_damaged_cell_is_read_as_it_is(store, path, monkeypatch):
    monkeypatch.setattr("wfcore_adapters.stores.sqlite._QUICK_SECONDS", 0)
    store.transact(insert("a")).unwrap()
    with closing(sqlite3.connect(path)) as other, other:
        other.execute("UPDATE wfcore_queues SET body = x'ffff'")
    assert store.transact(lambda transaction: transaction.find(QUEUES)).unwrap() == [("a", b"\xff\xff")]


@pytest.mark.parametrize("quick_seconds", [0, 3600], ids=["in bulk", "row by row"])
class TestEitherWay(StoreContract):
    @pytest.fixture
    def store(self, sqlite_url, monkeypatch, quick_seconds):
        monkeypatch.setattr("wfcore_adapters.stores.sqlite._QUICK_SECONDS", quick_seconds)
        with closing(open_store(sqlite_url)) as store:
            yield store
