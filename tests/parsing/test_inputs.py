from decimal import Decimal

import pytest

import wfcore
from support.definitions import STOP, only_problem, workflow


def start(attributes, **context):
    definition = wfcore.parse(workflow(f'<input name="n" {attributes}/>', STOP)).unwrap()
    return wfcore.start(definition, "i", context)


@pytest.mark.parametrize(
    ("kind", "given", "wanted"),
    [
        ("string", " 007 ", " 007 "),
        ("integer", " 42 ", 42),
        ("integer", 42.0, 42),
        ("integer", str(2**70), 2**70),
        ("number", "1.5", 1.5),
        ("number", "3", 3),
        ("decimal", "19.90", Decimal("19.90")),
        ("decimal", 0.1, Decimal("0.1")),
        ("decimal", 5, Decimal(5)),
        ("boolean", "TRUE", True),
        ("boolean", "no", False),
        ("boolean", False, False),
        ("list", "[1, 2]", [1, 2]),
        ("list", [], []),
        ("object", '{"a": null}', {"a": None}),
    ],
)
def test_a_value_is_converted_to_its_type(kind, given, wanted):
    assert repr(start(f'type="{kind}"', n=given).unwrap().context["n"]) == repr(wanted)


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("string", 7),
        ("string", None),
        ("integer", "1.5"),
        ("integer", True),
        ("integer", ""),
        ("integer", "1_000"),
        ("integer", "9" * 5000),
        ("number", "NaN"),
        ("number", "1,5"),
        ("decimal", "1,234.50"),
        ("decimal", "Infinity"),
        ("boolean", "maybe"),
        ("list", "a,b"),
        ("list", "{}"),
        ("list", "[" * 5000),
        ("object", [1]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_value_of_another_type_is_refused(kind, given):
    assert str(start(f'type="{kind}"', n=given).failure()).startswith("the input n must be ")


@pytest.mark.parametrize(
    ("attributes", "wanted"),
    [
        ('default="5"', "5"),
        ('default=""', ""),
        ('default="{{ 5 }}"', 5),
        ('type="integer" default="5"', 5),
        ('type="integer" default="{{ null }}"', None),
        ("""type="object" default='{"a": {"b": 1}}'""", {"a": {"b": 1}}),
    ],
)
def test_a_default_fills_in(attributes, wanted):
    assert start(attributes, other=1).unwrap().context == {"n": wanted, "other": 1}


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ('type="integer" default="many"', "must be an integer"),
        ('default="{{ now }}"', "cannot use now"),
        ('default="{{ other }}"', "cannot use other values"),
        ('type="int" default="5"', "did you mean 'integer'?"),
    ],
)
def test_a_bad_declaration_is_a_problem_of_the_definition(attributes, cause):
    assert cause in only_problem(workflow(f'<input name="n" {attributes}/>', STOP)).message


def test_all_bad_inputs_are_named_and_a_sensitive_one_is_not_shown():
    inputs = '<input name="order_id"/><input name="pin" type="integer" sensitive="true"/>'
    definition = wfcore.parse(workflow(inputs, STOP)).unwrap()
    missing, wrong = map(str, wfcore.start(definition, "i", {"orderId": 1, "pin": "12x4"}).failure())
    assert "order_id is required" in missing
    assert "'orderId'" in missing
    assert "pin must be an integer" in wrong
    assert "12x4" not in wrong
