import pytest

from support.engines import WAIT, at_once, call
from wfcore import Limits, parse
from wfcore.problems import Refused
from wfcore_adapters.errors import ConfigurationError, InvalidInput, NotFound
from wfcore_adapters.performers.handler_api import Step

STOP = '<task type="stop" id="halt"/>'


def test_a_ref_starts_once_and_again_only_after_the_end(make):
    engine = make(WAIT, workflows=[STOP])
    first = engine.start("w", ref="order:7")
    assert engine.start("w", ref="order:7", again=True) == first
    other = engine.start("halt", ref="order:7")
    engine.signal(first, "go")
    assert engine.start("w", ref="order:7") == first
    second = engine.start("w", ref="order:7", again=True)
    assert engine.start("w", ref="order:7") == second
    assert [each.id for each in engine.instances(ref="order:7")] == [second, other, first]


@pytest.mark.parametrize("again", [False, True])
def test_simultaneous_starts_with_one_ref_give_one_instance(make, again):
    engines = [make(WAIT) for _ in range(6)]
    if again:
        engines[0].cancel(engines[0].start("w", ref="order:7"))
    ids = at_once([lambda each=each: each.start("w", ref="order:7", again=again) for each in engines])
    assert set(ids) == {each.id for each in engines[0].instances(status="active")}
    assert len(set(ids)) == 1


def test_a_batch_acts_like_single_starts(make):
    engine = make(WAIT, workflows=[STOP])
    refs = ["a:1", None, "a:1"]
    waiting = engine.start_many("w", ({} for _ in refs), refs=refs, again=True)
    assert waiting[0] == waiting[2] != waiting[1]
    assert len(set(engine.start_many("halt", [{}] * 3, refs=refs, again=True))) == 3
    assert engine.start_many("w", []) == []


def test_one_bad_context_starts_none_of_its_batch(make):
    engine = make('<input name="n" type="integer"/>', WAIT)
    with pytest.raises(InvalidInput, match=r"contexts\[600\].*n must be an integer"):
        engine.start_many("w", [{"n": 1}] * 600 + [{"n": "x"}], refs=[f"r:{n}" for n in range(601)])
    assert engine.instances() == []
    assert engine.instance(engine.start("w", {"n": 2}, ref="r:0")).context == {"n": 2}


def test_filters_and_pages(make):
    engine = make(WAIT)
    ids = [engine.start("w", labels={"tenant": "ns"[n % 2], "tier": str(n % 3)}) for n in range(12)]
    engine.cancel(ids[0])

    def paged(**filters):
        page = engine.instances(limit=2, **filters)
        found = list(page)
        while page.next:
            page = engine.instances(limit=2, after=page.next, **filters)
            assert page
            found += page
        return [each.id for each in reversed(found)]

    assert paged() == ids
    assert paged(workflow="w", status="active") == ids[1:]
    assert paged(labels={"tenant": "n"}) == ids[::2]
    assert paged(labels={"tenant": "n", "tier": "0"}, status="active") == [ids[6]]
    assert paged(workflow="other") == paged(ref="\0") == []


def test_a_handler_knows_where_it_runs(make):
    steps = []

    def work(step: Step):
        steps.append(step)

    engine = make(call("a"), call("b"), work=work)
    started = engine.start("w", ref="order:7", actor="user:3", labels={"tenant": "n"})
    assert engine.instance(started).tasks == {"a": "executing"}
    assert [engine.run_due(max_steps=n) for n in (0, 1, None, None)] == [0, 1, 1, 0]
    assert [(s.instance_id, s.ref, s.labels, s.task) for s in steps] == [
        (started, "order:7", {"tenant": "n"}, task) for task in "ab"
    ]
    assert engine.history(started)[0].actor == engine.instance(started).actor == "user:3"
    assert engine.history(started, last=2) == engine.history(started)[-2:]


def test_a_start_task_starts_an_independent_instance(make):
    task = '<task type="start" id="s" workflow="hold"><ref>kid:1</ref><param name="n">{{ 5 }}</param></task>'
    engine = make(task, workflows=[WAIT])
    parents = engine.start_many("w", [{}, {}], labels={"tenant": "n"})
    engine.run_due()
    [child] = engine.instances(workflow="hold")
    assert [engine.instance(each).context["s_instance"] for each in parents] == [child.id] * 2
    assert (child.context, child.labels, child.status) == ({"n": 5}, {"tenant": "n"}, "active")


def test_a_start_task_for_a_missing_workflow_can_be_released_once_it_exists(make):
    engine = make('<task type="start" id="s" workflow="hold"/>')
    parent = engine.start("w")
    engine.run_due()
    [entry] = engine.reviews.list()
    assert ("no workflow 'hold'" in entry.error, entry.unknown) == (True, False)
    engine.deploy(WAIT)
    engine.reviews.release(entry.id, actor="user:3")
    engine.run_due()
    assert engine.instance(parent).status == "completed"


def test_the_overview_counts_every_deployed_workflow(make):
    engine = make(WAIT, workflows=[STOP])
    engine.start("w")
    assert (engine.workflows(), engine.overview().counts) == (["halt", "w"], {"halt": {}, "w": {"active": 1}})


def test_an_unknown_workflow_gets_a_hint(make):
    with pytest.raises(NotFound, match="did you mean 'hold'"):
        make(workflows=[WAIT]).start("hodl")


def test_the_engines_limits_hold_also_for_a_definition_parsed_without_them(make):
    limits = Limits(context_size=500, context_depth=3, kept_signals=1, definition_size=200)
    engine = make(call(), work=lambda: {"x": "x" * 600}, workflows=[parse(WAIT).unwrap()], limits=limits)
    for context, cause in (({"x": "x" * 600}, "500 bytes"), ({"x": [[[1]]]}, "3 levels")):
        with pytest.raises(InvalidInput, match=cause):
            engine.start("hold", context)
    started = engine.start("w")
    engine.signal(started, "early")
    with pytest.raises(Refused, match="already keeps 1 signal"):
        engine.signal(started, "early")
    engine.run_due()
    assert "500 bytes" in engine.reviews.list()[0].error
    with pytest.raises(ConfigurationError, match="200"):
        engine.deploy(WAIT + " " * 200)


def test_two_engines_take_turns_on_a_state_in_parts(make):
    loop = (
        f'<task type="for_each" id="f" items="xs" concurrency="90" collect="a_result">{call(n="item")}</task>'
    )
    engines = [make(loop, WAIT, work=lambda n: n * 2) for _ in range(2)]
    started = engines[0].start("w", {"xs": list(range(300)), "blob": "b" * 50_000})
    for turn in range(8):
        engines[turn % 2].run_due(max_steps=40)
        assert engines[0].instance(started).tasks == engines[1].instance(started).tasks
    make().signal(started, "go")
    for engine in (*engines, make()):
        instance = engine.instance(started)
        assert (instance.status, len(instance.context["blob"])) == ("completed", 50_000)
        assert instance.context["f_results"] == list(range(0, 600, 2))


def test_a_handler_cannot_change_the_state_through_its_params(make):
    def work(lines):
        lines[0].append(2)

    engine = make(call(lines="lines"), call("b", lines="lines"), WAIT, work=work)
    started = engine.start("w", {"lines": [[1]]})
    engine.run_due()
    assert engine.instance(started).context == {"lines": [[1]]}
