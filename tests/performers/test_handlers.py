import asyncio
import dataclasses
import enum
import functools
import subprocess
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NewType, TypedDict, TypeVar
from uuid import UUID

import attrs
import pytest
from returns.io import IOFailure, IOSuccess
from returns.result import Failure, Success

from support.actions import STEP, handler_call
from wfcore import Limits
from wfcore.events import Failed, Postponed, Succeeded
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handler_api import Done, Fail, Postpone, Step
from wfcore_adapters.performers.handlers.handler import Handler

UserId = NewType("UserId", int)


@attrs.frozen
class Line:
    sku: str
    price: Decimal


@dataclasses.dataclass
class Order:
    lines: "list[Line]"
    due: date | None = None


@dataclasses.dataclass
class Options:
    fast: bool = False


@dataclasses.dataclass
class Node:
    children: "list[Node]"


class Address(TypedDict):
    zip: int


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


def run(function, **params):
    return Handler("h", function).perform(handler_call(params), STEP)


def receive(annotation, value):
    seen = []

    def function(x):
        seen.append(x)

    function.__annotations__["x"] = annotation
    return run(function, x=value), seen


def raising(error):
    def function():
        raise error

    return function


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (int, "5", 5),
        (int, 2.0, 2),
        (int, str(2**70), 2**70),
        (UserId, "5", 5),
        (Annotated[int, "note"], "5", 5),
        (list[Annotated[int, {"doc": "a count"}]], ["5"], [5]),
        (bool, "false", False),
        (str, 7, "7"),
        (float, Decimal("12.50"), 12.5),
        (float, 3, 3.0),
        (float, Decimal("1.62889462677744140625"), 1.6288946267774413),
        (Decimal, 0.1, Decimal("0.1")),
        (Decimal, "12.50", Decimal("12.50")),
        ("Decimal | None", None, None),
        (date, "2030-01-07", date(2030, 1, 7)),
        (datetime, "2030-01-07T09:00:00Z", datetime(2030, 1, 7, 9, tzinfo=UTC)),
        (timedelta, "5m", timedelta(minutes=5)),
        (UUID, str(UUID(int=7)), UUID(int=7)),
        (Colour, "red", Colour.RED),
        (Level, "1", Level.LOW),
        (Literal[1, "1"], "1", "1"),
        (int | str, "7", "7"),
        (str | Decimal, 1.5, Decimal("1.5")),
        (Options | Line, {"sku": "a", "price": 1}, Line("a", Decimal(1))),
        (Order, {"lines": [{"sku": "a", "price": 0.1}]}, Order([Line("a", Decimal("0.1"))])),
        (Node, {"children": [{"children": []}]}, Node([Node([])])),
        (Address, {"zip": "123"}, {"zip": 123}),
        (Mapping[int, Decimal], {"1": 2}, {1: Decimal(2)}),
        (Sequence[int], ["1"], [1]),
        (tuple[int, str], ["1", 2], (1, "2")),
        (tuple[int, ...], ["1"], (1,)),
        (set[int], [1], {1}),
        (object, [1], [1]),
    ],
)
def test_arguments_follow_their_annotation(annotation, value, expected):
    outcome, seen = receive(annotation, value)
    assert outcome == Succeeded("a1")
    assert repr(seen) == repr([expected])


@pytest.mark.parametrize(
    ("annotation", "value", "where"),
    [
        (int, 1.5, "x: expected a whole number"),
        (int, True, "x: "),
        (int, "1e999999999", "x: "),
        (bool, "no", "x: "),
        (bool, 2, "x: "),
        (str, None, "x: expected text, got null"),
        (str, ["a"], "x: "),
        (float, 2**70 + 1, "x: "),
        (float, "NaN", "x: "),
        (Decimal, "NaN", "x: "),
        (bytes, 5, "x: "),
        (date, "2030-01-07T09:00:00Z", "x: "),
        (datetime, "2030-01-07T09:00:00", "x: "),
        (UUID, 5, "x: "),
        (Level, True, "x: expected one of 1"),
        (Colour, "blue", "x: expected one of 'red'"),
        (list[str], "abc", "x: expected a list"),
        (list, {"a": 1}, "x: expected a list"),
        (dict, [["a", 1]], "x: expected an object"),
        (Options, "slow", "x: expected an object"),
        (tuple[int, int], [1], "x: expected 2 elements"),
        (int | date, "soon", "x: expected int or date"),
        (Order | None, {"lines": [{"sku": "a", "price": "much"}]}, "x.lines[0].price: expected a decimal"),
        (Order, {}, "x.lines: is missing"),
        (Address, {"zip": 1.5}, "x.zip: "),
        (list[int], [None] * 100, "and 95 more"),
        (asyncio.Lock | None, {}, "cannot be converted to Lock"),
        ("Nowhere", {}, "'Nowhere' is not defined"),
    ],
)
def test_a_misfit_fails_with_its_path_before_the_call(annotation, value, where):
    outcome, seen = receive(annotation, value)
    assert (outcome.code, seen) == ("bad_param", [])
    assert where in outcome.message


@pytest.mark.parametrize("annotation", [Any, dict, dict[str, Any], dict[str, list], dict | None, object])
def test_arguments_are_private_copies(annotation):
    value = {"a": [[1]]}
    _, [received] = receive(annotation, value)
    received["a"][0].append(2)
    assert value == {"a": [[1]]}


def _box(annotation, **options):
    return attrs.make_class("Box", {"a": attrs.field(type=annotation, **options)})


@pytest.mark.parametrize(
    "box",
    [
        *map(_box, [list[list[int]], list[list], list[Any], list[object], Sequence[list[int] | Any], Any]),
        _box(tuple[list[int], ...] | None),
        _box(Annotated[list, "note"]),
        _box(list[str | None] | int, converter=list),
        TypedDict("Box", {"other": int}, total=False),
        dict[str, list[list[int]]],
    ],
)
def test_a_record_shares_nothing_with_what_it_was_made_from(box):
    value = {"a": [[1]]}
    _, [received] = receive(box, value)
    (received["a"] if isinstance(received, dict) else received.a)[0].append(2)
    assert value == {"a": [[1]]}


Item = TypeVar("Item")


@dataclasses.dataclass
class Nest(Generic[Item]):
    inner: "Nest[list[Item]] | None" = None


def test_classes_that_name_each_other_without_end_are_converted():
    names = [f"Knot{number}" for number in range(12)]
    for name in names:
        fields = [(other.lower(), f"{other} | None", None) for other in names]
        globals()[name] = dataclasses.make_dataclass(name, fields, namespace={"__module__": __name__})
    assert receive(globals()["Knot0"], {"knot1": {}})[1][0].knot1 == globals()["Knot1"]()
    assert receive(Nest[int], {"inner": {}})[1] == [Nest(Nest())]


def test_every_shape_of_callable_is_inspected():
    def plain(step: "Step", amount: "Decimal", /, db: "Missing" = None) -> "Missing":  # noqa: F821
        return {"got": [step.task, amount]}

    class Service:
        async def __call__(self, step: "Step | None", amount: "Decimal"):
            return plain(step, amount)

    def keywords(step: Step, **others: Decimal):
        return plain(step, others["amount"])

    wrapped = functools.wraps(Service().__call__)(lambda **arguments: Service()(**arguments))
    shapes = [
        plain,
        functools.partial(plain, db=1),
        Service(),
        functools.partial(Service()),
        keywords,
        wrapped,
    ]
    handlers = [Handler("h", shape) for shape in shapes]
    assert [handler.is_async for handler in handlers] == [False, False, True, True, False, False]
    call, expected = handler_call({"amount": 0.1}), Succeeded("a1", {"got": ["t", Decimal("0.1")]})
    for handler in handlers:
        assert handler.wants_step
        assert handler.perform(call, STEP) == expected
        assert asyncio.run(handler.perform_async(call, STEP)) == expected
    with pytest.raises(ConfigurationError, match="must be a function"):
        Handler("h", "charge")


def test_misfits_name_close_spellings():
    def charge(step: Step, order_id, actor, note=""): ...

    handler = Handler("charge", charge)
    assert handler.misfits(["order_id"], ["actor", "data"]) == []
    assert handler.misfits(["orderid", "actor", "step"]) == [
        "handler 'charge' takes no param 'orderid'; did you mean 'order_id'?",
        "handler 'charge' receives the Step as 'step', so no param may",
        "handler 'charge' needs the param 'order_id'",
    ]
    assert run(charge, order_id=1).code == run(charge, order_id=1, actor=1, extra=1).code == "bad_param"


def test_offered_values_go_only_where_they_are_named():
    handler = Handler("h", lambda actor, **others: {"actor": actor, "others": others})
    call = handler_call({"n": 1}, offered={"actor": "user:3", "data": {}})
    assert handler.perform(call, None).outputs == {"actor": "user:3", "others": {"n": 1}}


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (None, Succeeded("a1")),
        (False, Succeeded("a1", {"t_result": False})),
        ((1, date(2030, 1, 7)), Succeeded("a1", {"t_result": [1, "2030-01-07"]})),
        (Order([Line("a", Decimal(1))]), Succeeded("a1", {"lines": [{"sku": "a", "price": 1}], "due": None})),
        ({"options": Options()}, Succeeded("a1", {"options": {"fast": False}})),
        (Done({"a": 1}, "booked"), Succeeded("a1", {"a": 1}, "booked")),
        (Success(Done(5, "booked")), Succeeded("a1", {"t_result": 5}, "booked")),
        (IOSuccess({"a": 1}), Succeeded("a1", {"a": 1})),
        (Failure("no stock"), Failed("a1", "no stock", "error")),
        (IOFailure(OSError("down")), Failed("a1", "down", "OSError")),
        (Postpone("later", after="5m"), Postponed("a1", "later", timedelta(minutes=5))),
    ],
)
def test_results(result, expected):
    assert run(lambda: result) == expected


def test_a_bad_result_fails_with_its_path():
    cycle = []
    cycle += [cycle, cycle]
    for result, where in [
        ({"a": [float("nan")]}, "result.a[0]: nan"),
        (Order([Line("a", object())]), "result.lines[0].price: an object of type object"),
        (b"pdf", "result: an object of type bytes"),
        (cycle, "nested deeper"),
    ]:
        outcome = run(functools.partial(lambda value: value, result))
        assert outcome.code == "bad_result"
        assert where in outcome.message


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Declined(Fail): ...


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ValueError("bad"), Failed("a1", "bad", "ValueError")),
        (SystemExit(3), Failed("a1", "3", "SystemExit")),
        (StopIteration(), Failed("a1", "StopIteration", "StopIteration")),
        (asyncio.CancelledError(), Failed("a1", "CancelledError", "CancelledError")),
        (Unprintable(), Failed("a1", "Unprintable", "Unprintable")),
        (Declined("no funds"), Failed("a1", "no funds", "Declined")),
        (
            Fail("busy", 429, 1.5, True),
            Failed("a1", "busy", "429", retry_after=timedelta(0, 1.5), unknown=True),
        ),
        (Postpone(), Postponed("a1", "", timedelta(seconds=60))),
        (Postpone("due", after=timedelta(-1)), Postponed("a1", "due", timedelta())),
    ],
)
def test_exceptions(error, expected):
    handler = Handler("h", raising(error))
    assert handler.perform(handler_call({}), None) == expected
    assert asyncio.run(handler.perform_async(handler_call({}), None)) == expected


def test_the_caller_sees_unexpected_exceptions_only():
    seen, error = [], OSError("down")
    for raised in (error, Fail("no"), Postpone()):
        Handler("h", raising(raised)).perform(handler_call({}), None, on_exception=seen.append)
    assert seen == [error]


def test_ctrl_c_on_the_main_thread_is_not_swallowed():
    with pytest.raises(KeyboardInterrupt):
        run(raising(KeyboardInterrupt()))


def test_a_handler_cancelled_from_outside_may_have_taken_effect():
    async def main():
        task = asyncio.create_task(Handler("h", asyncio.Event().wait).perform_async(handler_call({}), None))
        await asyncio.sleep(0)
        task.cancel()
        return await task

    outcome = asyncio.run(main())
    assert (outcome.code, outcome.unknown) == ("CancelledError", True)


def test_files_are_made_even_under_a_running_loop():
    async def invoice(number: int):
        return bytearray(b"%d" % number)

    async def main():
        return Handler("h", invoice).make_file({"number": "7"}, STEP)

    assert asyncio.run(main()) == b"7"
    with pytest.raises(Fail, match="bytes or text, not NoneType"):
        Handler("h", lambda: None).make_file({}, STEP)


def test_network_libraries_load_only_when_needed():
    program = """
import sys, threading
from wfcore_adapters.performers import mail, webhook
from wfcore_adapters.performers.handlers.handler import Handler
Handler("h", lambda: None)
webhook.WebhookPerformer({}, ["10.0.0.0/8"]).close()
mail.MailPerformer("smtps://u:p@127.0.0.1", "a@example.org", print).close()
print(sorted({"urllib3", "smtplib", "ssl", "asyncio"} & set(sys.modules)), threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] 1\n"


def test_outputs_are_private_and_bounded():
    kept = {"text": "é" * 60}
    assert run(lambda: kept).outputs is not kept
    limited = Handler("h", lambda: kept, Limits(context_size=100))
    assert limited.perform(handler_call({}), None).code == "bad_result"
    assert run(lambda: {1: 2}).code == run(lambda: 10**5000).code == "bad_result"


def test_a_class_defined_after_its_handler_is_resolved_at_the_call(monkeypatch):
    def function(options: "Later"):  # noqa: F821
        return options.fast

    handler = Handler("h", function)
    monkeypatch.setitem(globals(), "Later", Options)
    assert handler.perform(handler_call({"options": {"fast": True}}), None).outputs == {"t_result": True}
