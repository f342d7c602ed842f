import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_examples_pass_without_this_repositorys_settings(tmp_path):
    folders = [readme.parent for readme in EXAMPLES.glob("*/README.md")]
    for folder in folders:
        shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert [folder.name for folder in folders if f"\n{folder.name}/test_" not in run.stdout] == []
