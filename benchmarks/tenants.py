"""A queue with few and with many keys: `python -m benchmarks.tenants [keys]`, on SQLite and PostgreSQL."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from benchmarks.measuring import (
    duration,
    heading,
    postgres_server,
    postgres_url,
    require,
    row,
    sqlite_url,
    typical,
    workflow,
)
from wfcore_adapters import Engine, Queue

_START = datetime(2030, 1, 7, tzinfo=UTC)
_FLOW = workflow('<task type="call" id="a" handler="work" queue="erp" queue_key="{{ tenant }}"/>')
_WAITING = 30_000
_STEPS = 256


@contextmanager
def _database(server: str | None) -> Iterator[str]:
    with postgres_url(server) if server else sqlite_url() as url:
        yield url


def _engine(url: str, queue: Queue) -> Engine:
    handlers = {"work": lambda: None}
    return Engine(url, workflows=_FLOW, handlers=handlers, queues={"erp": queue}, clock=lambda: _START)


def _measure(server: str | None, keys: int) -> tuple[float, float, float]:
    """An action; a pass while a rate holds every key back; and the action of one more key at that time."""
    with _database(server) as url:
        with _engine(url, Queue(concurrency=64, rate=10**6, per="1d")) as engine:
            engine.start_many("bench", [{"tenant": number % keys} for number in range(_WAITING)])
            action = typical(partial(engine.run_due, max_steps=_STEPS), 15) / _STEPS
        with _engine(url, Queue(rate=1, per="1d")) as engine:
            engine.run_due()
            newcomers = iter(range(keys, keys + 50))

            def newcomer() -> None:
                engine.start("bench", {"tenant": next(newcomers)})
                require(engine.run_due() == 1, "exactly the new key's action should run")

            return action, typical(engine.run_due, 200), typical(newcomer, 50)


def main(keys: int = 10_000) -> None:
    heading("Tenants", [f"{_WAITING:,} waiting actions", "10 keys", f"{keys:,} keys", "ratio"])
    names = ("an action", "an idle pass, with every key at its rate", "a new key's action meanwhile")
    with postgres_server() as postgres:
        for store, server in (("SQLite", None), ("PostgreSQL", postgres)):
            for name, few, many in zip(names, _measure(server, 10), _measure(server, keys), strict=True):
                row(f"{store}: {name}", duration(few), duration(many), f"{many / few:.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
