"""Retries, catches, restarts and undos."""

import pytest

from support.xml_tasks import (
    call,
    for_each,
    parallel,
    params,
    set_var,
    simulate,
    tag,
    task,
    try_catch,
    undo,
    wait,
    workflow,
)
from wfcore.testing import Refused, Simulation, fails, lost, succeeds

COMPENSATE = task("compensate", "undo_all")
BOOM = task("fail", "boom")


def times(run):
    return [float(call.split()[0]) for call in run.calls]


def test_a_retry_is_rendered_afresh():
    run = (
        simulate(try_catch("guard", call("send", params(at="{{ now }}")), max=1))
        .script("send", fails())
        .run()
    )
    assert [action.params["at"] for action in run.actions()] == [
        "2030-01-07T00:00:00Z",
        "2030-01-07T00:01:00Z",
    ]


def test_the_cap_bounds_listed_delays_but_not_retry_after():
    run = simulate(try_catch("guard", call("send"), max=2, backoff=500, cap=100))
    assert times(run.script("send", fails(), fails(retry_after=700)).run()) == [0, 100, 800]


def test_jitter_only_lengthens_and_derives_from_the_instance():
    flow = workflow(try_catch("guard", call("send"), max=1, backoff=100, jitter=0.5))
    delays = [
        times(Simulation(flow, instance_id=f"order-{n % 20}").script("send", fails()).run())[1]
        for n in range(40)
    ]
    assert delays[:20] == delays[20:]
    assert len(set(delays)) == 20
    assert 100 <= min(delays) < 115 < 135 < max(delays) <= 150


def test_a_delay_never_exceeds_a_year():
    run = simulate(try_catch("guard", call("send"), max=3, backoff="300d", factor=1000)).script(
        "send", fails()
    )
    assert [time / 86400 for time in times(run.run())] == [0, 300, 665, 1030]


def test_when_sees_the_error():
    facts = "[error.message, error.code, error.task, error.unknown] == ['down', '503', 'send', false]"
    run = simulate(try_catch("guard", call("send"), catch=call("caught"), catch_when=facts))
    run.script("send", fails("down", code="503")).run().expect(calls=["0 send", "0 caught"])


@pytest.mark.parametrize("when", ["error.code == 'other'", "no_such_name"])
def test_an_error_that_a_block_does_not_take_goes_on_outward(when):
    inner = try_catch("inner", call("send"), catch=call("never"), catch_when=when, max=3, when=when)
    run = simulate(try_catch("outer", inner, catch="")).script("send", fails("down")).run()
    run.expect(calls=["0 send"], context={"outer_error": "down"}, absent=["inner_error"])


def test_nothing_unwinds_while_no_block_takes_the_error():
    run = simulate(try_catch("guard", parallel("both", call("send"), wait("pause", for_=9) + call("other"))))
    run.script("send", fails()).run().expect(calls=["0 send", "9 other"], status="active_with_errors")


def test_retries_count_per_round_and_entering_clears_the_four_variables():
    guard = try_catch("guard", call("send"), catch="", max=1, backoff=10)
    run = simulate(
        task("while", "loop", set_var("count", n="{{ n + 1 }}"), guard, test="n < 2"), context={"n": 0}
    )
    run.script("send", fails(), fails(), fails(), succeeds()).run()
    assert (times(run), run.context) == ([0, 10, 10, 20], {"n": 2})


def test_a_release_starts_all_retry_counts_over():
    run = simulate(try_catch("outer", try_catch("inner", call("send"), max=1, backoff=1), max=1, backoff=10))
    run.script("send", fails()).at(100).release("send").run()
    assert times(run) == [0, 1, 11, 12, 100, 101, 111, 112]


def test_a_restart_begins_at_the_first_task_and_its_retries_run_out():
    transfer = task("sequence", "transfer", call("load"), call("send"), restart=True)
    run = simulate(call("before"), try_catch("guard", transfer, max=1, backoff=10))
    run.script("load", succeeds(), fails(), succeeds()).script("send", fails()).run()
    run.expect(calls=["0 before", "0 load", "0 send", "10 load", "20 load", "20 send"], reviews=["send new"])


def test_an_undo_is_rendered_when_its_action_succeeds():
    book = call("book", undo("unbook", params(ticket="{{ ticket }}")))
    run = simulate(try_catch("guard", for_each("each", "[0, 1]", book), BOOM, catch=COMPENSATE))
    run.script("book[0]", succeeds({"ticket": "A"})).script("book[1]", succeeds({"ticket": "B"})).run()
    assert [(a.label, a.params["ticket"]) for a in run.actions("unbook")] == [
        ("unbook[1]", "B"),
        ("unbook[0]", "A"),
    ]


def test_compensate_undoes_its_own_try_and_each_action_once():
    inner = try_catch("inner", call("b", undo("undo_b")), BOOM, catch=COMPENSATE + call("c", undo("undo_c")))
    fine = try_catch("fine", call("d", undo("undo_d")), catch=task("compensate", "unused"))
    again = task("compensate", "first") + task("compensate", "second")
    outer = try_catch("outer", call("a", undo("undo_a")), inner, fine, task("fail", "late"), catch=again)
    run = simulate(call("before", undo("undo_before")), outer).run()
    order = ["before", "a", "b", "undo_b", "c", "d", "undo_d", "undo_c", "undo_a"]
    assert [action.task for action in run.actions()] == order


def two_undos(compensate=COMPENSATE):
    return simulate(
        try_catch("guard", call("a", undo("undo_a")), call("b", undo("undo_b")), BOOM, catch=compensate)
    )


def test_a_retry_at_the_compensate_repeats_that_one_undo():
    run = two_undos(try_catch("careful", COMPENSATE, max=1, backoff=10))
    run.script("undo_a", fails(), succeeds()).script("undo_b", fails(), succeeds()).run()
    run.expect(calls=["0 a", "0 b", "0 undo_b", "10 undo_b", "10 undo_a", "20 undo_a"], status="completed")


@pytest.mark.parametrize("name", ["undo_b", "undo_all"])
def test_a_failing_undo_waits_for_review_and_holds_the_older_ones_back(name):
    run = two_undos().script("undo_b", fails(), succeeds()).run()
    run.expect(tasks={"undo_b": "error"}, reviews=["undo_b new"])
    run.at(5).release(name).expect(
        calls=["0 a", "0 b", "0 undo_b", "5 undo_b", "5 undo_a"], status="completed"
    )


def test_an_undo_that_cannot_be_rendered_fails_at_the_compensate_until_it_is_corrected():
    book = call("book", undo("unbook", params(ticket="{{ ticket }}")))
    run = simulate(try_catch("guard", book, call("next"), BOOM, catch=COMPENSATE)).run()
    run.expect(calls=["0 book", "0 next"], reviews=["unbook new"])
    run.release("undo_all", set={"ticket": "A"}).expect(status="completed")
    assert run.actions("unbook")[0].params == {"ticket": "A"}


def test_a_confirmed_action_is_owed_its_undo():
    run = simulate(
        try_catch(
            "guard", call("pay", undo("refund")), BOOM, catch=COMPENSATE, catch_when="not error.unknown"
        )
    )
    run.script("pay", lost()).confirm("pay").expect(calls=["0 pay", "0 refund"])


def cancelling(*on_cancel, **attributes):
    return simulate(tag("on_cancel", *on_cancel), wait("pause", for_="1d"), **attributes)


def test_errors_in_on_cancel_go_to_review_and_a_second_cancel_is_refused():
    run = cancelling(call("tell"), on_error="fail").script("tell", fails(), succeeds()).cancel()
    run.expect(status="active_with_errors", reviews=["tell new"])
    with pytest.raises(Refused, match="already ending"):
        run.cancel()
    run.release("tell").expect(status="cancelled")


@pytest.mark.parametrize("ending", [task("stop", "end"), task("return", "end", tag("value", "1"))])
def test_however_on_cancel_ends_the_instance_is_cancelled(ending):
    cancelling(ending, call("never")).cancel().expect(status="cancelled", calls=[], result=None)


def test_discarding_in_on_cancel_does_not_run_it_again():
    cancelling(call("tell")).script("tell", fails()).cancel().discard("tell").expect(
        status="cancelled", calls=["0 tell"]
    )


def test_on_cancel_does_not_run_for_another_ending():
    simulate(tag("on_cancel", call("never")), BOOM, on_error="fail").run().expect(status="failed", calls=[])
