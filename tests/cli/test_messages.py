def test_a_message_is_published_and_one_that_no_wait_takes_is_listed(cli):
    instance = cli.start(cli.flow('<task type="wait" id="a" signal="paid" key="7"/>'))
    cli("publish", "paid", "7", "--payload", '{"amount": 3}')
    cli("publish", "paid", "8", "--payload", '"private"', "--id", "m8", "--keep", "0")
    cli("cron-resume")
    assert cli.json("show", instance)["context"] == {"a_payload": {"amount": 3}}
    [expired] = cli.json("expired-messages")
    assert (expired["key"], expired["id"], expired["actor"]) == ("8", "m8", "user:test")
    assert "private" not in repr(expired)
    assert "m8" in cli("expired-messages").stdout
    assert "must not be empty" in cli.fails("publish", "paid", "")


def test_nothing_is_published_to_a_database_that_is_not_there(cli):
    assert "nothing was published" in cli.fails("publish", "paid", "7", "--db", "mistyped.db")
