"""One measurement of one contender, each time in new processes and on a new database."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.contenders.durable import STEPS
from benchmarks.measuring import ROOT, require, sqlite_url

Database = Callable[[], AbstractContextManager[str]]

_WARM_UP = 10
_ALONE = 60
# Where the Makefile installs it, in the peers' environment.
_RESTATE_SERVER = "restate/node_modules/@restatedev/restate-server-linux-x64/bin/restate-server"
# That server asks GitHub for a newer release whatever its settings, so it gets a network with nothing but loopback.
_OFFLINE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


class Setup(NamedTuple):
    name: str
    processes: int = 1
    threads: int = 1

    def __str__(self) -> str:
        return f"{self.name} ({self.processes} × {self.threads})"


def _figure(python: str, module: str, *arguments: object, offline: bool = False) -> float:
    command = [
        *(_OFFLINE if offline else ()),
        python,
        "-m",
        f"benchmarks.contenders.{module}",
        *map(str, arguments),
    ]
    return float(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def callers(database: Database, *arguments: object) -> float:
    with database() as url:
        return _figure(sys.executable, "callers", url, *arguments)


def solo(work: str, *arguments: object) -> float:
    with sqlite_url() as url:
        return _figure(sys.executable, "solo", work, url, *arguments)


class Contenders:
    def __init__(self, peers_python: str) -> None:
        self._peers_python = os.path.abspath(peers_python)
        self._restate_server = Path(self._peers_python).parent.parent / _RESTATE_SERVER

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
        return _figure(self._python(name), "in_memory", name, work, tasks)

    def why_no_restate(self) -> str:
        if not self._restate_server.exists():
            return "`make bench` installs it only with npm, on Linux x64"
        if not shutil.which("unshare") or subprocess.run([*_OFFLINE, "true"], capture_output=True).returncode:
            return "it needs `unshare` and `ip`, and the right to make a network namespace"
        return ""

    def restate(self, partitions: int, count: int, step_seconds: float) -> float:
        arguments = (self._restate_server, partitions, count, step_seconds)
        return _figure(self._peers_python, "restate_service", *arguments, offline=True)
