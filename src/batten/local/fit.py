"""A fitted local model. It keeps its rows, and smooths each target within each combination of categories."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array, contiguous, positive
from batten.basis.levels import row_keys
from batten.errors import BattenWarning, InputError, RankWarning, warn
from batten.kernels.weights import weigh_all
from batten.linalg.survey import Survey
from batten.local.bands import Dependence, Uncertainty
from batten.local.smoother import Cloud, Response, Smoother
from batten.local.window import KERNELS, Window, weight_unit
from batten.records import stored
from batten.rows import Chunk
from batten.values import frozen


@frozen
class Stratum:
    """The rows that share their categories, with one smoother for each target."""

    key: int
    rows: Array | slice
    smoothers: list[Smoother]

    @cached_property
    def uncertainties(self) -> list[Uncertainty]:
        return [Uncertainty(smoother) for smoother in self.smoothers]


@stored(
    "local_rows",
    "X y weights indicators=is_indicator window degree tol trust precisions dependent covariance groups time",
)
@frozen
class LocalFit:
    """`is_indicator` flags the indicator columns of X, and `trust` holds the robustness weights (rows by targets).

    With `precisions`, a span counts rows, and otherwise weight. `dependent` says that the rows were declared
    to come in groups or as a series. `covariance` is resolved, and `time` is the input that orders a series.
    """

    X: Array
    y: Array
    weights: Array | None
    is_indicator: Array
    window: Window
    degree: int
    tol: float = 0.0
    trust: Array | None = None
    precisions: bool = False
    dependent: bool = False
    covariance: str = "classical"
    groups: Array | None = None
    time: int | None = None

    def __post_init__(self) -> None:
        n, d = self.X.shape
        shapes = (len(self.y), self.y.ndim, self.is_indicator.shape, len(self.window.scale))
        extras = (self.weights is None or self.weights.shape == (n,)) and (
            self.trust is None or self.trust.shape == self.y.shape
        )
        extras &= self.groups is None or self.groups.shape == (n,)
        if shapes != (n, 2, (d,), d - self.is_indicator.sum()) or not (
            extras and n and 0 <= self.degree <= 3
        ):
            raise ValueError("the rows of the local fit do not match")

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @cached_property
    def survey(self) -> Survey:
        return Chunk(self.X, self.y, self.weights).reduce(Survey.of)

    @cached_property
    def unit(self) -> float:
        return weight_unit(self.weights, self.precisions)

    def split(self, X: Array) -> Iterator[tuple[int, Array | slice, Array]]:
        """Yield each combination of categories: its key, its rows, and their numeric predictors."""
        if not self.is_indicator.any():
            yield 0, slice(None), contiguous(X)
            return
        keys = row_keys(X[:, self.is_indicator])
        for key in np.unique(keys):
            rows = np.flatnonzero(keys == key)
            yield int(key), rows, contiguous(X[rows][:, ~self.is_indicator])

    @cached_property
    def strata(self) -> list[Stratum]:
        strata = []
        for key, rows, X in self.split(self.X):
            weights = None if self.weights is None else self.weights[rows] / self.unit
            cloud = Cloud(X, weights, self.window.shrink, self.precisions)
            trusts = (
                [None] * self.y.shape[1]
                if self.trust is None
                else map(cloud.sites.arrange, self.trust[rows].T)
            )
            responses = (
                Response(cloud, contiguous(y), trust) for y, trust in zip(self.y[rows].T, trusts, strict=True)
            )
            strata.append(
                Stratum(key, rows, [Smoother(r, self.window, self.degree, self.tol) for r in responses])
            )
        return strata

    def refitted(self, window: Window, robust: int) -> "LocalFit":
        """Fit with another window, reusing the sorted rows. This fit must not be a robust one."""
        strata = [
            replace(
                stratum, smoothers=[replace(s, window=window).made_robust(robust) for s in stratum.smoothers]
            )
            for stratum in self.strata
        ]
        trust = np.ones(self.y.shape) if robust else None
        for stratum in strata:
            for j, smoother in enumerate(stratum.smoothers):
                if trust is not None and smoother.response.trust is not None:
                    trust[stratum.rows, j] = smoother.cloud.sites.restore(smoother.response.trust)
        fit = replace(self, window=window, trust=trust)
        vars(fit)["strata"] = strata
        return fit

    def knows(self, X: Array) -> Array:
        """Flag the rows whose combination of categories the fit has met."""
        return (
            np.isin(row_keys(X[:, self.is_indicator]), [s.key for s in self.strata])
            if self.is_indicator.any()
            else np.ones(len(X), bool)
        )

    def _each(
        self, X: Array, shape: tuple[int, ...], compute: Callable[[Stratum, int, Array, Any], Array]
    ) -> Array:
        """Fill an array of rows by `shape` by targets, one stratum and one target at a time."""
        known = {stratum.key: stratum for stratum in self.strata}
        out = np.empty((len(X), *shape, self.y.shape[1]))
        for key, rows, queries in self.split(X) if len(X) else ():
            if key not in known:
                raise InputError(
                    f"Row {np.arange(len(X))[rows][0]} has a combination of categories that the fit never saw. "
                    "A local fit is made within each combination; use a polynomial, or fewer categories."
                )
            for j in range(self.y.shape[1]):
                out[rows, ..., j] = compute(known[key], j, queries, rows)
        return out

    def predict(self, X: Array) -> Array:
        counts = np.zeros(self.y.shape[1], int)

        def compute(stratum: Stratum, j: int, queries: Array, _: Any) -> Array:
            values, lowered = stratum.smoothers[j].predict(queries)
            counts[j] += lowered
            return values

        out = self._each(X, (), compute)
        if counts.any():
            warn(
                RankWarning(
                    f"At {counts.max():,} of {len(X):,} points the window has too few distinct, well-spread rows for "
                    f"degree {self.degree}, so the local degree was lowered or the nearest usable rows were taken. "
                    f"A larger {'bandwidth' if self.window.span is None else 'span'} or a lower degree avoids that."
                )
            )
        return out

    def weights_at(self, query: Array) -> Array:
        """Each row's weight in the fit of the first target at one query."""
        key, _, point = next(self.split(query[None]))
        stratum = next(stratum for stratum in self.strata if stratum.key == key)
        cloud, weights = stratum.smoothers[0].cloud, np.zeros(len(self.X))
        radius = positive(self.window.radii(cloud.sites, point))
        squares = np.square((cloud.X - point) * self.window.shrink / radius).sum(axis=1)
        weigh_all(KERNELS[self.window.kernel], squares, float(squares.min()))
        weights[stratum.rows] = squares
        return (
            weights
            * (1.0 if self.weights is None else self.weights)
            * (1.0 if self.trust is None else self.trust[:, 0])
        )

    def gradient(self, X: Array) -> Array:
        """The slopes of the local polynomial (a line at least), rows by inputs by targets; NaN for indicators."""

        def compute(stratum: Stratum, j: int, queries: Array, _: Any) -> Array:
            smoother = replace(stratum.smoothers[j], degree=max(self.degree, 1))
            slopes = np.full((len(queries), self.width), np.nan)
            slopes[:, ~self.is_indicator] = smoother.details(queries, smoother.response.loads).gradient
            return slopes

        return self._each(X, (self.width,), compute)

    @cached_property
    def effective_df(self) -> Array:
        """The trace of the smoother matrix, for each target."""
        return np.sum(
            [[s.response.loads.a @ s.at_sites.leverage for s in part.smoothers] for part in self.strata],
            axis=0,
        )

    @cached_property
    def sigma(self) -> Array:
        """The residual standard deviation of a row of weight 1, as R's loess estimates it."""
        rss, df = np.sum(
            [[u.residual_squares for u in stratum.uncertainties] for stratum in self.strata], axis=0
        ).T
        return np.sqrt(self.unit * rss / np.where(df > 1e-6, df, np.nan))

    def warn_if_dependent(self) -> None:
        if self.dependent and self.covariance == "classical":
            warn(
                BattenWarning(
                    "These classical bands treat the rows as independent, so they may be too narrow."
                )
            )

    def standard_errors(self, X: Array) -> Array:
        self.warn_if_dependent()
        if np.isnan(self.sigma).any():
            raise InputError(
                "The fit passes through every row, so its error cannot be estimated. Widen the window."
            )
        factors = self._each(
            X, (), lambda stratum, j, queries, _: stratum.uncertainties[j].variance_factors(queries)
        )
        return np.sqrt(factors / self.unit) * self.sigma

    def interval(
        self, X: Array, level: float, kind: str, weights: Array, dependences: list[Dependence]
    ) -> Array:
        """Limits, rows by (lower, upper) by targets."""
        self.warn_if_dependent()

        def compute(stratum: Stratum, j: int, queries: Array, rows: Any) -> Array:
            if len(stratum.smoothers[j].cloud.X) < 3:
                raise InputError("A band needs at least 3 rows, in each combination of categories. Add rows.")
            return stratum.uncertainties[j].band(
                queries, level, kind, weights[rows] / self.unit, len(self.strata), dependences[j]
            )

        return self._each(X, (2,), compute)
