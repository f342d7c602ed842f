"""Filters on times, which are ISO 8601 text."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from datetime import time as clock
from functools import wraps

from wfcore.expressions.budget import Meter
from wfcore.expressions.errors import ExpressionError, need_integer, need_list, need_text
from wfcore.values import Value, calendars
from wfcore.values.calendars import OUT_OF_RANGE, date_in, parse_zone
from wfcore.values.times import DAY, iso_text, parse_span, parse_time, to_timedelta

_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
_DIRECTIVE = re.compile(r"%([-:]?.?)", re.DOTALL)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAYS = {name.lower(): number for number, day in enumerate(_DAYS) for name in (day, day[:3])}

# The C library's strftime depends on the locale and the platform, so only offsets are left to Python's.
_DIRECTIVES: dict[str, Callable[[datetime], str]] = {
    "%": lambda time: "%",
    "A": lambda time: _DAYS[time.weekday()],
    "a": lambda time: _DAYS[time.weekday()][:3],
    "B": lambda time: _MONTHS[time.month - 1],
    "b": lambda time: _MONTHS[time.month - 1][:3],
    "d": lambda time: f"{time.day:02}",
    "e": lambda time: f"{time.day:2}",
    "F": lambda time: time.date().isoformat(),
    "f": lambda time: f"{time.microsecond:06}",
    "G": lambda time: f"{time.isocalendar().year:04}",
    "H": lambda time: f"{time.hour:02}",
    "I": lambda time: f"{time.hour % 12 or 12:02}",
    "j": lambda time: f"{time.timetuple().tm_yday:03}",
    "M": lambda time: f"{time.minute:02}",
    "m": lambda time: f"{time.month:02}",
    "p": lambda time: "AM" if time.hour < 12 else "PM",
    "R": lambda time: time.time().isoformat("minutes"),
    "S": lambda time: f"{time.second:02}",
    "s": lambda time: str(int(time.replace(microsecond=0).timestamp())),
    "T": lambda time: time.time().isoformat("seconds"),
    "u": lambda time: str(time.isoweekday()),
    "V": lambda time: f"{time.isocalendar().week:02}",
    "w": lambda time: str(time.isoweekday() % 7),
    "Y": lambda time: f"{time.year:04}",
    "y": lambda time: f"{time.year % 100:02}",
    "Z": lambda time: time.tzname() or "",
    "z": lambda time: time.strftime("%z"),
    ":z": lambda time: time.isoformat(timespec="seconds")[19:],
}


def _read(meter: Meter, value: Value) -> tuple[datetime, bool]:
    """The time, and whether it was a date alone."""
    meter.spend(60)
    text = need_text(value).strip()
    if day := date_in(text):
        return datetime.combine(day, clock(), UTC), True
    try:
        return parse_time(text), False
    except ValueError:
        raise ExpressionError(
            "the text is not a date, or a time with an offset such as 2030-01-07T09:00:00Z"
        ) from None


def _shift(sign: int) -> Callable[..., str]:
    def shift(meter: Meter, value: Value, duration: Value, zone: Value = "UTC") -> str:
        time, date_alone = _read(meter, value)
        place = parse_zone(need_text(zone))
        meter.read_all(duration)
        try:
            span = parse_span(duration) if sign > 0 else parse_span(duration).backwards()
        except ValueError:
            raise ExpressionError(
                "expected a duration such as 90, '1h30m', '2d' or 'P1M', in whole months and from 0 to 100 years"
            ) from None
        if not date_alone:
            return iso_text(calendars.time_after(time, span, place))
        day, rest = calendars.day_after(time.date(), span), to_timedelta(span.rest)
        return (
            iso_text(calendars.midnight(day, place) + rest) if span.rest % DAY else (day + rest).isoformat()
        )

    return shift


def parse_time_of_day(written: Value) -> clock:
    """Raises `ValueError`, which does not show the value."""
    if type(written) is str and (found := _TIME_OF_DAY.fullmatch(written)):
        hour, minute, second = map(int, found.groups("0"))
        return clock(hour, minute, second)
    raise ValueError("expected a time of day from '00:00' to '23:59:59'")


def _at_time(meter: Meter, value: Value, time_of_day: Value, zone: Value = "UTC") -> str:
    time, date_alone = _read(meter, value)
    place = parse_zone(need_text(zone))
    day = (time if date_alone else time.astimezone(place)).date()
    return iso_text(calendars.instants_of(datetime.combine(day, parse_time_of_day(time_of_day)), place)[0])


def parse_holiday(written: Value) -> date:
    """Raises `ValueError`, which does not show the value."""
    if day := date_in(written):
        return day
    raise ValueError("a holiday is not a date such as '2030-12-25'")


def parse_weekday(written: Value) -> int:
    """Raises `ValueError`, which does not show the value."""
    if type(written) is str and written.lower() in _WEEKDAYS:
        return _WEEKDAYS[written.lower()]
    raise ValueError("a day of the weekend is not a name such as 'Sat' or 'Sunday'")


def _plus_business_days(
    meter: Meter,
    value: Value,
    days: Value,
    zone: Value = "UTC",
    holidays: Value = None,
    weekend: Value = None,
) -> str:
    time, date_alone = _read(meter, value)
    place = parse_zone(need_text(zone))
    holidays = [] if holidays is None else need_list(holidays)
    weekend = ["Sat", "Sun"] if weekend is None else need_list(weekend)
    meter.read_all([holidays, weekend])
    meter.spend(40 + 8 * (len(holidays) + len(weekend)))
    if len(days_off := set(map(parse_weekday, weekend))) == len(_DAYS):
        raise ExpressionError("the weekend leaves no business day")
    start = (time if date_alone else time.astimezone(place)).date()
    day = calendars.business_day(start, need_integer(days), days_off, map(parse_holiday, holidays))
    return day.isoformat() if date_alone else iso_text(calendars.on_day(day, time, place))


def _strftime(meter: Meter, value: Value, format: Value, zone: Value = "UTC") -> str:
    time, date_alone = _read(meter, value)
    place = parse_zone(need_text(zone))
    meter.read(need_text(format))
    meter.spend(10 * format.count("%"))

    def fill(directive: re.Match[str]) -> str:
        name = directive[1].removeprefix("-")
        if name not in _DIRECTIVES:
            raise ExpressionError(f"a directive is unknown; these exist: %{' %'.join(_DIRECTIVES)}")
        text = _DIRECTIVES[name](local)
        return text if name == directive[1] else text.lstrip("0 ") or "0"

    # A date alone is the same day everywhere.
    local = time.replace(tzinfo=place) if date_alone else time.astimezone(place)
    return _DIRECTIVE.sub(fill, format)


def current_time(meter: Meter) -> str:
    if meter.now is None:
        raise ExpressionError("it is fixed, so it cannot use now")
    meter.spend(15)
    try:
        return iso_text(meter.now)
    except OverflowError:
        raise ExpressionError(OUT_OF_RANGE) from None


def _as_filter(function: Callable[..., str]) -> Callable[..., Value]:
    @wraps(function)
    def apply(*arguments: object, **named: Value) -> str:
        try:
            return function(*arguments, **named)
        except OverflowError:
            raise ExpressionError(OUT_OF_RANGE) from None
        except ValueError as error:
            raise ExpressionError(str(error)) from None

    return apply


FILTERS: dict[str, Callable[..., Value]] = {
    "at_time": _as_filter(_at_time),
    "minus": _as_filter(_shift(-1)),
    "plus": _as_filter(_shift(1)),
    "plus_business_days": _as_filter(_plus_business_days),
    "strftime": _as_filter(_strftime),
}
