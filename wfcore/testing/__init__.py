"""Tests for workflows on a simulated clock: `Simulation` from Python, scenarios from a file's content."""

from wfcore.problems import Refused
from wfcore.testing.answers import answer, replied
from wfcore.testing.host import START
from wfcore.testing.labels import task_named
from wfcore.testing.playback import ScenarioRun, run_scenario
from wfcore.testing.polling import Endless
from wfcore.testing.report import Report
from wfcore.testing.scripts import Scripted, Scripts, fails, lost, postponed, succeeds
from wfcore.testing.simulation import Simulation

__all__ = [
    "START", "Endless", "Refused", "Report", "ScenarioRun", "Scripted", "Scripts", "Simulation", "answer",
    "fails", "lost", "postponed", "replied", "run_scenario", "succeeds", "task_named",
]  # fmt: skip
