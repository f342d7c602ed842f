import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest

from support.engines import PATIENCE, at_once, call, damage, everything_stored, rows, working
from wfcore_adapters import InvalidInput
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.stores.port import Lock
from wfcore_adapters.stores.tables import INSTANCES, LISTENERS, MESSAGES
from wfcore_adapters.testing import SimulatedEngine
from workers.harness import until

on_postgres = pytest.mark.parametrize("db_url", ["postgres"], indirect=True)


def wait(attributes="", id="a", name="paid"):
    return f'<task type="wait" id="{id}" signal="{name}" key="{{{{ k }}}}" {attributes}/>'


def beside(*tasks, join="all"):
    branches = "".join(f"<branch>{each}</branch>" for each in tasks)
    return f'<task type="parallel" id="p" join="{join}">{branches}</task>'


def got(engine, *ids, task="a"):
    return [engine.instance(each).context.get(f"{task}_payload") for each in ids]


def lock_messages(engine, host):
    engine.store.transact(lambda tx: tx.find(MESSAGES, lock=Lock.WAIT), connection=host).unwrap()


def test_each_message_wakes_the_oldest_wait_whichever_came_first(make):
    engine = make(wait())
    engine.publish("paid", 7, "early")
    ids = [engine.start("w", {"k": key}) for key in ("7", 8, 7, 7)]
    asyncio.run(engine.aio.publish("paid", "7", "late"))
    assert got(engine, *ids) == [None] * 4
    engine.run_due()
    assert got(engine, *ids) == ["early", None, "late", None]
    engine.cancel(ids[1])
    engine.signal(ids[3], "paid")
    assert rows(engine, LISTENERS) == []


def test_more_than_a_round_holds_are_matched_in_one_pass(make):
    engine = make(wait())
    ids = engine.start_many("w", [{"k": 7}] * 150)
    for number in range(150):
        engine.publish("paid", 7, number)
    engine.run_due()
    assert got(engine, *ids) == list(range(150))


def test_an_id_counts_per_name_for_as_long_as_it_is_kept_also_once_taken(make, clock):
    engine = make(wait())
    ids = engine.start_many("w", [{"k": 7}] * 3)
    engine.publish("other", 7, id="x")
    for payload, later in ((1, "1h"), (2, 1), (3, 0)):
        engine.publish("paid", 7, payload, id="x", keep="1h")
        engine.run_due()
        clock.advance(later)
    assert got(engine, *ids) == [1, 3, None]


def test_a_message_for_a_wait_that_was_there_outlasts_its_keep_a_purge_and_its_id(make, clock):
    engine = make(wait())
    ids = engine.start_many("w", [{"k": 7}] * 2)
    engine.publish("paid", 7, 1, id="x", keep=0)
    clock.advance("2d")
    engine.purge(0)
    engine.publish("paid", 7, 2, id="x")
    assert engine.overview().expired_messages == 0
    engine.run_due()
    assert got(engine, *ids) == [1, 2]


def test_expired_messages_are_counted_listed_and_purged(make, clock):
    engine = make(wait())
    engine.start("w", {"k": 0})
    for key in range(4):
        engine.publish("paid", key, "private", id=f"m{key}", keep="1h" if key < 3 else "9d")
    engine.run_due()
    clock.advance("2h")
    late = engine.start("w", {"k": 1})
    engine.run_due()
    first = engine.expired_messages(limit=1)
    listed = [*first, *engine.expired_messages(after=first.next)]
    assert [(each.name, each.key, each.id) for each in listed] == [("paid", "1", "m1"), ("paid", "2", "m2")]
    assert "private" not in repr(listed)
    assert got(engine, late) == [None]
    engine.purge("2h")
    engine.purge(0, dry_run=True)
    assert engine.overview().expired_messages == 2
    engine.purge(0)
    assert (engine.overview().expired_messages, len(rows(engine, MESSAGES))) == (0, 1)


def test_the_key_of_an_expired_message_is_masked_where_it_may_be_sensitive(make, clock):
    engine = make('<input name="k" sensitive="true"/>', wait())
    for name in ("paid", "other"):
        engine.publish(name, "tok_4711", keep=0)
    engine.run_due()
    clock.advance(1)
    assert [each.key for each in make().expired_messages()] == ["***", "tok_4711"]


def test_a_misfit_is_offered_once_blocks_nothing_and_stays_for_another_wait(make):
    engine = make(
        '<signal name="paid" type="integer"/>', wait(), workflows=[f'<workflow id="lax">{wait()}</workflow>']
    )
    strict = engine.start("w", {"k": 7})
    for payload in ("no number", "neither", 5):
        engine.publish("paid", 7, payload)
        engine.run_due()
    lax = engine.start("lax", {"k": 7})
    engine.run_due()
    assert got(engine, strict, lax) == [5, "no number"]
    assert sum("was not taken" in line.message for line in engine.history(strict)) == 2


@pytest.mark.parametrize("stepper", ["worker", "signal", "hold", "review"])
@pytest.mark.parametrize(("published_at", "payload"), [(60, 1), (61, None)])
def test_published_by_the_deadline_is_in_time_whoever_steps_the_instance(
    make, clock, stepper, published_at, payload
):
    other = '<task type="wait" id="b" signal="go"/>'
    engine = make(beside(wait('timeout="60"') + call("next"), other, '<task type="fail" id="c"/>'))
    instance = engine.start("w", {"k": 7})
    [entry] = engine.reviews.list()
    clock.advance(published_at)
    engine.publish("paid", 7, 1)
    clock.advance("1h")
    {
        "worker": engine.run_due,
        "signal": partial(engine.signal, instance, "go"),
        "hold": engine.hold,
        "review": partial(engine.reviews.confirm, entry.id, actor="user:1"),
    }[stepper]()
    assert got(engine, instance) == [payload]
    following = "error" if stepper == "hold" else "executing"
    wanted = ("next", following) if payload else ("a", "error")
    assert wanted in engine.instance(instance).tasks.items()


def test_messages_and_deadlines_of_one_instance_count_in_their_order(make, clock):
    engine = make(
        beside(wait('timeout="60"'), wait(id="b", name="shipped"), wait('timeout="10"', "c", "lost"))
    )
    instance = engine.start("w", {"k": 7})
    for name in ("lost", "paid", "shipped"):
        clock.advance(25)
        engine.publish(name, 7, name)
    engine.run_due()
    assert [got(engine, instance, task=task) for task in "abc"] == [["paid"], ["shipped"], [None]]


def test_a_misfit_does_not_cost_a_wait_the_next_message_that_was_in_time(make, clock):
    both = beside(wait('timeout="60"'), wait(id="b", name="shipped"))
    engine = make('<signal name="paid" type="integer"/><signal name="shipped"/>', both)
    instance = engine.start("w", {"k": 7})
    for name, payload in (("paid", "no number"), ("paid", 1), ("shipped", 2)):
        clock.advance(25)
        engine.publish(name, 7, payload)
    engine.run_due()
    assert [got(engine, instance, task=task) for task in "ab"] == [[1], [2]]


def test_a_wait_at_its_deadline_leaves_an_older_wait_its_message(make, clock):
    engine = make(wait('timeout="{{ t }}"'))
    older, younger = (engine.start("w", {"k": 7, "t": timeout}) for timeout in ("1d", 5))
    engine.publish("paid", 7, 1)
    clock.advance(6)
    engine.set_variables(younger, {"x": 1}, actor="user:1")
    engine.run_due()
    assert got(engine, older, younger) == [1, None]


def test_a_kept_message_counts_for_a_timeout_that_has_passed(make):
    engine = make(wait('timeout="0"'))
    engine.publish("paid", 7, 1)
    engine.run_due()
    ids = engine.start_many("w", [{"k": 7}] * 2)
    engine.run_due()
    assert [engine.instance(each).status for each in ids] == ["completed", "active_with_errors"]


def test_a_dead_letter_holds_up_no_message_and_listens_again_once_requeued(make):
    engine = make(wait())
    broken, sound = engine.start_many("w", [{"k": 7}] * 2)
    restore = damage(engine, INSTANCES, "head", id=broken)
    for payload in (1, 2):
        engine.publish("paid", 7, payload)
    engine.run_due()
    restore()
    engine.dead_letters.requeue(broken)
    engine.run_due()
    assert got(engine, broken, sound) == [2, 1]


def test_a_damaged_message_holds_up_no_other(make, clock):
    engine = make(wait())
    engine.publish("paid", 7, 1)
    damage(engine, MESSAGES, "body")
    engine.publish("paid", 7, 2)
    instance = engine.start("w", {"k": 7})
    engine.run_due()
    clock.advance("2d")
    assert (got(engine, instance), [each.name for each in engine.expired_messages()]) == ([2], ["(damaged)"])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"key": None}, "a key must be text or a number, not null"),
        ({"key": True}, "a key must be text or a number"),
        ({"key": ""}, "a key must not be empty"),
        ({"name": ""}, "a message's name must be"),
        ({"id": ""}, "a message's id must be"),
        ({"keep": "soon"}, "keep: "),
        ({"payload": object()}, "payload"),
    ],
)
def test_bad_arguments_are_named(given, cause):
    with SimulatedEngine() as engine, pytest.raises(InvalidInput, match=cause):
        engine.publish(**{"name": "paid", "key": 7} | given)


def test_a_simulated_engine_delivers():
    with SimulatedEngine(
        f'<workflow id="w"><task type="wait" id="nap" for="1h"/>{wait()}</workflow>'
    ) as engine:
        instance = engine.start("w", {"k": 7})
        engine.publish("paid", 7, 1)
        engine.advance("1h")
        assert got(engine, instance) == [1]


# Races


def test_a_message_stands_or_falls_with_the_hosts_transaction(make, host):
    engine = make(wait())
    instance = engine.start("w", {"k": 7})
    for payload, end in (("undone", host.rollback), ("meant", host.commit)):
        host.execute("BEGIN" if type(host).__module__ == "sqlite3" else "SELECT 1")
        engine.publish("paid", 7, payload, id="x", connection=host)
        end()
        engine.run_due()
    assert got(engine, instance) == ["meant"]
    assert "undone" not in everything_stored(engine)


@on_postgres
@pytest.mark.parametrize("slow", ["publish", "start"])
@pytest.mark.parametrize("commits", ["after the round", "within the round"])
def test_whichever_side_commits_later_finds_the_other(make, host, monkeypatch, slow, commits):
    engine = make(wait())
    engine.overview()
    engine.publish("paid", 7, 1, connection=host if slow == "publish" else None)
    instance = engine.start("w", {"k": 7}, connection=host if slow == "start" else None)
    clearing = "keep_listeners" if slow == "publish" else "keep_messages"
    clear = getattr(Repository, clearing)

    def overtaken(repo, found):
        monkeypatch.undo()
        host.commit()
        make(wait()).run_due()
        return clear(repo, found)

    if commits == "within the round":
        monkeypatch.setattr(Repository, clearing, overtaken)
    engine.run_due()
    host.commit()
    engine.run_due()
    assert got(engine, instance) == [1]


@on_postgres
def test_locked_instances_hold_up_only_their_own_messages(make, host):
    engine = make(wait())
    *locked, free = engine.start_many("w", [{"k": key} for key in range(71)])
    for instance in locked:
        engine.set_variables(instance, {"x": 1}, actor="user:1", connection=host)
    for key in range(71):
        engine.publish("paid", key, key)
    engine.run_due()
    assert got(engine, locked[1], free) == [None, 70]
    host.commit()
    engine.run_due()
    assert got(engine, *locked) == list(range(70))


@on_postgres
def test_a_timeout_waits_for_a_message_that_another_transaction_has_locked(make, host, clock):
    engine = make(wait('timeout="5"'))
    instance = engine.start("w", {"k": 7})
    engine.publish("paid", 7, 1, id="x")
    clock.advance(6)
    lock_messages(engine, host)
    engine.publish("paid", 7, 2, id="x")
    engine.run_due()
    assert engine.instance(instance).tasks == {"a": "waiting"}
    host.rollback()
    engine.run_due()
    assert got(engine, instance) == [1]


@on_postgres
@pytest.mark.parametrize("command", ["signal", "hold", "review"])
def test_a_command_waits_for_a_locked_message_before_it_fires_the_timeout(make, host, clock, command):
    other = '<task type="wait" id="b" signal="go"/>'
    engine = make(beside(wait('timeout="5"') + call("next"), other, '<task type="fail" id="c"/>'))
    instance = engine.start("w", {"k": 7})
    [entry] = engine.reviews.list()
    engine.publish("paid", 7, 1)
    clock.advance(6)
    lock_messages(engine, host)
    commands = {
        "signal": partial(engine.signal, instance, "go"),
        "hold": engine.hold,
        "review": partial(engine.reviews.confirm, entry.id, actor="user:1"),
    }
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(commands[command])
        until(lambda: done.done() or host.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
        host.rollback()
        done.result(PATIENCE)
    assert got(engine, instance) == [1]


@on_postgres
def test_an_outcome_is_put_off_while_a_message_that_was_in_time_is_locked(make, host, clock, monkeypatch):
    def work():
        engine.publish("paid", 7, 1)
        lock_messages(engine, host)
        clock.advance(6)

    def freed_once_passed_over(repo, messages, lock):
        assert lock is Lock.SKIP or not host.info.transaction_status, "a worker waits for the host"
        found = lock_untaken(repo, messages, lock)
        if messages and not found and clock() > deadline:
            host.rollback()
        return found

    engine = make(beside(wait('timeout="5"'), call("b")), work=work)
    instance, lock_untaken = engine.start("w", {"k": 7}), Repository.lock_untaken
    deadline = clock() + timedelta(seconds=5)
    monkeypatch.setattr(Repository, "lock_untaken", freed_once_passed_over)
    engine.run_due()
    assert (engine.instance(instance).status, got(engine, instance)) == ("completed", [1])


@on_postgres
def test_a_command_gets_the_next_message_if_another_wait_has_just_taken_the_first(make, clock, monkeypatch):
    def overtaken(repo, messages, lock):
        monkeypatch.undo()
        engine.store.transact(lambda tx: Repository(tx).take_message(first)).unwrap()
        return repo.lock_untaken(messages, lock)

    engine = make(beside(wait('timeout="5"'), '<task type="wait" id="b" signal="go"/>'))
    instance = engine.start("w", {"k": 7})
    engine.publish("paid", 7, 1)
    [first] = rows(engine, MESSAGES)
    engine.publish("paid", 7, 2)
    clock.advance(6)
    monkeypatch.setattr(Repository, "lock_untaken", overtaken)
    engine.signal(instance, "go")
    assert got(engine, instance) == [2]


@on_postgres
def test_a_message_that_commits_after_the_timeout_has_fired_ends_as_expired(make, host, clock):
    engine = make(wait('timeout="5"'))
    instance = engine.start("w", {"k": 7})
    engine.publish("paid", 7, 1, keep=5, connection=host)
    clock.advance(6)
    engine.run_due()
    host.commit()
    engine.run_due()
    assert (engine.instance(instance).tasks, engine.overview().expired_messages) == ({"a": "error"}, 1)


def test_racing_callers_and_workers_take_each_message_once(make, host):
    engine, other, count = make(wait()), make(wait()), 60
    other.overview()

    def start():
        return [engine.start("w", {"k": number % 5}) for number in range(count)]

    def publish(numbers):
        for number in numbers:
            other.publish("paid", number % 5, number, id=f"m{number}")

    def in_a_transaction():
        for number in range(count, count + 10):
            host.execute("BEGIN IMMEDIATE" if type(host).__module__ == "sqlite3" else "SELECT 1")
            engine.publish("paid", number % 5, number, connection=host)
            yield engine.start("w", {"k": number % 5}, connection=host)
            host.commit()

    callers = [start, partial(publish, range(count)), partial(publish, range(count)[::-1])]
    with working(engine), working(other), ThreadPoolExecutor(1) as thread:
        racing = thread.submit(at_once, callers)
        own = list(in_a_transaction())
        ids, *errors = racing.result(PATIENCE)
        patience = time.monotonic() + PATIENCE
        while engine.instances(status="active") and time.monotonic() < patience:
            time.sleep(0.01)
    assert errors == [None, None]
    assert sorted(got(engine, *ids, *own)) == list(range(count + 10))
    assert [row.fate for row in rows(engine, MESSAGES)] == ["taken"] * (count + 10)
