"""What enters an instance from outside: start values, signals, outputs and corrections."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

import wfcore
from support.definitions import only_problem
from support.xml_tasks import (
    call,
    for_each,
    params,
    set_var,
    simulate,
    tag,
    task,
    try_catch,
    undo,
    wait,
    webhook,
    workflow,
)
from wfcore.testing import Refused, fails, lost, succeeds


def declared(element):
    return lambda name, *content, **attributes: tag(element, *content, name=name, **attributes)


given, field, signal = map(declared, ("input", "field", "signal"))

GO = wait("go", signal="go")
DRY_RUN = given("dry_run", type="boolean", default="false")
COUNT = given("count", type="integer")
LINES = given("x", field("sku"), field("quantity", type="integer", default="1"), type="list")
ADDRESS = given("x", field("address", field("zip", type="string"), field("floor", default="")))
SHIPPING = (
    signal("paid"),
    signal("shipped:*", field("tracking"), field("parcels", type="integer", default="1")),
    signal("shipped:all", type="decimal", default="0"),
    wait("payment", signal="paid"),
    wait("parcel", signal="shipped:{{ payment_payload }}"),
)
MAIL = tag("to", "a@example.org") + tag("subject", "Hello") + tag("body", "Hello")


def started(declaration, values, **attributes):
    return wfcore.start(wfcore.parse(workflow(declaration, GO, **attributes)).unwrap(), "i", values)


def refusal(*arguments, **attributes):
    return "\n".join(each.message for each in started(*arguments, **attributes).failure())


def said(run, kind):
    return [record.message for record in run.history if record.kind == kind]


# Start values


def test_a_strict_workflow_refuses_every_undeclared_start_value():
    values = {"count": 1, "counts": 2, "other": 3}
    assert started(COUNT, values).unwrap().context == values
    assert refusal(COUNT, values, strict=True).splitlines() == [
        "the workflow is strict, and has no input 'counts'; did you mean 'count'?",
        "the workflow is strict, and has no input 'other'",
    ]
    assert "has no input 'count'" in refusal("", {"count": 1}, strict=True)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", ["dryrun", "dryRun", "dry-run", "DRY_RUN", "dyr_run"])
def test_a_near_miss_of_an_absent_optional_input_is_refused(name, strict):
    assert f"dry_run is not given, but {name!r} is" in refusal(DRY_RUN, {name: True}, strict=strict)


@pytest.mark.parametrize("name", ["refund_i", "refund_di", "refund_idd"])
def test_a_slip_in_id_is_a_near_miss(name):
    assert f"refund_id is not given, but {name!r} is" in refusal(given("refund_id", default="-"), {name: 1})


@pytest.mark.parametrize(
    ("optional", "other"),
    [
        ("line", "lines"),
        ("line1", "line2"),
        ("user_id", "user_ip"),
        ("date", "data"),
        ("charge", "charged"),
        ("user_id", "user_ids"),
        ("user_id", "user_uid"),
    ],
)
def test_a_name_with_a_sense_of_its_own_passes(optional, other):
    assert started(given(optional, default="-"), {other: 1}).unwrap().context == {optional: "-", other: 1}


@pytest.mark.parametrize(
    ("declaration", "values"),
    [(DRY_RUN, {"dryrun": 1, "dry_run": True}), (DRY_RUN + given("dryrun"), {"dryrun": 1})],
    ids=["both given", "both declared"],
)
def test_a_near_miss_that_is_meant_passes(declaration, values):
    assert started(declaration, values).unwrap().context["dryrun"] == 1


def test_of_several_near_misses_always_the_same_is_named():
    values = dict.fromkeys(["dryrun", "dryRun", "dry-run", "DryRun", "DRYRUN", "Dry_Run"], True)
    assert "but 'DRYRUN' is" in refusal(DRY_RUN, values)


@pytest.mark.parametrize(("strict", "value"), [(False, None), (True, False)])
def test_null_for_an_optional_input_is_its_default_only_where_strict(strict, value):
    assert started(DRY_RUN, {"dry_run": None}, strict=strict).unwrap().context["dry_run"] is value


@pytest.mark.parametrize(
    ("declaration", "value", "stored"),
    [
        (given("x", type="date"), date(2030, 1, 7), "2030-01-07"),
        (given("x", type="date"), " 20300107", "2030-01-07"),
        (given("x", type="datetime"), "2030-01-07T09:00+01:00", "2030-01-07T08:00:00Z"),
        (
            given("x", type="datetime"),
            datetime(2030, 1, 7, tzinfo=timezone(timedelta(hours=1))),
            "2030-01-06T23:00:00Z",
        ),
        (given("x", type="any"), "007", "007"),
        (given("x", type="any"), None, None),
        (given("x", of="decimal"), ["1.50", 2], [Decimal("1.50"), Decimal(2)]),
        (given("x", of="date"), '["2030-01-07"]', ["2030-01-07"]),
        (LINES, [{"sku": 7, "more": 1}], [{"sku": 7, "more": 1, "quantity": 1}]),
        (LINES, [{"sku": 7, "quantity": None}], [{"sku": 7, "quantity": 1}]),
        (ADDRESS, {"address": {"zip": "001"}}, {"address": {"zip": "001", "floor": ""}}),
    ],
)
def test_a_start_value_gets_its_declared_type(declaration, value, stored):
    assert repr(started(declaration, {"x": value}).unwrap().context["x"]) == repr(stored)


@pytest.mark.parametrize(
    ("declaration", "value", "message"),
    [
        (given("x", type="date"), "2030-02-30", "x must be a date"),
        (given("x", type="date"), "2030-01-07T00:00:00Z", "x must be a date"),
        (given("x", type="date"), None, "not null"),
        (given("x", type="datetime"), "2030-01-07T09:00", "x must be a time with its offset"),
        (given("x", type="datetime"), "9999-12-31T23:59-01:00", "x must be a time with its offset"),
        (given("x", of="integer"), [1, None], "x[1] must be an integer"),
        (LINES, {"sku": 1}, "x must be a list"),
        (LINES, [{"sku": 1}, {"quantity": "many"}], "x[1].sku is required; the input x[1].quantity must be"),
        (ADDRESS, {"address": {"zip": 1}}, "x.address.zip must be text"),
        (given("x", field("pin", type="integer"), sensitive=True), {"pin": "hunter2"}, "42, not text"),
        (given("x", of="integer", sensitive=True), ["hunter2"], "42, not text"),
    ],
)
def test_a_start_value_that_does_not_fit_is_refused_with_its_path(declaration, value, message):
    assert message in refusal(declaration, {"x": value})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (given("x", type="string", of="date"), 'it needs type="list"'),
        (given("x", of="dat"), "did you mean 'date'?"),
        (given("x", field("a"), type="any"), "only an object, or a list of objects"),
        (given("x", field("a"), of="string"), "only an object, or a list of objects"),
        (given("x", field("a"), field("a")), "already a <field> named 'a'"),
        (given("x", field("a", type="date", default="soon")), "default: a must be a date"),
        (given("x", field("a"), default="{}"), "default: x.a is required"),
        (signal(""), "must be a fixed name"),
        (signal("a*b*"), "must be a fixed name"),
        (signal("{{ name }}"), "must be a fixed name"),
        (signal("a") + signal("a"), "already a <signal> named 'a'"),
        (call("pay", into="a.b"), "not usable as a variable name"),
        (call("pay", into="now"), "already has a meaning"),
        (task("stop", "halt", into="x"), "has no attribute 'into'"),
    ],
)
def test_a_wrong_declaration_does_not_parse(content, message):
    assert message in only_problem(workflow(content, GO)).message


# Signals


@pytest.mark.parametrize(
    ("end", "payload", "stored"),
    [
        ("a", {"tracking": "T1"}, {"tracking": "T1", "parcels": 1}),
        ("all", "1.50", Decimal("1.50")),
        ("all", None, Decimal(0)),
    ],
)
def test_an_early_payload_gets_the_type_of_the_closest_declaration(end, payload, stored):
    run = simulate(*SHIPPING).signal(f"shipped:{end}", payload).signal("paid", end)
    assert repr(run.context["parcel_payload"]) == repr(stored)


@pytest.mark.parametrize(
    ("name", "payload", "message"),
    [
        ("shipped:a", None, "payload must be an object"),
        ("shipped:a", {"trackign": "T1"}, r"payload.tracking is required \(is 'trackign' meant"),
        ("shipped:all", "hunter2", "must be a decimal such as 1234.50, not text$"),
        ("payed", None, "no wait could take the signal 'payed'; did you mean 'paid'"),
        ("shiped:a", None, r"did you mean 'shipped:\*'"),
    ],
)
def test_a_signal_that_does_not_fit_is_refused_and_leaves_no_trace(name, payload, message):
    run = simulate(*SHIPPING).run()
    before = wfcore.dumps(run.state)
    with pytest.raises(Refused, match=message):
        run.signal(name, payload, id="1")
    assert wfcore.dumps(run.state) == before


def test_a_signal_in_vain_is_refused_where_strict_and_otherwise_a_warning():
    with pytest.raises(Refused, match="no wait could take"):
        simulate(GO, strict=True).signal("stop")
    assert said(simulate(GO).signal("stop"), "warning") == ["No wait could take the signal 'stop'"]


@pytest.mark.parametrize(
    "later",
    [
        wait("later", signal="{{ 'a' }}-b"),
        wait("later", signal="{% if true %}a-b{% endif %}"),
        tag("on_cancel", wait("later", signal="a-b")),
        task("run", "r", subflow="s") + tag("subflow", wait("later", signal="a-b"), id="s"),
    ],
    ids=["pattern", "any name", "on_cancel", "subflow"],
)
def test_a_signal_that_some_wait_could_take_is_kept(later):
    run = simulate(GO, later, strict=True).signal("a-b")
    assert (said(run, "signal"), said(run, "warning")) == (["Signal a-b received and kept"], [])


# Outputs


@pytest.mark.parametrize(
    ("action", "names"),
    [
        (webhook("a", into="x"), {"status", "response", "headers"}),
        (task("email", "a", MAIL, into="x"), {"message_id", "refused"}),
        (task("start", "a", workflow="other", into="x"), {"instance"}),
    ],
    ids=["webhook", "email", "start"],
)
def test_into_keeps_the_outputs_under_one_name(action, names):
    assert {name: set(value) for name, value in simulate(action).run().context.items()} == {"x": names}


def test_expect_and_undo_see_into():
    pay = call(
        "pay", tag("expect", test="charge.ok"), undo("refund", params(id="{{ charge.id }}")), into="charge"
    )
    run = simulate(pay, GO, tag("on_cancel", task("compensate", "back")))
    run.script("pay", succeeds({"ok": False, "id": 1}), succeeds({"ok": True, "id": 2})).run()
    assert [entry.code for entry in run.reviews] == ["unexpected_result"]
    assert run.release("pay").run().cancel().run().actions("refund")[0].params == {"id": 2}


@pytest.mark.parametrize(("found", "payments"), [(True, 1), (False, 2)])
def test_a_check_can_answer_into_the_name_of_its_action(found, payments):
    check = tag("verify", call("look", into="charge"), test="charge.found")
    run = simulate(try_catch("again", call("pay", check, into="charge"), max=1))
    run.script("pay", lost(), succeeds({"id": 2}))
    run.script("look", succeeds({"found": found, "id": 1})).run().expect(status="completed")
    assert (len(run.actions("pay")), run.context["charge"]["id"]) == (payments, payments)


def test_each_item_has_its_own_into():
    run = simulate(for_each("each", "[1, 2]", call("pay", into="charge"), collect="charge.id"))
    assert run.script("pay", succeeds({"id": 7}), succeeds({"id": 8})).run().context.keys() == {
        "each_results"
    }


def test_a_loop_reads_the_into_of_its_last_round_and_keeps_nothing_of_it():
    fetch = call("fetch", params(after="{{ page.next | default(0) }}"), into="page")
    run = simulate(task("while", "pages", fetch, test="page is not defined or page.next is defined"))
    run.script("fetch", succeeds({"next": 5}), succeeds({"last": True})).run()
    assert [each.params["after"] for each in run.actions("fetch")] == [0, 5]
    assert run.context["page"] == {"last": True}


def test_a_sensitive_into_is_masked_wherever_it_turns_up():
    complaint = task("fail", "complain", tag("message", "Got {{ login.token }}"))
    run = simulate(call("enter", into="login", sensitive=True), complaint)
    run.script("enter", succeeds({"token": "hunter2"})).run()
    assert (run.report().context, said(run, "failed")) == ({"login": "***"}, ["Got ***"])


@pytest.mark.parametrize(
    ("into", "outputs", "count", "notes"),
    [(None, {"count": "2"}, 2, 1), ("count", {"a_result": "2"}, 2, 1), (None, {"count": 1}, 1, 0)],
)
def test_an_output_that_changes_an_input_gets_its_type_and_a_note(into, outputs, count, notes):
    run = simulate(COUNT, call("a", into=into), context={"count": 1}).script("a", succeeds(outputs)).run()
    assert run.context == {"count": count}
    assert said(run, "note") == ["Its output has replaced the input count"] * notes


@pytest.mark.parametrize(("sensitive", "shown"), [(False, "'hunter2'"), (True, "text")])
def test_an_output_that_cannot_replace_an_input_goes_to_review(sensitive, shown):
    run = simulate(COUNT, call("a", sensitive=sensitive), context={"count": 1})
    run.script("a", succeeds({"count": "hunter2", "other": 1})).run()
    message = f"an output replaces an input, so count must be an integer such as 42, not {shown}"
    assert (said(run, "failed"), run.context) == ([message], {"count": 1})
    assert [(entry.code, entry.unknown) for entry in run.reviews] == [("bad_result", True)]
    with pytest.raises(Refused, match=f"^{message}$"):
        run.confirm("a", {"count": "hunter2"}, note="seen")
    assert run.confirm("a", {"count": "2"}, note="seen").context == {"count": 2}


# Corrections


def test_a_correction_does_not_show_what_was_meant_for_a_sensitive_output():
    run = simulate(COUNT, call("a", sensitive=True), call("b"), context={"count": 1})
    run.script("a", succeeds({"count": 1234})).script("b", fails()).run()
    with pytest.raises(Refused, match=r"not text$"):
        run.release("b", set={"count": "hunter2"})


def test_an_input_that_the_workflow_gave_another_type_can_be_corrected():
    run = simulate(COUNT, set_var("name", count="one"), call("a"), context={"count": 1})
    run.script("a", fails(), succeeds()).run().release("a", set={"count": "two"})
    assert run.context == {"count": "two"}


def test_there_is_a_limit_to_the_declared_signals():
    declared = [tag("signal", name=f"s{index}") for index in range(201)]
    assert "at most 200 signals" in str(wfcore.parse(workflow(*declared, task("stop", "end"))).failure())
