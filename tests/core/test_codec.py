"""The stored form: everything comes back exactly, large states by parts, and damage is only ever reported."""

import json
import random
from datetime import timedelta
from decimal import Decimal

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from returns.pipeline import is_successful

import wfcore
from support.random_runs import RandomRun
from support.xml_tasks import call, for_each, params, set_var, simulate, tag, task, undo, wait, workflow
from wfcore import dump_effect, load_effect
from wfcore.codec.parts import has_parts, join, split
from wfcore.codec.records import (
    dump_history,
    dump_record,
    load_history,
    load_record,
)
from wfcore.codec.text import decode, encode
from wfcore.review import ReviewEntry
from wfcore.testing import Simulation, fails, succeeds
from wfcore.values.times import LONGEST, duration_text, parse_duration

ODD_TEXTS = [
    "\0",
    "\ud800",
    "\ud83d" + "\ude00",
    "😀",
    "NaN",
    "$wf.decimal",
    "$wf.text",
    "$wf.pairs",
    '"$wf.',
    "large",
]
ODD_VALUES = [
    *ODD_TEXTS,
    *(2**70, -0.0, 1.0, 1e300, Decimal("1.50"), Decimal("-0"), Decimal("1E+400"), False, 0, [], {}),
    {"$wf.decimal": "1.5"},
    [{"$wf.text": "00"}, Decimal(1)],
    {"$wf.pairs": [["a", 1]], "\udfff": {"parts": True}},
]
TEXTS = st.text() | st.sampled_from(ODD_TEXTS)
VALUES = st.recursive(
    st.none()
    | st.integers()
    | st.decimals(allow_nan=False, allow_infinity=False)
    | TEXTS
    | st.sampled_from(ODD_VALUES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_any_value_comes_back_from_text_that_any_database_holds(value):
    text = encode(value)
    assert b"\0" not in text.encode()
    assert repr(decode(text)) == repr(value)


@pytest.mark.parametrize("value", ODD_VALUES, ids=ascii)
def test_an_odd_value_passes_through_every_part_of_a_state(value):
    name = value if isinstance(value, str) else "name"
    sub = tag("subflow", wait("pause", for_=1), task("return", "back", tag("value", "{{ v }}")), id="sub")
    send = call("send", params(v="{{ item }}"), undo("unsend", params(v="{{ item }}")))
    run = simulate(
        tag("on_cancel", task("compensate", "undo")),
        sub,
        for_each(
            "each",
            "[v, v]",
            send,
            task("run", "go", params(v="{{ item }}"), subflow="sub"),
            collect="go_result",
        ),
        wait("got", signal="{{ name }}"),
        call("last"),
        context={"v": value, "name": name, "keyed": {name: value}},
    )
    run.script("last", fails(name, code=name)).signal(name, value, id=name).run()
    seen = [run.context["each_results"][1], run.context["got_payload"], run.context["keyed"][name]]
    run.release("last", set={name: value}).cancel(name).expect(status="cancelled")
    assert repr([*seen, run.actions("unsend")[0].params["v"]]) == repr([value] * 4)
    assert [
        load_effect(dump_effect(action).encode().decode()).unwrap() for action in run.actions()
    ] == run.actions()
    assert load_history(dump_history(run.history).encode().decode()) == run.history
    assert load_record(dump_record(run.reviews[0]).encode().decode(), ReviewEntry) == run.reviews[0]


class Parts:
    """A store of one state, with a reader that looks only now and then."""

    def __init__(self):
        self.written = self.read = None
        self.all, self.unread = {}, {}

    def write(self, state):
        self.head, changed, self.written = split(state, self.written)
        self.all = {name: text for name, text in (self.all | changed).items() if text}
        self.unread |= changed
        return len(self.head) + sum(map(len, changed.values()))

    def catch_up(self):
        self.read, self.unread = join(self.head, self.unread, self.read).unwrap(), {}
        return self.read.state


@pytest.mark.parametrize("seed", range(2))
def test_a_large_state_joins_whole_and_incrementally(seed):
    rng = random.Random(seed)

    def large():
        return rng.choice(["x" * 600, [rng.random()] * 90, {"$wf.text": "\ud800" * 300}, "small", None])

    sub = tag("subflow", call("inner"), set_var("swap", v="{{ [v] }}"), wait("pause", for_=1), id="sub")
    body = call("send", undo("unsend", params(v="{{ item }}"))) + task(
        "run", "go", params(v="{{ item }}"), subflow="sub"
    )
    each = for_each(
        "each", "lines", body, set_var("last", shared="{{ item }}"), concurrency=9, collect="item"
    )
    flow = workflow(tag("on_cancel", task("compensate", "undo")), sub, each)
    run, parts = Simulation(flow, {"lines": [large() for _ in range(70)], "shared": None}), Parts()
    for index in range(70):
        run.script(f"send[{index}]", succeeds({"\udfff": large()}, after=rng.randrange(5)))
        run.script(f"inner[{index}]", succeeds({"v": large()}, after=rng.randrange(3)))
    while not run.status.finished:
        parts.write(run.signal("early", large(), id=str(rng.random())).advance(1).state)
        assert has_parts(parts.head)
        assert wfcore.dumps(join(parts.head, parts.all).unwrap().state) == wfcore.dumps(run.state)
        if rng.random() < 0.4:
            assert parts.catch_up() == run.state
    assert parts.all == split(run.state, None)[1], "a part outlives what it held"


@pytest.mark.parametrize("place", ["context", "item", "subflow"])
def test_a_large_value_that_a_step_leaves_alone_is_not_written_again(place):
    tick = wait("first", for_=1) + set_var("set", small="1") + wait("second", for_=1)
    flows = {
        "context": tick,
        "item": for_each("each", "[large]", tick),
        "subflow": tag("subflow", tick, id="sub") + task("run", "go", params(v="{{ large }}"), subflow="sub"),
    }
    run, parts = Simulation(workflow(flows[place]), {"large": ["x" * 100] * 1000}), Parts()
    assert parts.write(run.advance(0).state) > 100_000
    assert parts.write(run.advance(1).state) < 1000


def test_another_format_is_named():
    text = wfcore.dumps(simulate(call("send")).state).replace('"format":2', '"format":3')
    assert (
        wfcore.loads(text).failure().message
        == "the state has format 3, and this release reads formats 1 to 2"
    )


@pytest.mark.parametrize(
    "text", ["", "null", "[]", "{}", '{"format":1}', "[" * 100_000, '{"format":NaN}'], ids=len
)
def test_text_that_is_no_state_is_refused(text):
    assert wfcore.loads(text).failure().message.startswith("not a readable state: ")


def damaged(rng, data):
    if isinstance(data, dict | list) and data and rng.random() < 0.9:
        key = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
        if rng.random() < 0.1:
            del data[key]
        else:
            data[key] = damaged(rng, data[key])
        return data
    return rng.choice(
        [
            None,
            True,
            -1,
            2**70,
            1e308,
            "",
            "x",
            [],
            [[]],
            [[1, 2]],
            {},
            {"$wf.decimal": "x"},
            {"$wf.pairs": 1},
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_damaged_state_loads_or_is_refused(seed):
    run = RandomRun(seed)
    run.step([])
    text, rng, refusals = wfcore.dumps(run.state), run.rng, 0
    for _ in range(150):
        cut = rng.randrange(len(text))
        for broken in (
            json.dumps(damaged(rng, json.loads(text))),
            text[:cut] + rng.choice('"{}[],:0x') + text[cut + 1 :],
        ):
            loaded = wfcore.loads(broken)
            assert is_successful(join(broken, {})) == is_successful(loaded)
            refusals += not is_successful(loaded)
    assert refusals > 100


@given(
    st.text("0123456789.wdhms PTWDHMS-+e٣\n", max_size=12)
    | TEXTS
    | VALUES
    | st.floats()
    | st.decimals()
    | st.timedeltas()
)
def test_a_duration_is_read_or_refused_in_our_words(written):
    try:
        outcome = parse_duration(written)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "is not a duration" in outcome or "longer than 100 years" in outcome
    else:
        assert 0 <= outcome <= LONGEST
        assert parse_duration(duration_text(outcome)) == outcome


@pytest.mark.parametrize("written", [90, "90", "90s", "1m30s", "1.5m", "PT1M30S", timedelta(seconds=90)])
def test_the_forms_of_a_duration(written):
    assert parse_duration(written) == 90_000_000


@pytest.mark.parametrize("odd", [Decimal("1.50"), 2**70, *ODD_TEXTS], ids=ascii)
def test_a_whole_state_has_a_variable_once_and_is_the_same_text_whatever_was_encoded_before(odd):
    order = {"note": "x" * 600, "lines": [{"price": Decimal(1), "odd": odd}]}
    steps = (call(name, params(order="{{ order }}", odd="{{ odd }}")) for name in "ab")
    flow = workflow(
        next(steps), set_var("change", order="{{ [order, odd] }}"), next(steps), wait("end", for_=9)
    )
    run, parts = Simulation(flow, {"order": order, "odd": odd}), Parts()
    run.script("a", succeeds(after=2)).script("b", succeeds(after=2))
    for _ in range(6):
        parts.write(run.advance(1).state)
        assert parts.head == split(run.state, None)[0]
        assert parts.head.count(order["note"]) == 1
        assert wfcore.dumps(parts.catch_up()) == wfcore.dumps(run.state)
    assert parts.written.encoded.keys() == {id(run.state.context["order"])}


def changed_at_random(rng, value):
    """Some changes leave an equal value, which is still another."""
    members = [
        rng.choice([1, 1.0, True, Decimal("1.0"), "\ud83d", [1]]) for _ in range(rng.choice([1, 1, 200]))
    ]
    if rng.random() < 0.08:
        return rng.choice([[], {}, ""])
    at = rng.choice([len(value)] * 3 + [rng.randint(0, len(value)), len(value) // 128 * 128])
    rest = rng.choice([at, at + 1, len(value)])
    if type(value) is str:
        return value[:at] + "\ud83d\ude00é" * 50 * len(members) + value[rest:]
    if type(value) is list:
        return value[:at] + members[rng.randrange(2) :] + value[rest:]
    pairs = list(value.items())
    return dict(
        pairs[:at] + [(str(rng.random()), each) for each in members[rng.randrange(2) :]] + pairs[rest:]
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_long_value_that_keeps_changing_joins_whole_and_incrementally(seed):
    rng, parts, value, most_parts = random.Random(seed), Parts(), [], 0
    state = simulate(wait("pause", for_=9)).state
    for _ in range(250):
        value = changed_at_random(rng, value)
        context = {"value": value} if rng.random() < 0.97 else {}
        parts.write(evolve(state, context=context, context_size=10_000))
        most_parts = max(most_parts, len(parts.all))
        assert repr(join(parts.head, parts.all).unwrap().state.context) == repr(context)
        in_use = sum(count for _, count in parts.written.large.get("context", {}).values())
        assert sum(name.startswith("value/") for name in parts.all) == in_use
        if rng.random() < 0.4:
            assert repr(parts.catch_up().context) == repr(context)
            parts.written = rng.choice([parts.written, parts.read])
    assert most_parts > 6


@pytest.mark.parametrize("place", ["context", "subflow"])
@pytest.mark.parametrize(
    ("first", "more"),
    [([[n] * 9 for n in range(5000)], "long + [1]"), ("x" * 200_000, "long ~ 'y'")],
    ids=["list", "text"],
)
def test_adding_to_a_long_value_writes_and_measures_only_its_end(place, first, more, monkeypatch):
    tasks = [set_var(f"add{n}", long=f"{{{{ {more} }}}}") + wait(f"pause{n}", for_=1) for n in range(3)]
    if place == "subflow":
        tasks = [
            tag("subflow", *tasks, id="sub"),
            task("run", "go", params(long="{{ long }}"), subflow="sub"),
        ]
    run, parts = Simulation(workflow(*tasks), {"long": first}), Parts()
    parts.write(run.advance(0).state)
    parts.write(run.advance(1).state)
    measured = []
    monkeypatch.setattr(wfcore.values, "_scalar_size", lambda value: measured.append(value) or 1)
    assert parts.write(run.advance(1).state) < 10_000
    assert len(measured) < 10
