"""An instance finishes on the version that it began with, and moves only where it is clear where it stands."""

import logging
import threading

import pytest

from python.sources import HEAD, workflow
from wfcore.graph import mermaid
from wfcore.python.translation import translate
from wfcore_adapters import ConfigurationError, Engine


def version(body, head=HEAD):
    return translate(workflow(body, head)).unwrap().definition.version


def test_only_what_the_workflow_does_makes_a_version():
    plain = version("x = work(LIMIT)\nreturn x + 1")
    assert version('"""Adds."""\n\nx: int = work(  # The limit.\n    n=LIMIT,\n)\nreturn (x\n  + 1)') == plain
    assert (
        version(
            "x = work(LIMIT)\nreturn x + 1", "\n\n" + HEAD.replace("-> int: return n", "-> int: return 2")
        )
        == plain
    )
    assert version("x = work(LIMIT)\nreturn x + 1", HEAD.replace("Line), 5", "Line), 6")) != plain


def test_an_instance_finishes_after_its_function_was_edited_and_a_step_retired(db_url, caplog):
    old, new = workflow("paid.wait()\nreturn work(n) + 1"), workflow("return 100")
    with Engine(db_url, workflows=[old]) as engine:
        run = engine.start(old(4))
        engine.signal(run, "paid", {"sku": "a", "price": 1})
    with Engine(db_url, workflows=[new]) as engine:
        with pytest.raises(ConfigurationError, match="the handler 'work' is no longer registered"):
            engine.check_handlers()
        with caplog.at_level(logging.ERROR):
            (stop := threading.Event()).set()
            engine.run_forever(stop)
        assert "'work' is no longer registered" in caplog.text
    with Engine(db_url, workflows=[new], handlers={"work": lambda n: n}) as engine:
        later = engine.start(new())
        engine.run_due()
        assert (engine.result(run), engine.result(later)) == (5, 100)


def migrated(url, old, new):
    with Engine(url, workflows=[first := workflow(old)]) as engine:
        run = engine.start(first())
        engine.run_due()
    with Engine(url, workflows=[workflow(new)]) as engine:
        [moved] = engine.migrate(run)
        engine.signal(run, "paid", {"sku": "a", "price": 1})
        engine.signal(run, "paid", {"sku": "b", "price": 1})
        engine.run_due()
        return moved.reasons, engine.instance(run).result


def test_an_instance_migrates_by_the_authors_names(sqlite_url):
    old = "total = work(2)\nif total:\n    paid.wait()\nreturn total"
    assert migrated(sqlite_url, old, old + " + work(40)") == ((), 42)


def test_two_calls_that_cannot_be_told_apart_refuse_a_migration_unless_they_are_named(sqlite_url):
    old = "a = paid.wait({})\nb = paid.wait({})\nreturn a.sku + b.sku"
    new = "b = paid.wait({1})\na = paid.wait({0})\nreturn a.sku + b.sku"
    reasons, result = migrated(sqlite_url, old.format("", ""), new.format("", ""))
    assert "wait_paid is one of several such calls" in reasons[0]
    assert result == "ab"
    names = "name='first'", "name='second'"
    assert migrated(sqlite_url, old.format(*names), old.format(*names) + " + '!'") == ((), "ab!")


def test_the_diagram_has_the_authors_names():
    chart = mermaid(translate(workflow("for sku in ns:\n    total = work(sku)")).unwrap().definition)
    assert "for_sku" in chart
    assert "work<br>call<br>handler = work<br>into = total" in chart
