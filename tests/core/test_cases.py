"""The runnable examples of the language's rules."""

from pathlib import Path

import pytest

import wfcore
from wfcore.testing import run_scenario

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.toml"))


@pytest.mark.parametrize("reload", [False, True], ids=["plain", "reloaded"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(case, reload):
    definition = wfcore.parse(case.with_suffix(".xml").read_bytes()).unwrap()
    run = run_scenario(definition, case.read_bytes(), reload=reload).unwrap()
    assert run.passed, str(run)
