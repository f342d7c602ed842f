"""The commands in each web example's README run as written, in a copy of its folder. They include its own tests."""

import os
import pty
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url

from support.postgres import sql

EXAMPLES = Path(__file__).parents[1] / "examples"
ANSWERS = {
    r"Username[^\n]*: $": "clerk",
    r"Email address: $": "",
    r"(Password|Password \(again\)|confirmation): $": "open-sesame",
}
LAST_WORDS = {"django_app": 'name="password"', "fastapi_app": '{"id":1,"seats":10}', "flask_app": '{"id":1}'}


@pytest.fixture
def on_postgres(postgres_server):
    """The variables that the READMEs name, for a new database."""
    name, login = f"example_{uuid.uuid4().hex}", conninfo_to_dict(postgres_server.url)
    url = make_url(postgres_server.url).set(drivername="postgresql+psycopg", database=name)
    sql(postgres_server.url, f"CREATE DATABASE {name}")
    yield {f"PG{key.upper()}": login[key] for key in ("host", "port", "user", "password") if key in login} | {
        "EXPENSES_POSTGRES": name,
        "SIGNUPS_DB": url.render_as_string(hide_password=False),
    }
    sql(postgres_server.url, f"DROP DATABASE {name} WITH (FORCE)")


def at_a_terminal(script, folder, variables):
    """Returns what it printed. It must succeed, and what it put in the background must still run by then."""
    ours, theirs = pty.openpty()
    script += 'test "$(jobs -p)" = "$(jobs -rp)"\necho "All ran."\n'
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    shell = subprocess.Popen(
        ["bash", "-ec", f"trap 'echo The end.' EXIT\n{script}"],
        cwd=folder,
        env=os.environ | path | variables,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    os.close(theirs)
    printed = ""
    try:
        while "The end." not in printed:
            printed += os.read(ours, 65536).decode(errors="replace")
            for prompt, answer in ANSWERS.items():
                if re.search(prompt, printed):
                    os.write(ours, f"{answer}\n".encode())
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
        os.close(ours)
    assert "All ran." in printed, printed
    return printed


@pytest.mark.parametrize(
    ("example", "database"),
    [*((name, "sqlite") for name in LAST_WORDS), ("django_app", "postgres"), ("fastapi_app", "postgres")],
)
def test_the_readme_runs(example, database, tmp_path, request):
    folder = shutil.copytree(EXAMPLES / example, tmp_path / example, ignore=shutil.ignore_patterns("*.db*"))
    [(packages, script)] = re.findall(
        r"```sh\npip install (.*?)\n(.*?)```", (folder / "README.md").read_text(), re.S
    )
    for wanted in map(Requirement, shlex.split(packages)):
        assert version(wanted.name) in wanted.specifier
    with socket.create_server(("127.0.0.1", 0)) as probe:
        script = re.sub(r"\b[58]000\b", str(probe.getsockname()[1]), script)

    variables = request.getfixturevalue("on_postgres") if database == "postgres" else {}
    assert LAST_WORDS[example] in at_a_terminal(script, folder, variables)
    assert any(folder.glob("*.db")) == (database == "sqlite")
