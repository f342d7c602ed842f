"""Workflows, handlers and workers in real threads and processes, and waiting for what they do."""

import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import psycopg

from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.performers.handler_api import Step

PATIENCE = 90  # Seconds. Only a failing test waits that long.

# Children of a server that has imported everything start in milliseconds, and inherit no thread of the test.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["pytest", "psycopg", "wfcore_adapters"])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value


def call(task, handler="mark", **attributes):
    more = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f'<task type="call" id="{task}" handler="{handler}"{more}/>'


def workflow(name, *tasks):
    return f'<workflow id="{name}">{"".join(tasks)}</workflow>'


def statuses(engine):
    return Counter(instance.status for instance in engine.instances(limit=None))


def is_completed(engine, instance_id):
    return engine.instance(instance_id).status == "completed"


class Clock:
    """Stands still until it is moved, for all processes."""

    def __init__(self):
        self._seconds = processes.RawValue("q", int(datetime(2030, 1, 7, tzinfo=UTC).timestamp()))

    def __call__(self):
        return datetime.fromtimestamp(self._seconds.value, UTC)

    def advance(self, seconds):
        self._seconds.value += seconds


class Line(NamedTuple):
    event: str
    pid: str
    instance_id: str = ""
    task: str = ""


class World:
    """What handlers act on: a file to which any process appends, in the order in which things happened."""

    def __init__(self, folder):
        self._log, self._gate = folder / "world.log", folder / "gate"
        self._log.touch()
        self.handlers = {"mark": self.mark, "gated": self.gated, "book": self.book}

    def write(self, event, *words):
        with self._log.open("a") as log:
            log.write(" ".join([event, str(os.getpid()), *words]) + "\n")

    def lines(self, *events):
        lines = [Line(*line.split()) for line in self._log.read_text().split("\n")[:-1]]
        return [line for line in lines if line.event in events]

    def count(self, event):
        """How often each task of each instance got that far."""
        return Counter((line.instance_id, line.task) for line in self.lines(event))

    def open_gate(self):
        self._gate.touch()

    def mark(self, step: Step):
        return self._act(step, lambda: time.sleep(0.003))

    def gated(self, step: Step):
        return self._act(step, lambda: until(self._gate.exists))

    def book(self, step: Step):
        return self._act(step, lambda: (book(step), time.sleep(0.003)))

    def _act(self, step, work):
        self.write("begin", step.instance_id, step.task)
        work()
        self.write("end", step.instance_id, step.task)
        return {"by": os.getpid()}


class Books:
    """A table of the host's, in the store's database. Nothing in it would refuse a row that is there already."""

    def __init__(self, address):
        self.address, self.on_sqlite = address.removeprefix("sqlite:///"), address.startswith("sqlite")
        self.run("CREATE TABLE bookings (instance_id text, task text)")

    def connect(self):
        if self.on_sqlite:
            return sqlite3.connect(self.address, isolation_level=None, timeout=PATIENCE)
        return psycopg.connect(self.address, autocommit=True)

    def run(self, statement):
        with closing(self.connect()) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def count(self):
        return Counter(self.run("SELECT instance_id, task FROM bookings"))


def booking(step):
    return f"INSERT INTO bookings VALUES ('{step.instance_id}', '{step.task}')"


def book(step: Step):
    step.connection.execute(booking(step))


class Background(threading.Thread):
    """A call on a thread, whose result or error `result` hands over."""

    def __init__(self, function, *arguments):
        super().__init__(daemon=True)
        self._call, self._value, self._error = lambda: function(*arguments), None, None
        self.start()

    def run(self):
        try:
            self._value = self._call()
        except BaseException as error:
            self._error = error

    def result(self):
        self.join(PATIENCE)
        assert not self.is_alive(), "the call never returned"
        if self._error:
            raise self._error
        return self._value


@contextmanager
def working(engine):
    """A worker on a thread, which has drained when the block ends."""
    stop = threading.Event()
    thread = Background(engine.run_forever, stop)
    try:
        yield thread
    finally:
        stop.set()
    thread.result()


def work(url, world, options):
    """A worker's process."""
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: (stop.set(), world.write("stopping")))
    with Engine(url, handlers=world.handlers, **options) as engine:
        world.write("ready")
        engine.run_forever(stop)


def start_one(url, name):
    with Engine(url) as engine:
        engine.start(name)


def open_and_run(url, world, source, barrier):
    with Engine(url, workflows=[source], handlers=world.handlers) as engine:
        barrier.wait(PATIENCE)
        engine.start("flow")
        engine.run_due()


class Children:
    def __init__(self, world):
        self._world = world
        self.started = []

    def start(self, function, *arguments):
        child = processes.Process(target=function, args=arguments)
        child.start()
        self.started.append(child)
        return child

    def workers(self, count, url, **options):
        started = [self.start(work, url, self._world, options) for _ in range(count)]
        until(lambda: {str(child.pid) for child in started} <= {li.pid for li in self._world.lines("ready")})
        return started

    def finish(self, children):
        for child in children:
            child.join(PATIENCE)
        assert [child.exitcode for child in children] == [0] * len(children)

    def drain(self, children):
        for child in children:
            child.terminate()
        self.finish(children)


def run_script(script, *arguments):
    """Runs it in an interpreter of its own, which has to end in the ordinary way."""
    preamble = "import sys\nfrom workers.harness import *\nfrom wfcore_adapters import *\n"
    command = [sys.executable, "-c", preamble + script, *arguments]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=2 * PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
