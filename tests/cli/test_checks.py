import pytest

from support.xml_tasks import call, params, set_var, tag, wait

EMAIL = tag("input", name="email", type="string")
GO = wait("go", signal="go")
APP = """
from typing import TypedDict

class Charge(TypedDict):
    number: int

@engine.handler
def pay() -> Charge:
    raise Fail("No reply", unknown=True)
"""


@pytest.mark.parametrize("command", ["validate", "deploy"])
def test_the_problems_of_all_files_come_at_once(cli, command):
    typo = cli.flow(EMAIL + "\n" + set_var("a", x="{{ emial }}", y="{{ email + 1 }}"), "typo")
    output = cli(command, typo, cli.flow("", "empty"), cli.flow(GO), status=1).output
    assert "typo.xml:2:29: emial is not defined; did you mean 'email'?" in output
    assert "cannot apply + to text and an integer" in output
    assert "empty.xml:1:1: <workflow> needs a <task>" in output


@pytest.mark.parametrize("command", ["validate", "deploy"])
def test_a_warning_goes_to_stderr_once_and_is_no_failure(cli, command):
    result = cli(command, cli.flow(set_var("a", x="{{ other }}")))
    assert (result.stderr.count("warning: other is not defined"), "warning:" in result.stdout) == (1, False)


def test_validate_knows_the_results_of_the_apps_handlers(cli):
    flow = cli.flow(call("pay", into="charge") + set_var("a", x="{{ charge.numbr }}"))
    cli("validate", flow)
    assert "did you mean 'number'?" in cli(*cli.app(APP), "validate", flow, status=1).output


def test_a_near_miss_among_the_start_values_is_refused(cli):
    flow = cli.flow(tag("input", name="dry_run", default="no") + GO)
    assert "dry_run is not given, but 'dryrun' is" in cli.fails("start", flow, "--context", '{"dryrun": 1}')


def test_a_signal_is_held_to_its_declaration(cli):
    started = cli.start(cli.flow(tag("signal", tag("field", name="on", type="date"), name="go") + GO))
    assert "no wait could take the signal 'og'" in cli.fails("signal", started, "og")
    assert "payload.on must be a date" in cli.fails("signal", started, "go", "--payload", '{"on": "soon"}')
    assert "is completed" in cli("signal", started, "go", "--payload", '{"on": "2030-01-07"}').stdout


def test_a_signal_in_vain_shows_in_the_history(cli):
    started = cli.start(cli.flow(GO))
    cli("signal", started, "stop")
    assert "No wait could take the signal 'stop'" in cli("history", started).stdout


@pytest.mark.parametrize("knows_handlers", [True, False])
def test_a_confirmation_says_which_outputs_it_needs(cli, knows_handlers):
    app = cli.app(APP)
    started = cli.start(cli.flow(call("pay") + call("book", params(number="{{ number }}"))))
    cli(*app, "cron-resume")
    review, entry = (*(app if knows_handlers else ()), "review"), cli.json("review")[0]["id"]
    assert cli.json(*review, "show", entry)["needed_outputs"] == {"number": "book"}
    assert "To confirm, give" in cli(*review, "show", entry).stdout
    assert "give these: number (for book)" in cli(*review, "confirm", entry, "--note=seen", status=1).output
    cli(*review, "confirm", entry, "--note=seen", "--outputs", '{"number": 7}')
    assert cli.json("show", started)["context"] == {"number": 7}
