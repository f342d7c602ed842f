"""Tests for workflows on a simulated clock: `Simulation` from Python, scenarios from a file's content."""

from wfcore.testing.playback import ScenarioRun, run_scenario
from wfcore.testing.report import Report
from wfcore.testing.scripts import fails, lost, postponed, succeeds
from wfcore.testing.simulation import Endless, Refused, Simulation

__all__ = [
    "Endless",
    "Refused",
    "Report",
    "ScenarioRun",
    "Simulation",
    "fails",
    "lost",
    "postponed",
    "run_scenario",
    "succeeds",
]
