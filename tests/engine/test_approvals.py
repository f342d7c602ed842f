import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from wfcore import Refused
from wfcore_adapters import InvalidInput

HUMAN = '<task type="human" id="ok" role="lead" exclude="user:ann" {}/>'


def held_by(engine, assignee, **filters):
    return [task.id for task in engine.tasks.list(assignee=assignee, **filters)]


def test_lists_follow_the_assignee(make):
    engine = make(HUMAN.format('assignee="user:bob"'))
    engine.start_many("w", [{}] * 3)
    one, two, three = held_by(engine, "user:bob")
    engine.tasks.delegate(one, "user:cem", actor="user:dora")
    engine.tasks.give_back(two, actor="user:bob")
    assert (held_by(engine, "user:bob"), held_by(engine, "user:cem", roles=["lead"])) == ([three], [one])
    assert held_by(engine, "user:cem", role="clerk") == []
    assert (engine.tasks.get(two).assignee, engine.tasks.get(two).excluded) == (None, ("user:ann",))
    with pytest.raises(Refused, match="user:ann is excluded"):
        make().tasks.complete(two, actor="user:ann")
    engine.tasks.complete(one, actor="user:cem")
    assert held_by(engine, "user:cem") == []
    with pytest.raises(Refused):
        engine.tasks.claim(one, actor="user:cem")


def test_one_of_several_claims_wins(make):
    engine = make(HUMAN.format(""))
    engine.start("w")
    [task] = engine.tasks.list()

    def claim(actor):
        with suppress(Refused):
            engine.tasks.claim(task.id, actor=actor)
            return actor

    with ThreadPoolExecutor(5) as threads:
        winners = list(filter(None, threads.map(claim, [f"user:{n}" for n in range(5)])))
    assert winners == [engine.tasks.get(task.id).assignee]


def test_a_claim_goes_with_the_hosts_transaction(make, host):
    engine = make(HUMAN.format(""))
    engine.start("w")
    [task] = engine.tasks.list()
    host.execute("CREATE TEMP TABLE own AS SELECT 1")
    engine.tasks.claim(task.id, actor="user:bob", connection=host)
    host.rollback()
    assert engine.tasks.get(task.id).assignee is None
    engine.tasks.complete(task.id, actor="user:cem")


def test_the_commands_can_be_awaited_and_need_names(make):
    engine = make(HUMAN.format(""))
    started = engine.start("w")
    [task], tasks = engine.tasks.list(), engine.aio.tasks

    async def work():
        await tasks.claim(task.id, actor="user:bob")
        await tasks.delegate(task.id, "user:cem", actor="user:bob", note="Yours")
        await tasks.give_back(task.id, actor="user:cem")

    asyncio.run(work())
    lines = [each.message for each in engine.history(started)[-3:]]
    assert lines == ["Claimed", "Delegated from user:bob to user:cem: Yours", "Given back"]
    for to, actor in (("", "user:bob"), ("a\0", "user:bob"), (None, "user:bob"), ("user:cem", None)):
        with pytest.raises(InvalidInput):
            engine.tasks.delegate(task.id, to, actor=actor)
