"""Poisson, binomial, median and robust regression, beside glum, scikit-learn, statsmodels, quantreg and robustbase.

batten's times include its standard errors, which glum, scikit-learn and `rq` do not compute.
"""

from contextlib import suppress
from functools import partial

import numpy as np
from scipy import special

import batten
from benchmarks.harness import HEADER, agree, in_r, race, versus

__all__ = ["HEADER", "rows"]


def plane(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, 0.5 + X @ rng.normal(0, d**-0.5, d), rng


def coefficients(model, X, y):
    model.fit(X, y)
    return np.r_[model.intercept_, np.ravel(model.coef_)]


def ours(X, y, **loss):
    return partial(coefficients, batten.BattenRegressor(model="linear", **loss), X, y)


def likelihood(loss):
    import statsmodels.api as sm
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    X, eta, rng = plane(1_000_000, 20)
    y = 1.0 * (rng.poisson(np.exp(eta)) if loss == "poisson" else rng.binomial(1, special.expit(eta)))
    newton = {"solver": "newton-cholesky", "tol": 1e-7}
    peers = {
        "scikit-learn's Newton–Cholesky": (
            PoissonRegressor(alpha=0, **newton)
            if loss == "poisson"
            else LogisticRegression(C=np.inf, **newton)
        ),
    }
    with suppress(ImportError):
        from glum import GeneralizedLinearRegressor

        peers["glum"] = GeneralizedLinearRegressor(family=loss, alpha=0, gradient_tol=1e-7, solver="irls-ls")
    family, Z = (sm.families.Poisson() if loss == "poisson" else sm.families.Binomial()), sm.add_constant(X)
    others = [partial(coefficients, peer, X, y) for peer in peers.values()]
    times, answers = race(ours(X, y, loss=loss), *others, lambda: sm.GLM(y, Z, family).fit().params, rounds=3)
    for name, time, answer in zip([*peers, "statsmodels"], times[1:], answers[1:], strict=True):
        agree(answers[0], answer, 1e-5)
        yield versus(f"{loss.title()}, 1e6 × 20", times[0], name, time, 1.5 if name in peers else 10)


def beside_r(work, X, y, loss, peer, call, tolerance, target):
    (time,), (answer,) = race(ours(X, y, **loss), rounds=3)
    if found := in_r(f"{{X <- matrix(x, length(y), byrow=TRUE); {call}$coefficients}}", 3, x=X.ravel(), y=y):
        agree(answer, found[1], tolerance)
        yield versus(work, time, peer, found[0], target)


def median():
    from sklearn.linear_model import QuantileRegressor

    X, eta, rng = plane(100_000, 10)
    y, call = eta + rng.standard_t(3, len(eta)), 'quantreg::rq(y ~ X, method="fn")'
    yield from beside_r(
        "Median, 1e5 × 10", X, y, {"quantile": 0.5}, 'quantreg\'s `rq(method="fn")`', call, 1e-6, 2
    )
    X, y = X[:30_000], y[:30_000]
    peer = partial(coefficients, QuantileRegressor(alpha=0, solver="highs-ipm"), X, y)
    times, answers = race(ours(X, y, quantile=0.5), peer, rounds=3)
    agree(*answers, 1e-6)
    yield versus("Median, 3e4 × 10", times[0], "scikit-learn's `QuantileRegressor`", times[1], 50)


def robust():
    X, eta, rng = plane(100_000, 10)
    y = eta + rng.normal(size=len(eta))
    X[::10, 0], y[::10] = X[::10, 0] + 8, y[::10] - 30
    call = "robustbase::lmrob(y ~ X)"
    yield from beside_r("Robust, 1e5 × 10", X, y, {"loss": "robust"}, "robustbase's `lmrob`", call, 1e-4, 3)


def rows():
    yield from likelihood("poisson")
    yield from likelihood("binomial")
    yield from median()
    yield from robust()
