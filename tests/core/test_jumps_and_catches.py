"""`break`, `continue`, and a block with several catches."""

import pytest

import wfcore
from support.xml_tasks import call, for_each, parallel, set_var, tag, task, try_catch, wait, workflow
from wfcore.graph import mermaid
from wfcore.hosting import variables_at
from wfcore.testing import Simulation, fails

COUNT = set_var("count", n="{{ n + 1 }}")
NOTE = set_var("note", seen="{{ seen + [n] }}")
BEGIN = set_var("begin", n="{{ 0 }}", seen="{{ [] }}")


def parsed(*content, **attributes):
    return wfcore.parse(workflow(*content, **attributes)).unwrap()


def finished(*content, context=None, **outcomes):
    run = Simulation(parsed(*content), context, reload=True)
    for name, scripted in outcomes.items():
        run.script(name, *scripted)
    assert run.advance("1d").status == "completed"
    return run.state.context


def findings(*content):
    found = wfcore.check(parsed(*content, strict=True))
    return [each.message for each in (*found.problems, *found.warnings)]


@pytest.mark.parametrize(("kind", "seen"), [("break", [1]), ("continue", [1, 3])])
@pytest.mark.parametrize(
    "around",
    [
        lambda jump: jump,
        lambda jump: try_catch("guard", parallel("both", wait("slow", for_=9), jump), catch=""),
    ],
    ids=["plain", "from a branch"],
)
def test_in_a_while(kind, seen, around):
    loop = task("while", "loop", COUNT, around(task(kind, "jump", when="n == 2")), NOTE, test="n < 3")
    assert finished(BEGIN, loop)["seen"] == seen


@pytest.mark.parametrize(("kind", "results"), [("break", [10, None]), ("continue", [10, None, 30])])
def test_in_a_for_each(kind, results):
    loop = for_each("each", "[1, 2, 3]", task(kind, "jump", when="item == 2"), collect="item * 10")
    assert finished(loop)["each_results"] == results


def test_a_break_withdraws_the_other_items_and_begins_no_more():
    body = wait("pause", for_="{{ item }}"), task("break", "found")
    loop = for_each("each", "[9, 1, 9, 9]", *body, concurrency=2, collect="item")
    assert finished(loop)["each_results"] == [None, None]


def test_it_leaves_the_nearest_loop():
    inner = task("while", "inner", task("break", "jump"), test="true")
    assert finished(BEGIN, task("while", "outer", COUNT, inner, NOTE, test="n < 2"))["seen"] == [1, 2]


def test_it_cannot_leave_a_subflow():
    loop = task("while", "loop", task("run", "go", subflow="part"), test="true")
    [problem] = wfcore.parse(workflow(loop, tag("subflow", task("break", "jump"), id="part"))).failure()
    assert problem.message.startswith("break belongs inside a while or for_each")


def test_the_checker_follows_a_jump():
    jump, read = task("break", "jump", when="now > '2031'"), set_var("read", copy="{{ found }}")
    give = set_var("give", found="x")
    assert findings(task("while", "loop", give, jump, test="true"), read) == []
    [doubt] = findings(task("while", "loop", jump, give, test="true"), read)
    assert doubt.startswith("found may be missing")
    skipping = for_each("each", "[1]", task("continue", "skip", when="now > '2031'"), collect="item")
    [doubt] = findings(skipping, set_var("read", total="{{ each_results | sum }}"))
    assert "not null" in doubt


def test_the_diagram_shows_where_a_jump_leads():
    jumps = task("continue", "skip", when="a"), task("break", "done")
    chart = mermaid(parsed(task("while", "loop", *jumps, test="true")))
    assert 'n2 -->|"continue"| n1' in chart
    assert 'n3 -->|"break"| n4' in chart


def guarded(*catches):
    return task("try_catch", "guard", tag("try", call("pay")), *catches)


def noting(id, text="{{ error }}", **attributes):
    return tag("catch", set_var(id, **{id: text}), **attributes)


@pytest.mark.parametrize("code", ["declined", "busy", "other"])
def test_the_first_catch_that_applies_takes_the_error_and_can_read_it(code):
    catches = [noting(each, when=f"error.code == '{each}'") for each in ("declined", "busy")]
    context = finished(guarded(*catches, noting("other")), pay=[fails("No", code=code)])
    assert context.keys() & {"declined", "busy", "other", "error"} == {code}
    assert context[code] == {"code": code, "message": "No", "task": "pay", "unknown": False}


def test_the_error_is_that_of_the_nearest_catch_also_after_a_wait():
    inner = try_catch("inner", call("undo"), catch=set_var("first", inner="{{ error.task }}"))
    later = for_each("each", "[1]", wait("pause", for_=5), collect="error.task")
    context = finished(guarded(tag("catch", inner, later)), pay=[fails("No")], undo=[fails("No")])
    assert (context["inner"], context["each_results"]) == ("undo", ["pay"])


def test_a_variable_of_that_name_comes_first():
    assert finished(guarded(noting("seen")), context={"error": 7}, pay=[fails("No")])["seen"] == 7


def test_the_message_that_its_tasks_read_is_masked():
    content = tag("input", name="pin", sensitive=True), guarded(noting("seen", "{{ error.message }}"))
    assert finished(*content, context={"pin": "hunter2"}, pay=[fails("Not hunter2")])["seen"] == "Not ***"


def test_the_checker_knows_the_error():
    assert findings(guarded(noting("seen", "{{ error.message | upper }}"))) == []
    assert findings(guarded(noting("seen", "{{ error.mesage }}"))) == [
        "error.mesage is not defined; did you mean 'message'?"
    ]


def test_the_error_is_no_variable_to_correct():
    run = (
        Simulation(parsed(guarded(tag("catch", call("tell")))))
        .script("pay", fails("No"))
        .script("tell", fails("No"))
    )
    [entry] = run.run().reviews
    assert variables_at(run.definition, run.state, entry.effect_id).keys() & {"error", "guard_error"} == {
        "guard_error"
    }
