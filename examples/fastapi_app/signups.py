"""A FastAPI app on SQLAlchemy, whose worker lives as long as the server does."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from a2wsgi import WSGIMiddleware
from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials
from flask import Request as ConsoleRequest
from sqlalchemy import create_engine
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from starlette.middleware.sessions import SessionMiddleware

from wfcore_adapters import Engine, Fail, console

URL = f"sqlite:///{Path(os.environ.get('SIGNUPS_DB', 'signups.db')).absolute()}"
STAFF_PASSWORD = os.environ["SIGNUPS_STAFF_PASSWORD"]
SEATS = {"solo": 1, "team": 10}

database = create_engine(URL)
engine = Engine(URL, workflows=Path(__file__).with_name("signup.xml"))


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    seats: Mapped[int] = mapped_column(default=0)


@engine.handler
def provision(account_id: int, plan: str) -> None:
    if plan not in SEATS:
        raise Fail(f"there is no plan {plan!r}", code="unknown_plan")
    with Session(database) as session, session.begin():
        session.get_one(Account, account_id).seats = SEATS[plan]


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    Base.metadata.create_all(database)
    stop = asyncio.Event()
    worker = asyncio.create_task(engine.aio.run_forever(stop))
    yield
    stop.set()
    await worker  # It finishes the actions that it has begun.
    engine.close()
    database.dispose()


app = FastAPI(lifespan=lifespan)
app.add_middleware(SessionMiddleware, secret_key=os.environ["SIGNUPS_SECRET_KEY"])


@app.post("/accounts", status_code=201)
def sign_up(name: Annotated[str, Body()], plan: Annotated[str, Body()]) -> dict[str, int]:
    """Not `async`, so that FastAPI runs the transaction on a thread."""
    try:
        with Session(database) as session, session.begin():
            session.add(account := Account(name=name))
            session.flush()
            context = {"account_id": account.id, "plan": plan}
            engine.start("signup", context, ref=f"account:{account.id}", connection=session)
            return {"id": account.id}
    except IntegrityError:
        raise HTTPException(409, "That name is taken.") from None


@app.get("/login")
def login(request: Request, given: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]) -> RedirectResponse:
    if given.username != "staff" or not secrets.compare_digest(
        given.password.encode(), STAFF_PASSWORD.encode()
    ):
        raise HTTPException(401, headers={"WWW-Authenticate": "Basic"})
    request.session["user"] = given.username
    return RedirectResponse("/ops/")


def signed_in(request: ConsoleRequest) -> console.User | None:
    name = request.environ["asgi.scope"]["session"].get("user")
    return console.User(f"user:{name}", ["accounts", "operator"]) if name else None


operations = console.create_app(engine, authenticate=signed_in, login_url="/login")
app.mount("/ops", WSGIMiddleware(operations))  # type: ignore[arg-type]
