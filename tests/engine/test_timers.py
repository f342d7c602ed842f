from datetime import UTC, datetime

import pytest

from support.engines import WAIT, at_once, call, raising
from wfcore_adapters.errors import NotFound
from wfcore_adapters.performers.handler_api import Fail

STOP = '<task type="stop" id="halt"/>'
FIVE = '<timer cron="*/5 * * * *" {}/>'


@pytest.mark.parametrize(("month", "day", "fires"), [(3, 28, "01:00"), (10, 24, "00:30")])
def test_a_fixed_time_fires_once_on_the_night_of_a_clock_change(make, clock, month, day, fires):
    clock.now = datetime(2026, month, day, 23, tzinfo=UTC)
    engine = make('<timer cron="30 2 * * *" zone="Europe/Berlin"/>', STOP)
    for _ in range(20):
        engine.run_due()
        assert engine.timers.list()[0].next_at > clock.now
        clock.advance("15m")
    assert [f"{run.created_at:%H:%M}" for run in engine.instances()] == [fires]


@pytest.mark.parametrize(
    ("catch_up", "down", "runs"), [("once", "32m", 1), ("all", "32m", 6), ("none", "33m", 0)]
)
def test_missed_runs(make, clock, catch_up, down, runs):
    engine = make(FIVE.format(f'catch_up="{catch_up}"'), call(), work=lambda: None)
    engine.run_due()
    clock.advance(down)
    assert engine.run_due() == runs
    assert f"{engine.timers.list()[0].next_at:%H:%M}" == "00:35"


def stood_for(engine):
    return sorted(engine.instance(run.id).context["scheduled_at"][11:] for run in engine.instances())


@pytest.mark.parametrize(
    ("catch_up", "down", "minutes"),
    [("once", "18m", [15]), ("all", "18m", [5, 10, 15]), ("none", "16m", [15]), ("none", "18m", [])],
)
def test_a_late_run_knows_the_time_that_it_stands_for(make, clock, catch_up, down, minutes):
    engine = make(FIVE.format(f'catch_up="{catch_up}"'), call(), work=lambda: None)
    engine.run_due()
    clock.advance(down)
    engine.run_due()
    assert stood_for(engine) == [f"00:{minute:02}:00Z" for minute in minutes]


def test_a_run_by_hand_stands_for_the_time_at_which_it_was_asked_for(make, clock):
    engine = make(FIVE.format(""), STOP)
    engine.timers.wake("w")
    clock.advance("1m")
    engine.run_due()
    engine.start("w")
    engine.start("w", {"scheduled_at": "2020-01-01T02:30:00Z"})
    engine.timers.wake("w")
    clock.advance("5m")
    engine.run_due()
    assert stood_for(engine) == ["00:00:00Z", "00:01:00Z", "00:05:00Z", "02:30:00Z"]


def test_a_timer_leaves_an_input_named_scheduled_at_alone(make, clock):
    engine = make('<input name="scheduled_at" type="integer" default="7"/><timer/>', STOP)
    engine.timers.wake("w")
    engine.run_due()
    assert engine.instance(engine.instances()[0].id).context == {"scheduled_at": 7}


def test_runs_do_not_overlap(make, clock):
    engine = make(FIVE.format(""), WAIT)
    for _ in range(4):
        engine.run_due()
        clock.advance("5m")
    [run] = engine.instances()
    engine.signal(run.id, "go")
    engine.run_due()
    assert [each.status for each in engine.instances()] == ["active", "completed"]
    assert run.actor == "timer:w"


def test_a_run_that_only_waits_for_review_holds_up_no_other(make, clock):
    engine = make(FIVE.format(""), call(), work=raising(Fail(unknown=True)))
    for _ in range(3):
        engine.run_due()
        clock.advance("5m")
    assert len(engine.reviews.list()) == 2


def test_several_engines_fire_a_timer_once(make, clock):
    engines = [make(FIVE.format(""), STOP) for _ in range(4)]
    for _ in range(5):
        assert at_once([engine.run_due for engine in engines]) == [0] * 4
        clock.advance("5m")
    assert len(engines[0].instances()) == 4


def test_pause_wake_and_resume(make, clock):
    engine = make(FIVE.format(""), STOP, workflows=[WAIT])
    assert engine.timers.pause("w").status == "paused"
    clock.advance("21m")
    for _ in range(2):
        engine.timers.wake("w", actor="user:3")
    engine.run_due()
    assert f"{engine.timers.resume('w').next_at:%H:%M}" == "00:25"
    engine.run_due()
    assert [run.actor for run in engine.instances()] == ["user:3"]
    with pytest.raises(NotFound, match="no <timer>"):
        engine.timers.wake("hold")


def test_without_cron_a_timer_retries_and_then_is_inactive(make, clock):
    engine = make("<timer/>", call(), work=raising(Fail()), timer_retries=1)
    engine.timers.wake("w")
    begun = []
    for _ in range(3):
        begun.append(engine.run_due())
        clock.advance("1m")
    [timer] = engine.timers.list()
    assert (begun, timer.status, timer.last_status) == ([1, 1, 0], "inactive", "failed")


def test_a_new_version_keeps_the_pause_and_one_without_a_timer_ends_it(make):
    make(FIVE.format(""), STOP).timers.pause("w")
    assert [(t.cron, t.status) for t in make('<timer cron="@daily"/>', STOP).timers.list()] == [
        ("@daily", "paused")
    ]
    assert make(STOP).timers.list() == []
