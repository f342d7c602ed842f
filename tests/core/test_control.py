"""Variables, branches, loops, items, subflows and endings."""

from decimal import Decimal

import pytest

import wfcore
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
    wait,
    workflow,
)
from wfcore.testing import Simulation, fails, succeeds
from wfcore.testing.host import START

COUNT = set_var("count", n="{{ n + 1 }}")


def test_inputs_are_required_converted_and_defaulted():
    inputs = tag("input", name="n", type="integer") + tag(
        "input", name="price", type="decimal", default="1.50"
    )
    run = simulate(inputs, COUNT, context={"n": " 7 ", "extra": [1]}).run()
    assert repr(run.context) == repr({"n": 8, "extra": [1], "price": Decimal("1.50")})
    with pytest.raises(ValueError, match="the input n is required"):
        simulate(inputs, COUNT)
    with pytest.raises(ValueError, match="n must be an integer"):
        simulate(inputs, COUNT, context={"n": "7.5"})


def test_later_variables_see_earlier_ones():
    simulate(set_var("set", a="{{ 2 }}", b="{{ a * 3 }}")).run().expect(context={"a": 2, "b": 6})


def test_a_choice_where_nothing_holds_does_nothing():
    choice = task("choice", "pick", tag("when", call("never"), test="false"))
    simulate(choice, call("next")).run().expect(calls=["0 next"])


@pytest.mark.parametrize(("most", "status"), [(3, "completed"), (2, "active_with_errors")])
def test_only_more_than_max_rounds_is_an_error(most, status):
    run = simulate(task("while", "loop", COUNT, test="n < 3", max=most), context={"n": 0}).run()
    run.expect(status=status, context={"n": most})
    assert {entry.code for entry in run.reviews} <= {"loop_limit"}


def test_a_wait_after_a_confirmed_loop_is_shown():
    run = simulate(task("while", "loop", COUNT, test="true", max=1), wait("pause", for_=9), context={"n": 0})
    run.confirm("loop").expect(tasks={"pause": "waiting"})


def test_branches_start_in_order_and_each_runs_until_it_blocks():
    def mark(name):
        return set_var(name, trail=f"{{{{ trail }}}}{name}")

    left = mark("a") + mark("b") + wait("pause", for_=1) + mark("e")
    run = simulate(parallel("both", left, mark("c") + mark("d")), context={"trail": ""})
    run.run().expect(context={"trail": "abcde"})


def test_a_first_branch_that_ends_at_once_keeps_the_others_from_starting():
    simulate(parallel("race", set_var("quick", a="1"), call("slow"), join="first")).run().expect(calls=[])


def test_an_item_writes_to_the_nearest_scope_that_holds_the_name():
    inner = for_each("inner", "row", set_var("add", sum="{{ sum + item }}", all="{{ all + item }}", own="x"))
    outer = for_each(
        "outer",
        "[[1, 2], [3]]",
        set_var("zero", sum="{{ 0 }}"),
        inner,
        as_="row",
        collect="[outer_index, sum]",
    )
    run = simulate(outer, context={"all": 0}).run()
    assert run.context == {"all": 6, "outer_results": [[0, 3], [1, 3]]}


def test_an_items_outputs_hide_an_outer_value_and_leave_it_alone():
    run = simulate(for_each("each", "[1]", call("read"), collect="price"), context={"price": 1})
    run.script("read", succeeds({"price": 2})).run().expect(context={"price": 1, "each_results": [2]})


def test_items_must_be_a_list():
    [entry] = simulate(for_each("each", "'abc'", call("send"))).run().reviews
    assert (entry.task, entry.code) == ("each", "expression")


def test_an_error_in_collect_is_that_items_alone():
    run = simulate(for_each("each", "[0, 2]", call("send"), collect="4 // item")).run()
    run.expect(calls=["0 send[0]", "0 send[1]"], reviews=["each[0] new"])
    run.release("each[0]", set={"item": 1}).expect(context={"each_results": [4, 2]}, absent=["item"])


def test_a_released_item_runs_at_once_and_takes_a_slot_again():
    run = simulate(for_each("each", "[0, 1, 2]", call("send")))
    run.script("send", succeeds(after=10)).script("send[0]", fails(), succeeds(after=20))
    run.at(5).release("send[0]").run().expect(calls=["0 send[0]", "0 send[1]", "5 send[0]", "25 send[2]"])


def test_an_item_that_awaits_a_retry_keeps_its_slot():
    run = simulate(try_catch("guard", for_each("each", "[0, 1]", call("send")), max=1))
    run.script("send", fails(), succeeds()).run()
    run.expect(calls=["0 send[0]", "60 send[0]", "60 send[1]", "120 send[1]"], status="completed")


def batch(size, **attributes):
    return simulate(for_each("each", str(list(range(size))), call("send"), **attributes))


def test_twenty_errors_in_a_row_pause_a_batch():
    run = batch(30).script("send", fails()).run()
    assert len(run.calls) == len(run.reviews) == 20


def test_a_finished_item_starts_the_count_over():
    run = batch(6, pause_after=2).script("send", fails()).script("send[1]", succeeds()).run()
    run.expect(reviews=["send[0] new", "send[2] new", "send[3] new"])


@pytest.mark.parametrize("command", ["release", "confirm", "discard"])
def test_dealing_with_one_of_those_entries_starts_the_count_over(command):
    run = batch(6, pause_after=2).script("send", fails()).run()
    getattr(run.at(5), command)("send[0]")
    assert "5 send[2]" in run.calls


def test_releasing_an_entry_from_before_the_streak_leaves_the_batch_paused():
    run = batch(6, pause_after=2).script("send", fails()).script("send[1]", succeeds()).run()
    run.at(5).release("send[0]").run()
    assert run.calls[4:] == ["5 send[0]"]


def test_an_error_in_a_nested_item_frees_the_slots_of_both_loops():
    inner = for_each("inner", "[0, 1]", call("send"), collect="item")
    run = simulate(for_each("outer", "[0, 1, 2]", inner, pause_after=2, collect="inner_results"))
    run.script("send", succeeds(after=1)).script("send[0][0]", fails()).script("send[1][0]", fails()).run()
    run.expect(calls=["0 send[0][0]", "0 send[0][1]", "0 send[1][0]", "0 send[1][1]"])
    run.discard("send[0][0]").confirm("send[1][0]").run()
    run.expect(status="completed", context={"outer_results": [[None, 1], [0, 1], [0, 1]]})


def test_a_subflow_sees_only_its_parameters_and_gives_null_without_a_return():
    sub = tag(
        "subflow",
        set_var("set", outer="{{ 2 }}"),
        call("look", params(sees="{{ [given, hidden is defined] }}")),
        id="sub",
    )
    run = simulate(
        sub, task("run", "go", params(given="{{ outer }}"), subflow="sub"), context={"outer": 1, "hidden": 0}
    )
    assert run.run().actions()[0].params == {"sees": [1, False]}
    assert run.context == {"outer": 1, "hidden": 0, "go_result": None}


def test_stop_ends_the_instance_from_any_depth():
    sub = tag(
        "subflow",
        for_each("each", "[1, 2]", try_catch("guard", task("stop", "halt"), catch=call("caught"))),
        id="sub",
    )
    run = simulate(
        sub, parallel("both", wait("pause", for_=9), task("run", "go", subflow="sub")), call("never")
    )
    run.run().expect(status="stopped", calls=[], ended_at=0)


def test_a_corrected_case_passes_a_conditional_fail_on_release():
    run = simulate(
        task("fail", "check", tag("message", "{{ n }} is too many"), when="n > 5", code="amount"),
        context={"n": 9},
    )
    assert [(entry.code, entry.error) for entry in run.run().reviews] == [("amount", "9 is too many")]
    run.release("check", set={"n": 5}).expect(status="completed", reviews=["check closed"])


def test_a_step_yields_after_ten_thousand_tasks_and_asks_to_be_resumed_at_once():
    definition = wfcore.parse(workflow(task("while", "loop", COUNT, test="n < 7000"))).unwrap()
    first = wfcore.step(definition, wfcore.start(definition, "one", {"n": 0}).unwrap(), START)
    assert first.effects == (wfcore.ScheduleResume(START),)
    assert 4990 < first.state.context["n"] <= 5000
    last = wfcore.step(definition, wfcore.loads(wfcore.dumps(first.state)).unwrap(), START).state
    assert (last.status, last.context) == ("completed", {"n": 7000})


def test_an_event_comes_after_all_that_a_yielded_step_still_had_to_do():
    loop = task("while", "loop", COUNT, test="n < 12000", max=20000)
    run = simulate(loop, task("human", "approve", timeout=0), context={"n": 0})
    run.complete("approve").expect(status="completed", ended_at=0)


def test_a_state_after_ten_thousand_rounds_is_the_size_of_one_after_ten():
    body = try_catch("guard", for_each("each", "[1]", wait("pause", for_=1)), max=1)
    run = Simulation(workflow(task("while", "loop", COUNT, body, test="true", max=20000)), {"n": 0})

    def shape():
        return "".join(letter for letter in wfcore.dumps(run.state) if not letter.isdigit())

    run.advance(10)
    early = shape()
    run.advance(9990).expect(context={"n": 10001})
    assert shape() == early


def test_a_finished_instance_never_runs_again():
    run = simulate(call("send")).run()
    events = [wfcore.Succeeded(run.actions()[0].id), wfcore.Signal("paid"), wfcore.Cancel()]
    after = wfcore.step(run.definition, run.state, START, events)
    assert (after.state, after.effects, len(after.refused)) == (run.state, (), 3)


def test_time_never_runs_backwards():
    run = simulate(wait("paid", signal="paid"), wait("pause", for_=10)).advance(100).signal("other")
    after = wfcore.step(run.definition, run.state, START, [wfcore.Signal("paid")]).state
    assert (after.resume_at - START).seconds == 110
