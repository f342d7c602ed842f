"""Workers that die or freeze, and databases that fail under them."""

import os
import random
import signal
import sqlite3
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress

import pytest
from returns.result import Failure

from wfcore_adapters import stores
from wfcore_adapters.errors import StoreError
from workers.harness import (
    Background,
    Clock,
    call,
    is_completed,
    run_script,
    statuses,
    until,
    workflow,
    working,
)

KILLS = int(os.environ.get("WFCORE_TEST_KILLS", "8"))
UNSAFE = ("reserve", "charge", "ship")
ORDER = workflow("order", call("reserve"), call("look", idempotent="true"), call("charge"), call("ship"))


def unsafe(counts):
    return Counter({key: count for key, count in counts.items() if key[1] in UNSAFE})


def once_each(ids):
    return Counter((instance_id, task) for instance_id in ids for task in UNSAFE)


def kill_at_random(db_url, engine, children, world):
    """Returns the orders that it has started, once they are at rest, and the tasks that a kill has cut off."""
    chance, options = random.Random(5), {"lease": 1, "concurrency": 4}
    ids, killed, workers = [engine.start("order")], set(), children.workers(4, db_url, **options)

    def cut_off():
        begun, ended = ({line[1:] for line in world.lines(event)} for event in ("begin", "end"))
        return {(id_, task) for pid, id_, task in begun - ended if pid in killed and task in UNSAFE}

    while len(killed) < KILLS or not cut_off():
        moment = len(world.lines("begin")) + chance.randint(1, 12)
        ids += engine.start_many("order", [{}] * 12)
        busy = until(lambda moment=moment: world.lines("begin")[moment - 1 :])[-1].pid
        victim = chance.choice(workers + 4 * [worker for worker in workers if str(worker.pid) == busy])
        victim.kill()
        victim.join()
        killed.add(str(victim.pid))
        workers[workers.index(victim)] = children.workers(1, db_url, **options)[0]
    until(lambda: not engine.instances(status="active", limit=1))
    children.drain(workers)
    print(f"{len(killed)} kills, {len(ids)} instances, {len(cut_off())} cut off")
    return ids, cut_off()


@pytest.mark.timeout(300 + 3 * KILLS)
def test_killed_workers_leave_each_transactional_write_once(db_url, books, engine_on, children, world):
    engine = engine_on(
        db_url, workflow("order", *(call(each, "book", transactional="true") for each in UNSAFE))
    )
    ids, cut_off = kill_at_random(db_url, engine, children, world)
    assert books.count() == once_each(ids)
    assert all(world.count("begin")[each] > 1 for each in cut_off)
    assert statuses(engine) == {"completed": len(ids)}
    assert engine.reviews.list(limit=None) == []


@pytest.mark.timeout(300 + 3 * KILLS)
def test_killed_workers_lose_nothing_and_repeat_nothing(db_url, engine_on, children, world):
    engine = engine_on(db_url, ORDER)
    ids, cut_off = kill_at_random(db_url, engine, children, world)
    entries = engine.reviews.list(limit=None)
    assert set(unsafe(world.count("begin")).values()) == {1}
    assert cut_off <= {(entry.instance_id, entry.task) for entry in entries}
    assert {(entry.code, entry.unknown) for entry in entries if entry.task in UNSAFE} == {
        ("worker_lost", True)
    }
    assert statuses(engine) == {"completed": len(ids) - len(entries), "active_with_errors": len(entries)}
    print(f"{len(entries)} entries")

    ended = world.count("end")
    for entry in entries:
        if ended[entry.instance_id, entry.task]:
            engine.reviews.confirm(entry.id, actor="user:1", note="It is there.")
        else:
            engine.reviews.release(entry.id, actor="user:1", checked=True, note="Not in the log")
    engine.run_due()
    assert statuses(engine) == {"completed": len(ids)}
    assert unsafe(world.count("end")) == once_each(ids)


@contextmanager
def frozen(child, url):
    """On SQLite it is stopped between its writes: a frozen writer would hold up every process."""
    is_sqlite = url.startswith("sqlite")
    with closing(
        sqlite3.connect(url.removeprefix("sqlite:///") if is_sqlite else ":memory:", timeout=60)
    ) as lock:
        lock.execute("BEGIN IMMEDIATE")
        os.kill(child.pid, signal.SIGSTOP)
        until(lambda: run_state(child.pid).startswith("T"))
    try:
        yield
    finally:
        os.kill(child.pid, signal.SIGCONT)


def run_state(pid):
    with os.popen(f"ps -o stat= -p {pid}") as output:
        return output.read().strip()


def test_a_worker_frozen_past_its_lease_cannot_overwrite_a_newer_result(db_url, engine_on, children, world):
    source = workflow("flow", call("pay", "gated"), '<task type="wait" id="rest" signal="go"/>')
    clock = Clock()
    engine = engine_on(db_url, source, handlers={"gated": lambda: {"by": "the release"}}, clock=clock)
    instance_id = engine.start("flow")
    [worker] = children.workers(1, db_url, clock=clock)
    until(lambda: world.lines("begin"))
    with frozen(worker, db_url):
        clock.advance(31)
        [entry] = until(lambda: engine.run_due() or engine.reviews.list())
        assert (entry.code, entry.unknown) == ("worker_lost", True)
        engine.reviews.release(entry.id, actor="user:1", checked=True, note="Not in the log")
        assert engine.run_due() == 1
        world.open_gate()
    until(lambda: engine.reviews.get(entry.id).late_results)
    children.drain([worker])
    instance = engine.instance(instance_id)
    assert (instance.context["by"], instance.tasks) == ("the release", {"rest": "waiting"})
    assert [record.task for record in engine.history(instance_id) if record.kind == "late_result"] == ["pay"]


def test_a_frozen_worker_that_nobody_judged_keeps_its_result(db_url, engine_on, children, world):
    clock = Clock()
    engine = engine_on(db_url, workflow("flow", call("pay", "gated")), clock=clock)
    instance_id = engine.start("flow")
    [worker] = children.workers(1, db_url, clock=clock)
    until(lambda: world.lines("begin"))
    with frozen(worker, db_url):
        clock.advance(31)
        world.open_gate()
    until(lambda: is_completed(engine, instance_id))
    assert not engine.reviews.list()


def test_restarts_of_postgres_lose_nothing_acknowledged(own_postgres_server, engine_on, children, world):
    url, acknowledged, enough = own_postgres_server.url, [], threading.Event()
    engine = engine_on(url, ORDER)

    def keep_starting():
        while not enough.wait(0.005):
            with suppress(StoreError):
                acknowledged.append(engine.start("order"))

    def await_progress():
        ended, started = len(world.lines("end")), len(acknowledged)
        until(lambda: len(world.lines("end")) > ended + 40 and len(acknowledged) > started + 10)

    workers, starting = children.workers(2, url, lease=300), Background(keep_starting)
    try:
        for crash in (True, False):
            await_progress()
            own_postgres_server.restart(crash=crash)
        await_progress()
    finally:
        enough.set()
    starting.result()
    until(lambda: not engine.instances(status="active", limit=1))
    children.drain(workers)
    completed = {instance.id for instance in engine.instances(status="completed", limit=None)}
    assert completed >= set(acknowledged)
    assert statuses(engine) == {"completed": len(completed)}
    assert unsafe(world.count("begin")) == once_each(completed)


def test_a_full_disk_loses_nothing_acknowledged(sqlite_url):
    script = """
import logging, resource
def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
def act(step: Step):
    calls.append((step.instance_id, step.task))
    if step.instance_id == held:
        full.wait(PATIENCE)
class Complaints(logging.Handler):
    def emit(self, record):
        complained.set()
calls, full, complained = [], threading.Event(), threading.Event()
logging.getLogger("wfcore").addHandler(Complaints())
engine = Engine(sys.argv[1], workflows=[workflow("flow", call("a"), call("b"))], handlers={"mark": act})
acknowledged = [held := engine.start("flow")]
with working(engine):
    until(lambda: calls)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    limit_files(2**20)
    try:
        while True:
            acknowledged.append(engine.start("flow", {"ballast": "x" * 5000}))
    except StoreError as error:
        print(error)
    limit_files(0)  # Not even a small commit fits any more.
    full.set()
    assert complained.wait(PATIENCE)
    limit_files(before)
    acknowledged.append(engine.start("flow"))
    until(lambda: statuses(engine).keys() == {"completed"})
engine.close()
assert len(acknowledged) > 3
assert all(is_completed(engine, each) for each in acknowledged)
assert Counter(calls) == Counter((each.id, task) for each in engine.instances(limit=None) for task in "ab")
"""
    assert "disk" in run_script(script, sqlite_url)
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


class Unreachable(stores.MemoryStore):
    """A store to which the threads in `cut` have no connection."""

    def __init__(self):
        super().__init__()
        self.cut, self.refused, self.served = set(), Counter(), Counter()

    def transact(self, work, **options):
        thread = threading.current_thread()
        if thread in self.cut:
            self.refused[thread] += 1
            return Failure(stores.StoreFailure("no connection", transient=True))
        self.served[thread] += 1
        return super().transact(work, **options)


def test_after_an_outage_the_first_worker_back_lets_the_others_renew(engine_on, world, monkeypatch):
    store, clock, skipped = Unreachable(), Clock(), [0]
    engine = engine_on(store, workflow("flow", call("pay", "gated")), clock=clock)
    instance_id = engine.start("flow")
    # The worker's own clock, which stands still so that the time for renewing cannot run out under load.
    monkeypatch.setattr("wfcore_adapters.engine.worker.loop.monotonic", lambda: 1 + skipped[0])
    with working(engine) as holder:
        until(lambda: world.lines("begin"))
        with working(engine_on(store, clock=clock)) as judge:
            until(lambda: store.served[judge] >= 2)
            store.cut = {holder, judge}
            skipped[0] += 1
            until(lambda: store.refused[holder] and store.refused[judge])
            clock.advance(60)
            skipped[0] += 60
            served, store.cut = store.served[judge], {holder}
            until(lambda: store.served[judge] >= served + 2)  # A look and a round.
            store.cut = set()
            world.open_gate()
            until(lambda: engine.instance(instance_id).status != "active")
    assert is_completed(engine, instance_id)


def test_a_pass_reports_a_store_that_stays_away(engine_on):
    store = Unreachable()
    store.cut = {threading.current_thread()}
    with pytest.raises(StoreError, match="no connection"):
        engine_on(store).run_due()
