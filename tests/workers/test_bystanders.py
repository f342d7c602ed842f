"""One handler, target or subscriber that misbehaves costs the others as little as it can."""

import asyncio
import os
import signal
import threading
from collections import Counter

import pytest
from returns.result import Failure

from wfcore import Succeeded
from wfcore.values.times import SECOND
from wfcore_adapters import stores
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.worker import performers
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.jobs import JobReport
from wfcore_adapters.engine.worker.suspects import Process
from workers.harness import PATIENCE, Clock, call, is_completed, statuses, until, workflow, working

# Slow targets

SLOW = {
    "handler": call("a", "slow"),
    "async handler": call("a", "awaited"),
    "base": '<task type="webhook" id="a"><url base="SLOW">/{{ n }}</url></task>',
    "host": '<task type="webhook" id="a"><url>https://slow.example/{{ n }}</url></task>',
    "host from the context": '<task type="webhook" id="a"><url>{{ url }}/{{ n }}</url></task>',
    "mail": '<task type="email" id="a"><to>a@example.org</to><subject>s</subject><body>b</body></task>',
    "subscriber": '<task type="human" id="a" role="clerk"><title>t</title></task>',
}
QUICK = workflow(
    "quick",
    call("a", "instant"),
    '<task type="webhook" id="b"><url base="QUICK">/</url></task>',
    '<task type="webhook" id="c"><url>https://quick.example/</url></task>',
)


@pytest.mark.parametrize("kinds", [*([kind] for kind in SLOW), list(SLOW)], ids=", ".join)
def test_slow_targets_get_most_slots_and_leave_room_for_others(sqlite_url, engine_on, kinds):
    begun, gate = [], threading.Event()

    def slow():
        begun.append(1)
        gate.wait(PATIENCE)

    async def awaited():
        await asyncio.to_thread(slow)

    def send(action, *_):
        if action.task == "a":
            slow()
        return Succeeded(action.id)

    engine = engine_on(
        sqlite_url,
        QUICK,
        *(workflow(f"slow{number}", SLOW[kind]) for number, kind in enumerate(kinds)),
        handlers={"slow": slow, "awaited": awaited, "instant": lambda: None},
        settings={"SLOW": "https://a.example", "QUICK": "https://b.example"},
        webhook_performer=send,
        mail_performer=send,
    )
    engine.subscribe("task_opened", lambda notice: slow())
    with working(engine):
        try:
            for number in range(len(kinds)):
                engine.start_many(f"slow{number}", [{"n": n, "url": "https://c.example"} for n in range(70)])
                until(lambda number=number: len(begun) >= 56 + number)
            quick = engine.start("quick")
            until(lambda: is_completed(engine, quick))
            assert len(begun) == 55 + len(kinds)
        finally:
            gate.set()


class Bench:
    """Workers whose jobs end when the test says so."""

    def __init__(self):
        flows = [workflow(name, call(name, name, idempotent="true")) for name in ("safe", "poison")]
        flows += [workflow(name, call(name, name)) for name in ("unsafe", "other")]
        self.clock, self.process = Clock(), Process()
        self.engine = Engine(stores.MemoryStore(), workflows=flows, clock=self.clock)
        self.running = {}

    def start(self, **counts):
        for name, count in counts.items():
            self.engine.start_many(name, [{}] * count)

    def worker(self, concurrency=16, handlers=("safe", "poison", "unsafe", "other")):
        options = {"concurrency": concurrency, "process": self.process}
        worker = Coordinator(
            self.engine._runtime, lambda call: call.handler in handlers, 30 * SECOND, "worker", **options
        )
        self.running[worker] = concurrency, []
        return worker

    def turn(self, worker, *ending):
        """Ends one job for each name. Returns what is running afterwards."""
        concurrency, running = self.running[worker]
        for name in ending:
            running.remove(job := next(job for job in running if job.work.task == name))
            worker.reports.append(JobReport(job, Succeeded(job.work.id)))
        worker.survey()
        while worker.reports or worker.has_work(concurrency - len(running)):
            running += worker.round(concurrency - len(running))
        return Counter(job.work.task for job in running)

    def lose(self, **counts):
        """A worker in another process dies with these, and is found."""
        self.start(**counts)
        for name, slots in (("doomed", 64), ("judge", 0)):
            worker = Coordinator(self.engine._runtime, lambda call: call.handler in counts, SECOND, name)
            worker.survey()
            worker.round(slots)
            self.clock.advance(2)


@pytest.mark.parametrize(("concurrency", "most"), [(1, 1), (3, 3), (4, 3), (16, 14), (64, 56), (200, 184)])
def test_the_share_of_one_target(concurrency, most):
    (bench := Bench()).start(unsafe=200)
    assert bench.turn(bench.worker(concurrency)) == {"unsafe": most}


def test_slots_that_a_slow_target_frees_go_to_one_that_has_fewer():
    (bench := Bench()).start(unsafe=70)
    bench.turn(worker := bench.worker())
    bench.start(other=70)
    assert bench.turn(worker) == {"unsafe": 14, "other": 1}
    assert bench.turn(worker, *["unsafe"] * 5) == {"unsafe": 9, "other": 5}


# Lost workers


def test_a_suspect_waits_for_unsafe_work_and_neither_is_starved():
    (bench := Bench()).start(other=1)
    bench.turn(worker := bench.worker())
    bench.lose(poison=2)
    bench.start(unsafe=1)
    assert bench.turn(worker) == {"other": 1, "unsafe": 1}  # One long action stops nothing.
    assert bench.turn(worker, "other") == {"unsafe": 1}
    bench.start(unsafe=3, safe=1)
    assert bench.turn(worker) == {"unsafe": 1, "safe": 1}
    assert bench.turn(worker, "unsafe") == {"poison": 2, "safe": 1}
    bench.lose(poison=1)
    assert bench.turn(worker, "poison") == {"poison": 1, "safe": 1}
    assert bench.turn(worker, "poison") == {"unsafe": 3, "safe": 1}
    assert bench.turn(worker, *["unsafe"] * 3) == {"poison": 1, "safe": 1}


def test_a_round_that_comes_back_to_a_lane_takes_no_job_twice():
    (bench := Bench()).engine.deploy(
        workflow("chain", call("safe", "safe", idempotent="true"), call("other", "other"))
    )
    bench.lose(poison=1)
    bench.start(chain=8)
    worker = bench.worker()
    assert bench.turn(worker) == {"poison": 1, "safe": 8}
    bench.start(safe=20)
    assert bench.turn(worker, *["safe"] * 8) == {"poison": 1, "safe": 13}
    held = bench.engine._runtime.read(lambda commit: commit.repo.jobs_held_by([worker.id]))
    assert len(held) == 14


def test_the_workers_of_one_process_make_way_for_each_others_suspects():
    (bench := Bench()).start(unsafe=1)
    first, second = bench.worker(handlers=["unsafe"]), bench.worker(handlers=["poison"])
    bench.turn(first)
    bench.lose(poison=1)
    assert bench.turn(second) == {}
    bench.start(unsafe=1)
    assert (bench.turn(first, "unsafe"), bench.turn(second)) == ({"unsafe": 1}, {})
    bench.start(unsafe=1)
    assert (bench.turn(first, "unsafe"), bench.turn(second), bench.turn(first)) == ({}, {"poison": 1}, {})
    assert (bench.turn(second, "poison"), bench.turn(first)) == ({}, {"unsafe": 1})


def test_unsubscribing_drops_the_notices_of_a_lost_worker_too():
    (bench := Bench()).engine.deploy(workflow("over", '<task type="stop" id="end"/>'))
    bench.engine.subscribe("instance_finished", print)
    bench.lose(over=2)
    assert bench.engine.unsubscribe("instance_finished") == 2


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def work_until_killed(url, world, clock):
    with Engine(
        url, handlers={**world.handlers, "die": die}, clock=clock, lease=0.3, concurrency=8
    ) as engine:
        engine.subscribe("task_opened", die)
        engine.run_due()


@pytest.mark.parametrize(
    "killer", [call("a", "die", idempotent="true"), SLOW["subscriber"]], ids=["call", "notice"]
)
def test_what_kills_its_process_takes_only_the_first_bystanders_along(
    db_url, engine_on, children, world, killer
):
    clock = Clock()
    flows = {"killer": killer, "safe": call("look", idempotent="true"), "unsafe": call("pay")}
    engine = engine_on(db_url, *(workflow(*each) for each in flows.items()), clock=clock)
    engine.subscribe("task_opened", print)

    def add_work():
        for name in ("safe", "unsafe"):
            engine.start_many(name, [{}] * 10)

    def run_worker():
        (child := children.start(work_until_killed, db_url, world, clock)).join(PATIENCE)
        clock.advance(60)
        return child.exitcode

    culprit = engine.start("killer")
    add_work()
    assert run_worker() == -signal.SIGKILL
    cut_off = {each.id for each in engine.instances(workflow="unsafe", limit=None) if each.processing}
    deaths = 1
    for turn in range(7):
        if turn < 3:
            add_work()
        deaths += run_worker() == -signal.SIGKILL
    assert deaths >= 4
    assert {entry.instance_id for entry in engine.reviews.list(limit=None)} - {culprit} == cut_off
    assert statuses(engine)["completed"] == 80 - len(cut_off)


# Starts


class Crowded(stores.MemoryStore):
    """It has no connection for the first calls that actions make."""

    def __init__(self, refusals):
        super().__init__()
        self.refusals = iter(range(refusals))

    def transact(self, work, **options):
        if threading.current_thread().name == "wfcore-action" and next(self.refusals, None) is not None:
            return Failure(stores.StoreFailure("too many clients", transient=True))
        return super().transact(work, **options)


@pytest.mark.parametrize("tries_seconds", [0, 3600], ids=["going back", "trying on"])
def test_a_start_waits_for_the_database(engine_on, monkeypatch, tries_seconds):
    monkeypatch.setattr(performers, "_START_TRIES_SECONDS", tries_seconds)
    monkeypatch.setattr(performers, "_START_PAUSE_SECONDS", 0)
    parent = workflow("parent", '<task type="start" id="s" workflow="child"/>')
    engine = engine_on(Crowded(refusals=1000), parent, workflow("child", call("a", "missing")))
    engine.start_many("parent", [{}] * 30)
    engine.run_due()
    assert (statuses(engine), engine.reviews.list()) == ({"completed": 30, "active": 30}, [])
