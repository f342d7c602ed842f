"""The verdict on an installation, and its last day."""

import asyncio

import pytest

from support.engines import WAIT, call, damage, put, raising, rows
from wfcore_adapters import Fail, InvalidInput, Queue
from wfcore_adapters.stores.tables import INSTANCES, JOBS, QUEUES

QUEUED = call(attributes='queue="erp"')
KEYED = call(attributes='queue="erp" queue_key="{{ tenant }}"')


def nothing():
    return None


def messages(engine, **options):
    health = engine.health(**options)
    assert health.ok == (not health.concerns)
    return [concern.message for concern in health.concerns]


def test_a_silent_worker_is_missed(make, clock):
    engine = make(WAIT)
    assert messages(engine) == ["No worker or cron call has been seen yet."]
    engine.run_due()
    clock.advance("9m")
    assert asyncio.run(engine.aio.health()).ok
    assert messages(engine, patience="5m") == ["No worker or cron call has been seen for 9m."]
    clock.advance("2m")
    assert (messages(engine), engine.health().patience) == (
        ["No worker or cron call has been seen for 11m."],
        60,
    )
    with pytest.raises(InvalidInput, match="patience"):
        engine.health(patience="soon")


def test_a_worker_without_the_handler_does_not_hide_the_work(make, clock):
    engine = make(call())
    engine.start_many("w", [{}] * 120)
    engine.run_due()
    assert messages(engine) == []
    clock.advance("11m")
    engine.run_due()
    assert messages(engine) == ["No worker has taken 120 actions for work; the oldest has waited 11m."]
    make(call(), work=nothing).run_due()
    assert messages(engine) == []


def test_work_that_a_dead_worker_holds_is_reported(make):
    engine = make(call())
    instance_id = engine.start("w")
    engine.run_due()
    put(engine, JOBS, rows(engine, JOBS)[0]._replace(lane=None, worker="gone"))
    assert messages(engine) == ["No worker has taken over 1 action from one that is gone."]
    assert [step.kind for step in engine.standing(instance_id).steps] == ["abandoned"]


@pytest.mark.parametrize("task", [QUEUED, KEYED])
def test_a_backlog_behind_a_rate_counts_only_once_the_rate_is_not_used(make, clock, task):
    engine, idle = make(task, work=nothing, queues={"erp": Queue(rate=2, per="1h")}), make(task)
    engine.start_many("w", [{"tenant": "a"}] * 5)
    assert engine.run_due() == 2
    for wait, expected in (("30m", 0), ("31m", 0), ("10m", 1)):
        clock.advance(wait)
        idle.run_due()
        assert [each.kind for each in engine.health().concerns] == ["untaken_work"] * expected


def test_pauses_are_named_and_hide_no_other_key(make, clock):
    engine = make(KEYED)
    engine.start("w", {"tenant": "a"})
    clock.advance("5m")
    engine.start("w", {"tenant": "b"})
    clock.advance("15m")
    engine.queues.pause("erp")
    engine.run_due()
    assert messages(engine) == ["The queue erp is paused."]
    engine.queues.resume("erp")
    engine.queues.pause("erp", key="a")
    assert messages(engine) == [
        "No worker has taken 1 action for work; the oldest has waited 15m.",
        "The queue erp is paused for 1 key.",
    ]


@pytest.mark.parametrize(("pause", "expected"), [("5s", []), ("1h", ["paused_queue"])])
def test_only_a_long_pause_by_the_target_is_a_concern(make, pause, expected):
    engine = make(QUEUED, work=raising(Fail(retry_after=pause)))
    engine.start("w")
    engine.run_due()
    assert [each.kind for each in engine.health().concerns] == expected


def test_overdue_timers_and_deadlines(make, clock):
    engine = make('<timer cron="0 * * * *"/>', '<task type="wait" id="rest" for="3h"/>')
    engine.run_due()
    clock.advance("1h20m")
    assert messages(engine)[1:] == ["The timer of w is 20m overdue: no worker has started it."]
    engine.run_due()
    assert messages(engine) == []
    clock.advance("3h5m")
    assert messages(engine)[1:] == [
        "A wait, retry or deadline is overdue in 1 instance.",
        "The timer of w is 2h25m overdue: an earlier run has not ended.",
    ]


def test_a_failed_timer_run_counts_until_one_succeeds(make):
    tasks = '<timer retries="0"/>', call()
    engine = make(*tasks, work=raising(Fail("No")))
    engine.timers.wake("w")
    engine.run_due()
    assert messages(engine) == ["The last run of w has failed."]
    engine.timers.wake("w")
    make(*tasks, work=nothing).run_due()
    assert messages(engine) == []


def test_a_run_that_waits_for_review_is_reported_and_holds_no_other_up(make):
    engine = make(
        '<timer retries="0"/><review owner="buyer"/>', call(), work=raising(Fail("No", unknown=True))
    )
    engine.timers.wake("w")
    engine.run_due()
    assert messages(engine) == ["The last run of w has a failed step that waits for review."]
    assert engine.timers.list()[0].waits_for is None


def test_dead_letters_are_counted_and_name_their_case(make):
    engine = make(call(), work=nothing, queues={"erp": Queue(rate=1)})
    instance_id = engine.start("w", ref="order:7")
    damage(engine, INSTANCES, "head", id=instance_id)
    damage(engine, QUEUES, "body", name="erp")
    engine.run_due()
    assert messages(engine) == ["The engine has set aside 2 dead letters."]
    assert [(each.workflow, each.ref) for each in engine.dead_letters.list()] == [
        (None, None),
        ("w", "order:7"),
    ]


def test_each_start_end_and_failure_counts_in_its_own_hour(make, clock):
    others = [
        b'<workflow id="failing" on_error="fail"><task type="fail" id="no"/></workflow>',
        b'<workflow id="reviewed"><task type="fail" id="no"/></workflow>',
    ]
    engine = make(WAIT, workflows=others)
    old = engine.start("w")
    engine.start("failing")
    clock.advance("1d")
    engine.start_many("w", [{}] * 2)
    clock.advance("59m59s")
    engine.start("failing")
    clock.advance("1s")
    engine.signal(old, "go")
    engine.start("reviewed")
    clock.advance("2h")
    hours = engine.activity()
    assert hours[-1].since == clock.now
    counts = [(hour.started, hour.ended, hour.failures) for hour in hours]
    assert counts == [*[(0, 0, 0)] * 20, (3, 1, 1), (1, 1, 1), (0, 0, 0), (0, 0, 0)]
