"""Times and durations: as users write them, and as whole microseconds inside a state."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal, localcontext
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from wfcore.problems import quoted

Micros: TypeAlias = int
"""A duration, or a time counted from 1970 in UTC."""

Duration: TypeAlias = float | Decimal | str | timedelta
"""Seconds, text such as `1h30m` or `PT5M`, or a timedelta."""

SECOND: Micros = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY
LONGEST = 100 * YEAR

ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
"""For where a time must be given, and plays no part."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST: Micros = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND

_NUMBER = r"([0-9]{1,20}(?:\.[0-9]{1,20})?)"
_IN_UNITS = re.compile(
    rf"(?:{_NUMBER} ?w ?)?(?:{_NUMBER} ?d ?)?(?:{_NUMBER} ?h ?)?(?:{_NUMBER} ?m ?)?(?:{_NUMBER} ?s)?"
)
_IN_ISO = re.compile(
    rf"P(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?=[0-9])(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"
)
_LONGEST_REMEMBERED = 30
# The host may have given its threads any precision and any traps.
_ARITHMETIC = Context(prec=60, Emin=-999, Emax=999, traps=[])


class Span(NamedTuple):
    """A duration in the parts that a calendar counts apart. `days` are the whole ones among its weeks and days."""

    months: int
    days: int
    rest: Micros

    def backwards(self) -> "Span":
        return Span(-self.months, -self.days, -self.rest)


def to_micros(time: datetime) -> Micros:
    return (time - _EPOCH) // _MICROSECOND


def to_datetime(time: Micros) -> datetime:
    return _EPOCH + _MICROSECOND * min(time, _LAST)


def micros_in(length: timedelta) -> Micros:
    return length // _MICROSECOND


def to_timedelta(length: Micros) -> timedelta:
    return _MICROSECOND * length


def delay_of(duration: timedelta | None) -> Micros:
    """A delay that a handler or target has named, within bounds."""
    return min(max(micros_in(duration), 0), LONGEST) if duration else 0


def iso_text(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def parse_time(written: object) -> datetime:
    """Reads ISO 8601 text with an offset. Raises `ValueError` with the cause."""
    try:
        time = datetime.fromisoformat(written.strip().upper() if isinstance(written, str) else "")
        if time.utcoffset() is not None:
            return time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{quoted(written)} is not a time such as 2030-01-07T09:00:00Z") from None
    raise ValueError(f"the time {quoted(written)} has no offset; add Z or one such as +01:00")


def parse_span(written: object) -> Span:
    """Reads seconds (`90`), units (`1h30m`), ISO 8601 (`PT5M`, `P1M`) or a timedelta. Raises `ValueError`."""
    is_short_text = type(written) is str and len(written) <= _LONGEST_REMEMBERED
    return _remembered_span(written) if is_short_text else _span_of(written)


def _span_of(written: object) -> Span:
    with localcontext(_ARITHMETIC):
        parts = _parts_of(written)
        if parts is None or min(parts) < 0:
            raise ValueError(f"{quoted(written)} is not a duration such as 90, 5m, 1h30m, 2d or PT5M")
        months, days, rest = parts
        if months * YEAR / 12 + days * DAY + rest > LONGEST:
            raise ValueError(f"{quoted(written)} is longer than 100 years")
        if months != int(months):
            raise ValueError(f"{quoted(written)} has a fraction of a month; write that as days, as in P1M15D")
        return Span(int(months), int(days), round((days - int(days)) * DAY + rest))


_remembered_span = lru_cache(maxsize=256)(_span_of)  # Every instance meets the same few.


def parse_duration(written: object) -> Micros:
    """For where a duration needs one length, wherever it begins. Raises `ValueError`."""
    months, days, rest = parse_span(written)
    if months:
        raise ValueError(
            f"{quoted(written)} has months or years, whose length varies, and a fixed length is needed here; "
            "write 30d for days, or PT1M for a minute"
        )
    return days * DAY + rest


def as_timedelta(written: object) -> timedelta:
    return to_timedelta(parse_duration(written))


def _parts_of(written: object) -> tuple[Decimal, Decimal, Decimal] | None:
    """Months, days and microseconds."""
    zero = Decimal()
    if isinstance(written, timedelta):
        return zero, zero, Decimal(written // _MICROSECOND)
    if isinstance(written, int | float | Decimal) and not isinstance(written, bool):
        if (seconds := Decimal(str(written))).is_finite():
            return zero, zero, max(min(seconds, Decimal(LONGEST)), Decimal(-1)) * SECOND
    elif isinstance(written, str):
        text = written.strip()
        found = _IN_UNITS.fullmatch(text + "s" if re.fullmatch(_NUMBER, text) else text)
        found = found or _IN_ISO.fullmatch(text)
        if found and any(found.groups()):
            *in_iso, weeks, days, hours, minutes, seconds = map(Decimal, found.groups("0"))
            years, months = in_iso or (zero, zero)
            return 12 * years + months, 7 * weeks + days, hours * HOUR + minutes * MINUTE + seconds * SECOND
    return None


def duration_text(length: Micros) -> str:
    """The form that `parse_duration` reads, in units."""
    text = ""
    for name, unit in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        amount, length = divmod(length, unit)
        text += f"{amount}{name}" if amount else ""
    seconds = f"{length / SECOND:f}".rstrip("0").rstrip(".")
    return f"{text}{seconds}s" if length or not text else text
