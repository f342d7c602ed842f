"""Runs `expenses/tests.py` under pytest. Django is set up once in a process, so it gets its own."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_django_app(tmp_path):
    command = [sys.executable, Path(__file__).with_name("manage.py"), "test", "expenses"]
    environment = os.environ | {"EXPENSES_SECRET_KEY": "only for tests"}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert "Ran 6 tests" in run.stderr
