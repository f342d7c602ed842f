"""The store in memory stands in for the databases in simulations, so it must answer just as they do."""

from itertools import combinations

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.stores import insert, names
from wfcore_adapters.stores import Delete, Is, Lock, MemoryStore, Put, Update
from wfcore_adapters.stores.tables import INSTANCES, JOBS, QUEUES, InstanceRow, JobRow

texts = st.sampled_from(["", "a", "b"])
optional = st.none() | texts
numbers = st.integers(-1, 2)
jobs = st.lists(
    st.builds(JobRow, texts, texts, optional, numbers, optional, optional, texts, texts, optional, optional),
    unique_by=lambda job: job[:2],
)
changes = st.one_of(
    jobs.map(lambda rows: Put(JOBS, rows)),
    jobs.map(lambda rows: Update(JOBS, ("lane", "ready_at"), [row[:4] for row in rows])),
    jobs.map(lambda rows: Delete(JOBS, ("worker", "queue"), [row[4:6] for row in rows[:2]])),
)


@st.composite
def conditions(draw):
    column = draw(st.sampled_from(JOBS.columns))
    operator = draw(st.sampled_from(["=", "<", "<=", ">", ">=", "in"]))
    values = numbers if column == "ready_at" else optional
    return Is(column, operator, draw(st.lists(values, max_size=3) if operator == "in" else values))


queries = st.tuples(
    st.lists(conditions(), max_size=3),
    st.lists(st.sampled_from(JOBS.columns), unique=True, max_size=2),
    st.booleans(),
    st.none() | st.integers(0, 4),
    st.sampled_from(Lock),
)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(jobs, st.lists(changes, max_size=3), st.lists(queries, min_size=5, max_size=5))
def test_random_changes_and_queries(store, rows, changes, queries):
    def work(transaction):
        transaction.write([Delete(JOBS, ("instance_id",), [("",), ("a",), ("b",)])])
        for change in [Put(JOBS, rows), *changes]:
            transaction.write([change])
        answers = [transaction.distinct(JOBS, column) for column in ("lane", "worker", "instance_id")]
        for where, order, descending, limit, lock in queries:
            page = transaction.find(JOBS, where, order=order, descending=descending, limit=limit, lock=lock)
            answers.append([[getattr(row, column) for column in order] for row in page])
            answers += [set(transaction.find(JOBS, where)), transaction.count(JOBS, where, by=order)]
        return answers

    assert store.transact(work).unwrap() == MemoryStore().transact(work).unwrap()


@pytest.mark.parametrize("lock", Lock)
def test_pages_of_instances(store, lock):
    blank = dict.fromkeys(INSTANCES.columns, 0) | {"version": "", "origin": "", "head": ""}
    rows = [
        InstanceRow(
            **blank | {"id": f"{n:02}", "workflow": "vw"[n % 2], "status": "abc"[n % 3], "ref": str(n % 5)}
        )
        for n in range(40)
    ]
    filters = [Is("workflow", "=", "w"), Is("status", "=", "b"), Is("status", "in", ["c", "b", "c"])]
    filters += [
        Is("status", "=", "c"),
        Is("ref", "=", "2"),
        Is("id", ">", "07"),
        Is("workflow", "in", ["v", "w"]),
    ]

    def work(transaction):
        transaction.write([Put(INSTANCES, rows)])
        return [
            transaction.find(INSTANCES, where, order=["id"], descending=descending, limit=3, lock=lock)
            for size in (1, 2, 3)
            for where in combinations(filters, size)
            for descending in (False, True)
        ]

    assert store.transact(work).unwrap() == MemoryStore().transact(work).unwrap()


def test_a_read_only_transaction_cannot_write(store):
    for each in (store, MemoryStore()):
        with pytest.raises(RuntimeError, match="write=False"):
            each.transact(insert("a"), write=False)
        assert names(each) == []


def test_work_cannot_swallow_a_failure(store):
    def work(transaction):
        try:
            insert("a", "a")(transaction)
            transaction.count(QUEUES)
        except Exception:
            insert("b")(transaction)

    for each in (store, MemoryStore()):
        assert "queues" in each.transact(work).failure().message
        assert names(each) == []


@pytest.mark.parametrize("value", ["\ud800", 2**70])
def test_a_value_that_no_column_holds_is_a_lasting_failure(store, value):
    for count in (1, 2):
        rows = [JobRow("i", str(n), None, value, None, None, "", "") for n in range(count)]
        assert not store.transact(lambda t, rows=rows: t.write([Put(JOBS, rows)])).failure().transient


def test_a_key_with_nul_finds_no_other_row(store):
    store.transact(insert("a")).unwrap()
    for keys in (["a\0b"], ["a\0b", "c"]):
        assert store.transact(lambda t, keys=keys: t.get(QUEUES, keys)).value_or([]) == []
