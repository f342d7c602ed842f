"""The content of a scenario file."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any, NamedTuple

from attrs import Factory, frozen
from returns.result import Failure, Result, Success

from wfcore.events import LossCode
from wfcore.problems import Problem, Problems
from wfcore.testing import scripts
from wfcore.testing.host import START
from wfcore.testing.report import read_expectations, time_since
from wfcore.testing.tables import Data, NamedData, read_table, structure
from wfcore.values import Variables, to_value
from wfcore.values.details import to_details
from wfcore.values.json_text import exact_number
from wfcore.values.keys import key_text
from wfcore.values.times import parse_time, to_timedelta

# A run may last centuries, and must stay within the years that a datetime holds.
_START_YEARS = range(1970, 9000)


class ScenarioEvent(NamedTuple):
    """`kind` names the method of `Simulation` that takes `subject` and `options`."""

    at: timedelta
    kind: str
    subject: str
    options: Mapping[str, Any]


@frozen(kw_only=True)
class Scenario:
    start: datetime = START
    until: timedelta | None = None
    timer: bool = False
    context: Variables = Factory(dict)
    outcomes: Mapping[str, tuple[scripts.Scripted, ...]] = Factory(dict)
    events: tuple[ScenarioEvent, ...] = ()
    expect: Mapping[str, Any] = Factory(dict)


def _start(written: object) -> datetime:
    start = parse_time(written.isoformat() if isinstance(written, datetime) else written)
    if start.year not in _START_YEARS:
        raise ValueError(f"must lie in the years {_START_YEARS[0]} to {_START_YEARS[-1]}")
    return start


def _true(written: object) -> str:
    if written is not True:
        raise ValueError("must be true")
    return ""


def _code(written: object) -> str:
    """An HTTP status is easily left unquoted."""
    return str(written if type(written) is int else structure(written, str))


def _tables(written: object) -> list[Any]:
    return written if isinstance(written, list) else [structure(written, Mapping[str, Any])]


_Code = Annotated[str, _code]
_Key = Annotated[str, lambda written: key_text(to_value(written, "key"))]
_TOP: Mapping[str, Any] = {
    "start": Annotated[datetime, _start],
    "timer": bool,
    "context": NamedData,
    "outcomes": Mapping[str, Any],
    "events": Annotated[list[Any], _tables],
    "expect": Mapping[str, Any],
}

# By the key that says which kind a table is: the keys that such a table may have, and their types.
_Kinds = Mapping[str, Mapping[str, Any]]
_OUTCOMES: _Kinds = {
    "error": {"error": str, "code": _Code, "retry_after": timedelta, "unknown": bool},
    "postpone": {"postpone": timedelta, "message": str},
    "lost": {"lost": LossCode, "message": str},
    "outputs": {"outputs": NamedData, "message": str},
}
_ANY_OUTCOME: Mapping[str, Any] = {"after": timedelta, "heartbeat": Annotated[object, to_details]}
_SCRIPTED: Mapping[str, Any] = {
    "error": scripts.fails,
    "postpone": scripts.postponed,
    "lost": scripts.lost,
    "outputs": scripts.succeeds,
}
_EVENTS: _Kinds = {
    "signal": {"signal": str, "payload": Data, "id": _Code},
    "publish": {"publish": str, "key": _Key, "payload": Data, "id": _Code, "keep": timedelta},
    "complete": {"complete": str, "outcome": str, "data": NamedData},
    "claim": {"claim": str},
    "give_back": {"give_back": str, "note": str},
    "delegate": {"delegate": str, "to": str, "note": str},
    "cancel": {"cancel": Annotated[str, _true], "reason": str},
    "release": {"release": str, "set": NamedData, "checked": bool, "note": str},
    "confirm": {"confirm": str, "outputs": NamedData, "note": str},
    "discard": {"discard": str, "reason": str},
}
ON_HUMAN_TASKS = {"complete": (), "claim": ("actor",), "give_back": ("actor",), "delegate": ("actor", "to")}
"""Each with the keys that it needs."""


def parse_scenario(source: bytes | str) -> Result[Scenario, Problems]:
    """A scenario from a file's content, which is TOML in UTF-8, or every problem in it."""
    try:
        content = source.removeprefix("\ufeff") if isinstance(source, str) else source.decode("utf-8-sig")
        written = tomllib.loads(content, parse_float=exact_number)
    except (ValueError, RecursionError) as error:
        return Failure(Problems([_unreadable(error)]))
    problems: list[str] = []
    start = START
    with suppress(ValueError):  # It is reported with the other keys.
        start = _start(written.get("start", START))
    time = Annotated[timedelta, lambda duration: to_timedelta(time_since(start, duration))]
    read = read_table(written, {**_TOP, "until": time}, "", problems)
    read["outcomes"] = {
        label: _script(script, f"outcomes.{label}", problems)
        for label, script in read.get("outcomes", {}).items()
    }
    events = [
        _event(event, time, f"event {number}: ", problems)
        for number, event in enumerate(read.get("events", ()), 1)
    ]
    read["events"] = tuple(event for event in events if event)
    read["expect"], wrong = read_expectations(read.get("expect", {}), start)
    if problems or wrong:
        return Failure(Problems(map(Problem, problems + wrong)))
    return Success(Scenario(**read))


def _unreadable(error: Exception) -> Problem:
    if isinstance(error, UnicodeDecodeError):
        before = error.object[: error.start]
        return Problem(
            'this is not UTF-8 text; save the file as UTF-8, not as UTF-16 ("Unicode") or ANSI',
            before.count(b"\n") + 1,
            len(before.rpartition(b"\n")[2].decode()) + 1,
        )
    if isinstance(error, RecursionError):
        return Problem("not valid TOML: it is nested too deeply")
    if found := re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error)):
        return Problem(f"not valid TOML: {found[1]}", int(found[2]), int(found[3]))
    return Problem(f"not valid TOML: {error}")


def _script(written: object, place: str, problems: list[str]) -> tuple[scripts.Scripted, ...]:
    if written == []:
        problems.append(f"{place}: needs at least one outcome; {{}} is a success")
    script = []
    for number, outcome in enumerate(written if isinstance(written, list) else [written], 1):
        if isinstance(outcome, dict) and not outcome.keys() & _OUTCOMES.keys():
            outcome = {"outputs": {}, **outcome}
        kind, read = _one_kind(outcome, _OUTCOMES, _ANY_OUTCOME, f"{place}, outcome {number}: ", problems)
        if kind:
            details = read.pop("heartbeat", False)
            scripted = _SCRIPTED[kind](read.pop(kind), **read)
            script.append(
                scripted if details is False else scripted.beating(None if details is True else details)
            )
    return tuple(script)


def _event(written: object, time: object, place: str, problems: list[str]) -> ScenarioEvent | None:
    kind, read = _one_kind(written, _EVENTS, {"at": time, "actor": str}, place, problems)
    if isinstance(written, dict) and "at" not in written:
        problems.append(f"{place}needs at, its time in seconds from the start")
    problems += [
        f"{place}{kind} needs {key}" for key in ON_HUMAN_TASKS.get(kind or "", ()) if key not in read
    ]
    if kind == "publish" and "key" not in read:
        problems.append(f"{place}publish needs a key")
    return ScenarioEvent(read.pop("at"), kind, read.pop(kind), read) if kind and "at" in read else None


def _one_kind(
    written: object, kinds: _Kinds, common: Mapping[str, Any], place: str, problems: list[str]
) -> tuple[str | None, dict[str, Any]]:
    """The table's kind and what its keys mean; no kind if anything is wrong."""
    known = len(problems)
    types = {key: kind for keys in (*kinds.values(), common) for key, kind in keys.items()}
    read = read_table(written, types, place, problems)
    if not isinstance(written, dict):
        return None, {}
    named = [kind for kind in kinds if kind in written]
    if len(named) != 1:
        problems.append(f"{place}needs exactly one of {', '.join(named or kinds)}")
        return None, {}
    for key in read:
        if key not in kinds[named[0]] and key not in common:
            owners = " or ".join(kind for kind in kinds if key in kinds[kind])
            problems.append(f"{place}{key} goes only with {owners}")
    return named[0] if len(problems) == known else None, read
