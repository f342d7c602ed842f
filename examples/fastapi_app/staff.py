"""The login, and the console behind it. `python staff.py NAME ROLE` adds a user."""

import asyncio
import os
import re
from typing import Annotated

import click
from a2wsgi import WSGIMiddleware
from accounts import Staff, create_tables, database, engine, sessions
from fastapi import APIRouter, FastAPI, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, Field
from starlette.middleware.sessions import SessionMiddleware
from starlette.types import Receive, Scope, Send
from werkzeug.security import check_password_hash, generate_password_hash

from wfcore_adapters import console

LOGIN_FORM = """<form method="post"><label>Name <input name="name"></label>
<label>Password <input name="password" type="password"></label> <button>Sign in</button></form>"""
# Browsers take //host and /\host for another site, and skip tabs and line breaks.
LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")

router = APIRouter(default_response_class=HTMLResponse)


class Login(BaseModel):
    name: str = Field(pattern=r"^[^\x00]+$")
    password: str = Field(min_length=1)


async def staff_named(name: str | None) -> Staff | None:
    async with sessions() as session:
        return await session.get(Staff, name) if name else None


@router.get("/login")
async def login_form() -> str:
    return LOGIN_FORM


@router.post("/login")
async def login(request: Request, given: Annotated[Login, Form()], next: str = "") -> RedirectResponse:
    user = await staff_named(given.name)
    if not user or not await asyncio.to_thread(check_password_hash, user.password_hash, given.password):
        raise HTTPException(401)
    request.session["name"] = user.name
    return RedirectResponse(next if LOCAL_PATH.fullmatch(next) else "/ops/", 303)


@router.get("/logout")
async def logout_form() -> str:
    return '<form method="post"><button>Sign out</button></form>'


@router.post("/logout")
async def logout(request: Request) -> RedirectResponse:
    request.session.clear()
    return RedirectResponse("/login", 303)


def mount_console(app: FastAPI) -> None:
    pages = console.create_app(
        engine,
        authenticate=lambda request: request.environ["asgi.scope"]["user"],
        login_url="/login",
        logout_url="/logout",
        home_url="/docs",
    )
    serve = WSGIMiddleware(pages)  # type: ignore[arg-type]

    async def with_user(scope: Scope, receive: Receive, send: Send) -> None:
        """The role is looked up on each request, so that taking it away counts at once."""
        found = await staff_named(scope["session"].get("name"))
        user = console.User(f"user:{found.name}", [found.role]) if found else None
        await serve({**scope, "user": user}, receive, send)  # type: ignore[arg-type]

    app.add_middleware(SessionMiddleware, secret_key=os.environ["SIGNUPS_SECRET_KEY"])
    app.include_router(router)
    app.mount("/ops", with_user)


async def save_user(name: str, role: str, password: str) -> None:
    await create_tables()
    async with sessions.begin() as session:
        await session.merge(Staff(name=name, role=role, password_hash=generate_password_hash(password)))
    await database.dispose()


@click.command()
@click.argument("name")
@click.argument("role")
@click.password_option()
def add_user(name: str, role: str, password: str) -> None:
    if not password:
        raise click.UsageError("The password is empty.")
    asyncio.run(save_user(name, role, password))


if __name__ == "__main__":
    add_user()
