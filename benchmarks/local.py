import fastloess
import fastlowess
import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess

from batten import LocalRegression
from benchmarks.harness import HEADER, agree, in_a_process, in_r, race, under, versus, within

__all__ = ["HEADER", "rows"]
EXACT = {"boundary_policy": "noboundary", "scaling_method": "mar"}


def curve(n):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, n)
    return x, np.sin(x) + 0.3 * rng.standard_normal(n)


def surface(n, d):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (n, d))
    return X, np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + 0.3 * rng.standard_normal(n)


def smoother(X, y, **settings):
    X = X.reshape(len(y), -1)
    return lambda: LocalRegression(**settings).fit(X, y).predict(X)


def robust():
    x, y = curve(10_000)
    work, peer = (
        "n = 1e4, span 0.3, 3 robust passes",
        fastlowess.Lowess(0.3, iterations=3, delta=0.0, **EXACT),
    )
    times, (values, *others) = race(
        smoother(x, y, span=0.3, robust=3),
        lambda: peer.fit(x, y).y,
        lambda: lowess(y, x, 0.3, 3, return_sorted=False),
    )
    agree(others, values, 1e-7)
    yield versus(work, times[0], "fastlowess, exact", times[1], 50)
    yield versus(work, times[0], "statsmodels", times[2], 1)
    if found := in_r("lowess(x, y, 0.3, 3, 0)$y", x=x, y=y):
        agree(found[1], values[np.argsort(x)], 1e-7)
        yield versus(work, times[0], "R `lowess`, exact", found[0], 1)


def on_a_million():
    (x, y), peer = curve(1_000_000), fastlowess.Lowess(0.3, iterations=3, **EXACT)
    (ours, theirs), answers = race(smoother(x, y, span=0.3, robust=3), lambda: peer.fit(x, y).y)
    agree(*answers, 0.02)  # by default the peers interpolate between about 100 exact fits
    yield versus("Exact robust LOESS, 1e6", ours, "fastlowess, interpolated", theirs, 2)
    if found := in_r("lowess(x, y, 0.3, 3)$y", x=x, y=y):
        agree(found[1], answers[0][np.argsort(x)], 0.02)
        yield versus("Exact robust LOESS, 1e6", ours, "R `lowess`, interpolated", found[0], 1)


def gaussian():
    (x, y), tailed = curve(1_000_000), np.random.default_rng(1).standard_cauchy(1_000_000)
    (ours, on_tails), answers = race(smoother(x, y, bandwidth=0.2), smoother(tailed, y, bandwidth=0.2))
    for own, found in zip((x, tailed), answers, strict=True):
        direct = [np.polyfit(own - at, y, 1, w=np.exp(-(((own - at) / 0.2) ** 2) / 4))[1] for at in own[:20]]
        agree(found[:20], direct, 1e-9)
    yield within("Gaussian, n = 1e6, Cauchy-tailed x", on_tails, "uniform x", ours, 5)
    if found := in_r("approx(KernSmooth::locpoly(x, y, degree = 1, bandwidth = 0.2), xout = x)$y", x=x, y=y):
        agree(found[1], answers[0], 1e-2)
        yield versus("Gaussian, n = 1e6, error under 1e-9", ours, "R `locpoly`, binned", found[0], 1.5)


def against_fastloess(d, degree, *targets):
    X, y = surface(10_000, d)
    settings = {
        "degree": ["constant", "linear", "quadratic"][degree],
        "distance_metric": "euclidean",
        "dimensions": d,
    }
    peer = fastloess.Loess(0.3, iterations=0, surface_mode="direct", boundary_policy="noboundary", **settings)
    (ours, theirs), answers = race(
        smoother(X, y, span=0.3, degree=degree, scale=False), lambda: peer.fit(X.ravel(), y).y
    )
    agree(*answers, 1e-7)
    return versus(
        f"{d} predictors, degree {degree}, n = 1e4, span 0.3", ours, "fastloess, direct", theirs, *targets
    )


def interpolated():
    (X, y), settings = surface(200_000, 2), {"span": 0.3, "degree": 2}
    (ours, exact), (values, truth) = race(
        smoother(X, y, tol=1e-3, **settings), smoother(X, y, **settings), rounds=2
    )
    assert np.abs(values - truth).max() <= 1e-3 * y.std()
    return versus(
        "2 predictors, degree 2, n = 2e5, `tol=1e-3` (met at every row)",
        ours,
        "batten's exact path",
        exact,
        20,
    )


def banded(x, y):
    return LocalRegression().fit(x[:, None], y).predict_interval(np.linspace(0, 10, 200)[:, None])


def automatic():
    (x, y), work = curve(1_000_000), "Automatic span and a 200-point band, n = 1e6"
    (ours, plain), (band, _) = race(lambda: banded(x, y), smoother(x, y, span=0.3))
    assert (
        np.mean(
            (band[:, 0] < np.sin(np.linspace(0, 10, 200))) == (np.sin(np.linspace(0, 10, 200)) < band[:, 1])
        )
        > 0.8
    )
    yield within(work, ours, "one plain fit", plain, 20)
    code = "import numpy as np, batten; r = np.random.default_rng(0); x = r.uniform(0, 10, (10**6, 1))\n"
    code += "y = np.sin(x[:, 0]) + 0.3 * r.normal(size=10**6)\n"
    code += "print(batten.LocalRegression().fit(x, y).predict_interval(x[:200]).size)"
    yield under(f"{work}, whole process", in_a_process(code)[-1], 500, "MB")


def rows():
    yield from robust()
    yield from gaussian()
    yield against_fastloess(2, 2, 6, 10)
    yield against_fastloess(5, 1, 1)
    yield interpolated()
    yield from automatic()
