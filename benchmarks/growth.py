"""Whether cost follows the work: `python -m benchmarks.growth [waiting] [items] [context] [collecting]`, on SQLite."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks.measuring import (
    ROOT,
    duration,
    heading,
    interleaved,
    require,
    row,
    seconds,
    sqlite_url,
    workflow,
)
from wfcore_adapters import flow
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.performers.handler_api import Fail

_START = datetime(2030, 1, 7, tzinfo=UTC)
_WAITING = workflow(
    '<task type="wait" id="paid" signal="paid" timeout="30d"><on_timeout>'
    '<task type="call" id="remind" handler="remind"/></on_timeout></task>'
)
_FOR_ONE_PERSON = workflow(
    '<task type="parallel" id="both"><branch><task type="human" id="ask" role="lead"/></branch>'
    '<branch><task type="fail" id="broken"/></branch></task>',
    "people",
)


def _compare(work: str, small: float, large: float, most: float) -> None:
    row(
        work,
        duration(small),
        duration(large),
        f"{large / small:.2f}x",
        f"{most:g}x" + ", missed" * (large > most * small),
    )


@contextmanager
def _filled(count: int) -> Iterator[tuple[str, Engine]]:
    with (
        sqlite_url() as url,
        Engine(url, workflows=[_WAITING, _FOR_ONE_PERSON], clock=lambda: _START) as engine,
    ):
        for first in range(0, count, 10_000):
            numbers = range(first, min(first + 10_000, count))
            refs = [f"order:{number}" for number in numbers]
            engine.start_many(
                "bench", [{"number": n} for n in numbers], refs=refs, labels={"tenant": "north"}
            )
        engine.start_many("people", [{}] * max(count // 100, 100))
        yield url, engine


def _drain_in_this_process(url: str, days: str) -> None:
    """Prints the actions begun, the seconds taken, and the peak of memory in MB."""
    begun: list[int] = []
    engine = Engine(url, handlers={"remind": lambda: None}, clock=lambda: _START + timedelta(days=int(days)))
    took = seconds(lambda: begun.append(engine.run_due()))
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    print(json.dumps([begun[0], took, int(peak.split()[1]) / 1024]))


def _worker(url: str, days: int) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.growth", "--drain", url, str(days)]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def waiting(few: int = 1000, many: int = 1_000_000) -> None:
    heading("Waiting instances", ["work", f"{few:,}", f"{many:,}", "ratio", "at most"])
    with ExitStack() as stack:
        filled = [stack.enter_context(_filled(count)) for count in (few, many)]
        engines = [engine for _, engine in filled]
        # Spread over the whole table, and none of them in the engine's cache where that can be helped.
        targets = {
            engine: iter([engine.instances(ref=f"order:{n}")[0].id for n in range(0, count, count // 200)])
            for engine, count in zip(engines, (few, many), strict=True)
        }
        calls: dict[str, Callable[[Engine], object]] = {
            "idle `run_due`": Engine.run_due,
            "`start`": lambda engine: engine.start("bench"),
            "`signal`": lambda engine: engine.signal(next(targets[engine]), "paid"),
            "instances": Engine.instances,
            "instances by status": lambda engine: engine.instances(status="active"),
            "instances by workflow": lambda engine: engine.instances(workflow="bench"),
            "instances by label": lambda engine: engine.instances(labels={"tenant": "north"}),
            "instances by `ref`": lambda engine: engine.instances(ref="order:500"),
            "review entries": lambda engine: engine.reviews.list(limit=50),
            "human tasks": lambda engine: engine.tasks.list(role="lead", limit=50),
        }
        for work, call in calls.items():
            runs = {engine: partial(seconds, partial(call, engine)) for engine in engines}
            _compare(work, *interleaved(runs, 200).values(), 2)
        print(
            f"\nAn idle worker beside {many:,} waiting instances peaks at {_worker(filled[1][0], 0)[2]:.0f} MB."
        )
        with _filled(many // 50) as (reference, _):
            for url in (reference, filled[1][0]):
                begun, took, peak = _worker(url, 31)
                print(
                    f"{begun:,} due at once, each with one action: {begun / took:,.0f} a second, in {peak:.0f} MB."
                )


def _batch(count: int, failing_every: int) -> tuple[float, float]:
    """The seconds that a `for_each` takes, and those that releasing its entries and finishing it take."""
    source = workflow(
        f'<task type="for_each" id="all" items="numbers" collect="item * 2" concurrency="16" pause_after="{count + 1}">'
        '<task type="call" id="send" handler="send"><param name="item">{{ item }}</param></task></task>'
    )
    refused, sent = set(range(0, count, failing_every) if failing_every else ()), []

    def send(item: int) -> None:
        if item in refused:
            raise Fail("no such target")
        sent.append(item)

    with sqlite_url() as url, Engine(url, workflows=source, handlers={"send": send}) as engine:
        first = seconds(lambda: (engine.start("bench", {"numbers": list(range(count))}), engine.run_due()))
        ids = [entry.id for entry in engine.reviews.list()]
        require(len(ids) == len(refused), "each failing item has one entry")
        refused.clear()
        second = seconds(lambda: (engine.reviews.release_many(ids, actor="user:1"), engine.run_due()))
        results = engine.instances()[0].context.get("all_results")
        require(
            sorted(sent) == list(range(count)) and results == list(range(0, 2 * count, 2)), "each item once"
        )
        return first, second


def items() -> None:
    heading("`for_each` through the engine", ["work", "small", "ten times as many", "ratio", "at most"])
    for small, failing_every, label in (
        (2000, 0, "none"),
        (10_000, 0, "none"),
        (10_000, 25, "4%"),
        (10_000, 1, "all"),
    ):
        before, large, after = (_batch(count, failing_every) for count in (small, 10 * small, small))
        _compare(f"{small:,} items, {label} failing", (before[0] + after[0]) / 2, large[0], 15)
        if failing_every:
            _compare(
                f"releasing {small // failing_every:,} entries", (before[1] + after[1]) / 2, large[1], 15
            )


def context() -> None:
    heading("A step beside 1 MB that it does not change", ["context", "without", "with", "ratio", "at most"])
    steps = 500
    source = workflow("".join(f'<task type="call" id="t{i}" handler="step"/>' for i in range(steps)))

    def per_step(values: dict[str, object], outputs: dict[str, int] | None) -> float:
        with sqlite_url() as url, Engine(url, workflows=source, handlers={"step": lambda: outputs}) as engine:
            started = engine.start("bench", values)
            took = seconds(engine.run_due)
            require(engine.instance(started).status == "completed", "the instance completes")
            return took / steps

    for label, values, outputs in (
        ("one text; the step sets another variable", {"text": "x" * 2**20}, {"n": 1}),
        (
            "a list of 20,000 objects; likewise",
            {"rows": [{"id": n, "name": "y" * 30} for n in range(20_000)]},
            {"n": 1},
        ),
        ("20,000 variables; the step sets none", {f"v{n}": "z" * 40 for n in range(20_000)}, None),
    ):
        runs = {
            size: partial(per_step, given, outputs) for size, given in (("without", {}), ("with", values))
        }
        _compare(label, *interleaved(runs, 5).values(), 1.5)


@flow.step
def fetch(number: int) -> dict[str, int]:
    return {"number": number}


@flow.workflow
def into_a_list(count: int) -> int:
    found: list[dict[str, int]] = []
    for number in range(count):
        found.append(fetch(number))
    return len(found)


@flow.workflow
def into_a_dict(count: int) -> int:
    found: dict[str, dict[str, int]] = {}
    for number in range(count):
        found[str(number)] = fetch(number)
    return len(found)


def collecting() -> None:
    heading("A loop that collects its steps' results", ["work", "1,000", "10,000", "ratio", "at most"])

    def run(collect: Callable[[int], flow.Call[int]], count: int) -> float:
        with sqlite_url() as url, Engine(url, workflows=[into_a_list, into_a_dict]) as engine:
            started = engine.start(collect(count))
            took = seconds(engine.run_due)
            require(engine.result(started, timeout=0) == count, "every result is collected")
            return took

    for label, collect in (("`append`", into_a_list), ("`found[key] = …`", into_a_dict)):
        runs = {count: partial(run, collect, count) for count in (1000, 10_000)}
        _compare(label, *interleaved(runs, 3).values(), 15)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--drain"]:
        _drain_in_this_process(*sys.argv[2:])
    else:
        for part in (context, collecting, items, waiting):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
