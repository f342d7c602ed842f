from pathlib import Path

import pytest
from materials import Request, Requests

import wfcore
from wfcore.testing import Simulation, fails, run_scenario, succeeds

HERE = Path(__file__).parent
FLOW = wfcore.parse((HERE / "transfer.xml").read_bytes()).unwrap()


# The workflow alone


def test_an_outage_pauses_the_batch():
    run = Simulation(FLOW, timer=True)
    run.script("collect", succeeds({"numbers": [f"R-{n}" for n in range(100)]}))
    run.script("load", succeeds({"material": "screws", "warehouse": "W-1"}))
    run.script("send", fails("no connection", code="unreachable"))
    run.run().expect(status="active_with_errors")
    assert 10 <= len(run.reviews) < 14  # `pause_after`, and those that were under way.


# A scenario file


def test_one_bad_record_holds_up_no_other():
    run = run_scenario(FLOW, (HERE / "one_bad_record.toml").read_bytes()).unwrap()
    assert run.passed, str(run)


# The engine with the real handlers


def erp(call):
    if call.json["warehouse"] != "W-1":
        return 422, "unknown warehouse"
    return 201, {"document": f"D-{call.json['number']}"}


@pytest.fixture
def requests():
    return {f"R-{n}": Request("screws", "W-9" if n in (3, 8) else "W-1") for n in range(10)}


@pytest.fixture
def engine(simulated_engine, requests):
    return simulated_engine(FLOW, Requests(requests).handlers()).script("send", erp)


def test_bad_records_are_corrected_and_released(engine, requests):
    engine.advance("6h")
    assert [number for number, request in requests.items() if not request.document] == ["R-3", "R-8"]
    [disturbance] = engine.reviews.disturbances()
    assert (disturbance.count, disturbance.error) == (2, "HTTP 422: unknown warehouse")

    for entry in engine.reviews.list(roles=["purchasing"]):
        requests[entry.target_id].warehouse = "W-1"
        engine.reviews.release(entry.id, actor="user:3", note="W-9 is closed")
    engine.run_due()

    assert all(request.document for request in requests.values())
    assert (len(engine.webhooks), engine.reviews.list()) == (12, [])


def test_the_next_night_sends_only_what_is_new_and_the_deputy_hears_of_the_rest(engine, requests):
    engine.advance("6h")
    requests["R-10"] = Request("glue", "W-1")
    engine.advance("1d")
    assert [call.json["number"] for call in engine.webhooks[10:]] == ["R-10"]
    assert [entry.target_id for entry in engine.reviews.list(roles=["purchasing_lead"])] == ["R-3", "R-8"]
