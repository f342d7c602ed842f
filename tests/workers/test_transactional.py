"""Transactional calls on real databases: the handler's writes commit with its success, or not at all."""

import sqlite3
import threading
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest

from support.postgres import PgBouncer, or_skip
from wfcore_adapters import ConfigurationError, Fail, Postpone, Step, StoreError
from wfcore_adapters.stores import MemoryStore, open_store
from wfcore_adapters.testing import SimulatedEngine
from workers.harness import (
    PATIENCE,
    Books,
    Clock,
    book,
    booking,
    call,
    is_completed,
    statuses,
    until,
    workflow,
    working,
)

BOOK = call("book", "book", transactional="true")
FLOW = workflow("flow", BOOK)
CHILD = workflow("child", '<task type="wait" id="rest" signal="go"/>')
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def raising(error):
    raise error


@pytest.fixture
def run(db_url, engine_on):
    """Runs one instance, whose handler books, starts a child, and goes on with `then`."""

    def run(then, source=FLOW, **options):
        def handler(step: Step):
            book(step)
            engine.start("child")
            assert engine.instances(workflow="child")
            return then(step)

        engine = engine_on(db_url, source, CHILD, handlers={"book": handler}, **options)
        instance_id = engine.start("flow")
        engine.run_due()
        return engine, instance_id

    return run


def assert_undone(engine, books, code):
    assert (books.count(), engine.instances(workflow="child")) == ({}, [])
    [entry] = engine.reviews.list()
    assert (entry.code, entry.unknown) == (code, False), entry.error
    return entry.error


def test_writes_and_engine_calls_commit_with_the_success(run, books):
    unseen, steps = [], []
    engine, instance_id = run(lambda step: (steps.append(step), unseen.append(books.count()), {"n": 1})[-1])
    assert (unseen, books.count()) == ([{}], {(instance_id, "book"): 1})
    assert (engine.instance(instance_id).context, statuses(engine)) == (
        {"n": 1},
        {"completed": 1, "active": 1},
    )
    assert "late_result" not in [line.kind for line in engine.history(instance_id)]
    with pytest.raises(StoreError, match="is over"):
        book(steps[0])


@pytest.mark.parametrize(
    ("then", "code"),
    [
        (lambda step: raising(Fail("no", "declined", unknown=True)), "declined"),
        (lambda step: raising(TimeoutError()), "TimeoutError"),
        (lambda step: float("nan"), "bad_result"),
        (lambda step: {"ok": False}, "unexpected_result"),
        (lambda step: {}, "expression"),
    ],
)
def test_a_failure_or_a_rejected_result_rolls_all_back(run, books, then, code):
    engine, _ = run(then, workflow("flow", BOOK.replace("/>", '><expect test="ok"/></task>')))
    assert_undone(engine, books, code)


def test_it_works_in_items_under_a_reminder_and_as_an_undo(db_url, engine_on, books):
    undo = f"<undo>{call('unbook', 'book', transactional='true')}</undo>"
    reminded = BOOK.replace("/>", f'>{undo}<after for="1h">{call("remind")}</after></task>')
    source = workflow(
        "flow",
        '<on_cancel><task type="compensate" id="back"/></on_cancel>',
        f'<task type="for_each" id="each" items="[1, 2]" as="item">{reminded}</task>',
        '<task type="wait" id="rest" signal="go"/>',
    )
    engine = engine_on(db_url, source, handlers={"book": book})
    instance_id = engine.start("flow")
    engine.run_due()
    engine.cancel(instance_id)
    engine.run_due()
    assert books.count() == {(instance_id, "book"): 2, (instance_id, "unbook"): 2}


def test_a_postponement_rolls_back(run, books):
    engine, instance_id = run(lambda step: raising(Postpone()))
    assert (books.count(), statuses(engine)) == ({}, {"active": 1})
    assert engine.history(instance_id)[-1].kind == "postponed"


def in_a_block(connection):
    with connection:
        pass


def after_a_rollback(connection):
    connection.execute("ROLLBACK")
    with suppress(Exception):
        connection.execute("INSERT INTO bookings VALUES ('after', 'it')")


@pytest.mark.parametrize(
    "ending",
    [
        lambda connection: connection.commit(),
        lambda connection: connection.rollback(),
        lambda connection: connection.close(),
        lambda connection: connection.execute("COMMIT"),
        in_a_block,
        after_a_rollback,
    ],
)
def test_the_handler_cannot_end_its_transaction(run, books, ending):
    engine, _ = run(lambda step: ending(step.connection) and None)
    [entry] = engine.reviews.list()
    error = assert_undone(engine, books, entry.code)
    assert "cannot commit" in error or "FOREIGN KEY" in error


def test_a_commit_that_the_database_refuses_is_a_plain_failure(run, books):
    def then(step):
        key = "REFERENCES tree DEFERRABLE INITIALLY DEFERRED"
        step.connection.execute(f"CREATE TABLE tree (id integer PRIMARY KEY, parent integer {key})")
        step.connection.execute("INSERT INTO tree VALUES (1, 2)")

    engine, _ = run(then)
    assert "foreign key" in assert_undone(engine, books, engine.reviews.list()[0].code).lower()


def test_a_savepoint_of_its_own_is_fine(run, books):
    def then(step):
        for statement in ("SAVEPOINT own", booking(step), "ROLLBACK TO own"):
            step.connection.execute(statement)

    _, instance_id = run(then)
    assert books.count() == {(instance_id, "book"): 1}


@pytest.mark.parametrize("hangs", ["in Python", "in a query"])
def test_a_handler_past_its_timeout_loses_its_locks_and_writes_no_more(db_url, engine_on, books, hangs):
    go_on, refused = threading.Event(), []

    def handler(step: Step):
        book(step)
        engine.signal(child, "go")
        rows = step.connection.execute("SELECT 1 FROM bookings UNION ALL SELECT 2")
        step.heartbeat()
        if hangs == "in a query":
            with suppress(Exception):
                rows.connection.execute(ENDLESS)
        go_on.wait(PATIENCE)
        for write in (lambda: rows.connection.execute(booking(step)), lambda: engine.start("child")):
            try:
                write()
            except Exception:
                refused.append(True)

    source = workflow("flow", call("book", "book", transactional="true", timeout=1))
    engine = engine_on(db_url, source, CHILD, handlers={"book": handler})
    child, _ = engine.start("child"), engine.start("flow")
    engine.run_due()
    assert engine.instance(child).status == "active"
    engine.signal(child, "go")  # It needs the lock that the handler had.
    go_on.set()
    until(lambda: len(refused) == 2)
    assert [(each.code, each.unknown) for each in engine.reviews.list()] == [("timeout", False)]
    assert (books.count(), len(engine.instances(workflow="child"))) == ({}, 1)


def test_only_so_many_run_at_once_and_the_others_do_not_time_out(db_url, engine_on, books):
    clock, inside, most = Clock(), [], 1 if books.on_sqlite else 5
    together = threading.Barrier(most, lambda: clock.advance(4))

    def handler(step: Step):
        inside.append(step)
        book(step)
        together.wait(PATIENCE)
        assert len(inside) <= most
        inside.remove(step)

    engine = engine_on(db_url, FLOW, handlers={"book": handler}, clock=clock)
    ids = engine.start_many("flow", [{}] * 20)
    assert engine.run_due() == 20
    assert (statuses(engine), books.count()) == ({"completed": 20}, {(each, "book"): 1 for each in ids})


def test_waiting_for_its_transaction_is_no_part_of_the_timeout(db_url, engine_on, books):
    clock = Clock()

    @contextmanager
    def slow_to_open():
        clock.advance(25)
        other.run_due()
        with engine.store.lender.lend() as connection:
            yield connection

    engine = engine_on(db_url, FLOW, handlers={"book": book}, clock=clock, transaction=slow_to_open)
    other, instance_id = engine_on(db_url, handlers={}, clock=clock), engine.start("flow")
    engine.run_due()
    assert is_completed(engine, instance_id)


@pytest.mark.parametrize("db_url", ["postgres"], indirect=True)
def test_a_worker_whose_claim_was_revoked_commits_nothing(db_url, engine_on, books, world):
    clock, store = Clock(), open_store(db_url)
    transact = store.transact

    def cut_off(work, *, write=True, connection=None):
        if connection is None and world.lines("begin"):
            until(lambda: world.lines("end"))
        return transact(work, write=write, connection=connection)

    store.transact = cut_off
    source = workflow("flow", call("book", "book", transactional="true", timeout="1h"))
    first = engine_on(store, source, handlers={"book": _booking_gated(world)}, clock=clock, lease=1)
    second, instance_id = engine_on(db_url, handlers={"book": book}, clock=clock), first.start("flow")
    with working(first):
        until(lambda: world.lines("begin"))
        until(lambda: (clock.advance(2), second.run_due(), is_completed(second, instance_id))[-1])
        world.open_gate()
    assert books.count() == {(instance_id, "book"): 1}


def _booking_gated(world):
    def handler(step: Step):
        book(step)
        world.gated(step)

    return handler


@pytest.mark.parametrize("db_url", ["postgres"], indirect=True)
def test_a_lost_connection_is_repeated(run, books):
    def then(step):
        if step.attempt == 1:
            books.run(f"SELECT pg_terminate_backend({step.connection.info.backend_pid})")
            until(lambda: step.connection.execute("SELECT 1") is None)

    engine, instance_id = run(then)
    assert (books.count(), statuses(engine)) == ({(instance_id, "book"): 1}, {"completed": 1, "active": 1})


@pytest.mark.parametrize("committed", [True, False])
def test_a_commit_whose_answer_is_lost_comes_out_right(db_url, engine_on, books, committed):
    attempts = []

    @contextmanager
    def losing_the_first_answer():
        attempts.append(is_first := not attempts)
        with engine.store.lender.lend() as connection:
            yield connection
            if is_first and not committed:
                raise ConnectionResetError
        if is_first:
            raise ConnectionResetError

    engine = engine_on(db_url, FLOW, handlers={"book": book}, transaction=losing_the_first_answer)
    instance_id = engine.start("flow")
    engine.run_due()
    assert (books.count(), len(attempts)) == ({(instance_id, "book"): 1}, 1 if committed else 2)
    assert is_completed(engine, instance_id)


def test_a_transaction_that_never_commits_is_found_out(run, books, db_url):
    @contextmanager
    def forgetful():
        with closing(open_store(db_url)) as store, suppress(LookupError), store.lender.lend() as connection:
            yield connection
            raise LookupError

    engine, _ = run(lambda step: None, transaction=forgetful)
    assert "ended without a commit" in assert_undone(engine, books, "reply_lost")


def test_around_handler_is_entered_once_around_the_transaction(run, books):
    seen = []

    @contextmanager
    def around():
        yield
        seen.append(len(books.count()))

    run(lambda step: None, around_handler=around)
    assert seen == [1]


def test_what_cannot_work_is_refused_at_the_start(engine_on):
    async def later(): ...

    class OwnStore:
        transact = close = None

    with pytest.raises(ConfigurationError, match="'book' is async"):
        engine_on(MemoryStore(), FLOW, handlers={"book": later})
    with pytest.raises(ConfigurationError, match="give the engine a `transaction`"):
        engine_on(OwnStore(), FLOW)
    with pytest.raises(ConfigurationError, match="function that makes a context manager"):
        engine_on(MemoryStore(), transaction=suppress(KeyError))


@pytest.mark.parametrize(
    ("source", "says"), [(FLOW, "in memory"), (workflow("flow", call("a", "book")), "only a call")]
)
def test_a_step_without_a_connection_says_why(source, says):
    engine = SimulatedEngine([source], {"book": book})
    engine.start("flow")
    engine.run_due()
    assert says in engine.reviews.list()[0].error


def test_a_simulated_engine_takes_a_connection_of_the_test():
    def handler(step: Step, ok: bool):
        book(step)
        return {"ok": ok}

    content = '><param name="ok">{{ good }}</param><expect test="ok"/></task>'
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE bookings (instance_id, task)")
        source = workflow("flow", BOOK.replace("/>", content))
        engine = SimulatedEngine([source], {"book": handler}, transaction=lambda: connection)
        good, _ = engine.start_many("flow", [{"good": True}, {"good": False}])
        engine.run_due()
        assert connection.execute("SELECT instance_id FROM bookings").fetchall() == [(good,)]
        assert statuses(engine) == {"completed": 1, "active_with_errors": 1}


def test_through_a_pooler_it_leaves_nothing_in_the_shared_sessions(own_postgres_server, engine_on):
    books = Books(own_postgres_server.url)
    left = "SELECT name FROM pg_cursors WHERE is_holdable UNION SELECT name FROM pg_prepared_statements"
    with or_skip(PgBouncer, own_postgres_server, default_pool_size=6) as pooler:
        engine = engine_on(pooler.url, FLOW, handlers={"book": book})
        ids = engine.start_many("flow", [{}] * 30)
        engine.run_due()
        with psycopg.connect(pooler.url) as connection:
            assert connection.execute(left).fetchall() == []
    assert books.count() == {(each, "book"): 1 for each in ids}
