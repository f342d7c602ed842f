"""Heartbeats, and an instance that is being cancelled."""

from datetime import timedelta
from decimal import Decimal

import pytest

import wfcore
from wfcore import Begun, Heartbeat
from wfcore.hosting import progress
from wfcore.testing import START, Simulation, fails, lost, postponed, run_scenario, succeeds

LOAD = '<task type="call" id="load" handler="load" timeout="60" idempotent="true"/>'
RETRIED = f'<task type="try_catch" id="guard"><try>{LOAD}</try><retry max="2"/></task>'
ROWS = {"rows": 7, "sum": Decimal("1.50")}


def flow(*content):
    return f'<workflow id="flow">{"".join(content)}</workflow>'


def at(seconds):
    return START + timedelta(seconds=seconds)


def details(simulation):
    return [action.details for action in simulation.actions()]


@pytest.fixture
def begun():
    """A way to step an instance whose action is begun, and that action's id."""
    simulation = Simulation(flow(LOAD)).script("load", succeeds(after=60)).advance(0)

    def step(seconds, *events, state=simulation.state):
        return wfcore.step(simulation.definition, state, at(seconds), events)

    return step, simulation.actions()[0].id


def test_a_heartbeat_restarts_the_timeout_and_leaves_no_line(begun):
    step, action = begun
    beaten = step(50, Heartbeat(action, ROWS))
    assert (beaten.state.timeout_at, beaten.history, beaten.effects) == (at(110), (), ())
    assert step(109, state=beaten.state).history == ()
    assert step(110, state=beaten.state).history[0].code == "timeout"


def test_a_heartbeat_that_was_held_up_counts_unless_the_timeout_is_recorded(begun):
    step, action = begun
    assert step(500, Heartbeat(action)).state.timeout_at == at(560)
    timed_out = step(500).state
    late = step(500, Heartbeat(action, ROWS), state=timed_out)
    assert (late.state, len(late.refused)) == (timed_out, 1)


def test_an_earlier_attempt_or_one_that_is_not_begun_cannot_beat(begun):
    step, action = begun
    again = step(1, wfcore.Lost(action, "worker_lost"))
    [second] = again.effects
    done = step(2, Heartbeat(second.id, 1), Begun(second.id), Heartbeat(action, 2), state=again.state)
    assert [each.reason for each in done.refused] == [
        "the attempt is not begun",
        "the attempt is no longer the current one",
    ]


@pytest.mark.parametrize(("given", "cause"), [(b"x", "type bytes"), ("x" * 70_000, "limit of 65,536 bytes")])
def test_details_that_cannot_be_kept_are_refused(begun, given, cause):
    step, action = begun
    done = step(5, Heartbeat(action, given))
    assert cause in done.refused[0].reason
    assert done.state.timeout_at == at(60)


@pytest.mark.parametrize("ending", [fails(), lost("worker_lost"), lost("timeout"), postponed()])
def test_details_reach_later_attempts_under_the_same_key(ending):
    simulation = Simulation(flow(RETRIED), reload=True)
    simulation.script("load", ending.beating(ROWS), ending.beating(), succeeds()).run()
    assert details(simulation) == [None, ROWS, ROWS]
    assert len({action.idempotency_key for action in simulation.actions()}) == 1


def test_details_outlast_a_review():
    simulation = Simulation(flow(LOAD)).script("load", fails().beating(0), succeeds()).run()
    assert progress(simulation.definition, simulation.state) == {"load": 0}
    assert details(simulation.release("load").run()) == [None, 0]


@pytest.mark.parametrize(
    "tasks",
    [
        f'<task type="for_each" id="each" items="[1, 2]" as="n" concurrency="1">{LOAD}</task>',
        f'<task type="while" id="loop" test="not (done | default(false))">{LOAD}</task>',
        LOAD + LOAD.replace('id="load"', 'id="next"'),
    ],
)
def test_details_reach_no_other_item_round_or_task(tasks):
    simulation = Simulation(flow(tasks)).script("load", succeeds().beating(ROWS), succeeds({"done": True}))
    assert details(simulation.run()) == [None, None]


def test_an_on_close_handler_gets_details_only_for_the_same_completion():
    simulation = Simulation(flow('<task type="human" id="ask" on_close="check"><title>Go?</title></task>'))
    simulation.script("ask", fails().beating(ROWS), succeeds()).complete("ask").complete("ask")
    assert details(simulation) == [None, None]
    simulation = Simulation(flow('<task type="wait" id="ask" signal="go" on_close="check"/>'))
    simulation.script("ask", fails().beating(ROWS), succeeds()).signal("go").run()
    assert details(simulation) == [None, ROWS]


@pytest.mark.parametrize(("handler", "kept"), [("load", {"load": ROWS}), ("other", {})])
def test_a_migration_keeps_details_only_for_the_same_handler(handler, kept):
    simulation = Simulation(flow(LOAD)).script("load", fails().beating(ROWS)).run()
    new = wfcore.parse(flow(LOAD.replace('handler="load"', f'handler="{handler}" queue="new"'))).unwrap()
    moved = wfcore.migrate(simulation.definition, new, simulation.state, at(1), accept=["load"]).unwrap()
    assert progress(new, moved.state) == kept


@pytest.mark.parametrize(("attribute", "shown"), [("", {"at": "pin ***"}), ('sensitive="true"', "***")])
def test_progress_is_masked(attribute, shown):
    source = flow('<input name="pin" sensitive="true"/>', LOAD.replace("/>", f" {attribute}/>"))
    simulation = Simulation(source, {"pin": "s3cret"})
    simulation.script("load", succeeds(after=9).beating({"at": "pin s3cret"})).advance(1)
    assert progress(simulation.definition, simulation.state) == {"load": shown}


def test_a_scenario_lets_a_handler_beat():
    def ended(heartbeat):
        scenario = f'[outcomes]\nload = {{after = "1h", heartbeat = {heartbeat}}}'
        return run_scenario(wfcore.parse(flow(LOAD)).unwrap(), scenario).unwrap().report.ended_at

    assert [ended("true"), ended("{rows = 5}"), ended("false")] == [3600, 3600, None]


def test_an_instance_is_cancelling_while_it_awaits_an_action_and_cleans_up():
    tidy = '<on_cancel><task type="wait" id="tidy" signal="tidied"/></on_cancel>'
    simulation = Simulation(flow(LOAD, tidy)).script("load", succeeds(after=200).beating()).advance(1)
    seen = [simulation.state.cancelling, simulation.cancel().state.cancelling]
    simulation.advance(199).expect(status="active", tasks={"tidy": "waiting"}, errors=0)
    seen += [simulation.state.cancelling, simulation.signal("tidied").state.cancelling]
    assert seen == [False, True, True, False]


def test_an_instance_that_stops_is_not_cancelling():
    stop = '<task type="wait" id="pause" for="1"/><task type="stop" id="end"/>'
    source = flow(f'<task type="parallel" id="both"><branch>{LOAD}</branch><branch>{stop}</branch></task>')
    simulation = Simulation(source).script("load", succeeds(after=9)).advance(5).expect(status="active")
    assert not simulation.state.cancelling
