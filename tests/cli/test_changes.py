"""Versions, repairs, the hold after a restore, and settling a group."""

from pathlib import Path

WAIT = '<task type="wait" id="go" signal="go"/>'
PAY = '<task type="call" id="pay" handler="pay"/>'


def returning(name):
    return f'<task type="return" id="end"><value>{{{{ {name} }}}}</value></task>'


def test_migrate_with_a_rewrite_and_an_accepted_skip_then_retire(cli):
    order = cli.start(cli.flow(WAIT + returning("street")), "--input", "street=Main")
    [old] = cli.json("versions", "flow")
    cli("deploy", cli.flow(PAY + WAIT + returning("address")))
    assert "pay would be skipped" in cli("migrate", "flow", status=1).stdout
    Path("rewrites.py").write_text("def rename(old): return {'address': old['street']}")
    assert "cannot be loaded" in cli.fails("migrate", "flow", "--rewrite", "rewrites:other")
    cli("migrate", "flow", "--rewrite", "rewrites:rename", "--accept", "pay")
    assert "will miss the variable street" in cli("migrate", order, "--to", old["version"], status=1).stdout
    cli("retire", "flow")
    assert "no workflow 'flow'" in cli.fails("start", "flow")
    assert cli.json("signal", order, "go")["result"] == "Main"


def test_set_and_start_at_keep_a_variables_type(cli):
    order = cli.start(cli.flow(WAIT + returning("n")), "--input", "n:=1")
    assert "must be a decimal" in cli.fails("set", order, "n=two")
    cli("set", order, "n=2", "--note", "Counted again")
    assert cli.json("signal", order, "go")["result"] == 2
    assert cli.json("show", cli.json("start-at", order, "end", "--set", "n=3")["id"])["result"] == 3


def test_held_cases_are_settled_from_a_list_and_not_by_one_flag(cli):
    orders = [cli.start(cli.flow(PAY), "--ref", f"order:{n}") for n in range(3)]
    assert cli.json("hold") == {"held": 3}
    group = "--disturbance", cli.json("review", "disturbances")[0]["id"], "--note", "Statement 12"
    assert "--checked is for one entry" in cli.fails("review", "release", *group, "--checked", status=2)
    assert "with a <verify>" in cli.fails("review", "release", *group, "--verify")
    assert "a result of its own" in cli.fails("review", "confirm", *group)
    Path("bank.json").write_text('{"order:0": true, "order:1": false, "order:9": true}', encoding="utf-16")
    assert "order:9: refused" in cli.fails("review", "settle", "@bank.json", *group)
    assert [cli.json("show", each)["tasks"] for each in orders] == [
        {},
        {"pay": "executing"},
        {"pay": "error"},
    ]
    assert (cli.json("show", orders[1])["held"], cli.json("clear-hold", "flow")) == (True, {"cleared": 2})


def test_validate_checks_an_apps_handlers_against_running_instances(cli):
    app = cli.app("@engine.handler\ndef pay(amount): ...")
    cli("validate", *app)
    assert not Path("wfcore.db").exists()
    cli.start(cli.flow(PAY))
    assert (
        "1 instance>:1:21: handler 'pay' needs the param 'amount'" in cli("validate", *app, status=1).stdout
    )
