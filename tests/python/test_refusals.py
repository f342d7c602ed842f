"""What does not mean in a workflow what it means in Python is refused, with its line and what to do."""

import functools

import pytest

from python.sources import HEAD, module, refusal
from wfcore_adapters import ConfigurationError, InvalidInput, flow
from wfcore_adapters.testing import SimulatedEngine

REFUSED = [
    ("x = datetime.now()", 1, "use flow.now()"),
    ("time.sleep(1)", 1, "use flow.sleep()"),
    ("asyncio.sleep(1)", 1, "use flow.sleep()"),
    ("asyncio.gather()", 1, "flow.parallel()"),
    ("work()\nx = random.random()", 2, "move this into a step"),
    ("print(n)", 1, "move this into a step"),
    ("helper(n)", 1, "move this into a step"),
    ("x = os.environ['KEY']", 1, "a secret"),
    ("x = os.environ.get('KEY')", 1, "a secret"),
    ("x = config.key", 1, "a secret"),
    ("x = settings.key", 1, "read it in a step"),
    ("x = missing", 1, "`missing` is not defined"),
    ("missing()", 1, "`missing` is not defined"),
    ("other()", 1, "flow.child(other(…))"),
    ("fetch()", 1, "must be awaited"),
    ("work(m=1)", 1, "unexpected keyword argument 'm'"),
    ("work(*ns)", 1, "cannot unpack"),
    ("work('one')", 1, "does not fit the handler 'work'"),
    ("untyped(size)", 1, "needs an annotation"),
    ("return size", 1, "the workflow's result needs an annotation"),
    ("x = untyped().sku", 1, "annotate the step"),
    ("x = line.sku", 1, "test it with `is None` first"),
    ("x = line and line.skus", 1, "did you mean 'sku'"),
    ("x = line and line.gross", 1, "no stored field of Line, but code"),
    ("x = paid.wait(timeout='1d').price", 1, "test it with `is None` first"),
    ("paid.wait(timeuot='1d')", 1, "did you mean 'timeout'"),
    ("flow.sleep('soon')", 1, "is not a duration"),
    ("with flow.retry(max=n):\n    work()", 1, "must be a literal"),
    ("if n:\n    x = 1\nwork(x)", 3, "assign it on every path"),
    ("if size:\n    work()", 1, "whether a Size counts as true"),
    ("x = size == 1", 1, "cannot compare Size with int"),
    ("x = line == line", 1, "compare their fields"),
    ("x = (1, 2) == ns", 1, "cannot compare tuple with list"),
    ("x = n is LIMIT", 1, "use =="),
    ("x = f'{flow.now()}'", 1, "flow.strftime"),
    ("x = Decimal(n) * 1.5", 1, "Decimal and a float"),
    ("x = '%d' % n", 1, "use an f-string"),
    ("x = {n: 1}", 1, "the keys of a dict are text"),
    ("x = {each for each in ns}", 1, "no order that lasts"),
    ("x = range(n)", 1, "put list() around it"),
    ("for x in (work(each) for each in ns):\n    work(x)", 1, "write a list comprehension"),
    ("x = isinstance(line, Line)", 1, "compare a field"),
    ("x = Checked(1)", 1, "__post_init__"),
    ("x = Numbered()", 1, "no default that is fixed"),
    ("x = n + (n := 2)", 1, ":= only at the start"),
    ("x = []\nwhile n:\n    x = [x]", 0, "nests deeper with each round"),
    ("try:\n    work()\nexcept ValueError:\n    pass", 3, "arrives as flow.Failed"),
    ("try:\n    work()\nexcept:\n    pass", 3, "arrives as flow.Failed"),
    ("try:\n    work()\nfinally:\n    work()", 4, "flow.on_cancel"),
    ("with open('f') as f:\n    pass", 1, "flow.on_cancel"),
    ("raise ValueError('no')", 1, "raises only flow.Fail"),
    ("raise", 1, "can be raised again"),
    ("assert n", 1, "flow.require"),
    ("for x in ns:\n    pass\nelse:\n    work()", 4, "no `else` on a loop"),
    ("flow.compensate()", 1, "compensate belongs inside"),
    ("flow.retry(max=1)", 1, "belongs in a `with`"),
    ("def again():\n    again()\nagain()", 2, "leads back to itself"),
    ("def add():\n    nonlocal n\n    n = 2\nadd()", 2, "assigns only its own variables"),
    ("flow.action(work(), undo=lambda _: work(work()))", 1, "no step"),
    ("x = list(map(str, ns))", 1, "write a comprehension"),
    ("x = '{}'.format(n)", 1, "use an f-string"),
    ("x = f'{flow.now():%Y}'", 1, "use flow.strftime"),
    ("x = list(Size)", 1, "make list(Size) a constant"),
    ("x = b'1'", 1, "cannot be stored"),
    ("flow.sleep_until(flow.now().date())", 1, "zone="),
    ("flow.require(None)", 1, "needs its `condition`"),
    ("x = ''.join(sep=ns)", 1, "cannot call the method `join`"),
    ("try:\n    work()\nexcept [1]:\n    pass", 3, "arrives as flow.Failed"),
    # Generators, which Python runs late
    ("x = sum((work(each) for each in ns), work())", 1, "assign its result to a variable first"),
    ("x = max((work(each) for each in ns), key=work)", 1, "write a list comprehension"),
    ("a = []\na.extend(x for x in ns if x not in a)", 2, "would see `a` change"),
    # Changes through an alias
    ("a = untyped()\nb = a\na += [1]", 3, "write `a = a + [1]`"),
    ("a, b = ns, []\na.append(1)", 2, "shared at line"),
    ("a = [] if n else ns\na.append(1)", 2, "shared at line"),
    (
        "a, b = [], []\nfor x in ns:\n    a.append(x)\n    b.append(a)\n    if x:\n        a = []",
        3,
        "shared at line",
    ),
    ("a = []\nb = a\na.append(1)", 3, "shared at line"),
    ("a = []\nb = a\nb += [1]", 3, "shared at line"),
    ("rows = []\nrow = {}\nfor x in ns:\n    row['a'] = x\n    rows.append(row)", 4, "shared at line"),
    ("a = [[1]]\na[0].append(2)", 2, "only under a name of its own"),
    ("a = [[1]]\nfor b in a:\n    b.append(2)", 3, "shared at line"),
    ("for x in ns:\n    ns.append(x)", 2, "shared at line"),
    ("def add(a):\n    a.append(1)\nadd(ns)", 2, "its caller's too"),
    ("def add():\n    ns.append(1)\nadd()", 2, "only under a name of its own"),
    ("ns.sort()", 1, "assign a new value"),
    ("ns[0] = 1", 1, "not into a list"),
    ("line.sku = 'a'", 1, "dataclasses.replace"),
    # The items of flow.each
    ("total = 0\nfor x in flow.each(ns):\n    total += work(x)", 3, "cannot assign the outer `total`"),
    ("for x in flow.each(ns):\n    y = work(x)\nwork(y)", 3, "belongs to the items"),
    ("for x in flow.each(ns):\n    work(x)\nwork(x)", 3, "belongs to the items"),
    ("out = []\nfor x in flow.each(ns):\n    out.append(work(x))", 3, "cannot assign the outer `out`"),
]
ALLOWED = [
    "rows = []\nfor x in ns:\n    row = {}\n    row['a'] = x\n    rows.append(row)",
    "a = []\na.append(1)\nuntyped(a)\na.append(len(a))\nb = a",
    "for x in ns:\n    work(x)\nfor x in flow.each(ns):\n    y = work(x)\nfor x in flow.each(ns):\n    y = work(x)",
    "if line is not None and work(len(line.sku)) > 1:\n    untyped(line.price)\nelse:\n    work()",
    "total = sum(each.price for each in [Line('a', Decimal(1))]).quantize(Decimal('0.01'))",
]


@pytest.mark.parametrize(("body", "line", "advice"), REFUSED)
def test_it_is_refused_at_its_line(body, line, advice):
    found = refusal(body)
    assert found is not None
    assert found[0] == line
    assert advice in found[1]


@pytest.mark.parametrize("body", ALLOWED)
def test_what_only_looks_like_those_is_allowed(body):
    assert refusal(body) is None


def test_two_functions_cannot_be_one_step():
    first, second = (module(HEAD + f"@flow.workflow\ndef {name}(): work()")[name] for name in ("a", "b"))
    with pytest.raises(ConfigurationError, match="two functions are both the step `work`"):
        SimulatedEngine([first, second])


def test_a_function_needs_its_source_its_annotations_and_no_other_decorator():
    exec("@flow.workflow\ndef hidden(): pass", names := {"flow": flow})

    @flow.workflow
    def bare(n):
        pass

    @flow.workflow
    @functools.wraps(bare.source.function)
    def wrapped():
        pass

    for workflow, cause in (
        (names["hidden"], "source cannot be read"),
        (bare, "needs an annotation"),
        (wrapped, "decorator"),
    ):
        with pytest.raises(ConfigurationError, match=cause):
            SimulatedEngine(workflow)


def test_slips_around_a_workflow_are_named():
    @flow.workflow
    def empty() -> None:
        """Nothing."""

    with pytest.raises(ConfigurationError, match=r"decorate it with @flow\.workflow"):
        SimulatedEngine([refusal])
    with pytest.raises(ConfigurationError, match="no option 'timeuot'"):
        flow.step(timeuot="1m")
    with pytest.raises(InvalidInput, match="by calling it with its inputs"):
        SimulatedEngine(empty).start(empty)
