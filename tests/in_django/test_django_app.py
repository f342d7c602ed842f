"""The Django app in a real project. Django is set up once in a process, so each command gets its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from support.postgres import sql

SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": "my shop?.db",
    "OPTIONS": {"transaction_mode": "IMMEDIATE"},
}


def postgres(url):
    options = conninfo_to_dict(url)
    return {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}


class Project:
    def __init__(self, folder):
        self.folder = shutil.copytree(Path(__file__).with_name("project"), folder)

    def begin(self, *arguments, database=SQLITE, **settings):
        more = json.dumps({"DATABASES": {"default": database}, **settings})
        return subprocess.Popen(
            [sys.executable, "-m", "django", *arguments],
            cwd=self.folder,
            env=os.environ | {"DJANGO_SETTINGS_MODULE": "settings", "MORE_SETTINGS": more},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def manage(self, *arguments, status=0, **settings):
        with self.begin(*arguments, **settings) as process:
            output, _ = process.communicate()
        assert process.returncode == status, output
        return output

    def write(self, name, text):
        (self.folder / name).write_text(text)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.mark.parametrize("processes", ["1", "2"])
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_under_djangos_test_runner(project, kind, processes, request):
    database = SQLITE
    if kind == "postgres":
        url = request.getfixturevalue("postgres_server").url
        database = postgres(url) | {"TEST": {"NAME": f"test_{uuid.uuid4().hex}"}}
    output = project.manage(
        *("test", "cases", "--parallel", processes),
        database=database | {"ATOMIC_REQUESTS": True},
        WFCORE={"around_handler": "crm.workflows.around"},
    )
    assert "Ran 9 tests" in output
    assert list(project.folder.glob("*.db*")) == []


def test_manage_py_has_the_commands(project):
    project.manage("migrate")
    project.manage("wfcore", "start", "make_group", "--input", "name=a")
    project.manage("wfcore", "cron-resume")
    listed = json.loads(project.manage("wfcore", "list", "--json"))
    assert sorted((each["workflow"], each["status"]) for each in listed) == [
        ("greeting", "completed"),
        ("make_group", "completed"),
    ]
    assert "dead-letters" in project.manage("wfcore")
    assert "there is no instance" in project.manage("wfcore", "show", "absent", status=1)


def test_the_checks_name_file_and_line_and_open_no_database(project):
    assert "no issues" in project.manage("check")
    project.write(
        "shop/workflows/b.xml", '<workflow id="b">\n<task type="call" id="a" handler="gret"/></workflow>'
    )
    output = project.manage("check", database=SQLITE | {"OPTIONS": {}})
    assert "b.xml:2:1: warning: the handler 'gret' is not registered" in output
    assert '"transaction_mode": "IMMEDIATE"' in output

    project.write(
        "shop/workflows/b.xml", '<workflow id="b">\n<task type="call" id="a" handler="greet"/></workflow>'
    )
    assert "b.xml:2:1: " in project.manage("check", status=1)
    project.write(
        "shop/workflows/c.py",
        "from wfcore_adapters import flow\n@flow.workflow\ndef c() -> None:\n    open('x')\n",
    )
    assert "c.py:4:5: " in project.manage("check", status=1)
    assert list(project.folder.glob("*.db*")) == []


@pytest.mark.parametrize(
    ("settings", "module", "message"),
    [
        ({"WFCORE": {"CONCURRENCY": 2}}, "", "WFCORE takes no 'CONCURRENCY'; did you mean 'concurrency'"),
        ({"WFCORE": {"concurrency": 0}}, "", "concurrency must be"),
        ({"WFCORE": []}, "", "WFCORE must be a dict"),
        ({"WFCORE": {"database": "other"}}, "", "the database 'other'"),
        ({"WFCORE": {"handlers": {"a": "crm.absent"}}}, "", "'crm.absent', which cannot be imported"),
        ({"database": SQLITE | {"NAME": ":memory:"}}, "", "needs the path of a file"),
        (
            {},
            "from wfcore_adapters.django import engine\nengine.handler(print)",
            "mark handlers with @flow.step",
        ),
        ({}, "from wfcore_adapters import flow\n@flow.step\ndef count(): ...", "both the step `count`"),
    ],
)
def test_a_mistake_is_named(project, settings, module, message):
    project.write("shop/workflows/extra.py", module)
    assert message in project.manage("check", "--tag", "wfcore", status=1, **settings)


_ROUNDS = """
from shop.workflows.more.groups import count_groups, make_group
from wfcore_adapters.django import engine
while name := input():
    for call in [count_groups() for _ in range(10)] + [make_group(f"{name}{n}") for n in range(10)]:
        engine.start(call)
    engine.run_due()
    print(len(engine.instances(status="completed")), len(engine.reviews.list()), flush=True)
"""


def test_no_step_fails_after_a_restart_of_the_database(project, own_postgres_server):
    sql(own_postgres_server.url, 'CREATE ROLE "the owner" SUPERUSER')
    database = postgres(own_postgres_server.url) | {"CONN_MAX_AGE": None}
    database["OPTIONS"]["assume_role"] = "the owner"
    project.manage("migrate", database=database)
    owners = sql(
        own_postgres_server.url, "SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'wfcore'"
    )
    assert owners == [("the owner",)]
    with project.begin("shell", "--verbosity=0", "--command", _ROUNDS, database=database) as process:
        for name, completed in (("before", 30), ("after", 60)):
            print(name, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{completed} 0\n"
            own_postgres_server.restart(crash=True)
        process.communicate("\n")


def test_django_is_imported_only_for_the_app():
    code = "import sys; from wfcore_adapters import Engine, cli, flow; sys.exit('django' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_manuals_page_runs(project):
    shutil.rmtree(project.folder / "shop/workflows")
    base = project.folder / "settings.py"
    base.write_text(base.read_text().replace('"wfcore_adapters.django", ', ""))
    page = (Path(__file__).parents[2] / "docs/django.md").read_text()
    for name, text in re.findall(r'```python title="(.*?)"\n(.*?)```', page, re.S):
        project.write(name, text)
    output = project.manage("test", "shop", "--settings=site_settings")
    assert "Ran 1 test" in output
    assert "no issues" in output
