"""Publishing to one of many waiting instances: `python -m benchmarks.correlation [waiting]`, on SQLite.

It times `publish` and the `run_due` that delivers the message. The instances that get one are really started. The
others, each with a key of its own, are copies of one, written straight through the repository.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from benchmarks.measuring import duration, heading, interleaved, require, row, seconds, sqlite_url, workflow
from wfcore_adapters import Engine
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.repository.base import digest
from wfcore_adapters.stores.tables import INSTANCES, LISTENERS

_START = datetime(2030, 1, 7, tzinfo=UTC)
_WAITING = workflow('<task type="wait" id="paid" signal="payment" key="{{ payment_id }}" timeout="30d"/>')
_ROUNDS = 300
_AT_ONCE = 250_000


def _copy(numbers: range, repo: Repository) -> None:
    instances, listeners = repo._in(INSTANCES), repo._in(LISTENERS)
    [instance], [listener] = instances.find(limit=1), listeners.find(limit=1)
    ids = [f"{number:024x}" for number in numbers]
    instances.insert([(each, *instance[1:]) for each in ids])
    listeners.insert([(each, listener.id, digest("payment", each), *listener[3:]) for each in ids])


@contextmanager
def _filled(count: int) -> Iterator[Callable[[], float]]:
    """Gives the way to time one message."""
    with sqlite_url() as url, Engine(url, workflows=_WAITING, clock=lambda: _START) as engine:
        real = list(enumerate(engine.start_many("bench", [{"payment_id": key} for key in range(_ROUNDS)])))
        engine.run_due()
        for first in range(_ROUNDS, count, _AT_ONCE):
            numbers = range(first, min(first + _AT_ONCE, count))
            engine.store.transact(lambda tx, numbers=numbers: _copy(numbers, Repository(tx))).unwrap()

        def deliver(key: int) -> None:
            engine.publish("payment", key, {"amount": 12}, id=f"event:{key}")
            engine.run_due()

        def timed() -> float:
            key, instance_id = real.pop()
            took = seconds(partial(deliver, key))
            require(engine.instance(instance_id).status == "completed", "the message did not end its wait")
            return took

        yield timed


def main(waiting: int = 1_000_000) -> None:
    with _filled(1000) as few, _filled(waiting) as many:
        small, large = interleaved({"few": few, "many": many}, _ROUNDS).values()
    heading("Correlation", ["with this many waiting instances", "1,000", f"{waiting:,}", "ratio (at most 2)"])
    ratio = f"{large / small:.2f}" + ", missed" * (large > 2 * small)
    row("`publish`, and its delivery", duration(small), duration(large), ratio)
    print(f"\nAll but {_ROUNDS} of the instances were copied through the repository, and not started.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
