"""Definitions as people and their editors save them."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from datetime import UTC, datetime

import pytest

import wfcore
from support.definitions import only_problem, task, workflow

NOW = datetime(2030, 1, 7, tzinfo=UTC)


def setting(text):
    return workflow("\n", task("set_var", "", f'<var name="v">{text}</var>'), "\n")


def declared(encoding, source):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{source}'


def first_step(source):
    definition = wfcore.parse(source).unwrap()
    return definition, wfcore.step(definition, wfcore.start(definition, "i").unwrap(), NOW)


def value_of(source):
    return first_step(source)[1].state.context["v"]


@pytest.mark.parametrize(
    ("name", "codec", "text"),
    [
        ("UTF-8", "utf-8", "Größe 😀"),
        ("utf-8", "utf-8-sig", "Größe 😀"),
        ("UTF-16", "utf-16", "注文 😀"),
        ("UTF-16BE", "utf-16-be", "注文"),
        ("ISO-8859-1", "latin-1", "Größe"),
        ("windows-1252", "cp1252", "5 € „so“"),
        ("Shift_JIS", "shift_jis", "注文の表示"),
        ("GB2312", "gb2312", "订单"),
    ],
)
def test_the_declared_encoding_is_used(name, codec, text):
    source = declared(name, setting(text))
    assert value_of(source.encode(codec)) == text
    assert value_of(source) == text


@pytest.mark.parametrize(
    ("mark", "codec"),
    [(b"", "utf-8"), (BOM_UTF8, "utf-8"), (BOM_UTF16_LE, "utf-16-le"), (BOM_UTF16_BE, "utf-16-be")],
)
def test_a_byte_order_mark_changes_neither_text_nor_columns(mark, codec):
    assert value_of(mark + setting("Größe").encode(codec)) == "Größe"
    problem = only_problem(mark + f"<!--é-->{task('stp')}".encode(codec))
    assert (problem.line, problem.column) == (1, 9)


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        (setting("Größe").encode("cp1252"), 2, "save the file as UTF-8 or declare its encoding"),
        (declared("UTF-8", setting("Größe")).encode("cp1252"), 3, "not saved in UTF-8"),
        (declared("utf-16", setting("x")).encode(), 1, "not saved in utf-16"),
        (declared("windows-1252", setting("Größe")).encode("utf-8-sig"), 1, "not saved in windows-1252"),
        (declared("UTF-8", setting("x")).encode("utf-16"), 1, "saved in another one"),
        (declared("klingon", setting("x")).encode(), 1, "unknown encoding: klingon"),
        (setting("\ud800"), 2, "not valid XML"),
    ],
    ids=range(7),
)
def test_a_wrong_encoding_is_named(source, line, cause):
    problem = only_problem(source)
    assert cause in problem.message
    assert problem.line == line


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_endings_are_alike(ending):
    assert value_of(setting("\n a\nb\n").replace("\n", ending).encode()) == "a\nb"
    assert only_problem(setting("\n\n{{ a }\n").replace("\n", ending).encode()).line == 4


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a<!-- <task> & {{ -->b<?editor fold?>", "ab"),
        ("\n  <![CDATA[<p>a & b</p>]]>\n", "<p>a & b</p>"),
        ("<!-- why --><![CDATA[{{ 1 < 2 }}]]>", True),
        ("{{ 1 &lt; 2 }}&#160;&amp;", "true\xa0&"),
    ],
)
def test_comments_cdata_and_references(text, value):
    assert value_of(setting(text)) == value


@pytest.mark.parametrize("root", [setting("x"), task("set_var", "", '<var name="v">x</var>')])
@pytest.mark.parametrize(
    "location", ['xsi:noNamespaceSchemaLocation="w.xsd"', 'xmlns="urn:w" xsi:schemaLocation="urn:w w.xsd"']
)
def test_a_schema_location_is_ignored(root, location):
    pointer = f' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" {location} id='
    assert value_of('<?xml-model href="w.xsd"?>' + root.replace(" id=", pointer, 1)) == "x"


@pytest.mark.parametrize("name", ["größe", "заказ", "注文", "طلب", "किताब", "คำสั่ง"])
def test_ids_in_any_script_name_outputs(name):
    result = task("return", "", f"<value>{{{{ {name}_result + 1 }}}}</value>")
    subflow = f'<subflow id="{name}">{task("return", "", "<value>{{ 1 }}</value>", id="b")}</subflow>'
    source = f'<workflow id="{name}">{task("run", f"subflow={name!r}", id=name)}{result}{subflow}</workflow>'
    definition, transition = first_step(source.encode())
    assert (definition.id, transition.state.result) == (name, 2)


def test_a_lone_task_is_a_workflow_named_after_it():
    definition, transition = first_step(task("stop", id="halt"))
    assert (definition.id, transition.state.status) == ("halt", "stopped")
