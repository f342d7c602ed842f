"""Each feature through the interface that users call: `python -m benchmarks.width`."""

import asyncio
import compileall
import itertools
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import wfcore
from benchmarks.measuring import (
    ROOT,
    duration,
    heading,
    interleaved,
    require,
    row,
    seconds,
    sqlite_url,
    typical,
    workflow,
)
from wfcore.scheduling import Backoff
from wfcore.testing import Simulation
from wfcore.values.times import SECOND, YEAR
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.loopback import HttpServer, SmtpServer
from wfcore_adapters.performers.handlers.handler import Handler
from wfcore_adapters.testing import SimulatedEngine

_CALL = '<task type="call" id="t%d" handler="step"><param name="order">{{ order }}</param></task>'
_WEBHOOK = (
    '<task type="webhook" id="t%d"><url base="API">/orders</url><field name="n">{{ order }}</field></task>'
)
_MAIL = '<task type="email" id="t%d"><to>a@example.org</to><subject>{{ order }}</subject><body>Thanks</body></task>'

# Confirmation, booking, three reminders over 27 days, and cancellation after 30.
_ORDER = workflow(
    _MAIL % 1
    + f'<task type="try_catch" id="booking"><try>{_WEBHOOK % 2}</try><retry max="3"/></task>'
    + _CALL % 3
    + '<task type="for_each" id="reminders" items="[1, 2, 3]">'
    + f'<task type="wait" id="paid" signal="paid" timeout="9d"><on_timeout>{_MAIL % 4}</on_timeout></task></task>'
    + '<task type="wait" id="grace" for="3d"/>'
    + _CALL % 5
)


def _line(work: str, took: float, most: float | None = None, note: str = "") -> None:
    row(work, duration(took) + note, "" if most is None else duration(most) + ", missed" * (took > most))


class _Quote(TypedDict):
    total: Decimal


def _quote(count: int) -> _Quote:
    return {"total": Decimal(count)}


def _checking() -> None:
    """A strict workflow with typed handlers, in which every template is new."""
    block = (
        '<task type="try_catch" id="t{0}"><try><task type="call" id="a{0}" handler="quote" into="q{0}">'
        '<param name="count">{{{{ lines[{0}].count * 2 }}}}</param></task></try><retry max="2"/></task>'
        '<task type="choice" id="c{0}"><when test="q{0}.total > limit"><task type="email" id="m{0}">'
        "<to>a@example.org</to><subject>{{{{ q{0}.total | round(2) }}}} EUR</subject></task></when></task>"
    )
    head = (
        '<input name="limit" type="decimal"/>'
        '<input name="lines" type="list"><field name="count" type="integer"/></input>'
    )
    host, numbers = wfcore.Host(handlers={"quote": Handler("quote", _quote).signature}), itertools.count()

    def parse_and_check(source: str) -> None:
        found = wfcore.check(wfcore.parse(source).unwrap(), host)
        require(not (found.problems or found.warnings), "the workflow passes")

    for tasks, rounds, most in ((100, 21, None), (1000, 9, 0.2), (10_000, 3, None)):
        bodies = ["".join(block.format(next(numbers)) for _ in range(tasks // 4)) for _ in range(rounds)]
        sources = iter([f'<workflow id="bench" strict="true">{head}{body}</workflow>' for body in bodies])
        _line(
            f"parsing and checking {tasks:,} tasks",
            typical(lambda s=sources: parse_and_check(next(s)), rounds),
            most,
        )


def _per_action(task: str, instances: int, **options: Any) -> float:
    source = workflow("".join(task % i for i in range(10)))
    with (
        sqlite_url() as url,
        Engine(url, workflows=source, mail_from="shop@example.org", **options) as engine,
    ):
        took = seconds(lambda: (engine.start_many("bench", [{"order": 7}] * instances), engine.run_due()))
        require(engine.overview().counts["bench"] == {"completed": instances}, "every instance completes")
        return took / instances / 10


def _actions() -> None:
    async def awaiting(order: int) -> None:
        await asyncio.sleep(0)

    with HttpServer(lambda _: (200, {"ok": True})) as http, SmtpServer() as smtp:
        runs: dict[str, Callable[[], float]] = {
            "a plain handler": partial(_per_action, _CALL, 1000, handlers={"step": lambda order: None}),
            "an `async` handler": partial(_per_action, _CALL, 1000, handlers={"step": awaiting}),
            "a webhook": partial(_per_action, _WEBHOOK, 200, settings={"API": http.url}),
            "a mail": partial(_per_action, _MAIL, 200, smtp=smtp.url),
        }
        servers = {"a webhook": (http, http.requests), "a mail": (smtp, smtp.messages)}
        for work, took in interleaved(runs, 3).items():
            server, received = servers.get(work, (None, ()))
            reuse = f" ({len(received) / server.connections_accepted:.0f} to a connection)" if server else ""
            _line(f"{work}, through the engine on SQLite", took, note=reuse)


def _simulations() -> None:
    definition = wfcore.parse(_ORDER).unwrap()

    def simulation() -> None:
        require(
            Simulation(definition, {"order": 7}).advance("30d").state.status == "completed", "the order ends"
        )

    def simulated_engine() -> None:
        engine = SimulatedEngine(
            definition, {"step": lambda order: None}, settings={"API": "http://127.0.0.1"}
        )
        started = engine.start("bench", {"order": 7})
        engine.advance("30d")
        require(engine.instance(started).status == "completed", "the order ends")

    _line("a 30-day order in `Simulation`", typical(simulation, 200), 0.002)
    _line("a 30-day order in `SimulatedEngine`", typical(simulated_engine, 200), 0.010)


def _retries() -> None:
    backoff = Backoff((SECOND, 10 * SECOND), factor=2, cap=YEAR, jitter=0.2)
    _line(
        "one backoff delay",
        typical(lambda: [backoff.delay(n, "order-7 book 3") for n in range(1000)], 20) / 1000,
    )
    source = f'<task type="try_catch" id="guard"><try>{_CALL % 1}</try><retry max="3" jitter="0.2"/></task>'
    definition, now = wfcore.parse(source).unwrap(), datetime.now(UTC)
    asked = wfcore.step(definition, wfcore.start(definition, "one", {"order": 7}).unwrap(), now)
    failed = [wfcore.Failed(asked.effects[0].id, "down")]
    _line(
        "a `step` that plans a retry",
        typical(lambda: wfcore.step(definition, asked.state, now, failed), 2000),
    )


def _starting_up() -> None:
    def run(*command: str) -> float:
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    def importing() -> float:
        timed = "import time; began = time.perf_counter(); import wfcore; print(time.perf_counter() - began)"
        return float(subprocess.run([sys.executable, "-c", timed], check=True, capture_output=True).stdout)

    for package in ("wfcore", "adapters"):  # As an installation does.
        compileall.compile_dir(ROOT / package, quiet=1)

    program = str(Path(sys.executable).with_name("wfcore"))
    with sqlite_url() as url:
        with Engine(url, workflows=_ORDER) as engine:
            engine.run_due()
        runs = {
            "`import wfcore`": (importing, 0.150),
            "the same, with Python's own start and exit": (
                partial(run, sys.executable, "-c", "import wfcore"),
                None,
            ),
            "an idle `wfcore cron-resume`": (partial(run, program, "--db", url, "cron-resume"), 0.300),
            "`wfcore list`": (partial(run, program, "--db", url, "list"), None),
        }
        for work, took in interleaved({work: run for work, (run, _) in runs.items()}, 9).items():
            _line(work, took, runs[work][1])


if __name__ == "__main__":
    heading("Feature by feature", ["work", "takes", "at most"])
    for part in (_checking, _actions, _simulations, _retries, _starting_up):
        part()
