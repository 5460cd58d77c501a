"""No state of numba's disk cache, and no setting of numba, may stop a fit."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import batten

LIFT = """
import numpy as np
from batten.kernels import jit, lift
jit.policy.use_twins = False
Z = np.empty((2, 1))
lift.lift(np.array([[3.0]]), np.array([[1, 0, 0, 0], [2, 0, 0, 0]]), np.array([[0.0, 1.0]] * 2), Z)
print(Z.ravel(), jit.__file__)
"""

LARGE = """
import os, numpy as np
from batten.kernels import lift
os.setpriority = lambda *_: None  # other tests keep every core busy
Z = np.empty((1, 400_000))
lift.lift(Z.T.copy(), np.zeros((1, 4), int), np.zeros((1, 2)), Z)
print(Z.sum(), "kernel" if lift.lift._compiled else "twin")
"""

FITS = """
import numpy as np, scipy.sparse, batten
rng = np.random.default_rng(0)
X = rng.random((700, 2))
y = 1 + 2 * X[:, 0]
for model, inputs in [
    (batten.PolynomialRegression(3), X),
    (batten.LinearRegression(), scipy.sparse.csr_array(X)),
    (batten.LinearRegression(solver="stochastic"), X),
    (batten.LocalRegression(0.2), X[:, :1]),
    (batten.LocalRegression(bandwidth=0.2, kernel="gaussian"), X[:, :1]),
]:
    assert abs(model.fit(inputs, y).predict(inputs) - y).max() < 1e-4, model
assert batten.PolynomialClassifier(1, solver="pla").fit(X[:50], y[:50] > 2).score(X[:50], y[:50] > 2) == 1
"""


def run(code, folder, **settings):
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name} | settings
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def install(folder):
    shutil.copytree(
        Path(batten.__file__).parent, folder / "batten", ignore=shutil.ignore_patterns("__pycache__")
    )
    return folder / "batten" / "kernels"


def compiles(folder, **settings):
    done = run(LIFT, folder, **settings)
    assert done.stdout.startswith(f"[3. 9.] {folder}")
    return "compiling" in done.stderr


def test_a_damaged_or_stale_entry_is_compiled_again(tmp_path):
    kernels = install(tmp_path)
    assert compiles(tmp_path)
    (code,) = kernels.glob("__pycache__/*.nbc")
    content = code.read_bytes()
    code.write_bytes(content[:200] + bytes(1000) + content[1200:])  # inside the machine code
    assert compiles(tmp_path)
    assert not compiles(tmp_path)
    (index,) = kernels.glob("__pycache__/*.nbi")
    index.write_bytes(index.read_bytes()[:20])
    assert compiles(tmp_path)
    with (kernels / "vectors.py").open("a") as helpers:
        helpers.write("# changed\n")
    assert compiles(tmp_path)


def test_a_first_large_job_does_not_wait_and_the_next_finds_its_kernel(tmp_path):
    cache = install(tmp_path) / "__pycache__"
    first = run(LARGE, tmp_path, BATTEN_COMPILE="")
    assert (first.stdout, first.stderr) == ("400000.0 twin\n", "")
    deadline = time.monotonic() + 240
    while (cache / "compiler.lock").exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not list(cache.glob("*.wanted"))
    assert run(LARGE, tmp_path, BATTEN_COMPILE="").stdout == "400000.0 kernel\n"


def test_an_install_with_nowhere_to_cache(tmp_path):
    """Files stand where the cache folders would go, which stops even the superuser."""
    (install(tmp_path) / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert compiles(tmp_path, HOME=str(tmp_path / "home"))
    assert run(LARGE, tmp_path, HOME=str(tmp_path / "home"), BATTEN_COMPILE="").stdout == "400000.0 twin\n"


def test_fits_run_with_the_compiler_switched_off(tmp_path):
    assert "compiling" not in run(FITS, tmp_path, NUMBA_DISABLE_JIT="1").stderr
