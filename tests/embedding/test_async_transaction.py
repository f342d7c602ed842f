"""`engine.aio` in a host's async transaction, with each library on each driver."""

import asyncio
import itertools
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing

import aiosqlite
import anyio
import asyncpg
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine

from wfcore_adapters import Engine, InvalidInput, NotFound, Refused, StoreError

FLOW = """<workflow id="order">
  <input name="n" type="integer" default="0"/>
  <task type="parallel" id="all">
    <branch><task type="wait" id="payment" signal="paid"/></branch>
    <branch><task type="human" id="approval" outcomes="approve,reject"><title>Approve</title></task></branch>
    <branch><task type="fail" id="check" when="n == 0"><message>n is missing</message></task></branch>
  </task>
</workflow>"""
PATIENCE = 120
RAW = ["aiosqlite", "psycopg", "asyncpg"]
SESSIONS = [f"{driver}+session" for driver in RAW]
ALL = [*RAW, *SESSIONS, *(f"{driver}+connection" for driver in RAW), "asyncpg+pool", "aiosqlite+scoped"]
MAIN = [*RAW, *SESSIONS]

pytestmark = pytest.mark.anyio


def on(kinds):
    return pytest.mark.parametrize("kind", kinds)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def db_url(kind, request):
    return request.getfixturevalue("sqlite_url" if kind.startswith("aiosqlite") else "postgres_url")


@pytest.fixture
def engine(db_url):
    with Engine(db_url, workflows=FLOW) as engine:
        yield engine


class Host:
    """`transaction` commits unless its block raises, and `execute` runs a statement of the host's own."""

    def __init__(self, kind, address):
        self.driver, _, self.layer = kind.partition("+")
        self.address = address
        url = {"aiosqlite": f"sqlite+aiosqlite:///{address}"}.get(self.driver, f"postgresql+{self.driver}://")
        self.database = create_async_engine(
            url, async_creator=self.connect, pool_size=30, pool_timeout=PATIENCE
        )

    async def connect(self):
        driver = {"aiosqlite": aiosqlite, "psycopg": psycopg.AsyncConnection, "asyncpg": asyncpg}[self.driver]
        return await driver.connect(self.address)

    @asynccontextmanager
    async def transaction(self):
        if self.layer == "pool":
            pool = asyncpg.create_pool(self.address, min_size=1)
            async with pool, pool.acquire() as connection, connection.transaction():
                yield connection
            return
        match self.layer:
            case "session":
                connection = AsyncSession(self.database)
            case "scoped":
                connection = async_scoped_session(async_sessionmaker(self.database), lambda: 1)
            case "connection":
                connection = await self.database.connect()
            case _:
                connection = await self.connect()
        try:
            if isinstance(connection, asyncpg.Connection):
                async with connection.transaction():
                    yield connection
            else:
                yield connection
                await connection.commit()
        finally:
            await connection.close()

    async def execute(self, connection, statement):
        await connection.execute(statement if self.layer in ("", "pool") else sqlalchemy.text(statement))


@pytest.fixture
async def host(kind, db_url, request):
    on_sqlite = db_url.startswith("sqlite")
    host = Host(
        kind,
        db_url.removeprefix("sqlite:///") if on_sqlite else request.getfixturevalue("postgres_server").url,
    )
    yield host
    await host.database.dispose()


class ChangedItsMind(Exception):
    pass


@asynccontextmanager
async def rolled_back(host):
    try:
        async with host.transaction() as connection:
            yield connection
            raise ChangedItsMind
    except ChangedItsMind:
        pass


def refs(engine):
    return sorted(instance.ref for instance in engine.instances(limit=None))


async def until_it_waits(task):
    """Nothing tells when a call has reached a lock, but the tests hold either way."""
    await asyncio.wait([task], timeout=0.3)
    assert not task.done()


@on(ALL)
async def test_the_host_decides_from_the_very_first_use_on(engine, host):
    async with rolled_back(host) as connection:
        gone = await engine.aio.start("order", ref="order:1", connection=connection)
        assert (await engine.aio.instance(gone, connection=connection)).ref == "order:1"
    async with host.transaction() as connection:
        kept = await engine.aio.start("order", ref="order:2", connection=connection)
        assert await engine.aio.start("order", ref="order:2", connection=connection) == kept
        assert await engine.aio.instances() == []
    assert refs(engine) == ["order:2"]


@on(MAIN)
async def test_commands_and_reads_see_each_other_and_follow_the_host(engine, host):
    aio, me, text = engine.aio, {"actor": "user:3"}, '100% "$1" \'{é😀}\\'
    old = engine.start("order", ref="order:0")
    before = engine.history(old)
    async with rolled_back(host) as connection:
        at = {"connection": connection}
        new = await aio.start_many("order", [{}, {}], refs=["order:1", None], labels={"shop": text}, **at)
        assert {each.id for each in await aio.instances(labels={"shop": text}, **at)} == set(new)
        await aio.signal("order:0", "paid", text, id="payment:1", **at)
        await aio.publish("shipped", "7", **at)
        [task] = await aio.tasks.list(instance_id=old, **at)
        await aio.tasks.complete(task.id, "approve", **me, **at)
        entries = [entry.id for entry in await aio.reviews.list(**at)]
        assert len(await aio.reviews.release_many(entries, set={"n": 1}, **me, **at)) == 3
        assert await aio.reviews.list(**at) == []
        instance = await aio.instance(old, **at)
        assert (instance.status, instance.context["payment_payload"]) == ("completed", text)
        assert len(await aio.history(old, **at)) > len(before)
        await aio.deploy(FLOW.replace("Approve", "Decide"), **at)
        assert len(await aio.migrate("order", **at)) == 2
        await aio.cancel(new[0], **at)
        assert await aio.purge(0, **at) == 2
    assert (refs(engine), engine.history(old)) == (["order:0"], before)


@on(MAIN)
async def test_a_refused_command_leaves_the_transaction_usable(engine, host):
    async with host.transaction() as connection:
        at = {"connection": connection}
        await engine.aio.start("order", ref="order:1", **at)
        [task] = await engine.aio.tasks.list(**at)
        with pytest.raises(Refused):
            await engine.aio.tasks.complete(task.id, "maybe", **at)
        with pytest.raises(NotFound):
            await engine.aio.cancel("missing", **at)
        with pytest.raises(InvalidInput):
            await engine.aio.start_many("order", [{}, {"n": "x"}], refs=["order:8", "order:9"], **at)
        await engine.aio.start("order", ref="order:2", **at)
    assert refs(engine) == ["order:1", "order:2"]


@on(MAIN)
async def test_calls_on_one_connection_take_turns(engine, host):
    async with host.transaction() as connection:
        starts = [
            engine.aio.start("order", {"n": "x" if n % 2 else n}, ref=f"order:{n}", connection=connection)
            for n in range(6)
        ]
        await asyncio.gather(*starts, return_exceptions=True)
    assert refs(engine) == ["order:0", "order:2", "order:4"]


@on(SESSIONS)
async def test_200_requests_signal_one_instance_beside_a_full_thread_pool(engine, host):
    async def request(number):
        async with host.transaction() as connection:
            await engine.aio.signal(order, "noted", number, connection=connection)
            await engine.aio.instance(order, connection=connection)

    order, loop, done = engine.start("order"), asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    taken = loop.run_in_executor(None, done.wait)
    try:
        await asyncio.wait_for(asyncio.gather(*map(request, range(200))), PATIENCE)
    finally:
        done.set()
        await taken
    assert sum(record.kind == "signal" for record in engine.history(order)) == 200


@on(MAIN)
@pytest.mark.parametrize("how", ["task", "scope"])
async def test_a_command_that_waits_for_a_lock_can_be_cancelled(engine, host, how):
    async def signal():
        with scope:  # As Starlette cancels: again at every wait.
            await engine.aio.signal(order, "paid", "cancelled", connection=connection)

    order, scope = engine.start("order", ref="order:1"), anyio.CancelScope()
    async with host.transaction() as connection:
        await host.execute(connection, "CREATE TEMPORARY TABLE own_rows (n integer)")
        await host.execute(connection, "INSERT INTO own_rows VALUES (1)")
        async with host.transaction() as holder:
            await engine.aio.signal(order, "noted", connection=holder)
            await until_it_waits(waiting := asyncio.create_task(signal()))
            waiting.cancel() if how == "task" else scope.cancel()
            await asyncio.wait([waiting], timeout=PATIENCE)
            assert waiting.cancelled() if how == "task" else scope.cancelled_caught
        await host.execute(connection, "INSERT INTO own_rows VALUES (2)")
        await engine.aio.signal(order, "paid", "kept", connection=connection)
    assert engine.instance(order).context["payment_payload"] == "kept"


@on(MAIN)
@pytest.mark.parametrize("is_first", [True, False], ids=["first", "later"])
async def test_wherever_it_is_cancelled_a_command_either_returns_or_leaves_nothing(engine, host, is_first):
    kept, outcomes = [], set()
    for turns in (int(1.3**power) - 1 for power in itertools.count(3)):
        async with host.transaction() as connection:
            if not is_first:
                kept.append(f"before:{turns}")
                await engine.aio.start("order", ref=kept[-1], connection=connection)
            task = asyncio.create_task(engine.aio.start("order", ref=f"order:{turns}", connection=connection))
            for _ in range(turns):
                await asyncio.sleep(0)
            was_running = task.cancel()
            await asyncio.wait([task])
            outcomes.add(task.cancelled())
            kept += [f"after:{turns}"] if task.cancelled() else [f"after:{turns}", f"order:{turns}"]
            await engine.aio.start("order", ref=f"after:{turns}", connection=connection)
        if not was_running:
            break
    assert (refs(engine), outcomes) == (sorted(set(kept)), {True, False})


@on(MAIN)
async def test_a_cancelled_command_of_several_batches_undoes_them_all(engine, host, monkeypatch):
    def cancelling_after_a_write(work, *, write, connection):
        result = transact(work, write=write, connection=connection)
        if write:
            asyncio.run_coroutine_threadsafe(cancel(), loop).result()
        return result

    async def cancel():
        purging.cancel()
        await asyncio.sleep(0)

    engine.cancel(engine.start("order", {"n": 1}, ref="order:1"))
    loop, transact = asyncio.get_running_loop(), engine.store.transact
    async with host.transaction() as connection:
        await engine.aio.start("order", ref="order:2", connection=connection)
        with monkeypatch.context() as patch:
            patch.setattr(engine.store, "transact", cancelling_after_a_write)
            await asyncio.wait([purging := asyncio.create_task(engine.aio.purge(0, connection=connection))])
    assert (purging.cancelled(), refs(engine)) == (True, ["order:1", "order:2"])


@on(["psycopg"])
async def test_a_cancellation_that_comes_too_late_reaches_the_next_wait(engine, host, monkeypatch):
    def cancelling_after_the_commit(work, **options):
        result = transact(work, **options)
        asyncio.run_coroutine_threadsafe(cancel(), loop).result()
        return result

    async def cancel():
        cancels.pop()()
        for _ in range(3):
            await asyncio.sleep(0)

    async def request():
        async with asyncio.timeout(None) as timeout:
            cancels.append(lambda: timeout.reschedule(0))
            started.append(await engine.aio.start("order", connection=connection))
        await asyncio.sleep(0.001)  # The timeout's block has ended, so nothing is owed.
        cancels.append(task.cancel)
        started.append(await engine.aio.start("order", connection=connection))
        await asyncio.sleep(PATIENCE)

    loop, transact, cancels, started = asyncio.get_running_loop(), engine.store.transact, [], []
    monkeypatch.setattr(engine.store, "transact", cancelling_after_the_commit)
    async with await psycopg.AsyncConnection.connect(host.address, autocommit=True) as connection:
        await asyncio.wait([task := asyncio.create_task(request())])
    monkeypatch.undo()
    assert (task.cancelled(), len(started)) == (True, 2)
    assert {each.id for each in engine.instances()} == set(started)


@on(["aiosqlite", "aiosqlite+session"])
async def test_the_first_use_waits_for_the_file_without_holding_up_the_loop(engine, host):
    with closing(sqlite3.connect(host.address)) as other:
        other.execute("PRAGMA journal_mode = WAL")
        other.execute("BEGIN IMMEDIATE")
        async with host.transaction() as connection:
            starting = asyncio.create_task(engine.aio.start("order", ref="order:1", connection=connection))
            await until_it_waits(starting)
            other.commit()
            await starting
    assert refs(engine) == ["order:1"]


@on(SESSIONS)
async def test_in_autocommit_mode_a_command_commits_at_once(engine, host):
    async with host.database.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        await engine.aio.start("order", ref="order:1", connection=connection)
        assert refs(engine) == ["order:1"]


@on(MAIN)
async def test_a_serialization_failure_is_the_error_of_the_hosts_library(engine, host):
    order = engine.start("order")
    known = {"aiosqlite": sqlite3.OperationalError, "asyncpg": asyncpg.SerializationError}
    known = (
        sqlalchemy.exc.DBAPIError
        if host.layer
        else known.get(host.driver, psycopg.errors.SerializationFailure)
    )
    async with rolled_back(host) as connection:
        on_sqlite = host.driver == "aiosqlite"
        await host.execute(
            connection, "BEGIN" if on_sqlite else "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"
        )
        await engine.aio.instance(order, connection=connection)
        engine.signal(order, "noted")
        with pytest.raises(known, match=r"database is locked|could not serialize") as raised:
            await engine.aio.signal(order, "paid", connection=connection)
    original = raised.value.orig if host.layer else raised.value
    assert original.sqlite_errorname == "SQLITE_BUSY_SNAPSHOT" if on_sqlite else original.sqlstate == "40001"
    assert isinstance(raised.value, StoreError)


@on(["psycopg", "asyncpg"])
async def test_the_victim_of_a_deadlock_gets_the_error_of_its_driver(engine, host):
    async def request(first, second):
        async with host.transaction() as connection:
            await engine.aio.signal(first, "noted", connection=connection)
            await both_hold_one.wait()
            await engine.aio.signal(second, "noted", connection=connection)

    orders, both_hold_one = engine.start_many("order", [{}, {}]), asyncio.Barrier(2)
    outcomes = await asyncio.gather(request(*orders), request(*reversed(orders)), return_exceptions=True)
    [error] = filter(None, outcomes)
    assert isinstance(error, psycopg.errors.DeadlockDetected | asyncpg.DeadlockDetectedError)


@on(ALL)
async def test_the_plain_engine_refuses_an_async_connection(engine, host):
    async with host.transaction() as connection:
        with pytest.raises(StoreError, match=r"`connection` is async.*engine\.aio"):
            engine.start("order", connection=connection)
    assert refs(engine) == []


@on([*RAW, "asyncpg+pool", "psycopg+connection"])
async def test_a_closed_connection_is_refused(engine, host):
    async with host.transaction() as connection:
        pass
    with pytest.raises(StoreError, match=r"closed|no active connection|released"):
        await engine.aio.start("order", connection=connection)


@on(["psycopg", "asyncpg", "asyncpg+pool", "asyncpg+session"])
async def test_a_connection_that_is_lost_during_a_command_is_reported(engine, host):
    async def request():
        async with rolled_back(host) as connection:
            await engine.aio.signal(order, "paid", connection=connection)

    order = engine.start("order")
    async with await psycopg.AsyncConnection.connect(host.address) as holder:
        await engine.aio.signal(order, "noted", connection=holder)
        waiting = asyncio.create_task(request())
        blocked = "FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        while not (await holder.execute(f"SELECT pg_terminate_backend(pid) {blocked}")).rowcount:
            await asyncio.sleep(0.01)
        await asyncio.wait([waiting])
    error = waiting.exception()
    while not isinstance(error, StoreError):  # The host's own rollback may fail too.
        error = error.__context__
    assert error.failure.transient


@on(["asyncpg+session"])
async def test_statements_are_named_as_sqlalchemy_was_told_to_for_a_pooler(engine, host):
    numbers = itertools.count()
    database = create_async_engine(
        sqlalchemy.make_url(host.address).set(drivername="postgresql+asyncpg"),
        poolclass=sqlalchemy.NullPool,
        connect_args={"prepared_statement_name_func": lambda: f"own_{next(numbers)}"},
    )
    async with AsyncSession(database) as session:
        await engine.aio.start("order", connection=session)
        prepared = "SELECT left(name, 4) FROM pg_prepared_statements WHERE statement LIKE 'INSERT%'"
        assert set(await session.scalars(sqlalchemy.text(prepared))) == {"own_"}


@on(MAIN)
async def test_a_connection_to_the_other_kind_of_database_is_refused(host, sqlite_url, postgres_url):
    with Engine(postgres_url if host.driver == "aiosqlite" else sqlite_url, workflows=FLOW) as engine:
        async with host.transaction() as connection:
            with pytest.raises(StoreError, match="This store is on"):
                await engine.aio.start("order", connection=connection)


@on(["aiosqlite"])
async def test_a_plain_connection_is_used_on_its_own_thread(engine, host):
    with closing(sqlite3.connect(host.address)) as connection:
        await engine.aio.start("order", ref="order:1", connection=connection)
        assert refs(engine) == []
        connection.commit()
    assert refs(engine) == ["order:1"]
