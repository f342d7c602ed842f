import html
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from html.parser import HTMLParser

import pytest

from wfcore_adapters.console import User, create_app
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.performers.handler_api import Fail

ORDER = b"""<workflow id="order">
  <review owner="fulfilment" deputy="lead"/>
  <input name="pin" sensitive="true" default="s3cret-pin"/>
  <task type="set_var" id="prepare"><var name="prepared">{{ true }}</var></task>
  <task type="call" id="book" handler="book" queue="erp"><param name="warehouse">{{ warehouse }}</param></task>
  <task type="wait" id="delivery" signal="delivered"/>
</workflow>"""
REFUND = b"""<workflow id="refund">
  <task type="human" id="approval" role="lead" outcomes="approve,reject">
    <title>Refund {{ customer }}?</title>
    <field name="amount" type="decimal" required="true"/>
    <field name="urgent" type="boolean"/>
    <field name="comment"/>
  </task>
</workflow>"""
GRANT = b"""<workflow id="grant">
  <task type="human" id="approval" role="fulfilment" outcomes="approve,reject" on_close="check_budget">
    <title>Grant it?</title>
    <field name="amount_granted" type="decimal" required_for="approve"/>
    <field name="comment"/>
    <field name="tan" sensitive="true"/>
  </task>
</workflow>"""
USERS = {
    "ann": User("user:ann", ["fulfilment"]),
    "bob": ("user:bob", {"fulfilment"}),
    "lea": User("user:lea", ["lead"]),
    "olga": User("user:olga", ["operator"]),
    "vic": User("user:vic", ["viewer"]),
    "customer": User("user:customer", []),
}


def book(warehouse):
    if warehouse == "silent":
        raise Fail("No reply", code="reply_lost", unknown=True)
    if not warehouse.startswith("W-"):
        raise Fail(f"There is no warehouse {warehouse}", code="404")


def check_budget(data):
    if data.get("amount_granted", 0) > 100:
        raise Fail("That is over the budget")


class Clock:
    ahead = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self.ahead


class Forms(HTMLParser):
    """A page's forms by command, with the fields that a browser would send, and their names by label."""

    def __init__(self, page):
        super().__init__()
        self.by_command, self.ids, self.fields, self.open = {}, {}, [], None
        self.actions, self.choosing = {}, False
        self.feed(page)
        labels = re.findall(r'<label for="(.*?)">(.*?)</label>', page)
        self.names = {html.unescape(label): self.ids.get(target) for target, label in labels}

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.fields = []
            self.actions[given.get("data-command")] = given.get("action")
        elif tag == "option" and self.choosing and (self.fields[-1][1] is None or "selected" in given):
            self.fields[-1][1] = given["value"]
        elif tag in ("input", "textarea", "select") and "name" in given:
            if given.get("type") != "checkbox" or "checked" in given:
                self.fields.append([given["name"], None if tag == "select" else given.get("value", "")])
            self.ids[given.get("id")] = given["name"]
            if given["name"] == "command":
                self.by_command[given["value"]] = self.fields
        self.open, self.choosing = tag, tag == "select" or (self.choosing and tag == "option")

    def handle_data(self, text):
        if self.open == "textarea":
            self.fields[-1][1] = text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self.open = None


class Person:
    """Someone at the console, who fills in the forms that its pages offer."""

    def __init__(self, app, name):
        self.client = app.test_client()
        self.client.set_cookie("who", name)
        self.get = self.client.get

    def forms(self, page):
        return Forms(page.text)

    def send(self, page, command, changes=None, **fields):
        """`changes` names corrections by their labels."""
        forms = Forms(page.text)
        fields |= {forms.names[label]: text for label, text in (changes or {}).items()}
        data = {}
        for name, value in forms.by_command[command]:
            data.setdefault(name, []).append(value)
        return self.client.post(
            forms.actions[command] or page.request.full_path, data=data | fields, follow_redirects=True
        )

    def post(self, address, **fields):
        """A form that no page has offered to this person, with a good token."""
        self.client.set_cookie("wfcore_console_csrf", "t" * 43)
        return self.client.post(address, data={"csrf": "t" * 43, **fields})


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store_url(sqlite_url):
    return sqlite_url


@pytest.fixture
def engine(store_url, clock):
    handlers = {"book": book, "check_budget": check_budget}
    with Engine(store_url, workflows=[ORDER, REFUND], handlers=handlers, clock=clock) as engine:
        yield engine


@pytest.fixture
def app(engine):
    app = create_app(engine, authenticate=lambda request: USERS.get(request.cookies.get("who")))
    app.testing = True
    return app


@pytest.fixture
def person(app):
    return lambda name: Person(app, name)


@pytest.fixture
def ann(person):
    return person("ann")


@pytest.fixture
def olga(person):
    return person("olga")


@pytest.fixture
def failed(engine):
    """Starts an order that fails, and gives its entry."""

    def start(ref=None, **context):
        context = {"warehouse": "nowhere", "amount": Decimal("12.50"), **context}
        instance_id = engine.start("order", context, ref=ref, actor="shop:web")
        engine.run_due()
        return engine.reviews.list(instance_id=instance_id)[0]

    return start


@pytest.fixture
def approval(engine):
    engine.start("refund", {"customer": "Studio Nord"}, ref="refund:1")
    return engine.tasks.list()[0]


@pytest.fixture
def grant(engine):
    """A task whose answers a handler checks."""
    engine.deploy(GRANT)
    return engine.tasks.list(instance_id=engine.start("grant", ref="grant:1"))[0]
