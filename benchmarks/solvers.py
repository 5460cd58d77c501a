import time

import numpy as np
import scipy.sparse
from sklearn.linear_model import SGDRegressor

from batten import SGD, LinearRegression
from benchmarks.harness import HEADER, best_settings, in_a_process, race, spelled, under, versus
from benchmarks.least_squares import data

__all__ = ["HEADER", "rows"]
FEATURES, CHUNKS, ROWS_PER_FEATURE = 50_000, 200, 10


def peer(**settings):
    """The rows are in random order already, so the peer is spared its shuffle."""
    return SGDRegressor(penalty=None, shuffle=False, tol=None, **settings)


def constant_steps(*steps):
    """Each with and without averaging."""
    constant = [{"learning_rate": "constant", "eta0": step} for step in steps]
    return [*constant, *(settings | {"average": True} for settings in constant)]


def dense():
    X, y = data(1_000_000, 100)

    def loss(model):
        return np.mean((model.predict(X) - y) ** 2)

    model = LinearRegression(solver=SGD(max_iter=5, tol=None))
    falling = [{"eta0": step, "power_t": power} for step in (0.001, 0.01) for power in (0.25, 0.5)]
    settings = best_settings(
        lambda **own: loss(peer(max_iter=5, **own).fit(X, y)),
        constant_steps(1e-5, 1e-4) + falling,
        loss(model.fit(X, y)),
    )
    (ours, theirs), fits = race(lambda: model.fit(X, y), lambda: peer(max_iter=5, **settings).fit(X, y))
    losses = list(map(loss, fits))
    assert max(losses) < 1.01  # the noise has variance 1
    work = f"Five SGD epochs, 1e6 × 100 (loss {losses[0]:.4f}; the peer's {losses[1]:.4f})"
    return versus(work, ours, f"`SGDRegressor({spelled(settings)})`", theirs, 1)


def sparse_chunk(rng, planted):
    """Ten nonzeros a row, one in each tenth of the columns."""
    width, height = len(planted), ROWS_PER_FEATURE * len(planted)
    columns = rng.integers(width // 10, size=(height, 10), dtype=np.int32)
    columns += np.arange(0, width, width // 10, dtype=np.int32)
    starts = np.arange(0, 10 * height + 1, 10, dtype=np.int32)
    X = scipy.sparse.csr_array((2 * rng.random(10 * height) - 1, columns.ravel(), starts), (height, width))
    return X, X @ planted + 0.5 * rng.standard_normal(height)


def stream(models, features):
    """Each model's seconds, and the relative error of its weights. All see the same chunks."""
    rng, times = np.random.default_rng(1), [0.0] * len(models)
    planted = rng.standard_normal(features)
    for _ in range(CHUNKS):
        X, y = sparse_chunk(rng, planted)
        for i, model in enumerate(models):
            start = time.perf_counter()
            model.partial_fit(X, y)
            times[i] += time.perf_counter() - start
    return times, [np.linalg.norm(model.coef_ - planted) / np.linalg.norm(planted) for model in models]


def full_stream(settings):
    chunk = sparse_chunk(np.random.default_rng(0), np.ones(FEATURES))
    for model in LinearRegression(solver="stochastic"), peer(**settings):  # loads the kernels
        model.partial_fit(*chunk)
    times, errors = stream([LinearRegression(solver="stochastic"), peer(**settings)], FEATURES)
    print(*times, *errors)


def sparse():
    """The peer is tuned on a hundredth of the features and rows, where each weight gets as many steps."""

    def pilot(model):
        return stream([model], FEATURES // 100)[1][0]

    settings = best_settings(
        lambda **own: pilot(peer(**own)),
        constant_steps(7e-4, 1e-3, 1e-2, 1e-1),
        pilot(LinearRegression(solver="stochastic")),
    )
    ours, theirs, error, their_error, peak = in_a_process(
        f"from benchmarks.solvers import full_stream; full_stream({settings})"
    )
    assert max(error, their_error) < 0.02
    work = "`partial_fit`, 1e8 sparse rows, 50,000 features"
    errors = f"weights off by {error:.2%}; the peer's {their_error:.2%}"
    yield versus(f"{work} ({errors})", ours, f"`SGDRegressor({spelled(settings)})`", theirs, 1)
    yield under(f"{work}, whole process", peak, 1000, "MB")


def rows():
    yield dense()
