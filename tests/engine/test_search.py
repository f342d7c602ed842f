"""Finding an instance by what a person types."""

from hashlib import md5

import pytest

from support.engines import WAIT
from wfcore_adapters import InvalidInput
from wfcore_adapters.engine.calls import instances
from wfcore_adapters.engine.repository.base import Rows

REFS = [
    "order:1037",
    "order:10370",
    "order:21037",
    "Refund:88",
    "INV-0042",
    "77",
    "user:ann",
    "claim:AB-9",
    "x",
]


def found(engine, typed, **filters):
    return [instance.ref for instance in engine.instances(search=typed, **filters)]


def test_a_case_is_found_however_people_write_it(make):
    engine = make(WAIT)
    ids = [engine.start("w", ref=ref) for ref in REFS]
    spellings = {
        "order:1037": ["1037", "#1037", "Order:1037", " ORDER #1037 ", "order:1037", ids[0], ids[0].upper()],
        "Refund:88": ["88", "refund:88"],
        "INV-0042": ["0042", "inv 0042"],
        "77": ["77", "#77"],
        "user:ann": ["Ann"],
        "claim:AB-9": ["ab-9"],
    }
    for ref, typed in spellings.items():
        assert [found(engine, each) for each in typed] == [[ref]] * len(typed)
    for typed in ("103", "refund:1037", "order", "#", "", "%", "\0", "\ud800", "9" * 10_000):
        assert found(engine, typed) == []
    with pytest.raises(InvalidInput, match="search"):
        engine.instances(search=1037)


def test_a_search_is_filtered_and_paged_like_any_list(make):
    engine = make(WAIT)
    for kind in "abc":
        engine.start("w", ref=f"{kind}:7", labels={"shop": kind})
    engine.start("w", ref="b:8", labels={"shop": "b"})
    engine.cancel("a:7", "enough")
    first = engine.instances(search="7", limit=2)
    assert ([each.ref for each in first], found(engine, "7", after=first.next)) == (["c:7", "b:7"], ["a:7"])
    assert found(engine, "7", status="cancelled") == ["a:7"]
    assert found(engine, "7", labels={"shop": "b"}) == ["b:7"]


def test_a_search_reads_few_rows_even_among_refs_of_no_kind(make, monkeypatch):
    engine = make(WAIT, workflows=[f'<workflow id="sale">{WAIT}</workflow>'.encode()])
    engine.start_many("sale", [{}] * 500, refs=[f"order:{number}" for number in range(500)])
    engine.start_many("w", [{}] * 1500, refs=[md5(b"%d" % number).hexdigest() for number in range(1500)])
    read, find = [], Rows.find

    def counting(*args, **options):
        read.extend(rows := find(*args, **options))
        return rows

    monkeypatch.setattr(Rows, "find", counting)
    assert found(engine, "#37") == ["order:37"]
    assert len(read) < 130


@pytest.mark.parametrize("db_url", ["postgres"], indirect=True)
@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_page_is_full_though_an_instance_moves_on_while_it_is_read(make, monkeypatch, limit):
    engine = make(WAIT)
    *staying, moving = engine.start_many("w", [{}] * 4)
    moments = instances._moments

    def overtaken(commit, rows):
        monkeypatch.undo()
        engine.signal(moving, "go")
        return moments(commit, rows)

    monkeypatch.setattr(instances, "_moments", overtaken)
    page = engine.instances(status="active", limit=limit)
    assert [each.id for each in page] == staying[::-1][:limit]
    assert (page.next is None) == (limit == 3)
