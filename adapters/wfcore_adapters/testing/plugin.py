"""The pytest plugin. Every test run of a host loads it, so it imports the engine only for a test that asks."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wfcore_adapters.testing.engine import SimulatedEngine

_MADE = pytest.StashKey[list["SimulatedEngine"]]()


@pytest.fixture
def simulated_engine(request: pytest.FixtureRequest) -> Iterator[Callable[..., "SimulatedEngine"]]:
    """Makes a `SimulatedEngine` from the arguments of that class, and closes it after the test."""
    from wfcore_adapters.testing.engine import SimulatedEngine

    made = request.node.stash[_MADE] = []
    with ExitStack() as stack:

        def make(*args: Any, **options: Any) -> SimulatedEngine:
            made.append(engine := stack.enter_context(SimulatedEngine(*args, **options)))
            return engine

        yield make
    del request.node.stash[_MADE]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and call.excinfo:
        # An engine made without the fixture is found among the failed test's variables.
        variables = [value for entry in call.excinfo.traceback for value in entry.locals.values()]
        others = [value for value in variables if _is_made(value)]
        for engine in dict.fromkeys([*item.stash.get(_MADE, []), *others]):
            report.sections.append(("Simulated workflows", _report_of(engine)))
    return report


def _is_made(value: object) -> bool:
    """An engine whose `__init__` raised is among the variables too."""
    return hasattr(type(value), "is_simulated_engine") and hasattr(value, "now")


def _report_of(engine: "SimulatedEngine") -> str:
    try:
        return engine.report()
    except Exception as error:  # From a hook it would end the whole run, and hide the test's own failure.
        return f"The engine cannot be read: {error!r}"
