"""The plugin as a host gets it: in a pytest of its own, found through the entry point."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import wfcore_adapters.testing

pytest_plugins = ["pytester"]

FLOW = """
FLOW = '<task type="call" id="charge" handler="charge"/>'

def charge():
    return {}["card"]
"""


@pytest.mark.parametrize(
    "engine", ["simulated_engine(FLOW, {'charge': charge})", "SimulatedEngine(FLOW, {'charge': charge})"]
)
def test_only_a_failing_test_prints_timelines_and_tracebacks(pytester, engine):
    pytester.makepyfile(f"""{FLOW}
import pytest
from wfcore_adapters.testing import SimulatedEngine

@pytest.mark.parametrize("status", ["completed", "active_with_errors"])
def test_order(simulated_engine, status):
    engine = {engine}
    order = engine.start("charge", ref="order:" + status)
    engine.advance("1h")
    assert engine.instance(order).status == status
""")
    result = pytester.runpytest_subprocess("-rA", "-p", "no:logging")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "*- Simulated workflows -*",
            "charge order:completed: active_with_errors (charge error)",
            "+0s * charge * failed * 'card' (code KeyError)",
            "The handler of charge raised:",
            '*return {}[[]"card"]',
            "KeyError: 'card'",
        ]
    )
    assert result.stdout.str().count("Simulated workflows") == 1


def test_an_engine_that_cannot_be_made_hides_no_failure(pytester):
    pytester.makepyfile("def test_wrong_file(simulated_engine): simulated_engine('missing.xml')")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*ConfigurationError: missing.xml: No such file*"])


def test_a_failure_with_a_variable_that_cannot_be_looked_at_ends_no_run(pytester):
    pytester.makepyfile("""
from wfcore_adapters.testing import SimulatedEngine

class Unbound(type):
    def __getattr__(cls, name):
        raise RuntimeError("working outside of a request")

def test_fails():
    proxy = Unbound("Proxy", (), {})()
    raise ValueError

def test_next():
    pass
""")
    pytester.runpytest_subprocess("-W", "error").assert_outcomes(passed=1, failed=1)


def test_it_needs_nothing_that_pytest_6_and_its_pluggy_lack(monkeypatch):
    def hookimpl(*, hookwrapper=False, optionalhook=False, tryfirst=False, trylast=False):
        return lambda function: function

    monkeypatch.setitem(sys.modules, "pytest", SimpleNamespace(fixture=pytest.fixture, hookimpl=hookimpl))
    plugin = runpy.run_path(str(Path(wfcore_adapters.testing.__file__).with_name("plugin.py")))
    assert "simulated_engine" in plugin


def test_unrelated_tests_do_not_load_the_engine(pytester):
    pytester.makepyfile("""
import sys

def test_unrelated():
    assert {name for name in sys.modules if name.startswith("wfcore")} == {
        "wfcore_adapters", "wfcore_adapters.testing", "wfcore_adapters.testing.plugin"
    }
""")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize("package", [wfcore_adapters, wfcore_adapters.testing])
def test_every_name_that_is_loaded_late_is_there(package):
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__
    assert not hasattr(package, "Engin")
