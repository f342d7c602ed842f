import pytest

import wfcore
from support.definitions import STOP, only_problem, problems, task, workflow

URL = "<url>http://127.0.0.1/</url>"
TRY = f"<try>{STOP}</try>"
INNER = task("call", 'handler="h"', id="inner")
COMPENSATE = task("compensate", id="back")


def run(name, id="a"):
    return task("run", f'subflow="{name}"', id=id)


def subflow(name, content):
    return f'<subflow id="{name}">{content}</subflow>'


def test_all_problems_come_at_once_in_the_order_of_the_file():
    source = """\
<workflow id="order" on_eror="fail">
  <subflow id="ship"><task type="wait" id="nap" for="soon"/></subflow>
  <task type="webhok" id="book">
    <url>http://127.0.0.1/{{ id | lowr }}</url>
  </task>
  <task type="email" id="book">
    <to>a@example.org</to>  <subjct>Hello</subjct>
    <body
      >Dear customer,
      {{ name }
    </body>
  </task>
  <task type="run" id="go" subflow="shop"/>
</workflow>"""
    assert str(wfcore.parse(source).failure()).splitlines() == [
        "1:1: <workflow> has no attribute 'on_eror'; did you mean 'on_error'?",
        "2:22: for: 'soon' is not a duration such as 90, 5m, 1h30m, 2d or PT5M",
        "3:3: unknown task type 'webhok'; did you mean 'webhook'?",
        "4:5: <url>: unknown filter 'lowr'; did you mean 'lower'?",
        "6:3: the id 'book' is already used on line 3",
        "7:29: <task type=\"email\"> has no element <subjct>; did you mean 'subject'?",
        "10:1: <body>: syntax error: unexpected '}'",
        "13:3: there is no <subflow> 'shop'; did you mean 'ship'?",
    ]


ONE_MISTAKE = [
    # Names and places
    (task("call", 'hander="h"'), "did you mean 'handler'?"),
    (task("call", 'name="h"'), "did you mean 'handler'?"),
    (task("call"), "needs the attribute 'handler'"),
    (task("call", "", "<handler>h</handler>"), 'write it as the attribute handler="…"'),
    (
        task("call", 'handler="h" retries="3"'),
        "it takes 'timeout', 'idempotent', 'queue', 'queue_key', 'into', 'sensitive' or 'transactional'",
    ),
    (task("call", 'handler="h"', "<retry/>"), '<retry> stands directly in <task type="try_catch">'),
    (task("call", 'handler="h"', '<params><param name="a"/></params>'), "write what it holds without it"),
    (task("call", 'handler="h"', '<param name="a" value="1"/>'), "write the value as its text"),
    (task("call", 'handler="h"', "<expect>a == 1</expect>"), 'meant to be test="…"'),
    (task("webhook", 'url="http://127.0.0.1/"'), "write it as the element <url>"),
    (task("webhook", "", "http://127.0.0.1/"), "meant to be in <url>"),
    (task("webhook", "", "<uri>http://127.0.0.1/</uri>"), "did you mean 'url'?"),
    (task("email", 'to="a@example.org"'), "write it as the element <to>"),
    (task("email", "", "<to>a@example.org</to><html><p/><p/></html>"), "CDATA"),
    (task("try_catch", "", STOP + INNER), "only inside <try> or <catch>"),
    (task("try_catch", "", f"{TRY}<cath>{COMPENSATE}</cath>"), "did you mean 'catch'?"),
    (task("try_catch", "", f"{TRY}<rescue>{COMPENSATE}</rescue>"), "has no element <rescue>"),
    (task("try_catch", "", f"{TRY}<catch/><catch/>"), "so it must be the last"),
    (task("try_catch", "", "<catch/>"), "needs a <try>"),
    (task("choice", "", '<when condition="a"/>'), "did you mean 'test'?"),
    (task("choice", "", '<if test="a"/>'), "<when> or <otherwise>"),
    (task("while", 'test="a"', f"<do>{STOP}</do>"), "write what it holds without it"),
    (task("wait", 'untill="a"'), "did you mean 'until'?"),
    (task("wait", 'signal="s" timout="5"', "<on_timeout/>"), "did you mean 'timeout'?"),
    (task("foreach", 'items="a"', STOP), "did you mean 'for_each'?"),
    (task("try", "", TRY), "did you mean 'try_catch'?"),
    (task("http", "", URL), "the types are call, webhook"),
    (task("mail", 'size="4"'), "did you mean 'email'?"),
    (workflow('<task typ="stop" id="a"/>'), "is 'typ' meant to be it?"),
    (workflow('<call id="a" handler="h"/>'), 'write it as <task type="call">'),
    (workflow('<step type="stop" id="a"/>'), "did you mean 'task'?"),
    (workflow(f"<tasks>{STOP}</tasks>"), "write what it holds without it"),
    (workflow(), "needs a <task>"),
    (f'<workflow name="w">{STOP}</workflow>', "did you mean 'id'?"),
    ("<flow/>", "must be <workflow> or <task>"),
    # Values
    (task("stop", id="send-mail"), "did you mean 'send_mail'?"),
    (f'<workflow id="my flow">{STOP}</workflow>', "not usable as an id"),
    (task("set_var", "", '<var name="now">1</var>'), "already has a meaning"),
    (task("call", 'handler="h" timeout="0"'), "longer than 0"),
    (task("call", 'handler="h" timeout="{{ t }}"'), "cannot be a template"),
    (task("call", 'handler="{{ h }}"'), "cannot be a template"),
    (task("call", 'handler="h" idempotent="True"'), "did you mean 'true'?"),
    (task("call", 'handler="h"', '<param name="p"/><param name="p"/>'), "already a <param> named 'p'"),
    (task("webhook", "", "<url>example.org/x</url>"), "must begin with http"),
    (task("webhook", "", URL + "<method>PSOT</method>"), "did you mean 'POST'?"),
    (task("webhook", 'accept="4xx"', URL), "such as 404,409"),
    (task("webhook", "", URL + '<field name="a"/><body/>'), "not both"),
    (task("email", "", "<to/>"), "needs an address"),
    (task("email", "", "<to>nobody</to>"), "not one mail address"),
    (task("email", "", "<to>{{ a }</to>"), "syntax error"),
    (task("human", "", '<field name="n" type="int"/>'), "did you mean 'integer'?"),
    (task("human", 'outcomes="a,,b"'), "such as approve,reject"),
    (task("parallel", 'join="any"', f"<branch>{STOP}</branch>"), "not one of all, first"),
    (task("try_catch", "", TRY + '<retry max="-1"/>'), "whole number of at least 0"),
    (task("try_catch", "", TRY + '<retry factor="1,5"/>'), "such as 1.5"),
    (task("try_catch", "", TRY + '<retry jitter="20"/>'), "from 0 to 1"),
    (task("try_catch", "", TRY + '<retry cap="400d"/>'), "at most a year"),
    (workflow('<timer cron="0 25 * * *"/>', STOP), "bad hour"),
    (workflow('<timer zone="Berlin"/>', STOP), "such as Europe/Berlin"),
    (workflow('<timer/><input name="n"/>', STOP), "the input n needs a default"),
    # Expressions
    (task("while", 'test="{{ a }} > {{ b }}"', STOP), "did you mean 'a > b'?"),
    (task("while", 'test="a = 5"', STOP), "compare with =="),
    (task("while", 'test="a || b"', STOP), "'and', 'or' and 'not'"),
    (task("while", 'test="a | lenght"', STOP), "did you mean 'length'?"),
    (task("for_each", 'items="line in lines"', STOP), 'items="lines" as="line"'),
    (task("wait", 'until="2030-12-25"'), "a time needs quotes"),
    # Rules between tasks
    (workflow(run("nowhere")), "there is no <subflow> 'nowhere'"),
    (workflow(STOP, subflow("x", run("x"))), "x runs x"),
    (workflow(STOP, subflow("x", run("y")), subflow("y", run("x", "b"))), "x runs y runs x"),
    (workflow(run("x"), subflow("x", STOP), subflow("x", INNER)), "already a <subflow>"),
    (workflow(task("run", 'subflow="x"', '<param name="now"/>'), subflow("x", STOP)), "has a meaning"),
    (COMPENSATE, "inside a <catch> or <on_cancel>"),
    (task("try_catch", "", f"<try>{COMPENSATE}</try><catch/>"), "inside a <catch> or <on_cancel>"),
    (workflow(STOP, f"<on_cancel>{run('x')}</on_cancel>", subflow("x", COMPENSATE)), "inside a <catch>"),
    (task("call", 'handler="h"', f"<undo>{STOP}</undo>"), "<undo> holds an action"),
    (task("sequence", 'restart="true"', STOP), "holds only set_var and actions"),
    (task("wait", 'for="1" signal="s"'), "exactly one of"),
    (task("wait", 'for="1" timeout="2"'), "only a wait for a signal"),
    (task("human", "", "<on_timeout/>"), "needs a timeout"),
    (task("human", "", '<param name="p"/>'), "for the on_close handler"),
    # XML
    ("", "a definition begins with <workflow>"),
    ("flows/order.xml", "a definition begins with <workflow>"),
    (task("while", 'test="a < 5"', STOP), "< as &lt;"),
    (task("webhook", "", "<url>http://127.0.0.1/?a=1&b=2</url>"), "& as &amp;"),
    (task("fail", "", "<message>&nbsp;</message>"), "&#160;"),
    (workflow('<task type="stop" id="a">'), "<task> from line 1 needs its </task>"),
    (f'<workflow id="w">{STOP}', "<workflow> from line 1 needs its </workflow>"),
    (STOP + STOP, "a file holds one <workflow>"),
    (f'\n<?xml version="1.0"?>{STOP}', "not even a blank line"),
]


@pytest.mark.parametrize(("source", "advice"), ONE_MISTAKE, ids=[advice for _, advice in ONE_MISTAKE])
def test_one_mistake_gives_one_message(source, advice):
    assert advice in only_problem(source).message


@pytest.mark.parametrize(
    "holder",
    [
        task("loop", "", "<round>{}</round>"),
        task("try_catch", "", TRY + "<finally>{}</finally>"),
        task("try_catch", "", TRY + "<catch/><catch>{}</catch>"),
        task("parallel", "", "{}"),
    ],
)
def test_tasks_in_a_wrong_place_are_still_checked(holder):
    _, inner = problems(holder.format(task("wait", 'for="soon"', id="nap")))
    assert "'soon' is not a duration" in inner.message


def test_each_recursion_is_found_and_a_shared_subflow_is_none():
    shared = [subflow("p", run("r", "pr")), subflow("q", run("p", "qp") + run("r", "qr")), subflow("r", STOP)]
    found = problems(workflow(run("q"), *shared, subflow("x", run("x", "xx")), subflow("y", run("y", "yy"))))
    assert [problem.message.partition(": ")[2] for problem in found] == ["x runs x", "y runs y"]


@pytest.mark.parametrize(
    "source",
    [
        task("webhook", "", '<url base="https://me:hunter2@127.0.0.1">/x</url>'),
        task("webhook", "", URL + '<header name="Authorization" secret="Bearer hunter2"/>'),
        task("webhook", 'sign="whsec_hunter2"', URL),
    ],
)
def test_a_secret_in_place_of_its_name_is_refused_and_not_shown(source):
    message = only_problem(source).message
    assert "the name of a setting" in message
    assert "hunter2" not in message
