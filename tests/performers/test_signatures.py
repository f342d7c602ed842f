from __future__ import annotations

import abc
import dataclasses
import enum
import functools
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NoReturn,
    NotRequired,
    Protocol,
    TypedDict,
    TypeVar,
)
from uuid import UUID

import attrs
import pydantic
import pytest
from returns.io import IOResult
from returns.result import Result
from typing_extensions import TypeAliasType

from support.actions import handler_call
from wfcore import Succeeded
from wfcore.checking import types as t
from wfcore.checking.needs import ANYTHING, misfit
from wfcore_adapters import ConfigurationError, Done, Fail, Postpone, Step
from wfcore_adapters.performers.handlers.handler import Handler

T = TypeVar("T")
UserId = NewType("UserId", int)
Many = TypeAliasType("Many", list[T], type_params=(T,))
Tree = TypeAliasType("Tree", "int | list[Tree]")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


@attrs.frozen
class Line:
    sku: str
    price: Decimal = Decimal(0)


@attrs.frozen
class Tagged:
    tags: list[str] = attrs.field(converter=lambda given: given.split() if isinstance(given, str) else given)


@dataclasses.dataclass
class Node:
    children: list[Node]


@dataclasses.dataclass
class Box(Generic[T]):
    content: T


class IntBox(Box[int]): ...


class Address(TypedDict):
    zip: int
    note: NotRequired[str]


class Point(NamedTuple):
    x: int
    label: str


class Speaker(Protocol):
    def speak(self) -> str: ...


@dataclasses.dataclass
class Abstract(abc.ABC):
    name: str

    @abc.abstractmethod
    def speak(self): ...


@dataclasses.dataclass
class Link:
    peer: socket.socket


@dataclasses.dataclass
class Spare:
    peer: socket.socket | None = None
    retry: Callable[[], None] = print


class Customer(pydantic.BaseModel):
    age: int
    full_name: str = pydantic.Field("", alias="fullName")
    colour: Colour = Colour.RED

    @pydantic.computed_field
    @property
    def adult(self) -> bool:
        return self.age >= 18


class Lenient(pydantic.BaseModel):
    a: Annotated[int, pydantic.BeforeValidator(lambda given: len(str(given)))]
    b: int

    @pydantic.field_validator("b", mode="before")
    @classmethod
    def count(cls, given):
        return len(str(given))


class Wrapping(pydantic.BaseModel):
    a: object

    @pydantic.model_validator(mode="before")
    @classmethod
    def wrap(cls, given):
        return {"a": given}


def handler(parameter=Any, result=Any):
    def function(x): ...

    function.__annotations__ = {"x": parameter, "return": result}
    return Handler("h", function)


LINE = t.record({"sku": t.TEXT, "price": t.FRACTION})
RESULTS = [
    (None, t.NULL),
    (NoReturn, t.NEVER),
    (float, t.NUMBER),
    (timedelta, t.NUMBER),
    (date | None, t.DATE | t.NULL),
    (datetime, t.DATETIME),
    (Annotated[UserId, "note"], t.INTEGER),
    (Colour, t.one_of(["red", "blue"])),
    (Literal[1, True, None], t.one_of([1]) | t.TRUE | t.NULL),
    (Line, LINE),
    (list[list[Line]], t.list_of(t.list_of(LINE))),
    (Many[Line], t.list_of(LINE)),
    (Tree, t.INTEGER | t.list_of(t.ANY)),
    (frozenset[int], t.list_of(t.INTEGER)),
    (tuple[int, str], t.tuple_of([t.INTEGER, t.TEXT])),
    (Point, t.tuple_of([t.INTEGER, t.TEXT])),
    (Mapping[str, bool], t.record({}, t.BOOLEAN)),
    (dict, t.record({}, t.ANY)),
    (Address, t.record({"zip": t.INTEGER, "note": t.TEXT | t.MISSING})),
    (Node, t.record({"children": t.list_of(t.ANY)})),
    (Box, t.record({"content": t.ANY})),
    (Box[Line], t.record({"content": LINE})),
    (IntBox, t.record({"content": t.INTEGER})),
    (
        Customer,
        t.record(
            {"age": t.INTEGER, "full_name": t.TEXT, "colour": t.one_of(["red", "blue"]), "adult": t.BOOLEAN}
        ),
    ),
    (pydantic.RootModel[list[int]], t.list_of(t.INTEGER)),
    (Done[Line] | Fail | Postpone, LINE),
    (Awaitable[Result[Done[Line], str]], LINE),
    (Coroutine[None, None, IOResult[int, str]], t.INTEGER),
    *[(each, t.ANY) for each in (Any, object, Done, bytes, Speaker, Abstract, "Nowhere", "1 +")],
]


@pytest.mark.parametrize(("annotation", "expected"), RESULTS, ids=str)
def test_a_result_has_the_type_that_the_context_holds(annotation, expected):
    assert handler(result=annotation).signature.result == expected


SCALARS = [
    None,
    True,
    False,
    0,
    1,
    7,
    1.0,
    1.5,
    Decimal("2.5"),
    "",
    "1",
    "true",
    "red",
    "5m",
    "09:00",
    "2030-01-07",
]
SCALARS += ["2030-01-07T09:00:00Z", str(UUID(int=7))]
VALUES = [
    *SCALARS,
    [],
    [1],
    ["a"],
    [1, "a"],
    [[1]],
    {},
    {"sku": "a"},
    {"sku": None},
    {"zip": "x"},
    {"zip": 1},
]
VALUES += [{"age": "3", "fullName": "A"}, {"age": True}, {"a": [], "b": {}}, {"tags": "a b"}, {"content": 1}]
PARAMETERS = [
    int,
    float,
    Decimal,
    bool,
    str,
    bytes,
    date,
    datetime,
    time,
    timedelta,
    UUID,
    Path,
    None,
    Colour,
    Level,
]
PARAMETERS += [
    Literal["1", 7],
    Literal[True],
    int | date | None,
    list[int],
    list[int] | list[str],
    tuple[int, str],
    Point,
]
PARAMETERS += [
    dict[str, int],
    Line,
    Line | Node,
    Box[int],
    Tagged,
    Customer,
    Lenient,
    Wrapping,
    Many[int],
    Tree,
    Spare,
]


@pytest.mark.parametrize("in_model", [False, True])
@pytest.mark.parametrize("annotation", PARAMETERS, ids=str)
def test_what_the_conversion_takes_is_never_a_certain_misfit(annotation, in_model):
    config = {"arbitrary_types_allowed": True}
    model = in_model and pydantic.create_model(
        "Model", __config__=config, __module__=__name__, it=(annotation, ...)
    )
    subject = handler(model or annotation)
    for value in [{"it": each} for each in VALUES] if in_model else VALUES:
        fits = isinstance(subject.perform(handler_call({"x": value}), None), Succeeded)
        found = misfit(t.type_of(value), subject.signature.params["x"])
        assert not (fits and found and found.certain), value


@pytest.mark.parametrize(
    ("annotation", "given", "expected"),
    [
        (int, t.type_of("5"), None),
        (int, t.type_of("five"), ("", True)),
        (int, t.NUMBER, ("", False)),
        (str, t.NUMBER, None),
        (str, t.TEXT | t.NULL, ("", False)),
        (datetime, t.DATE, ("", True)),
        (Colour, t.TEXT, None),
        (Colour, t.INTEGER, ("", True)),
        (Colour | None, t.type_of("green"), ("", True)),
        (list[Line], t.type_of([{"price": 1}]), ("[].sku", True)),
        (list[Line], t.TEXT, ("", True)),
        (dict[str, int], t.record({}, t.NULL), ("[]", True)),
        (Address, t.type_of({"zip": 1}), None),
        (IntBox, t.type_of({"content": []}), (".content", True)),
        (Customer, t.type_of({"age": "3"}), None),
        (Customer, t.type_of({"age": "old"}), (".age", True)),
        (Customer, t.type_of({}), (".age", True)),
        (Lenient, t.type_of({"a": [], "b": None}), None),
    ],
)
def test_misfits(annotation, given, expected):
    found = misfit(given, handler(annotation).signature.params["x"])
    assert (found and (found.path, found.certain)) == expected


def test_the_signature_names_each_kind_of_parameter():
    def charge(step: Step, amount: Decimal, note="", **others: int): ...

    signature = Handler("h", charge).signature
    assert {name: need.name for name, need in signature.params.items()} == {
        "amount": "Decimal",
        "note": "anything",
    }
    assert (signature.required, signature.steps, signature.others.name) == ({"amount"}, ("step",), "int")
    assert (signature.result, Handler("h", Line).signature.result) == (t.ANY, LINE)


def test_the_signature_is_kept_once_every_name_is_defined(monkeypatch):
    subject = handler("Later", "list[Later]")
    assert (subject.signature.params["x"], subject.signature.result) == (ANYTHING, t.ANY)
    monkeypatch.setitem(globals(), "Later", Line)
    assert (subject.signature.params["x"].name, subject.signature.result) == ("Line", t.list_of(LINE))
    assert subject.signature is subject.signature


def test_a_class_that_is_reached_in_many_ways_is_described_once():
    kind = Line
    for level in range(60):
        kind = dataclasses.make_dataclass(f"Level{level}", [("a", kind), ("b", kind | None)])
    signature = handler(kind, kind).signature
    assert (signature.params["x"].name, signature.result.kinds) == ("Level59", t.OBJECTS)


def test_scalars_need_neither_cattrs_nor_pydantic():
    program = """
import sys, datetime, typing
from wfcore_adapters.performers.handlers.handler import Handler
def function(a: int | None, b: datetime.date, c: typing.Literal["5"]) -> str: ...
needs = Handler("h", function).signature.params.values()
print([need.accepts("5") for need in needs], {"cattrs", "pydantic"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True) == "[True, False, True] set()\n"
    )


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (socket.socket, "no value converts to socket"),
        (Callable[[int], None], "no value converts to Callable[[int], None]"),
        (Speaker, "no value converts to Speaker"),
        (list[Link], "Link requires 'peer', and no value converts to socket"),
    ],
)
def test_a_parameter_that_nothing_can_fill_is_refused(annotation, cause):
    with pytest.raises(ConfigurationError) as refusal:
        handler(annotation)
    assert str(refusal.value) == f"handler 'h' cannot be given its parameter 'x': {cause}"


def test_a_parameter_that_need_not_be_filled_may_be_anything():
    def function(spare: Spare, bound: socket.socket, log: Callable[[str], None] = print):
        return [spare.peer, bound]

    subject = Handler("h", functools.partial(function, bound="kept"))
    assert subject.perform(handler_call({"spare": {}}), None).outputs == {"t_result": [None, "kept"]}
    assert misfit(t.TEXT, subject.signature.params["bound"]).certain
