"""Deadlines on a calendar, and the time that a timer's run stands for."""

from datetime import UTC, datetime, timedelta

import pytest

import wfcore
from support.xml_tasks import call, for_each, params, set_var, simulate, tag, task, try_catch, wait, workflow
from wfcore.graph import mermaid
from wfcore.scheduling import Timer
from wfcore.testing import Simulation, fails, run_scenario, succeeds
from wfcore_adapters.testing import SimulatedEngine

BERLIN = "Europe/Berlin"
START = "2030-01-07T00:00:00Z"
TIMER = tag("timer", retries=1)
READS = call("load", params(at="{{ scheduled_at }}"))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def parsed(*content, **attributes):
    return wfcore.parse(workflow(*content, **attributes)).unwrap()


def found_in(*content, **attributes):
    found = wfcore.check(parsed(*content, **attributes))
    return [each.message for each in (*found.problems, *found.warnings)]


@pytest.mark.parametrize(
    ("attributes", "end"),
    [
        ({"for_": "P3M"}, "2030-04-07T00:00"),
        ({"for_": "P3M", "zone": "{{ zone }}"}, "2030-04-06T23:00"),
        ({"until": "'2030-07-01'", "zone": BERLIN}, "2030-06-30T22:00"),
        ({"until": "'2030-07-01T00:00Z'", "zone": BERLIN}, "2030-07-01T00:00"),
        ({"signal": "paid", "timeout": "P1Y"}, "2031-01-07T00:00"),
        ({"signal": "paid", "timeout": "2030-02-01T09:00+01:00"}, "2030-02-01T08:00"),
        ({"signal": "paid", "timeout": "{{ '2030-02-01' }}", "zone": BERLIN}, "2030-01-31T23:00"),
        ({"signal": "paid", "timeout": "2020-02-01", "zone": BERLIN}, "2030-01-07T00:00"),
        ({"signal": "paid", "timeout": "3600"}, "2030-01-07T01:00"),
    ],
)
def test_a_wait_ends_on_time(attributes, end):
    on_timeout = tag("on_timeout") if "timeout" in attributes else ""
    run = simulate(wait("pause", on_timeout, **attributes), context={"zone": BERLIN}).run()
    assert (run.status, run.now) == ("completed", utc(end))


def test_a_human_task_is_due_at_a_dates_local_midnight():
    run = simulate(task("human", "sign", timeout="2030-01-09", zone="America/New_York")).advance(0)
    assert run.human_tasks[0].due_at == utc("2030-01-09T05:00")
    run.at("2d5h").complete("sign").expect(status="completed")


def test_a_kept_signal_counts_though_the_deadline_has_passed():
    run = simulate(wait("pause", for_=10), wait("paid", signal="paid", timeout="2020-01-01T00:00Z"))
    run.signal("paid").run().expect(status="completed", errors=0)


def test_monthly_billing_does_not_drift():
    due = wait("due", until=f"'2030-01-31T09:00+01:00' | plus('P' ~ item ~ 'M', '{BERLIN}')")
    run = simulate(for_each("months", "range(63)", due, call("bill", params(at="{{ now }}")))).run()
    billed = [each.params["at"][:13] for each in run.actions()]
    assert billed[:4] == ["2030-01-31T08", "2030-02-28T08", "2030-03-31T07", "2030-04-30T07"]
    assert (billed[25], billed[62]) == ("2032-02-29T08", "2035-03-31T07")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (wait("w", signal="s", timeout="2030-02-01"), "timeout: the date '2030-02-01' needs a zone"),
        (wait("w", signal="s", timeout="2030-02-01T09:00"), "has no offset"),
        (wait("w", signal="s", timeout="2030-02-30", zone=BERLIN), "is not a time such as"),
        (wait("w", for_="2030-02-01T09:00Z"), "is not a duration"),
        (wait("w", for_="P1.5M"), "a fraction of a month"),
        (wait("w", for_="1d", zone="Berlin"), "zone: the zone is not a known one"),
        (task("human", "h", zone=BERLIN), "a zone here is for the timeout"),
        (call("c", timeout="P1M"), "a fixed length is needed here"),
        (try_catch("t", call("c"), max=1, backoff="1d,P1Y"), "a fixed length is needed here"),
    ],
)
def test_what_the_parser_refuses(content, message):
    [problem] = wfcore.parse(workflow(content)).failure()
    assert message in problem.message


@pytest.mark.parametrize(
    ("attributes", "value", "message"),
    [
        ({"until": "value"}, "2030-02-01", "until: the date '2030-02-01' needs a zone"),
        ({"until": "value"}, 1_900_000_000, "is not a time"),
        ({"until": "value", "zone": "Asia/Tokyo"}, "0001-01-01", "outside the years"),
        ({"for_": "1d", "zone": "{{ value }}"}, None, "the zone is not a known one"),
    ],
)
def test_what_fails_the_task(attributes, value, message):
    [failure] = simulate(wait("w", **attributes), context={"value": value}).run().reviews
    assert (failure.code, message in failure.error) == ("expression", True)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"until": "day", "zone": BERLIN}, None),
        ({"signal": "s", "timeout": "{{ now | plus_business_days(1, holidays=[day], weekend=[]) }}"}, None),
        ({"for_": "{{ 'P1M' }}"}, None),
        ({"until": "day | at_time('09:00')"}, None),
        ({"signal": "s", "timeout": "{{ day | plus_business_days(2) }}"}, "a date with a zone"),
        ({"for_": "1d", "zone": "{{ day }}"}, "does not fit zone"),
        ({"until": "now | plus('P1M', 'Berlin')"}, "expected a zone"),
        ({"until": "now | at_time('9am')"}, "expected a time of day"),
        ({"until": "now | plus_business_days(1, holidays=[now])"}, "expected a date"),
        ({"until": "now | plus_business_days(1, weekend=['Sonntag'])"}, "expected a day's name"),
    ],
)
def test_what_the_checker_finds(attributes, message):
    found = found_in(tag("input", name="day", type="date"), wait("w", **attributes))
    assert [message in each for each in found] == ([True] if message else [])


@pytest.mark.parametrize(("kind", "attributes"), [("human", {}), ("wait", {"signal": "paid"})])
def test_a_live_task_does_not_migrate_to_another_zone(kind, attributes):
    old, new = (task(kind, "w", timeout="P1M", zone=zone, **attributes) for zone in (BERLIN, "UTC"))
    run = simulate(old).advance(0)
    assert wfcore.migrate(run.definition, parsed(new), run.state, run.now).failure() == (
        "the task w is under way, so the change to its zone would have no effect",
    )
    assert "zone = Europe/Berlin" in mermaid(run.definition)


def test_the_simulators_count_months():
    start, flow = utc("2030-01-31"), workflow(wait("paid", signal="paid", timeout="P2M"))
    assert Simulation(flow, start=start).advance("P1M").now == utc("2030-02-28")
    with SimulatedEngine([flow], start=start) as engine:
        engine.advance("P1M")
        assert engine.now == utc("2030-02-28")
    scenario = """
        start = 2030-01-31T00:00:00Z
        until = "P1Y"
        events = [{at = "P1M", signal = "paid"}]
        expect = {ended_at = "P1M"}
    """
    run = run_scenario(wfcore.parse(flow).unwrap(), scenario).unwrap()
    assert (run.passed, run.report.ended_at, run.simulation.now) == (True, 28 * 86400, utc("2031-01-31"))


# scheduled_at


@pytest.mark.parametrize(
    ("cron", "late", "latest"),
    [
        ("* * * * *", timedelta(days=365, seconds=59.5), "2031-01-07T00:00"),
        ("* * * 1 *", timedelta(days=200), "2030-01-31T23:59"),
        ("@daily", timedelta(days=1), "2030-01-08T00:00"),
        ("@daily", timedelta(days=1, microseconds=-1), "2030-01-07T00:00"),
    ],
)
def test_one_run_for_missed_times_stands_for_the_latest(cron, late, latest):
    assert Timer(cron).stands_for(utc("2030-01-07"), utc("2030-01-07") + late) == utc(latest)


def test_a_retry_stands_for_the_same_time():
    run = simulate(TIMER, READS, timer=True).script("load", fails(), succeeds()).run()
    assert (run.calls, [each.params for each in run.actions()]) == (
        ["0 load", "60 load"],
        [{"at": START}] * 2,
    )


def test_a_strict_workflow_takes_scheduled_at_as_a_time():
    run = simulate(TIMER, READS, strict=True, context={"scheduled_at": "2020-01-01T01:00+01:00"}).run()
    assert run.context["scheduled_at"] == "2020-01-01T00:00:00Z"
    with pytest.raises(ValueError, match="scheduled_at must be a time"):
        simulate(TIMER, READS, strict=True, context={"scheduled_at": "yesterday"})


def test_the_checker_knows_scheduled_at_where_there_is_a_timer():
    again = task("start", "again", params(scheduled_at="{{ now }}"), workflow="flow")
    assert found_in(TIMER, READS, again, strict=True) == []
    assert "is not defined" in found_in(READS, strict=True)[0]
    assert "does not fit for" in found_in(TIMER, wait("w", for_="{{ scheduled_at }}"))[0]


@pytest.mark.parametrize(
    "own",
    [
        for_each("each", "[1]", set_var("plan", scheduled_at="{{ item }}")),
        for_each("each", "[1]", call("plan", into="scheduled_at")),
    ],
)
def test_a_workflows_own_scheduled_at_is_left_alone(own):
    simulate(TIMER, own, timer=True).run().expect(status="completed", absent=["scheduled_at"])


def test_an_instance_from_before_the_timer_would_miss_scheduled_at():
    paid = wait("paid", signal="paid")
    before, since = simulate(paid).run(), simulate(TIMER, paid).run()
    new = parsed(TIMER, paid, READS)
    assert wfcore.migrate(before.definition, new, before.state, before.now).failure() == (
        "the task load will miss the variable scheduled_at",
    )
    assert wfcore.migrate(since.definition, new, since.state, since.now).unwrap()
