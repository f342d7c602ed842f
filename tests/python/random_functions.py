"""Seeded, well-typed functions in the subset that a workflow has."""
# ruff: noqa: E501 (the tables of forms read better unbroken)

import random
import re

# For each type: its variables, its other leaves, and expressions whose <type> holes are filled in turn.
VARIABLES = {
    "int": ["i", "j", "now"], "float": ["x"], "dec": ["total"], "str": ["s", "error"], "bool": ["ok"],
    "ints": ["ns"], "line": ["line"], "lines": ["lines"], "maybe": ["found"], "time": ["at"], "delta": ["gap"],
    "dict": ["counts"], "tier": ["tier"], "size": ["size"], "span": ["span"], "day": ["day"], "strs": ["words"],
}  # fmt: skip
LEAVES = {
    "int": ["i % 2", "1", "2", "-3", "LIMIT"], "float": ["0.1", "2.5", "-0.5", "RATE", "1e16"],
    "dec": ["FEE", "Decimal('0.10')", "Decimal(3)"], "str": ["''", "'a'", "' b '", "'{{ i }}'", "'x\\n\\'\"'", "NAMES[2]"],
    "bool": ["True", "False"], "ints": ["[]", "[3, 1, 2]"], "line": ["Line('k', 1, FEE)"], "lines": ["[]"],
    "maybe": ["None"], "time": ["NEW_YEAR"], "delta": ["GRACE", "timedelta(seconds=1.5)"], "dict": ["{}", "dict(PRICES)"],
    "tier": ["Tier.GOLD", "Tier.BASIC"], "size": ["Size.LARGE"], "span": ["Span(1, 2)"], "day": ["PAYDAY"],
    "strs": ["NAMES[:]"],
}  # fmt: skip
FORMS = {
    "int": """count(<int>); count(n=<int>); <int> + <int>; <int> - <int>; <int> * <int> % 11; <int> // <int>; -<int>;
        <int> % <int>; -(<int> % 3) ** 2; len(<ints>); len(<str>); sum(<ints>); abs(<int>); min(<int>, <int>);
        max(<ints>, default=<int>); <ints>[<int>]; <line>.quantity; round(<float> % 100); int(<dec> % 1000); <int> or <int>;
        <int> and <int>; <bool> + <int>; <dict>.get(<str>, <int>); (counts | PRICES)[<str>[:0] + 'a']; <size>.value; <span>.high; <span>[0];
        sum(<bool:n> for n in <ints>); sum(<int:n> for n in range(<int> % 4) if <bool:n>); <delta>.days; <str>.count('a');
        next((n + <pure> for n in <ints> if n > 1), 0); math.floor(<float> % 50); <delta> // GRACE; twice(<int>);
        (found.quantity if found is not None else <int>); (found and found.quantity or 0); bump(); round(<int>, -1)""",
    "float": """weigh(<float>); weigh(<float>, exact=<bool>); <float> + <float>; <float> % 9 * <float>; <int> / <int>;
        <float> / 3 * 3; <float> - <int>; round(<float>, <int> % 3); float(<dec>); max(<float>, <float>); <float> // 0.1;
        sum([<float>, 0.1, <float>], 0.0); -<float>; <delta>.total_seconds(); <delta> / GRACE; abs(<float>) ** 0.5""",
    "dec": """price(<dec>); <dec> + <dec>; <dec> * <int>; <dec> / 3 * 3; <dec> - <dec>; <dec> / <dec>; <line>.price; -<dec>;
        round(<dec>, 2); <dec>.quantize(FEE, rounding=ROUND_HALF_UP); <dec> // 2; <dec> % 2; Decimal(<int>); min(<dec>, <dec>);
        sum((each.price * each.quantity for each in <lines>), Decimal(0)); Decimal(str(<float>)); abs(<dec>)""",
    "str": """name(<str>); (<str> + <str>)[:9]; f"{i}"; f"a{s}-{ok} {x:.2f}|{total:>8,}"; f" {tier}/{size} {s!r}"; str(<int>);
        f"{count(i)}{name(s)}"; f"{ns}{counts}{day}"; str(<float>); str(<dec>); <str>.upper(); <str>.strip(); <str>.title();
        <str>.replace('a', 'bb'); ','.join(<strs>)[-9:]; <line>.sku; <str> or <str>; min(<strs>, default=''); <size>.name;
        max(<str>, <str>); <str>[::-1]; <tier>.value; str(<size>); <str>[:2] * (<int> % 3); <day>.isoformat(); <strs>[0];
        '-'.join(str(n) for n in <ints>); format(<int>, '03d')""",
    "bool": """check(<bool>); <int> < <int>; <float> == <float>; <dec> >= <int>; <str> < <str>; <str> == <str>; not <any>;
        <bool> and <bool>; <bool> or <bool>; <bool> and <bool> or <bool>; <int> in <ints>; <str> not in <strs>; <str> in <str>;
        <str> in <dict>; <maybe> is None; <time> < <time>; <time> == <time>; <delta> > <delta>; <day> <= <day>; bool(<any>);
        <tier> == Tier.GOLD; <tier> == <str>; <size> is not Size.SMALL; any(<bool:n> for n in <ints>); <ints> == <ints>;
        all(<bool:n> for n in <ints> if <bool:n>); any([<bool:n> for n in <ints>]); 0 < <int> <= <pure>; <float> < <dec>;
        <str>.startswith(('a', 'b')); <int> in {1, j}; <span> < <span>; <ints> < <ints>; <int> in range(3); <bool> == <bool>;
        found is not None and check(found.quantity > 1)""",
    "ints": """numbers(<ints>); [<int>, <int>]; (<ints> + <ints>)[:5]; [<int:n> for n in <ints>]; sorted(<ints>); <ints>[1:];
        [<int:n> for n in <ints> if <bool:n>]; sorted(<ints>, key=lambda n: n % 2, reverse=<bool>); list(reversed(<ints>));
        [n * m for n in <ints>[:2] for m in <ints>[:2] if <bool:n>]; [*<ints>[:3], <int>]; list(<dict>.values());
        [k + n for k, n in enumerate(<ints>)]; [k - n for k, n in zip(<ints>, <ints>)]; [i for i in range(i % 3)];
        [<int:n> for n in flow.each(<ints>, pause_after=1)]; list(<span>); sorted(<ints>, key=count)""",
    "strs": """<str>.split(','); sorted(<strs>); [<str>, <str>]; list(<dict>); [each.sku for each in <lines>]; <line>.tags[:];
        sorted(<strs>, key=len); [k * (n % 2) for k, n in <dict>.items()]""",
    "line": """load(<line>); Line(<str>, <int>, <dec>); Line(price=<dec>, quantity=<int>, sku=<str>, size=<size>); <lines>[0];
        <maybe> or <line>; replace(<line>, quantity=<int>); max(<lines>, key=lambda each: each.price, default=line)""",
    "lines": """[<line>, <line>]; [load(each) for each in <lines>]; [each for each in <lines> if each.quantity];
        sorted(<lines>, key=lambda each: (each.sku, -each.quantity))""",
    "maybe": "find(<str>, <tier>); <line>; next((each for each in <lines> if each.quantity > 1), None)",
    "time": "stamp(<time>, <delta>); <time> + <delta>; <time> - <delta>; max(<time>, <time>); sorted([<time>, <time>])[0]",
    "delta": "<time> - <time>; <delta> + <delta>; <delta> * (<int> % 3); -<delta>; timedelta(days=<int> % 9); <day> - <day>",
    "dict": """{'a': <int>, <str>: <int>}; {**<dict>, 'b': <int>}; <dict> | <dict>; {str(n): <int:n> for n in <ints>};
        note(<lines>, <dict>, <span>, <day>)""",
    "day": "<day> + <delta>; <day> - <delta>",
    "span": "Span(<int>, <int>); Span(high=<int>, low=<int>)",
    "size": "<line>.size",
}  # fmt: skip
FORMS = {kind: [each.strip() for each in text.split(";")] for kind, text in FORMS.items()}
_HOLE = re.compile(r"<(\w+)(?::(\w))?>")
_STEPS = (
    "count",
    "weigh",
    "price",
    "name",
    "check",
    "numbers",
    "load",
    "find",
    "stamp",
    "note",
    "twice",
    "bump",
)

HEAD = """\
def sample(i: int, x: float, line: Line, found: Line | None, tier: Tier, at: datetime, lines: list[Line]) -> {result}:
    j, now, total, s, error, ok = 2, i % 2, FEE, 'a,b', '', False
    ns, words, counts, gap, size, span, day = [1, 2], ['b'], {{'a': 1}}, GRACE, Size.SMALL, Span(0, 1), PAYDAY
    log = []
    tally = {{}}

    def bump(by: int = 1) -> int:
        if j > 3:
            return j - by
        return count(j + by)

"""
RESULT = "tuple[int, float, Decimal, str, bool, list[int], Line, datetime, timedelta, dict[str, int], list[int], dict[str, int]]"
SUBFLOW = """\
def twice(n: int) -> int:
    for _ in range(2):
        n = count(n) + n % 3
        if n < 0:
            raise flow.Fail(f"{n} is too small", code="small")
    return n
"""


class Writer:
    """`#catching` marks the lines that only the plain run has, by which it knows whether an error will be caught."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.lines = []
        self.loops = 0

    def expression(self, kind, depth, local=None):
        dice = self.dice
        if kind == "pure":
            return dice.choice(["i", "j", "4"])
        kind = (
            dice.choice(["int", "float", "dec", "str", "ints", "maybe", "delta", "dict"])
            if kind == "any"
            else kind
        )
        if local and dice.random() < 0.6:
            return dice.choice(
                {"int": ["n", "count(n)", "6 // n"], "bool": ["n > 1", "check(n > 0)", "6 // n > 2"]}[kind]
            )
        if depth <= 0 or kind not in FORMS or dice.random() < 0.2:
            return dice.choice(VARIABLES[kind] * 2 + LEAVES[kind])
        form = f"<{kind}> if <bool> else <{kind}>" if dice.random() < 0.06 else dice.choice(FORMS[kind])
        return _HOLE.sub(lambda hole: f"({self.expression(hole[1], depth - 1, hole[2])})", form)

    def fill(self, text):
        return _HOLE.sub(lambda hole: self.expression(hole[1], self.dice.choice([1, 2, 2, 3])), text)

    def write(self, indent, text):
        self.lines.append("    " * indent + self.fill(text))

    def block(self, indent, depth, *, in_loop=False, error=None):
        for _ in range(self.dice.randint(1, 3)):
            self.statement(indent, depth, in_loop, error)

    def statement(self, indent, depth, in_loop, error):
        dice, inner = self.dice, {"in_loop": in_loop, "error": error}
        choice = dice.random() * (1 if depth > 0 else 0.6)
        if choice < 0.36:
            kind = dice.choice([*VARIABLES, "int", "str", "bool", "dec", "ints"])
            self.write(indent, f"{dice.choice(VARIABLES[kind])} = <{kind}>")
        elif choice < 0.52:
            simple = """count(<int>); note(<lines>, <dict>, <span>, <day>); i += (<int>) % 5; total -= <dec>; i, j = j, <int>;
                log.append(<int>); log += (<ints>)[:2]; tally[<str>] = <int>; tally['n'] = tally.get('n', 0) + 1; (i, j) = <span>;
                i, _ = (<ints>)[:2]; i = j = <int>; ok and count(<int>); log.extend(n for n in (<ints>)[:1])"""
            handled = [f"s = {error}.code + {error}.message", f"name(f'{{{error}}}')"] * 4 if error else []
            self.write(indent, dice.choice([*simple.split(";"), *handled]).strip())
        elif choice < 0.6:
            jumps = ["break", "continue"] * 2 * in_loop + ["raise", f"raise {error}"] * bool(error)
            ends = [
                "raise flow.Fail(<str>, code='own')",
                "raise flow.Fail('no')",
                "raise flow.Fail(f'{i}', s)",
                self.returning(),
            ]
            self.write(indent, "if <bool>:")
            self.write(indent + 1, dice.choice(jumps + ends))
        elif choice < 0.7:
            for head in [
                "if <any>:",
                *["elif <bool>:"] * dice.randint(0, 2),
                *["else:"] * dice.randint(0, 1),
            ]:
                self.write(indent, head)
                self.block(indent + 1, depth - 1, **inner)
        elif choice < 0.82:
            self.loop(indent, depth, error)
        elif choice < 0.95:
            self.attempt(indent, depth, inner)
        else:
            when = dice.choice(["", ", when=lambda e: e.code == 'busy'"])
            self.write(indent, f"with flow.retry(max={dice.randint(1, 2)}, backoff=1{when}):")
            self.block(indent + 1, depth - 1, **inner)

    def loop(self, indent, depth, error):
        self.loops += 1
        own, choice = f"k{self.loops}", self.dice.random()
        if choice < 0.3:
            self.write(indent, f"{own} = 0")
            self.write(indent, f"while {own} < 3 and (<bool>):")
            self.write(indent + 1, f"{own} += 1")
        elif choice < 0.4:
            self.write(indent, f"for {own} in flow.each(<ints>, pause_after=1):")
            self.write(indent + 1, f"{own}_seen = count({own}) + (<int>)")
            self.write(indent + 1, f"if {own}_seen > 4:")
            self.write(indent + 2, self.dice.choice(["break", "continue"]))
            self.write(indent + 1, f"count({own}_seen)")
            return
        else:
            heads = [
                "j in <ints>",
                "line in <lines>",
                "i, s in enumerate(<strs>)",
                "s, j in (<dict>).items()",
                "_ in range(2)",
            ]
            self.write(indent, f"for {self.dice.choice(heads)}:")
        self.block(indent + 1, depth - 1, in_loop=True, error=error)

    def attempt(self, indent, depth, inner):
        kinds = self.dice.choice(
            [["Failed"], ["Failed"], ["Unknown", "Failed"], ["Failed, flow.Unknown"], ["Unknown"]]
        )
        self.write(indent, "try:")
        self.write(indent + 1, f"with catching({', '.join(f'flow.{each}' for each in kinds)}): #catching")
        self.block(indent + 2, depth - 1, **inner)
        for each in kinds:
            self.write(indent, f"except (flow.{each}) as e{indent}:")
            self.block(indent + 1, depth - 1, in_loop=inner["in_loop"], error=f"e{indent}")

    def returning(self):
        return "return <int>, x, total, s, ok, ns, line, at, gap, counts, log, tally"


def function_for(seed):
    """Its source, for the plain run."""
    writer = Writer(seed)
    for _ in range(writer.dice.randint(2, 5)):
        writer.statement(1, 2, False, None)
    writer.write(1, writer.returning())
    return HEAD.format(result=RESULT) + "\n".join(writer.lines) + "\n"


def without_marks(source):
    return re.sub(r".*#catching\n", "", source)
