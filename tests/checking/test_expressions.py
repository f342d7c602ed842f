"""What the checker says about single expressions and templates."""

import enum
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, NotRequired, TypedDict

import pytest

from support.xml_tasks import call, set_var, tag, task
from wfcore.checking.filters import RULES
from wfcore.expressions.filters.registry import FILTERS


class Plan(enum.Enum):
    FREE = "free"
    PAID = "paid"


@dataclass
class Line:
    sku: str
    price: Decimal
    note: str | None


@dataclass
class Card:
    kind: Literal["card"]
    digits: str


@dataclass
class Transfer:
    kind: Literal["transfer"]
    iban: str


class Extras(TypedDict):
    coupon: NotRequired[str]


@dataclass
class Order:
    lines: list[Line]
    plan: Plan
    due: date
    count: int
    limit: int | None
    stock: dict[str, int]
    payment: Card | Transfer
    extras: Extras
    gift: Line | None


def load() -> Order: ...


GIVEN = (
    tag("input", name="email", type="string"),
    tag("input", name="amount", type="decimal"),
    tag("input", name="anything", type="any"),
    call("load"),
)


@pytest.fixture
def about(findings):
    return lambda template: findings(*GIVEN, set_var("s", x=template), handlers=[load], strict=True)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("emial", "emial is not defined; did you mean 'email'?"),
        ("emial | default('')", "emial is not defined; did you mean 'email'?"),
        ("ture", "ture is not defined; did you mean 'true'?"),
        ("email + amount", "email + amount: cannot apply + to text and a number; join text with ~"),
        ("anything + null", "anything + null: cannot apply + to anything and null"),
        (
            "limit + 1",
            "limit + 1: cannot apply + to null and an integer, as they may be; test for null first",
        ),
        ("count / 0", "count / 0: division by zero"),
        ("-email", "the value does not fit -email: expected a number, not text"),
        ("email > 3", "email > 3: cannot order text and an integer"),
        ("1 < count < email", "1 < count: cannot order an integer and text"),
        ("count in email", "count in email: cannot look for the one in the other, with an integer and text"),
        ("lines[0].prize", "lines[0].prize is not defined; did you mean 'price'?"),
        ("(lines | first).weight", "lines | first.weight is not defined; the fields are sku, price, note"),
        ("lines.sku", "lines.sku is not defined: a list has no keys"),
        ("gift.sku", "gift.sku may be missing: null has no keys"),
        ("extras.coupon", "extras.coupon may be missing: cover it with | default(…) or is defined"),
        ("extras.cupon | default('')", "extras.cupon is not defined; did you mean 'coupon'?"),
        ("payment.iban", "payment.iban may be missing"),
        ("payment.iban if payment.kind == 'card'", "payment.iban is not defined"),
        (
            "stock[count]",
            "stock[count]: cannot look up the second in the first, with an object and an integer",
        ),
        ("stock.lamp ~ stock.lamp.size", "stock.lamp.size is not defined: an integer has no keys"),
        ("count[1:]", "count does not fit a slice: expected a list or text, not an integer"),
        ("plan == 'piad'", "plan == 'piad': there is no 'piad'; did you mean 'paid'?"),
        ("plan in ['free', 'gold']", "plan in […]: there is no 'gold'; it is one of free, paid"),
        ("count | upper", "the value does not fit count | upper: expected text, not an integer"),
        ("amount | round('2')", "the precision does not fit amount | round: expected an integer, not text"),
        (
            "due | plus('3 days')",
            "the duration does not fit due | plus: expected a duration such as 90 or 5m",
        ),
        ("lines | sum(attribute='sku')", "an element does not fit lines | sum: expected a number, not text"),
        ("lines | map(attribute='sk') | list", "lines | map: an element's sk is not defined"),
        ("lines | map('upper')", "the value does not fit lines | map: expected text, not an object"),
        ("lines | sort", "lines | sort: cannot order an object and an object"),
        ("lines | sort(attribute='note')", "lines | sort: cannot order"),
        ("lines | selectattr('price', 'gt', 'x')", "lines | selectattr: cannot order a number and text"),
        ("(lines | length).size", "lines | length.size is not defined: an integer has no keys"),
        ("range(amount)", "amount does not fit range: expected an integer, not a number"),
        ("email is even", "the value does not fit email is even: expected an integer, not text"),
        ("{count: 1}", "count does not fit a key: expected text, not an integer"),
        ("1 if 'false' else 2", "'false' is the text 'false', which counts as true"),
    ],
)
def test_a_mistake_is_found_once(about, expression, message):
    [found] = about(f"{{{{ {expression} }}}}")
    assert found.startswith(f"problem: {message}")


@pytest.mark.parametrize(
    "expression",
    [
        "anything.at.all[3] + 1",
        "anything | sum(attribute='x') * amount",
        "email ~ amount ~ null",
        "email * 2 + '%s' % count",
        "limit + 1 if limit is not none else 0",
        "limit + 1 if limit != null",
        "limit and limit + 1",
        "limit is none or limit > 3",
        "not (limit is none) and limit > 3",
        "(limit or 0) + 1",
        "limit | default(0, true) + 1",
        "limit is number and limit > 0",
        "gift.sku if gift",
        "gift.sku | default('')",
        "gift.note | upper if gift and gift.note",
        "gift.note is defined and gift.sku",
        "extras.coupon if extras.coupon is defined",
        "extras.coupon if 'coupon' in extras",
        "extras.coupon | default('') and extras.coupon",
        "payment.digits if payment.kind == 'card' else payment.iban",
        "payment.iban if 'transfer' == payment.kind",
        "payment.iban if payment.kind in ['transfer']",
        "payment.iban if payment.iban is defined else payment.digits",
        "stock.lamp + stock[email] + (1 if stock.desk is defined else 2)",
        "plan == 'free' or plan == email",
        "plan | upper == 'GOLD'",
        "lines | sum(attribute='price') | round(2)",
        "lines | selectattr('note') | map(attribute='note') | map('upper') | join(', ')",
        "lines | map(attribute='note') | reject('none') | sort",
        "(lines | max(attribute='price')).sku | upper",
        "(lines | groupby('sku') | first)[1][0].price + 1",
        "([email, count][1] + 1, {'a': count}.a + 1)",
        "((lines + lines)[1:] | length // 2) is even",
        "due | plus('3d') | strftime('%F') < now",
        "(email | int(0) + (count ** 2) % 3) is odd",
    ],
)
def test_what_can_work_is_let_through(about, expression):
    assert about(f"{{{{ {expression} }}}}") == []


def test_a_template_has_its_loops_and_tests(about):
    assert about("{% for l in lines if l.note %}{{ loop.index + 1 }}{{ l.note | upper }}{% endfor %}") == []
    assert about("{% for name, n in stock | items %}{{ name | upper }}{{ n + 1 }}{% endfor %}") == []
    assert (
        about("{% if limit is none %}{% elif limit > 3 %}{{ limit + 1 }}{% else %}{{ -limit }}{% endif %}")
        == []
    )
    assert about("{% for line in lines %}{{ lien.sku }}{{ loop.idnex }}{% endfor %}") == [
        "problem: lien is not defined; did you mean 'line'?",
        "problem: loop.idnex is not defined; did you mean 'index'?",
    ]
    assert "for an object, add | items" in about("{% for name, n in stock %}{% endfor %}")[0]


@pytest.mark.parametrize(
    ("subject", "found"),
    [
        ("{{ limit }}", ["problem: limit may be null"]),
        ("{{ 'No. ' ~ limit }}", ["problem: limit may be null"]),
        ("{{ lines }}", ["problem: lines may hold null"]),
        ("{{ limit | tojson }} {{ limit | default('', true) }} {{ 'x' if limit ~ '' }}", []),
        ("{% if limit %}{{ limit }}{% endif %}", []),
    ],
)
def test_null_has_no_place_in_a_mail(findings, subject, found):
    mail = task(
        "email",
        "m",
        tag("to", "{{ email }}"),
        tag("cc", "{{ gift.note | default(null) }}"),
        tag("subject", subject),
    )
    assert [each.partition(",")[0] for each in findings(*GIVEN, mail, handlers=[load], strict=True)] == found


def test_every_filter_has_a_rule():
    assert RULES.keys() == FILTERS.keys()
