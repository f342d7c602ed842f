"""Where a simulation stands, and how that differs from what was expected."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from attrs import asdict, frozen

from wfcore.json_text import to_json
from wfcore.masking import Masker, shorten
from wfcore.problems import did_you_mean
from wfcore.review import EntryStatus
from wfcore.status import Status, TaskStatus
from wfcore.testing import tables
from wfcore.timeline import printable
from wfcore.times import SECOND, Micros, parse_duration
from wfcore.values import Value, Variables


@frozen(kw_only=True)
class Report:
    """Times are seconds from the start."""

    status: str
    result: Value
    context: Variables
    calls: list[str]
    ended_at: float | None
    resume_at: float | None
    tasks: dict[str, str]
    reviews: list[str]
    errors: int
    refused: int

    def as_dict(self) -> Variables:
        """What `simulate --json` prints."""
        return asdict(self, recurse=False)


def seconds(length: Micros) -> float:
    return length / SECOND if length % SECOND else length // SECOND


def _time(written: object) -> float | None:
    return None if written is None else seconds(parse_duration(written))


def _pair(written: object, example: str) -> list[str]:
    words: list[str] = tables.text(written).split()
    if len(words) != 2:
        raise ValueError(f'{written!r:.80} is not of the form "{example}"')
    return words


def _call(written: object) -> str:
    time, task = _pair(written, "60 book")
    return f"{_time(time)} {task}"


def _review(written: object) -> str:
    task, status = _pair(written, "book new")
    return f"{task} {tables.one_of(*EntryStatus)(status)}"


def _tasks(written: object) -> dict[str, str]:
    return {label: tables.one_of(*TaskStatus)(status) for label, status in tables.table(written).items()}


_EXPECTATIONS: Mapping[str, tables.Reader] = {
    "status": tables.one_of(*Status),
    "result": tables.value,
    "context": tables.variables,
    "absent": tables.list_of(tables.text),
    "calls": tables.list_of(_call),
    "ended_at": _time,
    "resume_at": _time,
    "tasks": _tasks,
    "reviews": tables.list_of(_review),
    "errors": tables.count,
    "refused": tables.count,
}


def read_expectations(written: object) -> tuple[dict[str, Any], list[str]]:
    """The expectations in the report's own terms, and what is wrong with them."""
    problems: list[str] = []
    return tables.read_table(written, _EXPECTATIONS, "expect: ", problems), problems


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
    if type(one) is not type(other):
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
