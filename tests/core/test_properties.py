"""Seeded random workflows under random outcomes and events. `RandomRun` holds the properties."""

import random

import pytest

import wfcore
from support.random_runs import RandomRun
from support.random_workflows import random_workflow
from wfcore.tasks import TASK_TYPES


@pytest.mark.parametrize("seed", range(90))
def test_every_step_keeps_the_properties_and_the_instance_can_finish(seed):
    assert RandomRun(seed, depth=1 + seed % 3).play().state.status.finished


def test_the_generator_is_reproducible_and_uses_every_task_type():
    used = set()
    for seed in range(80):
        flow = random_workflow(random.Random(seed))
        assert flow == random_workflow(random.Random(seed))
        used |= {task.type for task in wfcore.parse(flow.xml).unwrap().tasks.values()}
    assert used >= TASK_TYPES.keys()
