import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The app, loaded afresh on an empty database."""
    monkeypatch.setenv("REFUNDS_DB", str(tmp_path / "refunds.db"))
    monkeypatch.setenv("REFUNDS_SECRET_KEY", "only for tests")
    site = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("refunds.py"))))
    for command in ("init", "add-user clerk support --password open-sesame"):
        assert site.app.test_cli_runner().invoke(args=command).exit_code == 0
    with site.engine:
        yield site


def decisions(site):
    with site.transaction() as db:
        return [decision for (decision,) in db.execute("SELECT decision FROM refunds")]


def test_a_refund_is_granted_in_the_console(site):
    browser = site.app.test_client()
    assert browser.post("/refunds", data={"reason": "It arrived broken"}).status_code == 201
    browser.post("/login", data={"name": "clerk", "password": "open-sesame"})
    [task] = site.engine.tasks.list()
    form = browser.get(f"/ops/tasks/{task.id}").text
    assert "Refund: It arrived broken" in form

    token = re.search(r'name="csrf" value="([^"]+)"', form)[1]
    browser.post(f"/ops/tasks/{task.id}", data={"csrf": token, "outcome": "grant"})
    site.engine.run_due()

    assert decisions(site) == ["grant"]
    assert site.engine.instance(task.instance_id).context["approval_actor"] == "user:clerk"


def test_a_refused_start_leaves_no_row(site):
    assert site.app.test_client().post("/refunds").status_code == 400
    assert (decisions(site), site.engine.instances()) == ([], [])


def test_the_console_needs_the_apps_login(site):
    browser = site.app.test_client()
    assert browser.post("/login", data={"name": "clerk", "password": "wrong"}).status_code == 401
    assert browser.get("/ops/").location.startswith("/login")
