"""Handlers that beat, and that stop when they are told to."""

import asyncio
import pickle
import threading
import time

import attrs
import pytest

from support.engines import damage
from wfcore import Kind, Succeeded
from wfcore_adapters import Engine, Fail, InvalidInput, Step
from wfcore_adapters.engine.worker import pulses
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.jobs import JobReport
from wfcore_adapters.stores import tables
from wfcore_adapters.testing import SimulatedEngine
from workers.harness import PATIENCE, Background, Clock, call, is_completed, until, workflow, working

LONG = workflow("long", call("load", "load", timeout="1h"))
UNDONE = workflow(
    "long",
    f'<task type="call" id="load" handler="load"><undo>{call("unload", "unload")}</undo></task>',
    '<on_cancel><task type="compensate" id="back"/></on_cancel>',
)


class Listener:
    """A handler that runs until it is cancelled."""

    def __init__(self, ending=None):
        self.listening, self.stopped, self._ending = threading.Event(), threading.Event(), ending

    def __call__(self, step: Step):
        assert not step.cancelled
        self.listening.set()
        until(lambda: step.cancelled)
        self.stopped.set()
        return self._ending


def kinds(engine, instance_id):
    return [record.kind for record in engine.history(instance_id)]


@pytest.mark.parametrize("way", ["plain", "async"])
def test_a_handler_that_beats_in_a_tight_loop_outlasts_its_timeout(db_url, engine_on, way):
    """Real time has to pass here, since the worker's own deadline is what moves."""

    def load(step: Step):
        end = time.monotonic() + 2.5
        while time.monotonic() < end:
            step.heartbeat({"left": end - time.monotonic()})

    async def load_async(step: Step):
        load(step)
        await asyncio.sleep(0)

    source = workflow("long", call("load", "load", timeout="1"))
    engine = engine_on(db_url, source, handlers={"load": load if way == "plain" else load_async})
    instance_id = engine.start("long")
    engine.run_due()
    assert is_completed(engine, instance_id)
    assert len(kinds(engine, instance_id)) == 4
    assert engine._runtime.query(lambda repo: repo.instance(instance_id)).revision < 20


def test_the_timeout_counts_from_the_last_beat(db_url, engine_on):
    clock, steps, end = Clock(), [], threading.Event()

    def load(step: Step):
        steps.append(step)
        end.wait(PATIENCE)

    engine = engine_on(db_url, LONG, handlers={"load": load}, clock=clock)
    instance_id = engine.start("long")
    running = Background(engine.run_due)
    [step] = until(lambda: steps)
    for rows in (1, 2):
        clock.advance(3000)
        step.heartbeat(rows)
        until(lambda rows=rows: engine.instance(instance_id).progress == {"load": rows})
        engine.signal(instance_id, "any")  # A step would fire a timeout that had passed.
    assert (engine.instance(instance_id).tasks, step.cancelled) == ({"load": "executing"}, False)
    clock.advance(3600)
    running.result()
    assert ([entry.code for entry in engine.reviews.list()], step.cancelled) == (["timeout"], True)
    end.set()


def test_a_beat_waits_out_a_lock_that_outlasts_the_timeout(postgres_url, postgres_server, engine_on):
    import psycopg

    clock, steps, end = Clock(), [], threading.Event()

    def load(step: Step):
        steps.append(step)
        end.wait(PATIENCE)

    engine = engine_on(postgres_url, LONG, handlers={"load": load}, clock=clock)
    instance_id = engine.start("long")
    with working(engine):
        [step] = until(lambda: steps)
        with psycopg.connect(postgres_server.url) as connection:
            engine.signal(instance_id, "any", connection=connection)
            step.heartbeat("held up")
            clock.advance(3 * 3600)
            until(lambda: engine.overview().workers[0].seen_at == clock())
        until(lambda: engine.instance(instance_id).progress == {"load": "held up"})
        end.set()
    assert is_completed(engine, instance_id)


def test_after_an_outage_a_beat_and_an_outcome_beside_it_both_count(db_url, engine_on):
    branches = "".join(f"<branch>{call(name, timeout='60')}</branch>" for name in ("ends", "beats"))
    source = workflow("long", f'<task type="parallel" id="both">{branches}</task>', call("next"))
    engine = engine_on(db_url, source, clock=(clock := Clock()))
    instance_id = engine.start("long")
    worker = Coordinator(engine._runtime, lambda _: True, 10**6, "cron", concurrency=2)
    worker.survey()
    jobs = {job.work.task: job for job in worker.round(2)}
    jobs["ends"].ended_in_time = True
    worker.reports.append(JobReport(jobs["ends"], Succeeded(jobs["ends"].work.id)))
    clock.advance(600)
    pulses.JobLink(engine._runtime, jobs["beats"]).beat(None)
    worker.round(0)
    engine.signal(instance_id, "any")
    assert engine.instance(instance_id).tasks == {"beats": "executing"}


def test_the_last_details_go_in_with_the_failure(db_url, engine_on):
    given = []

    def load(step: Step):
        given.append(step.details)
        rows = []
        for row in range(3):
            rows.append(row)
            step.heartbeat(rows)
        rows.append("never sent")
        step.heartbeat()
        raise Fail("down")

    engine = engine_on(db_url, LONG, handlers={"load": load})
    engine.start("long")
    engine.run_due()
    engine.reviews.release(engine.reviews.list()[0].id, actor="user:ann")
    engine.run_due()
    assert given == [None, [0, 1, 2]]


def beat_and_hang(url):
    def load(step: Step):
        step.heartbeat({"rows": 7})
        time.sleep(PATIENCE)

    with Engine(url, handlers={"load": load}, lease=1) as engine:
        engine.run_due()


def test_details_survive_a_killed_worker(db_url, engine_on, children):
    def load(step: Step):
        return step.details

    engine = engine_on(
        db_url, workflow("long", call("load", "load", idempotent="true")), handlers={"load": load}
    )
    instance_id = engine.start("long")
    child = children.start(beat_and_hang, db_url)
    until(lambda: engine.instance(instance_id).progress)
    child.kill()
    with working(engine):
        until(lambda: is_completed(engine, instance_id))
    assert engine.instance(instance_id).context == {"rows": 7}


def cancel(url, instance_id):
    with Engine(url) as engine:
        engine.cancel(instance_id, "enough")


@pytest.mark.parametrize(
    ("ending", "undone", "entries"),
    [(None, [True], 0), (Fail("stopped", unknown=False), [], 0), (Fail("stopped", unknown=True), [], 1)],
)
def test_another_process_cancels_a_handler_that_never_beats(
    db_url, engine_on, children, ending, undone, entries
):
    load, undos = Listener(ending), []
    engine = engine_on(db_url, UNDONE, handlers={"load": load, "unload": lambda: undos.append(True)})
    instance_id = engine.start("long")
    running = Background(engine.run_due)
    assert load.listening.wait(PATIENCE)
    children.finish([children.start(cancel, db_url, instance_id)])
    running.result()
    assert load.stopped.is_set()
    assert (engine.instance(instance_id).status, undos) == ("cancelled", undone)
    assert len(engine.reviews.list()) == entries


@pytest.mark.parametrize("how", ["race", "catch"])
def test_a_race_or_a_catch_stops_a_handler(db_url, engine_on, how):
    other = '<task type="wait" id="hold" signal="go"/>' + (call("bad", "bad") if how == "catch" else "")
    branches = f"<branch>{call('load', 'load')}</branch><branch>{other}</branch>"
    tasks = f'<task type="parallel" id="both" join="{"first" if how == "race" else "all"}">{branches}</task>'
    source = workflow("long", f'<task type="try_catch" id="guard"><try>{tasks}</try><catch/></task>')
    load = Listener()
    engine = engine_on(db_url, source, handlers={"load": load, "bad": lambda: Fail("no")})
    instance_id = engine.start("long")
    with working(engine):
        assert load.listening.wait(PATIENCE)
        engine.signal(instance_id, "go")
        until(lambda: is_completed(engine, instance_id))
    assert load.stopped.is_set()


def test_a_handler_that_stops_for_a_lost_claim_does_not_pass_for_finished(db_url, engine_on):
    load = Listener({"rows": 3})
    engine = engine_on(db_url, LONG, handlers={"load": load}, clock=Clock())
    instance_id = engine.start("long")
    running = Background(engine.run_due)
    assert load.listening.wait(PATIENCE)
    ahead = Clock()
    ahead.advance(600)
    judge = Coordinator(engine_on(db_url, clock=ahead)._runtime, lambda _: False, 10**6, "cron")
    until(lambda: judge.survey() or judge.round(0) or engine.reviews.list())
    running.result()
    [entry] = engine.reviews.list()
    assert (entry.code, entry.unknown, len(entry.late_results)) == ("worker_lost", True, 1)
    assert (engine.instance(instance_id).tasks, kinds(engine, instance_id)[-1]) == (
        {"load": "error"},
        Kind.LATE_RESULT,
    )


def test_the_first_read_is_current_and_an_instance_shows_its_cancellation(db_url, engine_on):
    seen = []

    def load(step: Step):
        engine.cancel(step.instance_id, "enough")
        instance = engine.instance(step.instance_id)
        seen.extend([step.cancelled, instance.status, instance.cancelling])

    engine = engine_on(db_url, LONG, handlers={"load": load})
    instance_id = engine.start("long")
    engine.run_due()
    assert (seen, engine.instance(instance_id).cancelling) == ([True, "active", True], False)


def test_the_store_is_not_asked_for_a_handler_that_never_reads_cancelled(
    sqlite_url, engine_on, world, monkeypatch
):
    asked, looks, survey = [], [], pulses.Pulses.survey
    monkeypatch.setattr(pulses, "_mark_unwanted", lambda *arguments: asked.append(arguments))
    monkeypatch.setattr(pulses.Pulses, "survey", lambda *arguments: looks.append(survey(*arguments)))
    engine = engine_on(sqlite_url, workflow("long", call("load", "gated")))
    engine.start("long")
    with working(engine):
        until(lambda: world.lines("begin"))
        looks.clear()
        until(lambda: looks)
        world.open_gate()
    assert asked == []


def test_a_damaged_instance_whose_handler_beats_does_not_hold_the_worker_up(sqlite_url, engine_on):
    begun, end = threading.Event(), threading.Event()

    def load(step: Step):
        begun.set()
        while not (end.wait(0.001) or step.cancelled):
            step.heartbeat()

    quick = workflow("quick", call("a", "quick"))
    engine = engine_on(sqlite_url, LONG, quick, handlers={"load": load, "quick": lambda: None})
    instance_id = engine.start("long")
    with working(engine):
        assert begun.wait(PATIENCE)
        until(lambda: damage(engine, tables.INSTANCES, "head", id=instance_id) and engine.dead_letters.list())
        other = engine.start("quick")
        until(lambda: is_completed(engine, other))
        end.set()


@pytest.mark.parametrize(
    ("details", "cause"),
    [({"at": [b"x"]}, r"details.at\[0\]: .* bytes"), (["x" * 999] * 66, "heartbeat's limit of 65,536 bytes")],
)
def test_bad_details_raise_at_the_call(details, cause):
    with pytest.raises(InvalidInput, match=cause):
        Step("i1", "long", None, {}, "load", 1, "key").heartbeat(details)


def test_the_simulated_engine_agrees_and_a_step_stays_plain_data():
    seen = []

    def load(step: Step):
        step.heartbeat(step.attempt)
        if step.attempt == 1:
            raise Fail("down")
        seen.extend([step.details, step.cancelled])
        engine.cancel(step.instance_id, "enough")
        copy = pickle.loads(pickle.dumps(step))
        seen.extend([step.cancelled, copy.cancelled, copy == step == Step(**attrs.asdict(step))])

    engine = SimulatedEngine([LONG], {"load": load})
    engine.start("long")
    engine.run_due()
    engine.reviews.release(engine.reviews.list()[0].id, actor="user:ann")
    engine.run_due()
    assert seen == [1, False, True, False, True]
