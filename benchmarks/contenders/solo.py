"""Work that has no peer: `python -m benchmarks.contenders.solo WORK URL [ARGUMENT]` prints one figure."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from multiprocessing.queues import Queue
from statistics import median

from benchmarks.contenders.durable import STEPS
from benchmarks.measuring import require, workflow
from wfcore_adapters import Engine, flow

_ONE_STEP = workflow('<task type="call" id="first" handler="note"/>')
_WARM_UP = 64
_CALLS = 3200
_WORKFLOWS = 1500
_PATIENCE_SECONDS = 60
# They leave the worker idle, and are spread evenly over the quarter second in which it polls.
_PAUSES = [0.1 + 0.25 * n / 15 for n in range(15)]


@dataclass
class Line:
    sku: str
    quantity: int
    price: Decimal


@dataclass
class Order:
    number: int
    customer: str
    lines: list[Line]


@flow.step
def add_one(n: int) -> int:
    return n + 1


@flow.step
def add_quantity(order: Order, n: int) -> int:
    return n + order.lines[-1].quantity


# The steps are written out, so that no loop is timed with them.
@flow.workflow
def trivial(n: int) -> int:
    n = add_one(n)
    n = add_one(n)
    n = add_one(n)
    n = add_one(n)
    n = add_one(n)
    n = add_one(n)
    n = add_one(n)
    n = add_one(n)
    n = add_one(n)
    return add_one(n)


@flow.workflow
def typed(order: Order, n: int) -> int:
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    n = add_quantity(order, n)
    return add_quantity(order, n)


def _order(number: int) -> Order:
    lines = [Line(f"SKU-{number}-{n}", 25 - n, Decimal(number + n) / 100) for n in range(25)]
    return Order(number, f"Customer {number}", lines)


def steps(url: str, kind: str) -> float:
    """Steps a second in a batch, starts included."""
    with Engine(url, workflows=[trivial, typed]) as engine:

        def run(count: int) -> float:
            inputs = [{"n": n, "order": _order(n)} if kind == "typed" else {"n": n} for n in range(count)]
            began = time.perf_counter()
            ids = engine.start_many(kind, inputs)
            engine.run_due()
            took = time.perf_counter() - began
            results = [engine.result(each, timeout=_PATIENCE_SECONDS) for each in ids]
            require(results == [n + STEPS for n in range(count)], "a workflow gave a wrong result")
            return count * STEPS / took

        run(_WARM_UP)
        return run(_WORKFLOWS)


def _calls_a_second(call: Callable[[int], object], threads: int) -> float:
    def run(numbers: range) -> float:
        began = time.perf_counter()
        list(pool.map(lambda first: list(map(call, numbers[first::threads])), range(threads)))
        return len(numbers) / (time.perf_counter() - began)

    with ThreadPoolExecutor(threads) as pool:
        run(range(_WARM_UP))
        return run(range(_WARM_UP, _WARM_UP + _CALLS))


def starts(url: str, threads: str) -> float:
    """Starts a second, with no worker."""
    with Engine(url, workflows=trivial) as engine:
        rate = _calls_a_second(lambda number: engine.start(trivial(number)), int(threads))
        stored = sum(engine.overview().counts["trivial"].values())
        require(stored == _WARM_UP + _CALLS, "not every start made one instance")
        return rate


def signals(url: str, threads: str) -> float:
    """Signals a second, each with an id, and each ending its instance."""
    with Engine(url, workflows=workflow('<task type="wait" id="hold" signal="go"/>')) as engine:
        ids = engine.start_many("bench", [{}] * (_WARM_UP + _CALLS))
        rate = _calls_a_second(lambda number: engine.signal(ids[number], "go", id=str(number)), int(threads))
        require(engine.overview().counts["bench"].get("completed") == len(ids), "not every signal arrived")
        return rate


def _work(url: str, begun: "Queue[float]") -> None:
    Engine(url, workflows=_ONE_STEP, handlers={"note": lambda: begun.put(time.monotonic())}).run_forever()


def first_step(url: str) -> float:
    """Seconds from the call of `start` to the handler in another process, on the clock that both share."""
    processes = multiprocessing.get_context("spawn")
    begun = processes.Queue()
    worker = processes.Process(target=_work, args=(url, begun))
    with Engine(url, workflows=_ONE_STEP) as engine:

        def run(pause: float) -> float:
            time.sleep(pause)
            called = time.monotonic()
            started = engine.start("bench")
            took = begun.get(timeout=_PATIENCE_SECONDS) - called
            engine.result(started, timeout=_PATIENCE_SECONDS)
            return took

        worker.start()
        try:
            run(0)
            return median(map(run, _PAUSES))
        finally:
            worker.kill()
            worker.join()


if __name__ == "__main__":
    works = {"steps": steps, "starts": starts, "signals": signals, "first_step": first_step}
    print(works[sys.argv[1]](*sys.argv[2:]))
