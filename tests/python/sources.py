import linecache
from textwrap import dedent, indent

from wfcore_adapters import ConfigurationError
from wfcore_adapters.testing import SimulatedEngine

HEAD = """\
import asyncio, os, random, time
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import uuid4
from wfcore_adapters import flow

class Size(Enum):
    NONE = 0
    LARGE = 1

@dataclass
class Line:
    sku: str
    price: Decimal
    @property
    def gross(self): return self.price * 2

@dataclass
class Checked:
    n: int
    def __post_init__(self): pass

@dataclass
class Numbered:
    id: str = field(default_factory=lambda: uuid4().hex)

class Settings:
    def __init__(self): self.key = "s3cret"

@flow.step
def work(n: int = 0) -> int: return n

@flow.step
def untyped(value=None): return value

@flow.step
async def fetch() -> int: return 1

@flow.workflow
def other() -> int: return 1

def helper(n): return n

@dataclass
class Config:
    key: str

config, settings, paid, LIMIT = Config("s3cret"), Settings(), flow.Signal("paid", Line), 5
"""


def module(text, file="shop.py"):
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec", dont_inherit=True), names := {"__name__": __name__})
    return names


def workflow(body, head=HEAD):
    parameters = "n: int = 1, line: Line | None = None, size: Size = Size.LARGE, ns: list[int] = []"
    return module(f"{head}@flow.workflow\ndef sample({parameters}):\n{indent(dedent(body), '    ')}\n")[
        "sample"
    ]


def refusal(body, head=HEAD):
    """The line within the body, and the message."""
    try:
        SimulatedEngine(workflow(body, head))
    except ConfigurationError as error:
        [(file, problem), *_] = error.problems
        assert file == "shop.py"
        return problem.line - head.count("\n") - 2, problem.message
    return None
