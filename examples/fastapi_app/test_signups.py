import importlib
import os
import sys
import uuid

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, make_url, text


@pytest.fixture
def empty_database(tmp_path):
    """If SIGNUPS_DB names a PostgreSQL database, a new one on the same server."""
    url = make_url(os.environ.get("SIGNUPS_DB", "sqlite://"))
    if url.get_backend_name() == "sqlite":
        yield f"sqlite+aiosqlite:///{tmp_path / 'signups.db'}"
        return
    name = f"test_{uuid.uuid4().hex}"
    server = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    server.dispose()


@pytest.fixture
def site(empty_database, monkeypatch):
    """The app's module, loaded afresh."""
    monkeypatch.setenv("SIGNUPS_DB", empty_database)
    monkeypatch.setenv("SIGNUPS_SECRET_KEY", "only for tests")
    site = importlib.import_module("signups")
    assert CliRunner().invoke(site.staff.add_user, "clerk accounts --password open-sesame").exit_code == 0
    yield site
    for module in ("signups", "staff", "accounts"):
        del sys.modules[module]


@pytest.fixture
def browser(site):
    with TestClient(site.app, follow_redirects=False) as client:
        yield client


@pytest.fixture
def sql(site, browser):
    async def run(statement):
        async with site.sessions.begin() as session:
            return (await session.scalars(text(statement))).all()

    return lambda statement: browser.portal.call(run, statement)


def sign_in(browser, password="open-sesame", **query):
    return browser.post("/login", data={"name": "clerk", "password": password}, params=query)


def test_a_request_is_answered_with_its_workflows_result(site, browser, sql):
    first, again = [browser.post("/accounts", json={"name": "north", "plan": "team"}) for _ in range(2)]
    assert (first.status_code, first.json(), again.status_code) == (201, {"id": 1, "seats": 10}, 409)
    assert sql("SELECT seats FROM accounts") == [10]
    assert [instance.ref for instance in site.engine.instances()] == ["account:1"]


def test_a_failed_case_is_in_the_console_behind_the_apps_login(browser):
    answer = browser.post("/accounts", json={"name": "north", "plan": "gold"})
    assert (answer.status_code, answer.json()) == (202, {"id": 1})
    assert browser.get("/ops/").headers["location"].startswith("/login")

    sign_in(browser)
    queue = browser.get("/ops/", follow_redirects=True).text
    for part in ("there is no plan", 'href="/logout"', 'href="/docs"'):
        assert part in queue
    browser.post("/logout")
    assert browser.get("/ops/").headers["location"].startswith("/login")


def test_a_deleted_user_is_out_at_once(browser, sql):
    sign_in(browser)
    assert browser.get("/ops/tasks").status_code == 200
    sql("DELETE FROM staff RETURNING name")
    assert browser.get("/ops/tasks").headers["location"].startswith("/login")


def test_the_login_needs_a_password_and_leads_only_to_this_site(site, browser):
    assert "is empty" in CliRunner().invoke(site.staff.add_user, ["ann", "accounts", "--password="]).output
    assert [sign_in(browser, password).status_code for password in ("", "wrong")] == [422, 401]
    assert sign_in(browser, next="/ops/tasks?a=1").headers["location"] == "/ops/tasks?a=1"
    for other in ("https://other.example", "//other.example", "/\\other.example", "/\t/other.example"):
        assert sign_in(browser, next=other).headers["location"] == "/ops/"
