"""A workflow's `<timer>`."""

import re
from collections.abc import Iterator
from typing import cast
from zoneinfo import ZoneInfo

from wfcore.parsing.reader import Reader
from wfcore.parsing.xml import Element
from wfcore.scheduling import SCHEDULED_AT, Timer
from wfcore.scheduling.timers import CatchUp, clock_readings, cron_fields
from wfcore.values.fields import Field
from wfcore.values.times import ANY_TIME, MINUTE

# Each field's name in cronsim, and the step that comes round to the same value. Months differ in length.
_CYCLES = (("minutes", 60), ("hours", 24), ("days", None), ("months", 12), ("weekdays", 7))
# Files that lie among the zones of some systems, but follow the machine's settings or count leap seconds.
_NO_PLACE = re.compile(r"localtime|posixrules|factory|(?:posix|right)/.*", re.IGNORECASE)
_FORMS = "a field holds *, values that exist and rising ranges, as in 22-23,0-2 or FRI-SAT,SUN, with steps as in */5"


def read_timer(workflow: Element, inputs: tuple[Field, ...], reader: Reader) -> Timer | None:
    element = workflow.one("timer")
    if element is None:
        return None
    for declared in inputs:
        if declared.required:
            reader.problem(
                element, f"a timer gives no inputs, so the input {declared.name:.80} needs a default"
            )
    retry_after = reader.duration(element, "retry_after")
    timer = Timer(
        cron=reader.value(element, "cron", _cron),
        zone=reader.value(element, "zone", _zone) or "UTC",
        retries=reader.integer(element, "retries", 0),
        retry_after=MINUTE if retry_after is None else retry_after,
        timeout=reader.duration(element, "timeout", positive=True),
        catch_up=cast(CatchUp, element.get("catch_up", "once").strip()),
        repeats_unknown="unknown" in element.attributes,
    )
    for surprise in _surprises(cron_fields(timer.cron)) if timer.cron else ():
        reader.problem_unless_stored(element, f"cron: {surprise}")
    if _NO_PLACE.fullmatch(timer.zone):
        reader.problem_unless_stored(
            element, f"zone: {timer.zone!r:.80} depends on the machine; name a place, such as Europe/Berlin"
        )
    return timer


def has_scheduled_at(workflow: Element) -> bool:
    """Not if it makes a variable of that name."""
    if workflow.one("timer") is None:
        return False
    pending = [workflow]
    while pending:
        element = pending.pop()
        pending += (child for child in element.children if child.tag != "subflow")
        made = element.get("name" if element.tag in ("input", "var") else "into")
        if made == SCHEDULED_AT:
            return False
    return True


def _surprises(fields: list[str]) -> Iterator[str]:
    """Where cron would do something else than the schedule seems to say."""
    for position, (name, cycle) in enumerate(_CYCLES):
        for term in dict.fromkeys(fields[position].split(",")):
            if "/" not in term or int(term.partition("/")[2]) == cycle:
                continue
            alone = [term if other == position else "*" for other in range(5)]
            if len(getattr(clock_readings(alone, ANY_TIME), name)) == 1:
                yield (
                    f"the step in {term!r:.80} goes past the end of its {name}, so only the first value would count; "
                    "list the values, or step in the next field, as in '0 */2 * * *' for every 120 minutes"
                )
                break
    if not fields[2].startswith("*") and not fields[4].startswith("*"):
        yield (
            "with a day of the month and a day of the week, it would run on either; make one of them *, "
            "and write MON#1 for a month's first Monday or 5L for its last Friday"
        )


def _cron(text: str) -> str:
    try:
        if Timer(text).next_time(ANY_TIME) is None:
            raise ValueError("it never fires")
    except ValueError as error:
        hint = f"; {_FORMS}" if str(error).startswith("bad") else ""
        raise ValueError(f"{text!r:.80} is not a schedule: {error}{hint}") from None
    return text


def _zone(text: str) -> str:
    # The name is looked up as a file's path, so a wrong one fails in many ways.
    try:
        return ZoneInfo(text).key
    except (LookupError, ValueError, OSError, ImportError, TypeError):
        raise ValueError(f"{text!r:.80} is not a time zone such as Europe/Berlin") from None
