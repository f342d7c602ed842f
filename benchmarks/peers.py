"""wfcore beside DBOS, Absurd and SpiffWorkflow: `python -m benchmarks.peers PYTHON_OF_THE_PEERS`."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from benchmarks import chart, floor
from benchmarks.contenders.durable import STEPS
from benchmarks.measuring import (
    ROOT,
    duration,
    heading,
    interleaved,
    postgres_server,
    postgres_url,
    require,
    row,
    sqlite_url,
)

Database = Callable[[], AbstractContextManager[str]]

_ROUNDS = 5
_WARM_UP = 10
_ALONE = 60


class Setup(NamedTuple):
    name: str
    processes: int = 1
    threads: int = 1

    def __str__(self) -> str:
        return f"{self.name} ({self.processes} × {self.threads})"


class Comparison:
    def __init__(self, peers_python: str) -> None:
        self._peers_python = peers_python
        self.ratios: list[tuple[str, float, float]] = []

    def _python(self, name: str) -> str:
        return sys.executable if name.startswith("wfcore") else self._peers_python

    @contextmanager
    def _contender(self, setup: Setup, url: str) -> Iterator[Callable[..., list[float]]]:
        """Yields a function that shares workflows out to the processes. Afterwards, checks that each step ran once."""
        command = [
            self._python(setup.name),
            "-m",
            "benchmarks.contenders.durable",
            setup.name,
            url,
            str(setup.threads),
        ]
        processes: list[subprocess.Popen[str]] = []
        started = 0

        def ask(which: list[subprocess.Popen[str]], line: Callable[[], str]) -> list[Any]:
            for process in which:
                print(line(), file=process.stdin, flush=True)
            return [value for process in which for value in json.loads(process.stdout.readline())]

        def share(count: int, *alone: str) -> str:
            nonlocal started
            started += count
            return json.dumps([started - count, count, *alone])

        with ExitStack() as stack:
            stack.callback(lambda: [(process.kill(), process.communicate()) for process in processes])
            for _ in range(setup.processes):  # One by one, so that only the first makes the schema.
                processes.append(subprocess.Popen(command, cwd=ROOT, text=True, stdin=-1, stdout=-1))
                ask(processes[-1:], partial(share, _WARM_UP))
            yield lambda count, *alone: ask(processes, partial(share, count // len(processes), *alone))
            ran = sorted(ask(processes, str))
            require(ran == list(range(started * STEPS)), f"{setup} did not run every step exactly once")

    def rate(self, setup: Setup, database: Database) -> float:
        """Steps a second, starts included. The number of workflows gives each contender some seconds of work."""
        count = 2400 if setup.name.startswith("wfcore") else 320
        with database() as url, self._contender(setup, url) as run:
            began = time.perf_counter()
            run(count)
            return count * STEPS / (time.perf_counter() - began)

    def alone(self, setup: Setup, database: Database) -> float:
        with database() as url, self._contender(setup, url) as run:
            return median(run(_ALONE, "alone"))

    def bytes_each(self, setup: Setup) -> float:
        def size() -> int:
            path = url.removeprefix("sqlite:///")
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return os.path.getsize(path)

        with sqlite_url() as url, self._contender(setup, url) as run:
            before = size()
            run(1000)
            return (size() - before) / 1000

    def in_memory(self, name: str, work: str, tasks: int) -> float:
        command = [self._python(name), "-m", "benchmarks.contenders.in_memory", name, work, str(tasks)]
        return float(subprocess.run(command, cwd=ROOT, check=True, stdout=-1).stdout)

    def report(self, work: str, ours: str, peer: str, ratio: float, target: float) -> None:
        self.ratios.append((work, ratio, target))
        row(work, ours, peer, f"{ratio:.1f}x", f"{target:g}x" + ("" if ratio >= target else ", missed"))

    def durable(
        self,
        label: str,
        database: Database,
        processes: list[int],
        candidates: list[Setup],
        targets: tuple[int, int],
    ) -> str:
        """Returns a line on what else was measured."""
        trials = {setup: self.rate(setup, database) for setup in candidates}
        best = {setup.name: setup for setup in sorted(trials, key=trials.__getitem__)}

        def bare() -> float:
            with database() as url:
                return floor.steps_a_second(url)

        ours, singly = [Setup("wfcore", count) for count in processes], Setup("wfcore-singly")
        runs = {setup: partial(self.rate, setup, database) for setup in (*ours, *best.values(), singly)}
        rates = interleaved({**runs, Setup("floor"): bare}, _ROUNDS)
        peer = max(best.values(), key=rates.__getitem__)
        shown = ", ".join(f"{setup} {rates[setup]:,.0f}" for setup in best.values())
        for setup in ours:
            work = f"Durable steps a second, {label}, {setup.processes} process{'es' * (setup.processes > 1)}"
            self.report(work, f"{rates[setup]:,.0f}", shown, rates[setup] / rates[peer], targets[0])
        own, other = interleaved(
            {name: partial(self.alone, Setup(name), database) for name in ("wfcore", "dbos")}, _ROUNDS
        ).values()
        self.report(
            f"One workflow alone, {label}", duration(own), f"dbos {duration(other)}", other / own, targets[1]
        )
        tried = ", ".join(f"{setup} {rate:,.0f}" for setup, rate in trials.items())
        return (
            f"{label}: with a commit for each start, wfcore does {rates[singly]:,.0f} steps a second "
            f"({rates[singly] / rates[peer]:.1f}x). The database alone does {rates[Setup('floor')]:,.0f}, of which "
            f"one process of wfcore reaches {rates[ours[0]] / rates[Setup('floor')]:.0%}. "
            f"Tried (processes × threads): {tried}."
        )


def main(peers_python: str) -> None:
    comparison = Comparison(peers_python)
    heading("Beside the peers", ["work", "wfcore", "peer", "ratio", "target"])
    notes = [
        comparison.durable(
            "SQLite", sqlite_url, [1], [Setup("dbos"), Setup("dbos", 1, 4), Setup("dbos", 2)], (10, 2)
        )
    ]
    with postgres_server() as server:
        database = partial(postgres_url, server)
        candidates = [Setup("dbos", *shape) for shape in ((1, 4), (2, 1), (2, 4), (4, 1))]
        candidates += [Setup("absurd", processes) for processes in (2, 4, 8)]
        notes.append(comparison.durable("PostgreSQL", database, [1, 2, 4], candidates, (5, 1)))
    for label, work, tasks, target in (
        ("In memory, 10 tasks", "count", 10, 10),
        ("In memory, 1,000 tasks", "count", 1000, 100),
        ("10 actions, saved and reloaded", "reload", 10, 10),
    ):
        runs = {name: partial(comparison.in_memory, name, work, tasks) for name in ("wfcore", "spiff")}
        own, other = interleaved(runs, _ROUNDS).values()
        comparison.report(f"{label} (a second)", f"{own:,.0f}", f"spiff {other:,.0f}", own / other, target)
    own, other = (comparison.bytes_each(Setup(name)) for name in ("wfcore", "dbos"))
    comparison.report("Bytes per workflow, SQLite", f"{own:,.0f}", f"dbos {other:,.0f}", other / own, 1)
    print("", *notes, sep="\n")
    (ROOT / "docs/images/performance.svg").write_text(chart.ratios(comparison.ratios), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
