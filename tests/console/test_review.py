import html
import re
from datetime import timedelta
from decimal import Decimal

import pytest

AWKWARD = {
    "nul": "a\0b\\u0041",
    "surrogate": "x\ud83d",
    "emoji": "👩‍👩‍👧",
    "big": 2**70,
    "price": Decimal("0.10"),
    "ratio": 0.1,
    "nan": "NaN",
    "digits": "007",
    "lines": "\none\ntwo ",
    "windows": "one\r\ntwo",
    "markup": '"><script>alert(1)</script></textarea>',
    "link": "https://user:hunter22@example.org/?key=abc",
    "flag": False,
    "nothing": None,
    "empty": [],
    "key\0\udc00.": {"$decimal": "1"},
}


def context(engine, entry):
    return engine.instance(entry.instance_id).context


def test_the_lists_are_mine_my_roles_and_overdue(engine, clock, person, ann, failed):
    failed("order:old")
    clock.ahead = timedelta(days=2)
    engine.reviews.claim(failed("order:held").id, actor="user:ann")
    failed("order:new")

    def refs(who, address):
        return re.findall(r">order:(\w+)</a>", who.get(address).text)

    assert refs(ann, "/") == ["old", "held", "new"]
    assert refs(ann, "/?view=mine") == ["held"]
    assert refs(ann, "/?view=overdue") == refs(person("lea"), "/") == ["old"]


def test_a_long_list_comes_in_pages(engine, ann):
    engine.start_many("order", [{}] * 51, refs=[f"order:{n}" for n in range(51)])
    first = ann.get("/").text
    second = ann.get(html.unescape(re.search(r'rel="next" href="(.*?)"', first)[1])).text
    assert len(set(re.findall(r">order:\d+<", first + second))) == 51
    assert 'rel="next"' not in second


def test_only_the_commands_that_fit_are_offered(person, ann, failed):
    address = f"/reviews/{failed().id}"
    held = ann.send(ann.get(address), "claim")
    assert set(ann.forms(held).by_command) == {
        "release",
        "confirm",
        "request_correction",
        "handover",
        "note",
        "discard",
    }
    assert set(ann.forms(person("bob").get(address)).by_command) == {"handover", "note"}
    assert not ann.forms(person("vic").get(address)).by_command


def test_untouched_and_masked_values_are_not_corrected(engine, ann, failed):
    entry = failed(**AWKWARD, nested=AWKWARD)
    before = context(engine, entry)
    page = ann.get(f"/reviews/{entry.id}")
    assert not re.search("s3cret-pin|hunter22|<script>alert|\0", page.text)
    ann.send(page, "release")
    assert engine.reviews.get(entry.id).log[-1].details["set"] == {}
    assert repr(context(engine, entry)) == repr(before)


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("nul", r"c\u0000b\\u0041", "c\0b\\u0041"),
        ("surrogate", r"y\ud83d", "y\ud83d"),
        ("emoji", "🎉", "🎉"),
        ("big", str(2**70 + 1), 2**70 + 1),
        ("price", "19.90", Decimal("19.90")),
        ("ratio", "0.25", 0.25),
        ("digits", "NaN", "NaN"),
        ("digits", "008", "008"),
        ("lines", "one\r\nthree", "one\nthree"),
        ("link", "https://example.org/", "https://example.org/"),
        ("flag", "true", True),
        ("empty", "[1.50]", [Decimal("1.50")]),
    ],
)
def test_a_correction_keeps_its_type_and_digits_and_its_neighbours(engine, ann, failed, name, typed, meant):
    entry = failed(rows=[AWKWARD])
    page = ann.send(ann.get(f"/reviews/{entry.id}"), "release", {f"rows › 1 › {name}": typed})
    assert repr(context(engine, entry)["rows"]) == repr([AWKWARD | {name: meant}])
    assert f"rows › 1 › {name}: <del>" in page.text
    assert "hunter22" not in page.text


def test_a_hidden_value_can_be_replaced_but_not_by_asterisks(engine, ann, failed):
    entry = failed()
    page = ann.get(f"/reviews/{entry.id}")
    assert ann.send(page, "release", {"pin": "***"}).status_code == 422
    assert "new-pin" not in ann.send(page, "release", {"pin": "new-pin"}).text
    assert context(engine, entry)["pin"] == "new-pin"


def test_a_missing_value_can_be_added(engine, ann, failed):
    entry = failed()
    ann.send(ann.get(f"/reviews/{entry.id}"), "release", name="fee", value="1.20", type="decimal")
    assert repr(context(engine, entry)["fee"]) == "Decimal('1.20')"


def test_a_refusal_says_why_and_keeps_what_was_typed(engine, ann, failed):
    entry = failed()
    page = ann.get(f"/reviews/{entry.id}")
    page = ann.send(page, "release", {"amount": "NaN", "warehouse": "W-1"}, note="Asked <them>")
    assert page.status_code == 422
    assert "The value of amount must be a decimal" in page.text
    assert engine.reviews.get(entry.id) == entry
    ann.send(page, "release", {"amount": "13.00"})
    assert context(engine, entry)["warehouse"] == "W-1"
    assert engine.reviews.get(entry.id).log[-1].note == "Asked <them>"


def test_a_command_on_an_entry_that_has_changed_is_refused(engine, ann, failed):
    entry = failed()
    page = ann.get(f"/reviews/{entry.id}")
    engine.reviews.note(entry.id, "Wait, I am asking", actor="user:bob")
    page = ann.send(page, "release")
    assert (page.status_code, "has changed meanwhile (note by user:bob)" in page.text) == (409, True)
    engine.reviews.claim(entry.id, actor="user:bob")
    page = ann.send(page, "release", {"warehouse": "W-42"}, note="My long note")
    assert all(text in page.text for text in ("user:bob holds the entry", "W-42", "My long note"))


def test_a_value_that_another_branch_changed_is_neither_reset_nor_overwritten(engine, ann):
    engine.deploy(b"""<workflow id="race"><task type="parallel" id="both">
      <branch><task type="fail" id="check"/></branch>
      <branch>
        <task type="wait" id="w" signal="go"/><task type="set_var" id="s"><var name="n">{{ 2 }}</var></task>
      </branch>
    </task></workflow>""")
    instance_id = engine.start("race", {"n": 1, "other": "a"})
    page = ann.get(f"/reviews/{engine.reviews.list()[0].id}")
    engine.signal(instance_id, "go")
    assert "The value of n has changed meanwhile" in ann.send(page, "release", {"n": "5"}).text
    ann.send(page, "release", {"other": "b"})
    assert engine.instance(instance_id).context == {"n": 2, "other": "b", "w_payload": None}


def test_an_unknown_outcome_is_released_only_with_what_was_checked(engine, ann, failed):
    entry = failed(warehouse="silent")
    page = ann.get(f"/reviews/{entry.id}")
    assert ann.send(page, "release", note="Looked").status_code == 409
    assert ann.send(page, "release", checked="on").status_code == 422
    ann.send(page, "release", checked="on", note="Not in the ERP", record_version="v7")
    line = engine.reviews.get(entry.id).log[-1]
    assert (line.note, line.details["checked"], line.details["record_version"]) == (
        "Not in the ERP",
        True,
        "v7",
    )


def test_a_release_can_move_to_the_newest_version(engine, ann, failed):
    entry = failed()
    assert 'name="newest"' not in ann.get(f"/reviews/{entry.id}").text
    (newer,) = engine.deploy(engine.definition("order").source.replace(b"delivered", b"arrived"))
    page = ann.get(f"/reviews/{entry.id}")
    assert 'name="newest"' in page.text
    ann.send(page, "release", newest="on")
    assert engine.instance(entry.instance_id).version == newer.version


@pytest.mark.parametrize(
    ("command", "fields", "expected"),
    [
        ("note", {"note": "Called", "target_id": "ERP-1"}, {"target_id": "ERP-1", "status": "new"}),
        ("request_correction", {"note": "Fix it", "where": "ERP"}, {"next_step": "Fix it (in ERP)"}),
        ("handover", {"to": "user:bob"}, {"assignee": "user:bob"}),
        ("handover", {"to_me": ""}, {"assignee": "user:ann"}),
        ("handover", {"role": "lead"}, {"owner": "lead"}),
        (
            "confirm",
            {"note": "Seen", "name": "id", "value": "7", "type": "integer"},
            {"resolution": "confirmed"},
        ),
        ("discard", {"note": "A test order"}, {"resolution": "discarded"}),
    ],
)
def test_the_other_commands(engine, ann, failed, command, fields, expected):
    entry = failed()
    page = ann.send(ann.get(f"/reviews/{entry.id}"), command, **fields)
    assert (page.status_code, 'role="status"' in page.text) == (200, True)
    assert {name: getattr(engine.reviews.get(entry.id), name) for name in expected} == expected
    assert context(engine, entry).get("id") == (7 if command == "confirm" else None)


def test_each_case_of_a_group_is_judged_on_its_own(engine, ann, failed):
    entries = [failed(f"order:{n}") for n in range(3)]
    page = ann.get(f"/disturbances/{engine.reviews.disturbances()[0].id}")
    choices = re.findall(r'name="entry" value="(.*?)"', page.text)
    assert ann.send(page, "release").status_code == 422
    engine.reviews.note(entries[1].id, "Not this one", actor="user:bob")
    page = ann.send(page, "release", entry=choices[:2], name="amount", value="3.00")
    assert "1 case released" in page.text
    assert re.search(r"1 case not released. The entry has changed meanwhile.*>order:1<", page.text)
    assert [engine.reviews.get(entry.id).status for entry in entries] == ["released", "new", "new"]
    assert repr(context(engine, entries[0])["amount"]) == "Decimal('3.00')"


def test_a_value_deep_in_a_large_context_can_be_found_and_corrected(engine, ann, failed):
    entry = failed(rows=[{"sku": f"A-{n}"} for n in range(2000)], essay="x" * 10**6, last="seen")
    page = ann.get(f"/reviews/{entry.id}")
    assert len(page.data) < 100_000
    assert {"warehouse", "last"} <= ann.forms(page).names.keys()
    ann.send(ann.get(f"/reviews/{entry.id}?find=a-1999"), "release", {"rows › 2000 › sku": "B-1"})
    assert context(engine, entry)["rows"][-2:] == [{"sku": "A-1998"}, {"sku": "B-1"}]


def test_the_timeline_does_not_call_a_queued_step_started(engine, ann, failed):
    entry = failed()
    engine.queues.pause("erp")
    page = ann.send(ann.get(f"/reviews/{entry.id}"), "release")
    assert (page.text.count("Queued for a worker"), ">Started<" in page.text) == (2, False)


def test_a_role_is_not_taken_for_a_person(engine, ann, failed):
    entry = failed()
    page = ann.send(ann.get(f"/reviews/{entry.id}"), "handover", to="Lead")
    assert "is a role, and not a person" in page.text
    assert engine.reviews.get(entry.id).assignee is None
