"""A wrong argument gets one of our errors, which names it, and changes nothing."""

from functools import partial
from pathlib import Path

import pytest

from support.engines import call, everything_stored, raising
from wfcore import Limits
from wfcore.problems import WfcoreError
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import ConfigurationError, InvalidInput, NotFound
from wfcore_adapters.performers.handler_api import Fail

WRONG_KEYWORDS = {
    "store": [None, Path("x.db")],
    "workflows": [5, [None], "no/such.xml", "a\0b"],
    "handlers": [[print], {"h": 5}],
    "concurrency": [0, "8", True],
    "lease": [0, "soon"],
    "clock": [5],
    "settings": ["A=1"],
    "smtp": [25, "mail.example.org"],
    "mail_from": [5],
    "timer_retries": [-1],
    "queues": [["erp"], {"erp": 5}, {"erp": {"rate": "5/s"}}, {"erp": {"speed": 1}}, {None: {}}],
    "allow_hosts": [5, [5]],
    "around_handler": [5],
    "limits": [{"context_size": 5}, Limits(context_size="1MB")],
    "webhook_performer": ["x"],
    "tracer_provider": ["x"],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, v) for name, values in WRONG_KEYWORDS.items() for v in values]
)
def test_a_wrong_keyword(name, value):
    with pytest.raises(ConfigurationError):
        Engine(**{"store": "sqlite:///:memory:"} | {name: value})


def test_a_param_that_does_not_fit_is_reported_at_start_up():
    engine = Engine("sqlite:///:memory:", workflows=[call(amout="1")])
    with pytest.raises(ConfigurationError, match="did you mean 'amount'"):
        engine.handler("work")(lambda amount: None)
    with pytest.raises(ConfigurationError, match="no name"):
        engine.handler(partial(print))


@pytest.fixture
def commands(make):
    """An engine, and each call with arguments that would do."""
    human = '<task type="human" id="h"><field name="x"/></task>'
    engine = make("<timer/>", human, workflows=[call()], work=raising(Fail()))
    started = engine.start("w")
    engine.start("a")
    engine.run_due()
    reviews, actor = engine.reviews, {"actor": "u:3"}
    entry = {"entry_id": reviews.list()[0].id, "revision": None, "note": "n", **actor}
    page = {"limit": 5, "after": None}
    return engine, [
        (engine.start, {"workflow": "w", "context": {}, "ref": None, "labels": {}, "again": False, **actor}),
        (engine.start_many, {"workflow": "w", "contexts": [{}], "refs": [None]}),
        (engine.signal, {"instance_id": started, "name": "s", "payload": None, **actor}),
        (engine.cancel, {"instance_id": started, **actor}),
        (engine.instance, {"instance_id": started, "connection": None}),
        (engine.instances, {"ref": None, "workflow": "w", "status": None, "labels": {}, **page}),
        (engine.history, {"instance_id": started, "last": 1}),
        (engine.definition, {"workflow": "w"}),
        (engine.migrate, {"target": "w", **actor}),
        (engine.purge, {"older_than": 5}),
        (engine.run_due, {"max_steps": 1, "stop_event": None}),
        (engine.subscribe, {"kind": "task_opened", "subscriber": print}),
        (engine.tasks.list, {"role": None, "roles": None, "assignee": None, **page}),
        (engine.tasks.delegate, {"task_id": engine.tasks.list()[0].id, "to": "u:4", "note": "n", **actor}),
        (engine.tasks.complete, {"task_id": engine.tasks.list()[0].id, "outcome": None, "data": {}, **actor}),
        (reviews.list, {"status": None, "roles": None, **page}),
        (reviews.get, {"entry_id": entry["entry_id"]}),
        (reviews.counts, {"roles": None}),
        (reviews.disturbances, {"roles": None, "limit": None}),
        (reviews.note, entry | {"state": "s"}),
        (reviews.handover, entry | {"to": "u:4", "role": None}),
        (reviews.release, entry | {"set": {}, "checked": False, "newest": False, "record_version": None}),
        (reviews.release_many, {"entry_ids": [], "set": {}, **actor}),
        (reviews.confirm, entry | {"outputs": {}}),
        (engine.timers.wake, {"workflow": "w", **actor}),
        (engine.queues.pause, {"name": "erp"}),
        (engine.dead_letters.list, {"limit": None}),
        (engine.dead_letters.requeue, {"letter_id": "x"}),
    ]


def test_no_wrong_argument_gets_through(commands):
    engine, calls = commands
    before, accepted = everything_stored(engine), []
    for command, good in calls:
        for name in good:
            for wrong in (object(), float("nan"), [object()], {"x": object()}, b"x"):
                try:
                    command(**good | {name: wrong})
                except WfcoreError:
                    continue
                except Exception as error:
                    wrong = error
                accepted.append((command.__qualname__, name, wrong))
    assert accepted == []
    assert everything_stored(engine) == before


def test_text_is_no_list_and_no_flag(commands):
    engine, _ = commands
    with pytest.raises(InvalidInput, match="roles must be a list"):
        engine.reviews.counts(roles="team_lead")
    with pytest.raises(InvalidInput, match="checked must be True or False"):
        engine.reviews.release(engine.reviews.list()[0].id, actor="u:3", checked="false")
    with pytest.raises(InvalidInput, match=r"payload\.x\[0\]: nan"):
        engine.signal("any", "s", {"x": [float("nan")]})


@pytest.mark.parametrize("unknown", ["", "\0", "\ud800", "x" * 9000, "a.b.c", "' OR 1=1 --"], ids=range(6))
def test_an_id_that_names_nothing(commands, unknown):
    engine, _ = commands
    claim = partial(engine.reviews.claim, actor="u:3")
    for command in (engine.cancel, engine.history, engine.tasks.complete, claim, engine.dead_letters.remove):
        with pytest.raises(NotFound):
            command(unknown)
