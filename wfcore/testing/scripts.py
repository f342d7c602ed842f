"""How the actions of a simulation turn out."""

from collections.abc import Callable
from typing import NamedTuple

from wfcore.effects import task_label
from wfcore.events import Failed, LossCode, Lost, Outcome, Postponed, Succeeded
from wfcore.values import Value
from wfcore.values.details import to_details
from wfcore.values.records import Named, as_mapping
from wfcore.values.times import Duration, Micros, as_timedelta, parse_duration


class Scripted(NamedTuple):
    """An outcome for the attempt with a given id, and how long that attempt takes."""

    outcome: Callable[[str], Outcome]
    after: Micros
    beats: bool = False
    details: Value = None

    def beating(self, details: object = None) -> "Scripted":
        """For a handler that sends heartbeats with these details for as long as it takes."""
        return self._replace(beats=True, details=to_details(details))


def succeeds(outputs: Named | None = None, *, message: str = "", after: Duration = 0) -> Scripted:
    """`<id>_status` among the outputs is a webhook's HTTP status, and is judged as a real one is."""
    return Scripted(lambda action: Succeeded(action, as_mapping(outputs), message), parse_duration(after))


def fails(
    message: str = "",
    *,
    code: str = "error",
    retry_after: Duration | None = None,
    unknown: bool = False,
    after: Duration = 0,
) -> Scripted:
    wait = None if retry_after is None else as_timedelta(retry_after)
    return Scripted(
        lambda action: Failed(action, message, code, retry_after=wait, unknown=unknown), parse_duration(after)
    )


def postponed(delay: Duration = 60, *, message: str = "", after: Duration = 0) -> Scripted:
    wait = as_timedelta(delay)
    return Scripted(lambda action: Postponed(action, message, wait), parse_duration(after))


def lost(code: LossCode = "reply_lost", *, message: str = "", after: Duration = 0) -> Scripted:
    return Scripted(lambda action: Lost(action, code, message), parse_duration(after))


_UNLISTED = (succeeds(),)


class Scripts:
    """Each item follows the most specific script for it, at a place of its own that lasts across rounds."""

    def __init__(self) -> None:
        self._scripts: dict[str, tuple[Scripted, ...]] = {}
        self._places: dict[tuple[str, tuple[int, ...]], int] = {}

    def set(self, label: str, outcomes: tuple[Scripted, ...]) -> None:
        self._scripts[label] = outcomes
        self._places = {key: place for key, place in self._places.items() if self._name(*key) != label}

    def take(self, task: str, item: tuple[int, ...]) -> tuple[Scripted, bool]:
        """The next outcome, and whether it is the last, which repeats."""
        script = self._scripts.get(self._name(task, item), _UNLISTED)
        place = self._places.get((task, item), 0)
        if place + 1 < len(script):
            self._places[task, item] = place + 1
        return script[place], place + 1 == len(script)

    def _name(self, task: str, item: tuple[int, ...]) -> str:
        while item and task_label(task, item) not in self._scripts:
            item = item[:-1]
        return task_label(task, item)
