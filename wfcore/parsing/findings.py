"""The problems of one definition, with bounds that keep a file full of them quick to refuse."""

from collections.abc import Iterable

from wfcore.parsing.xml import Element, Unreadable
from wfcore.problems import Problem, Problems, did_you_mean, suggestion

_MOST_PROBLEMS = 10_000
_MOST_SUGGESTIONS = 200


class Findings:
    def __init__(self) -> None:
        self._problems: list[Problem] = []

    def add(self, element: Element, message: str, line_in_text: int | None = None) -> None:
        """Points at the element's tag, or at a line of its text, counted from 0."""
        line = element.line if line_in_text is None else element.text_line + line_in_text
        position = line, element.column if line == element.line else 1
        if len(self._problems) == _MOST_PROBLEMS:
            raise Unreadable(
                f"there are more than {_MOST_PROBLEMS:,} problems; the rest is not checked", *position
            )
        self._problems.append(Problem(message, *position))

    def suggestion(self, written: str, known: Iterable[str]) -> str | None:
        return suggestion(written, self._affordable(known))

    def hint(self, written: str, known: Iterable[str]) -> str:
        return did_you_mean(written, self._affordable(known))

    def in_order(self) -> Problems:
        return Problems(sorted(self._problems, key=lambda problem: (problem.line, problem.column)))

    def _affordable(self, known: Iterable[str]) -> Iterable[str]:
        return known if len(self._problems) < _MOST_SUGGESTIONS else ()
