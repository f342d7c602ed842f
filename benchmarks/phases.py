"""Where a step's time goes under 128 async callers on SQLite: `python -m benchmarks.phases`.

It puts timers around whole phases of a round, since one around each step would cost more than it shows.
"""

import asyncio
import threading
from collections import Counter
from time import thread_time
from typing import Any

from benchmarks.contenders import callers
from benchmarks.contenders.durable import STEPS
from benchmarks.measuring import heading, row, sqlite_url
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.lobby import Party
from wfcore_adapters.engine.worker import outcomes
from wfcore_adapters.engine.worker.claims import Claims
from wfcore_adapters.engine.worker.loop import Worker
from wfcore_adapters.stores import sqlite

_spent = Counter[str]()
_PHASES: dict[str, list[tuple[object, str]]] = {
    "Interpreting outcomes and starts": [(outcomes, "record"), (Party, "work")],
    "Claiming": [(Claims, "take")],
    "Freezing and encoding states, history and jobs": [(Commit, "flush")],
    "SQLite's statements": [(sqlite._Session, "query"), (sqlite._Session, "repeat")],
    "SQLite's commits and checkpoints": [(sqlite._Session, "commit"), (sqlite._Session, "shorten_log")],
    "The rest of the worker's round": [(Worker, "_round")],
    "The event loop: callers, tasks and handlers": [(asyncio.BaseEventLoop, "_run_once")],
}
_inner = threading.local()


def _time(owner: object, name: str, phase: str) -> None:
    """By its thread's processor time, and without the phases within it."""
    function = getattr(owner, name)

    def timed(*arguments: Any, **options: Any) -> Any:
        outer, _inner.seconds, began = getattr(_inner, "seconds", 0), 0, thread_time()
        try:
            return function(*arguments, **options)
        finally:
            took = thread_time() - began
            _spent[phase] += took - _inner.seconds
            _inner.seconds = outer + took

    setattr(owner, name, timed)


def main() -> None:
    for phase, places in _PHASES.items():
        for owner, name in places:
            _time(owner, name, phase)
    with sqlite_url() as url:
        rate = asyncio.run(callers.measure(url, 128, 0, warmed_up=_spent.clear))
    micros = {phase: _spent[phase] / (callers.WORKFLOWS * STEPS) * 1e6 for phase in _PHASES}
    micros["Waiting for the disk, and other threads"] = 1e6 / rate - sum(micros.values())
    heading(f"A step takes {1e6 / rate:.0f} µs", ["part", "takes", "share"])
    for phase, took in micros.items():
        row(phase, f"{took:.0f} µs", f"{took * rate / 1e6:.0%}")


if __name__ == "__main__":
    main()
