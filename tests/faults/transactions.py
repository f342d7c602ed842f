"""Transactional calls: a host's transaction on the faulty store, and the check of what their handlers write."""

from contextlib import contextmanager
from typing import NamedTuple

from faults.dice import require
from faults.store import FaultyStore
from wfcore.codec.records import load_history
from wfcore.history import Kind
from wfcore.problems import unwrapped
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.stores import Insert, Table
from wfcore_adapters.stores.tables import HISTORY


class Booking(NamedTuple):
    mark: str


BOOKINGS = Table("bookings", Booking, ("mark",))


class JoinableStore(FaultyStore):
    """A connection is the list of its writes. They meet every fault of a commit when its transaction ends."""

    @contextmanager
    def begin(self):
        yield (writes := [[]])
        unwrapped(self.transact(lambda tx: [tx.write(changes) for changes in writes]), StoreFailed)

    def transact(self, work, *, write=True, connection=None):
        if connection is None:
            return super().transact(work, write=write)

        def holding_back(tx):
            tx.write = lambda changes, wake=False: connection.append(changes)
            return work(tx)

        return super().transact(holding_back, write=False)


def perform_in_transaction(engine, job, deed, outcome):
    """The handler writes its mark, whatever its outcome."""

    def handler(connection):
        connection().append([Insert(BOOKINGS, [Booking(deed.mark)])])
        return outcome

    reported = engine._performers.transactions.perform(job, job.work, handler)
    require(getattr(reported, "code", "") not in ("Violation", "AssertionError"), reported.message)
    return reported


class Books:
    def __init__(self, dice, world):
        self._dice = dice
        self._world = world

    def check(self, changes):
        def rows(table):
            return [row for change in changes if change.table is table for row in change.rows]

        written = [row.mark for row in rows(BOOKINGS)]
        lines = [line for *_, body in rows(HISTORY) for line in load_history(body)]
        succeeded = [line.message for line in lines if line.kind is Kind.SUCCEEDED]
        taken = list(filter(self._world.is_transactional, succeeded))
        require(written == taken, f"a commit has the writes of {written}, and the successes of {taken}")
        self._dice.counts["seen: transactional write"] += len(written)
