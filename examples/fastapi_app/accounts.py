"""The tables, and the workflow that provisions an account."""

import os

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from wfcore_adapters import Engine, flow

URL = os.environ.get("SIGNUPS_DB", "sqlite+aiosqlite:///signups.db")
SEATS = {"solo": 1, "team": 10}

database = create_async_engine(URL)
sessions = async_sessionmaker(database, expire_on_commit=False)


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    seats: Mapped[int] = mapped_column(default=0)


class Staff(Base):
    __tablename__ = "staff"
    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]
    role: Mapped[str]


async def create_tables() -> None:
    """The engine creates its own."""
    async with database.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)


class Provisioned(BaseModel):
    id: int
    seats: int


@flow.step(idempotent=True)
async def provision(account_id: int, plan: str) -> int:
    if plan not in SEATS:
        raise flow.Fail(f"there is no plan {plan!r}", code="unknown_plan")
    async with sessions.begin() as session:
        (await session.get_one(Account, account_id)).seats = SEATS[plan]
    return SEATS[plan]


@flow.workflow(title="Sign-up", owner="accounts")
async def signup(account_id: int, plan: str) -> Provisioned:
    with flow.review(next_step="Correct the plan, then release this entry."):
        seats = await provision(account_id, plan)
    return Provisioned(id=account_id, seats=seats)


engine = Engine(URL, workflows=[signup])
