import time

import numpy as np
import scipy.sparse
from sklearn.linear_model import SGDRegressor

from batten import SGD, LinearRegression
from benchmarks.harness import HEADER, in_a_process, race, under, versus
from benchmarks.least_squares import data

__all__ = ["HEADER", "rows"]
FEATURES, CHUNK = 50_000, 500_000
PLANTED = np.random.default_rng(0).standard_normal(FEATURES)


def dense():
    X, y = data(1_000_000, 100)
    models = [
        LinearRegression(solver=SGD(max_iter=5, tol=None)),
        SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0),
    ]
    (ours, theirs), _ = race(*(lambda model=model: model.fit(X, y) for model in models), patience=8)
    losses = [np.mean((model.predict(X) - y) ** 2) for model in models]
    assert losses[0] <= losses[1]
    return versus(
        f"Five SGD epochs, 1e6 × 100 (loss {losses[0]:.4f}; the peer's {losses[1]:.4f})",
        ours,
        "`SGDRegressor`",
        theirs,
        3,
    )


def sparse_chunk(rng):
    """Ten nonzeros a row, one in each tenth of the columns."""
    columns = rng.integers(FEATURES // 10, size=(CHUNK, 10), dtype=np.int32) + np.arange(
        0, FEATURES, FEATURES // 10, dtype=np.int32
    )
    starts = np.arange(0, 10 * CHUNK + 1, 10, dtype=np.int32)
    X = scipy.sparse.csr_array((2 * rng.random(10 * CHUNK) - 1, columns.ravel(), starts), (CHUNK, FEATURES))
    return X, X @ PLANTED + 0.5 * rng.standard_normal(CHUNK)


def stream(rows):
    """Print each model's seconds and the relative error of its weights. Both see the same chunks."""
    models, times, rng = (
        [LinearRegression(solver="stochastic"), SGDRegressor(penalty=None)],
        [0.0, 0.0],
        np.random.default_rng(1),
    )
    for _ in range(rows // CHUNK):
        X, y = sparse_chunk(rng)
        for i, model in enumerate(models):
            start = time.perf_counter()
            model.partial_fit(X, y)
            times[i] += time.perf_counter() - start
    print(*times, *(np.linalg.norm(model.coef_ - PLANTED) / np.linalg.norm(PLANTED) for model in models))


def rows():
    yield dense()
    ours, theirs, error, their_error, peak = in_a_process(
        "from benchmarks.solvers import stream; stream(100_000_000)"
    )
    assert error < min(0.01, their_error)
    work = "`partial_fit`, 1e8 sparse rows, 50,000 features"
    yield versus(
        f"{work} (weights off by {error:.2%}; the peer's {their_error:.2%})",
        ours,
        "`SGDRegressor.partial_fit`",
        theirs,
        2,
    )
    yield under(f"{work}, whole process", peak, 1000, "MB")
