"""A transactional call has either succeeded or done nothing."""

import pytest

import wfcore
from wfcore import Begun, Hold, Lost, Succeeded
from wfcore.testing import START, Simulation, fails, lost, succeeds


def booking(content="", more=""):
    return f'<task type="call" id="book" handler="book" transactional="true" {more}>{content}</task>'


def failures(simulation):
    return [
        ((line.at - START).total_seconds(), line.code) for line in simulation.history if line.kind == "failed"
    ]


@pytest.mark.parametrize(
    "ending", [fails(unknown=True), lost("timeout"), lost("reply_lost"), succeeds({"x": float("nan")})]
)
def test_no_ending_is_unknown_so_a_plain_retry_repeats_it(ending):
    retried = f'<task type="try_catch" id="guard"><try>{booking()}</try><retry max="1"/></task>'
    simulation = Simulation(retried).script("book", ending).advance("1h")
    [entry] = [each for each in simulation.effects if isinstance(each, wfcore.CreateReviewEntry)]
    assert (len(simulation.actions()), entry.cause.unknown) == (2, False)


@pytest.mark.parametrize(("losses", "status"), [(10, "completed"), (11, "active_with_errors")])
def test_a_lost_worker_is_repeated_ten_times_in_a_row(losses, status):
    simulation = Simulation(booking()).script("book", *[lost("worker_lost")] * losses, succeeds()).advance(0)
    assert (simulation.state.status, len(simulation.actions())) == (status, 11)
    assert [(each.safe, each.after_loss) for each in simulation.actions()[:2]] == [
        (True, False),
        (True, True),
    ]


@pytest.mark.parametrize(("more", "seconds"), [("", 10), ('timeout="1m"', 60)])
def test_its_timeout_is_short_and_no_heartbeat_extends_it(more, seconds):
    simulation = Simulation(booking(more=more)).script("book", succeeds(after=90).beating()).advance("1h")
    assert failures(simulation) == [(seconds, "timeout")]


def test_the_success_of_a_lost_attempt_is_never_taken():
    simulation = Simulation(booking()).script("book", *[lost("worker_lost")] * 11).advance(0)
    late = Succeeded(simulation.actions()[-1].id)
    assert wfcore.step(simulation.definition, simulation.state, START, [late]).refused


def test_a_restore_does_not_hold_it():
    simulation = Simulation(booking()).script("book", succeeds(after=5)).advance(0)
    events = [Hold(), Lost(simulation.actions()[0].id, "worker_lost")]
    after = wfcore.step(simulation.definition, simulation.state, START, events)
    [again] = [each for each in after.effects if isinstance(each, wfcore.CallHandler)]
    done = wfcore.step(simulation.definition, after.state, START, [Begun(again.id), Succeeded(again.id)])
    assert done.state.status == "completed"


def test_it_takes_no_verify_and_is_no_check():
    look = '<verify test="true"><task type="call" id="look" handler="look"/></verify>'
    assert "needs no <verify>" in str(wfcore.parse(booking(look)).failure())
    checked = f'<task type="call" id="pay" handler="pay"><verify test="true">{booking()}</verify></task>'
    [problem] = wfcore.check(wfcore.parse(checked).unwrap()).problems
    assert problem.message == "a check only reads, so it cannot be transactional"
