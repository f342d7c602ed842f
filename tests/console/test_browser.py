"""The console in Chromium, mounted under a prefix."""

import shutil
import ssl
import threading
from contextlib import contextmanager
from decimal import Decimal
from urllib.parse import unquote

import pytest
import trustme
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.middleware.http_proxy import ProxyMiddleware
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.serving import make_server

from wfcore_adapters.console import create_app

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = shutil.which("chromium")
QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())


@contextmanager
def serving(app, **options):
    server = make_server("127.0.0.1", 0, app, threaded=True, **options)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        thread.join()


@pytest.fixture
def root(app):
    with serving(DispatcherMiddleware(NotFound(), {"/ops": app})) as host:
        yield f"http://{host}/ops/"


@pytest.fixture
def visit(browser, root):
    """Opens the console as that person. No page may break its own policy, or ask another host for anything."""
    contexts, complaints = [], []

    def open_page(name, **options):
        context = browser.new_context(**options)
        contexts.append(context)
        context.add_cookies([{"name": "who", "value": name, "url": root}])
        context.on("request", lambda request: request.url.startswith(root) or complaints.append(request.url))
        context.on("weberror", lambda problem: complaints.append(problem.error))
        context.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        page = context.new_page()
        page.goto(root)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(50):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            assert target.evaluate("element => getComputedStyle(element).outlineStyle") == "solid"
            return
    pytest.fail(f"the Tab key does not reach {target}")


def test_claim_correct_release_and_see_it_close(engine, visit, failed):
    awkward = {"nul": "a\0b", "half": "\ud83d", "lines": "\none\r\ntwo\n", "plain": "\n\tone\n", "big": 2**70}
    entry = failed("order:7", **awkward)
    page = visit("ann")
    page.get_by_role("link", name="order:7").click()
    press(page, "Claim")
    expect(page.locator("#status")).to_have_text("In review")
    page.get_by_label("warehouse").fill("W-2")
    page.keyboard.press("Enter")  # It must not release a half-corrected case.
    page.get_by_label("amount", exact=True).fill("13.10")
    press(page, "Release")
    expect(page.locator("#status")).to_have_text("Released")
    engine.run_due()
    expect(page.locator("#status")).to_have_text("Closed Succeeded")
    context = engine.instance(entry.instance_id).context
    assert (context["warehouse"], str(context["amount"]), context["pin"]) == ("W-2", "13.10", "s3cret-pin")
    assert engine.reviews.get(entry.id).log[2].details["set"].keys() == {"warehouse", "amount"}


def test_an_approval_needs_its_button_and_no_script(engine, visit, approval):
    page = visit("lea", java_script_enabled=False)
    page.get_by_role("link", name="Tasks").click()
    page.get_by_role("link", name="Refund Studio Nord?").click()
    page.get_by_label("Amount").fill("1")
    page.keyboard.press("Enter")
    page.get_by_label("Amount").fill("149.90")
    page.get_by_label("Urgent").select_option("Yes")
    press(page, "Approve")
    expect(page.get_by_role("heading", name="No open tasks")).to_be_visible()
    context = engine.instance(approval.instance_id).context
    assert context["approval_outcome"] == "approve"
    assert context["approval_data"] == {"amount": Decimal("149.90"), "urgent": True}


@pytest.mark.parametrize(
    ("name", "status", "heading"), [("nobody", 401, "Please sign in"), ("lea", 403, "Not allowed")]
)
def test_refused_without_a_login_and_with_the_wrong_role(visit, root, failed, name, status, heading):
    entry = failed("order:7")
    page = visit(name)
    assert page.goto(f"{root}reviews/{entry.id}").status == status
    expect(page.get_by_role("heading")).to_have_text(heading)
    expect(page.locator("body")).not_to_contain_text("order:7")


def test_an_unknown_outcome_is_released_by_keyboard_alone(engine, visit, failed):
    entry = failed("order:7", warehouse="silent")
    page = visit("ann")
    tab_to(page, page.get_by_role("link", name="order:7"))
    page.keyboard.press("Enter")
    tab_to(page, page.locator("summary", has_text="Run this step again"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("textbox", name="What did you check"))
    page.keyboard.type("Not in the ERP")
    tab_to(page, page.get_by_label("I checked that nothing took effect"))
    page.keyboard.press("Space")
    tab_to(page, page.get_by_role("button", name="Release"))
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Released")
    assert engine.reviews.get(entry.id).log[-1].note == "Not in the ERP"


def test_a_whole_disturbance_is_chosen_and_released(engine, visit, failed):
    for number in range(3):
        failed(f"order:{number}")
    page = visit("ann")
    page.get_by_role("link", name="Disturbances").click()
    page.get_by_role("link", name="Book").click()
    page.get_by_label("Choose all on this page").check()
    press(page, "Release chosen cases")
    expect(page.get_by_role("status")).to_have_text("3 cases released: order:0, order:1, order:2")
    page.reload()
    expect(page.locator("#remaining")).to_have_text("0 cases to decide, 3 released and awaiting a result.")
    expect(page.locator(".banner")).to_have_count(0)
    assert {entry.status for entry in engine.reviews.list()} == {"released"}


@pytest.mark.parametrize("width", [360, 820, 1280])
def test_long_text_widens_no_page(engine, visit, root, failed, width):
    long = "x" * 400
    entry = failed(f"order:{long}", warehouse=long, **{long: long})
    engine.reviews.claim(entry.id, actor=f"user:{long}")
    engine.start("refund", {"customer": long}, ref=f"refund:{long}", labels={"shop": long})
    page = visit("olga", viewport={"width": width, "height": 700})
    addresses = [
        "?view=all",
        "disturbances",
        "tasks?view=all",
        "instances",
        "overview",
        f"reviews/{entry.id}",
    ]
    for address in [*addresses, f"instances/{entry.instance_id}", f"tasks/{engine.tasks.list()[0].id}"]:
        page.goto(root + address)
        assert page.evaluate("document.documentElement.scrollWidth") == width, address


def choose(page, heading):
    choice = page.locator(".choice", has=page.locator("summary strong", has_text=heading))
    if choice.get_attribute("open") is None:
        choice.locator("summary").first.click()
    return choice


def drafts(page):
    return page.evaluate("JSON.stringify(sessionStorage)")


def test_text_outlives_the_other_commands_and_goes_with_its_own(engine, visit, root, failed):
    entry = failed(rows=[f"A-{n}" for n in range(300)])
    page = visit("ann")
    page.goto(f"{root}reviews/{entry.id}")
    page.get_by_label("warehouse").fill("W-2")
    choose(page, "Add a note").get_by_label("Your note").fill("Called them")
    press(page, "Claim")
    expect(page.get_by_label("Your note")).to_have_value("Called them")
    press(page, "Save note")
    expect(page.get_by_label("Your note")).to_have_value("")
    choose(page, "Release").get_by_label("Find a value").fill("A-299")
    press(page, "Find")
    expect(page.get_by_label("warehouse")).to_have_value("W-2")
    page.get_by_label("rows › 300").fill("B-1")
    engine.reviews.handover(entry.id, "user:bob", actor="user:bob")
    press(page, "Release")
    expect(page.get_by_role("alert")).to_contain_text("user:bob holds the entry")
    expect(page.locator("#stranded")).to_contain_text("W-2")
    choose(page, "Hand over")
    press(page, "Take it over myself")
    expect(page.get_by_label("warehouse")).to_have_value("W-2")
    expect(page.locator("#stranded")).to_contain_text("B-1")
    press(page, "Find")
    expect(page.get_by_label("rows › 300")).to_have_value("B-1")
    press(page, "Release")
    context = engine.instance(entry.instance_id).context
    assert (context["warehouse"], context["rows"][-1]) == ("W-2", "B-1")
    assert "W-2" not in drafts(page)


def test_text_outlives_a_colleagues_release_and_the_reload_after_it(engine, visit, root, failed):
    entry = failed()
    page = visit("ann")
    page.goto(f"{root}reviews/{entry.id}")
    page.get_by_label("warehouse").fill("W-2")
    engine.reviews.release(entry.id, actor="user:bob")
    press(page, "Release")
    expect(page.get_by_role("alert")).to_contain_text("already released, by user:bob")
    engine.run_due()
    expect(page.get_by_text("after user:bob released it")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)  # The reload has not sent the form again.
    expect(page.locator("#stranded")).to_contain_text("W-2")
    page.get_by_role("button", name="Forget it").click()
    assert "W-2" not in drafts(page)


def test_no_secret_is_kept_and_nothing_for_the_next_user(visit, root, failed):
    address = f"{root}reviews/{failed().id}"
    page = visit("ann")
    page.goto(address)
    page.get_by_label("pin").fill("new-pin")
    page.get_by_label("warehouse").fill("W-2")
    page.get_by_text("Add a missing value").click()
    choose(page, "Release").get_by_label("Value", exact=True).fill("other-pin")
    choose(page, "Release").get_by_label("Name", exact=True).fill("pin")
    assert ("W-2" in drafts(page), "-pin" in drafts(page)) == (True, False)
    page.context.add_cookies([{"name": "who", "value": "bob", "url": root}])
    press(page, "Release")
    expect(page.get_by_text("under another sign-in")).to_be_visible()
    assert "W-2" not in drafts(page) + page.content()
    page.goto(address)
    expect(page.get_by_label("warehouse")).to_have_value("nowhere")


def test_a_tick_does_not_outlive_a_newer_attempt(engine, visit, root, failed):
    entry = failed(warehouse="silent")
    page = visit("ann")
    page.goto(f"{root}reviews/{entry.id}")
    choose(page, "Release").get_by_label("What did you check").fill("Not in the ERP")
    page.get_by_label("I checked that nothing took effect").check()
    engine.reviews.release(entry.id, actor="user:ann", checked=True, note="In another tab")
    engine.run_due()
    press(page, "Release")
    expect(page.get_by_label("I checked that nothing took effect")).not_to_be_checked()
    expect(choose(page, "Release").get_by_label("What did you check")).to_have_value("Not in the ERP")


def test_an_answer_is_checked_refused_and_then_accepted(engine, visit, grant):
    page = visit("ann")
    page.get_by_role("link", name="Tasks").click()
    page.get_by_role("link", name="Grant it?").click()
    page.get_by_label("Amount granted").fill("150.00")
    press(page, "Approve")
    expect(page.locator("#status")).to_have_text("Being checked")
    engine.run_due()
    expect(page.get_by_text("That is over the budget")).to_be_visible()
    expect(page.get_by_label("Amount granted")).to_have_value("150.00")
    page.get_by_label("Amount granted").fill("90")
    press(page, "Approve")
    engine.run_due()
    expect(page.get_by_text("Completed with approve, by you")).to_be_visible()
    expect(page.locator("#stranded")).to_be_hidden()


def test_behind_a_tls_proxy_text_outlives_the_sign_in(engine, browser, failed):
    entry, session = failed("order:7"), {"user": ("user:ann", ["fulfilment"])}
    app = create_app(engine, authenticate=lambda _: session["user"], login_url="/login", logout_url="/logout")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    forwarded = {"X-Forwarded-Proto": "https", "X-Forwarded-Prefix": "/back/office"}
    with serving(ProxyFix(app, x_prefix=1)) as inner:
        target = {"target": f"http://{inner}/", "remove_prefix": True, "host": None, "headers": forwarded}
        proxy = ProxyMiddleware(NotFound(), {"/back/office": target})
        with (
            serving(proxy, ssl_context=tls) as host,
            browser.new_context(ignore_https_errors=True) as context,
        ):
            page = context.new_page()
            page.goto(f"https://{host}/back/office/reviews/{entry.id}")
            page.get_by_label("warehouse").fill("W-2")
            user, session["user"] = session["user"], None
            press(page, "Release")
            login = page.get_by_role("link", name="Sign in").get_attribute("href")
            session["user"] = user
            page.goto(f"https://{host}{unquote(login.removeprefix('/login?next='))}")
            press(page, "Release")
            expect(page.get_by_role("status")).to_have_text("Released. The step runs again.")
            assert [(each["path"], each["secure"]) for each in context.cookies()] == [("/back/office", True)]
            choose(page, "Add a note").get_by_label("Your note").fill("Private")
            page.get_by_role("link", name="Sign out").click()
            assert drafts(page) == "{}"
    assert engine.instance(entry.instance_id).context["warehouse"] == "W-2"
