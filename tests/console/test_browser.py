"""The console in Chromium, mounted under a prefix."""

import shutil
import threading
from decimal import Decimal

import pytest
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import make_server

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


@pytest.fixture
def root(app):
    server = make_server("127.0.0.1", 0, DispatcherMiddleware(NotFound(), {"/ops": app}), threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    yield f"http://127.0.0.1:{server.server_port}/ops/"
    server.shutdown()
    thread.join()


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
    for _ in range(3):
        failed()
    page = visit("ann")
    page.get_by_role("link", name="Disturbances").click()
    page.get_by_role("link", name="Book").click()
    page.get_by_label("Choose all on this page").check()
    press(page, "Release chosen cases")
    expect(page.get_by_role("status")).to_have_text("3 cases released.")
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
