"""Asking for actions, their three ways to end, and their idempotency keys."""

from datetime import timedelta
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
    webhook,
    workflow,
)
from wfcore.testing import Simulation, fails, lost, postponed, succeeds
from wfcore.testing.host import START


def keys(simulation, task=None):
    return [action.idempotency_key for action in simulation.actions(task)]


def test_each_type_of_action_has_its_effect():
    mail = task("email", "mail", tag("to", "ann@example.org"), tag("subject", "Order {{ n }}"))
    child = task("start", "child", tag("ref", "order:{{ n }}"), params(n="{{ n }}"), workflow="other")
    hook = webhook("hook", tag("field", "{{ price }}", name="price"), queue="erp", timeout="30")
    context = {"n": 7, "price": Decimal("1.50")}
    run = simulate(call("charge", params(n="{{ n }}")), hook, mail, child, context=context).run()
    charge, hook, mail, child = run.actions()
    assert (charge.handler, charge.params, charge.timeout) == ("charge", {"n": 7}, timedelta(minutes=5))
    assert (hook.method, hook.body, hook.queue, hook.timeout.seconds) == (
        "POST",
        '{"price": 1.50}',
        "erp",
        30,
    )
    assert (mail.to, mail.subject) == (("ann@example.org",), "Order 7")
    assert (child.workflow, child.ref, child.params) == ("other", "order:7", {"n": 7})


def test_the_timeout_counts_from_when_a_worker_begins():
    definition = wfcore.parse(workflow(call("send", timeout="60"))).unwrap()
    asked = wfcore.step(definition, wfcore.start(definition, "one").unwrap(), START)
    later = START + timedelta(days=3)
    assert wfcore.step(definition, asked.state, later).state is asked.state
    begun = wfcore.step(definition, asked.state, later, [wfcore.Begun(asked.effects[0].id)]).state
    assert (begun.timeout_at, begun.resume_at) == (later + timedelta(seconds=60), None)


@pytest.mark.parametrize(("after", "status"), [(60, "completed"), (60.001, "active_with_errors")])
def test_an_outcome_exactly_on_the_timeout_is_in_time(after, status):
    simulate(call("send", timeout="60")).script("send", succeeds(after=after)).run().expect(status=status)


def test_an_unexpected_result_fails_with_its_outputs_merged():
    run = (
        simulate(call("book", tag("expect", test="booked"))).script("book", succeeds({"booked": False})).run()
    )
    run.expect(context={"booked": False}, tasks={"book": "error"})
    assert (run.reviews[0].code, run.reviews[0].unknown) == ("unexpected_result", False)


@pytest.mark.parametrize(
    ("status", "judged"),
    [
        (200, None),
        (204, None),
        (404, None),
        (302, True),
        (500, True),
        (502, True),
        (503, False),
        (504, True),
    ],
)
def test_a_webhooks_status_is_judged(status, judged):
    run = simulate(webhook("hook", accept="404")).script("hook", succeeds({"hook_status": status})).run()
    assert [(entry.code, entry.unknown) for entry in run.reviews] == (
        [] if judged is None else [(str(status), judged)]
    )


def test_weeks_of_postponing_spend_no_retry_and_stay_a_few_lines():
    run = simulate(try_catch("guard", call("poll"), max=1, backoff=5)).script("poll", postponed("1h"))
    run.advance("21d").expect(status="active", errors=0, tasks={"poll": "executing"})
    assert len(run.calls) == 505
    assert len(run.history) < 15
    run.script("poll", fails(), succeeds()).run().expect(status="completed", errors=1)


def test_outcomes_show_their_message_or_a_standard_one():
    run = simulate(call("a"), call("b"))
    run.script("a", postponed(), succeeds(message="Booked as 12")).script("b", fails()).run()
    shown = [record.message for record in run.history if record.kind in ("postponed", "succeeded", "failed")]
    assert shown == ["Not finished yet", "Booked as 12", "Failed"]


@pytest.mark.parametrize("value", [float("nan"), b"bytes", object()])
def test_outputs_that_no_context_holds_fail_the_task(value):
    run = simulate(call("read")).script("read", succeeds({"good": 1, "bad": [value]})).run()
    run.expect(tasks={"read": "error"}, absent=["good"])
    assert run.reviews[0].error.startswith("outputs.bad[0]: ")


def test_a_key_lasts_over_retries_postponements_and_a_plain_release():
    run = simulate(try_catch("guard", call("send", params(at="{{ now }}"), idempotent=True), max=2))
    run.script("send", lost(), postponed(), fails()).run().release("send")
    assert [action.attempt for action in run.actions()] == [1, 2, 2, 3, 4]
    assert len({(action.idempotency_key, action.params["at"]) for action in run.actions()}) == 1


def test_keys_differ_by_instance_task_item_and_round():
    count = set_var("count", n="{{ n + 1 }}")
    flow = workflow(
        task("while", "loop", count, for_each("each", "[1, 1]", call("a"), call("b")), test="n < 2")
    )
    runs = [Simulation(flow, {"n": 0}, instance_id=name).run() for name in ("one", "two")]
    assert len({*keys(runs[0]), *keys(runs[1])}) == 16


def test_a_correction_changes_the_key_only_if_it_changes_what_is_sent():
    run = simulate(call("send", params(to="{{ target }}")), context={"target": "W-0"})
    run.script("send", fails())
    run.advance(10).release("send", set={"remark": "asked the warehouse"})
    run.advance(10).release("send", set={"target": "W-7"})
    run.advance(10).release("send", set={"target": "W-7"})
    first, unrelated, corrected, again = keys(run)
    assert first == unrelated != corrected == again


def test_correcting_one_task_leaves_the_key_of_anothers_retry_alone():
    payment = try_catch("guard", call("pay", params(at="{{ now }}"), idempotent=True), max=1)
    run = simulate(parallel("both", payment, call("other")))
    run.script("pay", lost(), succeeds()).script("other", fails(), succeeds())
    run.advance(10).release("other", set={"x": 1}).run().expect(status="completed")
    assert len(set(keys(run, "pay"))) == 1


def test_a_restart_changes_the_key_only_if_it_changes_what_is_sent():
    send = call("send", params(record="{{ record }}"))
    run = simulate(try_catch("guard", task("sequence", "transfer", call("load"), send, restart=True), max=2))
    run.script("load", succeeds({"record": 1}), succeeds({"record": 1}), succeeds({"record": 2}))
    first, same, changed = keys(run.script("send", fails()).run(), "send")
    assert first == same != changed


def test_each_undo_has_a_key_of_its_own():
    book = call("book", tag("undo", call("unbook")))
    run = simulate(
        tag("on_cancel", task("compensate", "undo")), for_each("each", "[1, 2]", book), wait("w", for_=9)
    )
    assert len(set(keys(run.cancel()))) == 4


@pytest.mark.parametrize("text", ["{{ x }}", "a {{ x }}", "{{ 'a' ~ x }}", "{{ [{'k': x}] }}"])
@pytest.mark.parametrize(
    "where", [tag("method", "GET"), tag("header", "application/x-www-form-urlencoded", name="Content-Type")]
)
def test_null_does_not_become_a_word_in_a_query_or_a_form(where, text):
    run = simulate(webhook("hook", where, tag("field", text, name="q")), context={"x": None}).run()
    assert (run.calls, run.reviews[0].code, "null" in run.reviews[0].error) == ([], "expression", True)
