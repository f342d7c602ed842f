"""The key that an action carries into its queue."""

import pytest

import wfcore
from support.definitions import only_problem
from support.xml_tasks import (
    call,
    for_each,
    parallel,
    set_var,
    simulate,
    tag,
    task,
    try_catch,
    verify,
    wait,
    workflow,
)
from wfcore.testing import START, fails, lost, succeeds
from wfcore.values.keys import fingerprint

KEYED = {"queue": "erp", "queue_key": "{{ tenant }}"}
SECRET = tag("input", name="tenant", sensitive=True)


def keys(simulation):
    return [(action.task, action.queue, action.queue_key) for action in simulation.actions()]


def beside_a_change_of_tenant(content):
    change = wait("pause", for_=5) + set_var("change", tenant="other")
    return simulate(parallel("both", content, change), context={"tenant": "acme"})


def undone(**attributes):
    book = call("book", tag("undo", call("unbook", verify("look", **attributes), **attributes)))
    items = for_each("each", "['a', 'b']", book, **{"as": "tenant"})
    return try_catch(
        "guard", items, wait("hold", signal="go"), call("boom"), catch=task("compensate", "back")
    )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"queue_key": "a"}, "queue_key needs the attribute 'queue'"),
        ({"queue": "erp", "queue_key": " "}, "queue_key: a key must not be empty"),
    ],
)
def test_a_wrong_form_is_a_problem(attributes, message):
    assert message in only_problem(workflow(call("a", **attributes))).message


@pytest.mark.parametrize(("kind", "count"), [("list", 1), ("integer", 0)])
def test_the_checker_knows_what_can_be_a_key(kind, count):
    source = workflow(tag("input", name="tenant", type=kind), call("a", **KEYED))
    found = wfcore.check(wfcore.parse(source).unwrap())
    assert ["queue_key" in each.message for each in found.problems] == [True] * count


@pytest.mark.parametrize("tenant", [7, "7"])
def test_a_key_is_text(tenant):
    assert keys(simulate(call("a", **KEYED), context={"tenant": tenant}).run()) == [("a", "erp", "7")]


def test_a_value_that_is_no_key_fails_the_task_until_it_is_corrected():
    simulation = simulate(call("a", **KEYED), context={"tenant": None}).run()
    assert (keys(simulation), "queue_key: a key must be text" in simulation.reviews[0].error) == ([], True)
    assert keys(simulation.release("a", set={"tenant": "acme"}).run()) == [("a", "erp", "acme")]


@pytest.mark.parametrize(("outcome", "second"), [(lost(after=10), "acme"), (fails(after=10), "other")])
def test_a_retry_has_the_key_of_its_request(outcome, second):
    simulation = beside_a_change_of_tenant(try_catch("guard", call("a", idempotent=True, **KEYED), max=1))
    simulation.script("a", outcome, succeeds()).run()
    assert keys(simulation) == [("a", "erp", "acme"), ("a", "erp", second)]


@pytest.mark.parametrize(
    ("own", "checks"),
    [
        ({}, [(None, None), ("erp", "acme")]),
        ({"queue": "reads"}, [("reads", None)] * 2),
        ({"queue": "reads", "queue_key": "r-{{ tenant }}"}, [("reads", "r-acme")] * 2),
    ],
)
def test_a_check_has_the_key_from_when_the_request_was_made(own, checks):
    simulation = beside_a_change_of_tenant(
        try_catch("guard", call("a", verify("look", **own), **KEYED), max=1)
    )
    simulation.script("a", lost(after=10), succeeds()).script("look", succeeds({"found": False})).run()
    assert [each[1:] for each in keys(simulation) if each[0] == "look"] == checks


def test_an_undo_and_its_check_keep_the_key_of_their_item():
    simulation = simulate(undone(**KEYED)).script("boom", fails()).script("unbook", lost())
    simulation.script("look", succeeds({"found": True})).run().signal("go").run()
    assert keys(simulation)[3:] == [(name, "erp", key) for key in "ba" for name in ("unbook", "look")]


@pytest.mark.parametrize(
    ("template", "key"),
    [("{{ tenant }}", "acme"), ("{{ tenant | upper }}", "ACME"), ("x-{{ copy }}", "x-acme")],
)
def test_a_sensitive_key_travels_as_its_fingerprint(template, key):
    action = call("a", queue="erp", queue_key=template)
    simulation = simulate(SECRET, set_var("keep", copy="{{ tenant }}"), action, context={"tenant": "acme"})
    assert keys(simulation.run()) == [("a", "erp", fingerprint(key))]


def test_a_key_cannot_pass_for_the_fingerprint_of_another():
    [action] = simulate(call("a", **KEYED), context={"tenant": fingerprint("acme")}).run().actions()
    assert action.queue_key == fingerprint(fingerprint("acme"))


def test_a_migration_says_that_an_owed_undo_would_not_get_a_new_key():
    simulation = simulate(undone(queue="erp")).run()
    new = wfcore.parse(workflow(undone(**KEYED))).unwrap()
    refusal = wfcore.migrate(simulation.definition, new, simulation.state, START).failure()
    assert "unbook is owed, so the change to its queue_key would have no effect" in str(refusal)
