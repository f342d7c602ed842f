"""A connection of the store's own, and how its transactions begin and commit.

A pooler lends the server's session for one transaction at a time, and then to the host. So every setting is local
to the transaction, and only a direct connection prepares statements.
"""

import math
import time
from typing import Any, NamedTuple

import psycopg

from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.postgres.wire import ConnectionLost, Wire

OLDEST_VERSION = 12

# Planning takes longer than running these statements, so plans are kept. But a plan made for a tiny table
# must not outlive it: the planner is left only index look-ups, and plans are dropped now and then.
_PLANNER = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}
_DURABLE = "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
_PLANS_LAST_SECONDS = 2
_TIME_LASTS_SECONDS = 0.02


def micros(timestamp: str) -> str:
    return f"(extract(epoch FROM {timestamp}) * 1000000)::bigint"


NOW = micros("clock_timestamp()")
SERVER = micros("pg_postmaster_start_time()")  # Tells one server from another.


def offset_of(server_time: int) -> int:
    return server_time - time.monotonic_ns() // 1000


class Backend(NamedTuple):
    """The process that serves a connection. Behind a pooler, it does so for the transaction that began then."""

    server: int
    pid: int
    began: int | None = None


class Unreplicated(ConnectionLost):
    """The server has committed, but no synchronous standby has confirmed that, so a failover may undo it."""


class Session(Wire):
    """It refuses a server that the store cannot use."""

    backend: Backend
    clock_offset = 0
    _planned_at = _asked_at = -math.inf

    def __init__(self, connection: psycopg.Connection[Any], patience: float, address: str) -> None:
        super().__init__(connection, patience)
        self.address = address
        self.connection = connection
        # By the function that gave them, which is never translated.
        self._warnings = warnings = set[str | None]()
        connection.add_notice_handler(lambda notice: warnings.add(notice.source_function))
        limits = (
            f"nullif(current_setting('{name}_timeout'), '0')::interval" for name in ("lock", "statement")
        )
        [(self._version, encoding, read_only, standby, pid, longest_wait)] = self.rows(
            "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'), "
            "current_setting('transaction_read_only'), pg_is_in_recovery(), pg_backend_pid(), "
            f"extract(epoch FROM least({', '.join(limits)}))::float"
        )
        if self._version < OLDEST_VERSION:
            raise Abort(
                f"it has version {self._version}, and wfcore needs PostgreSQL {OLDEST_VERSION} or later."
            )
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise Abort(f"the database has the encoding {encoding}, but must have UTF8.")
        if standby:
            raise Abort("it is a standby.", transient=True)
        self.is_read_only: bool = read_only == "on"
        self.longest_wait: float = longest_wait or math.inf
        """For a lock, by the settings of the server or the role."""
        # A pooler makes up the process id that it gives at login.
        self.is_direct: bool = pid == connection.info.backend_pid
        self.prepare = self.is_direct
        self._opening = ""

    def begin(self, stall_timeout: float) -> None:
        """Takes a round trip for the server's time, unless a direct connection has just asked for that."""
        self._opening = self._opening or _opening(self._version, stall_timeout)
        self._warnings.clear()
        self.queue("BEGIN ISOLATION LEVEL READ COMMITTED")
        if self.prepare and time.monotonic() > self._planned_at + _PLANS_LAST_SECONDS:
            self.queue("DISCARD PLANS")
            self._planned_at = time.monotonic()
        if self.is_direct and time.monotonic() < self._asked_at + _TIME_LASTS_SECONDS:
            self.queue(self._opening)
            return
        # Asking also finds out whether the connection has died while idle, and where a pooler has led it.
        [(now, server, pid, began, standby, *_)] = self.rows(self._opening)
        if standby:
            raise ConnectionLost("The PostgreSQL server has become a standby.", transient=True)
        self.backend = Backend(server, pid, None if self.is_direct else began)
        self.clock_offset, self._asked_at = offset_of(now), time.monotonic()

    def commit(self) -> None:
        self.run("COMMIT")
        if "SyncRepWaitForLSN" in self._warnings:  # The wait was cancelled, which the server calls a success.
            raise Unreplicated(
                "No synchronous standby of PostgreSQL has confirmed the commit.", transient=True
            )

    def is_notified_within(self, seconds: float) -> bool:
        if self.stirs_within(seconds):
            self._pgconn.consume_input()
        return bool(list(iter(self._pgconn.notifies, None)))


def _opening(version: int, stall_timeout: float) -> str:
    stall = math.ceil(min(stall_timeout * 1000, 2**31 - 1))
    settings = {
        **_PLANNER,
        **({"enable_incremental_sort": "off"} if version >= 13 else {}),
        "client_min_messages": "warning",
        "idle_in_transaction_session_timeout": stall,
        # For a client that froze while it was being sent rows, or vanished in the middle of a pipeline.
        "tcp_user_timeout": stall,
        "tcp_keepalives_idle": 10,
        "tcp_keepalives_interval": 5,
    }
    calls = ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items())
    return f"SELECT {NOW}, {SERVER}, pg_backend_pid(), {micros('now()')}, pg_is_in_recovery(), {_DURABLE}, {calls}"
