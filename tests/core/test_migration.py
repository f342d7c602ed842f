"""Moving a live instance to another version of its workflow."""

import pytest

import wfcore
from support.xml_tasks import call, for_each, simulate, tag, task, try_catch, undo, wait, workflow

PAID = wait("paid", signal="paid")


def migrate(run, *content, **attributes):
    new = wfcore.parse(workflow(*content, **attributes)).unwrap()
    return new, wfcore.migrate(run.definition, new, run.state, run.now, actor="user:1")


def test_an_instance_goes_on_with_the_new_tasks_and_inputs():
    run = simulate(call("done"), PAID, call("old")).run()
    new, moved = migrate(run, tag("input", name="rate", default="{{ 19 }}"), PAID, call("new"))
    after = wfcore.step(new, moved.unwrap().state, run.now, [wfcore.Signal("paid")])
    assert (wfcore.live_tasks(new, after.state), after.state.context["rate"]) == ({"new": "executing"}, 19)
    assert [(record.kind, record.actor) for record in moved.unwrap().history] == [("migrated", "user:1")]


def test_an_instance_is_pinned_to_its_version():
    run = simulate(PAID).run()
    with pytest.raises(ValueError, match="see migrate"):
        wfcore.step(migrate(run, PAID, call("new"))[0], run.state, run.now)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (PAID, call("other"), "the task paid no longer exists"),
        (PAID, call("paid"), "the task paid was a wait and is now a call"),
        (PAID, try_catch("guard", PAID), "the task paid has moved from <workflow> to <try> of guard"),
        (PAID, wait("paid", for_=5), "the task paid is under way, and has changed in kind"),
        (PAID, tag("input", name="n") + PAID, "the input n is required, and the instance has none"),
        (
            for_each("each", "[1]", PAID),
            for_each("each", "[1]", PAID, as_="line"),
            "the task each is under way, and has changed in kind",
        ),
        (
            tag("on_cancel", task("compensate", "undo")) + call("pay", undo("refund")) + PAID,
            call("pay") + PAID,
            "the task refund no longer exists",
        ),
        (call("done"), call("other"), "the instance is finished (completed)"),
    ],
)
def test_it_says_why_not(old, new, reason):
    assert migrate(simulate(old).run(), new)[1].failure() == (reason,)


def test_another_workflow_is_refused():
    assert migrate(simulate(PAID).run(), PAID, id="other")[1].failure() == (
        "other is another workflow than flow",
    )
