"""An operator's way through the overview, a case and its repair, in Chromium."""

from datetime import timedelta

import pytest

from console.test_browser import browser, expect, press, pytestmark, root, visit  # noqa: F401
from support.engines import call, working


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [1200, 360])
def test_from_the_warning_to_the_repair(engine, clock, visit, width):  # noqa: F811
    engine.deploy(f'<workflow id="sale">{call("ship", handler="absent")}</workflow>'.encode())
    engine.start("sale", {"city": "Kiel"}, ref="order:1037")
    clock.ahead = timedelta(minutes=2)
    page = visit("olga", viewport={"width": width, "height": 800})
    with working(engine):
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("#verdict")).to_contain_text("No worker has taken 1 action for absent")
    assert page.locator("rect.started").bounding_box()["height"] > 100
    assert fits(page)
    page.get_by_role("link", name="Instances").click()
    page.get_by_label("Number, reference or id").fill("#1037")
    press(page, "Search")
    page.get_by_role("link", name="order:1037").click()
    expect(page.locator("#standing")).to_contain_text("Ship waits for a worker.")
    assert fits(page)
    page.get_by_role("link", name="Repair this instance").click()
    page.locator("[name=name]").first.fill("city")
    page.locator("[name=value]").first.fill("Ulm")
    page.get_by_label("Reason").fill("They have moved")
    page.reload()
    expect(page.get_by_label("Reason")).to_have_value("They have moved")
    assert fits(page)
    press(page, "Set variables")
    expect(page.get_by_role("status")).to_contain_text("Set city.")
    assert engine.instance("order:1037").context == {"city": "Ulm"}
