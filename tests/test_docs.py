"""The manual is true: its Python runs, its workflows pass the checker, and its links lead somewhere."""

import os
import re
import sys
from pathlib import Path
from textwrap import dedent
from types import ModuleType
from typing import NamedTuple
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import pytest
from returns.pipeline import is_successful

import wfcore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

FENCE = re.compile(
    r"^ *(?P<fence>`{3,})(?P<language>\w*)(?P<options>[^\n`]*)\n(?P<text>.*?)^ *(?P=fence) *$", re.M | re.S
)
DEFINITION = re.compile(r"\s*(?:(?:<\?.*?\?>|<!--.*?-->)\s*)*+<(?:workflow|task)\b", re.S)
LINK = re.compile(r'\]\(([^)\s]+)[^)]*\)|^\[[^]]+\]: +(\S+)|\b(?:src|href)="([^"]+)"', re.M)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    file: str | None
    text: str


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    for found in FENCE.finditer(text):
        title = re.search(r'title="([^"]+)"', found["options"])
        line = text.count("\n", 0, found.start("text")) + 1
        yield Block(page, line, found["language"], title and title[1], dedent(found["text"]))


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ +(.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    target = page.parent / unquote(link.path) if link.path else page
    if target.is_file() and target.suffix == ".md" and link.fragment:
        return unquote(link.fragment) in anchors_of(target)
    return target.exists()


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
PAGES_WITH_PYTHON = sorted({block.page for block in BLOCKS if block.language == "python" and not block.file})
DEFINITIONS = [block for block in BLOCKS if block.language == "xml" and DEFINITION.match(block.text)]


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """A module to run a page in, in an empty folder. What the page imports from there is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with patch.dict(os.environ):
        yield vars(module)
    for name, loaded in list(sys.modules.items()):
        if str(getattr(loaded, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON, ids=lambda page: page.name)
def test_the_python_of_a_page_runs(page, namespace, monkeypatch, caplog):
    for block in blocks_of(page):
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text, encoding="utf-8")
            # An example may have a module of the same name.
            monkeypatch.delitem(sys.modules, block.file.removesuffix(".py"), raising=False)
        elif block.language == "python":
            # The blank lines make a traceback point into the page.
            exec(compile("\n" * (block.line - 1) + block.text, str(page), "exec"), namespace)
    assert [line for line in caplog.messages if ": warning: " in line] == []


@pytest.mark.parametrize("block", DEFINITIONS, ids=lambda block: f"{block.page.name}:{block.line}")
def test_a_workflow_passes_the_checker(block):
    result = wfcore.parse(block.text)
    assert is_successful(result), str(result.failure())
    beside = [wfcore.parse(each.text).unwrap() for each in DEFINITIONS if each.page == block.page]
    found = wfcore.check(result.unwrap(), wfcore.Host(workflows={each.id: each for each in beside}))
    assert [str(each) for each in (*found.problems, *found.warnings)] == []


def test_nothing_says_to_install_wfcore_by_name():
    """On a registry, that name is not ours."""
    by_name = re.compile(r"wfcore\[|(?:pipx?|uv|poetry|pdm) (?:tool )?(?:install|add)\b[^`\n]*[ '\"]wfcore\b")
    folders = [ROOT / name for name in ("wfcore", "adapters", "docs", "examples")]
    files = [*ROOT.glob("*.md"), *(path for folder in folders for path in folder.rglob("*"))]
    texts = [path for path in files if path.suffix in (".md", ".py", ".html", ".txt")]
    assert [path for path in texts if by_name.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = ["".join(groups) for groups in LINK.findall(re.sub(r"`[^`\n]*`", "", prose_of(page)))]
    relative = [link for link in map(urlsplit, links) if not link.scheme and not link.netloc]
    assert [link.geturl() for link in relative if not leads_somewhere(page, link)] == []
