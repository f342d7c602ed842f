import decimal
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal as D

import pytest

from wfcore.expressions import ExpressionError, compile_expression, compile_template

NOW = datetime(2030, 1, 7, 9, tzinfo=UTC)
LINES = [{"sku": "b", "n": 2, "price": D("1.10")}, {"sku": "A", "n": 1, "price": 2.2, "gift": True}]
CONTEXT = {
    "x": 7,
    "price": D("19.99"),
    "name": "Ada Lovelace",
    "nothing": None,
    "order": {"items": LINES, "customer": {"name": "Ada"}},
    "lines": LINES,
    "größe": 3,
    "数量": 4,
    "संख्या": 5,
    "secret": "hunter2",
}


def evaluate(source):
    return compile_expression(source).evaluate((CONTEXT,), NOW)


VALUES = {
    "x + 1": 8,
    "x - 1": 6,
    "-x // 2": -4,
    "x / 2": 3.5,
    "2 ** 70 + 1": 2**70 + 1,
    "größe + 数量 + संख्या": 12,
    "price * 1.19": D("23.7881"),
    "price + 1": D("20.99"),
    "(price * 1.19) | round(2)": D("23.79"),
    "'2.5' | decimal | round": D("3"),
    "'-0.001' | decimal | round(2)": D("0.00"),
    "2.675 | round(2)": 2.68,
    "1250 | round(-2)": 1300,
    "price | round(1, 'floor')": D("19.9"),
    "1 | decimal / 8": D("0.125"),
    "1 | decimal / 3": D("0." + "3" * 28),
    "10 ** 40 | decimal + '0.01' | decimal": D("1" + "0" * 40 + ".01"),
    "-7 | decimal // 2": D(-4),
    "-7 | decimal % 2": D(1),
    "'1.05' | decimal ** 2": D("1.1025"),
    "-price | abs": D("19.99"),
    "price == 19.99": True,
    "price >= 19.99 and price <= 19.99": True,
    "[price, {'a': 1}] == [19.99, {'a': 1.0}]": True,
    "19.99 in [price]": True,
    "true == 1 or [true] == [1] or 0 in [false]": False,
    "1 < x < 5": False,
    "[1, 'b'] > [1.0, 'a']": True,
    "'Love' in name and 'items' in order and 'x' not in order": True,
    "nothing == null and nothing is none and nothing is null": True,
    "nothing or 'else'": "else",
    "'a' if x > 9": "",
    "'n=' ~ nothing ~ [true] ~ price": "n=null[true]19.99",
    "(1, 2) + [3]": [1, 2, 3],
    "'ab' * 2": "abab",
    "order.items | length": 2,
    "order['customer'].name": "Ada",
    "lines[-1].sku ~ lines.0.sku": "Ab",
    "name[:3]": "Ada",
    "range(1, 6, 2)": [1, 3, 5],
    "a.b.c | default(1)": 1,
    "nothing.b | default(a) | default(2)": 2,
    "nothing | default(1)": None,
    "nothing | d(1, true)": 1,
    "x | default(missing)": 7,
    "[] | first | default('none')": "none",
    "lines[5].sku is defined": False,
    "order.customer.name is not undefined": True,
    "lines | sum(attribute='price')": D("3.30"),
    "[[1], [2]] | sum(start=[])": [1, 2],
    "lines | map(attribute='sku') | map('upper') | join(', ')": "B, A",
    "lines | map(attribute='gift', default=false) | list": [False, True],
    "lines | selectattr('gift', 'defined') | join(attribute='sku')": "A",
    "lines | rejectattr('n', '>', 1) | length": 1,
    "[0, 1, 2, 3] | select | reject('even')": [1, 3],
    "lines | sort(attribute='sku') | map(attribute='n')": [1, 2],
    "[[1, 2], [0, 3], [1, 1]] | sort(attribute='0,1', reverse=true)": [[1, 2], [1, 1], [0, 3]],
    "(lines | max(attribute='price')).sku": "A",
    "[2.5, price, 1] | min": 1,
    "[1, 1.0, true, 'a', 'A', [10], ['1e1' | decimal]] | unique": [1, True, "a", [10]],
    "[['b', 1], ['a', 2], ['b', 3]] | groupby(0)": [["a", [["a", 2]]], ["b", [["b", 1], ["b", 3]]]],
    "[1, 2, 3] | batch(2, 0)": [[1, 2], [3, 0]],
    "{'b': 1, 'a': 2} | dictsort": [["a", 2], ["b", 1]],
    "[{'a': 1} | items, {'a': 1} | keys, {'a': 1} | values]": [[["a", 1]], ["a"], [1]],
    "[1, 2] | reverse | last": 1,
    "' 42 ' | int + '3.9' | int + 'ff' | int(base=16) + 'x' | int(1)": 301,
    "'1.5' | float": 1.5,
    "name | replace('a', 'o', 1) | lower | title": "Ado Lovelace",
    "name | split | map('capitalize')": ["Ada", "Lovelace"],
    "name | truncate(9)": "Ada...",
    "name | wordcount": 2,
    "' a ' | trim | center(3)": " a ",
    "'a\\nb' | indent(2)": "a\n  b",
    "'%05d|%-3s|%,.2f|%x|%%' | format(x, 'a', '1234.565' | decimal, 255)": "00007|a  |1,234.57|ff|%",
    "'%(a)s' | format(a=true) ~ '%s-%s' % (1, 2)": "true1-2",
    "{'p': price} | tojson": '{"p": 19.99}',
    "[1] | tojson(indent=1)": "[\n 1\n]",
    "{'q': 'a b', 'n': [1, 2]} | urlencode": "q=a%20b&n=1&n=2",
    "x is odd and x is divisibleby 7 and x is in [7] and name is startingwith 'Ada'": True,
    "true is number or 1 is boolean or price is float": False,
    "now": "2030-01-07T09:00:00Z",
    "now | plus('3d') | minus(90)": "2030-01-10T08:58:30Z",
    "'2030-01-31' | plus('1d')": "2030-02-01",
    "now | strftime('%a %-d %B %Y, %H:%M %Z %:z', 'Europe/Berlin')": "Mon 7 January 2030, 10:00 CET +01:00",
    "'2030-01-07' | strftime('%d.%m.%Y', 'America/New_York')": "07.01.2030",
}


@pytest.mark.parametrize(("source", "expected"), VALUES.items())
def test_value(source, expected):
    assert repr(evaluate(source)) == repr(expected)


def test_the_threads_decimal_context_has_no_say():
    hostile = decimal.Context(prec=1, Emax=1, Emin=-1, capitals=0, traps=list(decimal.Context().traps))
    with decimal.localcontext(hostile):
        results = {source: evaluate(source) for source in VALUES}
        printed = evaluate("'1e50' | decimal | string")
    assert repr(results) == repr(VALUES)
    assert printed == "1E+50"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("prise", "prise is not defined; did you mean 'price'?"),
        ("order.custmer.name", "order.custmer is not defined; did you mean 'customer'?"),
        ("name.__class__", "name.__class__ is not defined: text has no keys"),
        ("order[secret]", "order[secret] is not defined"),
        ("lines[2]", "lines[2] is not defined: the length is 2"),
        ("lines[true]", "a key must be text or an integer"),
        ("(missing + 1) | default(0)", "missing is not defined"),
        ("[[1], []] | map('first') | first | default(0)", "the list is empty"),
        ("lines | map(attribute='gift')", "lines | map: [0].gift is not defined"),
        ("secret + 1", "secret + 1: cannot apply + to text and an integer"),
        ("true + 1", "cannot apply + to a boolean and an integer"),
        ("[true] | sum", "a boolean"),
        ("secret < 1", "cannot order text and an integer"),
        ("price / 0", "division by zero"),
        ("1e308 * 10", "out of range"),
        ("(-8) ** 0.5", "not a real number"),
        ("secret | int", "secret | int: the text is not a number"),
        ("'NaN' | decimal", "not a number"),
        ("secret | plus('1d')", "not a date"),
        ("now | plus(secret)", "expected a duration"),
        ("now | strftime('%c')", "a directive is unknown"),
        ("now | strftime('%H', secret)", "the zone is not a known one"),
        ("'9999-12-31' | plus('1d')", "outside the years"),
        ("{1: 2}", "expected text, not an integer"),
        ("nothing | length", "not null"),
    ],
)
def test_evaluation_error_names_the_path_and_shows_no_value(source, message):
    expression = compile_expression(source)
    with pytest.raises(ExpressionError) as caught:
        expression.evaluate((CONTEXT,), NOW)
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "empty"),
        ("x | lenght", "unknown filter 'lenght'; did you mean 'length'?"),
        ("x is defnied", "did you mean 'defined'?"),
        ("x | map('uper')", "did you mean 'upper'?"),
        ("x | map", "map needs"),
        ("x | select(y)", "in quotes"),
        ("x | selectattr('a', 'eq')", "wrong arguments for the test 'eq'"),
        ("x | replace('a')", "wrong arguments for the filter 'replace'"),
        ("x | round(digits=2)", "'digits'"),
        ("x | round(*y)", "unpacked"),
        ("x.items()", "use the filter: … | items"),
        ("range()", "range takes"),
        ("x y", "unexpected 'y'"),
        ("x = 1", "compare with =="),
        ("x }} y", "syntax error"),
        ("{{ x }}", "without {{ }}"),
        ("1e999", "out of range"),
        ("x[1:2, 3]", "slice"),
        pytest.param("9" * 5000, "at most 4000", id="long number"),
        pytest.param("(" * 5000 + "1" + ")" * 5000, "nested too deeply", id="parentheses"),
        pytest.param("1" + "+1" * 5000, "nested too deeply", id="long sum"),
    ],
)
def test_compile_error(source, message):
    with pytest.raises(ExpressionError) as caught:
        compile_expression(source)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (" 5\n", "5"),
        ("\n {{ 5 }} ", 5),
        ("{{ order.customer }}", {"name": "Ada"}),
        ("{{ null }}", None),
        ("{{ x }}{{ x }}", "77"),
        ("{% if true %}{{ x }}{% endif %}", "7"),
        ("{{ nothing }} {{ true }} {{ [price] }}", "null true [19.99]"),
        ("{% if x < 0 %}a{% elif x < 9 %}b{% else %}c{% endif %}", "b"),
        (
            "{% for x in range(9) if x is odd %}{{ loop.index }}/{{ loop.length }}:{{ x }}"
            "{{ ' ' if not loop.last }}{% endfor %} {{ x }}",
            "1/4:1 2/4:3 3/4:5 4/4:7 7",
        ),
        (
            "{% for a in 'ab' %}{% for b in [1] %}{{ loop.first }}{% endfor %}{{ loop.index0 }}{% endfor %}",
            "true0true1",
        ),
        ("{% for k, v in order.customer | items %}{{ k }}={{ v }}{% endfor %}", "name=Ada"),
        ("{% for a in [] %}a{% else %}none{% endfor %}", "none"),
        ("{% raw %}{{ x }}{% endraw %}", "{{ x }}"),
        ("a {#- note -#} b\n{{- x -}}\n c", "ab7c"),
        ("{{ '{{ x }}' }}!", "{{ x }}!"),
    ],
)
def test_template(source, expected):
    assert repr(compile_template(source).evaluate((CONTEXT,), NOW)) == repr(expected)


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("\n\na\n{{ x + }}", 3, "syntax error"),
        ("a\n{{ x\n | nope }}", 2, "unknown filter"),
        ("a\n{% set x = 1 %}", 1, "{% set %} is not supported"),
        ("{% include 'a' %}", 0, "not supported"),
        ("{% if x %}", 0, "endif"),
        ("\n{% for now in x %}{% endfor %}", 1, "now cannot be"),
    ],
)
def test_template_error_has_its_line(source, line, message):
    with pytest.raises(ExpressionError) as caught:
        compile_template(source)
    assert (caught.value.line, message in str(caught.value)) == (line, True)


def test_constant_and_text():
    assert compile_template(" a { b } ").constant == "a { b }"
    assert compile_template("{{ 1 }}").constant is None
    assert compile_template("{{ [x] }}").text((CONTEXT,), NOW) == "[7]"


def test_the_innermost_scope_wins_and_none_hides_the_time():
    scopes = ({"a": None}, {"a": 1, "b": 2, "now": 3})
    assert compile_expression("[a, b, now]").evaluate(scopes, NOW) == [None, 2, "2030-01-07T09:00:00Z"]
    assert compile_expression("a").holds(scopes, NOW) is False


def test_compiled_sources_are_values():
    for compiled in (compile_template("{{ x + 1 }}"), compile_expression("x + 1")):
        copy = pickle.loads(pickle.dumps(compiled))
        assert (copy, hash(copy), copy.evaluate((CONTEXT,), NOW)) == (compiled, hash(compiled), 8)


def test_plain_text_and_plain_paths_need_no_jinja():
    program = (
        "import sys; from wfcore.expressions import *; compile_template('a'); compile_template('{{ a.b }}');"
        "print('jinja2' in sys.modules); compile_expression('a + 1'); print('jinja2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]
