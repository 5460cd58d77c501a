from functools import partial

import numpy as np
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from batten import PolynomialClassifier, PolynomialRegression, assess
from benchmarks.earlier import quartic
from benchmarks.harness import (
    HEADER,
    agree,
    best_settings,
    extra_megabytes,
    race,
    spelled,
    under,
    versus,
    within,
)
from benchmarks.least_squares import cholesky

__all__ = ["HEADER", "rows"]


def grid_search(before, last, X, y, n_jobs):
    steps = [*before, PolynomialFeatures(include_bias=False, order="F"), last]
    with sklearn.config_context(assume_finite=True):
        grid = {"polynomialfeatures__degree": range(1, 7)}
        return GridSearchCV(make_pipeline(*steps), grid, cv=5, n_jobs=n_jobs).fit(X, y)


DEGREES = "Degrees 1 to 6, 5 folds, 2e5 × 4"


def against_a_grid_search():
    model, (X, y) = PolynomialRegression(max_degree=6, cv=5), quartic(200_000)

    def search(n_jobs):
        return grid_search([], cholesky(), X, y, n_jobs)

    settings = best_settings(lambda **own: -search(**own).best_score_, [{"n_jobs": 1}, {"n_jobs": -1}])
    (ours, theirs), (_, peer) = race(lambda: model.fit(X, y), lambda: search(**settings), rounds=3)
    assert model.degree_ == peer.best_params_["polynomialfeatures__degree"]
    agree(model.predict(X), peer.predict(X), 1e-10)
    yield versus(DEGREES, ours, f"`GridSearchCV({spelled(settings)})` of Cholesky `Ridge`", theirs, 100)


def regression():
    model, (X, y) = PolynomialRegression(max_degree=6, cv=5), quartic(200_000)
    (ours, nested), (_, error) = race(lambda: model.fit(X, y), lambda: assess(model, X, y), rounds=3)
    assert error.low < 0.3 < error.high
    yield under(f"{DEGREES}, extra memory", extra_megabytes(lambda: model.fit(X, y)), 50, "MB")
    yield within("`assess` of the same", nested, "the plain ladder", ours, 3)


def skewed():
    rng = np.random.default_rng(0)
    inputs = rng.lognormal(size=(50_000, 4)), rng.uniform(size=(50_000, 4))
    tables = [(X, X[:, 0] * X[:, 1] + X[:, 2] ** 2 + rng.standard_normal(len(X))) for X in inputs]
    times, fits = race(*(partial(PolynomialRegression().fit, *table) for table in tables), rounds=3)
    assert [fit.degree_ for fit in fits] == [2, 2]
    return within("An automatic degree, 5e4 × 4 lognormal inputs", times[0], "uniform inputs", times[1], 5)


def classification():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500_000, 2))
    y = (
        4 * X[:, 0] ** 3 - 2 * X[:, 0] + 2 * X[:, 1] ** 2 - X[:, 1] - 0.5 + 0.2 * rng.logistic(size=len(X))
        > 0
    )
    train, test = slice(100_000), slice(100_000, None)

    def search(solver, n_jobs):
        last = LogisticRegression(solver=solver, max_iter=1000)
        return grid_search([StandardScaler()], last, X[train], y[train], n_jobs)

    settings = best_settings(
        lambda **own: -search(**own).best_score_,
        [{"solver": solver, "n_jobs": jobs} for solver in ("lbfgs", "newton-cholesky") for jobs in (1, -1)],
    )
    (ours, theirs), fits = race(
        lambda: PolynomialClassifier(max_degree=6, cv=5).fit(X[train], y[train]),
        lambda: search(**settings),
        rounds=3,
    )
    errors = [1 - fit.score(X[test], y[test]) for fit in fits]
    assert errors[0] <= errors[1] + 2e-4, errors  # two standard errors of the paired difference
    work = f"Classifier, degrees 1 to 6, 5 folds, 1e5 × 2 (test error {errors[0]:.4f}; the peer's {errors[1]:.4f})"
    return versus(work, ours, f"`GridSearchCV` of `LogisticRegression` (`{spelled(settings)}`)", theirs, 5)


def rows():
    yield from regression()
    yield skewed()
    yield classification()
