import subprocess
import sys
from datetime import UTC, datetime

import pytest

import wfcore
from support.definitions import STOP, only_problem, problems, task, workflow
from wfcore.graph import mermaid

NOW = datetime(2030, 1, 7, tzinfo=UTC)


def nested(levels):
    """Its innermost element is at that level."""
    opening = "".join(f'<task type="sequence" id="s{level}">' for level in range(levels - 2))
    return workflow(opening, STOP, "</task>" * (levels - 2))


def chain(length, last):
    links = (
        f'<subflow id="s{n}"><task type="run" id="r{n}" subflow="s{n + 1}"/></subflow>' for n in range(length)
    )
    return workflow(task("run", 'subflow="s0"'), *links, f'<subflow id="s{length}">{last}</subflow>')


def test_size_is_limited_to_the_byte():
    source = STOP.ljust(10 * 2**20)
    assert wfcore.parse(source).unwrap().id == "halt"
    assert "limit of 10,485,760 bytes" in only_problem(source + " ").message
    assert "limit of 99 bytes" in only_problem(STOP.ljust(100), wfcore.Limits(definition_size=99)).message


def test_depth_is_limited_to_the_level():
    assert mermaid(wfcore.parse(nested(100)).unwrap()).count("subgraph") == 98
    assert "limit of 100 levels" in only_problem(nested(101)).message
    assert "limit of 100 levels" in only_problem(nested(100_000)).message


def test_a_depth_limit_beyond_the_stack_is_a_problem_too():
    assert "recursion limit" in only_problem(nested(5000), wfcore.Limits(definition_depth=10_000)).message


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "doctype",
    [
        "<!DOCTYPE task>",
        '<!DOCTYPE task SYSTEM "task.dtd">',
        '<!DOCTYPE task [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]>',
        '<!DOCTYPE task [<!ENTITY b SYSTEM "other.xml">]>',
    ],
)
def test_a_dtd_is_refused(doctype, codec):
    source = f"\n{doctype}{task('fail', '', '<message>&b;</message>')}"
    problem = only_problem(source.encode(codec))
    assert (problem.message, problem.line) == ("a DTD or entity declaration is not allowed", 2)


def test_the_list_of_problems_ends_and_says_so():
    found = problems(workflow(*(task("stp", id=f"t{n}") + "\n" for n in range(20_000))))
    assert [problem.line for problem in found] == list(range(1, 10_002))
    assert "more than 10,000 problems" in found[-1].message


def test_a_long_chain_of_subflows_parses_draws_and_runs():
    definition = wfcore.parse(chain(2000, STOP)).unwrap()
    assert mermaid(definition).count("subgraph") == 2001
    assert wfcore.step(definition, wfcore.start(definition, "i").unwrap(), NOW).state.status == "stopped"


def test_a_long_cycle_gets_a_short_message():
    message = only_problem(chain(5000, task("run", 'subflow="s0"', id="again"))).message
    assert message.endswith("s7 runs … runs s5000 runs s0")


UNDER_A_CAP = """
import resource, sys, wfcore
source = sys.stdin.buffer.read()
resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20,) * 2)
print(wfcore.parse(source).failure()[-1].message)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: workflow("<a/>" * 2_500_000), "more elements than the limit of 655,360"),
        (lambda: task("stop", " ".join(f'a{n}=""' for n in range(300_000))), "more than 10,000 problems"),
        (lambda: task("x" * 10_000_000), "unknown task type"),
        (lambda: task("while", f'test="{"(" * 1_000_000}"', STOP), "nested too deeply"),
    ],
    ids=["elements", "attributes", "name", "brackets"],
)
def test_huge_mistakes_are_refused_under_a_memory_cap(make, cause):
    command = [sys.executable, "-c", UNDER_A_CAP]
    message = subprocess.run(command, input=make(), capture_output=True, text=True, check=True).stdout
    assert cause in message
    assert len(message) < 400


def returning(template):
    return task("return", "", f"<value>{template}</value>")


@pytest.mark.parametrize("piece", ["{{ a }}", "{# a #}", "{% raw %}a{% endraw %}"])
def test_a_template_with_too_much_syntax_is_refused(piece):
    assert "limit is 50,000 tokens" in only_problem(returning(piece * 100_000)).message


def test_plain_text_does_not_count_as_syntax():
    definition = wfcore.parse(returning("some text\n" * 100_000 + "{{ 1 }}")).unwrap()
    assert len(wfcore.step(definition, wfcore.start(definition, "i").unwrap(), NOW).state.result) == 1_000_001


def with_defaults(*defaults):
    return workflow(*(f'<input name="v{n}" default="{text}"/>' for n, text in enumerate(defaults)), STOP)


@pytest.mark.parametrize("default", ["{{ range(100000) | length }}", "{{ [['x' * 1000] * 30] * 30 }}"])
def test_input_defaults_share_one_budget(default):
    assert wfcore.parse(with_defaults(default, default)).unwrap().inputs[1].default
    message = only_problem(with_defaults(*[default] * 1000)).message
    assert message.endswith("the limit is 500,000 steps for all defaults together")


def test_a_default_of_plain_text_is_free():
    assert len(wfcore.parse(with_defaults("x" * 9_000_000)).unwrap().inputs[0].default) == 9_000_000
