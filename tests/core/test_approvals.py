import re

import pytest

import wfcore
from support.xml_tasks import call, for_each, simulate, tag, task, wait, workflow
from wfcore import Assign, Kind, Refused
from wfcore.testing import Simulation, fails, run_scenario, succeeds
from wfcore.values.masking import LONGEST_MESSAGE, Masker

ANN, BOB, CEM = "user:ann", "user:bob", "user:cem"


def ask(*content, **attributes):
    return task("human", "ask", *content, **attributes)


def said(run, kind):
    return [record.message for record in run.history if record.kind is kind]


def refusal(run, command, *arguments, **options):
    before = run.advance(0).state
    with pytest.raises(Refused) as refused:
        getattr(run, command)("ask", *arguments, **options)
    assert run.state == before
    return str(refused.value)


# Whose task it is


def test_role_assignee_and_exclude_are_templates():
    human = ask(role="{{ team }}_lead", assignee="user:{{ boss }}", exclude="{{ [by, 'user:9', by] }}")
    run = simulate(human, context={"team": "sales", "boss": 7, "by": ANN}).run()
    [opened] = run.human_tasks
    assert (opened.role, opened.assignee, opened.excluded) == ("sales_lead", "user:7", (ANN, "user:9"))
    assert said(run, Kind.STARTED) == ["Waiting for user:7: ask"]


def test_each_item_has_its_own_people():
    run = simulate(
        for_each("each", "people", ask(exclude="{{ item }}"), concurrency=2), context={"people": [ANN, BOB]}
    )
    with pytest.raises(Refused):
        run.complete("ask[0]", actor=ANN)
    run.complete("ask[1]", actor=ANN).complete("ask[0]", actor=BOB).expect(status="completed")


def test_an_excluded_actor_can_do_nothing_and_gets_nothing():
    run, excluded = simulate(ask(exclude=ANN)), "user:ann is excluded from this task"
    assert refusal(run, "complete", actor=ANN) == excluded
    assert refusal(run, "claim", actor=ANN) == excluded
    assert refusal(run, "delegate", ANN, actor=BOB) == excluded
    assert refusal(run, "delegate", BOB, actor=ANN) == excluded
    run.complete("ask", actor=BOB).expect(status="completed")


@pytest.mark.parametrize("nobody", [None, "", " "])
def test_a_task_that_is_not_everyones_needs_an_actor(nobody):
    for run in (
        simulate(ask(exclude=ANN)),
        simulate(ask()).claim("ask", actor=BOB),
        simulate(ask(assignee=BOB)).give_back("ask", actor=BOB),
    ):
        assert "needs an actor" in refusal(run, "complete", actor=nobody)
        assert "needs an actor" in refusal(run, "claim", actor=nobody)
        assert "must name who" in refusal(run, "delegate", nobody, actor=BOB)


@pytest.mark.parametrize("attribute", ["exclude", "assignee", "role"])
@pytest.mark.parametrize("template", ["{{ by }}", "user:{{ by }}"])
@pytest.mark.parametrize("value", [None, "", " ", [], [None], [ANN, ""], {}, False, "a\0", "ann ", "a" * 501])
def test_a_value_that_names_nobody_opens_no_task(attribute, template, value):
    run = simulate(ask(**{attribute: template}), context={"by": value}).run()
    [entry] = run.reviews
    assert (run.human_tasks, entry.code, entry.error.partition(":")[0]) == ([], "expression", attribute)


def test_a_correction_opens_it_with_the_exclusion():
    run = simulate(ask(exclude="{{ by }}"), context={"by": 7}).run()
    assert "must be text" in run.reviews[0].error
    assert "excluded" in refusal(run.release("ask", set={"by": ANN}), "complete", actor=ANN)


def test_an_assignee_who_is_excluded_is_an_error():
    run = simulate(ask(assignee=ANN, exclude=ANN)).run()
    assert (run.human_tasks, run.reviews[0].error) == ([], "assignee: user:ann is excluded from this task")


@pytest.mark.parametrize("written", ["", "user:1,user:2", "{{ a }} {{ b }}", "{{ a }};{{ b }}"])
def test_text_that_would_exclude_nobody_is_refused(written):
    assert "exclude: " in str(wfcore.parse(ask(exclude=written)).failure())


@pytest.mark.parametrize("role", ["a{% b %}", "team{#1}"])
def test_a_stored_role_with_braces_stays_text(role):
    assert Simulation(wfcore.parse(ask(role=role), stored=True).unwrap()).run().human_tasks[0].role == role
    assert "needs a {{ }}" in str(wfcore.parse(ask(role=role)).failure())


# Claiming, giving back and delegating


def test_only_the_assignee_completes_but_anyone_delegates():
    run = simulate(ask()).claim("ask", actor=ANN)
    for command in ("complete", "claim", "give_back"):
        assert refusal(run, command, actor=BOB) == "user:ann holds the task; it must be delegated first"
    assert run.delegate("ask", CEM, actor=BOB, note="Ann is away").human_tasks[0].assignee == CEM
    assert "user:cem holds" in refusal(run, "complete", actor=ANN)
    assert refusal(run.give_back("ask", actor=CEM), "give_back", actor=CEM) == "nobody holds the task"
    run.complete("ask", actor=BOB).expect(status="completed")
    assert [(each.actor, each.message) for each in run.history if each.kind is Kind.ASSIGNMENT] == [
        (ANN, "Claimed"),
        (BOB, "Delegated from user:ann to user:cem: Ann is away"),
        (CEM, "Given back"),
    ]
    told = [each.assignee for each in run.effects if isinstance(each, wfcore.AssignHumanTask)]
    assert told == [ANN, CEM, None]


def test_a_claim_outlasts_a_completion_that_is_turned_down_and_moves_no_deadline():
    run = simulate(ask(on_close="check", exclude=CEM, timeout=100)).script("ask", fails("no", after=5))
    run.at(10).claim("ask", actor=ANN).complete("ask", actor=ANN)
    assert "being checked" in refusal(run, "delegate", BOB, actor=BOB)
    assert "user:ann holds" in refusal(run.advance(5), "complete", actor=BOB)
    assert "excluded" in refusal(run, "delegate", CEM, actor=BOB)
    run.expect(resume_at=100)


def test_the_bare_core_refuses_an_assignment_that_makes_no_sense():
    run = simulate(ask()).run()
    id = run.human_tasks[0].id
    events = [Assign(id, "take", ANN), Assign(id, "claim", ANN, BOB), Assign("1.9", "claim", ANN)]
    transition = wfcore.step(run.definition, run.state, run.now, events)
    assert (transition.state, len(transition.refused)) == (run.state, 3)


def test_a_migration_keeps_the_people_and_says_so():
    run = simulate(ask(exclude=ANN)).claim("ask", actor=BOB)
    new = wfcore.parse(workflow(ask(assignee=CEM))).unwrap()
    reasons = wfcore.migrate(run.definition, new, run.state, run.now).failure()
    assert [re.search(r"its (\w+)", each)[1] for each in reasons] == ["assignee", "exclude"]
    moved = wfcore.migrate(run.definition, new, run.state, run.now, accept=["ask"]).unwrap().state
    events = [wfcore.Complete(run.human_tasks[0].id, actor=actor) for actor in (ANN, CEM, BOB)]
    assert [each.event.actor for each in wfcore.step(new, moved, run.now, events).refused] == [ANN, CEM]


def test_a_scenario_names_who_acts():
    definition = wfcore.parse(ask()).unwrap()
    problems = run_scenario(definition, 'events = [{at = 0, delegate = "ask"}]').failure()
    assert list(map(str, problems)) == ["event 1: delegate needs actor", "event 1: delegate needs to"]
    scenario = 'events = [{at = 0, claim = "ask", actor = "a"}, {at = 1, give_back = "ask", actor = "a"}]'
    assert said(run_scenario(definition, scenario).unwrap().simulation, Kind.ASSIGNMENT) == [
        "Claimed",
        "Given back",
    ]


# What the history keeps

PIN = tag("input", name="pin", default="s3cret", sensitive=True)


def test_what_was_entered_is_kept_converted_and_masked():
    run = simulate(PIN, ask(tag("field", name="sum", type="decimal"), tag("field", name="why")))
    run.complete("ask", data={"sum": "9.90", "why": "s3cret at https://example.org/a?key=1"})
    assert said(run, Kind.COMPLETION) == [
        'Completed with done: {"sum": 9.90, "why": "*** at https://example.org/a?***"}'
    ]


@pytest.mark.parametrize(("whole", "why"), [(None, "it is ***"), (True, "***")])
def test_sensitive_tasks_and_fields_are_hidden(whole, why):
    fields = tag("field", name="code", type="integer", sensitive=not whole), tag("field", name="why")
    run = simulate(ask(*fields, sensitive=whole))
    assert "x4711" not in refusal(run, "complete", data={"code": "x4711"})
    run.complete("ask", data={"code": 4711, "why": "it is 4711"})
    assert said(run, Kind.COMPLETION) == [f'Completed with done: {{"code": "***", "why": "{why}"}}']
    assert (run.report().context["ask_data"], run.context["ask_data"]["code"]) == ("***", 4711)


def test_payloads_are_kept_whether_or_not_a_wait_listens():
    run = simulate(PIN, wait("a", signal="a"), wait("b", signal="b"), wait("c", signal="c"))
    run.signal("b", {"pin": "s3cret"}).signal("a", [0]).signal("c")
    assert said(run, Kind.SIGNAL) == [
        'Signal b received and kept: {"pin": "***"}',
        "Signal a received: [0]",
        "Signal c received",
    ]


@pytest.mark.parametrize("at", [0, 20])
def test_the_payload_for_a_sensitive_wait_is_hidden_even_if_it_comes_early(at):
    run = simulate(call("slow"), wait("code", signal="code:{{ 1 }}", sensitive=True))
    run.script("slow", succeeds(after=10)).at(at).signal("code:1", "4711").run().expect(status="completed")
    assert "4711" not in run.timeline()
    assert said(run, Kind.SIGNAL)[0].endswith(": ***")


def test_what_replaces_a_sensitive_input_is_hidden():
    inputs = [tag("input", name=name, default="", sensitive=True) for name in ("code_payload", "ask_data")]
    run = simulate(*inputs, ask(tag("field", name="pin")), wait("code", signal="code"))
    run.signal("code", "4711").complete("ask", data={"pin": "4712"}).expect(status="completed")
    assert "471" not in run.timeline()


def test_a_long_payload_is_shortened_and_shows_no_half_of_a_secret():
    for padding in range(LONGEST_MESSAGE - 40, LONGEST_MESSAGE + 5):
        run = simulate(PIN, wait("a", signal="a")).signal("a", ["x" * padding + "s3cret", *range(1000)])
        [line] = said(run, Kind.SIGNAL)
        assert (len(line), "xs" in line) == (LONGEST_MESSAGE, False)


def test_an_excerpt_reads_only_the_beginning():
    class Unread:
        def __str__(self):
            raise AssertionError

    assert Masker().excerpt([*[[]] * 2000, Unread()]).endswith('[], "…"]')
    assert Masker().excerpt({**dict.fromkeys(map(str, range(2000))), "z": Unread()}).endswith('"…": "…"}')
    assert Masker().excerpt({"file": "x" * 20_000, "n": 1}) == '{"file": "(20,000 characters)", "n": 1}'
