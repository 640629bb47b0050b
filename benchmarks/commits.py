"""Taking a measurement with the library as another commit had it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent

Measure = Callable[[], dict[str, float]]
"""A function at the top level of a benchmark whose import runs nothing."""


def pop_commit() -> str | None:
    """The first argument, unless it is an option. The others stay for `timing.data_dir`."""
    is_given = len(sys.argv) > 1 and not sys.argv[1].startswith("-")
    return sys.argv.pop(1) if is_given else None


def measure_commit(measure: Measure, commit: str) -> dict[str, float]:
    """In a process of its own, with today's benchmarks and this command's options."""
    module, name = Path(measure.__code__.co_filename).stem, measure.__name__
    code = f"import json, benchmarks.{module} as b; print(json.dumps(b.{name}()))"
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "cb_ppl", "models"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        Path(folder, "models").rename(Path(folder, "cb_models"))
        shutil.copytree(ROOT / "benchmarks", Path(folder, "benchmarks"))
        # -P keeps the working directory, which may hold today's library, off the path.
        command = [sys.executable, "-P", "-c", code, *sys.argv[1:]]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": folder}))


def compare(measure: Measure, commit: str) -> None:
    """Print the figures of this checkout and of the commit, and their ratios."""
    table = pd.DataFrame({"here": measure(), commit: measure_commit(measure, commit)})
    print(table.assign(ratio=table["here"] / table[commit]).round(3))
