"""The rows of the comparison: what is measured, against what, and to which target."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import floor
from benchmarks.measuring import duration, sqlite_url
from benchmarks.running import Contenders, Database, Setup, callers, solo

Measure = Callable[[], float]


class Unit(NamedTuple):
    show: Callable[[float], str]
    more_is_better: bool

    def ratio(self, ours: float, other: float) -> float:
        return ours / other if self.more_is_better else other / ours


STEP_RATE = Unit("{:,.0f} steps/s".format, True)
CALL_RATE = Unit("{:,.0f} calls/s".format, True)
TASK_RATE = Unit("{:,.0f} tasks/s".format, True)
TIME = Unit(duration, False)
BYTES = Unit("{:,.0f} bytes".format, False)


class Rival(NamedTuple):
    """One way to run what wfcore is compared with. Of those with the same name, the best is taken."""

    name: str
    measure: Measure
    setting: str = ""
    is_peer: bool = True
    absent: str = ""  # Why it cannot run here.

    def __str__(self) -> str:
        return f"{self.name} ({self.setting})" if self.setting else self.name


class Row(NamedTuple):
    work: str
    unit: Unit
    ours: Measure
    rivals: tuple[Rival, ...]
    target: float | None  # The least ratio. In a row without rivals, wfcore's own figure.


class Rows:
    def __init__(self, contenders: Contenders, postgres: Database) -> None:
        self._contenders = contenders
        self._databases = {"SQLite": sqlite_url, "PostgreSQL": postgres}
        self._restates = self._restate(128, 0)
        self._batch_peers = {
            "SQLite": self._peer("DBOS", sqlite_url, (1, 1), (1, 4), (2, 1)),
            "PostgreSQL": self._peer("DBOS", postgres, (1, 4), (2, 1), (2, 4), (4, 1))
            + self._peer("Absurd", postgres, (2, 1), (4, 1), (8, 1)),
        }

    def main(self) -> dict[str, Row]:
        trivial = Rival("wfcore, trivial steps", partial(solo, "steps", "trivial"), is_peer=False)
        return {
            "callers-sqlite": self._callers("SQLite", 2),
            "callers-postgres": self._callers("PostgreSQL", 1.5),
            "slow-steps": Row(
                "1,000 async callers, steps of 100 ms, SQLite",
                STEP_RATE,
                partial(callers, sqlite_url, 1000, 0.1, 1000),
                self._restate(1000, 0.1),
                1.5,
            ),
            "batch-sqlite": self._batch("A batch", "SQLite", Setup("wfcore"), 20),
            "batch-postgres": self._batch("A batch in one process", "PostgreSQL", Setup("wfcore"), 7),
            "one-sqlite": self._one("SQLite", 2),
            "starts": self._from_threads("starts", 3),
            "typed-order": Row(
                "Steps on a typed order of 25 lines, SQLite",
                STEP_RATE,
                partial(solo, "steps", "typed"),
                (trivial,),
                0.8,
            ),
            "first-step": Row(
                "From a start to its first step in another process, SQLite",
                TIME,
                partial(solo, "first_step"),
                (),
                0.01,
            ),
        }

    def further(self) -> dict[str, Row]:
        size = self._contenders.bytes_each
        singly = "A batch with a commit for each start"
        return {
            "more-slots": self._callers("SQLite", None)._replace(
                work="128 async callers with `concurrency=256`, SQLite",
                ours=partial(callers, sqlite_url, 128, 0, 256),
            ),
            "signals": self._from_threads("signals", None),
            "two-processes": self._batch("A batch in 2 processes", "PostgreSQL", Setup("wfcore", 2), 5),
            "four-processes": self._batch("A batch in 4 processes", "PostgreSQL", Setup("wfcore", 4), 5),
            "singly-sqlite": self._batch(singly, "SQLite", Setup("wfcore-singly"), None),
            "singly-postgres": self._batch(singly, "PostgreSQL", Setup("wfcore-singly"), None),
            "floor-sqlite": self._floor("SQLite"),
            "floor-postgres": self._floor("PostgreSQL"),
            "one-postgres": self._one("PostgreSQL", 1),
            "memory-10": self._in_memory("In memory, 10 tasks", "count", 10, 10),
            "memory-1000": self._in_memory("In memory, 1,000 tasks", "count", 1000, 100),
            "reload": self._in_memory("10 actions, saved and reloaded", "reload", 10, 10),
            "bytes": Row(
                "Bytes per workflow, SQLite",
                BYTES,
                partial(size, Setup("wfcore")),
                (Rival("DBOS", partial(size, Setup("dbos"))),),
                1,
            ),
        }

    def _restate(self, count: int, step_seconds: float) -> tuple[Rival, ...]:
        absent = self._contenders.why_no_restate()
        return tuple(
            Rival(
                "Restate",
                partial(self._contenders.restate, partitions, count, step_seconds),
                f"{partitions} partition{'s' * (partitions > 1)}",
                absent=absent,
            )
            for partitions in (1, 2, 4)
        )

    def _peer(self, name: str, database: Database, *shapes: tuple[int, int]) -> tuple[Rival, ...]:
        rate = self._contenders.rate
        return tuple(
            Rival(name, partial(rate, Setup(name.lower(), *shape), database), "{} × {}".format(*shape))
            for shape in shapes
        )

    def _callers(self, store: str, target: float | None) -> Row:
        ours = partial(callers, self._databases[store], 128, 0)
        return Row(
            f"128 async callers, each start then result, {store}", STEP_RATE, ours, self._restates, target
        )

    def _from_threads(self, calls: str, target: float | None) -> Row:
        one_thread = Rival("wfcore, one thread", partial(solo, calls, 1), is_peer=False)
        work = f"{calls.capitalize()} from 32 threads, SQLite"
        return Row(work, CALL_RATE, partial(solo, calls, 32), (one_thread,), target)

    def _batch(self, work: str, store: str, setup: Setup, target: float | None) -> Row:
        ours = partial(self._contenders.rate, setup, self._databases[store])
        return Row(f"{work}, {store}", STEP_RATE, ours, self._batch_peers[store], target)

    def _floor(self, store: str) -> Row:
        def bare() -> float:
            with self._databases[store]() as url:
                return floor.steps_a_second(url)

        batch = self._batch("A batch beside the database alone", store, Setup("wfcore"), None)
        return batch._replace(rivals=(Rival(store, bare, is_peer=False),))

    def _one(self, store: str, target: float) -> Row:
        ours, dbos = (
            partial(self._contenders.alone, Setup(name), self._databases[store])
            for name in ("wfcore", "dbos")
        )
        return Row(f"One workflow alone, {store}", TIME, ours, (Rival("DBOS", dbos),), target)

    def _in_memory(self, label: str, work: str, tasks: int, target: float) -> Row:
        ours, spiff = (partial(self._contenders.in_memory, name, work, tasks) for name in ("wfcore", "spiff"))
        return Row(label, TASK_RATE, ours, (Rival("SpiffWorkflow", spiff),), target)
