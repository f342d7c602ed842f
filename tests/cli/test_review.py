import json
from decimal import Decimal
from pathlib import Path

import pytest

from support.servers import ScriptedHttp, raw, reply
from wfcore.review import corrected
from wfcore.values import BadValue
from wfcore_adapters.loopback import HttpServer

CHECK = """<review owner="purchasing"/>
<task type="fail" id="check" when="not fine"><message>not fine</message></task>"""
SEND = """<task type="webhook" id="send"><url base="ERP_URL">/requests</url>
<field name="number">{{ item.number }}</field><field name="target">{{ item.target }}</field></task>"""
BATCH = f'<task type="for_each" id="each" items="requests" concurrency="8">{SEND}</task>'


@pytest.fixture
def entry(cli):
    context = '{"fine": false, "zip": "001", "price": 1.50, "count": 1, "order": {"lines": 2, "note": "x"}}'
    cli.start(cli.flow(CHECK), "--context", context)
    return cli.json("review")[0]["id"]


def context_of(cli, entry):
    return cli.json("show", cli.json("review", "show", entry)["instance_id"])["context"]


@pytest.mark.parametrize(
    ("typed", "current", "value"),
    [
        ("007", "001", "007"),
        ("007", None, "007"),
        (" 007", 1, 7),
        ("4.25", 0, Decimal("4.25")),
        ("1.250", Decimal("0.125"), Decimal("1.250")),
        ("1.2500", Decimal(1), Decimal("1.2500")),
        ("2.50", Decimal(1), Decimal("2.50")),
        ("3", Decimal("1.5"), Decimal(3)),
        ("2.5", 1.5, 2.5),
        ("2.50", 1.5, Decimal("2.50")),
        ("no", True, False),
        ("[1.10]", [], [Decimal("1.10")]),
        ('{"a": 1}', {}, {"a": 1}),
    ],
)
def test_a_correction_keeps_type_and_digits(typed, current, value):
    assert repr(corrected("x", typed, current)) == repr(value)


@pytest.mark.parametrize(("typed", "current"), [("1,5", Decimal(1)), ("1,5", 1), ("NaN", 1.5), ("{}", [])])
def test_a_correction_of_another_type_is_refused_without_showing_it(typed, current):
    with pytest.raises(BadValue, match=r"^x must be .*, like its present value$") as refusal:
        corrected("x", typed, current)
    assert typed not in str(refusal.value)


def test_an_entry_from_claim_to_release(cli, entry):
    assert cli("review", "claim", entry, "--actor", "user:1").stdout == f"{entry}: in_review\n"
    assert "user:1 holds the entry" in cli.fails("review", "release", entry)
    cli("review", "note", entry, "--note", "asked the buyer", "--target-id", "T-9")
    asked = cli.json("review", "request-correction", entry, "--note=fix it", "--where=ERP", "--actor=user:1")
    assert (asked["status"], asked["target_id"]) == ("correction_required", "T-9")
    cli("review", "handover", entry, "--to", "user:test")
    assert [each["id"] for each in cli.json("review", "--assignee=user:test", "--role=purchasing")] == [entry]
    assert cli.json("review", "list", "--role", "sales") == []
    shown = cli("review", "show", entry).stdout
    assert all(text in shown for text in ("not fine", "fix it (in ERP)", "asked the buyer", '"001"'))
    pairs = ["fine=true", "zip=007", "price=2.50", "count:=null", "order.lines=3", "extra=5"]
    cli("review", "release", entry, *(f"--set={pair}" for pair in pairs), "--record-version", "v2")
    assert repr(context_of(cli, entry)) == repr(
        {
            "fine": True,
            "zip": "007",
            "price": Decimal("2.50"),
            "count": None,
            "order": {"lines": 3, "note": "x"},
            "extra": "5",
        }
    )
    assert cli.json("review") == []
    assert cli.json("review", "--all")[0]["resolution"] == "succeeded"


@pytest.mark.parametrize(
    ("pair", "said"),
    [
        ("price=1,50", "must be a decimal"),
        ("prise=2", "did you mean 'price'?"),
        ("zip.code=2", "text has no key 'code'"),
        ("nothing.code=2", "sees no 'nothing'"),
    ],
)
def test_a_bad_correction_releases_nothing(cli, entry, pair, said):
    assert said in cli.fails("review", "release", entry, "--set", "fine=true", "--set", pair)
    assert cli.json("review", "show", entry)["status"] == "new"


def test_confirm_and_discard(cli, entry):
    other = cli.start("flow", "--input", "fine:=false")
    cli("review", "confirm", entry, "--note", "it is there", "--outputs", '{"booking": 7}')
    assert context_of(cli, entry)["booking"] == 7
    [remaining] = cli.json("review")
    results = cli.json("review", "discard", entry, remaining["id"], "--reason", "duplicate", status=1)
    assert results[0] == {"id": entry, "refused": "the entry is closed (confirmed by user:test)"}
    assert results[1]["resolution"] == "discarded"
    assert cli.json("show", other)["status"] == "cancelled"


def test_release_on_the_newest_definition(cli, entry):
    cli("deploy", cli.flow(CHECK.replace("not fine", "false")))
    assert cli.json("review", "release", entry)["status"] == "in_review"
    assert cli.json("review", "release", entry, "--newest")["resolution"] == "succeeded"


def test_an_unknown_outcome_is_released_only_when_checked(cli, monkeypatch):
    with ScriptedHttp(raw(b""), reply()) as erp:
        monkeypatch.setenv("ERP_URL", erp.url)
        ran = cli.json("run", cli.flow(SEND), "--input", 'item:={"number": 1, "target": "W"}', status=1)
        [entry] = ran["open_reviews"]
        assert "may have taken effect" in cli("review", "show", entry).stdout
        assert "checked" in cli.fails("review", "release", entry)
        assert "needs a note" in cli.fails("review", "release", entry, "--checked")
        cli("review", "release", entry, "--checked", "--note", "Not in the ERP")
        cli("cron-resume")
    assert (len(erp.requests), cli.json("show", ran["id"])["status"]) == (2, "completed")


def run_batch(cli, bad):
    requests = [{"number": n, "target": "X-0" if n in bad else "W-1"} for n in range(1000)]
    Path("batch.json").write_text(json.dumps({"requests": requests}))
    return cli.json("run", cli.flow(BATCH), "--context", "@batch.json", status=1)


def test_30_bad_targets_among_1000_are_corrected_and_released(cli, monkeypatch):
    booked, bad = [], range(7, 1000, 34)

    def respond(request):
        if not request.json["target"].startswith("W-"):
            return 422, {"error": "no such target"}
        booked.append(request.json["number"])
        return 201, None

    with HttpServer(respond) as erp:
        monkeypatch.setenv("ERP_URL", erp.url)
        ran = run_batch(cli, bad)
        ids = [each["id"] for each in cli.json("review")]
        assert (ran["status"], len(booked), len(ids)) == ("active_with_errors", 970, 30)
        cli("review", "release", *ids[1:], "--set", "item.target=W-7")
        cli("review", "release", ids[0], "--set", "item.target=X-1")
        assert [each["status"] for each in cli.json("review")] == ["released"] * 30
        cli("cron-resume")
        assert [(each["id"], each["status"]) for each in cli.json("review")] == [(ids[0], "in_review")]
        cli("review", "release", ids[0], "--set", "item.target=W-8")
        cli("cron-resume")
    assert sorted(booked) == list(range(1000))
    assert [each["resolution"] for each in cli.json("review", "--all")] == ["succeeded"] * 30
    assert cli.json("show", ran["id"])["status"] == "completed"


def test_an_outage_pauses_the_batch_and_is_one_disturbance(cli, monkeypatch):
    with HttpServer(lambda _: (503, None)) as erp:
        monkeypatch.setenv("ERP_URL", erp.url)
        ran = run_batch(cli, bad=())
        [disturbance] = cli.json("review", "disturbances")
        failed = len(erp.requests)
        assert (disturbance["task"], disturbance["code"], disturbance["count"]) == ("send", "503", failed)
        assert 20 <= failed < 28  # The pause, and the items that were under way.
        assert disturbance["id"] in cli("review", "disturbances").stdout
        erp.respond = lambda _: (201, None)
        assert len(cli.json("review", "release", "--disturbance", disturbance["id"])) == failed
        cli("cron-resume")
    assert sorted(request.json["number"] for request in erp.requests[failed:]) == list(range(1000))
    assert (cli.json("show", ran["id"])["status"], cli.json("review")) == ("completed", [])
