"""A queue's limits and pauses per key, and keys taking turns."""

import threading
from collections import Counter

import pytest

from support.definitions import workflow
from support.engines import PATIENCE, at_once, call, damage, rows, working
from wfcore.values.keys import fingerprint
from wfcore_adapters import Fail, InvalidInput, Queue, QueueKeyInfo
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.stores.tables import INSTANCES, QUEUE_KEYS, TICKETS
from wfcore_adapters.testing import SimulatedEngine

KEYED = call(attributes='queue="erp" queue_key="{{ tenant }}"', tenant="tenant")
KEYLESS = call("keyless", 'queue="erp"', tenant="'none'")


@pytest.fixture
def served():
    return []


@pytest.fixture
def tenants(make, served):
    """Makes an engine that notes whom it serves. The tenant `busy` answers with a Retry-After."""

    def work(tenant):
        served.append(tenant)
        if tenant == "busy":
            raise Fail(retry_after="2m")

    def tenants(*head, slots=16, **limits):
        queues = {"erp": Queue(**limits)}
        return make(*head, KEYED, work=work, workflows=[KEYLESS], queues=queues, concurrency=slots)

    return tenants


def start(engine, tenants, **options):
    return [engine.start("w", {"tenant": each}, **options) for each in tenants]


def test_a_rate_applies_to_each_key_and_to_actions_without_one(tenants, served, clock):
    first, second = (tenants(rate=2, per="1m") for _ in range(2))
    start(first, ["a"] * 5 + [7, "7", 7])
    first.start_many("keyless", [{}] * 3)
    assert (first.run_due(), second.run_due()) == (6, 0)
    assert Counter(map(str, served)) == {"a": 2, "7": 2, "none": 2}
    clock.advance("1m")
    assert second.run_due() == 4


def test_a_new_rate_counts_at_once(tenants):
    engine = tenants(rate=1, per="1d")
    start(engine, "aaa")
    assert (engine.run_due(), tenants().run_due()) == (1, 2)


def test_a_key_at_its_concurrency_holds_up_no_other(make):
    begun, finish = threading.Semaphore(0), threading.Event()

    def work(tenant):
        if tenant == "slow":
            begun.release()
            finish.wait(PATIENCE)

    first, second = (make(KEYED, work=work, queues={"erp": Queue(concurrency=2)}) for _ in range(2))
    start(first, ["slow"] * 3)
    with working(first):
        try:
            assert all(begun.acquire(timeout=PATIENCE) for _ in range(2))
            start(second, ["slow"] * 20)
            [quick] = start(second, ["quick"])
            while second.instance(quick).status != "completed":
                second.run_due()
            assert second.queues.keys("erp") == [QueueKeyInfo("slow", False, None, 21, 2)]
        finally:
            finish.set()
    second.run_due()
    assert len(first.instances(status="completed")) == 24


def test_limits_hold_while_several_workers_race_with_starts(make):
    lock, running, most = threading.Lock(), Counter(), Counter()

    def work(tenant):
        with lock:
            running[tenant] += 1
            most[tenant] = max(most[tenant], running[tenant])
        engines[0].overview()  # It takes long enough for others to overlap.
        with lock:
            running[tenant] -= 1

    def start_and_work(engine):
        for _ in range(5):
            start(engine, "abcdabcd")
            engine.run_due()

    engines = [
        make(KEYED, work=work, queues={"erp": Queue(concurrency=2, rate=25, per="1d")}) for _ in range(3)
    ]
    assert at_once([lambda engine=engine: start_and_work(engine) for engine in engines]) == [None] * 3
    engines[0].run_due()
    assert max(most.values()) <= 2
    assert [(each.waiting, each.running) for each in engines[0].queues.keys("erp")] == [(5, 0)] * 4


def test_keys_take_turns(tenants, served):
    engine = tenants(slots=1)
    start(engine, "a" * 30 + "bbbc")
    engine.run_due(max_steps=9)
    assert "".join(served) == "abcababaa"


def test_the_slots_of_a_round_are_shared_evenly(tenants, served):
    engine = tenants()
    start(engine, "a" * 40 + "b" * 40 + "c" * 40)
    engine.run_due(max_steps=60)
    assert Counter(served) == {"a": 20, "b": 20, "c": 20}


def test_retry_after_pauses_only_its_key(tenants, clock):
    engine = tenants(concurrency=1)
    start(engine, ["busy"] * 4 + ["a"] * 3)
    engine.start("keyless")
    assert [engine.run_due(), engine.run_due()] == [5, 0]
    clock.advance("2m")
    assert engine.run_due() == 1
    [busy], [queue] = engine.queues.keys("erp"), engine.queues.list()
    assert (busy.key, busy.paused_until > clock.now, queue.paused_until, queue.waiting) == (
        "busy",
        True,
        None,
        2,
    )
    engine.queues.resume("erp", key="busy")
    assert engine.run_due() == 1


def test_a_key_and_its_queue_are_paused_apart(tenants, served):
    engine = tenants()
    engine.queues.pause("erp", key=7)
    engine.queues.pause("erp")
    start(engine, ["7", "7", "a"])
    assert engine.run_due() == 0
    engine.queues.resume("erp")
    assert (engine.run_due(), served) == (1, ["a"])
    assert engine.queues.keys("erp") == [QueueKeyInfo("7", True, None, 2, 0)]
    engine.queues.resume("erp", key="7")
    assert (engine.run_due(), engine.queues.keys("erp")) == (2, [])


def test_keys_that_are_held_back_are_not_looked_at(tenants, monkeypatch):
    engine = tenants(rate=1, per="1d")
    engine.queues.pause("erp", key="paused")
    engine.start_many("w", [{"tenant": each} for each in [*range(200), *range(200), *["paused"] * 200]])
    assert engine.run_due() == 200
    read, states = [], Repository.queue_keys
    monkeypatch.setattr(Repository, "queue_keys", lambda *given: read.extend(given[2]) or states(*given))
    start(engine, ["new"])
    assert engine.run_due() == 1
    assert 0 < len(set(read)) < 10


def test_nothing_is_kept_of_keys_that_have_gone(tenants, clock):
    engine = tenants(rate=1, per="1m")
    start(engine, ["busy", *range(30)])
    engine.run_due()
    for instance_id in start(engine, ["gone", 1]):
        engine.cancel(instance_id)
    clock.advance("2m")
    engine.run_due()
    assert rows(engine, TICKETS) == []
    start(engine, ["last"])
    engine.run_due()
    assert [row.queue_key for row in rows(engine, QUEUE_KEYS)] == [fingerprint("last")]


def test_a_sensitive_key_is_listed_by_a_fingerprint_that_steers_it_too(tenants):
    engine = tenants('<input name="tenant" sensitive="true"/>')
    engine.queues.pause("erp", key="s3cret")
    start(engine, ["s3cret", "busy"])
    assert engine.run_due() == 1
    assert {each.key for each in engine.queues.keys("erp")} == {fingerprint("s3cret"), fingerprint("busy")}
    engine.queues.resume("erp", key=fingerprint("s3cret"))
    assert engine.run_due() == 1


def test_any_text_is_a_key_and_nothing_else(tenants):
    engine = tenants()
    start(engine, ["\0\ud800" + "é" * 498])
    assert engine.run_due() == 1
    with pytest.raises(InvalidInput, match="a key must not be empty"):
        engine.queues.pause("erp", key="")


def test_a_key_whose_state_is_damaged_is_paused_until_it_is_resumed(tenants):
    engine = tenants(rate=5)
    start(engine, "a")
    engine.run_due()
    damage(engine, QUEUE_KEYS, "body")
    start(engine, "ab")
    assert (engine.run_due(), engine.queues.keys("erp")) == (1, [QueueKeyInfo("a", True, None, 1, 0)])
    engine.queues.resume("erp", key="a")
    assert engine.run_due() == 1


def test_a_requeued_dead_letter_gets_its_turn(tenants):
    [broken, _] = start(tenants(), "aa")
    engine = tenants()
    restore = damage(engine, INSTANCES, "head", id=broken)
    assert engine.run_due() == 1
    restore()
    engine.dead_letters.requeue(broken)
    assert engine.run_due() == 1


@pytest.mark.parametrize("db_url", ["postgres"], indirect=True)
def test_a_hosts_open_transaction_neither_holds_a_key_up_nor_loses_its_turn(tenants, host):
    engine = tenants()
    [locked, *_] = start(engine, "baa")
    start(engine, "a", connection=host)
    engine.signal(locked, "go", connection=host)
    assert engine.run_due() == 2
    host.commit()
    assert engine.run_due() == 2


def test_simulated_time_reaches_a_key_that_was_held_back_before_its_action_came(served):
    handlers, queues = {"work": lambda tenant: served.append(tenant)}, {"erp": Queue(rate=1, per="1m")}
    with SimulatedEngine(workflows=[workflow(KEYED)], handlers=handlers, queues=queues) as engine:
        start(engine, "a")
        engine.run_due()
        start(engine, "a")
        engine.advance("1m")
    assert served == ["a", "a"]
