"""Whatever the source and the values: a valid result or an `ExpressionError`, and no input changed."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wfcore.expressions import (
    ExpressionError,
    compile_expression,
    compile_template,
    render_addresses,
    render_body,
    render_html,
    render_line,
    render_url,
)
from wfcore.expressions.filters.predicates import TESTS
from wfcore.expressions.filters.registry import FILTERS
from wfcore.values import to_value

NOW = datetime(2030, 1, 7, tzinfo=UTC)
SAMPLES = [
    *(None, True, 0, 2, -3, 10**30, -(10**400), 0.5, -1.7e308),
    *(Decimal("-2.50"), Decimal("0e-9999"), Decimal("9e999999999999999999")),
    *("", "a", "12", "%s %d\ud800", "0001-01-01T00:00:00Z", "America/New_York"),
    *([], [2, 0.5, Decimal(1)], ["b", None], [{"a": 1}, {"a": [2]}], [[1, "a"], [1, 2]], {"a": 1}),
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "~", "==", "<", "in", "and"]
WORDS = [
    *("{{", "}}", "{%", "%}", "{#", "#}", "if", "else", "elif", "endif", "for", "endfor", "raw", "endraw"),
    *(
        "a",
        "b",
        "now",
        "loop",
        "range",
        "is",
        "not",
        "1",
        "1.5",
        "1e999",
        "1١",
        "١.١",
        "'a'",
        "'\\x'",
        "http://",
    ),
    *"()[]{}|.,:='\"\\<>@\n\0",
    *OPERATORS,
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

values = st.recursive(
    st.sampled_from(SAMPLES) | st.integers(-99, 99) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
expressions = st.recursive(
    st.sampled_from(["a", "b", "missing", "now", "1", "2.5", "'a'", "'odd'", "'upper'"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner),
        st.builds("({} | {}({}))".format, inner, st.sampled_from(sorted(FILTERS)), inner | st.just("")),
        st.builds(
            str.format, st.sampled_from(["[{}, {}]", "{{ {}: {} }}", "{}[{}]", "{}[{}:]"]), inner, inner
        ),
    ),
    max_leaves=5,
)
fragments = st.sampled_from(WORDS) | expressions.map("{{{{ {} }}}}".format)


def check(compiled, context):
    before = repr(context)
    try:
        result = compiled.evaluate((context,), NOW)
    except ExpressionError as error:
        message = str(error)
    else:
        message = None
        assert repr(to_value(result, "result")) == repr(result)
    assert message != ""
    assert repr(context) == before


def check_with_all_samples(form, names, samples=SAMPLES):
    try:
        expression = compile_expression(form)
    except ExpressionError:
        return
    for chosen in product(samples, repeat=len(names)):
        check(expression, dict(zip(names, chosen, strict=True)))


@pytest.mark.parametrize("name", sorted(FILTERS))
def test_every_filter_on_every_kind(name):
    check_with_all_samples(f"a | {name}", "a")
    for arguments in ("b", "b, b", "'a', b", "2, b", "'a', 'a', b", "5, 0, 'a', b", "attribute=b"):
        check_with_all_samples(f"a | {name}({arguments})", "ab")


@pytest.mark.parametrize(
    "form",
    [
        *(f"a {symbol} b" for symbol in OPERATORS),
        *(
            f"[a] | select('{name}'{argument})"
            for name in TESTS
            for argument in ("", ", b")
            if name.isalpha()
        ),
        *("-a", "+a", "a[b]", "a[b::b]", "range(a, b)", "range(1, a, b)", "'%.2f %x' % [a, b]"),
    ],
)
def test_every_operator_and_test_on_every_kind(form):
    check_with_all_samples(form, "ab" if re.search(r"\bb\b", form) else "a")


@seeded
@given(expressions | st.lists(st.sampled_from(WORDS)).map(" ".join) | st.text(), values, values)
def test_any_expression(source, a, b):
    with suppress(ExpressionError):
        check(compile_expression(source), {"a": a, "b": b})


@seeded
@given(st.lists(fragments, max_size=6), st.sampled_from(["", " "]), values, values)
def test_any_template_to_any_destination(parts, glue, a, b):
    try:
        template = compile_template(glue.join(parts))
    except ExpressionError:
        return
    context = {"a": a, "b": b}
    check(template, context)
    for function, options in [
        *((function, {}) for function in (render_html, render_line, render_addresses)),
        *((render_url, {"has_base": has_base}) for has_base in (True, False)),
        *((render_body, {"content_type": kind}) for kind in (None, "application/json", "text/xml")),
    ]:
        with suppress(ExpressionError):
            assert function(template, (context,), NOW, **options) is not None


def test_the_reference_names_every_filter_and_test():
    page = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
    assert [name for name in (*FILTERS, *TESTS) if not re.search(f"`{name}[`(]", page)] == []
