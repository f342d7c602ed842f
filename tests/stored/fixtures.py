"""What the fixtures of all formats have in common."""

import gzip
import json
import tomllib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

AMOUNT = Decimal("12.50")
GO = (("go", None, None),)
APPROVAL = ("approve", {"limit": "2.20"})
APPROVED = {"approval_outcome": "approve", "approval_data": {"limit": Decimal("2.20")}}


def at(seconds):
    """The cases were started at 0, and stored at 5."""
    return datetime(2030, 1, 7, tzinfo=UTC) + timedelta(seconds=seconds)


OPENED = at(10)


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def folder_of(version):
    return Path(__file__).with_name(f"v{version}")


def flows_of(version):
    return tomllib.loads((folder_of(version) / "flows.toml").read_text(encoding="utf-8"))


def result_of(task):
    """From now on every action succeeds, with this."""
    return {"look_up": {"found": True}, "page": {"cursor": "end"}, "weigh": 3, "rate": 10}.get(task, {})


class Case(NamedTuple):
    """`live` is as stored. `calls` are the actions that remain to be done, in order, once the rest is sent."""

    live: dict
    calls: str = ""
    context: dict | None = None
    signals: tuple = ()
    status: str = "completed"
    answer: tuple = ()  # With which user:3 completes its human task.
    confirmed: bool = False  # Its stored entries, which are otherwise released
    correction: dict | None = None  # with this.
    kept: tuple = ()  # The payloads of the stored messages that it is to take.
    published: tuple = ()  # The same for new messages, which are named `paid` and have the case's name as key.


class Fixtures:
    """One format's folder and cases. Its database ends up with `others` instances besides the cases."""

    def __init__(self, version, cases, others=0):
        self.version, self.cases, self.others = version, cases, others
        self.folder = folder_of(version)
        self.states = {record["case"]: record for record in records(self.text("states.jsonl"))}
        self.flows = flows_of(version) | {
            path.stem: self.text(path.name) for path in self.folder.glob("*.xml")
        }

    def __str__(self):
        return self.folder.name

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def schema(self, kind):
        return self.text(f"schema.{kind}.sql").split(";\n")[:-1]

    def rows(self):
        packed = [gzip.decompress(path.read_bytes()) for path in self.folder.glob("*.jsonl.gz")]
        return records(b"".join([(self.folder / "rows.jsonl").read_bytes(), *packed]))

    def check_end(self, name, status, context, calls):
        case = self.cases[name]
        expected = case.context or {}
        assert (status, calls) == (case.status, case.calls.split()), name
        assert repr({key: context[key] for key in expected}) == repr(expected), name
