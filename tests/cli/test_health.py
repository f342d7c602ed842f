def test_health_exits_by_its_verdict(cli):
    instance_id = cli.start(cli.flow('<task type="call" id="book" handler="book" queue="erp"/>'))
    assert cli("health", status=1).stdout == "No worker or cron call has been seen yet.\n"
    cli("cron-resume")
    assert cli("health").stdout == "Nothing is held up.\n"
    assert "No worker has taken 1 action for book" in cli("health", "--patience", "0", status=1).stdout
    cli("queues", "pause", "erp")
    verdict = cli.json("health", status=1)
    concern = {"kind": "paused_queue", "message": "The queue erp is paused.", "subject": "erp"}
    assert (verdict["ok"], verdict["concerns"]) == (False, [concern])
    assert "book  waits, because the queue erp is paused" in cli("show", instance_id).stdout
