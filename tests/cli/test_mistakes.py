"""Users' mistakes, odd values and odd terminals. In this process, any traceback fails the test."""

import json
import os
from decimal import Decimal
from pathlib import Path

import pytest

from support.servers import ScriptedHttp, reply

SIGNAL = '<task type="wait" id="payment" signal="paid"/>'
MAIL = '<task type="email" id="mail"><to>a@example.org</to><subject>Hi</subject><body>Hi</body></task>'
LISTS = ["list", "tasks", "review", "review disturbances", "timers", "queues", "dead-letters"]


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("lsit", 2, "did you mean 'list'?"),
        ("review relase x", 2, "did you mean 'release'?"),
        ("validate", 2, "Name a file"),
        ("start flow.xml --context {a:1}", 2, "not valid JSON"),
        ("start flow.xml --context [1]", 2, "must be a JSON object"),
        ('start flow.xml --context {"a":NaN}', 2, "not a finite number"),
        ("start flow.xml --context @nothing.json", 2, "'nothing.json': No such file"),
        ("start flow.xml --context @ansi.json", 2, "save it as UTF-8"),
        ("start flow.xml --input n", 2, "name=text"),
        ("start flow.xml --input n=\udcfc", 2, "not UTF-8"),
        ("start flow.xml --input n=seven", 1, "n must be an integer"),
        ("start flow.xml", 1, "cannot start"),
        ("start flow.xml --input n=1 --label a:=1", 1, "label"),
        ("run nothing.xml", 1, "nothing.xml: No such file"),
        ("run ./", 1, "is a folder"),
        ("simulate flow.xml nothing.toml", 1, "nothing.toml: No such file"),
        ("show 7", 1, "there is no instance '7'"),
        ("review claim", 2, "either entries or one --disturbance"),
        ("review claim 7", 1, "there is no review entry '7'"),
        ("review claim --disturbance 7", 1, "there is no disturbance '7'"),
        ("purge", 2, "--older-than"),
        ("purge --older-than soon", 2, "not a duration"),
        ("worker --lease 0", 1, "lease must be longer than 0"),
        ("cron-resume --max-steps -1", 2, "--max-steps"),
        ("--db mysql://root:hunter2@db/x list", 1, "unknown scheme 'mysql'"),
        ("--db postgres:/root:hunter2@db/x list", 1, "does not have one of the forms"),
        ("--db sqlite://app.db list", 1, "three slashes"),
        ("--db no/folder.db list", 1, "its folder does not exist"),
        ("--db flow.xml list", 1, "not a database"),
        ("--db . cron-resume", 1, "that is a folder"),
        ("--db= list", 2, "it is empty"),
        ("--db a.db list --app a:b", 2, "not both"),
        ("--app app.py list", 2, "module:engine"),
        ("--app no_such_module:engine list", 1, "No module named 'no_such_module'"),
        ("--app json:engine list", 1, "has no attribute 'engine'"),
        ("--app json:__name__ list", 1, "not an Engine"),
    ],
)
def test_a_mistake_gets_its_cause(cli, command, status, said):
    cli.flow('<input name="n" type="integer"/>' + SIGNAL)
    Path("ansi.json").write_bytes('{"name": "Müller"}'.encode("cp1252"))
    message = cli.fails(*command.split(), status=status)
    assert said in message
    assert "hunter2" not in message
    assert cli.json("list") == []


@pytest.mark.parametrize(("code", "said"), [("1 / 0", "ZeroDivisionError"), ("def (", "SyntaxError")])
def test_an_app_that_does_not_import_is_named_with_its_line(cli, code, said):
    message = cli.fails("list", *cli.app(code))
    assert said in message
    assert "host_app.py, line 3" in message


def test_a_malformed_smtp_setting_starts_nothing(cli, monkeypatch):
    monkeypatch.setenv("WFCORE_SMTP", "http://me:hunter2@127.0.0.1")
    message = cli.fails("run", cli.flow(MAIL))
    assert "SMTP" in message
    assert "hunter2" not in message
    assert not Path("wfcore.db").exists()


@pytest.mark.parametrize(("name", "bad"), [("WFCORE_SMTP", "no URL"), ("WFCORE_MAIL_FROM", "no address")])
def test_a_malformed_mail_setting_stops_only_what_sends(cli, monkeypatch, name, bad):
    monkeypatch.setenv(name, bad)
    flow = cli.flow(MAIL)
    for command in (["list"], ["validate", flow], ["start", flow], ["review"], ["list", *cli.app()]):
        cli(*command)
    for command in ("worker", "cron-resume"):
        assert name in cli.fails(command)


def test_a_mail_without_a_server_waits_for_review(cli):
    assert "WFCORE_SMTP" in cli("run", cli.flow(MAIL), status=1).stdout
    assert [each["code"] for each in cli.json("review")] == ["configuration"]


@pytest.mark.parametrize("with_app", [False, True])
def test_reading_creates_no_database(cli, with_app):
    app = cli.app() if with_app else ()
    for command in LISTS:
        assert cli.json(*command.split(), *app) == []
        assert "There is no database" in cli(*command.split(), *app).stderr
    for command in ("show", "history", "graph", "tasks show", "review show", "migrate --dry-run"):
        cli.fails(*command.split(), "x", *app)
    assert list(Path().glob("*.db*")) == []


def test_db_is_a_url_or_a_path_and_stands_anywhere(cli, monkeypatch):
    name = "50%25 of? it.db"
    cli("--db", name, "start", cli.flow('<task type="fail" id="f"/>'))
    monkeypatch.setenv("WFCORE_DB", "other.db")
    for command in (["--db", name, "review"], ["review", "--db", name], ["review", f"--db={name}", "list"]):
        assert len(cli.json(*command)) == 1
    assert len(cli.json("review", "list", "--db", "sqlite:///50%2525 of%3F it.db")) == 1
    assert cli.json("review") == []


ODD = r"""{"nul": "a\u0000b", "lone": "\ud800", "emoji": "👩‍👩‍👧", "big": 1180591620717411303424, "price": 0.10,
"long": 1.000000000000000000001, "nan": "NaN", "tag": {"$decimal": "1", "$": ["d", "2"]}, "\u001b[2J": "\u009b"}"""


def test_odd_values_come_back_as_they_went_in(cli, db_url, monkeypatch):
    monkeypatch.setenv("WFCORE_DB", db_url)
    wanted = json.loads(ODD, parse_float=Decimal)
    instance_id = cli.start(cli.flow(SIGNAL + '<task type="fail" id="f"/>'), "--context", ODD)
    cli("signal", instance_id, "paid", "--payload", ODD)
    [entry] = cli.json("review")
    cli("review", "release", entry["id"], "--set", f"corrected:={ODD}")
    context = cli.json("show", instance_id)["context"]
    assert repr(context) == repr(wanted | {"payment_payload": wanted, "corrected": wanted})
    assert "1180591620717411303424" in cli("show", instance_id).stdout
    assert "\\ud800" in cli("review", "show", entry["id"]).stdout


def test_no_output_has_a_control_character_or_a_secret(cli, monkeypatch):
    noise = "\x1b]0;title\x07\x9b2J\u202e\rforged"
    flow = cli.flow("""<input name="card" sensitive="true"/><task type="parallel" id="p">
    <branch><task type="human" id="h"><title>{{ noise }} {{ card }}</title></task></branch>
    <branch><task type="webhook" id="w"><url base="ERP_URL">/</url>
      <header name="Authorization" secret="ERP_AUTH"/></task></branch></task>""")
    monkeypatch.setenv("ERP_AUTH", "Bearer s3cr3t-t0ken")
    with ScriptedHttp(reply(500, f"{noise} 4111-1111 Bearer s3cr3t-t0ken".encode())) as erp:
        monkeypatch.setenv("ERP_URL", erp.url)
        given = ["--input=card=4111-1111", f"--input=noise={noise}", f"--ref={noise}", f"--actor={noise}"]
        outputs = [cli("run", flow, *given, status=1).output]
    [entry], [task] = cli.json("review"), cli.json("tasks")
    shows = [f"{command} {entry['instance_id']}" for command in ("show", "history")]
    for command in [*LISTS, *shows, f"review show {entry['id']}", f"tasks show {task['id']}"]:
        outputs += [cli(*command.split()).output, cli(*command.split(), "--json").output]
    everything = "".join(outputs)
    assert "forged" in everything
    assert everything.replace("\n", "").isprintable()
    assert "4111-1111" not in everything
    assert "s3cr3t" not in everything


def test_a_result_is_masked(cli):
    flow = cli.flow(
        '<input name="card" sensitive="true"/><task type="return" id="r"><value>{{ card }}</value></task>'
    )
    assert 'Result: "***"' in cli("run", flow, "--input", "card=4111-1111").stdout


def test_an_ascii_locale(cli):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flow = cli.flow(SIGNAL, "größe")
    out, _ = cli.process("run", flow, "--input", "name=Müller 東京", "--ref", "kunde:ö", "--json", env=env)
    ran = json.loads(out)
    assert (ran["context"], ran["ref"]) == ({"name": "Müller 東京"}, "kunde:ö")
    out, _ = cli.process("show", ran["id"], env={"PYTHONIOENCODING": "latin-1"})
    assert b"M\xfcller \\u6771\\u4eac" in out


def test_a_closed_pipe_ends_quietly(cli):
    cli.start(cli.flow(SIGNAL))
    read, write = os.pipe()
    os.close(read)
    with open(write, "wb") as closed:
        assert cli.process("list", stdout=closed, status=1) == (None, b"")
