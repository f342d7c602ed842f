"""An async FastAPI app on SQLAlchemy, whose worker lives as long as the server does."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import staff
from accounts import Account, Provisioned, create_tables, database, engine, sessions, signup
from fastapi import Depends, FastAPI, HTTPException, Response
from pydantic import BaseModel, Field
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession

from wfcore_adapters import NeedsReview, StillRunning


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    await create_tables()
    async with engine.aio.lifespan():  # Runs a worker, and in the end awaits the steps that it has begun.
        yield
    await database.dispose()


app = FastAPI(lifespan=lifespan)
staff.mount_console(app)


async def request_session() -> AsyncIterator[AsyncSession]:
    async with sessions() as session:
        yield session


class Application(BaseModel):
    name: str = Field(pattern=r"^[\w -]{1,100}$")
    plan: str = Field(pattern=r"^\w{1,20}$")


class Pending(BaseModel):
    id: int


@app.post("/accounts", status_code=201)
async def sign_up(
    application: Application, session: Annotated[AsyncSession, Depends(request_session)], response: Response
) -> Provisioned | Pending:
    try:
        async with session.begin():  # The row and its workflow are there together, or neither is.
            session.add(account := Account(name=application.name))
            await session.flush()
            run = await engine.aio.start(
                signup(account.id, application.plan), ref=f"account:{account.id}", connection=session
            )
    except IntegrityError:
        raise HTTPException(409, "That name is taken.") from None
    try:
        return await engine.aio.result(run, timeout="10s")  # After the commit, which lets the worker see it.
    except (StillRunning, NeedsReview):
        response.status_code = 202
        return Pending(id=account.id)
