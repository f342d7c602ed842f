"""Seeded mutations of the cases: whatever comes in, `parse` gives a definition or problems with positions."""

import copy
from datetime import UTC, datetime
from random import Random
from xml.etree import ElementTree

import pytest
from returns.pipeline import is_successful

import wfcore
from support.definitions import CASE_FILES
from wfcore.graph import mermaid
from wfcore.tasks import TASK_TYPES

SOURCES = [path.read_bytes() for path in CASE_FILES]
ELEMENTS = [element for source in SOURCES for element in ElementTree.fromstring(source).iter()]
SHAPES = [task.shape for task in TASK_TYPES.values()]
NAMES = sorted(
    {name for element in ELEMENTS for name in (element.tag, *element.attrib)}
    | {name for shape in SHAPES for name in (*shape.attributes, *shape.children)}
    | {*TASK_TYPES, "zone", "default", "escalate_after", "tasks"}
)
VALUES = [
    *sorted({value for element in ELEMENTS for value in element.attrib.values()}),
    *TASK_TYPES,
    *[
        "",
        " ",
        "0",
        "-1",
        "1e999",
        "9" * 5000,
        "٣",
        "注文",
        "a\nb",
        ",",
        "/",
        "..",
        "a.b/c",
        "Europe",
        "*/0 * * * *",
    ],
    *["{{", "{{ }}", "{% if %}", "{{ 1 / 0 }}", "{{ now }}", "{# #}", "http://[", "a@", "P", "0 0 L * 5#9"],
]
PIECES = [
    b"<",
    b">",
    b"&",
    b'"',
    b"\0",
    b"\xff\xfe",
    b"<!--",
    b"<![CDATA[",
    b"</task>",
    b"&#0;",
    b"{{",
    b"\r",
]
ENCODINGS = ["utf-16", "utf-32", "utf-7", "idna", "hex", "cp037", "undefined", "shift_jis", "punycode"]


def with_other_bytes(random):
    source = bytearray(random.choice(SOURCES))
    for _ in range(random.randint(0, 3)):
        place = random.randrange(len(source) + 1)
        source[place : place + random.randint(0, 8)] = random.choice([*PIECES, b"", random.randbytes(2)])
    declaration = f'<?xml version="1.0" encoding="{random.choice(ENCODINGS)}"?>'.encode()
    return declaration + source if random.random() < 0.2 else bytes(source)


def with_another_tree(random):
    root = ElementTree.fromstring(random.choice(SOURCES))
    for _ in range(random.randint(1, 3)):
        element = random.choice(list(root.iter()))
        own = random.choice(list(element.attrib) or NAMES)
        match random.randrange(7):
            case 0:
                element.tag = random.choice(NAMES)
            case 1:
                element.set(random.choice(NAMES), random.choice(VALUES))
            case 2:
                element.set(own, random.choice(VALUES))
            case 3:
                element.attrib.pop(own, None)
            case 4:
                element.text = random.choice(VALUES)
            case 5:
                element.append(copy.deepcopy(random.choice(ELEMENTS)))
            case 6:
                del element[random.randint(0, len(element)) :]
    return ElementTree.tostring(root, encoding="utf-8")


def is_accepted(source):
    result = wfcore.parse(source)
    if not is_successful(result):
        assert result.failure()
        for problem in result.failure():
            assert min(problem.line, problem.column) >= 1, source
            assert 0 < len(problem.message) < 600, source
            assert "\n" not in problem.message, source
        return False
    definition = result.unwrap()
    assert mermaid(definition).startswith("flowchart")
    wfcore.start(definition, "i").map(
        lambda state: wfcore.step(definition, state, datetime(2030, 1, 7, tzinfo=UTC))
    )
    return True


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mutated", [with_other_bytes, with_another_tree])
def test_parse_never_raises_and_what_it_accepts_can_be_drawn_and_begun(mutated, seed):
    random = Random(seed)
    assert {is_accepted(mutated(random)) for _ in range(1000)} == {True, False}
