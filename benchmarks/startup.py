"""Whole commands, from the start of Python to its end, against the imports that no such command can avoid."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import HEADER, race, under, within

__all__ = ["HEADER", "rows"]
ROOT = Path(__file__).parent.parent
IMPORTS = "import numpy, scipy.linalg, scipy.special, polars, typer, rich.console"
TARGETS = {
    "co2": "co2_ppm",
    "dnase": "density",
    "ethanol": "nox",
    "iris": "species",
    "motorcycle": "acceleration_g",
}


def run(*command, folder=ROOT, without=(), cache=None):
    """With an empty kernel cache unless one is given, and with bytecode and compiling as they are by default."""
    dropped = {"PYTHONDONTWRITEBYTECODE", "BATTEN_COMPILE", *without}
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    with tempfile.TemporaryDirectory() as empty:
        environment["NUMBA_CACHE_DIR"] = str(cache or empty)
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def batten(*arguments):
    return partial(run, sys.executable, "-m", "batten", *arguments)


def commands():
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "trees.batten")
        trees = "fit", "examples/trees.csv", "--target", "volume_ft3"
        batten(*trees, "--save", model)()
        timed = {
            f"`batten fit` on {name}.csv": (batten("fit", f"examples/{name}.csv", "--target", target), 5)
            for name, target in TARGETS.items()
        }
        named = batten(*trees, "--model", "polynomial")
        timed["`batten fit --model polynomial` on trees.csv"] = named, 1.5
        timed["`batten predict` on trees.csv"] = batten("predict", model, "examples/trees.csv"), 1.5
        timed["`batten show`"] = batten("show", model), 1.5
        timed["`batten --help`"] = batten("--help"), 1
        (imports, *times), _ = race(
            partial(run, sys.executable, "-c", IMPORTS), *(job for job, _ in timed.values())
        )
    for (work, (_, limit)), seconds in zip(timed.items(), times, strict=True):
        yield within(work, seconds, "the imports alone", imports, limit)


def first_command():
    """In a new clone each time. The first round fills uv's cache of downloads, so the best round has none."""
    (command, *_) = re.findall(r"^uv run batten .*", (ROOT / "README.md").read_text(), re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder:

        def clone_and_run():
            clone = tempfile.mkdtemp(dir=folder)
            run("git", "clone", "--quiet", ROOT, clone)
            run(
                *shlex.split(command),
                folder=clone,
                without=("PYTHONPATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"),
            )

        (seconds,), _ = race(clone_and_run, rounds=3)
    return under("The README's first command in a fresh clone, with installation", seconds, 15, "s")


def rows():
    yield from commands()
    if shutil.which("uv") and (ROOT / ".git").exists():
        yield first_command()
