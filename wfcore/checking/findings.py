"""What a walk through a workflow finds, and how much each thing counts."""

from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

from wfcore.checking.needs import Need, misfit
from wfcore.checking.types import Type
from wfcore.problems import NOWHERE, Position, Problem, did_you_mean

# Comparing spellings loosely is slow, so a file full of mistakes gets the later ones without.
_MOST_SUGGESTIONS = 200


class Weight(Enum):
    MISTAKE = "mistake"  # It must fail, or cannot be meant.
    DOUBT = "doubt"  # It may fail. In a strict workflow that is a problem too.
    REMARK = "remark"  # It does no harm by itself.


class Finding(NamedTuple):
    weight: Weight
    problem: Problem
    task: str


class Absence(NamedTuple):
    """A read of a variable that may not be there. What that means is known only once all names are."""

    name: str
    at: Problem
    task: str
    certain: bool
    """No path gives it."""
    covered: bool
    """By `default` or `is defined`."""
    from_handler: bool
    """A handler whose outputs are not known may have given it."""
    from_start: bool
    """It may be a start value that no input declares."""


class Advice(NamedTuple):
    """What to do about a finding, in the language that the author writes."""

    missing: str
    null: str
    null_in_text: str
    mixed: str


XML_ADVICE = Advice(
    missing="cover it with | default(…) or is defined",
    null="test for null first, or replace it with | default(…, true)",
    null_in_text="replace it with | default('', true), or leave it out with {% if %}",
    mixed="join text with ~, or convert it with | int or | decimal",
)
PYTHON_ADVICE = Advice(
    missing="assign it on every path, or test for it first",
    null="test it with `is None` first",
    null_in_text="test it with `is None` first, or write `… or ''`",
    mixed="use an f-string, or convert it with int() or Decimal()",
)


class Finds:
    def __init__(self, advice: Advice = XML_ADVICE) -> None:
        self.advice = advice
        self.found: list[Finding | Absence] = []
        self.task = ""
        self.given: dict[str, Position] = {}
        """Every name that is given anywhere, with its first place."""
        self.read: set[str] = set()
        self._suggestions = 0

    def add(self, weight: Weight, message: str, at: Position = NOWHERE, line_in_text: int = 0) -> None:
        self.found.append(Finding(weight, at.problem(message, line_in_text), self.task))

    def hint(self, written: str, known: Collection[str]) -> str:
        self._suggestions += 1
        return did_you_mean(written, known) if self._suggestions <= _MOST_SUGGESTIONS else ""


class Site(NamedTuple):
    """One place that uses a value."""

    findings: Finds
    at: Position
    line_in_text: int = 0

    def report(self, weight: Weight, message: str) -> None:
        self.findings.add(weight, message, self.at, self.line_in_text)

    def fault(self, message: str, *, certain: bool) -> None:
        self.report(Weight.MISTAKE if certain else Weight.DOUBT, message)

    def fit(self, given: Type, need: Need, subject: str, taker: str) -> None:
        if found := misfit(given, need):
            does = "does not" if found.certain else "may not"
            self.fault(f"{subject}{found.path} {does} fit {taker}: {found.cause}", certain=found.certain)
