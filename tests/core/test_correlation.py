from datetime import timedelta

import pytest

import wfcore
from support.definitions import only_problem, task, workflow
from wfcore.graph import mermaid
from wfcore.testing import START, Simulation, fails, run_scenario, succeeds


def wait(attributes="", content="", id="a", key="{{ k }}"):
    return task("wait", f'signal="paid" key="{key}" {attributes}', content, id)


def simulate(*content, k=7):
    return Simulation(workflow(*content), {"k": k}, reload=True)


def test_keys_compare_as_text_and_a_signal_ends_a_keyed_wait_too():
    run = simulate(wait(), wait(id="b", key="order:{{ k }}"), wait(id="c"))
    run.publish("paid", "07").publish("other", 7).expect(tasks={"a": "waiting"})
    run.publish("paid", "7", 1).publish("paid", "order:7", 2).signal("paid", 3)
    assert run.context == {"k": 7, "a_payload": 1, "b_payload": 2, "c_payload": 3}
    opened, closed = (
        [each.id for each in run.effects if type(each) is kind]
        for kind in (wfcore.Listen, wfcore.StopListening)
    )
    assert (len(opened), closed) == (3, opened)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("{{ k }}", None, "must be text or a number, not null"),
        ("{{ k }}", [1], "must be text or a number, not a list"),
        ("{{ k }}", " ", "must not be empty"),
        ("{{ k }}", "x" * 501, "at most 500 characters"),
        ("order:{{ k }}", None, "null"),
    ],
)
def test_a_bad_key_fails_the_task(key, value, cause):
    [entry] = simulate(wait(key=key), k=value).run().reviews
    assert cause in entry.error


def test_mistakes_are_found_in_the_file():
    assert "only a wait for a signal" in only_problem(workflow(task("wait", 'for="1" key="k"'))).message
    assert "must not be empty" in only_problem(workflow(wait(key=""))).message
    for key, found in (("{{ k }}", "not a list"), ("{{ kk }}", "kk")):
        source = f'<workflow id="w" strict="true"><input name="k" type="list"/>{wait(key=key)}</workflow>'
        assert found in str(wfcore.check(wfcore.parse(source).unwrap()))


@pytest.mark.parametrize(("keep", "status"), [(60, "completed"), (59, "active")])
def test_an_early_message_is_kept_for_so_long(keep, status):
    simulate(task("wait", 'for="60"', id="nap"), wait()).publish("paid", 7, keep=keep).run().expect(
        status=status
    )


def test_an_id_counts_for_as_long_as_it_is_kept():
    run = simulate(wait(), wait(id="b")).publish("paid", 7, id="x", keep=5)
    run.advance(5).publish("paid", 7, id="x").expect(tasks={"b": "waiting"})
    run.advance(1).publish("paid", 7, id="x").expect(status="completed")


def test_a_kept_message_counts_for_a_timeout_that_has_passed():
    run = simulate(task("wait", 'for="60"', id="nap"), wait('timeout="0"'))
    run.publish("paid", 7).run().expect(status="completed")


def test_a_message_comes_before_the_deadlines_after_its_publication_and_leaves_them_due():
    other = task("wait", 'signal="go" timeout="20"', id="b")
    keyed = wait('timeout="10"')
    both = task("parallel", "", f"<branch>{keyed}</branch><branch>{other}</branch>", "p")
    run = simulate(both).advance(0)
    [listen] = (each for each in run.effects if type(each) is wfcore.Listen)
    now = START + timedelta(seconds=30)

    def deliver(seconds):
        event = wfcore.Deliver(listen.id, START + timedelta(seconds=seconds))
        return wfcore.step(run.definition, run.state, now, [event])

    assert [each.reason for each in deliver(11).refused] == ["the wait no longer listens"]
    assert wfcore.live_tasks(run.definition, deliver(10).state) == {"b": "waiting"}
    late = wfcore.step(run.definition, deliver(10).state, now, [wfcore.Signal("go")])
    assert wfcore.live_tasks(run.definition, late.state) == {"b": "error"}


def test_no_other_message_is_taken_while_the_handler_is_at_work():
    run = simulate(wait('on_close="check"'), wait(id="b")).script("a", succeeds(after=10))
    run.publish("paid", 7, 1).publish("paid", 7, 2).run()
    assert (run.context["a_payload"], run.context["b_payload"]) == (1, 2)


def test_a_new_message_replaces_one_that_the_handler_turned_down():
    run = simulate(wait('on_close="check"')).script("a", fails("no"), succeeds())
    assert run.publish("paid", 7, 1).advance(5).publish("paid", 7, 2).context["a_payload"] == 2


def test_a_sensitive_key_and_a_misfit_are_not_shown():
    declared = '<input name="k" sensitive="true"/><signal name="paid" type="integer"/>'
    run = simulate(declared, wait(), k="tok_4711").publish("paid", "tok_4711", "private")
    assert "with the key ***" in run.timeline()
    assert run.timeline().count("was not taken: ") == 1
    assert not [text for text in ("tok_4711", "private") if text in run.timeline() + repr(run.effects)]


def test_a_migration_says_that_a_changed_key_has_no_effect():
    run = simulate(wait()).run()
    for new, reason in (
        (wait(key="x"), "its key would have no effect"),
        (task("wait", 'signal="paid"'), "in kind"),
    ):
        moved = wfcore.migrate(run.definition, wfcore.parse(workflow(new)).unwrap(), run.state, START)
        assert reason in moved.failure()[0]


def test_a_scenario_publishes_and_the_diagram_shows_the_key():
    definition = wfcore.parse(workflow(wait('timeout="9"', key="7"))).unwrap()
    event = '[[events]]\nat = 9\npublish = "paid"\n'
    played = run_scenario(definition, f'{event}key = 7\npayload = 3\nkeep = "1h"').unwrap()
    assert played.report.context == {"a_payload": 3}
    assert "publish needs a key" in str(run_scenario(definition, event).failure())
    assert "must not be empty" in str(run_scenario(definition, f'{event}key = ""').failure())
    assert "key = 7" in mermaid(definition)
