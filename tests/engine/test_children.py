"""`start` with `wait="true"`, through the engine and in a `Simulation`."""

import pytest

import wfcore
from support.engines import PATIENCE, call, damage, raising, working
from wfcore import StartWorkflow, Succeeded, Wake
from wfcore.testing import Simulation, fails, lost, succeeds
from wfcore_adapters import Fail, NeedsReview, StillRunning, StoreError
from wfcore_adapters.stores.tables import INSTANCES
from wfcore_adapters.testing import SimulatedEngine

RETURN = '<task type="return" id="done"><value>{{ go_payload }}</value></task>'
GO = '<task type="wait" id="go" signal="go"/>'
WORK = '<task type="call" id="work" handler="work"/>'
RESULT = '<task type="return" id="done"><value>{{ kid_result }}</value></task>'


def kid(inner="", attributes=""):
    return f'<task type="start" id="kid" workflow="child" wait="true" {attributes}>{inner}</task>'


def trying(task, after):
    return f'<task type="try_catch" id="attempt"><try>{task}</try>{after}</task>'


def parent(*tasks):
    return f'<workflow id="parent">{"".join(tasks)}</workflow>'


def child(*tasks):
    return f'<workflow id="child" on_error="fail">{"".join(tasks)}</workflow>'


def children(engine):
    return engine.instances(workflow="child")[::-1]


@pytest.fixture
def family(db_url):
    engines = []

    def family(parent, child, **handlers):
        engines.append(engine := SimulatedEngine([parent, child], handlers, store=db_url))
        started = engine.start("parent")
        engine.run_due()
        return engine, started

    yield family
    for engine in engines:
        engine.close()


def test_it_waits_without_a_timeout_and_gives_the_result(family):
    engine, started = family(parent(kid(), RESULT), child(GO, RETURN))
    engine.advance("900d")
    waiting = engine.instance(started)
    assert (waiting.tasks, waiting.processing, waiting.resume_at) == ({"kid": "waiting"}, False, None)
    [only] = children(engine)
    engine.signal(only.id, "go", {"total": 3})
    engine.run_due()
    assert engine.instance(started).result == {"total": 3}
    assert engine.instance(started).context == {
        "kid_instance": only.id,
        "kid_status": "completed",
        "kid_result": {"total": 3},
    }


def test_real_workers_run_a_child_for_each_item(make):
    each = '<task type="for_each" id="all" items="range(150)" concurrency="150" collect="answer">{}</task>'
    call = (
        '<task type="call" id="work" handler="work" into="go_payload"><param name="n">{{ n }}</param></task>'
    )
    flows = [
        parent(each.format(kid('<param name="n">{{ item }}</param>', 'into="answer"'))),
        child('<input name="n"/>', call, RETURN),
    ]
    engine = make(workflows=flows, work=lambda n: {"twice": 2 * n}, concurrency=4)
    started = engine.start("parent")
    engine.run_due()
    assert engine.instance(started).context["all_results"] == [{"twice": 2 * n} for n in range(150)]
    assert len(engine.instances(workflow="child", limit=None)) == 150


def test_a_child_that_stops_at_once(family):
    engine, started = family(parent(kid()), child('<task type="stop" id="enough"/>'))
    assert engine.instance(started).status == "completed"
    assert engine.instance(started).context["kid_status"] == "stopped"


def test_it_fails_with_the_childs_code_and_a_retry_starts_another(family):
    def work():
        raise Fail("none left", "sold_out")

    catch = (
        '<catch><task type="return" id="why"><value>{{ [error.code, error.message] }}</value></task></catch>'
    )
    flow = parent(trying(kid("<ref>order:7</ref>"), f'<retry max="2" backoff="1m"/>{catch}'))
    engine, started = family(flow, child(WORK), work=work)
    engine.advance("1h")
    assert [(each.ref, each.status) for each in children(engine)] == [("order:7", "failed")] * 3
    assert engine.instance(started).result == [
        "sold_out",
        f"child {children(engine)[2].id} failed: none left",
    ]


def test_a_child_that_left_a_doubt_is_not_repeated_blindly(family):
    def work():
        raise Fail("no answer", unknown=True)

    engine, started = family(parent(trying(kid(), '<retry max="2"/>')), child(WORK), work=work)
    engine.advance("1h")
    assert len(children(engine)) == 1
    [entry] = engine.reviews.list(instance_id=started)
    assert entry.unknown
    engine.reviews.release(entry.id, actor="user:1", checked=True, note="Nothing was charged")
    engine.run_due()
    assert len(children(engine)) == 2


def test_a_result_that_is_not_as_agreed_is_retried_with_another_child(family):
    answers = iter([1, 2])
    flow = parent(trying(kid('<expect test="kid_result == 2"/>'), '<retry max="1"/>'), RESULT)
    work = '<task type="call" id="work" handler="work" into="go_payload"/>'
    engine, started = family(flow, child(work, RETURN), work=lambda: next(answers))
    engine.advance("1h")
    assert engine.instance(started).result == 2


def test_a_child_in_review_keeps_its_parent_waiting_and_its_cancelling_fails_the_task(family):
    failing = '<workflow id="child"><task type="fail" id="no"/></workflow>'
    engine, started = family(parent(kid()), failing)
    assert engine.instance(started).status == "active"
    engine.cancel(children(engine)[0].id, "not wanted")
    engine.run_due()
    [entry] = engine.reviews.list()
    assert (entry.instance_id, entry.code, entry.unknown) == (started, "cancelled", False)
    assert entry.error.endswith("was cancelled: not wanted")


def test_withdrawal_cancels_the_child_and_awaits_its_end(family):
    tidy = '<on_cancel><task type="wait" id="tidy" for="1h"/></on_cancel>'
    engine, started = family(parent(kid()), child(GO, tidy))
    engine.cancel(started)
    engine.advance("59m")
    assert engine.instance(started).cancelling
    assert children(engine)[0].cancelling
    engine.advance("1m")
    assert [engine.instance(started).status, children(engine)[0].status] == ["cancelled", "cancelled"]
    assert engine.reviews.list() == []


def test_a_child_that_completed_before_its_cancelling_is_undone(family):
    undone = []
    undo = '<undo><task type="call" id="undo" handler="undo"><param name="what">{{ kid_result }}</param></task></undo>'
    flow = parent(kid(undo), '<on_cancel><task type="compensate" id="back"/></on_cancel>')
    engine, started = family(flow, child(GO, RETURN), undo=lambda what: undone.append(what))
    engine.signal(children(engine)[0].id, "go", "parcel")
    engine.cancel(started)
    engine.run_due()
    assert (engine.instance(started).status, undone) == ("cancelled", ["parcel"])


def test_a_timeout_cancels_the_child(family):
    engine, started = family(parent(kid(attributes='timeout="2d"')), child(GO))
    engine.advance("47h")
    assert engine.reviews.list() == []
    engine.advance("1h")
    assert children(engine)[0].status == "cancelled"
    [entry] = engine.reviews.list()
    assert (entry.instance_id, entry.code) == (started, "timeout")
    assert entry.error.startswith("The child did not finish within 2d.")


def test_a_timers_next_attempt_keeps_the_child_and_its_failure_cancels_it(db_url):
    flow = parent('<timer timeout="1h" retries="1"/>', kid())
    with SimulatedEngine([flow, child(GO)], store=db_url) as engine:
        engine.timers.wake("parent")
        engine.advance("90m")
        assert [each.status for each in children(engine)] == ["active"]
        engine.advance("1h")
        assert [each.status for each in children(engine)] == ["cancelled"]
        assert engine.instances(workflow="parent")[0].status == "failed"


def test_the_ref_of_an_unfinished_instance_is_refused(family):
    engine, _ = family(parent(kid("<ref>one</ref>")), child(GO))
    second = engine.start("parent")
    engine.run_due()
    [entry] = engine.reviews.list()
    assert (entry.instance_id, entry.code, len(children(engine))) == (second, "Refused", 1)


def test_a_childs_secret_stays_masked_in_its_parent(family):
    secret = '<task type="call" id="work" handler="work" into="go_payload" sensitive="true"/>'
    engine, started = family(parent(kid(), RESULT), child(secret, RETURN), work=lambda: "s3cret-token")
    done = engine.instance(started)
    assert (done.result, done.masked_result, done.masked_context["kid_result"]) == (
        "s3cret-token",
        "***",
        "***",
    )


@pytest.mark.parametrize("waits", ["true", "false"])
def test_a_parents_secret_stays_masked_in_what_it_starts(make, caplog, waits):
    params = '<param name="token">{{ secret }}</param><param name="plain">open</param>'
    start = f'<task type="start" id="kid" workflow="child" wait="{waits}">{params}</task>'
    flows = [parent('<input name="secret" sensitive="true"/>', start), child(call(token="token"))]
    engine = make(workflows=flows, work=raising(Fail("s3cret-token is refused")))
    engine.start("parent", {"secret": "s3cret-token"})
    engine.run_due()
    [only] = children(engine)
    assert (only.context["token"], only.masked_context) == ("s3cret-token", {"token": "***", "plain": "open"})
    assert "*** is refused" in caplog.text
    assert "s3cret" not in caplog.text + repr(engine.history(only.id))


def test_result_tells_of_a_review_further_down(make):
    below = '<task type="start" id="below" workflow="w" wait="true"/>'
    engine = make(call(), workflows=[parent(kid()), child(below)], work=raising(Fail("no stock")))
    started = engine.start("parent", ref="order:1")
    for name in (started, "order:1"):
        with working(engine), pytest.raises(NeedsReview, match="in a child: a: no stock") as raised:
            engine.result(name, timeout=PATIENCE)
        assert (raised.value.instance_id, raised.value.entries) == (started, (engine.reviews.list()[0].id,))


@pytest.mark.parametrize(
    "tasks",
    [
        kid(attributes='timeout="1d"'),
        f'<task type="parallel" id="both"><branch>{kid()}</branch><branch>{GO}</branch></task>',
        f'<task type="parallel" id="both"><branch>{kid()}</branch><branch>'
        '<task type="start" id="other" workflow="w" wait="true"/></branch></task>',
    ],
    ids=["timeout", "wait", "sibling"],
)
def test_result_waits_while_more_than_a_reviewer_can_move_the_parent(make, tasks):
    engine = make(
        GO, workflows=[parent(tasks), '<workflow id="child"><task type="fail" id="no"/></workflow>']
    )
    started = engine.start("parent")
    engine.run_due()
    assert len(engine.reviews.list()) == 1
    with pytest.raises(StillRunning):
        engine.result(started, timeout=0)


@pytest.fixture
def with_dead(make):
    """A parent and its waiting child, one of which is a dead letter, and the way to mend that."""

    def with_dead(workflow):
        engine = make(workflows=[parent(trying(kid(), '<retry max="1"/>')), child(GO)])
        started = engine.start("parent")
        engine.run_due()
        dead = engine.instances(workflow=workflow)[0].id
        own = children(engine)[0].id
        restore = damage(engine, INSTANCES, "head", id=dead)
        with pytest.raises(StoreError):
            engine.signal(dead, "go")
        return engine, started, own, restore

    return with_dead


def test_a_requeued_parent_learns_that_its_child_has_ended(with_dead):
    engine, started, own, restore = with_dead("parent")
    engine.signal(own, "go")
    engine.run_due()
    restore()
    engine.dead_letters.requeue(started)
    engine.run_due()
    assert engine.instance(started).status == "completed"


def test_a_parent_that_is_given_up_cancels_its_child(with_dead):
    engine, started, own, _ = with_dead("parent")
    engine.dead_letters.remove(started)
    engine.run_due()
    assert (engine.instance(own).status, engine.dead_letters.list()) == ("cancelled", [])


def test_a_child_that_is_given_up_is_not_repeated_blindly(with_dead, clock):
    engine, started, own, _ = with_dead("child")
    with pytest.raises(NeedsReview, match="a child that is a dead letter"):
        engine.result(started, timeout=0)
    engine.dead_letters.remove(own)
    for _ in range(2):
        engine.run_due()
        clock.advance("1h")
    [entry] = engine.reviews.list()
    assert (entry.code, entry.unknown, len(children(engine))) == ("given_up", True, 1)


def test_purge_keeps_a_child_until_its_parent_has_finished(family):
    engine, started = family(parent(kid(), GO), child('<task type="stop" id="enough"/>'))
    assert engine.purge(0) == 0
    engine.signal(started, "go")
    assert engine.purge(0) == 2


def test_a_wake_that_overtakes_the_answer_asks_again():
    definition = wfcore.parse(parent(kid())).unwrap()
    now = Simulation(definition).now
    asked = wfcore.step(definition, wfcore.start(definition, "p").unwrap(), now)
    [first] = asked.effects
    events = [wfcore.Begun(first.id), Wake(first.id), Succeeded(first.id, {"kid_instance": "c"})]
    [again] = wfcore.step(definition, asked.state, now, events).effects
    assert isinstance(again, StartWorkflow)
    assert (again.child, again.idempotency_key) == ("c", first.idempotency_key)


def test_a_simulated_child_takes_as_long_as_its_script():
    run = Simulation(parent(trying(kid(), '<retry max="1"/>'), RESULT), reload=True)
    run.script("kid", fails("no", after="1d"), succeeds({"kid_result": 5}, after="3d"))
    assert run.advance("2d").tasks == {"kid": "waiting"}
    run.run().expect(status="completed", result=5, calls=["0 kid", "86460 kid"], ended_at=345_660)
    assert len({action.idempotency_key for action in run.actions("kid")}) == len(run.actions("kid")) == 2


def test_a_simulated_child_is_cancelled_by_the_timeout():
    run = (
        Simulation(parent(kid(attributes='timeout="1d"')), reload=True)
        .script("kid", succeeds(after="3d"))
        .run()
    )
    assert [entry.code for entry in run.reviews] == ["timeout"]
    assert (run.now - run.start).days == 1


def test_a_lost_start_is_repeated_under_its_key():
    run = (
        Simulation(parent(kid()), reload=True).script("kid", lost("worker_lost"), succeeds(after="1d")).run()
    )
    run.expect(status="completed")
    assert len({action.idempotency_key for action in run.actions("kid")}) == 1


def test_a_child_cannot_be_verified_or_be_a_check():
    verify = f'<verify test="true">{WORK}</verify>'
    assert "needs no <verify>" in str(wfcore.parse(parent(kid(verify))).failure())
    checked = f'<task type="call" id="pay" handler="pay"><verify test="true">{kid()}</verify></task>'
    problems = wfcore.check(wfcore.parse(parent(checked)).unwrap()).problems
    assert [each.message for each in problems] == ["a <verify> cannot wait for a child"]


def test_a_running_child_keeps_its_parent_from_a_version_that_does_not_wait():
    run = Simulation(parent(kid())).script("kid", succeeds(after="1d")).advance("1h")
    other = wfcore.parse(parent(kid()).replace('wait="true"', "")).unwrap()
    assert "kid" in str(wfcore.migrate(run.definition, other, run.state, run.now).failure())
    longer = wfcore.parse(parent(kid(), RESULT)).unwrap()
    assert wfcore.migrate(run.definition, longer, run.state, run.now).unwrap().state.version == longer.version
