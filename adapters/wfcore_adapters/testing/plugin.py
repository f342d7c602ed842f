"""The pytest plugin. Every test run of a host loads it, so it imports the engine only for a test that asks.

For the same reason it uses nothing that pytest 6.2 or pluggy 0.13 lacks, such as the stash or `wrapper=True`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from wfcore_adapters.testing.engine import SimulatedEngine

_made: dict[pytest.Item, list[SimulatedEngine]] = {}


@pytest.fixture
def simulated_engine(request: pytest.FixtureRequest) -> Iterator[Callable[..., SimulatedEngine]]:
    """Makes a `SimulatedEngine` from the arguments of that class, and closes it after the test."""
    from wfcore_adapters.testing.engine import SimulatedEngine

    made = _made[request.node] = []
    with ExitStack() as stack:
        stack.callback(_made.pop, request.node)

        def make(*args: Any, **options: Any) -> SimulatedEngine:
            made.append(engine := stack.enter_context(SimulatedEngine(*args, **options)))
            return engine

        yield make


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    outcome = yield
    kind = getattr(sys.modules.get("wfcore_adapters.testing.engine"), "SimulatedEngine", None)
    if kind and call.excinfo and not outcome.excinfo and (report := outcome.get_result()).failed:
        # An engine made without the fixture is found among the failed test's variables. So is one whose
        # `__init__` raised. Only types are asked, since a proxy or a mock may raise at any look.
        variables = [value for entry in call.excinfo.traceback for value in entry.locals.values()]
        others = [value for value in variables if issubclass(type(value), kind) and hasattr(value, "now")]
        for engine in dict.fromkeys([*_made.get(item, []), *others]):
            report.sections.append(("Simulated workflows", _report_of(engine)))


def _report_of(engine: SimulatedEngine) -> str:
    try:
        return engine.report()
    except Exception as error:  # From a hook it would end the whole run, and hide the test's own failure.
        return f"The engine cannot be read: {error!r}"
