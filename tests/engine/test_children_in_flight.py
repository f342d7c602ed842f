"""A start that waits, when its attempts are slow or lost: no child is left behind."""

from datetime import timedelta

import wfcore
from support.xml_tasks import call, parallel, tag, task, try_catch, wait, workflow
from wfcore import Failed
from wfcore.testing import Simulation, lost, succeeds
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.jobs import JobReport
from wfcore_adapters.testing import SimulatedEngine

GO = wait("go", signal="go")
WORK = call("work")
CHILD = workflow(GO, id="child")


def kid(*content, id="kid"):
    return task("start", id, *content, workflow="child", wait=True)


def parent(*tasks):
    return workflow(*tasks, id="parent")


def children(engine):
    return engine.instances(workflow="child")[::-1]


def claimed(engine):
    """The next job, and a function that reports it as timed out."""
    slow = Coordinator(engine._runtime, engine._performers.accepts, 1_000_000, "worker")
    slow.survey()
    [job] = slow.round(1)

    def time_out():
        slow.reports.append(JobReport(job, wfcore.Lost(job.key[1], "timeout")))
        slow.round(0)

    return job, time_out


def test_a_slow_attempt_starts_no_child_after_the_withdrawal(make, clock):
    engine = make(workflows=[parent(kid()), CHILD])
    started = engine.start("parent")
    job, time_out = claimed(engine)
    engine.cancel(started)
    clock.advance(3600)
    time_out()
    clock.advance(60)
    engine.run_due()
    assert engine.instance(started).status == "cancelled"
    assert isinstance(engine._performers.perform(job), Failed)
    assert children(engine) == []


def test_a_slow_attempt_starts_no_child_after_a_later_one_was_refused(make, clock):
    retried = try_catch("attempt", kid(tag("ref", "one")), max=1, backoff=1)
    engine = make(workflows=[parent(retried), CHILD])
    owner, started = engine.start("child", ref="one"), engine.start("parent")
    job, time_out = claimed(engine)
    time_out()
    clock.advance(60)
    engine.run_due()
    assert [entry.code for entry in engine.reviews.list()] == ["Refused"]
    engine.cancel(started)
    engine.cancel(owner)
    assert isinstance(engine._performers.perform(job), Failed)
    assert [each.id for each in children(engine)] == [owner]


def started_and_lost(engine):
    """The next action starts its child, and no answer comes."""
    job, time_out = claimed(engine)
    engine._performers.perform(job)
    time_out()


def test_a_discarded_undo_cancels_its_child_and_the_compensation_goes_on(make):
    calls = []
    first = f'<task type="call" id="first" handler="work"><undo>{WORK}</undo></task>'
    second = f'<task type="call" id="second" handler="work"><undo>{kid()}</undo></task>'
    flow = parent(first, second, GO, '<on_cancel><task type="compensate" id="all"/></on_cancel>')
    engine = make(workflows=[flow, CHILD], work=lambda: calls.append("work"))
    started = engine.start("parent")
    engine.run_due()
    engine.cancel(started)
    started_and_lost(engine)
    [entry] = engine.reviews.list()
    engine.reviews.discard(entry.id, actor="user:1", reason="not needed")
    engine.run_due()
    assert [each.status for each in children(engine)] == ["cancelled"]
    assert (engine.instance(started).status, len(calls)) == ("cancelled", 3)


def test_a_timers_timeout_cancels_the_child_of_a_withdrawn_start_that_is_still_out(make, clock):
    race = parallel("race", kid(), GO, join="first")
    engine = make(workflows=[parent('<timer timeout="1m"/>', race), CHILD])
    engine.timers.wake("parent")
    job, _ = claimed(engine)
    engine._performers.perform(job)
    engine.signal(job.key[0], "go")
    clock.advance(61)
    engine.signal(job.key[0], "anything")
    clock.advance(3600)
    engine.run_due()
    clock.advance(60)
    engine.run_due()
    assert [each.status for each in children(engine)] == ["cancelled"]
    assert engine.instance(job.key[0]).status == "completed"


def test_a_timers_last_timeout_cancels_every_child_without_a_review(db_url):
    each = parallel("both", kid(), kid(id="other"))
    with SimulatedEngine([parent('<timer timeout="1h" retries="0"/>', each), CHILD], store=db_url) as engine:
        engine.timers.wake("parent")
        engine.advance("2h")
        [run] = engine.instances(workflow="parent")
        assert [each.status for each in (run, *children(engine))] == ["failed", "cancelled", "cancelled"]
        assert [line.task for line in engine.history(run.id) if line.kind == "review"] == []


def test_a_restart_goes_on_with_a_child_that_may_be_running():
    steps = f'<task type="sequence" id="both" restart="true">{WORK}{kid()}</task>'
    run = Simulation(parent(try_catch("attempt", steps, max=1)), reload=True)
    run.script("kid", lost("timeout"), succeeds(after="1d"))
    run.run().expect(status="completed")
    assert len(run.actions("work")) == len({action.idempotency_key for action in run.actions("kid")}) == 1


def test_a_wake_during_a_postponement_leaves_one_attempt_out():
    definition = wfcore.parse(parent(kid())).unwrap()
    now = Simulation(definition).now
    asked = wfcore.step(definition, wfcore.start(definition, "p").unwrap(), now)
    [first] = asked.effects
    asked = wfcore.step(definition, asked.state, now, [wfcore.Lost(first.id, "worker_lost")])
    [second] = asked.effects
    events = [wfcore.Postponed(second.id, after=timedelta(seconds=10)), wfcore.Wake(first.id)]
    woken = wfcore.step(definition, asked.state, now, events)
    assert [type(effect) for effect in woken.effects] == [wfcore.StartWorkflow]
    assert wfcore.step(definition, woken.state, now + timedelta(seconds=11)).effects == ()


def test_a_lost_start_that_reports_its_child_after_all_leaves_the_review_queue(make, clock):
    unsafe = task("start", "kid", workflow="child", wait=True, idempotent=False)
    engine = make(workflows=[parent(unsafe), CHILD])
    started = engine.start("parent")
    slow = Coordinator(engine._runtime, engine._performers.accepts, 1_000_000, "worker")
    slow.survey()
    [job] = slow.round(1)
    outcome = engine._performers.perform(job)
    clock.advance(10)
    judge = Coordinator(engine._runtime, lambda call: False, 1_000_000, "worker")
    judge.survey()
    judge.round(0)
    assert [entry.code for entry in engine.reviews.list()] == ["worker_lost"]
    slow.reports.append(JobReport(job, outcome))
    slow.round(0)
    assert (engine.reviews.list(), engine.instance(started).tasks) == ([], {"kid": "waiting"})
    engine.signal(children(engine)[0].id, "go")
    engine.run_due()
    assert engine.instance(started).status == "completed"
