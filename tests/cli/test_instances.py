"""start, run, list, show, history, signal, cancel and tasks."""

from decimal import Decimal
from pathlib import Path

import pytest

from support.servers import ScriptedHttp, reply

SIGNAL = '<task type="wait" id="payment" signal="paid"/>'
HUMAN = """<task type="human" id="approval" role="lead" outcomes="approve,reject"><title>Approve?</title>
<description>Look at it.</description><field name="limit" type="decimal" required="true"/></task>"""
FAIL = '<task type="fail" id="stop_here"><message>no good</message></task>'
HOOK = '<task type="webhook" id="book" queue="erp"><url base="ERP_URL">/book</url></task>'


def test_start_list_show_and_history(cli, db_url, monkeypatch):
    monkeypatch.setenv("WFCORE_DB", db_url)
    cli("deploy", cli.flow(SIGNAL))
    first = cli.start("flow", "--ref", "order:7", "--label", "tenant=north", "--actor", "shop:1")
    second = cli("start", "flow", "--context", '{"a": 1, "b": 2}', "--input", "b=3").stdout.strip()
    assert cli.start("flow", "--ref", "order:7") == first
    assert [each["id"] for each in cli.json("list")] == [second, first]
    for only in (["--ref", "order:7"], ["--label", "tenant=north"], ["--after", second]):
        assert [each["id"] for each in cli.json("list", *only)] == [first]
    assert cli.json("list", "--status", "failed") == []
    page = cli("list", "--limit", 1)
    assert (first in page.stdout, second in page.stdout) == (False, True)
    assert f"--after {second}" in page.stderr
    shown = cli.json("show", second)
    assert [shown[key] for key in ("status", "context", "tasks", "resume_at")] == [
        "active",
        {"a": 1, "b": "3"},
        {"payment": "waiting"},
        None,
    ]
    assert "payment  waits for the signal paid" in cli("show", first).stdout
    assert cli.json("history", first)[0]["actor"] == "shop:1"
    assert len(cli("history", first, "--last", 1).stdout.splitlines()) == 1


def test_an_input_is_text_unless_it_declares_a_type(cli):
    flow = cli.flow('<input name="count" type="integer"/><input name="price" type="decimal"/>' + SIGNAL)
    pairs = ["count=7", "price=1.10", "zip=007", "formula=a=b", "mail=@home", "tags:=[1, null]"]
    instance_id = cli.start(flow, *(f"--input={pair}" for pair in pairs))
    assert repr(cli.json("show", instance_id)["context"]) == repr(
        {
            "count": 7,
            "price": Decimal("1.10"),
            "zip": "007",
            "formula": "a=b",
            "mail": "@home",
            "tags": [1, None],
        }
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_comes_from_a_file_or_stdin_as_windows_saves_it(cli, encoding):
    content = '{\r\n  "name": "Müller"\r\n}\r\n'.encode(encoding)
    Path("context.json").write_bytes(content)
    for source in ("@context.json", "-"):
        started = cli.json("start", cli.flow(SIGNAL), "--context", source, input=content)
        assert cli.json("show", started["id"])["context"] == {"name": "Müller"}


def test_signal_and_cancel(cli):
    paid, withdrawn = cli.start(cli.flow(SIGNAL)), cli.start("flow")
    after = cli.json("signal", paid, "paid", "--payload", '{"amount": 12.50}', "--id", "p1")
    assert (after["status"], str(after["context"]["payment_payload"]["amount"])) == ("completed", "12.50")
    assert "Error:" in cli.fails("signal", paid, "paid")
    assert "is cancelled" in cli("cancel", withdrawn, "--reason", "customer withdrew").stdout
    assert "customer withdrew (by user:test)" in cli("history", withdrawn).stdout


def test_human_tasks(cli):
    ran = cli("run", cli.flow(HUMAN))
    [task] = cli.json("tasks", "--role", "lead")
    assert f"It waits for a person: wfcore tasks show {task['id']}" in ran.stdout
    assert cli.json("tasks", "list", "--role", "other") == []
    assert "Approve?" in cli("tasks").stdout
    assert "limit  decimal  required" in cli("tasks", "show", task["id"]).stdout
    assert "approve" in cli.fails("tasks", "complete", task["id"], "aprove", "--field", "limit=1")
    assert "limit" in cli.fails("tasks", "complete", task["id"], "approve")
    assert "two ways" in cli.fails("tasks", "complete", task["id"], "approve", "--field", "limit=1.000")
    done = cli.json("tasks", "complete", task["id"], "approve", "--field", "limit=9.90", "--actor", "user:3")
    assert done["context"] == {
        "approval_outcome": "approve",
        "approval_data": {"limit": Decimal("9.90")},
        "approval_actor": "user:3",
    }
    assert "no open human task" in cli.fails("tasks", "complete", task["id"], "approve")


def test_a_task_is_claimed_delegated_and_given_back(cli):
    cli("run", cli.flow(HUMAN.replace("role=", 'exclude="user:1" role=')))
    [id] = [task["id"] for task in cli.json("tasks")]
    assert "user:1 is excluded" in cli.fails("tasks", "claim", id, "--actor", "user:1")
    assert "held by user:2" in cli("tasks", "claim", id, "--actor", "user:2").stdout
    assert cli.json("tasks", "delegate", id, "--to", "user:3", "--note", "Away")["assignee"] == "user:3"
    assert [len(cli.json("tasks", "--assignee", each)) for each in ("user:2", "user:3")] == [0, 1]
    assert "Assignee:  user:3\nExcluded:  user:1" in cli("tasks", "show", id).stdout
    assert "held by nobody" in cli("tasks", "give-back", id, "--actor", "user:3").stdout


@pytest.mark.parametrize(
    ("tasks", "status", "said"),
    [
        (
            '<task type="wait" id="w" for="0.1"/><task type="return" id="r"><value>ok</value></task>',
            0,
            '"ok"',
        ),
        ('<task type="stop" id="s"/>', 0, "is stopped"),
        (SIGNAL, 0, "It waits for a signal, at payment"),
        (FAIL, 1, "It needs a review"),
        ('<task type="wait" id="w" signal="never" timeout="0.1"/>', 1, "code timeout"),
        ('<task type="call" id="c" handler="charge"/>', 1, "handlers that this process lacks: charge"),
        (HUMAN.replace("role=", 'timeout="3d" role='), 0, "It waits for a person"),
    ],
)
def test_run_says_where_it_ends(cli, tasks, status, said):
    assert said in cli("run", cli.flow(tasks), status=status).stdout


def test_run_exits_with_1_for_a_failed_instance(cli):
    Path("f.xml").write_text(f'<workflow id="f" on_error="fail">{FAIL}</workflow>')
    ran = cli.json("run", "f.xml", status=1)
    assert (ran["status"], ran["history"][-1]["kind"]) == ("failed", "instance_finished")


def test_run_sees_retries_through_although_another_branch_needs_a_person(cli, monkeypatch):
    retried = f'<task type="try_catch" id="t"><try>{HOOK}</try><retry max="1" backoff="0.2"/></task>'
    flow = cli.flow(f'<task type="parallel" id="p"><branch>{HUMAN}</branch><branch>{retried}</branch></task>')
    with ScriptedHttp(reply(503), reply(200)) as erp:
        monkeypatch.setenv("ERP_URL", erp.url)
        assert cli.json("run", flow)["tasks"] == {"approval": "open"}
    assert len(erp.requests) == 2


def test_a_paused_queue_holds_run_up_until_it_is_resumed(cli, monkeypatch):
    with ScriptedHttp() as erp:
        monkeypatch.setenv("ERP_URL", erp.url)
        cli("queues", "pause", "erp")
        assert "wfcore queues resume erp" in cli("run", cli.flow(HOOK), status=1).stdout
        assert [(each["name"], each["paused"], each["waiting"]) for each in cli.json("queues")] == [
            ("erp", True, 1)
        ]
        assert "did you mean 'erp'" in cli.fails("queues", "resume", "erpp")
        cli("queues", "resume", "erp")
        assert cli.json("cron-resume")["steps"] == len(erp.requests) == 1


def test_one_key_of_a_queue_is_paused_listed_and_resumed(cli, monkeypatch):
    flow = cli.flow(HOOK.replace('queue="erp"', 'queue="erp" queue_key="acme"'))
    with ScriptedHttp() as erp:
        monkeypatch.setenv("ERP_URL", erp.url)
        assert "No action has it" in cli("queues", "pause", "erp", "--key", "acme").stdout
        assert "wfcore queues keys erp" in cli("run", flow, status=1).stdout
        assert cli.json("queues", "keys", "erp") == [
            {"key": "acme", "paused": True, "paused_until": None, "waiting": 1, "running": 0}
        ]
        assert cli.json("queues", "keys", "erp", "--key", "other") == []
        assert "no action and no pause" in cli.fails("queues", "resume", "erp", "--key", "other")
        cli("queues", "resume", "erp", "--key", "acme")
        assert cli.json("cron-resume")["steps"] == len(erp.requests) == 1


def test_an_app_brings_its_handlers_and_workflows(cli):
    flow = cli.flow('<task type="call" id="c" handler="charge"/>')
    app = cli.app("@engine.handler\ndef charge(): return {'total': 12}", workflows=[flow])
    instance_id = cli.start("flow", *app)
    assert "handlers that this process lacks: charge" in cli("cron-resume").stderr
    assert cli(*app, "cron-resume").output == ""
    assert cli.json("show", instance_id)["context"] == {"total": 12}


def test_show_has_the_progress_and_a_cancellation_under_way(cli):
    code = '@engine.handler("load")\ndef load(step: Step, pin):\n    step.heartbeat({"at": pin})\n    raise Fail()\n'
    tasks = '<input name="pin" sensitive="true" default="s3cret"/>'
    tasks += '<task type="call" id="load" handler="load"><param name="pin">{{ pin }}</param></task>'
    instance_id = cli.start(cli.flow(tasks + '<on_cancel><task type="wait" id="tidy" for="1h"/></on_cancel>'))
    cli("cron-resume", *cli.app(code))
    assert 'Progress:\n  load  {"at": "***"}' in cli("show", instance_id).stdout
    shown = cli.json("show", instance_id)
    assert (shown["progress"], shown["cancelling"]) == ({"load": {"at": "***"}}, False)
    assert "is active, being cancelled." in cli("cancel", instance_id).stdout
    assert "active, being cancelled" in cli("show", instance_id).stdout
    assert cli.json("show", instance_id)["cancelling"] is True


@pytest.mark.parametrize(
    ("tasks", "timeout", "status", "said"),
    [
        (FAIL, "", 1, "In a child: It needs a review: wfcore review show"),
        (HUMAN, 'timeout="1d"', 0, "In a child: It waits for a person: wfcore tasks show"),
        (SIGNAL, "", 0, "In a child: It waits for a signal, at payment"),
        (SIGNAL, 'timeout="0.2s"', 1, "The child did not finish"),
        ('<task type="wait" id="moment" for="0.2s"/>', "", 0, "is completed."),
    ],
)
def test_run_ends_when_a_child_cannot_go_on(cli, tasks, timeout, status, said):
    cli("deploy", cli.flow(tasks, "child"))
    parent = cli.flow(f'<task type="start" id="kid" workflow="child" wait="true" {timeout}/>')
    assert said in cli("run", parent, status=status).stdout
