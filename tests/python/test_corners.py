"""What the random functions never write: it gives Python's result, or is refused."""

from textwrap import indent

import pytest

from python.sources import HEAD, module, refusal, workflow
from wfcore_adapters import ConfigurationError
from wfcore_adapters.testing import SimulatedEngine

CLASSES = f"""{HEAD}
import logging
from dataclasses import replace
from datetime import UTC, date, timedelta
from enum import StrEnum
from typing import Literal, NamedTuple, Protocol, cast
from django.conf import LazySettings
from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field
from returns.result import Result

class Tier(StrEnum):
    GOLD = "gold"

class Metal(StrEnum):
    GOLD = "gold"

class Level(StrEnum):
    LOW = "low"
    HIGH = "high"
    def __lt__(self, other): return self is Level.LOW

class Reply(Enum):
    NOTHING = None

class Version(NamedTuple):
    name: str
    def __lt__(self, other): return False

@dataclass
class Gift(Line):
    card: str = ""

@dataclass
class Choice:
    kind: Literal["a", "b"]

@dataclass
class Other:
    kind: Literal["c"]

@flow.step
def either() -> Choice | Other: return Choice("a")

@flow.step
def choose(choice: Choice) -> str: return choice.kind

class Model(BaseModel):
    n: int = 0
    price: Decimal | None = None
    rates: list[float] = []

class Aliased(BaseModel):
    n: int = Field(0, alias="N")

class ByValue(BaseModel):
    model_config = ConfigDict(use_enum_values=True)
    size: Size

class Unfinished(BaseModel):
    part: "Missing"

class Order:
    pass

@dataclass
class Basket:
    orders: list[Order]

class Priced(Protocol):
    price: Decimal

@flow.step
def yes() -> int: return True

@flow.step
def pack(line: Line) -> None: ...

log, lazy, LATE = logging.getLogger(), LazySettings(), datetime(1969, 12, 31, 23, 30, 0, 5, tzinfo=UTC)
"""

LIKE_PYTHON = [
    "return [sorted(ns, key=lambda x: x * each) for each in [1, -1]]",
    "x = 1\nreturn [[x + x_2 for x in ns] for x_2 in [10]]",
    "def find(k):\n    if k:\n        return 'a'\nreturn [str(find(0)), f'{find(0)}', str(find(1))]",
    "return f'<{yes()}>'",
    "return [sorted(['b', 'A', 'a'], key=str.lower), sorted(ns, key=None), cast(typ=int, val=1)]",
    "return [LATE.year, LATE.month, LATE.day, LATE.weekday(), str(LATE.date()), -date(2030, 1, 31).weekday()]",
    "return [str(Model(price=price).price) for price in [None, 2]]",
    "x = either()\nreturn choose(x) if x.kind != 'c' else None",
    "for () in [()]:\n    ns = []\nreturn ns",
    "a, b = [], [] if ns else [0]\na.append(1)\nb.append(2)\nreturn [a, b]",
    "total, out = 0, []\nfor x in ns:\n    total += untyped(x)\n    out.append(total)\nreturn out",
    "a, b = [], []\nfor x in ns:\n  a.append(x)\n  if len(a) == 2:\n    b.append(a)\n    a = []\nreturn [a, b]",
]
REFUSED = [
    ("x = Tier.GOLD is Metal.GOLD", "members of one enum"),
    ("x = Level.LOW < Level.HIGH", "cannot put values of Level in order"),
    ("x = sorted([Version('a')])", "in order"),
    ("x = Reply.NOTHING", "stored as None"),
    ("pack(Gift('a', Decimal(1)))", "tells a stored Gift from other values"),
    ("x = Model(n=2.0)", "pydantic would convert float"),
    ("x = Model(rates=ns)", "pydantic would convert int"),
    ("x = Aliased(n=1)", "aliases"),
    ("x = ByValue(size=size)", "validators"),
    ("x = replace()", "takes one record"),
    ("flow.ask('Which?', Choice)", "use outcomes="),
    ("x = timezone.now()", "use flow.now()"),
    ("x = timezone.localdate()", "use flow.now()"),
    ("x = lazy.DEBUG", "read it in a step"),
    ("log.info('here')", "does not log"),
]
UNSTORABLE = [
    ("Order", "Order, which cannot be stored; pass its key"),
    ("Basket | None", "Order, which cannot be stored; pass its key"),
    ("dict[int, str]", "a dict with int keys"),
    ("bytes", "pass text"),
    ("Result[int, str]", "raise flow.Fail"),
]


@pytest.mark.parametrize("body", LIKE_PYTHON)
def test_it_gives_pythons_result(body):
    sample = module(f"{CLASSES}@flow.workflow\ndef sample(ns: list[int]):\n{indent(body, '    ')}\n")[
        "sample"
    ]
    engine = SimulatedEngine(sample)
    run = engine.start(sample([3, 1, 2]))
    engine.run_due()
    assert repr(engine.result(run)) == repr(sample.source.function([3, 1, 2]))


@pytest.mark.parametrize(("body", "advice"), REFUSED)
def test_it_is_refused(body, advice):
    line, message = refusal(body, CLASSES)
    assert line == 1
    assert advice in message


@pytest.mark.parametrize(("annotation", "advice"), UNSTORABLE)
@pytest.mark.parametrize(
    "source",
    [
        "@flow.workflow\ndef sample(given: {}): pass",
        "@flow.workflow\ndef sample() -> {}: pass",
        "@flow.step\ndef load() -> {}: ...\n@flow.workflow\ndef sample(): load()",
        "sent = flow.Signal('sent', {})\n@flow.workflow\ndef sample(): sent.wait()",
    ],
)
def test_an_annotation_that_cannot_be_stored_is_refused(source, annotation, advice):
    with pytest.raises(ConfigurationError, match=advice):
        SimulatedEngine(module(CLASSES + source.format(annotation))["sample"])


def test_a_result_whose_class_is_open_is_allowed_until_it_is_read():
    steps = "@flow.step\ndef priced() -> Priced: ...\n@flow.step\ndef unfinished() -> Unfinished: ...\n"
    assert refusal("priced()\nunfinished()", CLASSES + steps) is None
    assert "defined at run time" in refusal("x = unfinished().part", CLASSES + steps)[1]


def test_an_error_that_was_kept_can_be_raised_later():
    body = "last = None\ntry:\n    raise flow.Fail('no', 'busy')\nexcept flow.Failed as error:\n    last = error\n"
    sample = workflow(
        f"{body}try:\n    if last:\n        raise last\nexcept flow.Failed as e:\n    return e.code"
    )
    engine = SimulatedEngine(sample)
    assert engine.result(engine.start(sample())) == "busy"


def test_joining_what_is_no_text_is_an_error():
    engine = SimulatedEngine(sample := workflow("return ','.join(untyped([1, None]))"))
    engine.start(sample())
    engine.run_due()
    [entry] = engine.reviews.list()
    assert "Python raises TypeError" in entry.error


def test_a_workflow_tells_its_reviewers_the_next_step():
    source = "@flow.workflow(next_step='Call {{ sales }}')\ndef sample(n: int): return 1 // n"
    engine = SimulatedEngine(sample := module(HEAD + source)["sample"])
    engine.start(sample(0))
    assert [each.next_step for each in engine.reviews.list()] == ["Call {{ sales }}"]
