import pytest

from wfcore_adapters.console.pages.common import PAGE_SIZE

CHECK = b'<task type="human" id="check" role="fulfilment" exclude="{{ by }}"><title>Check for {{ by }}</title></task>'


@pytest.fixture
def opened(engine):
    engine.deploy(CHECK)

    def start(by):
        return f"/tasks/{engine.tasks.list(instance_id=engine.start('check', {'by': by}))[0].id}"

    return start


def test_nothing_is_offered_to_someone_who_is_excluded(engine, opened, ann, person):
    own = opened("user:ann")
    engine.start_many("check", [{"by": "user:ann"}] * PAGE_SIZE)
    others = opened("user:bob")
    inbox = ann.get("/tasks").text
    assert (others in inbox, "Check for user:ann" in inbox) == (True, False)
    assert own in person("bob").get("/tasks").text
    assert ann.forms(ann.get(own)).by_command == {}
    for command in ("complete", "claim", "delegate"):
        refused = ann.post(own, command=command, to="user:bob")
        assert (refused.status_code, "user:ann is excluded" in refused.text) == (409, True)


def test_a_task_is_claimed_taken_over_given_back_and_delegated(engine, opened, ann, person):
    address, bob = opened("user:cem"), person("bob")
    page = ann.send(ann.get(address), "claim")
    assert "You hold this task now." in page.text
    assert list(ann.forms(page).by_command) == ["complete", "give_back", "delegate"]
    assert [address in each.get("/tasks?view=mine").text for each in (ann, bob)] == [True, False]
    assert list(bob.forms(bob.get(address)).by_command) == ["delegate"]
    page = bob.send(bob.send(bob.get(address), "delegate", to_me=""), "give_back", note="No time")
    refused = bob.send(page, "delegate", to="user:cem")
    assert (refused.status_code, 'value="user:cem"' in refused.text) == (409, True)
    bob.send(page, "delegate", to="user:ann")
    assert [each.message for each in engine.history(engine.tasks.list()[0].instance_id)[-3:]] == [
        "Delegated from user:ann to user:bob",
        "Given back: No time",
        "Delegated to user:ann",
    ]


def test_the_commands_need_the_tasks_role(engine, opened, olga, ann):
    address = opened("user:cem")
    for command in ("claim", "delegate"):
        assert olga.post(address, command=command, to_me="").status_code == 403
    assert ann.post(address, command="other").status_code == 400
    assert engine.tasks.list()[0].assignee is None
    olga.send(olga.get(address), "delegate", to="user:bob")
    assert engine.tasks.list()[0].assignee == "user:bob"
