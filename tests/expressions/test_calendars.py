"""Months, local times of day and business days."""

from datetime import UTC, date, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from wfcore.expressions import ExpressionError, compile_expression, compile_template
from wfcore.expressions.budget import DEFAULT_BOUNDS, Meter

NOW = datetime(2030, 1, 7, 12, tzinfo=UTC)  # A Monday.
DAY, QUARTER = timedelta(days=1), timedelta(minutes=15)
NAMES = ["Mon", "tuesday", "Wed", "THU", "Friday", "Sat", "Sun"]


def evaluate(source, **context):
    return compile_expression(source).evaluate((context, {"berlin": "Europe/Berlin"}), NOW)


# Berlin skips 02:00 to 03:00 on 31 March 2030, and repeats that hour on 27 October.
VALUES = {
    "'2030-01-31' | plus('P1M')": "2030-02-28",
    "'2032-02-29' | plus('P1Y')": "2033-02-28",
    "'2030-01-30' | plus('P1M2D')": "2030-03-02",
    "'2030-03-31' | minus('P1M1D')": "2030-02-27",
    "'2030-01-31' | plus('P0.5Y')": "2030-07-31",
    "'2030-01-31' | plus('48h')": "2030-02-02",
    "'2030-01-31' | plus('P1MT9H', berlin)": "2030-02-28T08:00:00Z",
    "now | plus('P100Y')": "2130-01-07T12:00:00Z",
    "now | plus('P1Y2M1W1DT1H1M1S')": "2031-03-15T13:01:01Z",
    "'2030-01-31T23:30Z' | plus('P1M', berlin)": "2030-02-28T23:30:00Z",
    "'2030-03-30T12:00+01:00' | plus('1d', berlin)": "2030-03-31T10:00:00Z",
    "'2030-03-30T12:00+01:00' | plus('24h', berlin)": "2030-03-31T11:00:00Z",
    "'2030-03-30T12:00+01:00' | plus('1.5d', berlin)": "2030-03-31T22:00:00Z",
    "'2030-03-30T12:00+01:00' | plus('1d')": "2030-03-31T11:00:00Z",
    "'2030-03-30T02:30:15.5+01:00' | plus('1d', berlin)": "2030-03-31T01:00:00Z",
    "'2030-10-28T02:30+01:00' | minus('1d', berlin)": "2030-10-27T00:30:00Z",
    "'2030-10-27T02:30+01:00' | plus('P0M', berlin)": "2030-10-27T01:30:00Z",
    "'2030-01-07T23:30Z' | at_time('9:00', berlin)": "2030-01-08T08:00:00Z",
    "'2030-01-07' | at_time('09:00:30', 'America/New_York')": "2030-01-07T14:00:30Z",
    "'2030-03-31' | at_time('02:59:59', berlin)": "2030-03-31T01:00:00Z",
    "'2030-10-27' | at_time('02:30', berlin)": "2030-10-27T00:30:00Z",
    "'2011-12-30' | at_time('12:00', 'Pacific/Apia')": "2011-12-30T10:00:00Z",
    "'2030-01-11T23:30Z' | plus_business_days(1, berlin)": "2030-01-13T23:30:00Z",
    "'2030-01-11T23:30Z' | plus_business_days(1)": "2030-01-14T23:30:00Z",
    "'2030-01-12' | plus_business_days(0, holidays=['2030-01-14'])": "2030-01-15",
    "now | plus_business_days(100000)": (NOW + 140_000 * DAY).strftime("%Y-%m-%dT12:00:00Z"),
}


@pytest.mark.parametrize(("source", "expected"), VALUES.items())
def test_value(source, expected):
    assert evaluate(source) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("now | plus('P1.5M')", "whole months"),
        ("now | plus('P100Y1D')", "100 years"),
        ("now | plus('1d', 'Berlin')", "zone is not a known one"),
        ("'9999-12-01' | plus('P1M')", "outside the years"),
        ("'0001-01-01' | at_time('00:00', 'Asia/Tokyo')", "outside the years"),
        ("now | at_time('24:00')", "a time of day"),
        ("now | plus_business_days(10 ** 30)", "outside the years"),
        ("now | plus_business_days(-600000)", "outside the years"),
        ("now | plus_business_days(1.5)", "expected an integer"),
        ("now | plus_business_days(1, holidays='2030-01-08')", "expected a list"),
        ("now | plus_business_days(1, holidays=['2030-02-30'])", "a holiday is not a date"),
        ("now | plus_business_days(1, weekend=[6])", "not a name such as"),
        (f"now | plus_business_days(1, weekend={NAMES})", "leaves no business day"),
    ],
)
def test_refusal(source, message):
    with pytest.raises(ExpressionError, match=message):
        evaluate(source)


def test_business_days_are_paid_for_by_the_holiday_and_not_by_the_day():
    def steps(days, holidays):
        meter, template = Meter(NOW, DEFAULT_BOUNDS), "{{ now | plus_business_days(days, holidays=closed) }}"
        compile_template(template).value_within(meter, ({"days": days, "closed": ["2030-12-25"] * holidays},))
        return DEFAULT_BOUNDS.steps - meter.steps

    assert steps(1, 0) == steps(100_000, 0) < steps(1, 1000) - 5000


def walked_business_days(day, count, weekend, holidays):
    def is_open(day):
        return day.weekday() not in weekend and day not in holidays

    for _ in range(abs(count)):
        while not is_open(day := day + (DAY if count > 0 else -DAY)):
            pass
    while not is_open(day):
        day += DAY
    return day


def walked_months(start, count):
    day, step = start, DAY if count > 0 else -DAY
    for _ in range(abs(count)):
        month = day.month
        while day.month == month:
            day += step
    day = day.replace(day=1)
    while day.day < start.day and (day + DAY).month == day.month:
        day += DAY
    return day


def first_time_showing(reading, zone):
    time = reading.replace(tzinfo=UTC) - timedelta(hours=15)
    while time.astimezone(zone).replace(tzinfo=None) < reading:
        time += QUARTER
    return time


def test_business_days_agree_with_a_walk_through_the_calendar():
    random = Random(0)
    for _ in range(2000):
        day, count = date(2030, 1, 1) + random.randrange(400) * DAY, random.randint(-15, 15)
        weekend = random.sample(range(7), random.randrange(7))
        holidays = [day + random.randint(-20, 20) * DAY for _ in range(random.randrange(30))]
        given = {"closed": list(map(str, holidays)), "weekend": [NAMES[each] for each in weekend]}
        found = evaluate(
            "day | plus_business_days(n, 'UTC', closed, weekend)", day=str(day), n=count, **given
        )
        assert found == str(walked_business_days(day, count, weekend, holidays))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("Europe/Berlin", "2030-03-31T02:00"),
        ("Europe/Berlin", "2030-10-27T02:00"),
        ("America/Sao_Paulo", "2017-10-15T00:00"),
        ("Australia/Lord_Howe", "2030-10-06T02:00"),
        ("Pacific/Apia", "2011-12-30T00:00"),
    ],
)
def test_months_and_days_agree_with_a_walk_through_the_calendar(name, change):
    random, zone = Random(change), ZoneInfo(name)
    for _ in range(200):
        sign, months, days = random.choice([1, -1]), random.randint(1, 26), random.choice([0, 0, 1, 40])
        near = datetime.fromisoformat(change) + random.randint(-6, 6) * QUARTER
        begin = walked_months(near - sign * days * DAY, -sign * months) + random.choice([0, 0, 1, 2]) * DAY
        start = first_time_showing(begin, zone).astimezone(zone)
        reading = walked_months(start.replace(tzinfo=None), sign * months) + sign * days * DAY
        source = f"start | {'plus' if sign > 0 else 'minus'}(length, zone)"
        found = evaluate(source, start=start.isoformat(), length=f"P{months}M{days}D", zone=name)
        assert datetime.fromisoformat(found) == first_time_showing(reading, zone)
