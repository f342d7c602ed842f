"""A workflow written in Python is shown in its author's names."""

import re

import pytest

from wfcore_adapters import flow
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.performers.handler_api import Fail

paid = flow.Signal("paid")


@flow.step
def locate(city: str) -> str:
    return city.upper()


@flow.step
def charge(zone: str) -> str:
    if zone != "ULM":
        raise Fail("No reply", unknown=zone == "KIEL")
    return "R-1"


@flow.step
def weigh() -> int:
    return 4


@flow.workflow(owner="fulfilment")
def sale(city: str, parcels: int) -> str:
    share = 0
    for number in range(2):
        share += weigh() // parcels + number
    receipt = charge(locate(city)).lower()
    if not paid.wait(timeout="7d"):
        flow.stop()
    return receipt


@pytest.fixture
def engine(store_url):
    with Engine(store_url, workflows=[sale]) as engine:
        yield engine


def entry_page(engine, person, city, parcels=1):
    engine.start(sale(city, parcels), ref="sale:1")
    engine.run_due()
    return person.get(f"/reviews/{engine.reviews.list()[0].id}")


def temporaries_on(page):
    return re.findall(r"\b_\w+", re.sub("<[^>]*>", " ", page.text))


def test_only_the_result_that_the_failed_step_reads_is_offered(engine, ann):
    page = entry_page(engine, ann, "Bonn")
    assert set(ann.forms(page).names) == {"city", "parcels", "share", "number", "result of locate"}
    page = ann.send(page, "release", {"result of locate": "ULM"})
    engine.run_due()
    assert temporaries_on(page) == []
    assert engine.instance("sale:1").context["receipt"] == "r-1"


def test_a_needed_result_goes_by_its_step(engine, ann):
    page = ann.send(entry_page(engine, ann, "Kiel"), "confirm", note="seen")
    assert "A later step needs “result of charge”" in page.text
    assert temporaries_on(page) == []
    assert temporaries_on(ann.send(page, "confirm", note="seen", value="R-7")) == []
    assert engine.instance("sale:1").context["receipt"] == "r-7"


def test_a_refusal_names_the_step_too(engine, ann):
    page = ann.send(entry_page(engine, ann, "Ulm", parcels=0), "release", {"result of weigh": "heavy"})
    assert "The value of result of weigh must be" in re.search('role="alert">(.*)', page.text)[1]


def test_a_failed_expression_names_the_step_whose_result_it_reads(engine, ann):
    page = entry_page(engine, ann, "Ulm", parcels=0)
    assert "result of weigh // parcels" in page.text
    assert temporaries_on(page) == []


def test_the_instance_and_its_diagram_leave_bookkeeping_out(engine, olga):
    started = engine.start(sale("Ulm", 1))
    engine.run_due()
    engine.signal(started, paid)
    page = olga.get(f"/instances/{started}")
    assert temporaries_on(page) == []
    assert "If not result of wait_paid" in page.text
    assert set(re.findall(r"<strong>(Set [\w ]+)", page.text)) == {
        "Set share",
        "Set number",
        "Set share 2",
        "Set receipt",
    }


def test_in_xml_an_underscore_is_the_authors(engine, olga):
    engine.deploy(b'<workflow id="plain"><task type="wait" id="rest" signal="go"/></workflow>')
    assert temporaries_on(olga.get(f"/instances/{engine.start('plain', {'_own': 1})}")) == ["_own"]
