"""How long the console's pages take on a large database.

    python -m benchmarks.console [--postgres] [--instances N] [--entries N] [--items N]

Each figure is the median of whole requests to the WSGI app, without a network.
The exit status is 1 if a list page misses the target.
"""

import argparse
import sys
from datetime import UTC, datetime, timedelta

from flask.testing import FlaskClient

from benchmarks.measuring import duration, heading, postgres_server, require, row, sqlite_url, typical
from wfcore_adapters.console import User, create_app
from wfcore_adapters.engine.facade import Engine

TARGET = 0.1
ROLES = ["fulfilment", "accounting", "purchasing"]
CAUSES = 60
BATCH = 1000
COLUMNS = ("page", "median", "size")

DONE = b'<workflow id="done"><task type="set_var" id="mark"><var name="seen">yes</var></task></workflow>'
APPROVAL = b"""<workflow id="approval">
  <task type="human" id="approve" role="accounting"><title>Approve order {{ n }}</title></task>
</workflow>"""
FAILING = """<workflow id="failing_{0}"><review owner="{1}" deputy="lead"/>
  <task type="fail" id="check" code="bad_{0}"><message>The target refused the record</message></task>
</workflow>"""
ITEMS = b"""<workflow id="items"><review owner="fulfilment"/>
  <task type="for_each" id="each" items="rows">
    <task type="fail" id="check" when="each_index == last"><message>A bad row</message></task>
  </task>
</workflow>"""
WIDE = b"""<workflow id="wide">
  <task type="for_each" id="each" items="rows" concurrency="100000"><task type="wait" id="rest" for="30d"/></task>
</workflow>"""


class Clock:
    def __init__(self) -> None:
        self.behind = timedelta()

    def __call__(self) -> datetime:
        return datetime.now(UTC) - self.behind


def start(engine: Engine, workflow: str, count: int) -> None:
    for first in range(0, count, BATCH):
        numbers = range(first, min(first + BATCH, count))
        refs = [f"{workflow}:{n}" for n in numbers]
        labels = {"tenant": f"t{first // BATCH % 10}"}
        engine.start_many(workflow, [{"n": n} for n in numbers], refs=refs, labels=labels, actor="shop:web")


def fill(engine: Engine, clock: Clock, instances: int, entries: int) -> None:
    """A fifth of the entries share one cause and are overdue. There are as many human tasks as entries."""
    clock.behind, outage = timedelta(days=2), entries // 5
    start(engine, "failing_0", outage)
    clock.behind = timedelta()
    engine.run_due()
    for cause in range(1, CAUSES):
        start(engine, f"failing_{cause}", len(range(outage + cause - 1, entries, CAUSES - 1)))
    start(engine, "approval", entries)
    start(engine, "done", instances - 2 * entries)
    for entry in engine.reviews.list(limit=120)[60:]:
        engine.reviews.claim(entry.id, actor="user:1")


def measure(client: FlaskClient, name: str, address: str, rounds: int) -> float:
    first = client.get(address)  # It also compiles the templates.
    require(first.status_code == 200, f"{address} answered {first.status}")
    median = typical(lambda: client.get(address), rounds)
    row(name, duration(median), f"{len(first.data) / 1000:.0f} kB")
    return median


def list_pages(engine: Engine) -> dict[str, str]:
    deep = engine.reviews.list(limit=engine.reviews.counts()["open"] * 9 // 10).next
    return {
        "review queue: my roles": "/",
        "review queue: a late page": f"/?after={deep}",
        "review queue: mine": "/?view=mine",
        "review queue: overdue": "/?view=overdue",
        "review queue: all roles": "/?view=all",
        "review queue: a search": "/?search=7",
        "disturbances": "/disturbances",
        "the cases of the largest disturbance": f"/disturbances/{engine.reviews.disturbances(limit=1)[0].id}",
        "tasks": "/tasks",
        "tasks: all roles": "/tasks?view=all",
        "instances": "/instances",
        "instances by ref": "/instances?ref=approval:7",
        "instances by number": "/instances?ref=%237",
        "instances by workflow": "/instances?workflow=failing_0",
        "instances by status": "/instances?status=active_with_errors",
        "instances by workflow and status, no match": "/instances?workflow=done&status=failed",
        "instances by label": "/instances?label=tenant=t3",
        "instances by label and status": "/instances?label=tenant=t3&status=active",
        "instances by label and status, no match": "/instances?label=tenant=t3&status=failed",
        "overview": "/overview",
        "running now": "/overview/progress",
        "untaken messages": "/overview/messages",
    }


def large_pages(engine: Engine, items: int) -> dict[str, str]:
    rows = [{"sku": f"A-{n}", "text": "x" * 70} for n in range(items)]
    contexts = {
        f"{items:,} items, {items / 10_000:g} MB": {"rows": rows, "last": items - 1},
        "one text of 10 MB": {"rows": [1], "last": 0, "text": "x" * 10**7},
    }
    pages = {}
    for name, context in contexts.items():
        instance_id = engine.start("items", context)
        engine.run_due()
        (entry,) = engine.reviews.list(instance_id=instance_id)
        pages |= {f"instance: {name}": f"/instances/{instance_id}", f"entry: {name}": f"/reviews/{entry.id}"}
    waiting = engine.start("wide", {"rows": list(range(items))})
    engine.run_due()
    return pages | {
        f"instance: {len(engine.instance(waiting).tasks):,} items waiting": f"/instances/{waiting}"
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--instances", type=int, default=100_000)
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--items", type=int, default=100_000)
    options = parser.parse_args()
    failing = [FAILING.format(cause, ROLES[cause % len(ROLES)]).encode() for cause in range(CAUSES)]
    clock, user = Clock(), User("user:1", [*ROLES, "operator"])
    workflows = [DONE, APPROVAL, ITEMS, WIDE, *failing]
    database = postgres_server() if options.postgres else sqlite_url()
    with database as url, Engine(url, workflows=workflows, clock=clock) as engine:
        fill(engine, clock, options.instances, options.entries)
        instances = sum(sum(counts.values()) for counts in engine.overview().counts.values())
        client = create_app(engine, authenticate=lambda _: user).test_client()
        heading(f"{instances:,} instances, {engine.reviews.counts()['open']:,} open entries", COLUMNS)
        slowest = max(measure(client, *page, rounds=15) for page in list_pages(engine).items())
        heading("One large instance", COLUMNS)
        for page in large_pages(engine, options.items).items():
            measure(client, *page, rounds=5)
    print(f"\nThe slowest list page takes {duration(slowest)}; the target is {duration(TARGET)}.")
    return int(slowest > TARGET)


if __name__ == "__main__":
    sys.exit(main())
