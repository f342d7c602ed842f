import sys
from pathlib import Path

import pytest

import wfcore

ORDERS = """
from wfcore_adapters import flow


@flow.step
def price(count: int) -> int:
    return count * 3


@flow.workflow
def fulfil(count: int) -> int:
    total = price(count)
    return total + 1


@flow.workflow
def unruly() -> None:
    print("hello")
"""


@pytest.fixture(autouse=True)
def orders(cli):
    Path("orders.py").write_text(ORDERS, encoding="utf-8")
    yield
    sys.modules.pop("orders", None)


def test_compile_prints_what_is_deployed(cli):
    compiled = cli.json("compile", "orders:fulfil")
    assert wfcore.parse(compiled["xml"]).unwrap().version == compiled["version"]
    assert cli.json("deploy", "orders:fulfil")[0]["version"] == compiled["version"]


def test_validate_names_file_and_line(cli):
    assert "No problems in 1 workflow" in cli("validate", "orders:fulfil").stdout
    assert "orders.py:18:" in cli("validate", "orders:unruly", status=1).stdout


def test_run_brings_the_steps_along(cli):
    cli("run", "orders:fulfil", "--input", "count=2")
    (instance,) = cli.json("list")
    assert cli.json("show", instance["id"])["result"] == 7


def test_scenarios_and_the_graph_use_the_authors_names(cli):
    scenario = "[context]\ncount = 2\n[outcomes]\nprice = [{ outputs = { price_result = 10 } }]\n"
    scenario += '[expect]\ncalls = ["0 price"]\n'
    Path("plain.toml").write_text(scenario, encoding="utf-8")
    assert "completed" in cli("simulate", "orders:fulfil", "plain.toml").stdout
    assert "price" in cli("graph", "orders:fulfil").stdout


@pytest.mark.parametrize("name", ["orders:absent", "orders:price", "absent:fulfil"])
def test_a_name_that_is_no_workflow_is_told(cli, name):
    assert name.split(":")[name.startswith("orders")] in cli.fails("compile", name)
