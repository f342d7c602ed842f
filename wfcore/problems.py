"""What is wrong with a definition, an input, a stored state or a command, and the wording that such messages share."""

from collections.abc import Callable, Iterable
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest
from itertools import islice
from typing import NamedTuple, TypeVar

from attrs import frozen
from returns.result import Failure, Result

T = TypeVar("T")
E = TypeVar("E")

# Comparing spellings is slow, so a huge input gets its errors without suggestions.
_MOST_CANDIDATES = 200
_LONGEST_COMPARED = 60
_LONGEST_QUOTED = 80


@frozen
class Problem:
    """`line` and `column` count from 1, and are None where there is no file to point into."""

    message: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return self.message if self.line is None else f"{self.line}:{self.column}: {self.message}"

    def at(self, file: str | None) -> str:
        """As editors read it: `file:line:column: message`."""
        return str(self) if file is None else f"{file}:{'' if self.line else ' '}{self}"


class Position(NamedTuple):
    """Of an element's tag. For its text, `text_line` is where that begins."""

    line: int = 1
    column: int = 1
    text_line: int = 0

    def problem(self, message: str, line_in_text: int = 0) -> Problem:
        line = self.text_line + line_in_text if self.text_line else self.line
        return Problem(message, line, self.column if line == self.line else 1)


NOWHERE = Position()


class Problems(tuple[Problem, ...]):
    """Every problem found. As text, one to a line."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))


class WfcoreError(Exception):
    """The base of what the engine and the simulators raise. Its text names the cause, and is fit to show to a user."""


class Refused(WfcoreError):
    """The command does not fit the present state. Nothing was changed."""


def unwrapped(result: Result[T, E], error: Callable[[E], Exception]) -> T:
    """For where a layer that gives results meets one that raises."""
    if isinstance(result, Failure):
        raise error(result.failure())
    return result.unwrap()


def quoted(value: object) -> str:
    """A value for a message: whole or not at all, since a sensitive one that is cut off cannot be masked."""
    if isinstance(value, str) and len(value) > _LONGEST_QUOTED:
        return f"a text of {len(value):,} characters"
    shown = repr(value)
    return shown if isinstance(value, str) or len(shown) <= _LONGEST_QUOTED else "a value too long to show"


def suggestion(written: str, known: Iterable[str]) -> str | None:
    candidates = {name.lower(): name for name in sorted(islice(known, _MOST_CANDIDATES + 1))}
    if len(candidates) > _MOST_CANDIDATES or len(written) > _LONGEST_COMPARED:
        return None
    written = written.lower()
    matcher = SequenceMatcher(b=written)

    def shared_letters(name: str) -> float:
        matcher.set_seq1(name[: 2 * _LONGEST_COMPARED])
        return matcher.quick_ratio()

    # The full comparison is cubic at worst, so only a few names get it.
    close = get_close_matches(written, nlargest(8, candidates, shared_letters), n=1, cutoff=0.65)
    if not close and len(written) >= 3:  # It may be cut short, as `int` is.
        close = [name for name in candidates if name.startswith(written)]
    return candidates[close[0]] if close else None


def did_you_mean(written: str, known: Iterable[str]) -> str:
    """A clause to append to a message, or nothing."""
    meant = suggestion(written, known)
    return f"; did you mean {str(meant)!r}?" if meant else ""


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
