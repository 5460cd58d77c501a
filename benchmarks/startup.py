import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import HEADER, in_a_process, race, under

__all__ = ["HEADER", "rows"]
EXAMPLES = Path(__file__).parent.parent / "examples"

TIMED_FIT = """
import contextlib, io, sys, time
import batten.api.door
from batten.cli import app
start = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()):
    app(["fit", *sys.argv[1:]], standalone_mode=False)
print(time.perf_counter() - start)
"""


def rows():
    def command(*arguments):
        return lambda: subprocess.run(
            [sys.executable, "-m", "batten", *arguments], check=True, capture_output=True
        )

    yield under("`batten --help`", race(command("--help"))[0][0], 0.5, "s")
    for name, target, what in [
        ("trees", "volume_ft3", "a polynomial"),
        ("motorcycle", "acceleration_g", "polynomial against local, nested"),
    ]:
        arguments = [EXAMPLES / f"{name}.csv", "--target", target]
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (
                in_a_process(TIMED_FIT, *arguments, environment=os.environ | {"NUMBA_CACHE_DIR": cache})[0]
                for _ in range(4)
            )
        yield under(f"`batten fit` on {name}.csv ({what}), after its imports", min(later), 1, "s")
        yield under("The same, first ever run, with compilation", first, 20, "s")
    yield [
        "The whole command on trees.csv",
        f"{race(command('fit', EXAMPLES / 'trees.csv', '--target', 'volume_ft3'), rounds=3)[0][0]:.3g} s",
        "",
        "",
        "",
        "",
    ]
