"""`serve`, the demo and the Django view."""

import queue
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial

import httpx
import pytest

from wfcore_adapters.console import serve
from wfcore_adapters.console.samples import run_demo, sample_engine
from wfcore_adapters.errors import ConfigurationError

DJANGO_HOST = """
import asyncio, re, sys, django
from django.conf import settings
from django.test import AsyncClient, Client
from django.urls import re_path
from wfcore_adapters import Engine
from wfcore_adapters.console.django import console_view

settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["testserver"], SECRET_KEY="test",
    MIDDLEWARE=["django.middleware.csrf.CsrfViewMiddleware"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1], "ATOMIC_REQUESTS": True,
                           "OPTIONS": {"transaction_mode": "IMMEDIATE"}}},
)
django.setup()
engine = Engine(f"sqlite:///{sys.argv[1]}")
view = console_view(engine, authenticate=lambda r: ("user:dj", ["fulfilment"]) if r.COOKIES.get("in") else None,
                    login_url="/login")
urlpatterns = [re_path(r"^ops/(?P<path>.*)$", view), re_path(r"^(?P<shop>\\w+)/ops/(?P<path>.*)$", view)]

client, address = Client(enforce_csrf_checks=True), f"/ops/reviews/{sys.argv[2]}"
assert client.get("/ops/tasks").url == "/login?next=%2Fops%2Ftasks"
assert client.get("/ops/static/console.css")["Content-Type"].startswith("text/css")
client.cookies["in"] = "yes"
assert 'href="/north/ops/tasks"' in client.get("/north/ops/").text
token = re.search('name="csrf" value="(.*?)"', client.get(address).text)[1]
assert client.cookies["wfcore_console_csrf"]["path"] == "/ops"
assert client.post(address, {"command": "claim", "revision": 1}).status_code == 403
assert client.post(address, {"command": "claim", "revision": 1, "csrf": token})["Location"].startswith(address)
under_asgi = AsyncClient(enforce_csrf_checks=True)
under_asgi.cookies = client.cookies
asyncio.run(under_asgi.post(address, {"command": "note", "note": "Grüße", "revision": 2, "csrf": token}))
"""


@contextmanager
def running(server):
    links, stop = queue.Queue(), threading.Event()
    thread = threading.Thread(target=server, kwargs={"port": 0, "announce": links.put, "stop": stop})
    thread.start()
    try:
        with httpx.Client(trust_env=False) as client:
            yield client, links.get(timeout=60)
    finally:
        stop.set()
        thread.join()


def test_only_the_link_opens_the_local_console(engine, failed):
    failed("order:7")
    with running(partial(serve, engine)) as (client, link), running(partial(serve, engine)) as (_, other):
        root = re.fullmatch(r"(http://127\.0\.0\.1:\d+/)\?token=[\w-]{43}", link)[1]
        for query in ("", "?token=", "?token=é", "?" + other.partition("?")[2]):
            assert client.get(root + query).status_code == 401
        assert client.get(link, headers={"Host": "example.org"}).status_code == 400
        client.cookies.clear()
        assert "order:7" in client.get(link).text
        assert client.get(f"{root}overview").status_code == 200
    with pytest.raises(httpx.ConnectError):
        httpx.get(link, trust_env=False)


def test_the_local_console_keeps_to_the_roles_given(engine, failed):
    failed("order:7")
    with running(partial(serve, engine, actor="user:me", roles=["lead"])) as (client, link):
        page = client.get(link).text
    assert ("user:me" in page, "order:7" in page) == (True, False)


def test_a_port_in_use_is_named(engine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigurationError, match=f"port {port}"):
            serve(engine, port=port, announce=print)


def test_the_demo_serves_its_cases():
    with running(run_demo) as (client, link):
        page = client.get(link).text
    assert all(text in page for text in ("badge overdue", "badge outcome_unknown", "badge in_review"))


def test_every_sample_case_can_be_settled(sqlite_url):
    corrections = {
        "unknown_warehouse": {"warehouse": "W-2"},
        "bad_address": {"address": {"postcode": "20095", "city": "Hamburg"}},
        "bad_price": {"article": {"price": 7}},
    }
    with sample_engine(sqlite_url) as engine:
        assert engine.reviews.disturbances()[0].count == 4
        for entry in engine.reviews.list():
            engine.reviews.release(
                entry.id,
                actor="user:demo",
                set=corrections.get(entry.code),
                checked=entry.unknown,
                note="Looked",
            )
        for task, outcome in zip(engine.tasks.list(), ("approve", "reject"), strict=True):
            engine.tasks.complete(task.id, outcome)
        engine.run_due()
        assert engine.reviews.list() == []


def test_django_mounts_it_with_its_own_login(engine, sqlite_url, failed):
    entry = failed()
    # Django's settings are made once per process.
    command = [sys.executable, "-c", DJANGO_HOST, sqlite_url.removeprefix("sqlite:///"), entry.id]
    host = subprocess.run(command, capture_output=True, text=True)
    assert host.returncode == 0, host.stderr
    entry = engine.reviews.get(entry.id)
    assert (entry.assignee, entry.log[-1].note) == ("user:dj", "Grüße")
