"""Random functions do through the engine what they do as plain Python, apart from the departures that the manual lists.

`PYTHONPATH=tests python -m python.test_like_python 0 20000` runs a range of seeds.
"""

import linecache
import math
import random
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from decimal import ROUND_HALF_UP
from types import SimpleNamespace

import pytest

from python import business
from python.random_functions import SUBFLOW, function_for, without_marks
from wfcore_adapters import ConfigurationError, Fail, InstanceFailed, NeedsReview
from wfcore_adapters.testing import SimulatedEngine

NAMES = {**vars(business), "math": math, "replace": replace, "ROUND_HALF_UP": ROUND_HALF_UP}

AT_A_LIMIT = "a value passes the limit of its size"


class Caught(Exception):
    def __init__(self, message="", code=None):
        self.code = code or "Fail"
        self.message = message or self.code
        super().__init__(self.message)


class Failed(Caught):
    pass


class Unknown(Caught):
    pass


class Plain:
    """The departures: a step's exception arrives as `Failed` or `Unknown`, and one that nothing catches is released."""

    def __init__(self):
        self.catchers, self.retries = [], [(0, None)]
        self.flow = SimpleNamespace(
            Fail=Failed, Failed=Failed, Unknown=Unknown, retry=self.retry, each=lambda items, **_: items
        )

    @contextmanager
    def within(self, stack, entry):
        stack.append(entry)
        try:
            yield
        finally:
            stack.pop()

    def catching(self, *kinds):
        return self.within(self.catchers, kinds)

    def retry(self, max, backoff, when=None):
        return self.within(self.retries, (max, when))

    def step(self, function):
        def call(*args, **kwargs):
            (most, when), spent = self.retries[-1], 0
            while True:
                try:
                    return function(*args, **kwargs)
                except Fail as failure:
                    error = (Unknown if failure.unknown else Failed)(str(failure), failure.code)
                if spent < most and isinstance(error, Failed) and (when is None or when(error)):
                    spent += 1
                elif any(isinstance(error, kinds) for kinds in self.catchers):
                    raise error
                else:
                    business.world.calls.append("released")
                    spent = 0

        return call


def inputs_for(seed):
    dice = random.Random(seed)
    line, lines = business.a_line(dice), [business.a_line(dice) for _ in range(dice.randrange(4))]
    found, tier = dice.choice([None, business.a_line(dice)]), dice.choice(list(business.Tier))
    return (
        dice.randrange(-2, 6),
        dice.choice([0.1, 2.675, -4.0]),
        line,
        found,
        tier,
        business.a_time(dice),
        lines,
    )


def as_plain_python(source, seed):
    plain = Plain()
    steps = {name: plain.step(each) for name, each in NAMES.items() if hasattr(each, "__wfcore_declared__")}
    names = NAMES | steps | {"flow": plain.flow, "catching": plain.catching}
    exec(SUBFLOW + source, names)
    try:
        return repr(names["sample"](*inputs_for(seed)))
    except Caught as error:
        return f"failed with {error.code}: {error.message}"
    except (ArithmeticError, LookupError, ValueError):
        return "an expression waits for review"


def workflow_of(source):
    text, file = f"@flow.subflow\n{SUBFLOW}\n@flow.workflow\n{without_marks(source)}", "<sample>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), names := dict(NAMES))
    return names["sample"]


def through_the_engine(engine, workflow, seed):
    run = engine.start(workflow(*inputs_for(seed)))
    while True:
        engine.advance("1h")
        try:
            return repr(engine.result(run))
        except InstanceFailed as error:
            return f"failed with {error.code}: {error.reason}"
        except NeedsReview as stop:
            [entry] = [each for each in map(engine.reviews.get, stop.entries) if not each.left_behind]
            if "too large: the limit is" in entry.error:
                return AT_A_LIMIT
            if "said no" not in entry.error:
                return "an expression waits for review" if entry.code == "expression" else entry.error
            business.world.calls.append("released")
            engine.reviews.release(entry.id, actor="user:1", checked=True, note="Looked")


def compare(seed):
    """How it ended. Each function runs with steps that succeed, and with steps that often fail."""
    source = function_for(seed)
    try:
        engine = SimulatedEngine(workflow := workflow_of(source))
    except ConfigurationError as error:
        return "refused", str(error)
    endings = []
    for failing in (0, 0.3):
        business.world = expected = business.World(seed, failing)
        ending = as_plain_python(source, seed)
        business.world = found = business.World(seed, failing)
        found_ending = through_the_engine(engine, workflow, seed)
        if found_ending == AT_A_LIMIT:  # Python has none, and goes on.
            del expected.calls[len(found.calls) :]
            ending = AT_A_LIMIT
        assert (found.calls, found_ending) == (expected.calls, ending), (
            f"seed {seed}:\n{without_marks(source)}"
        )
        endings.append("a result" if ending.startswith("(") else ending.partition(" with ")[0])
    return endings[-1], len(found.calls)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_calls_and_results_are_those_of_plain_python(first):
    endings = Counter(compare(seed)[0] for seed in range(first, first + 50))
    assert endings["a result"] > 25
    assert endings["refused"] < 3


def test_an_empty_code_that_is_only_known_at_run_time_is_the_name_of_the_class():
    source = "def sample(code: str) -> None:\n    raise flow.Fail('no', code)\n"
    engine = SimulatedEngine(workflow := workflow_of(source))
    endings = [through_the_engine(engine, lambda *_, code=code: workflow(code), 0) for code in ("", "own")]
    assert endings == ["failed with Fail: no", "failed with own: no"]


if __name__ == "__main__":
    endings, calls = Counter(), 0
    for number in range(*map(int, sys.argv[1:3])):
        try:
            kind, detail = compare(number)
        except Exception as mismatch:
            kind, detail = "DIFFERENT", f"{type(mismatch).__name__}: {mismatch}".splitlines()[0]
        endings[kind] += 1
        if isinstance(detail, str):
            print(number, kind, detail)
        else:
            calls += detail
    print(dict(endings), f"{calls} calls with failing steps")
    sys.exit(bool(endings["DIFFERENT"]))
