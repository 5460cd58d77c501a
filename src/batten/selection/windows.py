"""Choose a local fit's span, bandwidth or scales by leave-one-out error, or on folds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batten import threads
from batten.arrays import Array, contiguous, positive
from batten.errors import SelectionWarning, collect_warnings, warn
from batten.local.fit import LocalFit
from batten.local.smoother import Smoother
from batten.local.window import Window, term_count
from batten.selection.folds import Split
from batten.selection.rule import Scores, table
from batten.values import frozen
from batten.wording import option

_MOST_COARSE = 11
_SCORED_SITES = 2000  # in several predictors, where each one costs a pass over its window
_FEW_LEVELS = 20
_SCALE_LIMIT = 64.0


@frozen
class _Trial:
    size: float
    stretch: tuple[float, ...]
    df: float
    train: float
    error: float
    standard_error: float


def subset(fit: LocalFit, rows: Array) -> LocalFit:
    """The same plain fit on some of its rows."""
    return replace(
        fit,
        X=fit.X[rows],
        y=fit.y[rows],
        weights=None if fit.weights is None else fit.weights[rows],
        trust=None,
        groups=None if fit.groups is None else fit.groups[rows],
    )


class WindowSearch:
    """`size` is a span, or a multiple of the starting bandwidths. `stretch` multiplies each scale.

    Robust fits are judged by absolute error, and others by squared error.
    """

    def __init__(self, start: LocalFit, robust: int, splits: list[Split] | None) -> None:
        self.start, self.robust, self.power = start, robust, 1 if robust else 2
        self.trials: dict[tuple[float, ...], _Trial] = {}
        self.weights = np.ones(len(start.y)) if start.weights is None else start.weights
        self.folds = [(subset(start, train), test) for train, test in splits or ()]
        self.shares = np.ones(1)
        if start.y.shape[1] > 1:
            spread = np.sqrt(start.survey.y_scatter / start.survey.weight)
            self.shares = 1 / (start.y.shape[1] * positive(spread) ** self.power)
        self.floor = float(
            self.shares @ [(1e-11 * s.response.typical) ** self.power for s in start.strata[0].smoothers]
        )

    def window(self, size: float, stretch: tuple[float, ...]) -> Window:
        window = self.start.window
        scale = window.scale * stretch
        return (
            replace(window, scale=scale * size)
            if window.span is None
            else replace(window, span=size, scale=scale)
        )

    def _loss(self, errors: Array) -> Array:
        return np.abs(errors) if self.robust else np.square(errors)

    def _at_sites(self, smoother: Smoother) -> Array:
        """Sums over the scored rows: weight, held-out loss and its square, training loss; then the trace."""
        sites, response = smoother.cloud.sites, smoother.response
        chosen = None
        if len(sites.points) > 1 and len(sites) > 2 * _SCORED_SITES:
            chosen = np.linspace(0, len(sites) - 1, _SCORED_SITES).astype(int)
        elif len(sites.points) == 1 and sites.tied and 3 < len(sites) <= _FEW_LEVELS:
            chosen = np.arange(1, len(sites) - 1)  # leaving out an end level would score extrapolation
        fitted, held_out = smoother.left_out(chosen)
        gaps, weights, a = response.gaps, sites.row_weights, response.loads.a
        if chosen is None:
            held_out, values = sites.spread(held_out), sites.spread(fitted.value)
        else:
            site = sites.spread(np.arange(len(sites)))
            rows = np.flatnonzero(np.isin(site, chosen))
            at = np.searchsorted(chosen, site[rows])
            gaps, weights, a, held_out, values = (
                gaps[rows],
                weights[rows],
                a[chosen],
                held_out[at],
                fitted.value[at],
            )
        losses = self._loss(gaps - held_out)
        weighted, trace = weights * losses, a @ fitted.leverage * len(sites) / len(a)
        return np.array(
            [
                weights.sum(),
                weighted.sum(),
                weighted @ losses,
                weights @ self._loss(gaps - values),
                trace,
            ]
        )

    def _on_folds(self, window: Window) -> Scores:
        losses, weights = [], []
        for fit, test in self.folds:
            test = test[fit.knows(self.start.X[test])]
            with collect_warnings():
                errors = fit.refitted(window, self.robust).predict(self.start.X[test]) - self.start.y[test]
            losses.append(self.weights[test] @ self._loss(errors) @ self.shares)
            weights.append(self.weights[test].sum())
        return Scores(np.array([losses]), positive(np.array(weights)))

    def score(self, size: float, stretch: tuple[float, ...]) -> _Trial:
        key = tuple(np.round(np.log([size, *stretch]), 6))
        if key not in self.trials:
            window = self.window(size, stretch)
            strata = self.start.refitted(window, self.robust).strata
            weight, loss, square, train, trace = np.sum(
                [[self._at_sites(s) for s in p.smoothers] for p in strata], axis=0
            ).T
            error = float(self.shares @ (loss / weight))
            standard_error = float(
                self.shares @ np.sqrt(np.maximum(square / weight - (loss / weight) ** 2, 0) / weight)
            )
            if self.folds:
                scores = self._on_folds(window)
                error, standard_error = float(scores.mean[0]), float(scores.standard_error[0])
            self.trials[key] = _Trial(
                size,
                stretch,
                float(trace.mean()),
                float(self.shares @ (train / weight)),
                error,
                standard_error,
            )
        return self.trials[key]

    @property
    def best(self) -> _Trial:
        """The least error; among errors that only rounding tells apart, the widest window."""
        least = min(trial.error for trial in self.trials.values())
        tied = (trial for trial in self.trials.values() if not trial.error > least * (1 + 1e-9) + self.floor)
        return max(tied, key=lambda trial: trial.size)

    def limits(self) -> tuple[float, float]:
        """From a window that holds a few sites for each term, to one that holds them all."""
        window = self.start.window
        sites = max((stratum.smoothers[0].cloud.sites for stratum in self.start.strata), key=len)
        needed = 2 * term_count(len(window.scale), self.start.degree) + (
            0 if window.kernel == "gaussian" else 2
        )
        narrowing = 0.4 if window.kernel == "gaussian" else 1.0
        if window.span is not None:
            return min(max(max(needed * narrowing, 2) / len(sites), 1e-4), 0.75), 1.0
        queries = contiguous(sites.X[:: max(1, len(sites) // 500)])
        least = narrowing * float(np.median(sites.radii(queries, window.shrink, needed, counting=True)))
        most = float(np.linalg.norm(np.ptp(sites.X, axis=0) * window.shrink)) or 1.0
        return min(max(least, 1e-7 * most), most / 2), most

    def _neighbours(
        self, step: float, sizes: bool, stretches: bool, limits: tuple[float, float]
    ) -> Iterator[tuple[float, tuple[float, ...]]]:
        best = self.best
        resized = (
            [float(np.clip(best.size * factor, *limits)) for factor in (step, 1 / step)] if sizes else []
        )
        yield from ((size, best.stretch) for size in resized)
        for j in range(len(best.stretch) if stretches else 0):
            for factor in (step**2, step**-2):
                stretch = (*best.stretch[:j], best.stretch[j] * factor, *best.stretch[j + 1 :])
                if max(stretch) <= _SCALE_LIMIT * min(stretch) * (1 + 1e-9):
                    yield from ((size, stretch) for size in (best.size, *resized[factor > 1 :][:1]))

    def run(self, sizes: bool, stretches: bool) -> Window:
        """Scan the sizes from wide to narrow, then look around the best in ever smaller steps."""
        even = (1.0,) * len(self.start.window.scale)
        limits = self.limits() if sizes else (self.start.window.span or 1.0,) * 2
        count = int(np.clip(np.ceil(np.log(limits[1] / limits[0]) / np.log(1.4)), 0, _MOST_COARSE - 1)) + 1
        with threads.progress() as report:
            for done, size in enumerate(np.geomspace(limits[1], limits[0], count).tolist()):
                self.score(size, even)
                report((done + 1) / (count + 4))
            step = (limits[1] / limits[0]) ** (0.5 / max(count - 1, 1))
            for factor in (2**0.5, 2**0.25) if stretches else (step, step**0.5):
                previous = None
                while previous is not self.best and len(self.trials) < 400:
                    previous = self.best
                    for size, stretch in list(self._neighbours(factor, sizes, stretches, limits)):
                        self.score(size, stretch)
                    if not stretches:
                        break
        if sizes:
            self._warn_at_edge(limits)
        return self.window(self.best.size, self.best.stretch)

    def _warn_at_edge(self, limits: tuple[float, float]) -> None:
        name, size = "bandwidth" if self.start.window.span is None else "span", self.best.size
        if size >= limits[1] * (1 - 1e-9):
            advice = (
                "the widest tried. The data show little that is local; a global polynomial may serve as well."
            )
        elif size <= limits[0] * (1 + 1e-9):
            advice = (
                "the narrowest tried. The curve has detail as fine as the rows, or neighbouring errors are "
                f"correlated: in that case use {option('cv', 'blocked')}. A higher degree may also help."
            )
        else:
            return
        warn(SelectionWarning(f"The best {name} is at the edge of the search, {advice}"))

    def table(self) -> Array:
        trials = sorted(self.trials.values(), key=lambda trial: (trial.df, -trial.size))
        windows = [self.window(trial.size, trial.stretch) for trial in trials]
        scales, fixed = np.array([window.scale for window in windows]), self.start.window.span is None
        columns = {} if fixed else {"span": np.array([trial.size for trial in trials])}
        if fixed or any(trial.stretch != trials[0].stretch for trial in trials):
            stem = "bandwidth" if fixed else "scale"
            columns |= {
                stem if scales.shape[1] == 1 else f"{stem}_{j}": scale for j, scale in enumerate(scales.T)
            }
        df, train, error, standard_error = np.array(
            [(t.df, t.train, t.error, t.standard_error) for t in trials]
        ).T
        if not self.robust:
            train, error, standard_error = (
                np.sqrt(train),
                np.sqrt(error),
                standard_error / positive(2 * np.sqrt(error)),
            )
        chosen = np.array([trial is self.best for trial in trials])
        return table(**columns, df=df, train_error=train, cv_error=error, cv_se=standard_error, chosen=chosen)
