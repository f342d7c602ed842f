"""A user's code that must pass, with the types that it gets."""

import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import assert_never, assert_type

import aiosqlite
import attrs
import psycopg
import psycopg2
import pydantic
from fastapi import FastAPI
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider
from returns.pipeline import is_successful
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session

import wfcore
from wfcore.testing import Simulation, fails, succeeds
from wfcore_adapters import (
    DeadLetter,
    Disturbance,
    Done,
    Engine,
    EntryStatus,
    Fail,
    HumanTask,
    Instance,
    Migration,
    Notice,
    Overview,
    Page,
    Queue,
    QueueInfo,
    ReviewEntry,
    Step,
    TimerInfo,
)  # fmt: skip
from wfcore_adapters.console import User, create_app
from wfcore_adapters.testing import SimulatedEngine

engine = Engine(
    "sqlite:///app.db",
    workflows=["flows"],
    lease=timedelta(seconds=30),
    queues={"erp": Queue(rate=100, per="1m"), "mail": {"concurrency": 2}},
    tracer_provider=TracerProvider(),
    meter_provider=MeterProvider(),
)


@engine.handler
def charge(amount: Decimal, step: Step) -> Done:
    if amount <= 0:
        raise Fail("nothing to charge", code="empty", retry_after="5m")
    return Done({"key": step.idempotency_key})


@dataclass
class Receipt:
    total: Decimal


@attrs.frozen
class Correction:
    target: str


class Order(pydantic.BaseModel):
    amount: Decimal


@engine.handler
def book(order: Order) -> Done[Receipt]:
    return Done(Receipt(order.amount), "booked")


def own_types(order: Order, definition: wfcore.Definition) -> None:
    assert_type(book(order).outputs, Receipt)
    engine.start("order", order)
    engine.start_many("order", [order, Receipt(order.amount), {"order": order}, None])
    engine.tasks.complete("id", "approve", Correction("W-7"))
    engine.reviews.release("id", actor="user:3", set=Correction("W-7"))
    engine.reviews.confirm("id", actor="user:3", outputs=Receipt(order.amount))
    engine.set_variables("id", order, actor="user:3")
    wfcore.start(definition, "id", order)
    Simulation(definition, order).signal("paid", Receipt(order.amount))


def tell(notice: Notice) -> None:
    print(notice.summary)


def commands(lite: sqlite3.Connection, postgres: psycopg.Connection[object], session: Session) -> None:
    engine.subscribe("review_opened", tell)
    assert_type(charge(Decimal(1), Step("", "", None, {}, "", 1, "")), Done)
    step = Step("", "", None, {}, "", 1, "", details={"rows": 1})
    step.heartbeat({"rows": step.details["rows"] + 1})
    assert_type(step.cancelled, bool)
    assert_type(engine.start("order", {"amount": Decimal("9.90")}, connection=lite), str)
    engine.signal("id", "paid", connection=postgres)
    engine.cancel("id", connection=session)
    engine.cancel("id", connection=psycopg2.connect(""))
    assert_type(engine.reviews.release("id", actor="user:3", set={"target": "W-7"}), ReviewEntry)


def results() -> None:
    assert_type(engine.instances(status="active"), Page[Instance])
    assert_type(engine.instances(status=wfcore.Status.FAILED)[0].status, wfcore.Status)
    assert_type(engine.history("id"), list[wfcore.Record])
    assert_type(engine.tasks.list(role="lead"), Page[HumanTask])
    assert_type(engine.reviews.list(status="in_review")[0].status, EntryStatus)
    assert_type(engine.reviews.disturbances(), list[Disturbance])
    assert_type(engine.reviews.counts()["overdue"], int)
    assert_type(engine.timers.list(), list[TimerInfo])
    assert_type(engine.queues.list(), list[QueueInfo])
    assert_type(engine.dead_letters.list(), list[DeadLetter])
    assert_type(engine.migrate("order"), list[Migration])
    assert_type(engine.overview(), Overview)
    create_app(engine, authenticate=lambda request: User("user:3", ["lead"]))


async def awaited() -> None:
    assert_type(await engine.aio.start("order", ref="order:7"), str)
    assert_type(await engine.aio.reviews.get("id"), ReviewEntry)


async def joined(
    session: AsyncSession,
    scoped: async_scoped_session[AsyncSession],
    connection: AsyncConnection,
    postgres: psycopg.AsyncConnection[object],
    lite: aiosqlite.Connection,
    plain: Session,
) -> None:
    assert_type(await engine.aio.start("order", connection=session), str)
    assert_type(await engine.aio.tasks.list(connection=scoped), Page[HumanTask])
    assert_type(await engine.aio.reviews.get("id", connection=connection), ReviewEntry)
    await engine.aio.signal("id", "paid", connection=postgres)
    await engine.aio.queues.pause("erp", connection=lite)
    await engine.aio.cancel("id", connection=plain)


async def served() -> None:
    app = FastAPI(lifespan=engine.aio.lifespan)
    async with engine.aio.lifespan(app), engine.aio.lifespan():
        pass


def own_loop(source: bytes, queued: str) -> None:
    parsed = wfcore.parse(source)
    if not is_successful(parsed):
        assert_type(parsed.failure(), wfcore.Problems)
        return
    state, event = wfcore.start(parsed.unwrap(), "id").unwrap(), wfcore.load_event(queued).unwrap()
    for effect in wfcore.step(parsed.unwrap(), state, datetime.now(UTC), [event]).effects:
        if isinstance(effect, wfcore.CallWebhook):
            assert_type(effect.headers, tuple[wfcore.Header, ...])


def has_ended(outcome: wfcore.Outcome) -> bool:
    match outcome:
        case wfcore.Succeeded() | wfcore.Failed() | wfcore.Lost():
            return True
        case wfcore.Postponed():
            return False
        case _:
            assert_never(outcome)


def simulated(source: str) -> None:
    Simulation(source).script("pay", fails(code="503"), succeeds()).run().expect(status="completed", errors=1)
    assert_type(SimulatedEngine(source, concurrency=4).advance("30d"), int)
