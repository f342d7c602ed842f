"""Where a simulation stands, and how that differs from what was expected."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from functools import partial
from typing import Annotated, Any, TypedDict

from attrs import asdict, frozen

from wfcore.hosting import printable
from wfcore.problems import did_you_mean
from wfcore.review import EntryStatusName
from wfcore.state import Status, StatusName, TaskStatus, TaskStatusName
from wfcore.testing.tables import Data, NamedData, read_table, structure
from wfcore.values import Value, Variables
from wfcore.values.calendars import end_of
from wfcore.values.json_text import to_json
from wfcore.values.masking import Masker, shorten
from wfcore.values.times import SECOND, Duration, Micros, parse_duration, to_micros


@frozen(kw_only=True)
class Report:
    """Times are seconds from the start."""

    status: Status
    result: Value
    context: Variables
    calls: list[str]
    ended_at: float | None
    resume_at: float | None
    tasks: dict[str, TaskStatus]
    reviews: list[str]
    errors: int
    refused: int

    def as_dict(self) -> Variables:
        """What `simulate --json` prints."""
        return asdict(self, recurse=False)


def seconds(length: Micros) -> float:
    return length / SECOND if length % SECOND else length // SECOND


def time_since(start: datetime, written: object) -> Micros:
    """How long a duration is that begins at `start`."""
    return end_of(written, to_micros(start)) - to_micros(start)


def _time(start: datetime, written: object) -> float | None:
    return None if written is None else seconds(time_since(start, written))


def _pair(written: object, example: str) -> list[str]:
    words: list[str] = structure(written, str).split()
    if len(words) != 2:
        raise ValueError(f'{written!r:.80} is not of the form "{example}"')
    return words


def _call(written: object) -> str:
    time, task = _pair(written, "60 book")
    return f"{seconds(parse_duration(time))} {task}"


def _review(written: object) -> str:
    task, status = _pair(written, "book new")
    return f"{task} {structure(status, EntryStatusName)}"


class Expected(TypedDict, total=False):
    """The keys of a `Report` that a test compares. `context` names only some variables."""

    status: Annotated[Status | StatusName, lambda written: structure(written, StatusName)]
    result: Data
    context: NamedData
    absent: Sequence[str]
    calls: Sequence[Annotated[str, _call]]
    ended_at: Duration | None
    resume_at: Duration | None
    tasks: Mapping[
        str, Annotated[TaskStatus | TaskStatusName, lambda written: structure(written, TaskStatusName)]
    ]
    reviews: Sequence[Annotated[str, _review]]
    errors: int
    refused: int


def read_expectations(written: object, start: datetime) -> tuple[dict[str, Any], list[str]]:
    """The expectations in the report's own terms, and what is wrong with them."""
    problems: list[str] = []
    times = dict.fromkeys(("ended_at", "resume_at"), Annotated[float, partial(_time, start)])
    return read_table(written, Expected.__annotations__ | times, "expect: ", problems), problems


def differences(report: Report, expected: Mapping[str, Any], hide: Masker) -> list[str]:
    """One line for each departure from what `read_expectations` gave."""

    def show(value: Value) -> str:
        return shorten(to_json(hide.value(value, urls=False)))

    def compare(key: str, wanted: Any) -> Iterator[str]:
        context = report.context
        if key == "absent":
            present = (name for name in wanted if name in context)
            yield from (f"context.{name}: expected it absent, got {show(context[name])}" for name in present)
        elif key == "context":
            for name, value in wanted.items():
                if name not in context:
                    yield f"context.{name}: expected {show(value)}, but it is absent{did_you_mean(name, context)}"
                elif not _same(value, context[name]):
                    yield f"context.{name}: expected {show(value)}, got {show(context[name])}"
        elif key == "calls":
            # Each call names its time, so this leaves only the order within an instant uncompared.
            if missing := Counter(wanted) - Counter(report.calls):
                yield f"calls: expected but not made: {show(list(missing.elements()))}"
            if extra := Counter(report.calls) - Counter(wanted):
                yield f"calls: made but not expected: {show(list(extra.elements()))}"
        elif not _same(wanted, getattr(report, key)):
            yield f"{key}: expected {show(wanted)}, got {show(getattr(report, key))}"

    return [printable(line) for key, wanted in expected.items() for line in compare(key, wanted)]


def _same(one: Value, other: Value) -> bool:
    """Equal as JSON: 1 is 1.0 but not true, and a float means its digits."""
    if {type(one), type(other)} <= {int, float, Decimal}:
        return Decimal(str(one)) == Decimal(str(other))
    if type(one) is not type(other) and not isinstance(other, StrEnum):
        return False
    if type(one) is dict:
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if type(one) is list:
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)


def explain(found: Sequence[str], timeline: str, refused: Sequence[str]) -> str:
    """The timeline, then what was refused and what differs, since the end is what stays on a screen."""
    sections = {
        "Timeline": timeline.splitlines(),
        "Refused": list(map(printable, refused)),
        "Not as expected": found,
    }
    return "\n\n".join("\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines)
