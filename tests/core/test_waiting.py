"""Waits, signals, human tasks, their timeouts and `on_close`."""

from datetime import timedelta
from decimal import Decimal

import pytest

import wfcore
from support.xml_tasks import call, for_each, parallel, params, set_var, simulate, tag, task, try_catch, wait
from wfcore.testing import Refused, fails, lost, postponed, succeeds
from wfcore.testing.host import START


@pytest.mark.parametrize(
    ("attributes", "end"),
    [
        ({"for_": "1h30m"}, 5400),
        ({"for_": "{{ days }}d"}, 172800),
        ({"until": "'2030-01-07T02:00:00+01:00'"}, 3600),
        ({"until": "now | plus('3d')"}, 259200),
        ({"until": "'2020-01-01T00:00:00Z'"}, 0),
    ],
)
def test_a_wait_ends_on_time(attributes, end):
    simulate(wait("pause", **attributes), context={"days": 2}).run().expect(ended_at=end)


@pytest.mark.parametrize("attributes", [{"for_": "{{ 'soon' }}"}, {"until": "'2030-01-07T02:00:00'"}])
def test_a_bad_time_is_an_error_of_the_wait(attributes):
    assert [entry.code for entry in simulate(wait("pause", **attributes)).run().reviews] == ["expression"]


def test_a_signal_goes_to_the_one_wait_that_has_waited_longest():
    late = wait("pause", for_=1) + wait("late", signal="paid")
    run = simulate(parallel("both", late, wait("early", signal="paid"))).advance(5).signal("paid")
    run.expect(tasks={"late": "waiting"}, context={"early_payload": None})


def test_an_id_stays_known_after_its_signal_was_consumed():
    run = simulate(for_each("each", "[0, 1]", wait("paid", signal="paid")))
    run.signal("paid", id="a").signal("paid", id="a").expect(tasks={"paid[1]": "waiting"}, refused=0)


def test_a_signal_to_a_finished_instance_is_refused():
    with pytest.raises(Refused, match="finished"):
        simulate(call("send")).signal("paid")


def test_on_timeout_runs_in_the_tasks_place():
    run = simulate(task("human", "approve", tag("on_timeout", call("remind")), timeout=10), call("next"))
    run.script("remind", succeeds(after=5)).advance(10).expect(tasks={"remind": "executing"})
    with pytest.raises(Refused, match="not open"):
        run.complete("approve")
    run.run().expect(calls=["10 remind", "15 next"], errors=0, absent=["approve_outcome"])


def test_a_timeout_without_on_timeout_is_a_plain_error():
    run = simulate(try_catch("guard", wait("paid", signal="paid", timeout=10), max=1, backoff=5)).run()
    [entry] = run.reviews
    assert (entry.code, entry.unknown, (entry.created_at - START).seconds) == ("timeout", False, 25)


def test_a_late_signal_loses_however_late_the_worker_is():
    run = simulate(wait("paid", tag("on_timeout", call("remind")), signal="paid", timeout=10)).advance(0)
    late = wfcore.step(
        run.definition, run.state, START + timedelta(seconds=10, microseconds=1), [wfcore.Signal("paid")]
    )
    assert wfcore.live_tasks(run.definition, late.state) == {"remind": "executing"}


def approval(**attributes):
    form = tag("field", name="amount", type="decimal", required=True) + tag("field", name="remark")
    return simulate(task("human", "approve", form, outcomes="yes,no", **attributes), wait("pause", for_=9))


def test_a_completion_gives_outcome_data_and_actor_once():
    run = approval().complete("approve", "yes", {"amount": "1.50"}, actor="user:3")
    assert run.context == {
        "approve_outcome": "yes",
        "approve_data": {"amount": Decimal("1.50")},
        "approve_actor": "user:3",
    }
    [opened] = [effect for effect in run.effects if isinstance(effect, wfcore.OpenHumanTask)]
    again = wfcore.step(run.definition, run.state, START, [wfcore.Complete(opened.id, "no", {"amount": 1})])
    assert (again.state, again.refused[0].reason) == (run.state, "the task is not open")


@pytest.mark.parametrize(
    ("outcome", "data", "reason"),
    [
        (None, {"amount": 1}, "must be one of yes, no"),
        ("yes", {}, "amount is required"),
        ("yes", {"amount": "much"}, "amount must be a decimal"),
        ("yes", {"amount": 1, "remrak": ""}, "did you mean 'remark'"),
    ],
)
def test_a_bad_completion_changes_nothing(outcome, data, reason):
    run = approval().run()
    before = run.state
    with pytest.raises(Refused, match=reason):
        run.complete("approve", outcome, data)
    assert run.state == before


@pytest.mark.parametrize(
    ("kind", "outcome", "status", "instance", "errors", "resume_at"),
    [
        ("action", fails(), "error", "active_with_errors", 1, None),
        ("action", lost("timeout"), "error", "active_with_errors", 1, None),
        ("action", postponed(30), "executing", "active", 0, 30),
        ("wait", fails(), "waiting", "active", 1, 60),
        ("wait", lost(), "waiting", "active", 1, 60),
        ("wait", postponed(30), "waiting", "active", 0, 30),
        ("human", fails("locked"), "open", "active", 1, None),
        ("human", postponed(30, message="locked"), "open", "active", 0, None),
    ],
)
def test_the_status_table(kind, outcome, status, instance, errors, resume_at):
    closing = {"wait": wait("it", for_=0, on_close="check"), "human": task("human", "it", on_close="check")}
    run = simulate(try_catch("guard", closing[kind], catch=call("never")) if kind in closing else call("it"))
    run.script("it", outcome, succeeds()).advance(0)
    if kind == "human":
        run.complete("it")
        assert [e.message for e in run.effects if isinstance(e, wfcore.ReopenHumanTask)] == ["locked"]
    reviews = ["it new"] if status == "error" else []
    run.expect(tasks={"it": status}, status=instance, errors=errors, resume_at=resume_at, reviews=reviews)
    if not reviews:
        (run.complete("it") if kind == "human" else run.run()).expect(status="completed")


def checked_wait(**attributes):
    return simulate(wait("paid", params(order="7"), signal="paid", on_close="check", **attributes))


def test_on_close_gets_params_and_payload_and_its_outputs_are_merged():
    run = checked_wait().script("paid", succeeds({"valid": True})).signal("paid", 12)
    assert [(a.handler, a.params, a.offered) for a in run.actions()] == [
        ("check", {"order": "7"}, {"payload": 12})
    ]
    run.expect(context={"valid": True, "paid_payload": 12})


def test_a_wait_keeps_its_signal_until_a_further_one_takes_its_place():
    run = (
        checked_wait().script("paid", fails(), fails(), succeeds()).signal("paid", 1).at(70).signal("paid", 2)
    )
    run.expect(calls=["0 paid", "60 paid", "70 paid"], context={"paid_payload": 2})
    assert [action.offered["payload"] for action in run.actions()] == [1, 1, 2]


def test_a_signal_that_comes_while_the_handler_runs_is_tried_next():
    run = checked_wait().script("paid", fails(after=10), succeeds()).signal("paid", 1).at(5).signal("paid", 2)
    run.run().expect(calls=["0 paid", "10 paid"], context={"paid_payload": 2})


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (succeeds(after=30), {"status": "completed", "ended_at": 30}),
        (fails(after=30), {"status": "active_with_errors", "errors": 2}),
        (postponed(), {"status": "active_with_errors", "errors": 1}),
    ],
)
def test_the_timeout_still_applies_but_a_begun_handlers_success_wins(outcome, expected):
    checked_wait(timeout=10).script("paid", outcome).signal("paid").run().expect(calls=["0 paid"], **expected)


def test_on_close_does_not_run_for_a_timeout():
    checked_wait(timeout=10).run().expect(calls=[], tasks={"paid": "error"})


def test_a_second_completion_is_refused_while_the_first_is_checked():
    run = (
        approval(on_close="check")
        .script("approve", succeeds(after=5))
        .complete("approve", "yes", {"amount": 1})
    )
    with pytest.raises(Refused, match="already completed"):
        run.complete("approve", "no", {"amount": 1})
    run.run().expect(context={"approve_outcome": "yes"})


@pytest.mark.parametrize("names", ["ab", "ba", "bab", "xbba", "aaxb"])
def test_kept_signals_are_taken_in_the_order_in_which_they_came(names):
    branches = [
        wait(name, signal=name) + set_var(f"took_{name}", took=f"{{{{ took ~ '{name}' }}}}") for name in "ab"
    ]
    race = task("while", "loop", parallel("race", *branches, join="first"), test="true")
    run = simulate(wait("hold", for_=10), race, context={"took": ""})
    for name in names:
        run.signal(name)
    assert run.run().context["took"] == names.replace("x", "")


def test_a_signals_id_counts_per_name_and_outlasts_the_instance():
    run = simulate(wait("a", signal="paid"), wait("b", signal="shipped"))
    run.signal("paid", id="7").signal("shipped", id="7").expect(status="completed")
    run.signal("shipped", id="7").signal("paid", id="7").expect(refused=0)
    with pytest.raises(Refused, match="finished"):
        run.signal("returned", id="7")
