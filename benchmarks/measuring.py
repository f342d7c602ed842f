"""What all benchmarks share."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import TypeVar

K = TypeVar("K")

ROOT = Path(__file__).parent.parent


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def interleaved(runs: Mapping[K, Callable[[], float]], rounds: int) -> dict[K, float]:
    """The median of each. They take turns, so that a slow spell of the machine hits all alike."""
    samples: dict[K, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            samples[name].append(run())
    return {name: median(values) for name, values in samples.items()}


def typical(work: Callable[[], object], rounds: int) -> float:
    return median(seconds(work) for _ in range(rounds))


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"The benchmark did not do its work: {what}")


def duration(length: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if length >= size:
            return f"{length / size:.3g} {unit}"
    return f"{length * 1e6:.3g} µs"


def heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def workflow(tasks: str, name: str = "bench") -> str:
    return f'<workflow id="{name}">{tasks}</workflow>'


@contextmanager
def sqlite_url() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="wfcore-bench-") as folder:
        yield f"sqlite:///{folder}/bench.db"


@contextmanager
def postgres_server() -> Iterator[str]:
    """A private server with its default, durable settings."""
    sys.path.append(str(ROOT / "tests"))
    from support.postgres import PostgresServer

    with PostgresServer() as server:
        yield server.url


@contextmanager
def postgres_url(server: str) -> Iterator[str]:
    """An empty database."""
    import psycopg

    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute("CREATE DATABASE bench")
        admin.execute("CHECKPOINT")
        try:
            yield server.rpartition("/")[0] + "/bench"
        finally:
            admin.execute("DROP DATABASE bench WITH (FORCE)")
