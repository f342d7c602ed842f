"""validate, simulate, graph and deploy."""

from pathlib import Path

import pytest

CALL = '<task type="call" id="charge" handler="charge"><param name="amout">1</param></task>'
WAIT = '<task type="wait" id="pause" for="1m"/>'


def test_validate_gives_every_problem_of_every_file_with_its_place(cli):
    Path("flows").mkdir()
    Path("flows/a.xml").write_text(
        '<workflow id="a">\n<task type="wiat" id="x" for="1"/>\n<oops/></workflow>'
    )
    paths = "flows", cli.flow(WAIT), "missing.xml"
    lines = cli("validate", *paths, status=1).stdout.splitlines()
    assert [line.split(":")[:2] for line in lines[:2]] == [["flows/a.xml", "2"], ["flows/a.xml", "3"]]
    assert "did you mean 'wait'?" in lines[0]
    assert lines[2:] == ["missing.xml: No such file or directory"]
    problems = cli.json("validate", *paths, status=1)
    assert [(each["file"], each["line"]) for each in problems] == [
        ("flows/a.xml", 2),
        ("flows/a.xml", 3),
        ("missing.xml", None),
    ]
    assert cli.json("validate", "flow.xml") == []


def test_validate_with_an_app_checks_params(cli):
    flow = cli.flow(CALL)
    app = cli.app("@engine.handler\ndef charge(amount: int): ...")
    assert cli("validate", flow).stdout == "No problems in 1 workflow.\n"
    assert "amout" in cli("validate", flow, *app, status=1).stdout
    assert not Path("wfcore.db").exists()


def test_validate_checks_the_apps_own_workflows(cli):
    app = cli.app("@engine.handler\ndef charge(amount: int): ...", workflows=[cli.flow(CALL)])
    problems = cli.json("validate", *app, status=1)
    assert {each["file"] for each in problems} == {"flow.xml"}
    assert "amout" in str(problems)


@pytest.mark.parametrize("own", [False, True])
def test_validate_warns_of_a_handler_that_the_app_lacks(cli, own):
    flow = cli.flow(CALL)
    result = cli("validate", *([] if own else [flow]), *cli.app(workflows=[flow] if own else []))
    [warning] = result.stderr.splitlines()
    assert warning.startswith("flow.xml:1:")
    assert warning.endswith("warning: the handler 'charge' is not registered")
    assert cli("validate", flow).stderr == ""


def test_simulate_compares_with_what_is_expected(cli):
    flow = cli.flow(WAIT + CALL)
    Path("good.toml").write_text(
        "[outcomes]\ncharge = [{outputs = {total = 12.50}}]\n[expect]\nended_at = 60"
    )
    Path("other.toml").write_text('[expect]\nstatus = "failed"')
    report = cli.json("simulate", flow, "good.toml")
    assert (report["status"], report["calls"], str(report["context"]["total"])) == (
        "completed",
        ["60 charge"],
        "12.50",
    )
    assert (
        'status: expected "failed", got "completed"' in cli("simulate", flow, "other.toml", status=1).stdout
    )
    assert cli.json("simulate", flow, "other.toml", status=1)["status"] == "completed"


@pytest.mark.parametrize(
    ("content", "said"),
    [("a = = 1", "s.toml:1:5: not valid TOML"), ("[outcomes]\nx = [{}]", "s.toml: outcomes")],
)
def test_a_bad_scenario_is_named(cli, content, said):
    Path("s.toml").write_text(content)
    assert said in cli.fails("simulate", cli.flow(WAIT), "s.toml")


def test_graph_takes_a_file_or_a_deployed_id(cli):
    chart = cli("graph", cli.flow(WAIT)).stdout
    assert chart.startswith("flowchart")
    assert "pause" in chart
    cli("deploy", "flow.xml")
    assert cli.json("graph", "flow")["mermaid"].strip() == chart.strip()


def test_deploy_stores_all_or_nothing(cli):
    good, bad = cli.flow(WAIT, "good"), cli.flow("<oops/>", "bad")
    assert "bad.xml:1:" in cli.fails("deploy", good, bad)
    assert "there is no workflow 'good'" in cli.fails("start", "good")
    assert [each["id"] for each in cli.json("deploy", good)] == ["good"]
    assert cli.json("show", cli.start("good"))["tasks"] == {"pause": "waiting"}
