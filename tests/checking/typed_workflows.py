"""Random strict workflows in which everything has a type. A seed reproduces one.

Tasks are written blindly, and each stays only if the checker still passes the whole. So the checker alone keeps
a workflow free of mistakes. Nothing here can fail for its data, as a division or a list's position could.
"""

import random
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Literal, NotRequired, TypedDict
from xml.etree.ElementTree import fromstring, tostring
from xml.sax.saxutils import escape

import wfcore
from support.xml_tasks import for_each, parallel, params, set_var, tag, task, wait, workflow
from wfcore_adapters.performers.handlers.handler import Handler

dice = random.Random()
"""Of the run at hand."""


class Tier(Enum):
    GOLD = "gold"
    BASIC = "basic"


@dataclass
class Line:
    sku: str
    count: int
    note: str | None = None


@dataclass
class Paid:
    kind: Literal["paid"]
    total: Decimal


@dataclass
class Declined:
    kind: Literal["declined"]
    reason: str


class Found(TypedDict):
    a: int
    b: NotRequired[str]


@dataclass
class Customer:
    a: str
    tier: Tier
    lines: list[Line]


def pick(*options):
    return dice.choice(options)


def some_lines():
    return [Line("x", pick(0, 2), pick(None, "n")) for _ in range(pick(0, 1, 2))]


def charge(amount: Decimal) -> Paid | Declined:
    return pick(Paid("paid", amount), Declined("declined", "no"))


def find(text: str | None) -> Found | None:
    return pick(None, {"a": 1}, {"a": 0, "b": ""}, {"a": 2, "b": "b"})


def load(count: int) -> Customer:
    return Customer("ann", pick(*Tier), some_lines())


def count(lines: list[Line]) -> int | None:
    return pick(None, len(lines))


def note(flag: bool) -> None:
    pass


HANDLERS = {each.__name__: Handler(each.__name__, each) for each in (charge, find, load, count, note)}
CHILD = wfcore.parse(
    workflow(tag("input", name="count", type="integer"), task("stop", "enough"), id="child", strict=True)
).unwrap()
HOST = wfcore.Host(
    handlers={name: each.signature for name, each in HANDLERS.items()}, workflows={"child": CHILD}
)
_PARAMS = {
    "charge": ("amount", "number"),
    "find": ("text", "text"),
    "load": ("count", "integer"),
    "count": ("lines", "lines"),
    "note": ("flag", "test"),
}
_LINE = '<field name="sku"/><field name="count" type="integer"/><field name="note" default="{{ null }}"/>'
_HEAD = f"""
<input name="n" type="integer"/><input name="text" type="string" default="{{{{ null }}}}"/>
<input name="flag" type="boolean" default="false"/><input name="lines" type="list">{_LINE}</input>
<signal name="line" type="object">{_LINE}</signal>
""".replace('"sku"', '"sku" type="string"').replace('"note"', '"note" type="string"')

_VARIABLES = ("a", "b", "c")
# What a value of each sort may be written as. A word in angle brackets stands for another, which is often a wrong one.
_FORMS = {
    "integer": "n; 0; 2; <any>; <any>; <line>.count; <list> | length; <integer> + <integer>; -<integer>;"
    " <number> | int; <any> | default(1); <any> | default(1, true); <lines> | sum(attribute='count');"
    " <list> | first | default(0); <integer> if <test> else <integer>; <any> or 3",
    "number": "1.5; total; <any>.total; <integer>; <number> * <number>; <number> | round(1); <number> | abs;"
    " <any> | default(0.5); <integer> / 4; <list> | max | default(0)",
    "text": "text; 'x'; ''; <any>; <any>; reason; <any>.reason; <line>.sku; <line>.note; <any> ~ <any>;"
    " <text> | upper; <text> + <text>; <any> | default('d', true); <any> | default('d'); <list> | join(',');"
    " <text> if <test> else <text>; <text>[:1]; <any> | tojson; <any> or 'o'; <text> if <test>",
    "test": "flag; <any>; <any> is defined; <any> is defined; <any> is none; <any> is string; <any> is number;"
    " <any> is mapping; <any> is list; not <test>; <test> and <test>; <test> or <test>; <number> < <number>;"
    " <any> == <any>; kind == 'paid'; <any>.kind == 'paid'; tier != 'gold'; <any> | default(false);"
    " <text> in <list>; 'total' in <any>; <any> in ['x', null]; <any> != null; <any> | default(0) > 0",
    "line": "<any>; item; {'sku': <text>, 'count': <integer>, 'note': null}",
    "lines": "lines; <any>; <any>.lines; [<line>]; <lines> + <lines>; <lines> | selectattr('note') | list",
    "list": "<lines>; <any>; [<value>, <value>]; []; <lines> | map(attribute='note') | list; <list> | select | list;"
    " <list> | sort; <list> | select('string') | map('upper') | list; <list> | reject('none') | list; range(2)",
    "value": "<integer>; <number>; <text>; <test>; <line>; <list>; null; <any>; <any>; {'a': <value>}",
}
_TEXT_FORMS = (
    "{{ <value> }}",
    "{% if <test> %}{{ <text> | upper }}{% else %}{{ <value> }}{% endif %}",
    "{% for item in <list> if <test> %}{{ <text> }}{% endfor %}",
)
_HOLDERS = (
    "workflow",
    "try",
    "catch",
    "branch",
    "when",
    "otherwise",
    "on_timeout",
    "on_cancel",
    "subflow",
    "after",
)


def typed_workflow(seed, attempts=60):
    writer, rng = _Writer(random.Random(seed)), random.Random(seed)
    subflow = tag("subflow", set_var("begin", c="{{ 1 }}"), id="part")
    on_cancel = tag("on_cancel", task("compensate", "undo_all"))
    root = fromstring(workflow(_HEAD, set_var("first", c="{{ n }}"), subflow, on_cancel, strict=True))
    for _ in range(attempts):
        holders = [e for e in root.iter() if e.tag in _HOLDERS or e.get("type") in ("for_each", "while")]
        holder, new = rng.choice([root, root, *holders]), fromstring(writer.task())
        holder.insert(rng.choice([len(holder), rng.randint(0, len(holder))]), new)
        definition = wfcore.parse(tostring(root)).value_or(None)
        if definition is None or wfcore.check(definition, HOST).problems:
            holder.remove(new)
    return tostring(root, encoding="unicode")


class _Writer:
    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.names = [*_VARIABLES, *_VARIABLES, "text", "item"]

    def pick(self, *options):
        return self.rng.choice(options)

    def new_id(self, *outputs):
        self.count += 1
        self.names += [f"t{self.count}_{each}" for each in outputs]
        return f"t{self.count}"

    def fill(self, form, depth=2, name=None):
        """All parts tend to read one `name`, so that a test bears on what follows it."""
        name = name or self.pick(*self.names[:8], *self.names[-6:]) + self.pick(
            *[""] * 6, ".a", ".b", ".note"
        )
        for sort in ("any", *_FORMS):
            while f"<{sort}>" in form:
                form = form.replace(f"<{sort}>", self.part(sort, depth, name), 1)
        return form

    def part(self, sort, depth, name):
        if sort == "any":
            return name if self.rng.random() < 0.8 else self.pick(*self.names)
        forms = [each.strip() for each in _FORMS[sort].split(";")]
        leaves = [each for each in forms if "<" not in each.replace("<any>", "")]
        return f"({self.fill(self.pick(*(forms if depth else leaves)), max(depth - 1, 0), name)})"

    def expression(self, sort, name=None):
        return self.fill(f"<{sort}>", self.pick(0, 0, 1, 2), name)

    def template(self, sort, name=None):
        return f"{{{{ {self.expression(sort, name)} }}}}"

    def task(self):
        simple = (
            self.assignment,
            self.assignment,
            self.call,
            self.call,
            self.mail,
            self.child,
            self.waiting,
            self.ending,
        )
        return self.pick(*simple, self.choice, self.choice, self.block, self.block, self.jump)()

    def jump(self):
        return task(self.pick("break", "continue"), self.new_id(), when=self.expression("test"))

    def assignment(self, name=None):
        sort = self.pick("value", "value", "integer", "text", "number")
        return set_var(self.new_id(), **{self.pick(*_VARIABLES): self.template(sort, name)})

    def call(self, *, is_plain=False):
        handler = self.pick(*HANDLERS)
        name, sort = _PARAMS[handler]
        content, into = params(**{name: self.template(sort)}), self.pick(None, *_VARIABLES)
        if not is_plain and self.rng.random() < 0.4:
            test, inner = self.expression("test"), self.call(is_plain=True)
            content += self.pick(
                tag("undo", inner), tag("verify", inner, test=test), tag("expect", test=test)
            )
        id = self.new_id(*["result"] * (handler == "count" and not into))
        return task("call", id, content, handler=handler, into=into)

    def child(self):
        """Its result may be anything, which the checker takes on trust, so no later task reads it."""
        content = params(count=self.template("integer"))
        id = self.new_id("instance", "status")
        content += self.pick(
            "", tag("undo", self.call(is_plain=True)), tag("expect", test=self.expression("test"))
        )
        return task("start", id, content, workflow="child", wait=True, timeout=self.pick(None, 10))

    def mail(self):
        body = escape(self.fill(self.pick(*_TEXT_FORMS), 1))
        return task("email", self.new_id(), tag("to", "a@example.org"), tag("body", body))

    def waiting(self):
        on_timeout = self.pick("", tag("on_timeout", self.assignment()))
        every = self.pick(None, 2)
        on_timeout += self.pick("", tag("after", self.assignment(), for_=self.pick(0, 1), every=every))
        if self.rng.random() < 0.5:
            return wait(self.new_id("payload"), on_timeout, signal="line", timeout=self.pick(None, 10))
        field = tag("field", name="a", type="integer", required=self.pick(None, True))
        id = self.new_id("outcome", "data")
        exclude = self.pick(None, "user:2")
        return task(
            "human", id, tag("title", "Look"), field, on_timeout, role="lead", exclude=exclude, timeout=10
        )

    def ending(self):
        return self.pick(
            task("fail", self.new_id(), tag("message", "No"), when=self.expression("test")),
            task("run", self.new_id("result"), params(a=self.template("value")), subflow="part"),
            self.choice(task("return", self.new_id(), tag("value", escape(self.template("value"))))),
        )

    def choice(self, then=None):
        name = self.pick(*self.names)
        when = tag("when", then or self.assignment(name), test=self.expression("test", name))
        return task("choice", self.new_id(), when, self.pick("", tag("otherwise", self.assignment(name))))

    def block(self):
        kind, one, other = self.rng.randrange(4), self.call(), self.pick(self.call, self.assignment)()
        if kind == 0:
            noting = set_var(self.new_id(), **{self.pick(*_VARIABLES): "{{ error.code }}"})
            catches = tag("catch", noting, when="error.unknown") + tag("catch", other)
            retry = tag("retry", max=self.pick(0, 1), backoff=1)
            return task("try_catch", self.new_id("error"), tag("try", one), retry, catches)
        if kind == 1:
            return parallel(self.new_id(), one, other, join=self.pick("all", "first"))
        if kind == 2:
            options = {"collect": self.pick(None, self.expression("value")), "concurrency": self.pick(1, 2)}
            return for_each(self.new_id("results"), self.expression("list"), other, **options)
        id = self.new_id()
        counting = set_var(self.new_id(), **{f"{id}_n": f"{{{{ {id}_n + 1 }}}}"})
        loop = task("while", id, counting, other, test=f"{id}_n < 2", max=3)
        return task("sequence", self.new_id(), set_var(self.new_id(), **{f"{id}_n": "{{ 0 }}"}), loop)
