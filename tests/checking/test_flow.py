"""Which variables exist where, and how much a finding counts."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest

import wfcore
from support.xml_tasks import (
    call,
    for_each,
    parallel,
    params,
    set_var,
    tag,
    task,
    try_catch,
    undo,
    verify,
    wait,
    webhook,
    workflow,
)


@dataclass
class Receipt:
    receipt: str
    total: Decimal


@dataclass
class Line:
    sku: str
    quantity: int


def charge() -> Receipt: ...
def find() -> Receipt | None: ...
def nothing() -> None: ...
def ship(line: Line, speed: Literal["slow", "fast"] = "slow", day: date | None = None) -> str: ...
def untyped(): ...
def closing(outcome: Literal["yes"]) -> None: ...


HANDLERS = [charge, find, nothing, ship, untyped, closing]
CHARGE, NOTHING, UNTYPED = call("charge"), call("nothing"), call("untyped")
EMAIL = tag("input", name="email", type="string")
FLAG = tag("input", name="flag", type="boolean")
LINES = tag(
    "input",
    tag("field", name="sku", type="string"),
    tag("field", name="quantity", type="integer"),
    name="lines",
    type="list",
)
PAUSE = wait("pause", for_=5)
MAYBE = "may be missing here; cover it with | default(…) or is defined"
ELSEWHERE = "is not defined here: it is given later, on another path, or in an item or subflow"


def use(expression, id="use"):
    return set_var(id, **{f"{id}d_{len(expression)}": f"{{{{ {expression} }}}}"})


def when(test, *tasks, otherwise="", id="choose"):
    return task("choice", id, tag("when", *tasks, test=test), tag("otherwise", otherwise))


def loop(test, *tasks, id="loop"):
    return task("while", id, *tasks, test=test)


def run(id, **given):
    return task("run", id, params(**given), subflow="part")


def part(*tasks):
    return tag("subflow", *tasks, id="part")


def gives(value, id="give"):
    return task("return", id, tag("value", value))


APPROVAL = task("human", "ask", tag("field", name="budget", type="decimal"), outcomes="approve,reject")

SOUND = {
    "an output": (CHARGE, use("total + 1")),
    "both branches": (
        when("flag", set_var("a", x="{{ 1 }}"), otherwise=set_var("b", x="{{ 2.5 }}")),
        use("x + 1"),
    ),
    "a branch that ends": (when("flag", CHARGE, otherwise=task("stop", "stop")), use("total")),
    "the same test again": (when("flag", CHARGE), when("flag", use("total"), id="again")),
    "a covered read": (when("flag", CHARGE), use("total | default(0) + 1")),
    "a test for it": (
        when("flag", CHARGE),
        when("total is defined", use("total + 1"), use("receipt", "u"), id="c"),
    ),
    "a default that decides": (
        when("flag", CHARGE),
        when("total | default(0) > 0", use("total + 1"), id="c"),
    ),
    "a fail that guards": (call("find"), task("fail", "f", when="total is undefined"), use("receipt")),
    "an expect that guards": (call("find", tag("expect", test="total is defined")), use("total + 1")),
    "a catch that fails": (try_catch("t", CHARGE, catch=task("fail", "f")), use("total")),
    "a test for the error": (try_catch("t", CHARGE, catch=""), when("t_error is undefined", use("total"))),
    "a catch's own names": (
        try_catch("t", CHARGE, catch=use("t_error | upper ~ (t_attempts + 1)"), catch_when="error.unknown"),
    ),
    "a loop that always runs": (
        set_var("s", done="{{ false }}"),
        loop("not done", CHARGE, set_var("d", done="{{ total > 1 }}")),
        use("receipt"),
    ),
    "a cursor": (loop("total | default(0) < 5", call("charge")), use("total")),
    "a counter": (set_var("s", n="{{ 0 }}"), loop("n < 3", set_var("up", n="{{ n + 1 }}")), use("range(n)")),
    "a value that changes its kind": (
        set_var("s", x="{{ null }}"),
        loop("x is none", set_var("u", x="{{ 1 if flag else null }}")),
        use("x + 1"),
    ),
    "all branches": (parallel("p", CHARGE, set_var("s", x="1")), use("total ~ x")),
    "an item": (
        for_each(
            "each",
            "lines",
            call("ship", params(line="{{ item }}")),
            use("each_index + 1"),
            collect="ship_result",
        ),
        use("each_results | map('upper')", "u"),
    ),
    "a total over items": (
        set_var("s", n="{{ 0 }}"),
        for_each("each", "lines", set_var("up", n="{{ n + item.quantity }}")),
        use("n + 1"),
    ),
    "a subflow, by its params": (
        run("a", x="{{ 1 }}"),
        run("b", x="text"),
        use("(a_result + 1) ~ b_result | upper"),
        part(gives("{{ x }}")),
    ),
    "a check that gives the same": (
        call("charge", tag("verify", call("find"), test="total is defined")),
        use("receipt"),
    ),
    "an undo": (
        call("charge", undo("nothing")),
        call("c", tag("undo", webhook("back", tag("field", "{{ total }}", name="n"))), handler="charge"),
    ),
    "into": (
        call("charge", into="paid"),
        webhook("post", into="reply"),
        use("(paid.total + reply.status) ~ reply.response.id"),
    ),
    "whatever an untyped handler gives": (
        set_var("s", x="{{ null }}"),
        UNTYPED,
        use("x.a + emails + invoice.number"),
    ),
    "an outcome": (APPROVAL, when("ask_outcome == 'approve'", use("ask_data.budget | default(0) + 1"))),
    "text that converts": (call("ship", params(line="{{ lines[0] }}", speed="fast", day="2030-01-07")),),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_workflow_passes_without_a_word(findings, name):
    assert findings(EMAIL, FLAG, LINES, *SOUND[name], handlers=HANDLERS, strict=True) == []


DOUBTFUL = {
    "one branch": ((when("flag", CHARGE), use("total")), f"total {MAYBE}"),
    "too early": ((use("total"), CHARGE), f"total {ELSEWHERE}"),
    "undeclared": (
        (use("customer"),),
        "customer is not defined; if it is a start value, declare it as an <input>",
    ),
    "an optional result": ((call("find"), use("total")), f"total {MAYBE}"),
    "in a catch": ((try_catch("t", CHARGE, NOTHING, catch=use("total")),), f"total {MAYBE}"),
    "after a catch": ((try_catch("t", CHARGE, catch=""), use("t_error")), f"t_error {MAYBE}"),
    "set aside in a later round": (
        (CHARGE, loop("flag", try_catch("t", call("c", handler="charge"), catch=use("total")))),
        f"total {MAYBE}",
    ),
    "a loop that may not run": (
        (loop("flag", CHARGE, task("stop", "s")), when("flag or true", use("total"))),
        f"total {ELSEWHERE}",
    ),
    "a timeout": (
        (wait("w", tag("on_timeout"), signal="s", timeout=5), use("w_payload")),
        f"w_payload {MAYBE}",
    ),
    "found by the check": ((call("charge", verify("nothing", test="flag")), use("total")), f"total {MAYBE}"),
    "another branch": ((parallel("p", CHARGE, use("total")),), f"total {MAYBE}"),
    "a race": ((parallel("p", CHARGE, PAUSE, join="first"), use("total")), f"total {MAYBE}"),
    "changed by another branch": (
        (set_var("s", x="{{ 1 }}"), parallel("p", PAUSE + use("x + 1"), set_var("o", x="a"))),
        "x + 1: cannot apply + to text and an integer, as they may be",
    ),
    "changed by another item": (
        (set_var("s", x="{{ 1 }}"), for_each("e", "lines", use("x + 1"), set_var("o", x="a"))),
        "x + 1: cannot apply +",
    ),
    "changed by the last round": (
        (set_var("s", x="{{ 1 }}"), loop("flag", use("x + 1"), set_var("o", x="a"))),
        "x + 1: cannot apply +",
    ),
    "changed before a restart": (
        (
            set_var("s", x="{{ 1 }}"),
            task("sequence", "q", use("x + 1"), set_var("o", x="a"), NOTHING, restart=True),
        ),
        "x + 1: cannot apply +",
    ),
    "an item's output": ((for_each("e", "lines", CHARGE), use("total")), f"total {ELSEWHERE}"),
    "on cancelling": ((CHARGE, PAUSE, tag("on_cancel", use("total"))), f"total {MAYBE}"),
    "an undescribed field": (
        (use("lines[0].colour"),),
        "lines[0].colour is not described; the fields are sku, quantity",
    ),
    "text for a number": (
        (call("ship", params(line="{{ {'sku': 'a', 'quantity': email} }}")),),
        "line.quantity may not fit the handler 'ship': expected int, and got text",
    ),
    "an outcome that on_close does not take": (
        (task("human", "h", outcomes="yes,no", on_close="closing"),),
        "outcome may not fit the handler 'closing'",
    ),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_what_may_fail_is_a_warning_and_in_a_strict_workflow_a_problem(findings, name):
    content, message = DOUBTFUL[name]
    for strict, weight in ((False, "warning"), (True, "problem")):
        [found] = findings(EMAIL, FLAG, LINES, *content, handlers=HANDLERS, strict=strict)
        assert found.startswith(f"{weight}: {message}")


WRONG = {
    "a near miss, behind a wait and an untyped handler": (
        (UNTYPED, wait("w", for_="30d"), use("emial")),
        "emial is not defined; did you mean 'email'?",
    ),
    "a near miss of error": (
        (try_catch("t", UNTYPED, max=1, when="eror.unknown"),),
        "eror is not defined; did you mean 'error'?",
    ),
    "a field of error": (
        (try_catch("t", UNTYPED, catch="", catch_when="error.unkown"),),
        "error.unkown is not defined; did you mean 'unknown'?",
    ),
    "a near miss in a review hint": (
        (tag("review", target_id="{{ recepit }}"), CHARGE),
        "recepit is not defined; did you mean 'receipt'?",
    ),
    "an input, whatever handlers did": (
        (UNTYPED, use("email + 1")),
        "email + 1: cannot apply + to text and an integer",
    ),
    "outside a subflow's sight": ((run("a"), part(gives("{{ email }}"))), f"email {ELSEWHERE}"),
    "an outcome": (
        (APPROVAL, UNTYPED, use("ask_outcome == 'approved'")),
        "ask_outcome == 'approved': there is no 'approved'; did you mean 'approve'?",
    ),
    "the text false": (
        (set_var("s", done="false"), when("done or flag", NOTHING, otherwise="")),
        "done is the text 'false'",
    ),
    "the text false as a default": (
        (tag("input", name="dry", default="false"), when("dry", NOTHING)),
        "dry is the text 'false'",
    ),
    "items": ((for_each("e", "email", NOTHING),), "email does not fit items: expected a list, not text"),
    "a date for a time": (
        (tag("input", name="day", type="date"), wait("w", until="day")),
        "day does not fit until: expected a time with its offset, or a date with a zone",
    ),
    "a duration": ((wait("w", for_="{{ flag }}"),), "{{ flag }} does not fit for: expected a duration"),
    "a param's kind": (
        (call("ship", params(line="{{ email }}")),),
        "line does not fit the handler 'ship': expected Line, not text",
    ),
    "a param's field": (
        (call("ship", params(line="{{ {'sku': email} }}")),),
        "line.quantity does not fit the handler 'ship': it is required",
    ),
    "a param's option": (
        (call("ship", params(line="{{ lines[0] }}", speed="quick")),),
        "speed does not fit the handler 'ship'",
    ),
    "a param's name": ((call("ship"),), "handler 'ship' needs the param 'line'"),
    "an output for an input": (
        (tag("input", name="total", type="list"), CHARGE),
        "the output total does not fit the input that it replaces",
    ),
    "a declared payload": (
        (
            tag("signal", tag("field", name="amount", type="integer"), name="paid:*"),
            wait("w", signal="paid:{{ email }}"),
            use("w_payload.amount.net"),
        ),
        "w_payload.amount.net is not defined: an integer has no keys",
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_what_must_fail_is_a_problem(findings, name):
    content, message = WRONG[name]
    [found] = findings(EMAIL, FLAG, LINES, *content, handlers=HANDLERS)
    assert found.startswith(f"problem: {message}")


IN_VAIN = {
    "after the end": ((task("stop", "s"), NOTHING, CHARGE), "the task nothing can never run"),
    "after a loop without end": ((loop("true", PAUSE), NOTHING), "the task nothing can never run"),
    "a number against text": (
        (webhook("w"), when("w_status == '200'", NOTHING)),
        "w_status == '200' can never apply",
    ),
    "ruled out before": (
        (
            APPROVAL,
            task("choice", "c", *(tag("when", test="ask_outcome == 'reject'") for _ in "12")).replace(
                "><when", ">\n<when"
            ),
        ),
        "ask_outcome == 'reject' can never apply",
    ),
    "a code that is no text": (
        (try_catch("t", NOTHING, catch="", catch_when="error.code == 404"),),
        "error.code == 404 can never apply",
    ),
    "a retry without max": (
        (try_catch("t", NOTHING, when="error.code == 'Busy'"),),
        "this <retry> can never apply: it has no max",
    ),
    "a subflow": ((NOTHING, part(CHARGE)), "no task runs the subflow part"),
    "a signal": ((NOTHING, tag("signal", name="paid")), "no wait takes the signal 'paid'"),
    "a queue": (
        (call("nothing", queue="warehuose"),),
        "the queue 'warehuose' has no limits; did you mean 'warehouse'?",
    ),
    "an output": (
        (set_var("s", reciept=""), CHARGE, use("reciept")),
        "receipt is given, but never read; did you mean 'reciept'?",
    ),
}


@pytest.mark.parametrize("name", IN_VAIN)
def test_what_does_no_harm_is_only_ever_a_warning(findings, name):
    content, message = IN_VAIN[name]
    assert findings(*content, handlers=HANDLERS, queues=["warehouse"], strict=True) == [f"warning: {message}"]


def test_without_inputs_a_near_miss_may_be_a_start_value(findings):
    assert findings(CHARGE, use("totla"), handlers=HANDLERS) == [
        "warning: totla is not defined; did you mean 'total'?"
    ]


def test_null_for_an_optional_input_is_no_reason_for_doubt_unless_it_is_the_default(findings):
    count, limit = (
        tag("input", name="count", type="integer", default="1"),
        tag("input", name="limit", type="integer", default="{{ null }}"),
    )
    assert findings(count, use("count + 1"), when("count is none", NOTHING)) == []
    assert "null and an integer" in findings(limit, use("limit + 1"))[0]


def test_a_child_is_held_to_its_inputs(findings):
    child = workflow(
        tag("input", name="count", type="integer"),
        tag("input", name="dry_run", default=""),
        NOTHING,
        id="shipping",
    )

    def about(name, **given):
        return findings(task("start", "s", params(**given), workflow=name), workflows=[child])

    assert about("shipping", count="5", other="x") == []
    assert about("shiping") == ["problem: there is no workflow 'shiping'; did you mean 'shipping'?"]
    assert about("billing") == ["warning: there is no workflow 'billing' among these"]
    assert about("shipping", count="many", dryrun="") == [
        "problem: count does not fit the workflow 'shipping': expected the type integer, not this text",
        "problem: the workflow 'shipping' has no input 'dryrun'; did you mean 'dry_run'?",
    ]
    assert about("shipping") == ["problem: the workflow 'shipping' needs the input 'count'"]


def test_all_problems_come_at_once_with_their_places():
    source = """<workflow id="w">
  <input name="email" type="string"/>
  <task type="email" id="m">
    <to>{{ emial }}</to>
    <body>
      Hello,
      {{ email + 1 }}
    </body>
  </task>
  <task type="while" id="again" test="emil"><task type="stop" id="s"/></task>
</workflow>"""
    found = wfcore.check(wfcore.parse(source).unwrap()).problems
    assert [(each.line, each.column) for each in found] == [(4, 5), (7, 1), (10, 3)]


def test_a_mistake_in_a_loop_does_not_hide_behind_its_own_result(findings):
    loop = task("while", "again", set_var("next", a="{{ a.note }}"), test="now > '2030'")
    assert findings(set_var("first", a="{{ 1 }}"), loop, strict=True) == [
        "problem: a.note is not defined: an integer has no keys"
    ]


@dataclass
class Room:
    number: int
    price: Decimal | None


def reserve() -> Room: ...


def loose(): ...


def send(count: int) -> None: ...


UNTIL_BOOKED = set_var("begin", ok="{{ false }}") + task(
    "while", "again", try_catch("guard", call("reserve", into="room"), set_var("done", ok="{{ true }}"), catch=""),
    test="not ok",
)  # fmt: skip
NULLABLE = tag("input", name="note", type="string", default="{{ null }}")


def reading(expression):
    return set_var("read", seen=f"{{{{ {expression} }}}}")


@pytest.mark.parametrize(
    "content",
    [
        NULLABLE
        + call("loose")
        + task("choice", "c", tag("when", reading("note | upper"), test="note is not null")),
        UNTIL_BOOKED + reading("room.number"),
        set_var("begin", more="false") + call("loose") + reading("1 if more else 2"),
        call("reserve") + reading("'%d: %s' | format(number, price)") + set_var("b", y="{{ '%d' % number }}"),
    ],
    ids=["a test after an untyped handler", "a retry loop", "text that a handler may replace", "formats"],
)
def test_what_is_correct_passes(findings, content):
    assert findings(content, handlers=[reserve, loose], strict=True) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (reading("'%.2f' | format(room.price)"), "its placeholder does not take null"),
        (reading("'%d of %d' | format(1)"), "more placeholders than values"),
        (reading("'%(numbr)s' % room"), "names a value that is not given"),
        (reading("[room] | sort(attribute='number,prise')"), "prise is not defined"),
        (reading("now - now"), "move a time with | plus"),
        (call("send", params(count="{{ room.number / 2 }}")), "convert it with | int"),
        (call("slip", handler="resreve"), "the handler 'resreve' is not registered; did you mean 'reserve'?"),
        (
            task("email", "mail", tag("to", "a@example.org"), tag("attachment", name="a", handler="reserve")),
            "expected bytes or text, not an object",
        ),
    ],
)
def test_further_mistakes(findings, content, message):
    [found] = findings(call("reserve", into="room"), content, handlers=[reserve, send], strict=True)
    assert message in found


def test_a_near_miss_that_may_pass_through_is_only_a_warning_where_it_is_covered(findings):
    declared = tag("input", name="country") + tag("input", tag("field", name="country"), name="address")
    found = findings(declared, reading("[county | default(''), address.county]"))
    assert [each.partition(":")[0] for each in found] == ["warning", "warning"]


def test_what_a_loop_nests_without_end_keeps_its_kinds(findings):
    loop = task("while", "again", set_var("wrap", a="{{ [a] }}"), test="now > '2030'")
    [found] = findings(set_var("first", a="{{ 1 }}"), loop, reading("a + 1"), strict=True)
    assert "cannot apply + to a list and an integer" in found
