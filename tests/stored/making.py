"""What the scripts that made the fixtures share. It reaches into the engine."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing

import wfcore
from stored.fixtures import AMOUNT
from support.engines import Clock
from wfcore.effects import task_label
from wfcore.state import frame_of
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.stores import sqlite, tables
from wfcore_adapters.stores.postgres import PostgresStore
from wfcore_adapters.stores.sql import schema


class Maker:
    """Each case is one instance, with the ref `case:<name>`. A subclass has `make`, and the handler `work`."""

    def __init__(self, path, workflows, queues):
        self.clock, self.ids = Clock(), {}
        self.engine = Engine(
            f"sqlite:///{path}",
            workflows=workflows,
            handlers={"work": self.work},
            clock=self.clock,
            settings={},
            queues=queues,
            concurrency=1,
        )

    def start(self, case, context=None, workflow=None, **options):
        context = {"amount": AMOUNT} if context is None else context
        self.ids[case] = self.engine.start(workflow or case, context, ref=f"case:{case}", **options)

    def signal(self, case, name="go", payload=None, **options):
        self.engine.signal(self.ids[case], name, payload, **options)

    def record(self, case, database):
        """Its state, with the ids that a host of the core would have kept from its effects."""
        instance_id = self.ids[case]
        definition, state, _ = self.engine.instance(instance_id)._details
        actions = []
        for job in database.execute("SELECT * FROM wfcore_jobs WHERE instance_id = ?", [instance_id]):
            if frame := state.frames.get(frame_of(job["id"])):
                label = task_label(definition.tasks[frame.task].name, frame.item)
                actions.append({"id": job["id"], "task": label, "begun": job["worker"] is not None})
        entries = self.engine.reviews.list(instance_id=instance_id)
        tasks = [task for task in self.engine.tasks.list() if task.instance_id == instance_id]
        return {
            "case": case,
            "workflow": state.workflow,
            "actions": actions,
            "entries": [e.effect_id for e in entries if e.status != "released" and not e.left_behind],
            "human_tasks": [task.id.partition(".")[2] for task in tasks],
            "text": wfcore.dumps(state),
        }

    def files(self, database):
        found = list(rows(database))
        files = {
            "rows.jsonl": lines(row for row in found if not is_long(row)),
            "states.jsonl": lines(self.record(case, database) for case in sorted(self.ids)),
            **{f"schema.{kind}.sql": schema_text(kind).encode() for kind in ("sqlite", "postgres")},
        }
        if long := lines(filter(is_long, found)):
            files["long_row.jsonl.gz"] = gzip.compress(long, mtime=0)
        return files

    @classmethod
    def write(cls, folder):
        folder.mkdir()  # Refuses one that exists.
        with tempfile.TemporaryDirectory() as scratch:
            maker = cls(f"{scratch}/stored.db")
            with maker.engine, closing(sqlite3.connect(f"{scratch}/stored.db")) as database:
                maker.make()
                database.row_factory = sqlite3.Row
                for name, content in maker.files(database).items():
                    (folder / name).write_bytes(content)


def rows(database):
    for table in tables.TABLES:
        for row in database.execute(f"SELECT * FROM wfcore_{table.name} ORDER BY {', '.join(table.key)}"):
            yield [table.name, dict(row)]


def is_long(row):
    """The history of a step that yielded outweighs all else."""
    return len(row[1].get("body", "")) > 100_000


def schema_text(kind):
    """What today's migrations run on an empty database."""
    dialect = (
        sqlite.DIALECT if kind == "sqlite" else PostgresStore("postgresql://")._dialect._replace(prefix="")
    )
    statements = []
    schema.migrate(dialect, 0, statements.append)
    return "".join(f"{statement.strip()};\n" for statement in statements)


def lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()
