"""Whatever the source and the values: a valid result or an `ExpressionError`, and no input changed."""

import re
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
    render_text,
    render_url,
)
from wfcore.expressions.filters.predicates import TESTS
from wfcore.expressions.filters.registry import FILTERS
from wfcore.values import to_value

NOW = datetime(2030, 1, 7, tzinfo=UTC)
SAMPLES = [
    *(None, True, False, 0, 2, -3, 10**30, -(10**400), 0.5, -1.7e308),
    *(Decimal("-2.50"), Decimal("0e-9999"), Decimal("9e999999999999999999")),
    *("", "a", "A", "12", "%s %d\ud800", "0001-01-01T00:00:00Z", "America/New_York"),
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


def unless_refused(function, *arguments, **options):
    """The result in a list, or an empty one after an error that says something."""
    try:
        return [function(*arguments, **options)]
    except ExpressionError as error:
        message = str(error)
    assert re.search(r"\w", message)
    return []


def check(compiled, context):
    before = repr(context)
    results = unless_refused(compiled.evaluate, (context,), NOW)
    assert repr(to_value(results, "result")) == repr(results)
    assert repr(context) == before
    return results


def results_on_all_samples(expression):
    names = "ab" if re.search(r"\bb\b", expression.source) else "a"
    contexts = (dict(zip(names, chosen, strict=True)) for chosen in product(SAMPLES, repeat=len(names)))
    return [result for context in contexts for result in check(expression, context)]


def accepted(forms):
    return [expression for form in forms for expression in unless_refused(compile_expression, form)]


@pytest.mark.parametrize("name", sorted(FILTERS))
def test_every_filter_on_every_kind(name):
    arguments = ("", "b", "b, b", "'a', b", "2, b", "'a', 'a', b", "5, 0, 'a', b", "attribute=b")
    forms = accepted(f"a | {name}({each})" for each in (*arguments, "'09:00'"))
    assert [result for form in forms for result in results_on_all_samples(form)]


@pytest.mark.parametrize(
    "form",
    [
        *(f"a {symbol} b" for symbol in OPERATORS),
        *("-a", "+a", "a[b]", "a[b::b]", "range(a, b)", "range(1, a, b)", "'%.2f %x' % [a, b]"),
        *("a / 3 * b", "(a / 3) ** b", "b ** (a / 3)", "(a / 3) | round(b)", "[a / 3, b] | sort | unique"),
        *("(a / 3) | float", "(a / 3) | decimal", "(a / 3) | int", "'%.2f' % (a / b)"),
    ],
)
def test_every_operator_on_every_kind(form):
    assert results_on_all_samples(compile_expression(form))


@pytest.mark.parametrize("name", sorted(TESTS))
def test_every_test_on_every_kind(name):
    # A test takes an argument or none, and the other form is refused.
    [form] = accepted(f"[a] | select('{name}'{argument}) | length" for argument in ("", ", b"))
    assert set(results_on_all_samples(form)) == {"defined": {1}, "undefined": {0}}.get(name, {0, 1})


@seeded
@given(expressions | st.lists(st.sampled_from(WORDS)).map(" ".join) | st.text(), values, values)
def test_any_expression(source, a, b):
    for expression in unless_refused(compile_expression, source):
        check(expression, {"a": a, "b": b})


@seeded
@given(st.lists(fragments, max_size=6), st.sampled_from(["", " "]), values, values)
def test_any_template_to_any_destination(parts, glue, a, b):
    context = {"a": a, "b": b}
    for template in unless_refused(compile_template, glue.join(parts)):
        check(template, context)
        arguments = template, (context,), NOW
        for function in (render_text, render_html, render_line):
            assert all(
                "null" not in text or "tojson" in template.source
                for text in unless_refused(function, *arguments)
            )
        for mailboxes in unless_refused(render_addresses, *arguments):
            assert all("@" in mailbox and "\n" not in mailbox for mailbox in mailboxes)
        for has_base in (True, False):
            for url, _ in unless_refused(render_url, *arguments, has_base=has_base):
                assert re.fullmatch("[!-~]*", url)
        for kind in (None, "application/json", "text/xml"):
            for body, content_type in unless_refused(render_body, *arguments, content_type=kind):
                assert (body.encode().decode(), content_type) == (body, kind or content_type)


def test_the_reference_names_every_filter_and_test():
    page = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
    assert [name for name in (*FILTERS, *TESTS) if not re.search(f"`{name}[`(]", page)] == []
