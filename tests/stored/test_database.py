"""Each stored database is opened and worked to its end. The engine is given no definition: they are in there."""

import re

import pytest

from stored.fixtures import AMOUNT
from stored.in_engine import find, finish
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import StoreError


def test_every_instance_is_finished_and_nothing_is_done_twice(stored, engine, calls):
    cases = stored.cases
    assert {name: find(engine, name).tasks for name in cases} == {name: c.live for name, c in cases.items()}
    finish(engine, stored)
    for name in cases:
        instance = find(engine, name)
        done = [step.task for step, _ in calls[instance.id]]
        done += [sent.task for sent in engine.webhooks + engine.mails if sent.instance_id == instance.id]
        if child := instance.context.get("spawn_instance"):
            done.append("spawn")
            assert engine.instance(child).result == AMOUNT
        stored.check_end(name, instance.status, instance.context, done)

    assert engine.reviews.list() == engine.tasks.list() == engine.dead_letters.list() == []
    assert (engine.purge(0), engine.instances()) == (len(cases) + stored.others, [])


def test_earlier_ends_are_in_the_last_day(engine):
    ended = [each for each in engine.instances(limit=None) if each.status.finished]
    assert sum(hour.ended for hour in engine.activity()) == len(ended) > 0


def test_every_unfinished_instance_says_what_it_waits_for(engine):
    for instance in engine.instances(limit=None):
        assert bool(engine.standing(instance.id).steps) != instance.status.finished, instance.ref


def test_its_schema_becomes_that_of_a_new_database(database):
    """This fails if a migration that has been released is edited, instead of being followed by another."""

    def layout_after_opening():
        with Engine(database.url) as engine:
            engine.instances()
        return [(name, re.sub(r"--.*|\s", "", text or "")) for name, text in database.layout()]

    upgraded = layout_after_opening()
    for table in database.tables():
        database.run(f"DROP TABLE {table}")
    assert upgraded == layout_after_opening()


def test_a_later_database_is_refused_untouched(database, engine):
    database.run("INSERT INTO @schema_versions VALUES (9999)")
    before = database.layout(), database.contents()
    for use in (engine.instances, engine.run_due, lambda: engine.start("failed"), lambda: engine.purge(0)):
        with pytest.raises(StoreError, match="schema version 9999"):
            use()
    assert (database.layout(), database.contents()) == before
