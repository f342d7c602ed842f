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


def sign_in(browser, password="open-sesame", **query):
    return browser.post("/login", data={"name": "clerk", "password": password}, query_string=query)


def test_a_refund_is_granted_in_the_console(site):
    browser = site.app.test_client()
    assert browser.post("/refunds", data={"reason": "It arrived broken"}).status_code == 201
    sign_in(browser)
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


def test_a_cancelled_refund_shows_as_cancelled(site):
    browser = site.app.test_client()
    browser.post("/refunds", data={"reason": "It arrived broken"})
    site.engine.cancel("refund:1")
    site.engine.run_due()
    assert browser.get("/").json == {"cancelled": 1}


def test_the_console_needs_the_apps_login_even_with_a_flashed_message(site):
    browser = site.app.test_client()
    with browser.session_transaction() as session:
        session["_flashes"] = [("message", "Welcome")]
    assert browser.get("/ops/").location.startswith("/login")


def test_the_console_links_to_the_app_and_to_signing_out(site):
    sign_in(browser := site.app.test_client())
    assert {"/", "/logout"} <= set(re.findall('href="(.*?)"', browser.get("/ops/tasks").text))
    browser.post("/logout")
    assert browser.get("/ops/tasks").location.startswith("/login")


def test_a_deleted_user_is_out_at_once(site):
    sign_in(browser := site.app.test_client())
    assert browser.get("/ops/tasks").status_code == 200
    with site.transaction() as db:
        db.execute("DELETE FROM users")
    assert browser.get("/ops/tasks").location.startswith("/login")


def test_the_login_needs_a_password_and_leads_only_to_this_site(site):
    browser = site.app.test_client()
    assert "is empty" in site.app.test_cli_runner().invoke(args="add-user ann support --password=").output
    assert [sign_in(browser, password).status_code for password in ("", "wrong")] == [401, 401]
    assert sign_in(browser, next="/ops/tasks?a=1").location == "/ops/tasks?a=1"
    for other in ("https://other.example", "//other.example", "/\\other.example", "/\t/other.example"):
        assert sign_in(browser, next=other).location == "/ops/"
