"""What every store must do, as tests. Subclass `StoreContract` in pytest and give it a `store` fixture.

`wfcore_adapters.testing.contract` adds whole workflows, for which it needs the engine.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

from returns.pipeline import is_successful

from wfcore_adapters.stores.layout import kinds
from wfcore_adapters.stores.port import (
    AnyTable,
    Change,
    Delete,
    Insert,
    Is,
    Lock,
    Put,
    Row,
    Store,
    T,
    Table,
    Transaction,
    Update,
)
from wfcore_adapters.stores.tables import JOBS, QUEUES, TABLES, JobRow, QueueRow

# Text that a human collation, a numeric column or careless quoting would reorder or change.
_TEXTS = ["", " ", "\"'\\{},", "007", "7", "B", "NULL", "_", "a", "a ", "a\t\r\n", "é", "\uffff", "😀"]
_RACERS = 6


class _Interruption(Exception):
    pass


def _job(number: int, lane: str | None = "a", ready_at: int = 0, worker: str | None = None) -> JobRow:
    return JobRow(f"i{number // 2}", f"j{number}", lane, ready_at, worker, None, "{}", "")


_JOBS = [_job(0, "b", 30), _job(1, "a", 20), _job(2, "a", 40), _job(3, None, 10, "w"), _job(4, "a", -5)]


def _run(store: Store, work: Callable[[Transaction], T], *, write: bool = True) -> T:
    result = store.transact(work, write=write)
    assert is_successful(result), result
    return result.unwrap()


def _write(store: Store, *changes: Change) -> None:
    _run(store, lambda transaction: transaction.write(changes))


def _find(store: Store, table: Table[Row, Any], *where: Is[Any], **options: Any) -> list[Row]:
    return _run(store, lambda transaction: transaction.find(table, where, **options), write=False)


def _all(store: Store, table: Table[Row, Any]) -> list[Row]:
    return _find(store, table, order=table.key)


def _race(racer: Callable[[int], T]) -> list[T]:
    start = threading.Barrier(_RACERS)

    def run(number: int) -> T:
        start.wait()
        return racer(number)

    with ThreadPoolExecutor(_RACERS) as threads:
        return list(threads.map(run, range(_RACERS)))


def _let_others_run() -> None:
    time.sleep(0.002)


def _samples(table: AnyTable) -> Iterator[tuple[Any, ...]]:
    """Rows with the least and greatest integers, and None wherever it is allowed."""
    columns = kinds(table).items()
    for number in (-(2**63), 2**63 - 1):
        yield table.row(*(number if kind.integer else f"{name}{number}" for name, kind in columns))
    yield table.row(*(None if kind.nullable else 0 if kind.integer else "" for _, kind in columns))


class StoreContract:
    """The fixture `store` must give each test an empty store."""

    def test_every_table_keeps_its_rows(self, store: Store) -> None:
        for table in TABLES:
            first, *others = _samples(table)
            _write(store, Insert(table, [first]), Insert(table, others))
            _write(store, Put(table, [first]), Put(table, others))
            found = _all(store, table)
            assert found == sorted([first, *others], key=lambda row: row[: len(table.key)])
            assert {type(row) for row in found} == {table.row}

    def test_text_is_kept_exactly_and_ordered_by_code_point(self, store: Store) -> None:
        rows = [QueueRow(text, text) for text in _TEXTS]
        _write(store, Insert(QUEUES, rows[::-1]))
        assert _all(store, QUEUES) == sorted(rows)
        assert _find(store, QUEUES, Is("name", ">", "B"), order=["name"], limit=2) == rows[6:8]
        assert sorted(_run(store, lambda transaction: transaction.get(QUEUES, _TEXTS))) == sorted(rows)
        for row in rows:
            assert _find(store, QUEUES, Is("name", "=", row.name)) == [row]

    def test_long_rows_and_many_rows(self, store: Store) -> None:
        rows = [QueueRow("long", "é" * 3_000_000), *(QueueRow(f"q{n:05}", "") for n in range(40_000))]
        _write(store, Insert(QUEUES, rows))
        assert (
            sorted(_run(store, lambda transaction: transaction.get(QUEUES, [r.name for r in rows]))) == rows
        )

    def test_get_returns_each_existing_row_once(self, store: Store) -> None:
        a, b = QueueRow("a", "1"), QueueRow("b", "2")
        _write(store, Insert(QUEUES, [a, b, QueueRow("c", "3")]))

        def work(transaction: Transaction) -> None:
            for lock in Lock:
                assert sorted(transaction.get(QUEUES, ["b", "missing", "a", "b"], lock)) == [a, b]
                assert transaction.get(QUEUES, ["a"], lock) == [a]
                assert transaction.get(QUEUES, [], lock) == []

        _run(store, work)

    def test_conditions(self, store: Store) -> None:
        _write(store, Insert(JOBS, _JOBS))
        cases: list[tuple[list[Is[Any]], list[int]]] = [
            ([Is("ready_at", "=", 20)], [1]),
            ([Is("ready_at", "<", 20)], [3, 4]),
            ([Is("ready_at", "<=", 20)], [1, 3, 4]),
            ([Is("ready_at", ">", 30)], [2]),
            ([Is("ready_at", ">=", 30)], [0, 2]),
            ([Is("ready_at", "in", (10, 40, 41))], [2, 3]),
            ([Is("lane", "in", ["b", "a", "b"]), Is("ready_at", ">", 20)], [0, 2]),
            ([Is("lane", "in", [])], []),
            ([Is("lane", "=", "a"), Is("ready_at", ">", -5), Is("ready_at", "<", 40)], [1]),
            ([Is("lane", "<", "b")], [1, 2, 4]),
            ([Is("lane", "=", None)], []),
            ([Is("worker", "=", "w")], [3]),
            ([Is("worker", "=", "w"), Is("queue", ">=", "")], []),
            ([Is("instance_id", "=", "i1")], [2, 3]),
        ]
        for where, numbers in cases:
            assert sorted(_find(store, JOBS, *where)) == [_JOBS[number] for number in numbers], where

    def test_order_and_limit_under_every_lock(self, store: Store) -> None:
        _write(store, Insert(JOBS, _JOBS))

        def work(transaction: Transaction) -> None:
            def numbers(*where: Is[Any], **options: Any) -> list[int]:
                return [_JOBS.index(row) for row in transaction.find(JOBS, where, **options)]

            for lock in Lock:
                assert numbers(order=["ready_at"], lock=lock) == [4, 3, 1, 0, 2]
                assert numbers(order=["ready_at"], descending=True, limit=2, lock=lock) == [2, 0]
                assert numbers(order=["lane", "ready_at"], descending=True, lock=lock) == [0, 2, 1, 4]
                assert numbers(Is("lane", "=", "a"), order=["ready_at"], limit=2, lock=lock) == [4, 1]
                either: Is[Any] = Is("lane", "in", ["a", "b"])
                assert numbers(either, order=["ready_at"], limit=3, lock=lock) == [4, 1, 0]
                assert len(numbers(limit=3, lock=lock)) == 3
                assert numbers(limit=0, lock=lock) == []

        _run(store, work)

    def test_count_and_distinct(self, store: Store) -> None:
        def work(transaction: Transaction) -> None:
            assert transaction.count(JOBS) == {}
            assert transaction.distinct(JOBS, "lane") == []
            transaction.write([Insert(JOBS, _JOBS)])
            assert transaction.count(JOBS) == {(): 5}
            assert transaction.count(JOBS, by=["lane"]) == {("a",): 3, ("b",): 1, (None,): 1}
            early = transaction.count(JOBS, [Is("ready_at", "<", 30)], by=["worker", "lane"])
            assert early == {(None, "a"): 2, ("w", None): 1}
            assert transaction.distinct(JOBS, "lane") == ["a", "b"]
            transaction.write([Delete(JOBS, ("lane",), [("a",)])])
            assert transaction.distinct(JOBS, "lane") == ["b"]

        _run(store, work)

    def test_put_inserts_and_replaces(self, store: Store) -> None:
        _write(store, Put(JOBS, [_job(0), _job(1)]))
        _write(store, Put(JOBS, [_job(1, None, 7, "w"), _job(2)]))
        assert _all(store, JOBS) == [_job(0), _job(1, None, 7, "w"), _job(2)]
        assert _find(store, JOBS, Is("lane", "=", "a"), order=["slot"]) == [_job(0), _job(2)]

    def test_update_changes_its_columns_and_passes_over_missing_keys(self, store: Store) -> None:
        _write(store, Insert(JOBS, [_job(0), _job(1), _job(2), _job(3)]))
        claims = [("i0", "j0", "w", None), ("i1", "j2", "v", None), ("i0", "j2", "w", None)]
        _write(
            store, Update(JOBS, ("worker", "lane"), claims), Update(JOBS, ("ready_at",), [("i0", "j1", 9)])
        )
        assert _all(store, JOBS) == [_job(0, None, 0, "w"), _job(1, "a", 9), _job(2, None, 0, "v"), _job(3)]
        assert _find(store, JOBS, Is("lane", "=", "a"), order=["ready_at"]) == [_job(3), _job(1, "a", 9)]

    def test_delete_matches_any_columns(self, store: Store) -> None:
        _write(store, Insert(JOBS, _JOBS))
        _write(store, Delete(JOBS, JOBS.key, [("i0", "j0"), ("i1", "j1")]), Delete(JOBS, ("lane",), []))
        assert _all(store, JOBS) == _JOBS[1:]
        _write(store, Delete(JOBS, ("instance_id",), [("i1",)]), Delete(JOBS, ("worker",), [(None,)]))
        assert _all(store, JOBS) == [_JOBS[1], _JOBS[4]]

    def test_an_exception_undoes_everything_and_passes_on(self, store: Store) -> None:
        _write(store, Insert(JOBS, _JOBS))

        def work(transaction: Transaction) -> NoReturn:
            transaction.write([Put(JOBS, [_job(0, "c"), _job(9)]), Delete(JOBS, ("instance_id",), [("i1",)])])
            transaction.write([Update(JOBS, ("lane",), [("i0", "j0", "d")])])
            assert transaction.add(QUEUES, QueueRow("q", ""))
            assert transaction.distinct(JOBS, "lane") == ["a", "d"]
            raise _Interruption

        with suppress(_Interruption):
            store.transact(work)
            raise AssertionError("The exception did not reach the caller.")
        assert (_all(store, JOBS), _all(store, QUEUES)) == (_JOBS, [])
        assert _run(store, lambda transaction: transaction.distinct(JOBS, "lane")) == ["a", "b"]

    def test_inserting_an_existing_key_fails_and_keeps_nothing(self, store: Store) -> None:
        _write(store, Insert(JOBS, [_job(0)]))
        changes: list[Change] = [Insert(QUEUES, [QueueRow("q", "")]), Insert(JOBS, [_job(1), _job(0, "b")])]
        result = store.transact(lambda transaction: transaction.write(changes))
        assert not is_successful(result)
        assert not result.failure().transient
        assert not result.failure().in_doubt
        assert (_all(store, JOBS), _all(store, QUEUES)) == ([_job(0)], [])

    def test_of_racing_adds_exactly_one_wins(self, store: Store) -> None:
        def add(number: int) -> tuple[bool, list[QueueRow]]:
            def work(transaction: Transaction) -> tuple[bool, list[QueueRow]]:
                won = transaction.add(QUEUES, QueueRow("q", str(number)))
                _let_others_run()
                return won, transaction.get(QUEUES, ["q"])

            return _run(store, work)

        outcomes = _race(add)
        winners = [number for number, (won, _) in enumerate(outcomes) if won]
        assert len(winners) == 1
        assert [rows for _, rows in outcomes] == [[QueueRow("q", str(winners[0]))]] * _RACERS

    def test_waiting_for_locks_loses_no_update_and_cannot_deadlock(self, store: Store) -> None:
        names = ["a", "b", "c"]
        _write(store, Insert(QUEUES, [QueueRow(name, "0") for name in names]))
        readers: Sequence[Callable[[Transaction], list[QueueRow]]] = (
            lambda transaction: transaction.get(QUEUES, names, Lock.WAIT),
            lambda transaction: transaction.get(QUEUES, names[::-1], Lock.WAIT),
            lambda transaction: transaction.find(
                QUEUES, order=["name"], descending=True, limit=3, lock=Lock.WAIT
            ),
        )

        def count_up(number: int) -> None:
            def work(transaction: Transaction) -> None:
                rows = readers[number % len(readers)](transaction)
                _let_others_run()
                transaction.write([Update(QUEUES, ("body",), [(n, str(int(body) + 1)) for n, body in rows])])

            for _ in range(5):
                _run(store, work)

        _race(count_up)
        assert _all(store, QUEUES) == [QueueRow(name, str(5 * _RACERS)) for name in names]

    def test_skipping_locked_rows_gives_each_to_one_claimant(self, store: Store) -> None:
        _write(store, Insert(JOBS, [_job(number, "a", number) for number in range(60)]))

        def claim(transaction: Transaction) -> list[int]:
            jobs = transaction.find(JOBS, [Is("lane", "=", "a")], order=["ready_at"], limit=4, lock=Lock.SKIP)
            _let_others_run()
            transaction.write([Update(JOBS, ("lane",), [(job.instance_id, job.slot, None) for job in jobs])])
            return [job.ready_at for job in jobs]

        claims = _race(lambda _: [job for jobs in iter(lambda: _run(store, claim), []) for job in jobs])
        assert sorted(job for jobs in claims for job in jobs) == list(range(60))

    def test_others_never_see_what_is_not_committed(self, store: Store) -> None:
        def work(transaction: Transaction) -> list[QueueRow]:
            transaction.add(QUEUES, QueueRow("q", ""))
            _let_others_run()
            transaction.write([Delete(QUEUES, QUEUES.key, [("q",)])])
            return []

        seen = _race(lambda n: [_all(store, QUEUES) if n % 2 else _run(store, work) for _ in range(10)])
        assert seen == [[[]] * 10] * _RACERS

    def test_now_is_in_microseconds_since_1970(self, store: Store) -> None:
        now = _run(store, lambda transaction: transaction.now(), write=False)
        assert isinstance(now, int)
        assert abs(now / 1e6 - time.time()) < 3600

    def test_a_listener_can_be_stopped(self, store: Store) -> None:
        woken = threading.Event()
        store.listen(woken.set)()
        woken.clear()
        _run(store, lambda transaction: transaction.write([], wake=True))
        assert not woken.wait(0.05)

    def test_a_closed_store_opens_again(self, store: Store) -> None:
        _write(store, Insert(JOBS, _JOBS))
        store.close()
        store.close()
        assert _all(store, JOBS) == _JOBS

    def test_an_unusable_connection_is_a_failure(self, store: Store) -> None:
        result = store.transact(lambda transaction: transaction.add(JOBS, _job(0)), connection=object())
        assert not is_successful(result)
        assert _all(store, JOBS) == []
