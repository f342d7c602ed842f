"""The PostgreSQL store: a schema of its own, for many workers on many machines.

A transaction takes one round trip for each read, and one for all of its writes together with the commit.
Large writes go out at once, without a wait, so that the server works on them while the next are made.
One more round trip learns the server's time, unless a direct connection has just done so.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from wfcore_adapters.forks import PerProcess
from wfcore_adapters.stores.awaited import AwaitedCall, Cancelled
from wfcore_adapters.stores.common import Abort, Listeners, in_background
from wfcore_adapters.stores.port import Transaction
from wfcore_adapters.stores.postgres.drivers import HostChannel, channel_to
from wfcore_adapters.stores.postgres.lending import PostgresLender
from wfcore_adapters.stores.postgres.listener import relay
from wfcore_adapters.stores.postgres.server import Server
from wfcore_adapters.stores.postgres.session import NOW, SERVER, Backend, Session, Unreplicated, offset_of
from wfcore_adapters.stores.postgres.transactions import Contention, OwnTransaction, PostgresTransaction
from wfcore_adapters.stores.postgres.url import parse_url
from wfcore_adapters.stores.postgres.wire import Channel, ConnectionLost, ReadOnly, Wire
from wfcore_adapters.stores.sql import schema
from wfcore_adapters.stores.sql.base import SqlStore
from wfcore_adapters.stores.sql.pool import ConnectionPool
from wfcore_adapters.stores.sql.statements import Dialect

IDLE_SECONDS = 10
LONGEST_EXCHANGE_SECONDS = 300  # Even with a server that works on it, as one with a hung disk seems to.

_DATABASE = f"current_database()::text, {SERVER}"
_MIGRATION_LOCK = int.from_bytes(b"wfcore")


class PostgresStore(SqlStore):
    def __init__(self, url: str, *, stall_timeout: float = 30) -> None:
        parsed = parse_url(url)
        self._schema = parsed.schema
        self._server = Server(parsed.options, stall_timeout)
        self._stall_timeout = stall_timeout
        self._dialect = Dialect(
            prefix=f'"{self._schema}".',
            index_prefix="",
            mark="$",
            member="= ANY({})",
            hint="",
            lateral=True,
            text='text COLLATE "C"',
            narrow="",
            busy="WITH (fillfactor = 70)",  # Room for an update to stay on its page and touch no index.
            fence="",
        )
        self._pool = ConnectionPool(self._connect, size=parsed.pool_size, idle_seconds=IDLE_SECONDS)
        self._contention = PerProcess(partial(Contention, parsed.pool_size))
        self._listeners = Listeners()  # Behind a pooler they hear nothing from the server.
        self._database: tuple[Any, ...] = ()  # Its name, and its server.
        self.lender = PostgresLender(self._server, parsed.pool_size, stall_timeout, IDLE_SECONDS)

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        stops = self._listeners.add(wake), in_background(partial(relay, self._server, self._schema, wake))

        def stop() -> None:
            for each in stops:
                each()

        return stop

    def close(self) -> None:
        self._pool.close()
        self.lender.pool.close()

    def _connect(self) -> Session:
        session = self._server.connect()
        try:
            self._begin_on(session, math.inf)  # A migration takes as long as it takes.
            if not schema.is_current(self._version(session)):
                self._migrate(session)
            session.commit()
        except BaseException:
            session.close()
            raise
        session.is_excused = None
        return session

    def _version(self, wire: Wire) -> int:
        # Unlike `to_regclass`, a query sees a table that was made while this session waited for a lock.
        exists = wire.rows(
            "SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = $2",
            [self._schema, schema.VERSIONS],
        )
        return int(wire.rows(schema.version_query(self._dialect))[0][0]) if exists else 0

    def _migrate(self, wire: Wire) -> None:
        prepare, wire.prepare = wire.prepare, False
        wire.queue(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        # IF NOT EXISTS would need the right to create schemas, even where this one was made for us.
        if not wire.rows("SELECT 1 FROM pg_namespace WHERE nspname = $1", [self._schema]):
            wire.queue(f'CREATE SCHEMA "{self._schema}"')
        schema.migrate(self._dialect, self._version(wire), wire.run)
        wire.prepare = prepare

    # The store's own transactions

    def _begin(self) -> Session:
        try:
            return self._take()
        except ConnectionLost:  # It died while idle, and most likely so did the rest.
            self._pool.close()
            return self._take()

    def _take(self) -> Session:
        session = self._pool.take()
        try:
            self._begin_on(session, LONGEST_EXCHANGE_SECONDS)
        except BaseException:
            self._pool.give_back(session, healthy=False)
            raise
        return session

    def _begin_on(self, session: Session, longest: float) -> None:
        def is_excused(silence: float) -> bool:
            # One that holds locks cannot wait without its connection, so it gives up once others need that.
            may_wait = not self._pool.is_awaited
            return self._server.excuses(session, may_wait_for_lock=may_wait, is_overdue=silence >= longest)

        session.begin(self._stall_timeout)
        session.is_excused = is_excused

    def _end(self, session: Session) -> None:
        session.is_excused = None  # An idle connection must not keep the store from being collected.
        try:
            session.undo("ROLLBACK")
        finally:
            self._pool.give_back(session, healthy=session.is_idle)

    @contextmanager
    def _own(self, write: bool) -> Iterator[OwnTransaction]:
        transaction = OwnTransaction(self._begin, self._end, self._contention.get(), self._dialect, write)
        try:
            yield transaction
            self._commit(transaction, write)
        except ConnectionLost:
            self._pool.close()  # The others lead to the same place.
            raise
        finally:
            transaction.release()
        if transaction.wakes and not transaction.session.is_direct:
            self._listeners.call()

    def _commit(self, transaction: OwnTransaction, write: bool) -> None:
        session = transaction.session
        if write and not transaction.holds:
            # It may have found its work done by a commit that no standby has yet, as when a start is repeated.
            # A lock is logged, and so makes this commit wait for the standby too.
            session.queue(
                f"SELECT FROM {self._dialect.prefix}{schema.VERSIONS} "
                "WHERE current_setting('synchronous_standby_names') <> '' LIMIT 1 FOR KEY SHARE"
            )
        self._notify(session, transaction)
        try:
            session.commit()
        except ConnectionLost as lost:
            if isinstance(lost, Unreplicated):  # Its standby may have taken over.
                self._server.try_last(session.address)
            in_doubt = write and not isinstance(lost, ReadOnly)
            raise ConnectionLost(lost.failure.message, transient=True, in_doubt=in_doubt) from lost

    def _notify(self, channel: Channel, transaction: PostgresTransaction) -> None:
        if transaction.wakes:
            channel.queue(f'NOTIFY "{self._schema}"')

    # The host's transactions

    def _join(self, host: object, write: bool) -> AbstractContextManager[Transaction]:
        channel = channel_to(host, self._server.patience, self._stall_timeout)
        channel.is_excused = lambda silence: silence < self._stall_timeout  # It may be in a pooler's queue.
        [(now, name, server)] = channel.rows(f"SELECT {NOW}, {_DATABASE}")
        if (name, server) != self._database:  # The first use, which migrates, or a restart or a failover.
            with self._own(write=False) as own:
                [self._database] = own.session.rows(f"SELECT {_DATABASE}")
        if (name, server) != self._database:
            raise Abort(
                f"`connection` is to another database or server: {name}{channel.place}, "
                f"not this store's {self._database[0]}."
            )
        if channel.is_idle:
            if not (channel.opening and write):
                return self._own(write)  # There is no transaction to join, and none is about to begin.
            channel.queue(channel.opening)
        if isinstance(host, AwaitedCall):
            host.enclose(_around_call(channel))
        transaction = PostgresTransaction(channel, self._dialect, write, offset_of(now))
        return self._savepoint(channel, server, transaction)

    @contextmanager
    def _savepoint(
        self, channel: HostChannel, server: int, transaction: PostgresTransaction
    ) -> Iterator[Transaction]:
        is_excused = channel.is_excused
        if isinstance(channel, Wire):  # Only its silence is ours to judge.
            channel.queue("SAVEPOINT wfcore")
            [(pid,)] = channel.rows("SELECT pg_backend_pid()")
            channel.is_excused = partial(self._server.excuses_host, channel, Backend(server, pid))
        else:
            channel.run("SAVEPOINT wfcore")
        try:
            with channel.interruptible():
                yield transaction
                self._notify(channel, transaction)
                channel.run("RELEASE wfcore")
        except Cancelled:
            raise  # This savepoint may be gone already. The one around the call is not.
        except BaseException:
            channel.undo("ROLLBACK TO wfcore", "RELEASE wfcore")
            raise
        finally:
            channel.is_excused = is_excused


@contextmanager
def _around_call(channel: Channel) -> Iterator[None]:
    channel.queue("SAVEPOINT wfcore_call")
    try:
        yield
        channel.run("RELEASE wfcore_call")
    except BaseException:
        channel.undo("ROLLBACK TO wfcore_call", "RELEASE wfcore_call")
        raise
