"""Mistakes in a user's code. Both checkers must catch each, or its comment is reported as not needed."""

import sqlite3
from datetime import UTC, datetime

import psycopg
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

import wfcore
from wfcore.testing import Simulation, lost
from wfcore_adapters import Done, Engine, Fail, Queue, Step
from wfcore_adapters.console.django import console_view
from wfcore_adapters.stores import Insert, Update
from wfcore_adapters.stores.tables import JOBS, QueueRow
from wfcore_adapters.testing import SimulatedEngine


def setting_up(engine: Engine) -> None:
    Engine("sqlite:///app.db", concurency=4)  # type: ignore[call-arg]
    Engine("sqlite:///app.db", queues={"erp": {"concurency": 4}})  # type: ignore[dict-item]
    Engine("sqlite:///app.db", queues={"erp": Queue(rate="100/m")})  # type: ignore[arg-type]
    Engine("sqlite:///app.db", tracer_provider="otlp")  # type: ignore[arg-type]
    engine.subscribe("review_open", print)  # type: ignore[arg-type]
    console_view(engine, authenticate=lambda _: None, titel="Shop")  # type: ignore[call-arg]


def commands(engine: Engine, cursor: sqlite3.Cursor) -> None:
    engine.start("order", connection=cursor)  # type: ignore[arg-type]
    engine.start("order", connection="sqlite:///app.db")  # type: ignore[arg-type]
    engine.start("order", labels={"tenant": 7})  # type: ignore[dict-item]
    engine.reviews.release("id")  # type: ignore[call-arg]
    engine.purge(datetime.now(UTC))  # type: ignore[arg-type]


def own_types(engine: Engine) -> Done[int]:
    engine.start("order", [("amount", 5)])  # type: ignore[arg-type]
    engine.start("order", object())  # type: ignore[arg-type]
    engine.set_variables("id", "amount=5", actor="user:3")  # type: ignore[arg-type]
    return Done("five")  # type: ignore[arg-type]


def results(engine: Engine) -> None:
    engine.instances(status="complete")  # type: ignore[arg-type]
    engine.reviews.list(status="open")  # type: ignore[arg-type]
    print(engine.reviews.counts()["late"])  # type: ignore[typeddict-item]
    print(engine.instance("id").state)  # type: ignore[attr-defined]
    engine.instance("id").definition.title = "Other"  # type: ignore[misc]


async def awaited(engine: Engine) -> None:
    await engine.aio.instances(status="complete")  # type: ignore[arg-type]


async def joined(
    engine: Engine, session: AsyncSession, postgres: psycopg.AsyncConnection[object], database: AsyncEngine
) -> None:
    engine.start("order", connection=session)  # type: ignore[arg-type]
    engine.tasks.list(connection=postgres)  # type: ignore[arg-type]
    await engine.aio.start("order", connection=database)  # type: ignore[arg-type]
    await engine.aio.tasks.list(connection="sqlite:///app.db")  # type: ignore[arg-type]


def handler(step: Step) -> None:
    raise Fail(step.key)  # type: ignore[attr-defined]


def own_loop(source: bytes, state: wfcore.State, effect: wfcore.Effect) -> None:
    wfcore.step(wfcore.parse(source), state, datetime.now(UTC))  # type: ignore[arg-type]
    wfcore.Lost("1.2", "timed_out")  # type: ignore[arg-type]
    print(effect.params)  # type: ignore[union-attr]


def simulated(source: str) -> None:
    Simulation(source).expect(state="completed")  # type: ignore[call-arg]
    Simulation(source).expect(status="done")  # type: ignore[arg-type]
    Simulation(source).script("pay", lost("gone"))  # type: ignore[arg-type]
    SimulatedEngine(source, concurency=4)  # type: ignore[call-arg]


def own_store() -> None:
    Update(JOBS, ("lnae",), [(1, 2, 3)])  # type: ignore[misc]
    Insert(JOBS, [QueueRow("erp", "")])  # type: ignore[misc]
