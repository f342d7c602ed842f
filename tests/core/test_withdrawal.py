"""Taking live work back, and which of two withdrawals wins."""

import pytest

import wfcore
from support.xml_tasks import (
    call,
    for_each,
    parallel,
    simulate,
    tag,
    task,
    try_catch,
    undo,
    verify,
    wait,
    workflow,
)
from wfcore.testing import Refused, fails, lost, postponed, succeeds
from wfcore.testing.host import START


def after(seconds, *tasks):
    return wait(f"after_{seconds}", for_=seconds) + "".join(tasks)


def race(loser):
    """`loser` is withdrawn after ten seconds."""
    return parallel("race", loser, after(10), join="first") + call("next")


def test_all_that_only_waits_goes_at_once():
    waiting = [
        task("human", "approve"),
        wait("paid", signal="paid"),
        try_catch("guard", call("retried"), max=1),
    ]
    run = simulate(race(parallel("all", *waiting, call("polled"), call("broken"))))
    run.script("retried", fails()).script("polled", postponed()).script("broken", fails()).run()
    run.expect(calls=["0 retried", "0 polled", "0 broken", "10 next"], ended_at=10)
    assert (run.human_tasks, run.reviews[0].resolution) == ([], "withdrawn")


def test_an_action_that_no_worker_has_begun_is_dropped():
    definition = wfcore.parse(workflow(call("send"))).unwrap()
    asked = wfcore.step(definition, wfcore.start(definition, "one").unwrap(), START)
    id = asked.effects[0].id
    cancelled = wfcore.step(definition, asked.state, START, [wfcore.Cancel(), wfcore.Begun(id)])
    assert cancelled.effects == (wfcore.DropAction(id), wfcore.InstanceFinished("cancelled", None))
    assert [refusal.event for refusal in cancelled.refused] == [wfcore.Begun(id)]


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (succeeds({"receipt": 1}, after=30), {"context": {"receipt": 1}, "errors": 0, "reviews": []}),
        (fails(after=30), {"errors": 1, "reviews": []}),
        (postponed(after=30), {"errors": 0, "reviews": []}),
        (lost(after=30), {"errors": 1, "reviews": ["slow new"]}),
        (succeeds(after=31), {"errors": 1, "reviews": ["slow new"]}),
    ],
    ids=["success", "failure", "postponed", "lost", "timeout"],
)
def test_a_begun_action_is_awaited_and_nothing_follows_it(outcome, expected):
    slow = try_catch(
        "guard", call("slow", verify("look"), timeout=30), call("never"), catch=call("caught"), max=3
    )
    run = simulate(race(slow)).script("slow", outcome).run()
    run.expect(calls=["0 slow", "30 next"], status="completed", **expected)


def test_a_success_that_was_awaited_is_undone_too():
    run = simulate(tag("on_cancel", task("compensate", "undo")), call("pay", undo("refund")))
    run.script("pay", succeeds(after=30)).at(5).cancel().run().expect(
        calls=["0 pay", "30 refund"], status="cancelled"
    )


@pytest.mark.parametrize(
    ("ending", "status"), [("stop", "stopped"), ("return", "completed"), ("fail", "failed")]
)
def test_an_ending_awaits_begun_actions_and_cannot_be_cancelled_meanwhile(ending, status):
    run = simulate(parallel("both", call("slow"), after(1, task(ending, "end"))), on_error="fail")
    run.script("slow", succeeds(after=30)).advance(5).expect(status="active", tasks={"slow": "executing"})
    with pytest.raises(Refused, match="already ending"):
        run.cancel()
    run.run().expect(status=status, ended_at=30)


def catching():
    return try_catch(
        "inner", parallel("both", call("slow"), after(1, task("fail", "boom"))), catch=call("caught")
    )


def test_cancelling_overrides_a_catch_that_is_still_waiting():
    run = simulate(catching()).script("slow", succeeds(after=30)).at(5).cancel().run()
    run.expect(status="cancelled", calls=["0 slow"], ended_at=30, absent=["inner_error"])


def test_an_outer_join_overrides_an_inner_catch():
    simulate(race(catching())).script("slow", succeeds(after=30)).run().expect(calls=["0 slow", "30 next"])


def test_of_two_withdrawals_with_the_same_reach_the_first_wins():
    run = simulate(try_catch("guard", parallel("all", call("a"), call("b")), catch=""))
    run.script("a", fails("second", after=2)).script("b", fails("first", after=1)).run()
    run.expect(context={"guard_error": "first"}, errors=2, ended_at=2)


def test_a_return_withdraws_only_its_subflow():
    body = parallel("inner", wait("long", for_=99), after(1, task("return", "done", tag("value", "{{ 5 }}"))))
    run = simulate(
        tag("subflow", body, id="sub"), parallel("outer", task("run", "go", subflow="sub"), after(10))
    )
    run.run().expect(context={"go_result": 5}, ended_at=10)


def test_discarding_an_item_awaits_its_begun_action():
    run = simulate(
        for_each("each", "[1]", parallel("both", call("bad"), call("slow") + call("never")), collect="item")
    )
    run.script("bad", fails()).script("slow", succeeds(after=30)).at(5).discard("bad[0]").run()
    run.expect(calls=["0 bad[0]", "0 slow[0]"], ended_at=30, context={"each_results": [None]})
