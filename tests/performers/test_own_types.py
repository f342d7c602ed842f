"""The host's classes on their way into a context, and back into a parameter."""

import dataclasses
import sys
import textwrap
from collections import deque
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from types import ModuleType
from typing import Annotated, Literal

import attrs
import pydantic
import pytest
from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel

from support.actions import handler_call
from wfcore.checking import types as t
from wfcore.checking.needs import misfit
from wfcore.values import BadValue, to_value
from wfcore_adapters.performers.handlers.handler import Handler


@dataclasses.dataclass
class Shift:
    begins: time
    lasts: timedelta
    days: frozenset[int]
    queue: deque[str]
    plan: Path


@dataclasses.dataclass
class Empty: ...


@attrs.frozen
class Account:
    _pin: str = attrs.field(validator=attrs.validators.in_(["1234"]))


class Line(BaseModel, alias_generator=to_camel, frozen=True):
    unit_price: Decimal

    @pydantic.computed_field
    @property
    def gross(self) -> Decimal:
        return self.unit_price * 2


class Closed(Line, extra="forbid"): ...


class Open(Line, extra="allow"): ...


class Strict(BaseModel, strict=True):
    at: datetime
    lasts: timedelta
    lines: set[Line]


class Site(BaseModel):
    url: pydantic.HttpUrl
    address: IPv4Address
    raw: pydantic.Json[list[int]]
    coded: pydantic.Base64Str
    cache: object = Field(None, exclude=True)


@dataclasses.dataclass
class Mixed:
    url: pydantic.AnyUrl
    lines: list[Line]


@pydantic.dataclasses.dataclass
class Checked:
    due: date
    count: int = Field(1, gt=0)


class Token(BaseModel):
    secret: pydantic.SecretStr


class Revealed(Token):
    @pydantic.field_serializer("secret")
    def reveal(self, secret):
        return secret.get_secret_value()


class Cat(BaseModel):
    kind: Literal["cat"]
    name: str = ""

    @pydantic.field_validator("name")
    @classmethod
    def known(cls, name):
        raise ValueError(f"nobody is called {name}")


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]


def receive(annotation, value):
    seen = []

    def function(x):
        seen.append(x)

    function.__annotations__ = {"x": annotation, "return": annotation}
    handler = Handler("h", function)
    return handler.perform(handler_call({"x": value}), None), seen, handler.signature


LINE, STORED_LINE = Line(unitPrice="1.10"), {"unit_price": Decimal("1.10"), "gross": Decimal("2.20")}


@pytest.mark.parametrize(
    ("instance", "stored"),
    [
        (
            Shift(time(9), timedelta(hours=1), frozenset([10, 9, 16]), deque("ba"), Path("a/b")),
            {"begins": "09:00:00", "lasts": 3600, "days": [9, 10, 16], "queue": ["b", "a"], "plan": "a/b"},
        ),
        (timedelta(days=36000, microseconds=1), 3110400000.000001),
        (Empty(), {}),
        (Account("1234"), {"_pin": "1234"}),
        (LINE, STORED_LINE),
        (Closed(unitPrice=1), {"unit_price": Decimal(1)}),
        (Open(unitPrice=1, note="x"), {"unit_price": Decimal(1), "note": "x"}),
        (pydantic.RootModel[list[Line]]([LINE]), [STORED_LINE]),
        (
            Strict(at=datetime(2030, 1, 7, tzinfo=UTC), lasts=timedelta(seconds=-1.5), lines={LINE}),
            {"at": "2030-01-07T00:00:00Z", "lasts": -1.5, "lines": [STORED_LINE]},
        ),
        (
            Site(url="https://example.org/a", address="192.0.2.1", raw="[1]", coded="YQ=="),
            {"url": "https://example.org/a", "address": "192.0.2.1", "raw": "[1]", "coded": "YQ=="},
        ),
        (Mixed(pydantic.AnyUrl("s3://a/b"), [LINE]), {"url": "s3://a/b", "lines": [STORED_LINE]}),
        (Checked(date(2030, 1, 7)), {"due": "2030-01-07", "count": 1}),
        (Revealed(secret="s"), {"secret": "s"}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_survives_the_round_trip(instance, stored):
    assert repr(to_value(instance, "it")) == repr(stored)
    _, seen, signature = receive(type(instance), stored)
    assert seen == [instance]
    assert misfit(signature.result, signature.params["x"]) is None
    assert misfit(t.type_of(stored), signature.params["x"]) is None


def test_a_model_also_takes_its_aliases():
    assert receive(Closed | None, {"unitPrice": 1})[1] == [Closed(unitPrice=1)]


def test_a_secret_is_refused():
    with pytest.raises(BadValue, match=r"^it\[0\]\.secret: a SecretStr would be stored as plain text"):
        to_value([Token(secret="hunter2")], "it")


@pytest.mark.parametrize(
    ("annotation", "value", "problem"),
    [
        (Account, {"_pin": "hunter2"}, "x: is refused by its class (ValueError)"),
        (
            Mixed,
            {"url": "s3://a", "lines": [{"unit_price": "hunter2"}]},
            "x.lines[0].unit_price: Input should be a valid decimal",
        ),
        (Checked, {"count": 0}, "x.due: is missing; x.count: Input should be greater than 0"),
        (Home, {"pets": [{"kind": "hunter2"}]}, "x.pets[0]: is refused by its class (union_tag_invalid)"),
        (Cat, {"kind": "cat", "name": "hunter2"}, "x.name: is refused by its class (value_error)"),
    ],
)
def test_a_refusal_gives_the_path_and_not_the_value(annotation, value, problem):
    outcome, _, _ = receive(annotation, value)
    assert (outcome.code, outcome.message) == ("bad_param", f"handler 'h' cannot take the param {problem}")


LAZY = """
import dataclasses, attrs, pydantic
from typing import TYPE_CHECKING, NotRequired, TypedDict
from wfcore_adapters.performers.handlers.handler import Handler
if TYPE_CHECKING:
    from decimal import Decimal
    from wfcore_adapters import Step
    import shop

def work(step: Step, order: Order | None, more: list[Model], db: shop.Db[int] | None = None) -> Note:
    return {"part": order.note["part"], "size": more[0].part.size}

class Model(pydantic.BaseModel):
    part: Part

early = Handler("h", work)
early.signature

@dataclasses.dataclass
class Order:
    note: Note
    db: shop.Db | None = None

class Note(TypedDict):
    part: Tool
    size: NotRequired[int]

@attrs.frozen
class Tool:
    price: Decimal
    db: shop.Db | None = None

class Part(pydantic.BaseModel):
    size: int
"""


def load(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "lazy", module := ModuleType("lazy"))
    exec(textwrap.dedent(source), vars(module))
    return module


@pytest.mark.parametrize(
    "first_line",
    [
        "from __future__ import annotations",
        pytest.param(
            "", marks=pytest.mark.xfail(sys.version_info < (3, 14), reason="needs 3.14", raises=NameError)
        ),
    ],
)
def test_names_may_be_defined_later_or_only_for_type_checkers(first_line, monkeypatch):
    module = load(first_line + LAZY, monkeypatch)
    params = {"order": {"note": {"part": {"price": "1.5"}}}, "more": [{"part": {"size": "2"}}]}
    for handler in (module.early, Handler("h", module.work)):
        outcome = handler.perform(handler_call(params), None)
        assert outcome.outputs == {"part": {"price": Decimal("1.5"), "db": None}, "size": 2}
        signature = handler.signature
        tool = t.record({"price": t.FRACTION, "db": t.ANY})
        assert signature.result == t.record({"part": tool, "size": t.INTEGER | t.MISSING})
        assert signature.steps == ("step",)
        assert misfit(t.type_of([{"part": {}}]), signature.params["more"]).path == "[].part.size"


@pytest.mark.xfail(sys.version_info < (3, 12), reason="needs 3.12", raises=SyntaxError)
def test_type_statements_and_parameters(monkeypatch):
    source = """
        import dataclasses
        type Boxes[T] = list[Box[T]]
        @dataclasses.dataclass
        class Box[T]:
            content: "T"
        def work(boxes: Boxes[int]) -> Boxes[int]:
            return boxes
    """
    handler = Handler("h", load(source, monkeypatch).work)
    assert handler.perform(handler_call({"boxes": [{"content": "1"}]}), None).outputs == {
        "t_result": [{"content": 1}]
    }
    assert handler.signature.result == t.list_of(t.record({"content": t.INTEGER}))
