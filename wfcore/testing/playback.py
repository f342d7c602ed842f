"""Running a scenario against a workflow."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from attrs import frozen
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from wfcore.definition import Definition
from wfcore.interpreter.start import start
from wfcore.problems import Problem, Problems, Refused
from wfcore.python.declarations import Workflow
from wfcore.testing import labels
from wfcore.testing.host import definition_of
from wfcore.testing.polling import Endless
from wfcore.testing.report import Report, explain
from wfcore.testing.scenario import ON_HUMAN_TASKS, Scenario, parse_scenario
from wfcore.testing.simulation import Simulation


@frozen
class ScenarioRun:
    """As text: the timeline, then the refused events and the differences from `expect`, if there are any."""

    report: Report
    differences: tuple[str, ...]
    simulation: Simulation

    @property
    def passed(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        return explain(self.differences, self.simulation.timeline(), self.simulation.refused)


def run_scenario(
    definition: Definition | Workflow[..., Any], scenario: Scenario | bytes | str, *, reload: bool = False
) -> Result[ScenarioRun, Problems]:
    """Fails for a scenario that is wrong, does not fit the workflow or never ends; not where `expect` differs."""
    definition = definition_of(definition)
    if not isinstance(scenario, Scenario):
        return parse_scenario(scenario).bind(lambda parsed: run_scenario(definition, parsed, reload=reload))
    if misfits := Problems(map(Problem, _misfits(definition, scenario))):
        return Failure(misfits)
    simulation = Simulation(
        definition, scenario.context, start=scenario.start, timer=scenario.timer, reload=reload
    )
    try:
        _play(simulation, scenario)
    except Endless as endless:
        return Failure(Problems([Problem(f"the scenario never ends: {endless}")]))
    return Success(
        ScenarioRun(simulation.report(), tuple(simulation.differences(scenario.expect)), simulation)
    )


def _misfits(definition: Definition, scenario: Scenario) -> Iterator[str]:
    started = start(definition, "", scenario.context, timer=scenario.timer)
    if not is_successful(started):
        yield from map(str, started.failure())
    checks = [("outcomes", labels.scriptable(definition, label)) for label in scenario.outcomes]
    for number, event in enumerate(scenario.events, 1):
        check = labels.completable if event.kind in ON_HUMAN_TASKS else labels.task_named
        if event.kind not in ("signal", "publish", "cancel"):
            checks.append((f"event {number}", check(definition, event.subject)))
    yield from (f"{place}: {check.failure()}" for place, check in checks if not is_successful(check))


def _play(simulation: Simulation, scenario: Scenario) -> None:
    for label, outcomes in scenario.outcomes.items():
        simulation.script(label, *outcomes)
    for event in sorted(scenario.events, key=lambda event: event.at):
        if scenario.until is None or event.at <= scenario.until:
            subject = [] if event.kind == "cancel" else [event.subject]
            with suppress(Refused):  # The simulation counts it.
                getattr(simulation.at(event.at), event.kind)(*subject, **event.options)
    if scenario.until is None:
        simulation.run()
    else:
        simulation.at(scenario.until).advance(0)
