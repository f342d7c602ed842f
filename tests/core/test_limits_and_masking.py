"""What is refused for its size, and what people must not see."""

import json
from urllib.parse import quote, quote_plus

import pytest

import wfcore
from support.xml_tasks import call, for_each, params, set_var, simulate, tag, task, try_catch, wait, workflow
from wfcore.testing import Refused, Simulation, fails, succeeds
from wfcore.values import size_of
from wfcore.values.masking import Masker

SECRET = 'pä ss"/word'
SENSITIVE = tag("input", name="password", sensitive=True)


def limited(*content, context=None):
    limits = wfcore.Limits(context_size=1000, context_depth=5, kept_signals=3)
    return Simulation(wfcore.parse(workflow(*content), limits).unwrap(), context, reload=True)


@pytest.mark.parametrize(
    ("value", "reason"), [("x" * 1000, "limit of 1,000 bytes"), ([[[[[1]]]]], "5 levels")]
)
def test_a_value_past_a_limit_is_refused_wherever_it_enters(value, reason):
    with pytest.raises(ValueError, match=reason):
        limited(call("read"), context={"v": value})
    with pytest.raises(Refused, match=reason):
        limited(wait("paid", signal="paid")).signal("paid", value)
    run = limited(call("read")).script("read", succeeds({"v": value})).run()
    assert reason in run.reviews[0].error
    with pytest.raises(Refused, match=reason):
        run.release("read", set={"v": value}, checked=True)


@pytest.mark.parametrize("grown", ["{{ v ~ v }}", "{{ [v] }}"])
@pytest.mark.parametrize("in_item", [False, True])
def test_a_growing_variable_fails_its_task_at_the_limit(grown, in_item):
    loop = set_var("first", v="x") + task("while", "loop", set_var("grow", v=grown), test="true", max=15)
    [entry] = limited(for_each("each", "[1]", loop) if in_item else loop).run().reviews
    assert (entry.task_id, entry.code) == ("grow", "limit")


def test_collected_results_count_against_the_context():
    run = limited(for_each("each", "[1, 2, 3]", call("read"), collect="text"))
    run.script("read", succeeds({"text": "x" * 400})).run().expect(reviews=["each[2] new"])


def test_discarded_items_cannot_push_the_results_past_the_limit():
    run = limited(for_each("each", str([0] * 12), call("read"), collect="text"))
    run.script("read", fails()).script("read[0]", succeeds({"text": "x" * 960})).run()
    assert (run.reviews[0].task, run.reviews[0].code) == ("each[0]", "limit")
    for entry in run.reviews:
        run.discard(entry.task)
    run.expect(context={"each_results": [None] * 12})


def test_only_so_many_signals_are_kept_but_one_that_is_awaited_still_comes_through():
    run = limited(wait("paid", signal="paid")).signal("a").signal("b").signal("c")
    with pytest.raises(Refused, match="already keeps 3 signals"):
        run.signal("d", id="one")
    run.signal("paid", id="one").expect(status="completed")


@pytest.mark.parametrize(
    "echo", [SECRET, quote(SECRET, safe=""), quote_plus(SECRET), json.dumps(SECRET)[1:-1]]
)
def test_a_sensitive_input_is_masked_in_errors_entries_and_history(echo):
    review = tag("review", state="for {{ password }}")
    run = simulate(
        SENSITIVE, review, try_catch("guard", call("a"), catch=call("b")), context={"password": SECRET}
    )
    run.script("a", fails(f"bad {echo}!")).script("b", fails(f"bad {echo}!")).run()
    assert (run.context["guard_error"], run.reviews[0].error, run.reviews[0].state) == (
        "bad ***!",
        "bad ***!",
        "for ***",
    )
    assert "word" not in run.timeline()
    assert (run.context["password"], run.report().context["password"]) == (SECRET, "***")


def test_a_corrected_sensitive_input_is_masked_old_and_new():
    run = simulate(SENSITIVE, call("send"), context={"password": "first-one"})
    run.script("send", fails(), fails("neither first-one nor second-one")).release(
        "send", set={"password": "second-one"}
    )
    assert run.reviews[0].error == "neither *** nor ***"
    assert "-one" not in repr([run.reviews, run.history])


def test_the_credentials_and_query_of_any_url_are_masked():
    run = simulate(call("send")).script("send", fails("GET https://ann:pw@erp.example/a?key=1 failed")).run()
    assert run.reviews[0].error == "GET https://***@erp.example/a?*** failed"


def test_a_secret_is_masked_before_a_long_message_is_cut():
    run = simulate(SENSITIVE, call("send"), context={"password": SECRET})
    run.script("send", fails("x" * 1993 + SECRET + "y" * 9000)).run()
    assert run.reviews[0].error == "x" * 1993 + "***yyy…"


@pytest.mark.parametrize("secret", ["hunter2-" * 20, "hunter2's"], ids=["long", "quote"])
@pytest.mark.parametrize(
    "around", ["password", "'x' * 70 ~ password", "'\"' ~ password", "['x' * 70, password]"]
)
@pytest.mark.parametrize("attribute", ["until", "for_"])
def test_a_bad_time_or_duration_shows_no_part_of_a_sensitive_input(secret, around, attribute):
    written = around if attribute == "until" else "{{ " + around + " }}"
    run = simulate(SENSITIVE, wait("pause", **{attribute: written}), context={"password": secret}).run()
    assert " is not a " in run.reviews[0].error
    assert "hunt" not in repr([run.reviews, run.history])


@pytest.mark.parametrize("secret", ["hunter2-" * 20, "hunter2"], ids=["long", "short"])
def test_a_refused_completion_shows_no_part_of_a_sensitive_input(secret):
    form = task("human", "ask", tag("field", name="count", type="integer"))
    run = simulate(SENSITIVE, form, context={"password": secret})
    for outcome, data in [(secret, {}), ("done", {"count": secret}), ("done", {secret: 1})]:
        with pytest.raises(Refused):
            run.complete("ask", outcome, data)
    assert "hunt" not in repr(run.refused)


@pytest.mark.parametrize(
    ("template", "raised"),
    [
        ("{{ ('x' * 17000000) | length }}", {"context_size": 2**25}),
        ("{% for n in range(17) %}{{ 'x' * 1000000 }}{% endfor %}", {"context_size": 2**25}),
        ("{% for n in range(6) %}{{ range(1000000) | length }}{% endfor %}", {"context_size": 2**25}),
        ("{{ [[deep]] }}", {"context_depth": 110}),
    ],
    ids=["size", "written", "work", "depth"],
)
def test_raised_limits_hold_inside_expressions(template, raised):
    source, context = workflow(set_var("make", v=template)), {"deep": json.loads("[" * 99 + "]" * 99)}
    assert Simulation(source, context).run().reviews[0].code == "expression"
    assert (
        Simulation(wfcore.parse(source, wfcore.Limits(**raised)).unwrap(), context).run().status
        == "completed"
    )


def test_a_raised_limit_holds_for_a_typed_input():
    source = workflow(tag("input", name="deep", type="list"), call("read"))
    definition, text = wfcore.parse(source, wfcore.Limits(context_depth=110)).unwrap(), "[" * 105 + "]" * 105
    assert wfcore.start(definition, "i", {"deep": text}).unwrap().context == {"deep": json.loads(text)}


@pytest.mark.parametrize("secrets", [[], ["absent"]])
@pytest.mark.parametrize(("urls", "link"), [(True, "https://***@a.example/x?***"), (False, None)])
def test_a_masked_value_is_a_copy_with_or_without_secrets(secrets, urls, link):
    def holding(text):
        return {"link": text, "rows": [{"n": 1, "links": [text, None, 1.5, "plain"]}]}

    clear = "https://me:pw@a.example/x?key=1"
    value, hide = holding(clear), Masker(secrets)
    copy = hide.value(value, urls=urls)
    assert (copy, hide.value(clear, urls=urls)) == (holding(link or clear), link or clear)
    copy["rows"][0]["links"].clear()
    assert value == holding(clear)


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ("range(20)", "v + [n]"),
        ("range(20)", "[n] + v"),
        ("range(40)", "v[:-1]"),
        ("range(40)", "v[:5] + [[n, 'text']] + v[6:]"),
        ("named", "v | updated({'key' ~ n: none})"),
        ("named", "v | updated({'3': 'x' * n, '4': none})"),
        ("named", "other if n % 2 else named"),
        ("named", "(named | updated({'more': n})) if n % 2 else named"),
    ],
)
def test_the_size_of_a_long_value_that_changes_in_a_loop_stays_exact(first, change):
    body = set_var("change", n="{{ n + 1 }}", v=f"{{{{ {change} }}}}") + wait("pause", for_=1)
    flow = workflow(
        set_var("first", v=f"{{{{ {first} }}}}"), task("while", "loop", body, test="true"), dialect="python"
    )
    other = {str(n): n for n in range(10, 30)}
    run = Simulation(flow, {"n": 0, "named": {str(n): [n] for n in range(20)}, "other": other})
    for _ in range(30):
        assert run.advance(1).state.context_size == size_of(run.state.context)
    assert (run.state.context["n"], run.reviews) == (31, [])


@pytest.mark.parametrize(
    ("more", "reason"), [("'x' * 100", "limit of 1,000 bytes"), ("[[[[[1]]]]]", "5 levels")]
)
def test_a_list_that_grows_in_a_loop_meets_the_limits(more, reason):
    grow = task("while", "loop", set_var("grow", v=f"{{{{ v + [{more}] }}}}"), test="true")
    run = limited(grow, context={"v": list(range(20))}).run()
    assert reason in run.reviews[0].error
    assert run.state.context_size == size_of(run.state.context) <= 1000


@pytest.mark.parametrize("more", ["'x' * 100", "[[[[1]]]]", "['y' * 990, [[[1]]]]"])
def test_in_a_subflow_too_it_meets_them_at_the_same_point_with_or_without_reloading(more):
    grow = set_var("grow", v=f"{{{{ v + [{more} if v | length > 22 else 1] }}}}") + wait("pause", for_=1)
    sub = tag("subflow", task("while", "loop", grow, test="true"), id="sub")
    flow = workflow(sub, task("run", "go", params(v="{{ range(20) }}"), subflow="sub"))
    definition = wfcore.parse(flow, wfcore.Limits(context_size=1000, context_depth=5)).unwrap()
    kept, reloaded = (Simulation(definition, reload=reload).advance(60) for reload in (False, True))
    assert "limit of" in kept.reviews[0].error
    assert (kept.history, kept.state) == (reloaded.history, reloaded.state)


@pytest.mark.parametrize(("rows", "codes"), [(2100, []), (2500, ["expression"])])
def test_what_two_variables_share_decides_nothing_at_the_limit(rows, codes):
    grow = set_var("grow", v=f"{{{{ w + [[false] * 1000] * {rows} }}}}")
    sub = tag("subflow", set_var("copy", w="{{ v }}"), wait("pause", for_=1), grow, id="sub")
    flow = workflow(sub, task("run", "go", params(v="{{ [[false] * 1000] * 1000 }}"), subflow="sub"))
    for reload in (False, True):
        assert [entry.code for entry in Simulation(flow, reload=reload).advance(2).reviews] == codes
