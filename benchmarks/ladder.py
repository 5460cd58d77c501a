import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from batten import PolynomialClassifier, PolynomialRegression, assess
from benchmarks.harness import HEADER, agree, extra_megabytes, race, under, versus, within

__all__ = ["HEADER", "rows"]


def grid_searches(steps, X, y):
    """With one worker and with one for each core; the faster counts."""
    grid = {"polynomialfeatures__degree": range(1, 7)}
    return [
        lambda jobs=jobs: GridSearchCV(make_pipeline(*steps), grid, cv=5, n_jobs=jobs).fit(X, y)
        for jobs in (1, -1)
    ]


def regression():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200_000, 4))
    y = X[:, 0] ** 3 + X[:, 1] * X[:, 2] - 2 * X[:, 3] ** 2 * X[:, 0] ** 2 + 0.3 * rng.standard_normal(len(X))
    model, work = PolynomialRegression(max_degree=6, cv=5), "Degrees 1 to 6, 5 folds, 2e5 × 4"
    peers = grid_searches([PolynomialFeatures(include_bias=False), LinearRegression()], X, y)
    (ours, nested, *theirs), (_, error, peer, _) = race(
        lambda: model.fit(X, y), lambda: assess(model, X, y), *peers, rounds=15
    )
    assert model.degree_ == peer.best_params_["polynomialfeatures__degree"] and error.low < 0.3 < error.high
    agree(model.predict(X), peer.predict(X), 1e-10)
    yield versus(work, ours, "`GridSearchCV`", min(theirs), 100, 250)
    yield under(f"{work}, extra memory", extra_megabytes(lambda: model.fit(X, y)), 50, "MB")
    yield within("`assess` of the same", nested, "the plain ladder", ours, 3)


def classification():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500_000, 2))
    y = (
        4 * X[:, 0] ** 3 - 2 * X[:, 0] + 2 * X[:, 1] ** 2 - X[:, 1] - 0.5 + 0.2 * rng.logistic(size=len(X))
        > 0
    )
    train, test = slice(100_000), slice(100_000, None)
    peers = grid_searches(
        [StandardScaler(), PolynomialFeatures(include_bias=False), LogisticRegression(max_iter=1000)],
        X[train],
        y[train],
    )
    (ours, *theirs), fits = race(
        lambda: PolynomialClassifier(max_degree=6, cv=5).fit(X[train], y[train]), *peers
    )
    errors = [1 - fit.score(X[test], y[test]) for fit in fits[:2]]
    assert errors[0] <= errors[1] + 2e-4, errors  # two standard errors of the paired difference
    work = f"Classifier, degrees 1 to 6, 5 folds, 1e5 × 2 (test error {errors[0]:.4f}; the peer's {errors[1]:.4f})"
    return versus(work, ours, "`GridSearchCV`", min(theirs), 5)


def rows():
    yield from regression()
    yield classification()
