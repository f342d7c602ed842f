"""Instances that always have a next step cannot keep waiting jobs from their turn."""

from datetime import timedelta

import pytest

from wfcore import Succeeded
from wfcore.values.times import ANY_TIME, SECOND
from wfcore_adapters import stores
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.jobs import JobReport
from workers.harness import call, workflow


def steps(name, count):
    return workflow(name, *(call(f"{name}{number}") for number in range(count)))


def rounds(first, waiting, *, concurrency, seconds_each=0):
    """Yields the tasks that each round claims. The instances of `first` have filled the slots before."""
    now = ANY_TIME
    flows = [steps("long", 200), steps("ten", 10), steps("one", 1)]
    engine = Engine(stores.MemoryStore(), workflows=flows, clock=lambda: now)
    worker = Coordinator(engine._runtime, lambda call: True, 3000 * SECOND, "worker", concurrency=concurrency)
    claimed = []
    for batch in (first, waiting):
        for name, count in batch.items():
            engine.start_many(name, [{}] * count)
        worker.survey()
        claimed = claimed or worker.round(concurrency)
    while claimed:
        now += timedelta(seconds=seconds_each)
        worker.reports += [JobReport(job, Succeeded(job.work.id)) for job in claimed]
        claimed = worker.round(concurrency)
        yield [job.work.task for job in claimed]


@pytest.mark.parametrize(
    ("concurrency", "seconds_each", "most_rounds"),
    [(1, 0, 32), (64, 0, 32), (1, 1, 8), (64, 1, 1), (64, 0.01, 10)],
)
def test_a_waiting_job_gets_its_turn(concurrency, seconds_each, most_rounds):
    long = {"long": min(concurrency, 56)}
    claims = rounds(long, {"one": 1}, concurrency=concurrency, seconds_each=seconds_each)
    assert any("one0" in next(claims) for _ in range(most_rounds))


def test_beside_slow_steps_it_is_one_slot_in_eight():
    claims = rounds({"long": 56}, {"one": 200}, concurrency=64, seconds_each=1)
    assert [next(claims).count("one0") for _ in range(10)] == [7] * 10


def test_quick_instances_come_to_their_end_without_being_swapped():
    claims = list(rounds({"ten": 56}, {"ten": 5 * 56}, concurrency=64, seconds_each=0.005))
    assert [set(tasks) for tasks in claims[:-1]] == [{f"ten{number % 10}"} for number in range(1, 60)]
