"""What the database of version 1 holds is found, read and acted on."""

from datetime import timedelta

import pytest

from stored.cases_v1 import ODD, RETRY_KEY, V1
from stored.fixtures import AMOUNT, at
from stored.in_engine import check_fields, close_overdue_entries, find, finish
from wfcore.codec.states import FORMAT
from wfcore.problems import Refused
from wfcore_adapters.errors import StoreError

DAY = 86400


@pytest.fixture
def stored():
    return V1


def test_a_dead_letter_goes_on_with_its_kept_outcome(engine, calls):
    finish(engine, V1)
    revived = find(engine, "dead_letter")
    assert (revived.status, str(revived.context["fetched"]), calls[revived.id]) == ("completed", "7.70", [])


def test_actions_go_out_as_they_were_asked_for(engine, calls):
    finish(engine, V1)
    [(step, params)] = calls[find(engine, "retry").id]
    assert (step.attempt, step.idempotency_key, params) == (2, RETRY_KEY, {"amount": AMOUNT})
    assert (step.ref, step.labels) == ("case:retry", {"tenant": "nörth", "language": "de"})
    assert calls[find(engine, "compensating").id][-1][1] == {"amount": AMOUNT}

    [hook] = engine.webhooks
    assert (hook.method, hook.url) == ("PUT", "https://erp.example.org/orders/a%20b")
    assert (hook.body, hook.headers["x-shop"]) == ('{"amount": 12.50}', "north")
    assert (hook.headers["authorization"], hook.headers["webhook-signature"][:3]) == ("Bearer t0ken", "v1,")

    [mail] = engine.mails
    addresses = [mail.sender, *mail.to, *mail.cc, *mail.bcc, *mail.reply_to]
    assert addresses == [f"{name}@example.org" for name in ("shop", "to", "cc", "bcc", "help")]
    assert (mail.subject, mail.body, mail.html) == ("Grüße", "Pay 12.50", "Pay &lt;now")
    assert mail.attachments == {"bill.txt": "Due: 12.50"}


def test_instances_are_found_and_read(engine):
    retry = find(engine, "retry")
    assert (retry.actor, retry.created_at, retry.resume_at) == ("user:19", at(0), at(600))
    assert [each.id for each in engine.instances(labels={"tenant": "nörth"})] == [retry.id]
    assert engine.start("retry", ref="case:retry") == retry.id
    assert repr(find(engine, "odd").context) == repr(ODD)
    many = {"range_of_items": list(range(150)), "bad": [3, 4], "large": "x" * 600, "total": 1800}
    assert find(engine, "many").context == many
    assert "s3cret-token" not in repr(find(engine, "new").masked_context)
    assert find(engine, "call_begun").processing
    assert not find(engine, "call_unclaimed").processing


def test_an_instance_is_found_by_what_people_type(engine):
    for typed in ("chain", "#chain", "Case:chain"):
        assert [each.ref for each in engine.instances(search=typed)] == ["case:chain"]


def test_history_is_read(engine):
    history = engine.history(find(engine, "retry").id)
    assert [(line.at, line.kind, line.task, line.actor, line.code) for line in history] == [
        (at(0), "instance_started", None, "user:19", None),
        (at(0), "entered", "guard", None, None),
        (at(0), "started", "send", None, None),
        (at(0), "failed", "send", None, "503"),
        (at(0), "retry_planned", "send", None, None),
    ]
    assert (history[3].message, history[3].attempt) == ("ERP is down", 1)
    [cancel] = [line for line in engine.history(find(engine, "on_cancel").id) if line.kind == "cancel"]
    assert (cancel.at, cancel.actor, "Customer withdrew" in cancel.message) == (at(5), "user:4", True)


def test_review_entries_are_read(engine):
    entries = {}
    for status in ("new", "in_review", "correction_required", "released", "closed"):
        [entries[status]] = [e for e in engine.reviews.list(status=status) if e.ref == f"case:{status}"]
        check_fields(
            entries[status], task="send", error="ERP is down", code="503", owner="sales", deputy="lead"
        )
    check_fields(entries["new"], created_at=at(0), due_at=at(DAY), escalate_after=timedelta(days=1))
    check_fields(entries["new"], last_step="prepare", state="ordered", target_id="T-12.50", unknown=False)
    check_fields(entries["in_review"], assignee="user:3", next_step="Ask the warehouse")
    check_fields(entries["correction_required"].log[-1], at=at(5), actor="user:3", note="Wrong sum")
    check_fields(entries["released"], resent_at=at(5), resolution=None)
    check_fields(entries["closed"], resolution="discarded")
    [left] = [each for each in engine.reviews.list(roles=["lead"]) if each.owner]  # The rest are everyone's.
    check_fields(
        left, ref="case:left_behind", left_behind=True, unknown=True, overdue=True, code="reply_lost"
    )
    unknown = find(engine, "unknown").open_reviews[0]
    with pytest.raises(Refused, match="checked"):
        engine.reviews.release(unknown, actor="user:3")


def test_a_new_failure_joins_its_stored_entry_and_disturbance(engine):
    [entry] = [each for each in engine.reviews.list() if each.task == "check[3]"]
    engine.reviews.release(entry.id, actor="user:3")
    assert engine.reviews.get(entry.id).status == "in_review"
    [group] = [each for each in engine.reviews.disturbances() if each.workflow == "many"]
    assert group.count == 2


def test_a_human_task_can_be_claimed(engine):
    [task] = [task for task in engine.tasks.list(role="lead") if task.ref == "case:human"]
    engine.tasks.claim(task.id, actor="user:3")
    assert [each.id for each in engine.tasks.list(assignee="user:3")] == [task.id]


def test_a_human_task_and_its_notice_are_read(engine):
    [task] = [task for task in engine.tasks.list(role="lead") if task.ref == "case:human"]
    check_fields(task, title="Approve 12.50?", outcomes=("approve", "reject"), due_at=at(5 + 2 * DAY))
    assert [(field.name, field.type, field.required) for field in task.fields] == [("limit", "decimal", True)]
    notices = []
    engine.subscribe("task_opened", notices.append)
    engine.run_due()
    [notice] = notices
    check_fields(notice, at=at(5), subject=task.id, summary="Approve 12.50?", roles=("lead",))


def test_the_queue_stays_paused_and_the_timer_goes_on(engine):
    close_overdue_entries(engine)
    engine.advance(DAY - 11)
    [queue], [timer] = engine.queues.list(), engine.timers.list()
    check_fields(queue, name="erp", concurrency=2, rate=5, per=60, paused=True, waiting=1)
    check_fields(timer, cron="0 1 * * *", zone="Europe/Berlin", next_at=at(DAY), last_status="completed")
    engine.advance(1)
    assert [run.created_at for run in engine.instances(workflow="timer")] == [at(DAY), at(0)]


@pytest.mark.parametrize("name", ["retry", "call_unclaimed", "many"])
def test_a_later_state_is_set_aside_untouched(database, engine, calls, name):
    """`many` is in parts, and only a command reaches it. The others are met by the worker."""
    instance_id = find(engine, name).id

    def stored():
        head = database.run("SELECT head, revision, status FROM @instances WHERE id = ?", instance_id)
        return head, database.run("SELECT * FROM @parts WHERE instance_id = ? ORDER BY name", instance_id)

    later = ('"format":1,', f'"format":{FORMAT + 1},')
    database.run("UPDATE @instances SET head = replace(head, ?, ?) WHERE id = ?", *later, instance_id)
    before = stored()
    close_overdue_entries(engine)
    engine.advance("1h")
    with pytest.raises(StoreError, match=f"has format {FORMAT + 1}"):
        engine.cancel(instance_id)
    with pytest.raises(Refused, match=f"has format {FORMAT + 1}"):
        engine.dead_letters.requeue(instance_id)
    assert (stored(), calls[instance_id], find(engine, "postponed").status) == (before, [], "completed")
