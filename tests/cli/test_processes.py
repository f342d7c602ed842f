"""What only separate processes can show."""

import http.client
import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.servers import MailServer, ScriptedHttp, reply
from wfcore_adapters.loopback import HttpServer

HOOK = '<task type="webhook" id="book"><url base="ERP_URL">/book</url></task>'
RETRIED = f"""<task type="try_catch" id="booking"><try>{HOOK}</try><retry max="3" backoff="1h"/><catch>
<task type="email" id="tell"><to>ops@example.org</to><subject>{{{{ booking_versuche }}}} attempts</subject>
<body>{{{{ booking_fehler }}}}</body></task></catch></task>
<task type="set_var" id="mark"><var name="booked">manual</var></task>"""
HOURS_AHEAD = """import os
from datetime import UTC, datetime, timedelta
ahead = timedelta(hours=int(os.environ["HOURS"]))
engine = Engine("sqlite:///wfcore.db", clock=lambda: datetime.now(UTC) + ahead)
"""


def test_retries_across_cron_processes_share_a_key_and_end_in_the_catch(cli):
    instance_id, app = cli.start(cli.flow(RETRIED)), cli.app(HOURS_AHEAD)
    with ScriptedHttp(reply(503)) as erp, MailServer() as mail:
        env = {"ERP_URL": erp.url, "WFCORE_SMTP": mail.url, "WFCORE_MAIL_FROM": "shop@example.org"}
        for hours, calls in [(0, 1), (0, 1), (2, 2), (4, 3), (6, 4)]:
            assert mail.messages == []
            assert cli.process("cron-resume", *app, env=env | {"HOURS": str(hours)}) == (b"", b"")
            assert len(erp.requests) == calls
    assert len({request.headers["idempotency-key"] for request in erp.requests}) == 1
    [message] = mail.messages
    assert (message["Subject"], "503" in message.get_content()) == ("4 attempts", True)
    shown = cli.json("show", instance_id)
    assert (shown["status"], shown["context"]["booked"]) == ("completed", "manual")


def test_overlapping_passes_do_one_step_each(cli, db_url, monkeypatch):
    monkeypatch.setenv("WFCORE_DB", db_url)
    for _ in range(6):
        cli.start(cli.flow(HOOK))
    together = threading.Barrier(4)  # No reply comes until all four are at work.
    with HttpServer(lambda _: (200, together.wait(60))) as erp:
        passes = [
            cli.spawn("cron-resume", "--max-steps=1", "--json", env={"ERP_URL": erp.url}) for _ in "1234"
        ]
        assert [json.loads(each.communicate()[0])["steps"] for each in passes] == [1] * 4
    assert len({request.headers["idempotency-key"] for request in erp.requests}) == len(erp.requests) == 4
    assert len(cli.json("list", "--status", "completed")) == 4


@pytest.fixture
def slow_erp(monkeypatch):
    """Holds its replies back until `may_reply` is set."""

    def respond(_):
        erp.called.set()
        erp.may_reply.wait(60)
        return 200, None

    with HttpServer(respond) as erp:
        erp.called, erp.may_reply = threading.Event(), threading.Event()
        monkeypatch.setenv("ERP_URL", erp.url)
        yield erp
        erp.may_reply.set()


@pytest.mark.parametrize(
    ("command", "number", "status"),
    [
        ("worker --concurrency 1 --lease 1m", signal.SIGTERM, 0),
        ("worker --concurrency 1", signal.SIGINT, 0),
        ("cron-resume", signal.SIGTERM, 0),
        ("run flow --ref order:1", signal.SIGINT, 1),
    ],
)
def test_a_signal_drains(cli, slow_erp, command, number, status):
    instance_id = cli.start(cli.flow(HOOK + HOOK.replace('"book"', '"next"')), "--ref", "order:1")
    if command.startswith("worker"):
        cli.start("flow")  # It finds no free slot.
    process = cli.spawn(*command.split())
    assert slow_erp.called.wait(60)
    process.send_signal(number)
    time.sleep(0.5)  # Nothing shows from outside that the signal has arrived.
    assert process.poll() is None
    slow_erp.may_reply.set()
    out, err = process.communicate(timeout=60)
    assert (process.returncode, len(slow_erp.requests), b"Traceback" in err) == (status, 1, False)
    assert cli.json("show", instance_id)["tasks"] == {"next": "executing"}
    if command.startswith("worker"):
        assert (out, b"drained" in err) == (b"", True)


def test_a_second_ctrl_c_ends_at_once_without_a_traceback(cli, slow_erp):
    process = cli.spawn("run", cli.flow(HOOK))
    assert slow_erp.called.wait(60)
    process.send_signal(signal.SIGINT)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=30)[1].strip(), process.returncode) == (b"Aborted!", 1)


@pytest.mark.parametrize("command", ["console --port 0", "demo --console"])
def test_the_console_serves_its_link_until_it_is_stopped(cli, command):
    process = cli.spawn(*command.split())
    link = urlsplit(process.stdout.readline().split()[-1].decode())
    assert link.hostname == "127.0.0.1"
    statuses = []
    for path in (f"/?{link.query}", "/"):
        connection = http.client.HTTPConnection(link.hostname, link.port)
        connection.request("GET", path)
        statuses.append(connection.getresponse().status)
        connection.close()
    assert statuses[0] < 400
    assert statuses[1] == 401
    assert f"port {link.port}" in cli.fails("console", "--port", link.port)
    process.terminate()
    assert process.wait(30) == 0


@pytest.mark.parametrize("command", ["console", "demo --console"])
def test_the_console_names_its_missing_extra(cli, command):
    Path("absent").mkdir()
    Path("absent/sitecustomize.py").write_text("import sys; sys.modules['flask'] = None")
    _, err = cli.process(*command.split(), env={"PYTHONPATH": "absent"}, status=1)
    assert b"pip install 'flask>=3.1'" in err


def test_the_demo_ignores_the_users_settings_and_leaves_nothing_behind(cli, monkeypatch):
    monkeypatch.setenv("WFCORE_DB", "mine.db")
    monkeypatch.setenv("WFCORE_SMTP", "not a URL")
    order = cli.json("demo")
    assert (order["status"], len(order["requests"]), len(set(order["requests"]))) == ("completed", 3, 1)
    assert [mail.split(": ")[1] for mail in order["mails"]] == [
        "We have received your order 1042",
        "Invoice INV-1042 for EUR 57.30",
        "Your order 1042 is on its way",
    ]
    assert list(Path().iterdir()) == []


def test_the_demo_runs_from_a_built_wheel(cli, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir=dist", Path(__file__).parents[2]], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target=site", *Path("dist").glob("*.whl")], check=True)
    env = {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.run(["site/bin/wfcore", "demo"], env=env, check=True, capture_output=True, text=True)
    assert "will retry" in printed.stdout
    assert f"The order is completed. Its workflow is {tmp_path / 'site'}" in printed.stdout
