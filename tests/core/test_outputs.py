"""A task's outputs from an earlier round, sensitive ones, and what leaves the core."""

import pytest

import wfcore
from support.xml_tasks import (
    call,
    for_each,
    params,
    set_var,
    simulate,
    tag,
    task,
    try_catch,
    verify,
    wait,
    webhook,
    workflow,
)
from wfcore.hosting import late_result, variables_at
from wfcore.testing import fails, lost, succeeds
from wfcore.testing.host import START


def twice(*body):
    count = set_var("count", n="{{ n + 1 }}")
    return simulate(
        task("while", "loop", try_catch("guard", *body, catch=""), count, test="n < 2"), context={"n": 0}
    )


def names(run):
    return {name for name in run.context if name != "n" and not name.startswith("guard_")}


@pytest.mark.parametrize(
    "action",
    [
        call("a"),
        webhook("a"),
        task("email", "a", tag("to", "ann@example.org")),
        task("start", "a", workflow="child"),
    ],
)
def test_an_action_that_fails_in_the_next_round_leaves_nothing_of_the_last(action):
    run = twice(action).script(
        "a", succeeds({"approved": True, "a_result": 1} if "call" in action else {}), fails()
    )
    assert names(run.run()) == set()


def test_a_handler_that_gives_less_in_the_next_round_leaves_nothing_of_the_last():
    run = twice(call("a")).script("a", succeeds({"discount": 5, "price": 1}), succeeds({"price": 2})).run()
    assert names(run) == {"price"}


def test_a_timeout_leaves_no_earlier_answer():
    run = twice(task("human", "ask", timeout=10), wait("paid", signal="paid", timeout=10))
    assert names(run.complete("ask").signal("paid", 1).run()) == {"paid_payload"}
    assert names(twice(wait("paid", signal="paid", timeout=10)).signal("paid", 1).run()) == set()


def test_a_template_that_fails_takes_the_earlier_outputs_too():
    assert (
        names(twice(call("a", params(x="{{ 1 // (1 - n) }}"))).script("a", succeeds({"ok": 1})).run())
        == set()
    )


def test_a_block_that_fails_leaves_no_earlier_result():
    failing = task("fail", "second_time", when="n == 1")
    assert names(twice(for_each("each", "[1]", failing, collect="item")).run()) == set()


def test_a_variable_of_the_workflow_stays_though_a_handler_updates_it():
    run = simulate(
        set_var("zero", total="{{ 0 }}", n="{{ 0 }}"),
        task(
            "while",
            "loop",
            try_catch("guard", call("add"), catch=""),
            set_var("count", n="{{ n + 1 }}"),
            test="n < 2",
        ),
    )
    run.script("add", succeeds({"total": 5}), fails()).run().expect(context={"total": 5})


def test_a_rejected_attempts_outputs_do_not_satisfy_the_next():
    run = simulate(try_catch("guard", call("a", tag("expect", test="ok and id is defined")), max=1))
    run.script("a", succeeds({"ok": False, "id": 1}), succeeds({"ok": True})).run().expect(
        absent=["id"], errors=2
    )


def pages(*inside, **retry):
    fetch = call("fetch", params(after="{{ cursor | default('start') }}"), *inside)
    return simulate(task("while", "more", try_catch("guard", fetch, **retry), test="cursor | default(1)"))


def test_a_cursor_lasts_through_retries_and_review():
    run = pages(max=1).script(
        "fetch", succeeds({"cursor": "p2"}), fails(), fails(), fails(), succeeds({"cursor": None})
    )
    run.run()
    assert variables_at(run.definition, run.state, run.reviews[0].effect_id) == {"cursor": "p2"}
    run.release("fetch").run().expect(status="completed")
    assert [action.params["after"] for action in run.actions()] == ["start", "p2", "p2", "p2", "p2"]


def test_a_reviewer_can_correct_a_cursor():
    run = pages().script("fetch", succeeds({"cursor": "p2"}), fails(), succeeds({"cursor": None})).run()
    assert run.release("fetch", set={"cursor": "p3"}).actions()[-1].params == {"after": "p3"}


def test_a_check_sees_the_cursor_of_its_action():
    run = pages(tag("verify", call("look", params(after="{{ cursor }}")), test="false"))
    run.script("fetch", succeeds({"cursor": "p2"}), lost()).run()
    assert run.actions("look")[0].params == {"after": "p2"}


def shown(run):
    return repr([run.history, run.reviews, run.report().context, run.report().result])


def test_a_sensitive_output_is_used_in_clear_and_shown_masked():
    run = simulate(webhook("login", sensitive=True), call("use", params(token="{{ login_response.token }}")))
    run.script("login", succeeds({"login_response": {"token": "t0ps3cret"}})).script(
        "use", fails("bad t0ps3cret")
    ).run()
    assert run.actions("use")[0].params == {"token": "t0ps3cret"}
    assert (run.reviews[0].error, run.report().context["login_status"]) == ("bad ***", 200)
    assert "t0ps3cret" not in shown(run)


def test_the_sensitive_outputs_of_many_items_are_all_masked():
    run = simulate(
        for_each(
            "each", "range(150)", call("login", sensitive=True), call("use"), concurrency=150, collect="token"
        )
    )
    for index in range(150):
        run.script(f"login[{index}]", succeeds({"token": f"t0ps3cret-{index}-"}))
    run.script("use[0]", fails("bad t0ps3cret-0-", after=5), succeeds()).run().release("use[0]")
    assert run.status == "completed"
    assert "t0ps3cret" not in shown(run)


def test_a_sensitive_output_is_masked_when_it_is_late_or_confirmed():
    run = simulate(call("login", sensitive=True)).script("login", lost()).run()
    late = wfcore.Succeeded(run.actions()[0].id, {"token": "t0ps3cret"})
    assert "t0ps3cret" not in late_result(run.definition, run.state, "login", late, run.now).message
    assert "t0ps3cret" not in shown(run.confirm("login", {"token": "t0ps3cret"}))


@pytest.mark.parametrize(
    "when", ["error.code == '503'", "'503' in error.message", "'?id=7' in error.message"]
)
def test_masking_changes_no_condition(when):
    run = simulate(
        tag("input", name="cvv", sensitive=True),
        try_catch("guard", call("pay"), max=1, when=when),
        context={"cvv": "503"},
    )
    run.script("pay", fails("503 from https://bank.example/pay?id=7", code="503")).run()
    assert (len(run.calls), run.reviews[0].code) == (2, "503")
    assert run.reviews[0].error == "*** from https://bank.example/pay?***"


def test_a_caught_message_keeps_its_url():
    message = "see https://bank.example/pay?id=7"
    run = simulate(try_catch("guard", call("pay"), catch="")).script("pay", fails(message)).run()
    assert run.context["guard_error"] == message


def spoil(value):
    if isinstance(value, dict | list):
        for member in list(value.values() if isinstance(value, dict) else value):
            spoil(member)
        value.clear()


def test_nothing_that_leaves_the_core_shares_data_with_a_state_or_the_definition():
    tags = params(tags="{{ tags }}")
    source = workflow(
        tag("input", name="tags", default="{{ [['a']] }}"),
        wait("hold", tags, signal="go", on_close="check"),
        call("a", tags, verify("look")),
        task(
            "email", "mail", tag("to", "a@example.org"), tag("attachment", tags, name="a.txt", handler="file")
        ),
        task("start", "child", tags, workflow="other"),
        task("return", "done", tag("value", "{{ [tags, hold_payload] }}")),
    )
    definition = wfcore.parse(source).unwrap()
    spoil(wfcore.start(definition, "first").unwrap().context)
    state, events = wfcore.start(definition, "second").unwrap(), [wfcore.Signal("go", [["b"]])]
    while events:
        transition = wfcore.step(definition, state, START, events)
        state, before = transition.state, wfcore.dumps(transition.state)
        for effect in transition.effects:
            for holder in (effect, *getattr(effect, "attachments", ())):
                spoil([getattr(holder, name, None) for name in ("params", "offered", "result")])
            spoil(variables_at(definition, state, getattr(effect, "id", "")))
        assert wfcore.dumps(state) == before
        events = [wfcore.Succeeded(each.id) for each in transition.effects if isinstance(each, wfcore.Action)]
    assert state.result == [[["a"]], [["b"]]]


def test_an_output_is_a_tasks_own_even_if_another_task_gave_it_first():
    rounds = task(
        "while",
        "months",
        try_catch("guard", call("ask"), catch=""),
        set_var("count", n="{{ n + 1 }}"),
        test="n < 2",
    )
    run = simulate(call("first"), rounds, context={"n": 0}).script("first", succeeds({"approved": False}))
    run.script("ask", succeeds({"approved": True}), fails()).run().expect(
        status="completed", absent=["approved"]
    )


def test_what_a_sensitive_task_is_to_close_with_is_masked_in_its_handlers_error():
    run = simulate(wait("code", signal="code", on_close="check", sensitive=True))
    run.script("code", fails("tan-48151 has expired")).signal("code", "tan-48151")
    assert ("tan-48151" in run.timeline(), "*** has expired" in run.timeline()) == (False, True)


def test_a_large_sensitive_reply_does_not_crowd_an_earlier_secret_out():
    body = (
        call("login", sensitive=True),
        set_var("renew", token="other"),
        call("list", sensitive=True),
        call("use"),
    )
    run = (
        simulate(*body)
        .script("login", succeeds({"token": "tok-48151"}))
        .script("use", fails("bad tok-48151"))
    )
    run.script("list", succeeds({"rows": [f"row-{n}" for n in range(500)]})).run()
    assert run.reviews[0].error == "bad ***"


def test_an_undo_masks_the_sensitive_output_of_an_item_long_gone():
    item = call("login", sensitive=True), call("book", tag("undo", call("free", params(token="{{ token }}"))))
    run = simulate(
        try_catch(
            "guard",
            for_each("each", "range(150)", *item),
            task("fail", "no"),
            catch=task("compensate", "back"),
        )
    )
    for n in range(150):
        run.script(f"login[{n}]", succeeds({"token": f"tok-{n:05}"}))
    run.script("free[0]", fails("bad tok-00000")).run()
    assert run.reviews[0].error == "bad ***"
