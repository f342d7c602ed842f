"""The store's contract with whole workflows on top. Subclass `EngineContract` in pytest, with a `store` fixture."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import count
from random import Random
from typing import Literal, TypeAlias

from returns.result import Failure, Result

from wfcore import Status
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.options import Queue
from wfcore_adapters.errors import StoreError
from wfcore_adapters.performers.handler_api import Fail, Step
from wfcore_adapters.stores.contract import StoreContract
from wfcore_adapters.stores.port import Store, StoreFailure, T, Transaction
from wfcore_adapters.testing.engine import SimulatedEngine

_ORDER = """
<workflow id="order">
  <task type="for_each" id="lines" items="range(size)" concurrency="40" collect="item">
    <task type="call" id="pick" handler="pick" queue="depot"><param name="item">{{ item }}</param></task>
  </task>
  <task type="human" id="approval" role="{{ name }}"/>
  <task type="wait" id="payment" signal="paid" key="{{ name }}"/>
  <task type="wait" id="parcel" signal="shipped"/>
  <task type="wait" id="rest" for="1d"/>
  <task type="return" id="done"><value>{{ [lines_results, payment_payload, parcel_payload] }}</value></task>
</workflow>"""
_PAYOUT = """
<workflow id="payout">
  <task type="call" id="reserve" handler="work" idempotent="true"/>
  <task type="call" id="pay" handler="work"/>
  <task type="call" id="book" handler="work" idempotent="true" queue="ledger"/>
</workflow>"""
_STEPS = ("reserve", "pay", "book")
# The longest that the engine takes, in characters of four bytes, and with no pattern to compress.
_LONGEST_NAME = "".join(map(chr, Random(0).sample(range(0x20000, 0x2A000), 500)))

_Fault: TypeAlias = Literal["crash before", "crash after", "doubt before", "doubt after"]


class _Crash(BaseException):
    pass


class _Faulty:
    """Passes on to a store, up to a fault just before or after one of its commits."""

    def __init__(self, store: Store, fault: _Fault, commits: int) -> None:
        self._store, self._fault, self._commits = store, fault, commits
        self.listen, self.close = store.listen, store.close

    @property
    def has_struck(self) -> bool:
        return self._commits < 0

    def transact(
        self, work: Callable[[Transaction], T], *, write: bool = True, connection: object = None
    ) -> Result[T, StoreFailure]:
        def cut_short(transaction: Transaction) -> None:
            work(transaction)
            raise _Crash

        if self.has_struck and self._fault.startswith("crash"):
            raise _Crash
        self._commits -= write
        if not (write and self._commits == -1):
            return self._store.transact(work, write=write, connection=connection)
        with suppress(_Crash):
            self._store.transact(cut_short if self._fault.endswith("before") else work).unwrap()
        if self._fault.startswith("crash"):
            raise _Crash
        return Failure(StoreFailure("The answer was lost.", transient=True, in_doubt=True))


def _payouts(store: Store, fault: _Fault) -> Iterator[tuple[SimulatedEngine, str, Counter[str]]]:
    """For each commit in turn, a payout with the fault there: the engine that ended it, its id, and its calls."""
    calls = Counter[str]()

    def work(step: Step) -> None:
        calls[step.task] += 1

    handlers, queues = {"work": work}, {"ledger": Queue(concurrency=1)}
    engine = SimulatedEngine(_PAYOUT, handlers, store=store, queues=queues)
    engine.run_due()
    for commits in count():
        calls.clear()
        faulty, ref = _Faulty(store, fault, commits), f"{fault} {commits}"
        engine = SimulatedEngine(_PAYOUT, handlers, store=faulty, queues=queues, start=engine.now)
        with suppress(_Crash, StoreError):
            engine.start("payout", ref=ref)
            engine.run_due()
        if not faulty.has_struck:
            assert commits > len(_STEPS)
            return
        if fault.startswith("crash"):  # Another process takes over, once the lease has run out.
            later = engine.now + timedelta(seconds=40)
            engine = SimulatedEngine(_PAYOUT, handlers, store=store, queues=queues, start=later)
        instance_id = engine.start("payout", ref=ref)  # The caller repeats what it has no answer to.
        engine.run_due()
        assert [each.id for each in engine.instances(ref=ref)] == [instance_id]
        yield engine, instance_id, calls


class EngineContract(StoreContract):
    """The fixture `store` must give each test an empty store."""

    def test_a_wide_workflow_with_the_longest_names_runs_to_its_end(self, store: Store) -> None:
        name, broken = _LONGEST_NAME, {7}

        def pick(item: int) -> dict[str, str]:
            if item in broken:
                raise Fail("out of stock")
            return {"note": "é" * 300}

        def restarted() -> SimulatedEngine:
            """It has nothing cached, so the state comes from the store."""
            return SimulatedEngine(
                _ORDER, {"pick": pick}, store=store, queues={"depot": Queue(concurrency=30)}
            )

        engine = restarted()
        order = engine.start("order", {"size": 100, "name": name}, ref=name, actor=name, labels={name: name})
        engine.signal(name, "shipped", name, id=name)
        engine.run_due()
        [entry] = engine.reviews.list()
        engine.reviews.claim(entry.id, actor=name)
        broken.clear()
        engine.reviews.release(entry.id, actor=name)
        engine = restarted()
        engine.run_due()
        [task] = engine.tasks.list(role=name)
        engine.tasks.claim(task.id, actor=name)
        engine.tasks.complete(task.id, "done", actor=name)
        engine.publish("paid", name, 12, id=name)
        engine = restarted()
        engine.advance("2d")
        [found] = engine.instances(status=Status.COMPLETED, labels={name: name})
        assert (found.id, found.ref, found.result) == (order, name, [list(range(100)), 12, name])
        assert engine.history(order)[0].actor == name
        assert (engine.purge("1h"), list(engine.instances())) == (1, [])

    def test_a_crash_at_any_commit_loses_nothing_and_repeats_nothing_unsafe(self, store: Store) -> None:
        reviewed = 0
        for fault in ("crash before", "crash after"):
            for engine, instance_id, calls in _payouts(store, fault):
                for entry in engine.reviews.list():
                    assert (entry.instance_id, entry.task) == (instance_id, "pay")
                    if calls["pay"]:
                        engine.reviews.confirm(entry.id, "The bank has it.", actor="user:1")
                    else:
                        engine.reviews.release(
                            entry.id, actor="user:1", checked=True, note="The bank has none."
                        )
                    reviewed += 1
                engine.run_due()
                assert engine.instance(instance_id).status == Status.COMPLETED, engine.report()
                assert (tuple(calls), calls["pay"]) == (_STEPS, 1)
        assert reviewed == 2  # Just after its claim, and just before its outcome.

    def test_a_commit_in_doubt_is_found_out_and_nothing_runs_twice(self, store: Store) -> None:
        for fault in ("doubt before", "doubt after"):
            for engine, instance_id, calls in _payouts(store, fault):
                assert engine.instance(instance_id).status == Status.COMPLETED, engine.report()
                assert calls == Counter(_STEPS)

    def test_racing_callers_and_workers_do_each_step_once(self, store: Store) -> None:
        calls: list[tuple[str, str]] = []

        def work(step: Step) -> None:
            calls.append((step.instance_id, step.task))

        def process(engine: Engine) -> list[str]:
            ids = [engine.start("payout", ref=f"payout:{number}") for number in range(20)]
            engine.run_due()
            return ids

        engines = [Engine(store, workflows=_PAYOUT, handlers={"work": work}, concurrency=4) for _ in range(3)]
        with engines[0], engines[1], engines[2], ThreadPoolExecutor(3) as threads:
            ids, *others = threads.map(process, engines)
            engines[0].run_due()  # Each may have left to another what that had locked.
            assert others == [ids, ids]
            assert sorted(calls) == sorted((each, task) for each in ids for task in _STEPS)
            assert {each.status for each in engines[0].instances()} == {Status.COMPLETED}
