"""Only a worker that could have renewed its lease, and did not, is lost."""

import sqlite3
import threading
from contextlib import closing

import pytest

from wfcore.values.times import SECOND
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.stores import MemoryStore
from wfcore_adapters.testing import SimulatedEngine
from workers.harness import Background, Clock, call, statuses, until, workflow, working
from workers.test_crashes import Unreachable
from workers.test_many_workers import leases

FLOW = workflow("flow", call("pay", "gated", timeout="10m"))


def silent_worker(engine, lease=30):
    """Claims all that is due, and then does nothing by itself."""
    worker = Coordinator(engine._runtime, lambda call: True, int(lease * SECOND), "worker")
    worker.survey()
    assert worker.round(64)
    return worker


class Judge:
    def __init__(self, engine):
        self._seconds = 0
        self._coordinator = Coordinator(
            engine._runtime, lambda call: False, 30 * SECOND, "cron", seconds=lambda: self._seconds
        )

    def works(self, rounds, every=0.25):
        for _ in range(rounds):
            self._coordinator.survey()
            self._seconds += every
            self._coordinator.round(1)


@pytest.fixture
def clock():
    return Clock()


def codes(engine):
    return [entry.code for entry in engine.reviews.list(limit=None)]


def test_a_new_pass_that_comes_first_after_an_outage_revokes_nobody(engine_on, world, clock):
    store = Unreachable()
    engine = engine_on(store, FLOW, clock=clock)
    engine.start_many("flow", [{}] * 20)
    with working(engine) as holder:
        until(lambda: len(world.lines("begin")) == 20)
        store.cut = {holder}
        world.open_gate()
        until(lambda: store.refused[holder])
        clock.advance(33)
        judge = Background(engine_on(store, clock=clock).run_due)
        until(lambda: store.served[judge] >= 5 or not judge.is_alive())
        store.cut = set()
        judge.result()
    assert (statuses(engine), codes(engine)) == ({"completed": 20}, [])


def test_a_hosts_long_transaction_on_sqlite_revokes_nobody(sqlite_url, engine_on, children, world, clock):
    engine = engine_on(sqlite_url, FLOW, clock=clock)
    engine.start_many("flow", [{}] * 6)
    workers = children.workers(3, sqlite_url, clock=clock, concurrency=2)
    until(lambda: len(world.lines("begin")) == 6)
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as host:
        host.execute("BEGIN IMMEDIATE")
        clock.advance(35)
        judge = Background(engine.run_due)
        world.open_gate()
        until(lambda: len(world.lines("end")) == 6)
    judge.result()
    children.drain(workers)
    assert (statuses(engine), codes(engine)) == ({"completed": 6}, [])


@pytest.mark.parametrize("silence", [31, 3600], ids=["past its lease", "past the timeout too"])
def test_a_dead_worker_is_lost_once_its_grace_is_over(db_url, engine_on, clock, silence):
    engine = engine_on(db_url, FLOW, clock=clock)
    engine.start("flow")
    silent_worker(engine)
    clock.advance(silence)
    (judge := Judge(engine)).works(15)
    assert codes(engine) == []
    judge.works(1)
    assert codes(engine) == ["worker_lost" if silence == 31 else "timeout"]


def test_stalls_failures_and_renewals_do_not_use_the_grace_up(engine_on, clock):
    store = Unreachable()
    engine = engine_on(store, FLOW, clock=clock)
    engine.start("flow")
    holder, judge = silent_worker(engine), Judge(engine)
    clock.advance(31)
    judge.works(7, every=35)
    store.cut = {threading.current_thread()}
    with pytest.raises(StoreFailed):
        judge.works(1)
    store.cut = set()
    judge.works(15)
    holder.round(0)
    clock.advance(31)
    judge.works(15)
    assert codes(engine) == []


def test_a_grace_holds_up_no_other_deadline(engine_on, clock):
    engine = engine_on(
        MemoryStore(), FLOW, workflow("nap", '<task type="wait" id="w" for="5"/>'), clock=clock
    )
    engine.start("flow")
    silent_worker(engine)
    engine.start("nap")
    clock.advance(31)
    Judge(engine).works(1)
    assert statuses(engine) == {"active": 1, "completed": 1}


def test_a_worker_whose_round_waits_for_a_lock_is_not_lost(postgres_server, postgres_url, engine_on, clock):
    import psycopg

    engine = engine_on(postgres_url, FLOW, clock=clock)
    engine.start("flow")
    holder = silent_worker(engine)
    engine.start("flow")
    holder.survey()
    with psycopg.connect(postgres_server.url) as host:
        host.execute(f"LOCK TABLE {postgres_url.rpartition('schema=')[2]}.jobs IN SHARE MODE")
        held_up = Background(holder.round, 1)
        until(lambda: host.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
        clock.advance(31)
        Background(Judge(engine).works, 20).result()
    assert (len(held_up.result()), codes(engine)) == (1, [])


@pytest.mark.parametrize("max_steps", [None, 1])
def test_one_pass_finds_a_dead_worker_though_the_clock_stands_still(sqlite_url, engine_on, clock, max_steps):
    engine = engine_on(sqlite_url, FLOW, workflow("quick", call("a")), clock=clock)
    engine.start("flow")
    silent_worker(engine, lease=0.5)
    engine.start("quick")
    clock.advance(1)
    assert (engine.run_due(max_steps), codes(engine), len(leases(sqlite_url))) == (1, ["worker_lost"], 2)


def test_a_simulated_engine_finds_a_dead_worker_at_once():
    engine = SimulatedEngine(FLOW)
    engine.start("flow")
    silent_worker(engine)
    engine.advance(30)
    assert codes(engine) == ["worker_lost"]


@pytest.mark.parametrize(("ends_after", "expected"), [(599, "completed"), (601, "timeout")])
def test_an_outcome_that_waits_out_an_outage_is_judged_by_when_it_ended(
    engine_on, world, clock, ends_after, expected
):
    store = Unreachable()
    engine = engine_on(store, FLOW, clock=clock)
    engine.start("flow")
    with working(engine) as holder:
        until(lambda: world.lines("begin"))
        store.cut = {holder}
        until(lambda: store.refused[holder])
        clock.advance(ends_after)
        world.open_gate()
        until(lambda: world.lines("end"))
        tries = store.refused[holder]
        until(lambda: store.refused[holder] > tries + 1)
        clock.advance(3600)
        store.cut = set()
        until(lambda: codes(engine) or "completed" in statuses(engine))
    assert (codes(engine) or list(statuses(engine))) == [expected]
