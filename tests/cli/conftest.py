import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

from wfcore_adapters.cli import main


class CommandLine:
    """Calls `wfcore` in an empty folder, in this process or in one of its own."""

    def __init__(self):
        self.processes = []

    def __call__(self, *args, status=0, input=None):
        result = CliRunner().invoke(main, [str(arg) for arg in args], input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout_bytes, parse_float=Decimal)

    def fails(self, *args, status=1, **options):
        return self(*args, status=status, **options).stderr

    def flow(self, tasks, name="flow"):
        Path(f"{name}.xml").write_text(f'<workflow id="{name}">{tasks}</workflow>', encoding="utf-8")
        return f"{name}.xml"

    def app(self, code="", **keywords):
        """Writes a module whose `engine` is on the default database, and returns the options that name it."""
        head = f'from wfcore_adapters import *\nengine = Engine("sqlite:///wfcore.db", **{keywords!r})\n'
        Path("host_app.py").write_text(head + code, encoding="utf-8")
        return "--app", "host_app:engine"

    def start(self, *args):
        return self.json("start", *args)["id"]

    def spawn(self, *args, env=None, stdout=subprocess.PIPE):
        process = subprocess.Popen(
            [sys.executable, "-m", "wfcore_adapters", *args],
            stdout=stdout,
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
        )
        self.processes.append(process)
        return process

    def process(self, *args, status=0, **options):
        process = self.spawn(*args, **options)
        out, err = process.communicate(timeout=120)
        assert process.returncode == status, err
        assert b"Traceback" not in err
        return out, err


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("WFCORE_DB", "WFCORE_SMTP", "WFCORE_MAIL_FROM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WFCORE_ACTOR", "user:test")
    command_line = CommandLine()
    yield command_line
    sys.modules.pop("host_app", None)
    for process in command_line.processes:
        with process:
            process.kill()
