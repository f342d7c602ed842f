"""timers, dead-letters, migrate and purge."""

import sqlite3
from contextlib import closing

SIGNAL = '<task type="wait" id="payment" signal="paid"/>'
STOP = '<task type="stop" id="end"/>'


def test_timers(cli):
    cli("deploy", cli.flow('<timer cron="@yearly" zone="Europe/Berlin"/>' + STOP))
    assert "Europe/Berlin" in cli("timers").stdout
    assert cli.json("timers", "pause", "flow")["status"] == "paused"
    cli("timers", "wake", "flow")
    cli("cron-resume")
    assert cli.json("timers", "list")[0]["last_status"] == "stopped"
    assert cli.json("timers", "resume", "flow")["next_at"].endswith("-12-31T23:00:00Z")
    assert "did you mean 'flow'" in cli.fails("timers", "wake", "flwo")


def test_migrate_says_who_cannot_move_and_why(cli):
    second = '<task type="wait" id="shipment" signal="shipped"/>'
    stuck, movable = cli.start(cli.flow(SIGNAL + second)), cli.start("flow")
    cli("signal", movable, "paid")
    old = cli.json("show", movable)["version"]
    [new] = cli.json("deploy", cli.flow(second))
    trial = cli.json("migrate", "flow", "--dry-run", status=1)
    assert {each["instance_id"]: each["moved"] for each in trial} == {stuck: False, movable: True}
    assert cli.json("show", movable)["version"] == old
    assert cli("migrate", movable).stdout == "Moved 1 instance.\n"
    assert cli.json("show", movable)["version"] == new["version"]
    assert "payment" in cli("migrate", "flow", status=1).stdout


def test_purge_removes_only_what_finished_long_enough_ago(cli):
    cli.start(cli.flow(STOP, "short"))
    live = cli.start(cli.flow(SIGNAL))
    assert cli.json("purge", "--older-than", "1d")["removed"] == 0
    assert cli("purge", "--older-than", "0", "--dry-run").stdout == "Would remove 1 instance.\n"
    assert cli("purge", "--older-than", "0").stdout == "Removed 1 instance.\n"
    assert [each["id"] for each in cli.json("list")] == [live]


def sql(statement, *values):
    with closing(sqlite3.connect("wfcore.db")) as connection, connection:
        return connection.execute(statement, values).fetchall()


def test_dead_letters(cli):
    mended, lost = cli.start(cli.flow(SIGNAL)), cli.start("flow")
    [(head,)] = sql("SELECT head FROM wfcore_instances WHERE id = ?", mended)
    sql("UPDATE wfcore_instances SET head = 'garbage'")
    for instance_id in (mended, lost):
        cli.fails("signal", instance_id, "paid")
    assert [each["id"] for each in cli.json("dead-letters")] == [mended, lost]
    assert "still cannot be processed" in cli.fails("dead-letters", "requeue", mended)
    sql("UPDATE wfcore_instances SET head = ? WHERE id = ?", head, mended)
    cli("dead-letters", "requeue", mended)
    assert lost in cli("dead-letters", "list").stdout
    cli("dead-letters", "remove", lost)
    assert cli.json("signal", mended, "paid")["status"] == "completed"
    assert (cli.json("show", lost)["status"], cli.json("dead-letters")) == ("failed", [])
