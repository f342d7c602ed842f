"""Calls that wait at the same time share a commit, with each other or with the worker."""

import asyncio
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from returns.result import Failure

from support.engines import PATIENCE, WAIT, at_once, call, working
from wfcore import Refused
from wfcore_adapters import InvalidInput, NotFound, StoreError
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.runtime import commit as commit_module
from wfcore_adapters.engine.runtime import lobby
from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.port import StoreFailure

NUMBER = '<input name="n" type="integer"/>'
on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


class Crowd:
    """Holds write transactions back until all of the callers wait. `then` may make the first of them go wrong."""

    def __init__(self, engine, then=None):
        self.engine, self.committers, self._then = engine, [], then
        self._open, self._transact = threading.Event(), engine.store.transact
        engine.store.transact = self._held_back

    def _held_back(self, work, *, write=True, connection=None):
        if not write:
            return self._transact(work, write=False, connection=connection)
        assert self._open.wait(PATIENCE)
        self.committers.append(threading.current_thread())
        then, self._then = self._then, None
        return then(self._transact, work) if then else self._transact(work, connection=connection)

    def of(self, functions):
        with ThreadPoolExecutor(1) as thread:
            results = thread.submit(at_once, functions)
            lobbies = self.engine._runtime.lobby.get(), self.engine._runtime.commands.get()
            until(lambda: sum(len(each.waiting) for each in lobbies) == len(functions))
            self._open.set()
            return results.result(PATIENCE)


def starts(engine, *numbers, **options):
    return [lambda n=n: engine.start("w", {"n": n}, **options) for n in numbers]


def stored(engine):
    return {each.id: each.context["n"] for each in engine.instances()}


@pytest.fixture(params=["alone", "beside a worker"])
def engine(request, make):
    engine = make(NUMBER, WAIT)
    engine.run_due()
    if request.param == "alone":
        yield engine
        return
    with working(engine):
        until(lambda: engine._runtime.lobby.get()._ring or not engine._runtime.has_one_writer)
        until(lambda: any(each.kind == "worker" for each in engine.overview().workers))
        yield engine


def answer_lost(transact, work):
    transact(work).unwrap()
    return Failure(StoreFailure("The line broke.", transient=True, in_doubt=True))


def rolled_back(transact, work):
    def failing(tx):
        work(tx)
        raise Abort("The disk is full.", transient=True)

    return transact(failing)


def test_they_share_one_commit_and_a_refusal_stays_its_callers(engine):
    crowd = Crowd(engine)
    *ids, wrong, unknown = crowd.of([*starts(engine, 0, 1, 2, 3, "x"), lambda: engine.start("other")])
    assert (type(wrong), type(unknown)) == (InvalidInput, NotFound)
    assert stored(engine) == dict(zip(ids, range(4), strict=True))
    assert len(crowd.committers) == 1


def test_a_lost_answer_leaves_all_in_doubt_and_nothing_is_repeated(engine):
    errors = Crowd(engine, answer_lost).of(starts(engine, 0, 1, 2))
    assert all(isinstance(each, StoreError) and "may or may not" in str(each) for each in errors)
    assert len(set(map(id, errors))) == 3
    assert sorted(stored(engine).values()) == [0, 1, 2]


def test_a_commit_that_certainly_failed_is_made_again(engine):
    ids = Crowd(engine, rolled_back).of(starts(engine, 0, 1, 2))
    assert stored(engine) == dict(zip(ids, range(3), strict=True))


def test_one_that_breaks_the_commit_takes_no_other_with_it(engine, monkeypatch):
    split = commit_module.split
    monkeypatch.setattr(
        commit_module, "split", lambda state, old: 1 / state.context["n"] and split(state, old)
    )
    broken, *ids = Crowd(engine).of(starts(engine, 0, 1, 2))
    assert "ZeroDivisionError" in str(broken)
    assert stored(engine) == dict(zip(ids, [1, 2], strict=True))
    assert len(engine.dead_letters.list()) == 1


def test_an_error_after_the_commit_repeats_no_start(make, caplog):
    engine = make(NUMBER, WAIT)
    engine.run_due()
    caplog.set_level(logging.INFO, "wfcore")
    caplog.handler.addFilter(raising := lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):  # On the thread that logs, as for a call that shares nothing.
        Crowd(engine).of(starts(engine, 0, 1))
    caplog.handler.removeFilter(raising)
    assert sorted(stored(engine).values()) == [0, 1]


@on_sqlite
def test_one_ref_starts_once(engine):
    ids = Crowd(engine).of(starts(engine, 5, 5, 5, ref="order:5"))
    assert [*stored(engine)] * 3 == ids


@pytest.mark.parametrize("db_url", ["postgres"], indirect=True)
def test_a_ref_that_an_open_transaction_holds_keeps_no_other_start_waiting(make, host):
    engine = make(NUMBER, WAIT)
    engine.run_due()
    first = engine.start("w", {"n": 1}, ref="order:1", connection=host)
    with ThreadPoolExecutor(1) as thread:
        again = thread.submit(engine.start, "w", {"n": 1}, ref="order:1")
        until(lambda: host.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
        assert engine.instance(engine.start("w", {"n": 2})).context == {"n": 2}
        host.commit()
        assert again.result(PATIENCE) == first


@on_sqlite
def test_the_workers_round_takes_them_and_begins_their_first_step(make):
    engine = make(NUMBER, call(n="n"), work=lambda n: None)
    with working(engine):
        until(lambda: engine._runtime.lobby.get()._ring and engine.overview().workers)
        crowd = Crowd(engine)
        ids = crowd.of(starts(engine, 0, 1))
        assert [engine.result(each, timeout=PATIENCE) for each in ids] == [None, None]
        assert len(set(crowd.committers)) == 1
    assert engine.instance(engine.start("w", {"n": 2})).status == "active"


@on_sqlite
def test_new_instances_do_not_pass_those_that_wait(make):
    order, go = [], threading.Event()

    def work(n):
        order.append(n)
        if n < 20:
            engine.start("w", {"n": n + 100})
        go.wait(PATIENCE)

    engine = make(NUMBER, call(n="n"), work=work, concurrency=1, clock=None)
    engine.start_many("w", [{"n": n} for n in range(20)])
    go.set()
    with working(engine):
        until(lambda: len(order) == 40)
    assert order[:20] == list(range(20))


def test_a_log_handler_may_start_an_instance(engine, caplog):
    def start_another(record):
        if len(stored(engine)) == 1:
            engine.start("w", {"n": 1})
        return True

    caplog.set_level(logging.INFO, "wfcore")
    caplog.handler.addFilter(start_another)
    engine.start("w", {"n": 0})
    until(lambda: len(stored(engine)) > 1)  # A worker answers before it logs.
    caplog.handler.removeFilter(start_another)
    assert sorted(stored(engine).values()) == [0, 1]


def test_async_callers_share_too_and_one_may_give_up(engine):
    crowd = Crowd(engine)

    async def main():
        tasks = [asyncio.create_task(engine.aio.start("w", {"n": n})) for n in (0, 1, 2, "x")]
        await asyncio.sleep(0)
        tasks[0].cancel()
        crowd._open.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    gone, one, two, wrong = asyncio.run(main())
    assert (type(gone), type(wrong)) == (asyncio.CancelledError, InvalidInput)
    assert (stored(engine)[one], stored(engine)[two], len(crowd.committers)) == (1, 2, 1)


def test_no_start_is_lost_or_doubled_while_workers_come_and_go(make):
    engine, done = make(NUMBER, call(n="n"), work=lambda n: None, clock=None), threading.Event()

    def come_and_go():
        while not done.is_set():
            with working(engine):
                time.sleep(0.01)

    def many(first):
        return {engine.start("w", {"n": n}): n for n in range(first, first + 40)}

    with ThreadPoolExecutor(1) as thread:
        workers = thread.submit(come_and_go)
        found = at_once([lambda first=first: many(first) for first in range(0, 320, 40)])
        done.set()
        workers.result(PATIENCE)
    assert {each.id: each.context["n"] for each in engine.instances(limit=1000)} == {
        id: n for each in found for id, n in each.items()
    }


@pytest.mark.parametrize("worker_is_stuck", [False, True])
@on_sqlite
def test_a_start_from_a_log_handler_does_not_wait_for_a_worker_that_logs(
    make, monkeypatch, caplog, worker_is_stuck
):
    monkeypatch.setattr(lobby, "_PATIENCE_SECONDS", 0.05 if worker_is_stuck else PATIENCE)
    engine = make(NUMBER, WAIT)
    caplog.set_level(logging.INFO, "wfcore")
    with working(engine):
        until(lambda: engine._runtime.lobby.get()._ring and engine.overview().workers)
        with caplog.handler.lock:  # As while it emits. The worker blocks on it once it has made a start.
            for number in range(1 + worker_is_stuck):
                engine.start("w", {"n": number})
    assert len(stored(engine)) == 1 + worker_is_stuck


@pytest.mark.parametrize("db_url", ["postgres"], indirect=True)
def test_on_postgres_only_a_busy_worker_takes_starts(make):
    done = threading.Event()

    async def work():
        return {"again": not done.is_set()}

    loop = f'<task type="while" id="loop" test="again" max="1000000">{call()}</task>'
    engine = make('<input name="again" type="boolean"/>', loop, work=work, clock=None)
    starts, ids = engine._runtime.lobby.get(), engine.start_many("w", [{"again": True}] * 20)
    with working(engine):
        until(lambda: starts._ring)
        ids += at_once([lambda: engine.start("w", {"again": True})] * 8)
        done.set()
        assert [engine.result(each, timeout=PATIENCE) for each in ids] == [None] * 28
        until(lambda: not starts._ring)


# Other commands, where there is one writer


def signals(engine, *ids, **options):
    return [lambda each=each: engine.signal(each, "go", **options) for each in ids]


@on_sqlite
def test_commands_share_a_commit_and_each_sees_what_the_others_wrote(make):
    engine = make(NUMBER, WAIT, WAIT.replace("hold", "again"))
    once, twice, cancelled = (start() for start in starts(engine, 0, 1, 2))
    crowd = Crowd(engine)
    commands = [*signals(engine, once, once, id="same"), *signals(engine, twice, twice)]
    assert (
        crowd.of([*commands, lambda: engine.cancel(cancelled), lambda: engine.publish("go", 1)]) == [None] * 6
    )
    assert [engine.instance(each).status for each in (once, twice, cancelled)] == [
        "active",
        "completed",
        "cancelled",
    ]
    assert len(crowd.committers) == 1


@on_sqlite
def test_commands_for_one_large_instance_do_not_read_back_what_the_others_wrote(make, monkeypatch):
    engine = make(NUMBER, *(WAIT.replace("hold", f"hold{n}") for n in range(4)))
    started = engine.start("w", {"n": 1, "text": "x" * 20_000})
    monkeypatch.setattr(Repository, "parts", lambda *_: pytest.fail("it was read again"))
    assert Crowd(engine).of(signals(engine, *[started] * 4)) == [None] * 4
    assert engine.instance(started).status == "completed"


@on_sqlite
def test_a_refused_command_leaves_nothing_and_takes_no_other_with_it(make):
    engine = make(NUMBER, WAIT)
    over, *ids = (start() for start in starts(engine, *range(6)))
    engine.signal(over, "go")
    *accepted, refused, unknown = Crowd(engine).of(signals(engine, *ids, over, "nobody", id="7"))
    assert (accepted, type(refused), type(unknown)) == ([None] * 5, Refused, NotFound)
    assert {each.status for each in engine.instances()} == {"completed"}
    with pytest.raises(Refused):  # Its id was not noted, or this would pass for a repeat.
        engine.signal(over, "go", id="7")


@pytest.mark.parametrize(("fault", "in_doubt"), [(answer_lost, True), (rolled_back, False)])
@on_sqlite
def test_a_commit_of_commands_that_fails(make, fault, in_doubt):
    engine = make(NUMBER, WAIT, WAIT.replace("hold", "again"))
    ids = [start() for start in starts(engine, 0, 1, 2)]
    outcomes = Crowd(engine, fault).of(signals(engine, *ids))
    assert ["may or may not" in str(each) for each in outcomes] == [in_doubt] * 3
    assert [list(engine.instance(each).tasks) for each in ids] == [["again"]] * 3


@on_sqlite
def test_those_behind_a_refusal_do_not_wait_for_a_commit_that_is_stuck_in_the_log(make, monkeypatch, caplog):
    monkeypatch.setattr(lobby, "_PATIENCE_SECONDS", 1)
    engine = make(NUMBER, WAIT)
    first, last = (start() for start in starts(engine, 0, 1))
    crowd, waiting = Crowd(engine), engine._runtime.commands.get().waiting
    caplog.set_level(logging.INFO, "wfcore")
    with ThreadPoolExecutor(3) as threads, caplog.handler.lock:
        threads.submit(engine.cancel, first)
        until(lambda: len(waiting) == 1)
        refused = threads.submit(engine.signal, "nobody", "go")
        until(lambda: len(waiting) == 2)
        threads.submit(lambda: until(lambda: len(waiting) == 3) or crowd._open.set())
        engine.signal(last, "go")
    assert type(refused.exception()) is NotFound
    assert [engine.instance(each).status for each in (first, last)] == ["cancelled", "completed"]
