"""What is wrong with a definition, an input or a stored state."""

from collections.abc import Iterable
from itertools import islice

from attrs import frozen

# Comparing spellings is slow, so a huge input gets its errors without suggestions.
_MOST_CANDIDATES = 200


@frozen
class Problem:
    """`line` and `column` count from 1, and are None where there is no file to point into."""

    message: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return self.message if self.line is None else f"{self.line}:{self.column}: {self.message}"


class Problems(tuple[Problem, ...]):
    """Every problem found. As text, one to a line."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))


def suggestion(written: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    candidates = {name.lower(): name for name in sorted(islice(known, _MOST_CANDIDATES + 1))}
    if len(candidates) > _MOST_CANDIDATES:
        return None
    close = get_close_matches(written[:100].lower(), candidates, n=1)
    return candidates[close[0]] if close else None


def did_you_mean(written: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    meant = suggestion(written, known)
    return f"; did you mean {meant!r}?" if meant else ""
