"""Timing, memory, and the rows of a table. A time is reported only after the answers have been compared."""

import gc
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np

warnings.simplefilter("ignore")
HEADER = ["Work", "batten", "Peer", "Peer's", "Ratio", "Target"]
ROUNDS = 5


def race(*contenders, rounds=ROUNDS):
    """Each function's least time and its answer. All run as often, in turns, so that noise hits them alike."""
    times, answers = [[] for _ in contenders], [None] * len(contenders)
    for _ in range(rounds):
        for i, function in enumerate(contenders):
            gc.collect()
            time.sleep(0.15)  # idle BLAS threads spin for a while, which would slow the next contender
            start = time.perf_counter()
            answers[i] = function()
            times[i].append(time.perf_counter() - start)
    return [min(own) for own in times], answers


def best_settings(trial, candidates, allowed=np.inf):
    """Tune a peer: the fastest settings whose `trial` returns an error within `allowed`, or else the most exact."""
    times, errors = race(*(partial(trial, **settings) for settings in candidates), rounds=1)
    ranks = [
        (max(np.nan_to_num(error, nan=np.inf), allowed), t) for error, t in zip(errors, times, strict=True)
    ]
    return candidates[ranks.index(min(ranks))]


def spelled(settings):
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def agree(ours, theirs, tolerance):
    gap = np.abs(np.asarray(ours) - theirs).max() / np.abs(theirs).max()
    assert gap <= tolerance, f"the answers differ by {gap:.1e}, and {tolerance:.0e} is allowed"


def seconds(value):
    return f"{value:.3g} s" if value >= 0.9995 else f"{1e3 * value:.3g} ms"


def verdict(target, met):
    return f"{target}: {'met' if met else '**missed**'}"


def versus(work, ours, peer, theirs, *targets):
    """A row on which batten should be so many times as fast. A second target is an aim beyond the first."""
    ratio = theirs / ours
    goals = [verdict(f"{'aim ' * i}{target:g}×", ratio >= target) for i, target in enumerate(targets)]
    return [
        work,
        seconds(ours),
        peer,
        seconds(theirs),
        f"{ratio:.3g}× as fast" if ratio < 999 else f"{ratio:,.0f}× as fast",
        "; ".join(goals),
    ]


def within(work, ours, other, theirs, *limits):
    """A row on which batten should take at most so many times as long."""
    goals = [verdict(f"{'aim ' * i}≤ {limit:g}×", ours / theirs <= limit) for i, limit in enumerate(limits)]
    return [work, seconds(ours), other, seconds(theirs), f"{ours / theirs:.3g}× the time", "; ".join(goals)]


def under(work, value, limit, unit):
    return [work, f"{value:.3g} {unit}", "", "", "", verdict(f"< {limit:g} {unit}", value < limit)]


def extra_megabytes(function):
    """The peak of what Python and NumPy allocate during a call."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def in_a_process(code, *arguments, environment=None):
    """Run code on its own. Return the numbers on its last line, then its peak resident megabytes (Linux)."""
    peak = "\nimport re; print(int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]) * 1024 / 1e6)"
    done = subprocess.run(
        [sys.executable, "-c", code + peak, *map(str, arguments)],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [float(word) for line in done.stdout.splitlines()[-2:] for word in line.split()]


def in_r(expression, rounds=ROUNDS, **vectors):
    """The least time and the value of an R expression, timed inside R; None if R is absent."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, values in vectors.items():
            values.tofile(Path(folder, name))
        code = "".join(
            f'{name} <- readBin("{name}", "double", {len(values)});' for name, values in vectors.items()
        )
        code += f"t <- Inf; for (i in 1:{rounds}) t <- min(t, system.time(v <- {expression})[[3]]);"
        subprocess.run(
            ["Rscript", "-e", code + 'writeBin(c(t, as.vector(v)), "out")'],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        out = np.fromfile(Path(folder, "out"))
    return out[0], out[1:]
