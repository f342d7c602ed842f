"""Deadlines as users write them: a duration, a time with its offset, or a date with a zone."""

import re
from datetime import UTC, tzinfo
from functools import partial
from typing import Literal, TypeAlias

from wfcore.checking.flow import Flow
from wfcore.checking.needs import DURATION, only
from wfcore.checking.types import NUMBERS, TEXTS
from wfcore.expressions import Expression, ExpressionError, Template
from wfcore.interpreter import outputs
from wfcore.interpreter.run import Run
from wfcore.parsing import Element, Reader
from wfcore.problems import quoted
from wfcore.state import Frame
from wfcore.values.calendars import OUT_OF_RANGE, date_in, end_of, midnight, parse_zone
from wfcore.values.times import Micros, parse_time, to_micros

Takes: TypeAlias = Literal["duration", "time", "either"]
DEADLINES: dict[str, Takes] = {"for": "duration", "until": "time", "timeout": "either"}

_BEGINS_LIKE_A_TIME = re.compile(r"\s*[0-9]{4}(?:-|[0-9]{4}T|W[0-9])")


def deadline_of(written: object, now: Micros, zone: tzinfo | None = None, takes: Takes = "either") -> Micros:
    """Never before `now`. Raises `ValueError` with the cause."""
    is_time = isinstance(written, str) and _BEGINS_LIKE_A_TIME.match(written)
    if takes == "duration" or (takes == "either" and not is_time):
        return end_of(written, now, zone or UTC)
    if (day := date_in(written)) is None:
        return max(to_micros(parse_time(written)), now)
    if zone is None:
        raise ValueError(f'the date {quoted(written)} needs a zone; add one, as in zone="Europe/Berlin"')
    try:
        return max(to_micros(midnight(day, zone)), now)
    except OverflowError:
        raise ValueError(OUT_OF_RANGE) from None


def deadline_at(
    run: Run,
    frame: Frame,
    source: Expression | Template,
    zone: Template | None,
    attribute: str,
    takes: Takes | None = None,
) -> Micros:
    scopes = outputs.seen_by(run, frame)
    try:
        place = parse_zone(zone.evaluate(scopes, run.now)) if zone else None
        return deadline_of(source.evaluate(scopes, run.now), run.time, place, takes or DEADLINES[attribute])
    except ValueError as error:
        raise ExpressionError(f"{attribute}: {error}") from None


def read_deadline(
    reader: Reader, element: Element, attribute: str, takes: Takes | None = None
) -> Template | None:
    template = reader.attribute_template(element, attribute)
    if template and template.constant is not None:
        zone = UTC if "zone" in element.attributes else None
        reader.value(
            element, attribute, partial(deadline_of, now=0, zone=zone, takes=takes or DEADLINES[attribute])
        )
    return template


def read_zone(reader: Reader, element: Element) -> Template | None:
    template = reader.attribute_template(element, "zone")
    if template and template.constant is not None:
        reader.value(element, "zone", parse_zone)
    return template


def trace_deadline(
    flow: Flow,
    source: Expression | Template | None,
    attribute: str,
    takes: Takes | None = None,
    *,
    zoned: bool,
) -> None:
    if source is None:
        return
    takes, time = takes or DEADLINES[attribute], "a time with its offset, or a date with a zone"
    read = partial(deadline_of, now=0, zone=UTC if zoned else None, takes=takes)
    needs = {
        "duration": DURATION,
        "time": only(time, TEXTS, read),
        "either": only(f"{DURATION.name}, {time}", TEXTS | NUMBERS, read),
    }
    flow.require(source, needs[takes], attribute)
