"""Each NumPy twin against its compiled kernel, on the arguments that real fits pass to it."""

import math
import subprocess
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import batten
from batten import LinearRegression, LocalRegression, PolynomialRegression
from batten.basis.levels import row_keys
from batten.kernels import jit
from batten.kernels.arithmetic import product_error, sum_rows
from batten.kernels.jit import Kernel, policy
from tests.support import EXAMPLES, quiet

# The positions of the high and low parts that a double-double kernel writes.
PAIRS = {
    "product": (4, 5),
    "add_scaled": (3, 4),
    "gradient": (7, 8),
    "sparse_gradient": (7, 8),
    "convert": (3, 4),
    "power_tables": (3, 4),
}
SAME_BITS = {"lift", "extent", "shift_rows", "shift_columns", "row_keys", "line_radii"}
SAME_BITS_TOO = {"gram_from_moments", "piece_moments", "find_pieces", "spline_values"}


def exact_size(name, arguments):
    """The size of the terms that a double-double kernel adds up."""
    sizes = [np.abs(a).max(initial=1.0) for a in arguments if isinstance(a, np.ndarray) and a.dtype == float]
    return 1e3 * max(sizes) ** (1 if name == "power_tables" else 2)


@pytest.fixture
def compared(monkeypatch):
    """Run both forms at every call of a kernel that has a twin, and collect their names."""
    names = set()

    def call(kernel, *arguments):
        if kernel.plain is kernel.function:
            return kernel.compiled(*arguments)
        name, copies = kernel.__name__, [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments]
        with np.errstate(all="ignore"):
            total = kernel.plain(*copies)
        returned = kernel.compiled(*arguments)
        assert total is returned or total == pytest.approx(returned, rel=1e-9)
        names.add(name)
        if name == "compress":  # node 0 is no node
            copies[-1][0] = arguments[-1][0] = 0
        if name == "slide":  # each leaves out the queries that it is unsure of
            lacking = np.isnan(copies[-1] + arguments[-1]).any(axis=1)
            assert lacking.mean() <= np.isnan(arguments[-1][:, 0]).mean() + 0.05
            copies[-2], copies[-1][lacking] = arguments[-2], arguments[-1][lacking]
        if name == "find_pieces":  # only the kernel needs a table
            copies[2] = arguments[2]
        if name == "add_moments":  # only the staircase holds moments
            for own in (copies, arguments):
                for sums, widths in ((own[-2], own[-4]), *((each, own[-3]) for each in own[-1])):
                    sums[len(widths) :] = 0
                    sums[: len(widths)] *= np.arange(sums.shape[1]) < widths[:, None]
        hi, lo = PAIRS.get(name, (None, None))
        if hi:
            gap = (copies[hi] - arguments[hi]) + (copies[lo] - arguments[lo])
            assert np.abs(gap).max(initial=0) <= 1e-30 * exact_size(name, arguments), name
        for i, (plain, compiled) in enumerate(zip(copies, arguments, strict=True)):
            if i in (hi, lo) or np.array_equal(plain, compiled, equal_nan=True):
                continue
            if name in SAME_BITS | SAME_BITS_TOO or compiled.dtype != float:
                assert_array_equal(plain, compiled, name)
            elif name in ("combine", "gradient", "sparse_gradient"):
                assert_allclose(plain, compiled, 3e-16, 1e-30 * exact_size(name, arguments), err_msg=name)
            else:
                assert_allclose(plain, compiled, 1e-9, 1e-12 * np.nanmax(np.abs(compiled)), err_msg=name)
        return returned

    monkeypatch.setattr(Kernel, "__call__", call)
    return names


@pytest.mark.parametrize("intercept", [True, False])
def test_global_fits(compared, intercept):
    rng = np.random.default_rng(0)
    X, y, w = rng.uniform(1, 3, (150, 30)), rng.normal(size=(150, 2)), rng.random(150)
    with quiet():
        for rows in (X, np.asfortranarray(X), X[:, :3]):
            LinearRegression(fit_intercept=intercept).fit(rows, y, sample_weight=w)
        for d, degree in ((1, 9), (3, 4), (2, "auto")):
            PolynomialRegression(degree, fit_intercept=intercept).fit(
                X[:, :d], y[:, 0], sample_weight=w
            ).predict(X[:, :d])
        PolynomialRegression(3).fit(X[:, :1], X[:, 0] ** 3)
        LinearRegression(fit_intercept=intercept).fit(csr_array(X * (X > 2)), y, sample_weight=w)
    row_keys(np.array([[0.0, 1.0], [-0.0, 1.0]]), 7)
    row_keys(X, 2**62, X.min(axis=0), np.full(30, 4.0))
    assert compared >= {*PAIRS, *SAME_BITS, "narrow_scatter"} - {"line_radii"}


@pytest.mark.parametrize("weighted", [False, True])
def test_the_twins_that_only_stand_in(compared, weighted):
    rng = np.random.default_rng(0)
    X, y, w = rng.random((12_001, 4)), rng.normal(size=(12_001, 2)), rng.random(12_001) if weighted else None
    with quiet():
        PolynomialRegression(6).fit(X, y, sample_weight=w)
        table = {
            "a": X[:, 0],
            "b": X[:, 1],
            "c": X[:, 2],
            "y": y[:, 0],
            "w": w if weighted else 1 + 0 * X[:, 0],
        }
        batten.fit(table, "y ~ s(a) + s(b) + c", weight="w")
    assert compared >= {"add_moments", "gram_from_moments", "piece_moments"}


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("kernel", ["tricube", "epanechnikov", "gaussian"])
@pytest.mark.parametrize(
    "settings", [{"span": 0.4, "degree": 2}, {"span": 0.05, "robust": 2}, {"bandwidth": 0.4}]
)
def test_local_fits(compared, d, kernel, settings):
    rng = np.random.default_rng(d)
    X, queries = rng.normal(size=(120, d)).round(1), 2 * rng.normal(size=(30, d))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.standard_t(2, 120)
    with quiet():
        model = LocalRegression(kernel=kernel, **settings).fit(X, y, sample_weight=rng.integers(1, 4, 120))
        model.predict_interval(queries, kind="simultaneous")
    assert "fit_windows" in compared


@pytest.mark.parametrize(
    ("settings", "kernels"),
    [
        ({"span": 0.3, "robust": 1}, {"slide", "compress"}),
        ({"span": 0.004, "kernel": "epanechnikov"}, {"slide"}),
        ({"bandwidth": 0.5, "kernel": "tricube", "degree": 2}, {"slide"}),
        ({"bandwidth": 0.5}, {"box_moments", "box_series"}),
    ],
)
def test_large_local_fits_on_a_line(compared, settings, kernels):
    rng = np.random.default_rng(0)
    X = 1e6 + rng.normal(size=(3000, 1))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.standard_t(2, 3000)
    with quiet():
        model = LocalRegression(**settings).fit(X, y, sample_weight=rng.integers(1, 4, 3000))
        model.predict(X), model.gradient(X[:100])
    assert compared >= kernels


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("rate", "batch", "intercept"), [("auto", 1, True), ("auto", 7, False), (0.01, 3, True)]
)
def test_stochastic_steps(compared, sparse, rate, batch, intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 6)) * (rng.random((200, 6)) < 0.4), rng.normal(size=200)
    solver = batten.SGD(learning_rate=rate, batch_size=batch, max_iter=2, tol=None)
    model = LinearRegression(alpha=3.0, fit_intercept=intercept, solver=solver)
    with quiet():
        model.fit(X := csr_array(X) if sparse else X, y, sample_weight=rng.random(200)).partial_fit(X, y)
    assert compared >= ({"sparse_steps", "sparse_columns"} if sparse else {"dense_steps"})


def test_a_twin_stands_in_until_it_has_cost_what_compiling_does():
    bearable = jit.until_repaid(3.0, float)
    assert [bearable(seconds) for seconds in (4, 2, 2, 1, 1)] == [False, True, False, True, False]


def test_products_and_sums_are_exact():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 500)) * 10.0 ** rng.integers(-100, 100, (2, 500))
    a[0], b[0] = 1.7e308, 1 / 3
    for x, y, error in zip(a, b, product_error(a, b, a * b), strict=True):
        assert Fraction(x) * Fraction(y) == Fraction(x * y) + Fraction(error)
    values = np.r_[1e15, rng.normal(size=100), -1e15]
    assert sum_rows(values, 0 * values)[0] == math.fsum(values)


def test_interchangeable_twins_retire_and_others_do_not(monkeypatch):
    served = []
    for interchangeable in (True, False):
        kernel = Kernel(lambda n: None, False)
        kernel.twin(lambda n: n < 10, interchangeable)(lambda n: served.append("twin"))
        monkeypatch.setattr(Kernel, "compiled", lambda _, n: served.append("kernel"))
        for seconds, n in ((1.0, 1), (1.0, 10), (0.0, 1)):
            monkeypatch.setattr(policy, "twin_seconds", seconds)
            kernel(n)
    assert served == ["twin", "kernel", "kernel", "twin", "kernel", "twin"]


@pytest.mark.parametrize("interchangeable", [True, False])
def test_a_twin_stands_in_until_its_kernel_is_compiled(monkeypatch, interchangeable):
    """One that rounds differently stays, so that the moment does not matter."""
    cache, requests = [None], []
    kernel = Kernel(lambda n: None, False)
    kernel.twin(interchangeable=interchangeable, bearable=lambda n: n < 10)(lambda n: "twin")
    kernel._entry = SimpleNamespace(load=lambda: cache[0], request=lambda: requests.append(1))
    monkeypatch.setattr(policy, "waits", False)
    monkeypatch.setattr(jit, "_LOOK_SECONDS", 1e-9)
    assert [kernel(1), kernel(1), len(requests)] == ["twin", "twin", 1]
    cache[0] = lambda n: "kernel"
    assert kernel(1) == ("kernel" if interchangeable else "twin")
    assert kernel(10) == "kernel"


SMALL_FITS = """
import sys, warnings
from pathlib import Path
import polars as pl, batten
warnings.simplefilter("ignore")
for name in ("cars", "co2", "dnase", "ethanol", "iris", "motorcycle", "trees"):
    path = Path(sys.argv[1], f"{name}.csv")
    table = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
    X, y = table[:, :-1], table[:, -1]
    if y.dtype == pl.String:
        batten.PolynomialClassifier().fit(X, y).predict_proba(X)
        continue
    for kind in (batten.LinearRegression, batten.PolynomialRegression, batten.LocalRegression):
        kind().fit(X, y).predict_interval(X, kind="simultaneous")
    assert "numba" not in sys.modules, path
assert "numba" not in sys.modules
"""


def test_small_fits_never_import_numba():
    subprocess.run([sys.executable, "-c", SMALL_FITS, EXAMPLES], check=True)


SMALL_COMMAND = """
import sys
from batten.cli import app
app(["fit", sys.argv[1], "--target", "distance_ft"], standalone_mode=False)
assert not {"numba", "sklearn", "pandas", "matplotlib", "scipy.optimize", "scipy.stats"} & set(sys.modules)
"""


def test_a_small_command_imports_no_large_library_that_it_does_not_use():
    subprocess.run([sys.executable, "-c", SMALL_COMMAND, EXAMPLES / "cars.csv"], check=True)
