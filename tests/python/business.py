"""The records, constants and steps that the random functions use. What a step does depends only on the run's seed."""

import random
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from typing import NamedTuple

from wfcore_adapters import Fail, flow


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Tier(StrEnum):
    GOLD = "gold"
    BASIC = "basic"


@dataclass(frozen=True)
class Line:
    sku: str
    quantity: int
    price: Decimal
    size: Size = Size.SMALL
    tags: list[str] = field(default_factory=list)


class Span(NamedTuple):
    low: int
    high: int


LIMIT, RATE, FEE = 7, 0.1, Decimal("2.50")
NAMES = ["b", "A", "2030-01-07T10:00:00+01:00", "2030-01-07T09:00:00Z"]
PRICES = {"a": 3, "b": 0}
NEW_YEAR, GRACE, PAYDAY = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=36), date(2030, 1, 31)
TEXTS = [*NAMES, "", " x ", "12", "ä{{ b }}", "a,b", "<&>\n", "None"]


class World:
    """Keeps the calls, and fails some."""

    def __init__(self, seed, failing):
        self.calls = []
        self._dice = random.Random(seed)
        self._failing = failing

    def call(self, name, *arguments):
        self.calls.append(f"{name}{arguments!r}")
        if (chance := self._dice.random()) < self._failing:
            code = self._dice.choice(["busy", "limit", "expression"])
            raise Fail(f"{name} said no", code, unknown=chance < self._failing / 4)
        return self._dice


world = World(0, 0)


def a_line(dice):
    price = Decimal(dice.randrange(-50, 3000)) / 100
    return Line(dice.choice(TEXTS), dice.randrange(4), price, dice.choice(list(Size)), dice.sample(TEXTS, 1))


def a_time(dice):
    return NEW_YEAR + timedelta(seconds=dice.randrange(3), microseconds=dice.choice([0, 500_000, 7]))


@flow.step
def count(n: int) -> int:
    return world.call("count", n).randrange(-3, 9)


@flow.step
def weigh(x: float, exact: bool = False) -> float:
    return world.call("weigh", x, exact).choice([0.1, 0.2, 2.5, -1.5, 1e-7, 3.0, 0.0])


@flow.step
def price(amount: Decimal) -> Decimal:
    return Decimal(world.call("price", amount).choice(["0.125", "19.90", "-2.5", "0", "1E+2"]))


@flow.step
def name(text: str) -> str:
    return world.call("name", text).choice(TEXTS)


@flow.step
def check(flag: bool) -> bool:
    return world.call("check", flag).random() < 0.5


@flow.step
def numbers(given: list[int]) -> list[int]:
    dice = world.call("numbers", given)
    return [dice.randrange(-2, 6) for _ in range(dice.randrange(4))]


@flow.step
def load(line: Line) -> Line:
    return a_line(world.call("load", line))


@flow.step
def find(sku: str, tier: Tier) -> Line | None:
    dice = world.call("find", sku, tier)
    return a_line(dice) if dice.random() < 0.6 else None


@flow.step
def stamp(at: datetime, within: timedelta) -> datetime:
    return a_time(world.call("stamp", at, within))


@flow.step
def note(lines: list[Line], counts: dict[str, int], span: Span, day: date) -> dict[str, int]:
    world.call("note", lines, counts, span, day)
    return {"i": 99, "lines": 0}  # Named like variables, which a result must not touch.
