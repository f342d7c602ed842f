import gc
from datetime import UTC, datetime

import pytest

from wfcore_adapters import Engine
from wfcore_adapters.stores import MemoryStore
from workers.harness import call, until, workflow, working


@pytest.fixture(autouse=True)
def usual_threshold():
    usual = gc.get_threshold()
    yield
    gc.set_threshold(*usual)


def thresholds_in_rounds():
    seen = []

    def clock():
        seen.append(gc.get_threshold()[0])
        return datetime(2030, 1, 1, tzinfo=UTC)

    async def step():
        pass

    steps = workflow("w", call("a", "step"))
    with Engine(MemoryStore(), workflows=steps, handlers={"step": step}, clock=clock) as engine:
        engine.start_many("w", [{}] * 200)
        engine.run_due()
    return set(seen)


def test_the_collector_is_held_back_only_while_a_worker_is_busy():
    gc.set_threshold(701, 11, 12)
    assert thresholds_in_rounds() == {701, 20_000}
    assert gc.get_threshold() == (701, 11, 12)


@pytest.mark.parametrize("own", [0, 50_000])
def test_a_host_that_collects_less_keeps_its_setting(own):
    gc.set_threshold(own)
    assert thresholds_in_rounds() == {own}
    assert gc.get_threshold()[0] == own


def test_a_worker_that_has_gone_idle_lets_the_collector_be():
    gc.set_threshold(701)
    seen = set()

    async def step():
        seen.add(gc.get_threshold()[0])

    steps = workflow("w", call("a", "step") + call("b", "step"))
    with Engine(MemoryStore(), workflows=steps, handlers={"step": step}) as engine:
        engine.start_many("w", [{}] * 200)
        with working(engine):
            until(lambda: 20_000 in seen)
            until(lambda: gc.get_threshold()[0] == 701)
