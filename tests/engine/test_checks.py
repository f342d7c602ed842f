"""The checker in the engine: as workflows come in, and as people change running instances."""

from dataclasses import dataclass

import pytest

from support.xml_tasks import (
    call,
    for_each,
    parallel,
    params,
    set_var,
    tag,
    task,
    try_catch,
    undo,
    wait,
    workflow,
)
from wfcore import Refused
from wfcore_adapters import ConfigurationError, Engine, Fail
from wfcore_adapters.testing import SimulatedEngine


@dataclass
class Charge:
    number: int


def charge() -> Charge:
    return Charge(7)


def pay() -> Charge:
    raise Fail("No reply", unknown=True)


def book(number: int) -> None:
    if number == 0:
        raise Fail("There is no such number")


def booking(expression="number", id="book"):
    return call(id, params(number=f"{{{{ {expression} }}}}"), handler="book")


def parent(child, *content, **attributes):
    return workflow(task("start", "begin", *content, workflow=child), id="parent", **attributes)


def running(*content, context=None, **attributes):
    engine = SimulatedEngine(workflow(*content, **attributes), HANDLERS)
    instance_id = engine.start("flow", context)
    engine.run_due()
    return engine, instance_id


HANDLERS = {"charge": charge, "pay": pay, "book": book}
GO = wait("go", signal="go")
NUMBER = tag("input", name="number", type="integer")
CHILD = workflow(NUMBER, tag("signal", name="go", type="integer"), GO, id="child", strict=True)
MISREAD = workflow(call("charge", into="paid"), booking("paid.numbr"))
TYPOS = """<workflow id="typos"><input name="email" type="string"/>
<task type="set_var" id="a">
  <var name="x">{{ emial }}</var>
  <var name="y">{{ email + 1 }}</var>
</task></workflow>"""


# Workflows


@pytest.mark.parametrize(
    "take",
    [
        lambda url, *sources: Engine(url, workflows=sources),
        lambda url, *sources: SimulatedEngine(sources),
        lambda url, *sources: SimulatedEngine().validate(*sources),
        lambda url, *sources: SimulatedEngine().deploy(*sources),
    ],
    ids=["Engine", "SimulatedEngine", "validate", "deploy"],
)
def test_problems_come_all_at_once(take, sqlite_url):
    with pytest.raises(ConfigurationError) as refusal:
        take(sqlite_url, TYPOS, '<workflow id="empty"/>', parent("typso"))
    unparsed, typo, operation, child = str(refusal.value).splitlines()
    assert "needs a <task>" in unparsed
    assert typo == "<typos>:3:3: emial is not defined; did you mean 'email'?"
    assert operation.startswith("<typos>:4:")
    assert child.endswith("there is no workflow 'typso'; did you mean 'typos'?")


def test_a_handler_that_is_registered_later_is_checked_on_every_use_until_it_fits():
    engine = SimulatedEngine(MISREAD)
    engine.handler(charge)
    for use in (lambda: engine.start("flow"), engine.run_due, engine.warnings):
        with pytest.raises(ConfigurationError, match=r"paid.numbr is not defined; did you mean 'number'"):
            use()
    assert engine.instances() == []


def test_a_handler_that_does_not_fit_an_engine_in_use_is_not_registered():
    engine = SimulatedEngine(MISREAD)
    engine.start("flow")
    with pytest.raises(ConfigurationError, match="numbr"):
        engine.handler(charge)
    assert engine.missing_handlers() == ["charge"]


def test_a_warning_is_listed_and_logged_once_and_a_problem_where_strict(caplog):
    engine = SimulatedEngine(workflow(GO, booking()), HANDLERS)
    [warning] = engine.warnings()
    assert "warning: number is not defined" in warning
    engine.start("flow")
    engine.start("flow")
    assert caplog.messages.count(warning) == 1
    with pytest.raises(ConfigurationError, match="number is not defined"):
        engine.validate(workflow(GO, booking(), strict=True))


def test_an_unknown_child_keeps_only_a_strict_workflow_from_being_deployed(caplog):
    engine = SimulatedEngine()
    with pytest.raises(ConfigurationError, match="there is no workflow 'child'"):
        engine.deploy(parent("child", strict=True))
    engine.deploy(parent("child"))
    assert "warning: there is no workflow 'child'" in caplog.text


def test_a_parent_is_checked_against_a_child_in_the_store(make):
    make().deploy(CHILD)
    with pytest.raises(ConfigurationError, match="needs the input 'number'"):
        make().deploy(parent("child"))
    with pytest.raises(ConfigurationError, match="needs the input 'number'"):
        make(workflows=[parent("child")]).start("parent")


def test_a_stored_version_runs_though_the_checker_would_refuse_it(make, clock):
    rarely = task("choice", "c", tag("when", booking("paid.numbr"), test="paid.number > 7"))
    source = workflow(tag("timer", cron="0 * * * *"), call("charge", into="paid"), rarely)
    make().deploy(source, parent("flow"))
    engine = make(handlers=HANDLERS)
    with pytest.raises(ConfigurationError, match="numbr"):
        engine.validate(source)
    engine.start("flow")
    engine.start("parent")
    clock.advance("1h")
    engine.run_due()
    assert [each.status for each in engine.instances(workflow="flow")] == ["completed"] * 3


# Signals


def test_a_child_refuses_a_signal_without_using_up_its_id(make):
    engine = make(workflows=[CHILD, parent("child", tag("ref", "child:1"), params(number="1"))])
    engine.start("parent")
    engine.run_due()
    [child] = engine.instances(ref="child:1")
    with pytest.raises(Refused, match="payload must be an integer"):
        engine.signal(child.id, "go", "soon", id="1")
    engine.signal(child.id, "go", "5", id="1")
    assert engine.instance(child.id).context == {"number": 1, "go_payload": 5}


def test_a_signal_in_vain_is_logged_as_a_warning(caplog):
    engine, instance_id = running(GO)
    engine.signal(instance_id, "stop")
    [record] = [each for each in caplog.records if each.levelname == "WARNING"]
    assert "No wait could take the signal 'stop'" in record.getMessage()


# Confirmations, corrections, repairs and migrations

AROUND = {
    "nothing": lambda inner: inner,
    "parallel": lambda inner: parallel("both", inner, set_var("other", x="1")),
    "first": lambda inner: parallel(
        "both", inner, wait("other", signal="other") + call("charge"), join="first"
    ),
    "restart": lambda inner: task("sequence", "again", inner, restart=True),
    "while": lambda inner: (
        set_var("begin", more="{{ true }}")
        + task("while", "rounds", inner, set_var("end", more="{{ now < '2000' }}"), test="more")
    ),
    "catch": lambda inner: try_catch("guard", inner, catch=call("charge"), catch_when="not error.unknown"),
}


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_a_confirmation_asks_for_the_outputs_that_later_tasks_read(around):
    engine, instance_id = running(around(call("pay")), booking())
    [entry] = engine.reviews.list()
    assert engine.reviews.needed_outputs(entry.id) == {"number": "book"}
    with pytest.raises(Refused, match=r"give these: number \(for book\)"):
        engine.reviews.confirm(entry.id, "seen", actor="user:1")
    engine.reviews.confirm(entry.id, "seen", actor="user:1", outputs=Charge(7))
    engine.run_due()
    assert (engine.instance(instance_id).status, engine.reviews.needed_outputs(entry.id)) == ("completed", {})


@pytest.mark.parametrize(
    ("content", "needed"),
    [
        (call("pay", into="paid") + booking("paid.number"), {"paid": "book"}),
        (call("pay", undo("book", params(number="{{ number }}"))), {"number": "book"}),
        (for_each("each", "[1]", call("pay"), collect="number"), {"number": "each"}),
        (call("pay") + booking("number | default(1)"), {}),
        (call("pay") + call("charge") + booking(), {}),
        (call("pay", tag("expect", test="number > 0")), {}),
        (call("pay") + booking("undeclared"), {}),
    ],
    ids=["into", "undo", "collect", "default", "given again", "expect", "not its output"],
)
def test_only_what_would_be_missed_is_needed(content, needed):
    engine, _ = running(content)
    assert engine.reviews.needed_outputs(engine.reviews.list()[0].id) == needed


@pytest.mark.parametrize("paid", [7, {}, {"number": [7]}])
def test_confirmed_outputs_must_suit_their_readers(paid):
    engine, _ = running(call("pay", into="paid"), booking("paid.number"))
    with pytest.raises(Refused, match="the task book would fail"):
        engine.reviews.confirm(engine.reviews.list()[0].id, "seen", actor="user:1", outputs={"paid": paid})


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_a_confirmed_output_must_fit_whatever_another_path_would_give(around):
    engine, _ = running(around(call("pay")), booking())
    with pytest.raises(Refused, match="the task book would fail"):
        engine.reviews.confirm(engine.reviews.list()[0].id, "seen", actor="user:1", outputs={"number": [7]})


def test_null_stands_for_an_output_that_the_reviewer_does_not_know():
    engine, _ = running(call("pay", into="paid"), booking("paid.number"))
    engine.reviews.confirm(engine.reviews.list()[0].id, "seen", actor="user:1", outputs={"paid": None})
    assert [entry.task for entry in engine.reviews.list()] == ["book"]


def test_a_child_in_the_store_is_not_taken_for_a_slip():
    engine = SimulatedEngine(workflow(GO))
    engine.deploy(workflow(GO, id="sendmail"))
    starting = workflow(task("start", "child", workflow="sendmail"), id="parent", strict=True)
    assert len(engine.deploy(starting, workflow(GO, id="send_mail"))) == 2


def test_a_strict_workflow_refuses_a_repair_under_a_misspelt_name():
    engine = SimulatedEngine(workflow(tag("input", name="amount"), GO, strict=True))
    instance_id = engine.start("flow", {"amount": 1})
    with pytest.raises(Refused, match="no variable 'amout'; did you mean 'amount'"):
        engine.set_variables(instance_id, {"amout": 2}, actor="user:1")
    engine.set_variables(instance_id, {"currency": "EUR"}, actor="user:1")


@pytest.fixture(params=["release", "repair"])
def change(request):
    def change(engine, instance_id, values):
        if request.param == "release":
            engine.reviews.release(engine.reviews.list()[0].id, actor="user:1", set=values)
        else:
            engine.set_variables(instance_id, values, actor="user:1")

    return change


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"number": "hunter2"}, "number must be an integer such as 42, not text$"),
        ({"number": None}, "number must be an integer such as 42, not null$"),
        ({"paid": {"numbr": 1}}, "the task later would fail: paid.number is not defined"),
        ({"paid": {"number": "hunter2"}}, "the task later would fail: .* expected int, not this text$"),
    ],
)
def test_a_change_is_held_to_the_types(change, values, message):
    secret = tag("input", name="number", type="integer", sensitive=True)
    tasks = call("charge", into="paid"), booking(), booking("paid.number", "later")
    engine, instance_id = running(secret, *tasks, context={"number": 0})
    with pytest.raises(Refused, match=message):
        change(engine, instance_id, values)
    change(engine, instance_id, {"number": "2", "paid": {"number": 3}})
    assert engine.instance(instance_id).context == {"number": 2, "paid": {"number": 3}}


def test_a_mistake_that_is_there_anyway_does_not_stand_in_the_way_of_a_change(change):
    engine, instance_id = running(booking(), booking("text.x", "later"), context={"number": 0, "text": "a"})
    change(engine, instance_id, {"number": 1})
    assert engine.instance(instance_id).context["number"] == 1


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_a_repair_is_held_to_what_follows_the_task_around_the_present_one(around):
    engine = SimulatedEngine(workflow(around(call("pay")), booking("order.number")), HANDLERS)
    instance_id = engine.start("flow", {"order": {"number": 1}})
    with pytest.raises(Refused, match="the task book would fail"):
        engine.set_variables(instance_id, {"order": {}}, actor="user:1")


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_a_migration_counts_on_the_outputs_that_are_still_to_come(around):
    engine = SimulatedEngine(workflow(around(call("pay"))), HANDLERS)
    instance_id = engine.start("flow")
    engine.deploy(workflow(around(call("pay")), booking()))
    assert engine.migrate(instance_id, actor="user:1")[0].reasons == ()


@pytest.mark.parametrize(
    ("added", "reason", "accepted"),
    [
        (booking("text.x"), "the task book will fail: text.x is not defined", "book"),
        (booking(), "the task book will miss the variable number", "number"),
        (tag("signal", name="later", type="integer"), "the signal later is kept with a payload", "later"),
    ],
)
def test_a_migration_that_would_go_wrong_must_be_accepted(added, reason, accepted):
    tasks = GO, wait("later", signal="later")
    engine, instance_id = running(*tasks, context={"text": "a"})
    engine.signal(instance_id, "later", "soon")
    engine.deploy(workflow(*tasks, added))
    [found] = engine.migrate(instance_id, actor="user:1")[0].reasons
    assert reason in found
    assert engine.migrate(instance_id, actor="user:1", accept=[accepted])[0].reasons == ()


@pytest.mark.parametrize(
    ("order", "reasons", "after"),
    [
        ({"pin": "12"}, (), {"pin": 12}),
        ({"pin": "hunter2"}, ("order.pin must be an integer such as 42, not '***'",), {"pin": "hunter2"}),
    ],
)
def test_a_migration_converts_an_input_whose_fields_are_now_described(order, reasons, after):
    engine, instance_id = running(tag("input", name="order", sensitive=True), GO, context={"order": order})
    engine.deploy(workflow(tag("input", tag("field", name="pin", type="integer"), name="order"), GO))
    assert engine.migrate(instance_id, actor="user:1")[0].reasons == reasons
    assert engine.instance(instance_id).context == {"order": after}
