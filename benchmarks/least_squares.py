import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
import sklearn
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from batten import LinearRegression, PolynomialRegression
from benchmarks.harness import HEADER, agree, extra_megabytes, race, under, versus

__all__ = ["HEADER", "rows"]
sklearn.set_config(assume_finite=True)


def data(n, d):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    return X, X @ rng.standard_normal(d) + rng.standard_normal(n)


def cholesky():
    """It centres X in place, which saves a copy. So it is given an X of its own, made before the clock starts."""
    return linear_model.Ridge(1e-12, solver="cholesky", copy_X=False)


def against_ridge(work, X, y, convert=lambda X: X):
    own = np.copy(X) if isinstance(X, np.ndarray) else X
    (ours, theirs), answers = race(
        lambda: LinearRegression().fit(X, y).coef_, lambda: cholesky().fit(convert(own), y).coef_
    )
    agree(*answers, 1e-11)
    return versus(work, ours, "Cholesky `Ridge`", theirs, 1)


def headline():
    X, y = data(1_000_000, 100)
    own = X.copy()
    fits = [
        lambda: LinearRegression().fit(X, y).coef_,
        lambda: linear_model.LinearRegression(copy_X=False).fit(own, y).coef_,
        lambda: cholesky().fit(own, y).coef_,
    ]
    (ours, plain, ridge), answers = race(*fits)
    agree(answers[1:], answers[0], 1e-11)
    yield versus("1e6 × 100", ours, "scikit-learn `LinearRegression`", plain, 15)
    yield versus("1e6 × 100", ours, "Cholesky `Ridge`", ridge, 2)
    yield under("1e6 × 100, extra memory", extra_megabytes(fits[0]), X.nbytes / 1e7, "MB")
    yield against_ridge("1e6 × 100, Fortran order", np.asfortranarray(X), y)
    yield against_ridge(
        "1e6 × 100, float32 (solved in float64)", X.astype(np.float32), y, lambda X: X.astype(float)
    )
    yield against_ridge("1e6 × 100, pandas frame", pd.DataFrame(X).add_prefix("c"), y)
    yield against_ridge("1e6 × 100, polars frame", pl.DataFrame(X), y)


def skewed():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.8, (200_000, 2))
    y = np.log(X).sum(axis=1) + rng.standard_normal(len(X))
    model = PolynomialRegression(7)

    def householder():
        Z = PolynomialFeatures(7, order="F").fit_transform(StandardScaler().fit_transform(X))
        Z /= np.linalg.norm(Z, axis=0)
        first = Z[:1000].copy()
        return (
            first @ scipy.linalg.lstsq(Z, y, overwrite_a=True, lapack_driver="gelsy", check_finite=False)[0]
        )

    (ours, theirs), answers = race(lambda: model.fit(X, y).predict(X[:1000]), householder)
    agree(*answers, 1e-7)
    assert "QR" in repr(model.summary())
    return versus(
        "2e5 × 2 lognormal, degree 7 (QR route)", ours, "scaled lift and SciPy's QR `lstsq`", theirs, 1
    )


def cubic():
    X, y = data(200_000, 10)
    peer = make_pipeline(PolynomialFeatures(3, include_bias=False, order="F"), cholesky())
    (ours, theirs), answers = race(
        lambda: PolynomialRegression(3).fit(X, y).coef_, lambda: peer.fit(X, y)[-1].coef_
    )
    agree(*answers, 1e-10)
    return versus("2e5 × 10, degree 3", ours, "`PolynomialFeatures` and `Ridge`", theirs, 1)


def rows():
    yield from headline()
    yield against_ridge("4e6 × 10", *data(4_000_000, 10))
    yield against_ridge("1e5 × 500", *data(100_000, 500))
    yield from (skewed(), cubic())
