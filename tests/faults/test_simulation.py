import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from faults.dice import FAULTS
from faults.simulation import simulate


def test_every_promise_holds_under_every_kind_of_fault():
    counts = Counter()
    for result in map(simulate, range(300)):
        assert not result.violation, f"seed {result.seed}: {result.violation}\n{result.trace}"
        counts += result.counts
    commands = ["start", "signal", "cancel", "release", "confirm", "discard", "migrate", "wake"]
    commands += [f"{name} task" for name in ("complete", "claim", "give_back", "delegate")]
    seen = ["worker_lost", "timeout", "late_result", "migrated", "timer run", "claim in a named queue"]
    commands += ["publish"]
    seen += [
        "message taken",
        "claim with a key",
        "transactional write",
        "details reach the next attempt",
        "check finds nothing",
        "check finds it done",
        "repeat with permission",
        "check just before a repeat",
        "repeat after the target's own error",
        "unknown outcome in review",
        "child of a later attempt",
        "child withdrawn",
        "child timed out",
        "child in review",
        "child's result used",
        *(f"shared start {fate}" for fate in ("made", "refused", "in doubt")),
        *(f"parent hears {status}" for status in ("completed", "stopped", "failed", "cancelled")),
    ]
    expected = [*FAULTS, "outcome late", "outcome reordered"]
    expected += [f"command: {name}" for name in commands] + [f"seen: {name}" for name in seen]
    assert [name for name in expected if not counts[name]] == []


def python(*arguments, hash_seed="0"):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": hash_seed}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def test_a_seed_gives_the_same_run_in_any_process_whatever_ran_before():
    backwards = "from faults.simulation import simulate\nfor seed in range(19, -1, -1):"
    backwards += " print(simulate(seed, traced=True).trace)"
    traces = [simulate(seed, traced=True).trace + "\n" for seed in range(20)]
    for hash_seed in ("1", "2"):
        assert python("-c", backwards, hash_seed=hash_seed) == "".join(reversed(traces))


def test_the_command_counts_the_faults_of_a_range_and_traces_one_seed():
    printed = python("-m", "faults", "995", "1005", "--processes", "2")
    locked = sum(simulate(seed).counts["row locked"] for seed in range(995, 1005))
    assert f" {locked}  row locked\n" in printed
    assert printed.endswith(" 0 failed\n")
    assert python("-m", "faults", "7") == f"{simulate(7, traced=True).trace}\nAll checks hold.\n"
