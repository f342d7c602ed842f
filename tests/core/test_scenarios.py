"""Scenario files, the simulation beneath them, and the timeline that a failure shows."""

import codecs
import subprocess
import sys
from decimal import Decimal

import pytest

import wfcore
from support.xml_tasks import (
    call,
    for_each,
    parallel,
    set_var,
    simulate,
    tag,
    task,
    try_catch,
    wait,
    webhook,
    workflow,
)
from wfcore.history import Kind, Record
from wfcore.hosting import timeline
from wfcore.testing import Endless, fails, postponed, run_scenario, succeeds
from wfcore.testing.host import START
from wfcore.testing.scenario import parse_scenario


def play(scenario, *content):
    return run_scenario(wfcore.parse(workflow(*content)).unwrap(), scenario)


def report(scenario, *content):
    return play(scenario, *content).unwrap().report


def problems(result):
    return [str(problem) for problem in result.failure()]


def test_importing_the_core_leaves_the_test_helpers_out():
    code = "import sys, wfcore; sys.exit('wfcore.testing' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_report_has_exactly_the_documented_keys():
    scenario = (
        'until = 70\noutcomes.send = [{error = "down", after = 0.5}]\nevents = [{at = 1, release = "send"}]'
    )
    assert report(scenario, try_catch("guard", call("send"), max=2)).as_dict() == {
        "status": "active",
        "result": None,
        "context": {},
        "calls": ["0 send", "60.5 send"],
        "ended_at": None,
        "resume_at": 121,
        "tasks": {"guard": "waiting", "send": "waiting"},
        "reviews": [],
        "errors": 2,
        "refused": 1,
    }


def test_action_timeouts_and_escalation_are_no_planned_wake_up():
    scenario = 'until = 5\noutcomes = {a = [{after = 100}], b = [{error = "down"}]}'
    assert report(scenario, parallel("both", call("a"), call("b"))).resume_at is None


def test_each_item_has_its_own_place_in_the_most_specific_script():
    scenario = """[outcomes]
    pick = [{postpone = 1}, {}]
    "pick[1]" = [{postpone = 2}, {}]
    "pick[1][1]" = [{postpone = 3}, {}]"""
    loops = for_each(
        "rows", "[0, 1]", for_each("cells", "[0, 1]", call("pick"), concurrency=2), concurrency=2
    )
    assert report(scenario, loops).calls[4:] == [
        "1 pick[0][0]",
        "1 pick[0][1]",
        "2 pick[1][0]",
        "3 pick[1][1]",
    ]


def test_at_one_instant_outcomes_come_first_then_each_event_then_deadlines():
    scenario = """outcomes.slow = [{after = 10}]
    events = [{at = 10, complete = "first"}, {at = 10, complete = "second"},
              {at = 10, signal = "paid"}, {at = 2, signal = "x"}]"""
    people = call("slow") + call("quick") + task("human", "first") + call("between") + task("human", "second")
    done = report(scenario, parallel("both", people, wait("paid", signal="paid", timeout=10)))
    assert (done.status, done.ended_at, done.refused) == ("completed", 10, 0)


def test_an_event_comes_before_a_retry_that_is_due_at_its_instant():
    scenario = 'outcomes.send = [{error = "down"}]\nevents = [{at = 60, cancel = true}]'
    assert report(scenario, try_catch("guard", call("send"), max=1)).calls == ["0 send"]


def test_until_includes_its_own_instant_and_nothing_later():
    done = report(
        "until = 10\nevents = [{at = 11, cancel = true}]", wait("a", for_=10), call("b"), wait("c", for_=1)
    )
    assert (done.calls, done.tasks, done.resume_at) == (["10 b"], {"c": "waiting"}, 11)


def test_events_that_find_nothing_are_counted_as_refused():
    scenario = """events = [
        {at = 0, complete = "approve"}, {at = 0, discard = "send"}, {at = 5, complete = "approve"},
        {at = 6, complete = "approve"}, {at = 7, signal = "paid"}, {at = 8, cancel = true}]"""
    assert report(scenario, call("send"), wait("pause", for_=1), task("human", "approve")).refused == 5


@pytest.mark.parametrize("start", ["2031-05-01T12:00:00+02:00", '"2031-05-01T10:00:00Z"'])
def test_times_count_from_start(start):
    done = report(f"start = {start}", wait("pause", for_=60), set_var("set", at="{{ now }}"))
    assert (done.context, done.ended_at) == ({"at": "2031-05-01T10:01:00Z"}, 60)


def test_outputs_are_merged_as_written():
    assert report("", webhook("hook")).context == {
        "hook_status": 200,
        "hook_response": None,
        "hook_headers": {},
    }
    scenario = "context.day = 2030-01-07\noutcomes.hook = [{outputs = {price = 12.50, rate = 0.1}}]"
    assert repr(report(scenario, call("hook")).context) == repr(
        {"day": "2030-01-07", "price": Decimal("12.50"), "rate": 0.1}
    )


def test_a_file_from_a_windows_editor_is_read_or_its_encoding_named():
    text = 'until = 5\r\n[context]\r\nname = "Jörg"\r\nnote = """a\r\nb"""\r\n'
    assert parse_scenario(codecs.BOM_UTF8 + text.encode()).unwrap().context == {
        "name": "Jörg",
        "note": "a\nb",
    }
    for encoding, place in (("utf-16", "1:1"), ("cp1252", "3:10")):
        [problem] = problems(parse_scenario(text.encode(encoding)))
        assert problem.startswith(f"{place}: this is not UTF-8 text; save the file as UTF-8")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("until = 5\nuntil 6", "2:7: not valid TOML: Expected '='"),
        ("a = " + "[" * 100_000, "not valid TOML"),
        ("context.n = nan", "context: the value.n: nan is not a finite number"),
        ("start = 2030-01-07T00:00:00", "start: the time '2030-01-07T00:00:00' has no offset"),
        ("start = 9999-12-31T00:00:00Z", "start: must lie in the years"),
        ("events = 5", "events: must be a table"),
        ("events = [5]", "event 1: must be a table"),
        ("outcomes.send = 'down'", "outcomes.send, outcome 1: must be a table"),
        ("outcomes.send = []", "outcomes.send: needs at least one outcome"),
        ("expect.calls = ['send']", "expect: calls: 'send' is not of the form"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_scenario_gets_a_message_that_names_the_cause(text, problem):
    [found] = problems(parse_scenario(text))
    assert found.startswith(problem)


def test_every_problem_comes_at_once_with_the_spelling_meant():
    scenario = """untill = 5
    outcomes.send = [{eror = "down"}, {error = "x", lost = "reply_lots"}, {code = "503"}]
    events = [{signal = "paid"}, {at = -1, cancel = false}]
    expect = {status = "complete", call = []}"""
    assert problems(parse_scenario(scenario)) == [
        "unknown key 'untill'; did you mean 'until'?",
        "outcomes.send, outcome 1: unknown key 'eror'; did you mean 'error'?",
        "outcomes.send, outcome 2: lost: 'reply_lots' is not one of timeout, reply_lost, worker_lost; "
        "did you mean 'reply_lost'?",
        "outcomes.send, outcome 2: needs exactly one of error, lost",
        "outcomes.send, outcome 3: code goes only with error",
        "event 1: needs at, its time in seconds from the start",
        "event 2: at: -1 is not a duration such as 90, 5m, 1h30m, 2d or PT5M",
        "event 2: cancel: must be true",
        "expect: status: 'complete' is not one of active, active_with_errors, completed, stopped, failed, "
        "cancelled; did you mean 'completed'?",
        "expect: unknown key 'call'; did you mean 'calls'?",
    ]


def test_a_scenario_that_does_not_fit_its_workflow_is_refused():
    scenario = """timer = true
    outcomes = {sned = [{}], "send[0]" = [{}], pause = [{}], "send[" = [{}]}
    events = [{at = 1, complete = "send"}, {at = 1, release = "pase"}]"""
    assert problems(play(scenario, tag("input", name="n"), call("send"), wait("pause", for_=1))) == [
        "the input n is required",
        "the workflow flow has no <timer>",
        "outcomes: the workflow has no task 'sned'; did you mean 'send'?",
        "outcomes: send[0] names no task: send lies in no for_each",
        "outcomes: pause is a wait; only actions and on_close handlers have outcomes",
        "outcomes: 'send[' is not a task such as send, or an item's such as send[2]",
        "event 1: send is a call; only a human task is completed, claimed or delegated",
        "event 2: the workflow has no task 'pase'; did you mean 'pause'?",
    ]


@pytest.mark.parametrize(
    ("scenario", "flow", "cause"),
    [
        ("outcomes.it = [{postpone = 60}]", call("it"), "it is put off for ever"),
        (
            "outcomes.it = [{postpone = 60, after = 1}]",
            for_each("each", "[1, 2, 3]", call("it"), concurrency=3),
            "is put off",
        ),
        ("outcomes.it = [{error = 'no'}]", wait("it", for_=1, on_close="check"), "it is put off for ever"),
        ("until = 5\noutcomes.it = [{postpone = 0}]", call("it"), "the clock cannot move"),
    ],
)
def test_a_scenario_without_end_is_stopped(scenario, flow, cause):
    [problem] = problems(play(scenario, flow))
    assert cause in problem


def test_polling_that_something_else_ends_is_not_endless():
    polling = "outcomes.it = [{postpone = 60}]\n"
    assert (
        report(polling, parallel("race", call("it"), wait("limit", for_="5h"), join="first")).ended_at
        == 18000
    )
    assert (
        report(polling, wait("it", signal="go", on_close="check", timeout=300)).status == "active_with_errors"
    )
    assert report(polling + "events = [{at = 999, cancel = true}]", call("it")).ended_at == 999


def test_any_other_endless_workflow_meets_a_bound(monkeypatch):
    monkeypatch.setattr("wfcore.testing.host._MOST_WORK", 500)
    with pytest.raises(Endless, match="still busy after 500"):
        simulate(task("while", "loop", wait("pause", for_=1), test="true")).run()


def test_every_key_of_expect_is_compared():
    scenario = """context = {n = 1, price = 0.10, gone = 0}
    [expect]
    status = "failed"
    result = 1
    context = {n = true, price = 0.1, prize = 1}
    absent = ["gone", "other"]
    calls = ["0 b", "0 a", "5 c"]
    ended_at = 5
    resume_at = 5
    tasks = {a = "error"}
    reviews = ["a new"]
    errors = 1
    refused = 1"""
    assert play(scenario, call("a"), call("b"), call("c")).unwrap().differences == (
        'status: expected "failed", got "completed"',
        "result: expected 1, got null",
        "context.n: expected true, got 1",
        "context.prize: expected 1, but it is absent; did you mean 'price'?",
        "context.gone: expected it absent, got 0",
        'calls: expected but not made: ["5 c"]',
        'calls: made but not expected: ["0 c"]',
        "ended_at: expected 5, got 0",
        "resume_at: expected 5, got null",
        'tasks: expected {"a": "error"}, got {}',
        'reviews: expected ["a new"], got []',
        "errors: expected 1, got 0",
        "refused: expected 1, got 0",
    )


def test_a_failing_assertion_shows_the_timeline_and_the_difference():
    run = simulate(try_catch("guard", for_each("each", "[1]", call("send")), max=1), title="Orders")
    run.script("send", fails("down", code="503"), postponed(30), succeeds()).run()
    with pytest.raises(AssertionError) as failure:
        run.expect(errors=0)
    assert str(failure.value).splitlines() == [
        "Timeline:",
        "  +0s     (workflow)  started     Orders",
        "  +0s     each        entered     1 item",
        "  +0s     send[0]     started",
        "  +0s     send[0]     failed      down (code 503)",
        "  +0s     send[0]     will retry  Retry 1 of 1 in 1m",
        "  +1m     send[0]     started     attempt 2",
        "  +1m     send[0]     postponed   Not finished yet",
        "  +1m30s  send[0]     succeeded   attempt 2",
        "  +1m30s  (workflow)  finished    Completed",
        "",
        "Not as expected:",
        "  errors: expected 0, got 1",
    ]


def test_a_slip_in_a_test_is_an_error():
    with pytest.raises(ValueError, match="did you mean 'status'"):
        simulate(call("send")).expect(statu="completed")
    with pytest.raises(ValueError, match="did you mean 'send'"):
        simulate(call("send")).script("sned", fails())
    with pytest.raises(ValueError, match="already at 10 seconds"):
        simulate(call("send")).advance(10).at(5)


def test_a_timeline_aligns_wide_letters_and_neutralises_controls():
    records = [
        Record(START, Kind.FAILED, "a\nb\x1b[2J\u202e\ud800", "注文", actor="user:\r1"),
        Record(START, Kind.NOTE, "fine", "order"),
    ]
    assert timeline(records).splitlines() == [
        r"2030-01-07 00:00:00Z  注文   failed  a\nb\x1b[2J\u202e\ud800 (by user:\r1)",
        "2030-01-07 00:00:00Z  order  note    fine",
    ]
    assert timeline([]) == ""
