"""Coincidences that random runs reach too seldom, or that they do not model."""

import pytest

from faults.dice import Dice
from faults.store import Database, FaultyStore
from support.xml_tasks import call, for_each, parallel, tag, wait, workflow
from wfcore import Succeeded
from wfcore.values.times import HOUR, SECOND
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.runtime import commit
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.jobs import JobReport
from wfcore_adapters.stores.tables import INSTANCES, QUEUES

LEASE = 60 * SECOND


class Script(Dice):
    """Only the faults in `striking` strike."""

    striking = ()

    def strikes(self, fault, where=""):
        return fault in self.striking


class Bench:
    def __init__(self, *tasks):
        self.dice, database = Script(0), Database()
        database.on_commit = lambda changes: None
        self.store = FaultyStore(database, self.dice, "host")
        self.engine = Engine(self.store, workflows=workflow(*tasks), clock=self.dice.now)

    def worker(self):
        worker = Coordinator(self.engine._runtime, lambda call: call.handler in "ab", LEASE, "worker")
        worker.survey()
        return worker

    def lose_the_answer(self, worker):
        self.dice.striking = ["answer lost, commit happened"]
        with pytest.raises(StoreFailed):
            worker.round(4)
        self.dice.striking = []


def test_a_claim_whose_answer_was_lost_is_begun_once_the_worker_learns_of_it():
    bench = Bench(call("a"))
    bench.engine.start("flow")
    bench.lose_the_answer(worker := bench.worker())
    assert [job.work.task for job in worker.round(4)] == ["a"]


@pytest.mark.parametrize("noticed", [True, False])
def test_a_claim_that_timed_out_meanwhile_is_not_begun(noticed):
    bench = Bench(call("a", timeout=30))
    instance_id = bench.engine.start("flow")
    bench.lose_the_answer(worker := bench.worker())
    bench.dice.elapsed += 31 * SECOND
    if noticed:
        bench.engine.signal(instance_id, "anything")
    assert worker.round(4) == worker.round(4) == []
    [entry] = bench.engine.reviews.list()
    assert "Nothing was done" in entry.late_results[0]


def test_a_claim_that_was_revoked_is_not_begun_after_the_clock_is_set_back():
    bench = Bench(call("a"))
    bench.engine.start("flow")
    bench.lose_the_answer(worker := bench.worker())
    bench.dice.skew = 2 * LEASE
    bench.worker().round(4)
    bench.dice.skew = 0
    assert [entry.code for entry in bench.engine.reviews.list()] == ["worker_lost"]
    assert worker.round(4) == []


def test_a_worker_that_still_holds_jobs_is_not_forgotten():
    """Without its row it would take the round for failed, and keep the job for ever."""
    bench = Bench(call("a", timeout="1d"))
    instance_id = bench.engine.start("flow")
    bench.lose_the_answer(worker := bench.worker())
    bench.dice.elapsed += HOUR
    bench.worker().round(4, do_due_work=False)
    for _ in range(5):
        worker.survey()
        worker.reports += [JobReport(job, Succeeded(job.work.id)) for job in worker.round(4)]
    assert bench.engine.instance(instance_id).status == "completed"


def test_a_worker_waits_for_no_queue():
    bench = Bench(parallel("both", call("a", queue="x"), call("b", queue="y")))
    bench.engine.start("flow")
    assert len(bench.worker().round(4)) == 2
    assert QUEUES not in bench.store.waited_for


def test_a_worker_does_not_wait_for_a_large_run_that_holds_its_timer_up():
    bench = Bench(tag("timer"), parallel("both", call("a"), wait("pause", for_="1d")))
    bench.engine.timers.wake("flow")
    worker = bench.worker()
    [job] = worker.round(4)
    bench.engine.signal(job.key[0], "large", "x" * 10_000)
    bench.dice.elapsed += 2 * LEASE
    bench.worker().round(4)
    assert bench.engine.instance(job.key[0]).status == "active_with_errors"
    bench.engine.timers.wake("flow")
    worker.survey()
    assert not worker.has_work(4)
    assert INSTANCES not in bench.store.waited_for


def test_a_timer_whose_run_cannot_take_its_first_step_leaves_one_dead_letter(monkeypatch):
    bench = Bench(tag("timer"), call("a"))
    bench.engine.timers.wake("flow")
    step, failures = commit.Draft, iter(range(3))

    def broken(*arguments, **options):
        return step(*arguments, **options) if next(failures, None) is None else 1 / 0

    with monkeypatch.context() as patching:
        patching.setattr(commit, "Draft", broken)
        assert bench.worker().round(4) == []
    [letter] = bench.engine.dead_letters.list()
    bench.engine.dead_letters.requeue(letter.id)
    assert [job.key[0] for job in bench.worker().round(4)] == [letter.instance_id]


@pytest.mark.parametrize(("away", "left"), [(0, 72), (31 * SECOND, 0)])
def test_a_crowd_of_outcomes_takes_several_rounds_unless_their_time_is_up(away, left):
    bench = Bench(for_each("each", "range(200)", call("a", timeout=30), concurrency=200))
    instance_id = bench.engine.start("flow")
    worker = Coordinator(bench.engine._runtime, lambda call: True, LEASE, "worker", concurrency=300)
    worker.survey()
    for job in worker.round(300):
        job.ended_in_time = True
        worker.reports.append(JobReport(job, Succeeded(job.work.id)))
    bench.dice.elapsed += away
    worker.round(0)
    assert len(worker.reports) == left
    worker.round(0)
    assert (bench.engine.instance(instance_id).status, bench.engine.reviews.list()) == ("completed", [])
