"""Slips that are easy to make on the first day, each answered with its cause."""

import asyncio
import multiprocessing
from contextlib import contextmanager
from functools import wraps

import pytest
from returns.result import Success

import wfcore
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.options import Queue
from wfcore_adapters.errors import ConfigurationError, InvalidInput
from wfcore_adapters.performers.handler_api import Done
from wfcore_adapters.testing import SimulatedEngine

PAY = b'<task type="call" id="pay" handler="pay"/>'
MEMORY = "sqlite:///:memory:"


@pytest.mark.parametrize(
    ("returned", "unknown"),
    [
        (wfcore.Failed("pay", "declined"), False),
        (Success(wfcore.Failed("pay", "declined")), False),
        (Done(wfcore.Failed("pay", "declined")), False),
        (wfcore.Postponed("pay", "later"), False),
        (wfcore.Succeeded("pay", {"total": 12}), True),
        (wfcore.Failed("pay", "no answer", unknown=True), True),
        (wfcore.Lost("pay", "reply_lost"), True),
    ],
)
def test_an_event_of_the_core_is_not_taken_for_a_handlers_outputs(returned, unknown):
    with SimulatedEngine(PAY, {"pay": lambda: returned}) as engine:
        instance = engine.start("pay")
        engine.run_due()
        [entry] = engine.reviews.list()
        assert (entry.code, entry.unknown) == ("bad_result", unknown)
        assert "raise Fail or Postpone" in entry.error
        assert engine.instance(instance).context == {}


@pytest.mark.parametrize(
    ("limits", "message"),
    [(4, r"the queue 'erp' must be a Queue\(.*, not int"), (Queue(rate="10/s"), "rate must be a number")],
)
def test_a_queues_limits_in_another_form_are_shown_the_right_one(limits, message):
    with pytest.raises(ConfigurationError, match=message):
        Engine(MEMORY, queues={"erp": limits})


@contextmanager
def around_with(argument):
    yield


@pytest.mark.parametrize("around", [around_with, lambda argument: argument])
def test_an_around_handler_that_needs_arguments_is_refused_at_once(around):
    with pytest.raises(ConfigurationError, match=r"without arguments.*'argument'"):
        Engine(MEMORY, around_handler=around)


def test_a_decorator_may_supply_the_arguments_of_an_around_handler():
    supplied = wraps(around_with)(lambda: around_with("database"))
    with SimulatedEngine(PAY, {"pay": lambda: None}, around_handler=supplied) as engine:
        instance = engine.start("pay")
        engine.run_due()
        assert engine.instance(instance).status == "completed"


def test_the_async_worker_heeds_any_event_that_the_plain_one_does():
    stop = multiprocessing.Event()
    with Engine(MEMORY, workflows=[PAY], handlers={"pay": lambda: stop.set()}) as engine:
        instance = engine.start("pay")
        asyncio.run(asyncio.wait_for(engine.aio.run_forever(stop), 30))
        assert engine.instance(instance).status == "completed"
        with pytest.raises(InvalidInput, match="stop_event must be"):
            asyncio.run(asyncio.wait_for(engine.aio.run_forever(True), 30))


def test_a_suggested_status_is_written_as_it_is_typed():
    with Engine(MEMORY) as engine, pytest.raises(InvalidInput, match=r"did you mean 'completed'\?"):
        engine.instances(status="complete")


def test_parsing_a_files_name_asks_for_its_content():
    assert str(wfcore.parse("flows/order.xml").failure()).endswith("pass the file's content, not its name")


@pytest.mark.parametrize("instance_id", [7, {"order_id": 7}])
def test_an_id_that_is_no_text_is_refused(instance_id):
    definition = wfcore.parse('<task type="stop" id="end"/>').unwrap()
    assert "id must be text" in str(wfcore.start(definition, instance_id).failure())


@pytest.mark.parametrize("call", ["instance", "history", "cancel"])
def test_a_ref_that_names_nothing(make, call):
    with pytest.raises(LookupError, match="there is no instance 'order:7'"):
        getattr(make(), call)("order:7")
