"""Review entries: what they hold, every command and refusal, and being overdue."""

from datetime import timedelta

import pytest

import wfcore
from support.xml_tasks import (
    call,
    for_each,
    parallel,
    params,
    simulate,
    tag,
    try_catch,
    wait,
    webhook,
    workflow,
)
from wfcore.hosting import late_result
from wfcore.review import commands, record_late_result
from wfcore.review.commands import (
    Claim,
    ConfirmEntry,
    DiscardEntry,
    Handover,
    Note,
    ReleaseEntry,
    RequestCorrection,
)
from wfcore.testing import Refused, fails, lost, succeeds
from wfcore.testing.host import START

ANN, BOB = "user:ann", "user:bob"


def broken(*head):
    run = simulate(*head, call("send", params(to="{{ target }}")), context={"target": "W-0"})
    return run.script("send", fails("no such target", code="404"), succeeds(after=10)).run()


def test_what_an_entry_holds():
    outer = tag("review", owner="ops", deputy="lead", state="order {{ order }}", target_id="{{ missing }}")
    inner = tag("review", owner="billing", next_step="Call {{ item }}", escalate_after="2h")
    run = simulate(
        outer, for_each("each", "['Ann']", call("reserve"), call("send", inner)), context={"order": 7}
    )
    [entry] = run.script("send", fails("down", code="503", after=5)).run().reviews
    assert (entry.instance_id, entry.workflow, entry.version) == (
        "simulation",
        "flow",
        run.definition.version,
    )
    assert (entry.task, entry.item, entry.error, entry.code) == ("send[0]", (0,), "down", "503")
    assert (entry.last_step, entry.state, entry.target_id, entry.next_step) == (
        "reserve[0]",
        "order 7",
        "",
        "Call Ann",
    )
    assert (entry.owner, entry.deputy, entry.assignee, entry.status) == ("billing", "lead", None, "new")
    assert (entry.failed_at, entry.due_at) == (run.now, run.now + timedelta(hours=2))


def test_the_next_step_suits_the_cause():
    run = simulate(parallel("all", call("a"), call("b"), call("c", params(x="{{ missing }}")), call("d")))
    run.script("a", fails()).script("b", lost()).script("d", fails(code="unreachable")).run()
    assert len({entry.next_step for entry in run.reviews} - {""}) == 4


def test_an_entry_goes_through_all_five_states_and_logs_who_did_what():
    run = broken()
    statuses = [run.reviews[0].status]
    for command in (
        Claim(actor=ANN),
        RequestCorrection(actor=ANN, note="Create W-7", where="the ERP"),
        ReleaseEntry(actor=ANN, set={"target": "W-7"}, record_version="v3", note="It exists now"),
    ):
        statuses.append(run.review("send", command).reviews[0].status)
    assert (run.reviews[0].resent_at, run.reviews[0].resolution, run.status) == (START, None, "active")
    [entry] = run.run().reviews
    assert [*statuses, entry.status] == ["new", "in_review", "correction_required", "released", "closed"]
    assert (entry.resolution, entry.next_step, entry.due_at) == ("succeeded", "Create W-7 (in the ERP)", None)
    assert [line.actor for line in entry.log] == [None, ANN, ANN, ANN, None]
    assert entry.log[3].details == {
        "checked": False,
        "record_version": "v3",
        "set": {"target": {"old": "W-0", "new": "W-7"}},
        "version": run.definition.version,
    }
    assert [record.actor for record in run.history if record.actor] == [ANN] * 3


def test_anyone_may_note_the_three_business_fields():
    run = broken().review("send", Claim(actor=ANN))
    [entry] = run.review("send", Note(actor=BOB, state="shipped", target_id="T-1", next_step="Wait")).reviews
    assert (entry.state, entry.target_id, entry.next_step, entry.assignee) == ("shipped", "T-1", "Wait", ANN)


@pytest.mark.parametrize("kind", [Claim, RequestCorrection, ReleaseEntry, ConfirmEntry, DiscardEntry])
def test_an_entry_that_another_holds_needs_a_handover(kind):
    run = broken().review("send", Claim(actor=ANN))
    with pytest.raises(Refused, match="user:ann holds the entry"):
        run.review("send", kind(actor=BOB, note="mine"))
    run.review("send", Handover(actor=ANN, to=BOB)).review("send", kind(actor=BOB, note="mine"))
    assert run.reviews[0].assignee == BOB


def test_a_handover_to_a_role_frees_the_entry_for_its_people():
    run = broken(tag("review", owner="ops")).review("send", Claim(actor=ANN))
    [entry] = run.review("send", Handover(actor=ANN, role="billing")).reviews
    assert (entry.assignee, entry.concerns({"billing"}), entry.concerns({"ops"})) == (None, True, False)


@pytest.mark.parametrize(
    ("earlier", "command", "reason"),
    [
        (None, DiscardEntry(actor=ANN, note=" "), "needs a reason"),
        (None, RequestCorrection(actor=ANN), "what is to be fixed"),
        (None, Handover(actor=ANN), "name the new owner"),
        (None, Note(actor=ANN), "empty"),
        (None, Note(actor=ANN, note="x" * 10_001), "at most 10,000"),
        (
            None,
            ReleaseEntry(actor=ANN, set={"target": "W-7", "n": float("inf")}),
            "set.n: inf is not a finite",
        ),
        (None, ConfirmEntry(actor=ANN, outputs={"n": b""}), "outputs.n"),
        (
            Note(actor=BOB, note="seen"),
            ReleaseEntry(actor=ANN, revision=1),
            "changed meanwhile .note by user:bob",
        ),
        (ReleaseEntry(actor=ANN), ReleaseEntry(actor=ANN), "already released"),
        (ReleaseEntry(actor=ANN), ConfirmEntry(actor=BOB), "already released, by user:ann"),
        (ConfirmEntry(actor=ANN), Note(actor=ANN, note="late"), "closed .confirmed"),
    ],
)
def test_a_command_that_does_not_fit_changes_nothing(earlier, command, reason):
    run = broken().review("send", earlier) if earlier else broken()
    before = (run.state, run.reviews, len(run.history))
    with pytest.raises(Refused, match=reason):
        run.review("send", command)
    assert (run.state, run.reviews, len(run.history)) == before


def test_the_commands_on_offer():
    run = broken()
    assert commands.fitting(run.reviews[0], ANN) == commands.NAMES
    assert commands.fitting(run.review("send", Claim(actor=ANN)).reviews[0], BOB) == ("note", "handover")


def test_a_correction_is_written_as_set_var_would_at_that_task():
    run = simulate(for_each("each", "[1, 2]", call("send"), collect="[item, extra]"), context={"rate": 1})
    run.script("send", fails(), succeeds()).run()
    run.release("send[0]", set={"item": 9, "rate": 2, "extra": "a"}).release("send[1]", set={"extra": "b"})
    assert run.context == {"rate": 2, "each_results": [[9, "a"], [2, "b"]]}


def test_failing_again_brings_the_new_cause_to_the_same_entry():
    run = simulate(call("send", tag("expect", test="booked"))).script(
        "send", fails(), succeeds({"booked": False})
    )
    [entry] = run.at(5).release("send").reviews
    assert (entry.status, entry.code, entry.created_at, entry.failed_at) == (
        "in_review",
        "unexpected_result",
        START,
        run.now,
    )


def test_an_entry_stays_released_during_the_retries_that_follow():
    run = simulate(try_catch("guard", call("send"), max=1)).script("send", fails()).run()
    run.release("send").expect(status="active", reviews=["send released"])


@pytest.mark.parametrize("command", ["confirm", "discard"])
def test_after_a_202_the_workflow_goes_on_and_the_entry_stays_released(command):
    run = simulate(webhook("send"), wait("pause", for_=9)).script(
        "send", fails(), succeeds({"send_status": 202})
    )
    run.release("send").expect(tasks={"pause": "waiting"}, reviews=["send released"])
    getattr(run, command)("send").expect(tasks={"pause": "waiting"}, reviews=["send closed"])


def test_a_202_that_meets_its_expect_closes_the_entry():
    run = simulate(webhook("send", tag("expect", test="send_status == 202")))
    run.script("send", fails(), succeeds({"send_status": 202})).release("send").expect(
        reviews=["send closed"]
    )


def test_discarding_outside_any_item_cancels_the_instance():
    run = simulate(tag("on_cancel", call("tell")), parallel("both", call("a"), call("b")))
    run.script("a", fails()).script("b", fails()).discard("a").expect(
        status="cancelled", calls=["0 a", "0 b", "0 tell"]
    )
    assert [entry.resolution for entry in run.reviews] == ["discarded", "withdrawn"]


def test_an_untouched_entry_becomes_overdue_and_comes_up_again_each_period():
    run = broken(tag("review", owner="ops", deputy="lead"))
    assert not run.advance("23h").reviews[0].concerns({"lead"})
    [entry] = run.advance("1h").reviews
    assert (entry.overdue, entry.concerns({"lead"}), entry.concerns({"ops"})) == (True, True, True)
    assert run.advance("60h").reviews[0].due_at == START + timedelta(days=4)
    [entry] = run.review("send", Claim(actor=ANN)).reviews
    assert (entry.overdue, entry.due_at) == (False, run.now + timedelta(days=1))
    assert [line.action for line in entry.log] == ["created", "overdue", "claim"]


def test_a_late_result_is_shown_on_the_entry():
    run = simulate(call("pay")).script("pay", lost("timeout")).run()
    record = late_result(run.definition, run.state, "pay", wfcore.Succeeded("", {"payment": "P-1"}), run.now)
    entry = record_late_result(run.reviews[0], record.message, run.now)
    assert (entry.late_results, entry.status) == (
        ('Late result: it succeeded with {"payment": "P-1"}',),
        "new",
    )


def test_a_release_can_move_the_instance_to_the_newest_definition():
    run = broken()
    with pytest.raises(Refused, match="the task send no longer exists"):
        run.review("send", ReleaseEntry(actor=ANN), newest=wfcore.parse(workflow(call("other"))).unwrap())
    newest = wfcore.parse(workflow(call("send", params(to="W-7")), call("added"))).unwrap()
    run.review("send", ReleaseEntry(actor=ANN), newest=newest).run().expect(
        calls=["0 send", "0 send", "10 added"]
    )
    first, second = run.actions("send")
    assert (second.params, run.reviews[0].version) == ({"to": "W-7"}, newest.version)
    assert first.idempotency_key != second.idempotency_key
