"""Python workflows beside their XML twins: `python -m benchmarks.python`."""

import importlib.util
import itertools
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measuring import duration, heading, interleaved, require, row, seconds, sqlite_url, typical
from wfcore_adapters.engine.facade import Engine

_STEP = "from wfcore_adapters import flow\n@flow.step\ndef step(value: int) -> int:\n    return value + 1\n"
_CALL = '<task type="call" id="t%d" handler="step" into="n"><param name="value">{{ n }}</param></task>'
_modules = itertools.count()


def _imported(folder: str, body: str) -> Any:
    path = Path(folder, f"bench_{next(_modules)}.py")
    path.write_text(
        f"{_STEP}@flow.workflow\ndef bench(n: int) -> int:\n{body}    return n\n", encoding="utf-8"
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec
    assert spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _per_step(workflow: Any, **options: Any) -> float:
    with sqlite_url() as url, Engine(url, workflows=workflow, **options) as engine:
        engine.run_due()
        took = seconds(lambda: (engine.start_many("bench", [{"n": 0}] * 1000), engine.run_due()))
        require(engine.result(engine.instances(limit=1)[0].id) == 10, "each step has run")
        return took / 10_000


def _steps(folder: str) -> None:
    module = _imported(folder, "    n = step(n)\n" * 10)
    tasks = (
        "".join(_CALL % i for i in range(10)) + '<task type="return" id="done"><value>{{ n }}</value></task>'
    )
    twin = f'<workflow id="bench"><input name="n" type="integer"/>{tasks}</workflow>'
    runs = {
        "a step in XML": partial(_per_step, twin, handlers={"step": module.step}),
        "a step in Python": partial(_per_step, module.bench),
    }
    for work, took in interleaved(runs, 9).items():
        row(f"{work}, through the engine on SQLite", duration(took))


def _translating(folder: str) -> None:
    block = "    if n > {0}:\n        n = step(n + {0})\n    else:\n        n = step(n * {0})\n"
    for lines in (20, 200, 2000):
        body = "".join(map(block.format, range(lines // 4)))
        workflows = iter([_imported(folder, body).bench for _ in range(5)])
        with sqlite_url() as url, Engine(url) as engine:
            took = typical(lambda found=workflows: engine.validate(next(found)), 5)
        row(f"translating and checking {lines:,} lines", duration(took))


if __name__ == "__main__":
    heading("Python workflows", ["work", "takes"])
    with tempfile.TemporaryDirectory() as folder:
        _steps(folder)
        _translating(folder)
