"""Random nested workflows that use every task type and feature. A seed reproduces one.

A host needs the handlers in `HANDLERS`, which take any parameters, the setting `TARGET_URL`, and the workflows
`CHILD` and `AWAITED`. Every loop is finite. A workflow ends once its actions succeed with `GOOD_OUTPUTS`, its children
end, its `signals` are sent, its human tasks are completed with `COMPLETION`, and its tasks in error are confirmed.
"""

from dataclasses import dataclass, field, replace

from support.xml_tasks import for_each, parallel, params, set_var, tag, task, try_catch, wait, workflow

HANDLERS = ("act", "check", "attach")
CHILD = workflow(set_var("born", done="{{ true }}"), id="child")
AWAITED = ("failing_child", "reviewed_child")
"""They take a `value`, and one of the `MANNERS` as `manner`."""
MANNERS = ("stops", "fails", "works", "sleeps", "listens")
SECRET = "s3cret value/+"
GOOD_OUTPUTS = {"ok": True, "found": True}
"""`<expect>` tests `ok`, and `<verify>` tests `found`."""
CORRECTION = {"fixed": True}
"""Mends the expressions and `fail` tasks that are made to go wrong."""
COMPLETION = ("approve", {"amount": 3})
REQUESTER = "user:requester"
"""Whom human tasks exclude, if anyone."""
KEYS = ("7", SECRET)
QUEUE_KEYS = ("{{ 7 }}", "{{ token }}", "t{{ total }}")

_SIGNALS = ("paid", "shipped")
_NEEDS_CORRECTION = "[1][0 if fixed else now | length]"  # The checker cannot tell that it fails.
_SHARED = {name: f"{{{{ {name} }}}}" for name in ("ok", "found", "fixed", "total", "token")}


@dataclass(frozen=True)
class ActionFacts:
    """What the author said about an action, to judge the interpreter by."""

    role: str
    """`step`, `verify`, `undo` or `on_close`."""
    idempotent: bool
    check: str | None
    """The id of its `<verify>` action."""
    may_recur: bool
    """One label can succeed several times: it lies in a loop, a restart or a subflow, or it is a check."""
    may_retry: bool
    """A `<retry>` or the timer has `unknown="repeat"`, so it may be repeated though no answer came."""
    expects: bool = False


@dataclass(frozen=True)
class RandomWorkflow:
    xml: str
    context: dict
    timer: bool
    """It has a `<timer>` without `cron`, and can also be started as a run of that."""
    actions: dict[str, ActionFacts]
    signals: tuple[str, ...]


@dataclass(frozen=True)
class _Place:
    depth: int
    recurs: bool = False
    retried: bool = False
    handling: bool = False
    loops: int = 0
    may_jump: bool = False


def random_workflow(rng, *, id="random", depth=3, timers=True, children=False):
    """With `children`, many of its actions are starts that wait."""
    return _Writer(rng, children).workflow(id, depth, timers)


@dataclass
class _Writer:
    rng: object
    children: bool
    count: int = 0
    idempotent: bool = False
    actions: dict = field(default_factory=dict)
    subflows: list = field(default_factory=list)

    def workflow(self, id, depth, timers):
        self.idempotent = self.chance(0.1)
        timer, retries, unknown = (
            timers and self.chance(0.25),
            self.pick(None, 0, 2),
            self.pick(None, "repeat"),
        )
        place = _Place(depth, retried=timer and bool(unknown))
        head = [tag("input", name=name, type="boolean", default="false") for name in ("ok", "found", "fixed")]
        head.append(tag("input", name="total", type="decimal", default="0.50"))
        head.append(tag("input", name="token", default=SECRET, sensitive=True))
        head.append(self.maybe(0.5, tag("review", owner="ops", deputy="lead", target_id="{{ token }}")))
        if timer:
            head.append(
                tag(
                    "timer",
                    retries=retries,
                    unknown=unknown,
                    retry_after=self.pick(0, 20),
                    timeout=self.pick(None, 25, 90),
                )
            )
        body = self.body(place, most=4)
        if self.chance(0.5):
            head.append(tag("on_cancel", self.handler(replace(place, depth=1))))
        on_error = self.pick(None, None, None, "fail")
        xml = workflow(*head, body, *self.subflows, id=id, on_error=on_error, idempotent=self.idempotent)
        signals = (*_SIGNALS, *(f"{name}:{index}" for name in _SIGNALS for index in range(3)))
        return RandomWorkflow(xml, {"ok": True, "fixed": self.chance(0.5)}, timer, self.actions, signals)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return self.rng.choice(options)

    def maybe(self, probability, text):
        return text if self.chance(probability) else ""

    def new_id(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def shaky(self, expression):
        return f"({expression}) if {_NEEDS_CORRECTION} else null" if self.chance(0.08) else expression

    def value(self):
        return (
            "{{ "
            + self.shaky(self.pick("total", "now", "now", "now", "token", "[1, {'a': false}]", "fixed"))
            + " }}"
        )

    def body(self, place, most=2):
        inner = replace(place, depth=place.depth - 1)
        return "".join(self.task(inner) for _ in range(self.rng.randint(1, most)))

    def handler(self, place):
        compensate = self.maybe(0.7, task("compensate", self.new_id("compensate")))
        if compensate and self.chance(0.3):
            catch = self.pick(None, None, "")
            compensate = try_catch(self.new_id("guard"), compensate, max=1, backoff=10, catch=catch)
        return compensate + self.body(replace(place, handling=True))

    def task(self, place):
        weights = {self.action: 10, self.assignment: 1, self.waiting: 2.5, self.ending: 1, self.restart: 1}
        if place.depth >= 0:
            weights |= {self.guarded: 6, self.branches: 5, self.items: 4, self.loop: 1.5, self.choice: 1}
            weights |= {self.subflow: 1.5, self.sequence: 0.5}
        weights |= {self.jump: 2} if place.may_jump else {}
        weights |= {self.child_and_its_result: 6} if self.children else {}
        written = self.rng.choices(list(weights), list(weights.values()))[0](place)
        if place.depth >= 0 and written.endswith("</task>") and self.chance(0.08):
            return written.removesuffix("</task>") + self.reminder(place) + "</task>"
        return written

    def reminder(self, place):
        body = self.body(replace(place, recurs=True, retried=False, handling=False))
        every = self.pick(None, 10, "1m")
        return tag("after", body, for_=self.pick(0, 5, 20), every=every, max=every and self.pick(1, 3))

    def jump(self, place):
        kind = self.pick("break", "continue")
        return task(kind, self.new_id(kind), when=self.pick(None, "fixed", self.shaky("total > 2")))

    def action(self, place, role="step", undoable=True):
        if self.children and role != "verify" and self.chance(0.4):
            return self.child(self.new_id("child"), place, role, undoable)
        kind = self.pick("call", "call", "call", "webhook", "webhook", "email", "start")
        id, method = self.new_id(kind), self.pick("POST", "POST", "GET")
        content = {
            "call": params(value=self.value()),
            "webhook": tag("url", "/x/{{ token }}", base="TARGET_URL") + tag("method", method),
            "email": tag("to", "ann@example.org")
            + tag("subject", self.value())
            + self.maybe(0.3, tag("attachment", name="a.txt", handler="attach")),
            "start": params(value=self.value()),
        }[kind]
        check, expects = None, self.chance(0.15)
        if role != "verify" and self.chance(0.25):
            content += tag(
                "verify", self.action(replace(place, recurs=True), "verify"), test=self.shaky("found")
            )
            check = next(reversed(self.actions))
        if role == "step" and undoable and self.chance(0.35):
            content += tag("undo", self.action(replace(place, retried=True), "undo"))
        written = self.pick(None, None, None, True, False)
        harmless = kind == "start" or (kind == "webhook" and method == "GET") or self.idempotent
        idempotent = harmless if written is None else written
        self.actions[id] = ActionFacts(role, idempotent, check, place.recurs, place.retried, expects)
        own = {"call": {"handler": "act"}, "start": {"workflow": "child"}}.get(kind, {})
        content += tag("expect", test="ok") if expects else ""
        if self.count % 5 == 0:
            own |= {"queue": "narrow", "queue_key": QUEUE_KEYS[self.count // 5 % len(QUEUE_KEYS)]}
        return task(
            kind,
            id,
            content,
            idempotent=written,
            timeout=self.pick(None, None, 30),
            sensitive=self.pick(*[None] * 9, True),
            **own,
        )

    def child(self, id, place, role="step", undoable=True, into=None):
        content = params(value=self.value(), manner=self.pick(*MANNERS, "works", "sleeps"))
        content += self.maybe(0.15, tag("ref", self.pick("shared", id)))
        expects = not (place.recurs or role == "undo") and self.chance(0.15)
        content += tag("expect", test="fixed") if expects else ""
        if role == "step" and undoable and self.chance(0.35):
            content += tag("undo", self.action(replace(place, retried=True), "undo"))
        # Whatever it says of itself, its key makes every repeat safe.
        self.actions[id] = ActionFacts(role, True, None, True, place.retried, expects)
        options = {"timeout": self.pick(None, None, 5, 30), "idempotent": self.pick(*[None] * 5, False)}
        return task("start", id, content, workflow=self.pick(*AWAITED), wait=True, into=into, **options)

    def child_and_its_result(self, place):
        id, user = self.new_id("child"), self.new_id("call")
        into = self.pick(None, f"{id}_gave")
        heard = params(heard=f"{{{{ ['{id}', {into or f'{id}_result'} | default(null)] }}}}")
        self.actions[user] = ActionFacts("step", True, None, place.recurs, place.retried)
        return self.child(id, place, into=into) + task("call", user, heard, handler="act", idempotent=True)

    def assignment(self, place):
        return set_var(self.new_id("set"), total="{{ total + 1 }}", copy=self.value())

    def waiting(self, place):
        id, kind = self.new_id("wait"), self.pick("for", "until", "signal", "signal", "human", "human")
        content, options = "", {}
        if self.chance(0.35):
            content, options = params(value=self.value()), {"on_close": "check"}
            self.actions[id] = ActionFacts("on_close", True, None, place.recurs, True)
        zoned = {"zone": "{{ 'Europe/Berlin' }}"} if self.count % 2 else {}
        if kind == "for":
            return wait(id, content, for_=self.pick(0, "P0Y0MT10S", "1m"), **zoned, **options)
        if kind == "until":
            soon = "now | plus('P1Y', 'Asia/Tokyo') | minus('P12M')" if zoned else "now"
            return wait(id, content, until=self.shaky(f"{soon} | plus('20s')"), **options)
        if self.chance(0.5):
            ends = ("2000-01-01", "{{ now | plus(20) }}", "PT1M") if zoned else (0, 20, 60)
            options |= {"timeout": self.pick(*ends), **zoned}
            content += tag("on_timeout", self.body(place)) if place.depth >= 0 and self.chance(0.5) else ""
        if kind == "human":
            form = tag("title", self.value()) + tag("field", name="amount", type="integer", required=True)
            options["exclude"] = self.pick(None, REQUESTER, f"{{{{ {self.shaky(repr([REQUESTER]))} }}}}")
            options["assignee"] = self.pick(None, None, "user:{{ 1 + 1 }}")
            role = self.pick("lead", "{{ 'lead' }}")
            return task("human", id, form, content, role=role, outcomes="approve,reject", **options)
        if self.count % 4:
            options["key"] = ("{{ 7 }}", "{{ token }}")[self.count // 4 % 2]
        per_item = self.maybe(0.5 if place.loops else 0, ":{{ item }}")
        return wait(id, content, signal=self.pick(*_SIGNALS) + per_item, **options)

    def ending(self, place):
        kind = self.pick("return", "stop", "fail", "fail", "compensate" if place.handling else "fail")
        if kind == "fail":
            return task(
                kind, self.new_id(kind), tag("message", "{{ token }}"), when=self.pick(None, "not fixed")
            )
        return task(kind, self.new_id(kind), tag("value", self.value()) if kind == "return" else "")

    def restart(self, place):
        inner = replace(place, recurs=True)
        steps = [self.action(inner, undoable=False) for _ in range(2)]
        steps.insert(self.rng.randrange(3), self.maybe(0.5, self.assignment(inner)))
        return task("sequence", self.new_id("restart"), *steps, restart=True)

    def sequence(self, place):
        return task("sequence", self.new_id("sequence"), self.body(place))

    def guarded(self, place):
        retry = {}
        if self.chance(0.6):
            retry = {
                "max": self.pick(1, 2),
                "backoff": self.pick("0", "10", "5,30"),
                "jitter": self.pick(None, 0.5),
            }
            retry |= {"factor": 2, "cap": 40, "when": self.pick(None, "not error.unknown")}
            retry["unknown"] = self.pick(None, None, "repeat")
        repeats = bool(retry and retry["unknown"] and not retry["when"])
        tried = self.body(replace(place, retried=place.retried or repeats))
        catch = self.handler(place) if self.chance(0.7) else None
        when = self.pick(None, None, "error.code != 'timeout'")
        guard = try_catch(self.new_id("guard"), tried, catch=catch, catch_when=when, **retry)
        if catch is not None and when and self.chance(0.5):
            noting = set_var(self.new_id("set"), copy="{{ error.message }}")
            return guard.removesuffix("</task>") + tag("catch", noting, self.handler(place)) + "</task>"
        return guard

    def branches(self, place):
        bodies = [self.body(place) for _ in range(self.rng.randint(1, 3))]
        return parallel(self.new_id("parallel"), *bodies, join=self.pick("all", "first"))

    def items(self, place):
        return for_each(
            self.new_id("each"),
            self.shaky(str(list(range(self.pick(0, 1, 2, 3, 3))))),
            self.body(replace(place, loops=place.loops + 1, may_jump=True)),
            concurrency=self.pick(None, 2, 3),
            pause_after=self.pick(None, 1, 2),
            collect=self.pick(None, self.shaky("[item, total]")),
        )

    def loop(self, place):
        id = self.new_id("loop")
        count = set_var(self.new_id("count"), **{f"{id}_n": f"{{{{ {id}_n + 1 }}}}"})
        body = self.body(replace(place, recurs=True, may_jump=True))
        loop = task("while", id, count, body, test=self.shaky(f"{id}_n < 2"), max=self.pick(None, None, 1))
        return set_var(self.new_id("zero"), **{f"{id}_n": "{{ 0 }}"}) + loop

    def choice(self, place):
        whens = [tag("when", self.body(place), test=self.shaky(test)) for test in ("total > 2", "fixed")]
        return task("choice", self.new_id("choice"), *whens, tag("otherwise", self.body(place)))

    def subflow(self, place):
        id = self.new_id("subflow")
        self.subflows.append(
            tag(
                "subflow",
                self.body(replace(place, recurs=True, handling=False, loops=0, may_jump=False)),
                id=id,
            )
        )
        calls = [
            task("run", self.new_id("run"), params(**_SHARED), subflow=id) for _ in range(self.pick(1, 2))
        ]
        return parallel(self.new_id("parallel"), *calls) if self.chance(0.3) else "".join(calls)
