"""A Flask app on sqlite3, whose refunds are decided in the console."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
from flask import Flask, Request, abort, redirect, request, session
from flask.typing import ResponseReturnValue
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.security import check_password_hash, generate_password_hash

from wfcore_adapters import Engine, InvalidInput, console

DATABASE = Path(os.environ.get("REFUNDS_DB", "refunds.db")).absolute()
LOGIN_FORM = """<form method="post"><label>Name <input name="name"></label>
<label>Password <input name="password" type="password"></label> <button>Sign in</button></form>"""
# Browsers take //host and /\host for another site, and skip tabs and line breaks.
LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")

app = Flask(__name__)
app.config.update(SECRET_KEY=os.environ["REFUNDS_SECRET_KEY"], SESSION_COOKIE_SAMESITE="Lax")


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(DATABASE)) as connection, connection:
        yield connection


def settle(refund_id: int, decision: str) -> None:
    with transaction() as db:
        db.execute("UPDATE refunds SET decision = ? WHERE id = ?", (decision, refund_id))


engine = Engine(
    f"sqlite:///{DATABASE}", workflows=Path(__file__).with_name("refund.xml"), handlers={"settle": settle}
)


@app.get("/")
def home() -> ResponseReturnValue:
    with transaction() as db:
        return dict(db.execute("SELECT coalesce(decision, 'open'), count(*) FROM refunds GROUP BY 1"))


@app.post("/refunds")
def ask_for_refund() -> ResponseReturnValue:
    reason = request.form.get("reason")
    try:
        with transaction() as db:  # The row and its workflow are there together, or neither is.
            refund_id = db.execute("INSERT INTO refunds (reason) VALUES (?)", (reason,)).lastrowid
            engine.start(
                "refund", {"refund_id": refund_id, "reason": reason}, ref=f"refund:{refund_id}", connection=db
            )
    except InvalidInput as error:
        return {"error": str(error)}, 400
    return {"id": refund_id}, 201


@app.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if request.method == "GET":
        return LOGIN_FORM
    name, password = request.form["name"], request.form["password"]
    user = user_named(name)
    if not (user and password and check_password_hash(user["password"], password)):
        abort(401)
    session["name"] = name
    back = request.args.get("next", "")
    return redirect(back if LOCAL_PATH.fullmatch(back) else "/ops/")


@app.route("/logout", methods=["GET", "POST"])
def logout() -> ResponseReturnValue:
    if request.method == "GET":
        return '<form method="post"><button>Sign out</button></form>'
    session.clear()
    return redirect("/login")


def user_named(name: str | None) -> sqlite3.Row | None:
    with transaction() as db:
        db.row_factory = sqlite3.Row
        return db.execute("SELECT * FROM users WHERE name = ?", (name,)).fetchone()


def signed_in(asking: Request) -> console.User | None:
    """The role is looked up on each request, so that taking it away counts at once."""
    own = app.session_interface.open_session(app, asking) or {}  # The console is an app of its own.
    user = user_named(own.get("name"))
    return console.User(f"user:{user['name']}", [user["role"]]) if user else None


operations = console.create_app(
    engine, authenticate=signed_in, login_url="/login", logout_url="/logout", home_url="/"
)
app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/ops": operations})  # type: ignore[method-assign]


@app.cli.command("init")
def init() -> None:
    """Creates the app's tables. The engine creates its own."""
    with transaction() as db:
        db.execute("CREATE TABLE IF NOT EXISTS refunds (id INTEGER PRIMARY KEY, reason, decision)")
        db.execute("CREATE TABLE IF NOT EXISTS users (name PRIMARY KEY, password, role)")


@app.cli.command("add-user")
@click.argument("name")
@click.argument("role")
@click.password_option()
def add_user(name: str, role: str, password: str) -> None:
    if not password:
        raise click.UsageError("The password is empty.")
    with transaction() as db:
        db.execute("REPLACE INTO users VALUES (?, ?, ?)", (name, generate_password_hash(password), role))
