"""Runs a range of seeds: `PYTHONPATH=tests python -m faults 0 100000 --processes 2`. One seed prints its trace."""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from faults.simulation import simulate

_SEEDS_PER_TASK = 1000  # As many as share their workflows.


def _run(seeds):
    counts, failures = Counter(), []
    for result in map(simulate, seeds):
        counts += result.counts
        if result.violation:
            failures.append(f"seed {result.seed}: {result.violation}")
    return counts, failures


def main():
    parser = argparse.ArgumentParser(prog="python -m faults", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?", help="the first seed that is not run")
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.end is None:
        result = simulate(arguments.first, traced=True)
        print(result.trace, result.violation or "All checks hold.", sep="\n")
        return bool(result.violation)
    seeds, began = range(arguments.first, arguments.end), time.monotonic()
    tasks = [seeds[at : at + _SEEDS_PER_TASK] for at in range(0, len(seeds), _SEEDS_PER_TASK)]
    totals, failed = Counter(), 0
    with ProcessPoolExecutor(arguments.processes) as pool:
        for counts, failures in pool.map(_run, tasks):
            totals += counts
            failed += len(failures)
            for failure in failures:
                print(failure, flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:>11,}  {name}")
    print(f"{len(seeds):,} seeds in {time.monotonic() - began:.0f} s, {failed:,} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
