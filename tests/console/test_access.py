import re
from urllib.parse import parse_qs, urlsplit

import pytest

from wfcore_adapters.console import User, create_app
from wfcore_adapters.errors import ConfigurationError


def every_address(app, **values):
    for rule in app.url_map.iter_rules():
        if rule.endpoint != "static":
            address = re.sub("<(.*?)>", lambda name: values.get(name[1], "x"), rule.rule)
            yield from ((method, address) for method in rule.methods & {"GET", "POST"})


@pytest.mark.parametrize(("name", "status"), [("nobody", 401), ("customer", 403)])
def test_no_page_is_open_without_a_login_and_a_role(app, person, name, status):
    client = person(name).client
    assert {client.open(address, method=method).status_code for method, address in every_address(app)} == {
        status
    }


def test_the_login_gets_the_way_back(engine):
    client = create_app(engine, authenticate=lambda _: None, login_url="/login?site=ops").test_client()
    login = urlsplit(client.get("/tasks?view=all", base_url="http://localhost/ops").location)
    assert (login.path, parse_qs(login.query)) == (
        "/login",
        {"site": ["ops"], "next": ["/ops/tasks?view=all"]},
    )


def test_there_is_no_anonymous_mode_and_no_roles_by_the_letter(engine):
    with pytest.raises(ConfigurationError, match="authenticate"):
        create_app(engine, authenticate=None)
    with pytest.raises(ConfigurationError, match="collection"):
        User("user:1", "lead")


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("ann", {"entry", "revision", "failing"}),
        ("lea", {"task"}),
        ("vic", {"entry", "revision", "failing", "task", "waiting", "all", "inbox", "search", "overview"}),
    ],
)
def test_who_sees_what(person, failed, approval, name, allowed):
    entry = failed()
    pages = {
        "entry": f"/reviews/{entry.id}",
        "revision": f"/reviews/{entry.id}/revision",
        "failing": f"/instances/{entry.instance_id}",
        "task": f"/tasks/{approval.id}",
        "waiting": f"/instances/{approval.instance_id}",
        "all": "/?view=all",
        "inbox": "/tasks?view=all",
        "search": "/instances",
        "overview": "/overview",
    }
    statuses = {page: person(name).get(address).status_code for page, address in pages.items()}
    assert statuses == {page: 200 if page in allowed else 403 for page in pages}


def test_lists_hold_nothing_of_other_roles(engine, person, failed, approval):
    failed("order:7")
    cases = f"/disturbances/{engine.reviews.disturbances()[0].id}"
    for address in ("/", "/disturbances", cases):
        assert "no warehouse" in person("ann").get(address).text
        assert "no warehouse" not in person("lea").get(address).text
    assert "Studio Nord" in person("lea").get("/tasks").text
    assert "Studio Nord" not in person("ann").get("/tasks").text


@pytest.mark.parametrize("name", ["lea", "olga", "vic"])
def test_only_an_entrys_role_acts_on_it(engine, person, failed, name):
    entry = failed()
    for command in ("claim", "note", "request_correction", "handover", "release", "confirm", "discard"):
        sent = person(name).post(f"/reviews/{entry.id}", command=command, revision=1, note="x", to_me="")
        assert sent.status_code == 403
    someone = person(name)
    sent = someone.post("/disturbances/x", command="release", entry=f"1:{entry.id}")
    assert "do not have" in someone.get(sent.location).text
    assert engine.reviews.get(entry.id) == entry


@pytest.mark.parametrize("name", ["ann", "olga", "vic"])
def test_only_a_tasks_role_completes_it(engine, person, approval, name):
    sent = person(name).post(f"/tasks/{approval.id}", outcome="approve", **{"field:amount": "1"})
    assert sent.status_code == 403
    assert engine.tasks.list() == [approval]


@pytest.mark.parametrize("name", ["ann", "vic"])
def test_only_an_operator_steers(engine, person, failed, name):
    instance_id = failed().instance_id
    before = engine.history(instance_id)
    for command in ("signal", "cancel"):
        sent = person(name).post(f"/instances/{instance_id}", command=command, signal="delivered", note="x")
        assert sent.status_code == 403
    assert person(name).post("/overview", command="queue:pause", target="erp").status_code == 403
    assert engine.history(instance_id) == before


def test_the_operator_role_can_be_named(engine):
    app = create_app(
        engine, authenticate=lambda request: ("user:1", [request.args["role"]]), operator_role="it"
    )
    assert [app.test_client().get(f"/overview?role={role}").status_code for role in ("it", "operator")] == [
        200,
        403,
    ]


def test_every_form_needs_the_token(app, olga):
    olga.client.set_cookie("wfcore_console_csrf", "t" * 43)
    for address in (address for method, address in every_address(app) if method == "POST"):
        for form in ({}, {"csrf": "u" * 43}, {"csrf": "é"}):
            response = olga.client.post(address, data=form)
            assert (response.status_code, "has expired" in response.text) == (403, True)


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
def test_a_form_from_another_site_is_refused_even_with_the_token(engine, ann, failed, site):
    entry = failed()
    ann.client.environ_base["HTTP_SEC_FETCH_SITE"] = site
    assert ann.send(ann.get(f"/reviews/{entry.id}"), "claim").status_code == 403
    assert engine.reviews.get(entry.id).assignee is None


def test_another_process_takes_the_form(engine, ann, failed):
    entry = failed()
    page = ann.get(f"/reviews/{entry.id}")
    ann.client.application = create_app(engine, authenticate=lambda _: ("user:ann", ["fulfilment"]))
    assert "You hold this entry" in ann.send(page, "claim").text


def test_under_a_prefix_all_links_and_the_one_cookie_stay_beneath_it(ann, failed):
    page = ann.get(f"/reviews/{failed().id}", base_url="https://localhost/back/office")
    assert {link[:13] for link in re.findall(r'(?:href|src)="([^#].*?)"', page.text)} == {"/back/office/"}
    (cookie,) = page.headers.getlist("Set-Cookie")
    assert cookie.startswith("wfcore_console_csrf=")
    assert set(cookie.split("; ")[1:]) == {"Secure", "HttpOnly", "Path=/back/office", "SameSite=Lax"}


@pytest.mark.parametrize("name", ["ann", "nobody"])
def test_pages_have_a_strict_policy_and_are_not_cached(person, name):
    headers = person(name).get("/").headers
    assert headers["Content-Security-Policy"].startswith(
        "default-src 'none'; script-src 'self'; style-src 'self';"
    )
    assert headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("roles", [[""], [" "], frozenset([""])])
def test_an_empty_role_is_no_role(engine, roles):
    app = create_app(engine, authenticate=lambda _: ("user:1", roles), logout_url="/out", home_url="/shop")
    page = app.test_client().get("/")
    assert (page.status_code, 'href="/out"' in page.text, 'href="/shop"' in page.text) == (403, True, True)
