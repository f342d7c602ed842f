import re
from xml.sax.saxutils import quoteattr

import pytest

import wfcore
from support.definitions import CASE_FILES, STOP, task, workflow
from wfcore.graph import mermaid


def call(name, content=""):
    return task("call", 'handler="h"', content, id=name)


UNDO = f"<undo>{call('c')}</undo>"


def chart(source):
    return mermaid(wfcore.parse(source).unwrap())


def arrows(source):
    """Each arrow, with its nodes named by the first word of their labels."""
    text = chart(source)
    names = dict(re.findall(r'(n\d+)[\[({/\\]+"(\w+)', text))
    found = re.findall(r'(n\d+) (-->|-\.->)(?:\|"(.*)"\|)? (n\d+)', text)
    return {f"{names[a]} {arrow} {names[b]}{caption and f': {caption}'}" for a, arrow, caption, b in found}


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        (
            task("choice", "", f'<when test="big">{call("b")}</when><when test="bad">{STOP}</when>'),
            "w --> a; a --> b: big; a --> halt: bad; b --> end; a --> end: otherwise",
        ),
        (
            task("for_each", 'items="lines"', call("b")),
            "w --> a; a --> b: item in lines; b --> a: next; a --> end: done",
        ),
        (
            task("parallel", "", f"<branch>{call('b')}</branch><branch>{call('c')}</branch>"),
            "w --> a; a --> b; a --> c; b --> join; c --> join; join --> end",
        ),
        (
            task("try_catch", "", f"<try>{call('b', UNDO)}</try><catch/>"),
            "w --> b; b -.-> c: undo; b --> end; a -.-> end: catch",
        ),
        (
            task("human", 'timeout="1d"', f"<on_timeout>{call('b')}</on_timeout>"),
            "w --> a; a -.-> b: timeout; a --> end; b --> end",
        ),
        (
            task("run", 'subflow="s"') + f'<subflow id="s">{call("b")}</subflow>',
            "w --> a; a --> end; a -.-> s: runs; s --> b; b --> return",
        ),
        (
            task("fail", 'when="bad"') + STOP + f"<on_cancel>{call('b')}</on_cancel>",
            "w --> a; a --> halt: otherwise; on --> b; b --> cancelled",
        ),
    ],
)
def test_arrows_follow_the_flow(source, wanted):
    assert arrows(workflow(source)) == set(wanted.split("; "))


def test_a_task_shows_its_attributes():
    assert '{{"a<br>while<br>max = 5"}}' in chart(task("while", 'test="n != 5" max="5"', STOP))


@pytest.mark.parametrize(
    ("title", "label"),
    [
        ("注文 किताब größe_2 😀", "注文 किताब größe_2 😀"),
        ('a"] --> b', "a#34;#93; --#62; b"),
        ("<b>&amp;#1;", "#60;b#62;#38;amp#59;#35;1#59;"),
        ("`_a_` *b*", "#96;#95;a#95;#96; #42;b#42;"),
        ("%%{init}", "#37;#37;#123;init#125;"),
        ("1. direction\nLR", "1#46; direction#32;LR"),
    ],
)
def test_text_stays_text(title, label):
    assert f'n0(["{label}"])' in chart(f'<workflow id="w" title={quoteattr(title)}>{STOP}</workflow>')


@pytest.mark.parametrize("path", CASE_FILES, ids=lambda path: path.stem)
def test_each_task_of_a_case_is_drawn(path):
    definition = wfcore.parse(path.read_bytes()).unwrap()
    drawn = set(re.findall(r'"(\w+)', mermaid(definition)))
    assert {task.name for task in definition.tasks.values() if task.name} <= drawn
