"""`<after>`: tasks beside another, for as long as that is live."""

import pytest

import wfcore
from support.xml_tasks import call, for_each, set_var, tag, task, try_catch, wait, workflow
from wfcore.graph import mermaid
from wfcore.testing import Simulation, fails, succeeds

REMIND = call("remind")


def after(*tasks, **attributes):
    return tag("after", *(tasks or [REMIND]), **{"for_": "4h"} | attributes)


def payment(*content, **attributes):
    return wait("payment", *content, signal="paid", **attributes)


def simulate(*content, script=(), **attributes):
    run = Simulation(workflow(*content, **attributes), reload=True)
    for name, outcomes in dict(script).items():
        run.script(name, *outcomes)
    return run


def hours_of(run, name="remind"):
    began = run.history[0].at
    started = [each for each in run.history if each.kind == "started" and each.task.startswith(name)]
    return [(each.at - began).total_seconds() / 3600 for each in started]


@pytest.mark.parametrize(
    ("attributes", "hours"),
    [({}, [4]), ({"every": "1d", "max": 3}, [4, 28, 52]), ({"every": "{{ 2 }}d"}, [4, 52, 100])],
)
def test_it_runs_on_time_while_the_task_waits(attributes, hours):
    run = simulate(payment(after(**attributes))).advance("5d")
    assert (hours_of(run), run.tasks) == (hours, {"payment": "waiting"})


def test_it_can_follow_the_business_days():
    morning = "{{ now | plus_business_days(2) | at_time('09:00') }}"
    run = simulate(payment(after(for_=morning, every=morning, max=3))).advance("30d")
    assert hours_of(run) == [2 * 24 + 9, 4 * 24 + 9, 8 * 24 + 9]  # Wednesday, Friday, Tuesday.


def test_it_ends_with_its_task():
    run = (
        simulate(payment(after(every="1d")), wait("later", for_="9d"))
        .advance("1d")
        .signal("paid")
        .advance("10d")
    )
    assert (hours_of(run), run.state.status) == ([4], "completed")


def test_it_ends_when_the_timeout_takes_the_place_of_its_task():
    late = tag("on_timeout", wait("later", for_="9d"))
    assert hours_of(simulate(payment(after(every="1d"), late, timeout="2d")).advance("20d")) == [4, 28]


def test_a_round_under_way_ends_at_the_timeout_too():
    slow, late = after(wait("pause", for_="3h"), REMIND), tag("on_timeout", wait("later", for_="9d"))
    run = simulate(payment(slow, late, timeout="5h")).advance("1d")
    assert (hours_of(run), run.tasks) == ([], {"later": "waiting"})


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        (after(every="1h", max=2), "is under way, so the change to its reminders would have no effect"),
        ("", "is live, and has gained or lost an <after>"),
        (after(every="1h", max=5) + after(call("other")), "is live, and has gained or lost an <after>"),
    ],
)
def test_a_change_to_them_is_a_reason_not_to_migrate(changed, reason):
    run = simulate(payment(after(every="1h", max=5))).advance("330m")
    new = wfcore.parse(workflow(payment(changed))).unwrap()
    assert wfcore.migrate(run.definition, new, run.state, run.now).failure() == (
        f"the task payment {reason}",
    )


def test_a_lower_max_counts_once_it_is_accepted():
    run = simulate(payment(after(every="1h", max=5))).advance("330m")
    new = wfcore.parse(workflow(payment(after(every="1h", max=2)))).unwrap()
    moved = wfcore.migrate(run.definition, new, run.state, run.now, accept=["payment"]).unwrap().state
    assert wfcore.step(new, moved, moved.resume_at).effects == ()


def test_each_round_has_a_key_of_its_own():
    run = simulate(payment(after(every="1h", max=3))).advance("1d")
    assert len({each.idempotency_key for each in run.actions()}) == 3


def test_reminders_that_were_missed_do_not_come_all_at_once():
    run = simulate(payment(after(set_var("note", seen="x"), every="1h"))).advance(0)
    late = wfcore.step(run.definition, run.state, run.now.replace(year=run.now.year + 1))
    assert [each.message for each in late.history if each.kind == "note"] == ["Reminder 1"]


@pytest.mark.parametrize("on_error", ["review", "fail"])
@pytest.mark.parametrize(
    ("reminder", "entry"), [(after(), "remind"), (after(for_="{{ 1 // 0 }}"), "payment.after")]
)
def test_its_errors_go_to_review_and_the_work_goes_on(reminder, entry, on_error):
    guarded = try_catch("guard", payment(reminder), catch=task("stop", "caught"), max=3)
    run = simulate(guarded, script={"remind": [fails("down")]}, on_error=on_error).advance("1d")
    assert ([each.task for each in run.reviews], run.state.status) == ([entry], "active_with_errors")
    run.signal("paid").advance(0)
    assert (run.state.status, run.reviews[0].resolution) == ("completed", "withdrawn")


def test_it_goes_on_while_its_task_is_in_error():
    run = simulate(call("book", after()), script={"book": [fails("down")]}).advance("1d")
    assert (hours_of(run), run.tasks, run.state.only_waits_for_review) == ([4], {"book": "error"}, True)


def test_one_in_error_does_not_free_the_slot_of_its_item():
    run = simulate(for_each("each", "[1, 2]", payment(after())), script={"remind": [fails("down")]}).advance(
        "1d"
    )
    assert run.tasks == {"payment[0]": "waiting", "remind[0]": "error"}


def test_it_can_end_the_case():
    block = task("sequence", "all", payment(), after(task("return", "late", tag("value", "late")), for_="9d"))
    assert simulate(block).advance("9d").state.result == "late"


def test_an_instance_can_start_at_its_task():
    run = simulate(task("stop", "early"), payment(after())).advance(0)
    state = wfcore.start_at(
        run.definition, run.definition, run.state, run.now, instance_id="b", task="payment"
    )
    assert wfcore.step(run.definition, state.unwrap(), run.now).state.resume_at.hour == run.now.hour + 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (payment(after(max=2)), "max: needs every"),
        (payment(after(every="0")), "every: must be longer than 0"),
        (call("a", tag("undo", call("b", after()))), "cannot stand on a check or an undo"),
        (task("sequence", "s", call("a", after()), restart=True), "on the sequence itself"),
    ],
)
def test_mistakes(content, message):
    [problem] = wfcore.parse(workflow(content)).failure()
    assert message in problem.message


def test_the_checker_knows_that_it_may_not_have_run():
    content = payment(after(set_var("note", reminded="x"))), set_var("read", seen="{{ reminded }}")
    [problem] = wfcore.check(wfcore.parse(workflow(*content, strict=True)).unwrap()).problems
    assert problem.message.startswith("reminded may be missing")


def test_the_diagram_shows_it_beside_its_task():
    chart = mermaid(wfcore.parse(workflow(payment(after(every="1d", max=3)))).unwrap())
    assert 'n1 -.->|"after 4h, every 1d, 3 times"| n2' in chart


def test_a_timers_timeout_sends_a_reminders_action_to_review_and_retries_only_the_work():
    timer = tag("timer", timeout=60, retry_after=10, unknown="repeat")
    flow = workflow(timer, payment(after(for_=0)))
    run = Simulation(flow, timer=True, reload=True).script("remind", succeeds(after=3600)).advance(75)
    assert [(entry.task, entry.code, entry.unknown) for entry in run.reviews] == [
        ("remind", "timer_timeout", True)
    ]
    assert run.tasks == {"payment": "waiting", "remind": "error"}
