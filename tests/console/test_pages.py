"""Human tasks, instances and the overview."""

import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest


def damage(url, statement):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database, database:
        database.execute(statement)


def marks(page):
    found = re.findall(r'class="box (\w*)[^"]*" data-task="(\w+)"', page.text)
    return {task: mark for mark, task in found}


def test_a_task_refuses_a_bad_field_and_keeps_the_others(engine, person, approval):
    lea = person("lea")
    typed = {"field:amount": "12,50", "field:urgent": "false", "field:comment": "Fine"}
    page = lea.send(lea.get(f"/tasks/{approval.id}"), "complete", outcome="approve", **typed)
    assert (page.status_code, "“Amount” must be a decimal" in page.text) == (422, True)
    lea.send(page, "complete", outcome="reject", **{"field:amount": "12.50"})
    context = engine.instance(approval.instance_id).context
    assert (context["approval_outcome"], context["approval_actor"]) == ("reject", "user:lea")
    assert (
        repr(context["approval_data"]) == "{'amount': Decimal('12.50'), 'urgent': False, 'comment': 'Fine'}"
    )
    assert "Completed with reject, by you" in lea.send(page, "complete", outcome="approve").text


@pytest.mark.parametrize(
    ("query", "refs"),
    [
        ("ref=&workflow=&status=&label=", ["order:2", "order:1", "refund:1"]),
        ("ref=+order:1+", ["order:1"]),
        ("workflow=refund", ["refund:1"]),
        ("status=active_with_errors", ["order:1"]),
        ("label=shop+%3D+north", ["order:2"]),
        ("ref=%00", []),
    ],
)
def test_searching_instances(engine, clock, olga, approval, failed, query, refs):
    clock.ahead += timedelta(seconds=1)
    failed("order:1")
    clock.ahead += timedelta(seconds=1)
    engine.start("order", {"warehouse": "W-1"}, ref="order:2", labels={"shop": "north"})
    assert re.findall(r">(\w+:\d)</a>", olga.get(f"/instances?{query}").text) == refs


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("/instances?label=north", 422),
        ("/instances?status=don", 400),
        ("/?after=%00", 400),
        ("/?view=nope", 404),
        ("/instances/%00", 404),
        ("/reviews/nope", 404),
        ("/tasks/nope", 404),
    ],
)
def test_a_wrong_address_gets_a_page(olga, address, status):
    page = olga.get(address)
    assert (page.status_code, "Review queue" in page.text) == (status, True)


def test_the_diagram_follows_the_instance(engine, olga, failed):
    entry = failed()
    address = f"/instances/{entry.instance_id}"
    assert marks(olga.get(address)) == {"prepare": "done", "book": "failed", "delivery": ""}
    engine.reviews.release(entry.id, actor="user:ann", set={"warehouse": "W-1"})
    engine.run_due()
    page = olga.get(address)
    assert marks(page) == {"prepare": "done", "book": "done", "delivery": "live"}
    assert "by user:ann" in page.text
    assert "s3cret-pin" not in page.text
    page = olga.send(page, "cancel", note="Withdrawn")
    assert marks(page)["delivery"] == "withdrawn"
    assert engine.instance(entry.instance_id).status == "cancelled"


def test_the_diagram_of_a_long_history_marks_early_steps_and_counts_items(engine, olga):
    engine.deploy(b"""<workflow id="batch">
      <task type="set_var" id="early"><var name="a">1</var></task>
      <task type="for_each" id="each" items="rows">
        <task type="choice" id="pick">
          <when test="item &lt; 0"><task type="fail" id="bad"/></when>
          <when test="item == null"><task type="stop" id="never"/></when>
          <otherwise><task type="set_var" id="good"><var name="b">1</var></task></otherwise>
        </task>
      </task>
    </workflow>""")
    page = olga.get(f"/instances/{engine.start('batch', {'rows': [-1, -1, *range(300)]})}")
    expected = {
        "early": "done",
        "each": "held",
        "pick": "held",
        "bad": "failed",
        "never": "",
        "good": "partly",
    }
    assert marks(page) == expected
    assert "2 failed" in page.text


def test_the_deepest_definition_and_context_are_shown(engine, olga):
    tasks, value = '<task type="fail" id="check"/>', 1
    for level in range(95):
        tasks, value = f'<task type="sequence" id="s{level}">{tasks}</task>', [value]
    engine.deploy(f'<workflow id="deep">{tasks}</workflow>'.encode())
    page = olga.get(f"/instances/{engine.start('deep', {'value': value})}")
    assert "1 more step" in page.text
    assert marks(page)["s94"] == "live"
    assert olga.get(f"/reviews/{engine.reviews.list()[0].id}").status_code == 200


def test_text_from_users_and_targets_stays_text_on_every_page(engine, person, failed):
    markup = '"><b>bold'
    awkward = f"{markup}\0\ud800\u202e🎉"
    entry = failed(f"order:{markup}", warehouse=awkward, **{awkward: awkward})
    engine.reviews.note(entry.id, awkward, actor=f"user:{markup}", state=awkward, next_step=awkward)
    engine.start("refund", {"customer": awkward}, labels={markup: markup})
    addresses = [
        "/?view=all",
        "/disturbances",
        f"/disturbances/{engine.reviews.disturbances()[0].id}",
        "/instances",
    ]
    addresses += ["/tasks?view=all", f"/tasks/{engine.tasks.list()[0].id}", f"/instances/{entry.instance_id}"]
    pages = [*map(person("olga").get, addresses), person("ann").get(f"/reviews/{entry.id}")]
    for page in pages:
        assert "&lt;b&gt;bold" in page.text
        assert not re.search("<b>|\0|\u202e", page.text)
    assert r"bold\u0000\ud800\u202e🎉" in pages[-1].text


def test_the_overview_says_whether_work_is_picked_up(engine, clock, olga, failed):
    assert "has been seen yet" in olga.get("/overview").text
    failed()
    assert "Nothing is held up" in olga.get("/overview").text
    clock.ahead = timedelta(hours=1)
    assert "has been seen for 1h" in olga.get("/overview").text


def test_steering_timers_and_queues(engine, olga):
    engine.deploy(b'<workflow id="nightly"><timer cron="30 2 * * *"/><task type="stop" id="end"/></workflow>')
    engine.start("order", {"warehouse": "W-1"})
    page = olga.send(olga.get("/overview"), "timer:pause", target="nightly")
    assert "At 02:30 every day" in page.text
    page = olga.send(page, "queue:pause", target="erp")
    assert (engine.timers.list()[0].status, engine.queues.list()[0].paused) == ("paused", True)
    for command, target in (("timer:resume", "nightly"), ("queue:resume", "erp"), ("timer:wake", "nightly")):
        page = olga.send(page, command, target=target)
    engine.run_due()
    assert (engine.timers.list()[0].last_status, engine.queues.list()[0].paused) == ("stopped", False)


def test_a_dead_letter_can_be_looked_at_and_removed(engine, sqlite_url, ann, olga, failed):
    entry = failed()
    damage(sqlite_url, "UPDATE wfcore_instances SET head = 'damaged', revision = revision + 1, wake_at = 1")
    engine.run_due()
    for page in (olga.get(f"/instances/{entry.instance_id}"), ann.get(f"/reviews/{entry.id}")):
        assert (page.status_code, "cannot be processed" in page.text, "no warehouse" in page.text) == (
            200,
            True,
            True,
        )
    page = olga.send(olga.get("/overview"), "letter:requeue", target=entry.instance_id)
    assert "still cannot be processed" in page.text
    olga.send(page, "letter:remove", target=entry.instance_id)
    assert engine.dead_letters.list() == []
    assert "Failed" in olga.get(f"/instances/{entry.instance_id}").text


def test_a_damaged_timer_is_a_dead_letter_without_an_instance(engine, sqlite_url, olga):
    engine.deploy(b'<workflow id="nightly"><timer cron="@daily"/><task type="stop" id="end"/></workflow>')
    assert "Nightly" in olga.get("/overview").text
    damage(sqlite_url, "UPDATE wfcore_timers SET body = 'damaged'")
    page = olga.get("/overview")
    assert "<strong>timer:nightly</strong>" in page.text
    olga.send(page, "letter:remove", target="timer:nightly")
    assert engine.timers.list()[0].status == "paused"
