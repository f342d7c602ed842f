import importlib
import sys
from queue import SimpleQueue

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The app's module, loaded afresh on an empty database."""
    monkeypatch.setenv("SIGNUPS_DB", str(tmp_path / "signups.db"))
    monkeypatch.setenv("SIGNUPS_SECRET_KEY", "only for tests")
    monkeypatch.setenv("SIGNUPS_STAFF_PASSWORD", "open-sesame")
    yield importlib.import_module("signups")
    del sys.modules["signups"]


@pytest.fixture
def notices(site):
    """Lets a test wait for the app's worker without polling."""
    arrived = SimpleQueue()
    for kind in ("instance_finished", "review_opened"):
        site.engine.subscribe(kind, arrived.put)
    return arrived


@pytest.fixture
def browser(site, notices):
    with TestClient(site.app, follow_redirects=False) as client:
        yield client


def test_the_apps_worker_provisions_each_account_once(site, browser, notices):
    answers = [browser.post("/accounts", json={"name": "north", "plan": "team"}) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [201, 409]
    assert notices.get(timeout=30).summary == "completed"
    with site.database.connect() as connection:
        assert connection.scalars(select(site.Account.seats)).all() == [10]
    assert [instance.ref for instance in site.engine.instances()] == ["account:1"]


def test_a_failed_case_is_in_the_console_behind_the_apps_login(browser, notices):
    browser.post("/accounts", json={"name": "north", "plan": "gold"})
    assert notices.get(timeout=30).kind == "review_opened"
    assert browser.get("/login", auth=("staff", "wrong")).status_code == 401
    assert browser.get("/ops/").headers["location"].startswith("/login")

    queue = browser.get("/login", auth=("staff", "open-sesame"), follow_redirects=True)
    assert "there is no plan" in queue.text
    assert 'href="/ops/' in queue.text
