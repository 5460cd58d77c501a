"""Standard errors and bands of a local fit.

A band around the smoothed curve would ignore its bias and assume constant noise. So bands are centred on
a fit one degree higher in the same window, and their variance is a sandwich of leave-one-out residuals.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from batten.arrays import Array, contiguous, positive
from batten.local.paths import in_visiting_order, variances
from batten.local.sites import Sites
from batten.local.smoother import Response, Smoother
from batten.local.window import Window, trimmed_deviations
from batten.local.window_fit import Loads, fit_each_window
from batten.values import frozen

_DRAWS = 1000
_SIMULATED_SITES = 3000
_SIMULATED_WINDOWS = 50


@frozen
class Dependence:
    """The factors on the variance of the fit and on that of a new row, and the first's degrees of freedom."""

    kind: str = "classical"
    of_fit: float = 1.0
    of_noise: float = 1.0
    df: float = np.inf


class Uncertainty:
    """Everything here is computed on first use. Variances are those of a row of unit weight."""

    def __init__(self, smoother: Smoother) -> None:
        self.smoother, self.response, self.cloud = smoother, smoother.response, smoother.cloud
        self.a, self.weights = self.response.a, self.cloud.sites.row_weights

    @cached_property
    def _classical_loads(self) -> Loads:
        return self.response.loaded_with(self.a**2 / self.weights)

    def variance_factors(self, queries: Array) -> Array:
        """Σ l²/w, which times σ² is the classical variance of the fit."""
        return np.maximum(self.smoother.details(queries, self._classical_loads).sums[:, 0], 0.0)

    @cached_property
    def residual_squares(self) -> tuple[float, float]:
        """The residual sum of squares, and its degrees of freedom n − 2 tr L + tr LᵀL."""
        sites, fitted = self.cloud.sites, self.smoother.at_sites
        residuals = self.smoother.residuals
        step = 1 if len(sites.points) == 1 or not self.smoother.tol else max(1, len(sites) // 2000)
        queries, window = contiguous(sites.X[::step]), self.smoother.window
        radii = self.cloud.radii(window) if step == 1 else window.radii(sites, queries)
        factors = variances(self._classical_loads, window, self.smoother.degree, queries, radii)
        spread = self.response.loads.a[::step] @ factors * step
        rows = float((self.a / self.weights).sum())
        return float(self.a @ residuals**2), rows - 2 * float(
            self.response.loads.a @ fitted.leverage
        ) + float(spread)

    @cached_property
    def _higher(self) -> Smoother:
        return replace(self.smoother, degree=self.smoother.degree + 1)

    @cached_property
    def _residuals(self) -> Array:
        """Each row's residual from the higher fit made without that row."""
        higher, sites = replace(self._higher), self.cloud.sites  # a copy, whose cache goes with it
        fitted, without_site = higher.left_out()
        own_gaps = self.response.gaps - sites.spread(without_site)
        if not sites.tied:
            return own_gaps
        one_less_leverage = 1 - self.a * sites.spread(fitted.leverage)
        return np.where(
            one_less_leverage > 0.01, higher.residuals / np.maximum(one_less_leverage, 0.01), own_gaps
        )

    @cached_property
    def sandwich_loads(self) -> Loads:
        trust, meat = self.response.trust, (self.a * self._residuals) ** 2
        plain = self.a if trust is None else self.a * trust
        if trust is not None:  # the weights depend on the residuals, which flattens the estimating equation
            meat *= (
                trust.mean() / max(float(np.mean(5 * trust - 4 * np.sqrt(trust))), 0.3 * trust.mean())
            ) ** 2
        return self.response.loaded_with(meat, plain, plain**2, quartic=True)

    @cached_property
    def noise(self) -> tuple[Smoother, float]:
        """A local average of the squared residuals, and about how many of them it averages."""
        cloud, trust = self.cloud, self.response.trust
        n, d = cloud.X.shape
        neighbours = min(max(1.5 * n ** (2 / 3), 20.0), n)
        scale = trimmed_deviations(cloud.X, cloud.counts) if d > 1 else self.smoother.window.scale
        kept = np.ones(n) if trust is None else (trust > 0).astype(float)
        squares = Response(cloud, cloud.sites.restore(self.weights * self._residuals**2), kept / self.weights)
        return Smoother(squares, Window("tricube", neighbours / n, scale), 0), 0.7 * neighbours

    def noise_at(self, queries: Array) -> tuple[Array, float]:
        """The noise's variance, and its degrees of freedom."""
        smoother, df = self.noise
        return np.maximum(smoother.predict(queries)[0], 0.0), df

    @cached_property
    def _maxima(self) -> tuple[Array, float]:
        """Simulated maxima of the standardised error over a piece of the data, and how many pieces there are."""
        sites, window, rng = self.cloud.sites, self.smoother.window, np.random.default_rng(0)
        leverage = float(self.response.loads.a @ self.smoother.at_sites.leverage)
        windows = max(leverage / (self.smoother.degree + 1), 1.0)
        pieces = max(windows / _SIMULATED_WINDOWS, 1.0)
        piece = np.arange(max(int(len(sites) / pieces), 1))

        def spread(count: float) -> Array:
            return np.unique(np.linspace(0, len(piece) - 1, int(count)).astype(int))

        thinned = Sites(sites.X[spread(_SIMULATED_SITES)], None, window.shrink)
        queries = sites.X[spread(np.clip(20 * windows, 200, 1000))]
        if len(sites.points) == 1:
            queries = np.r_[queries, (queries[1:] + queries[:-1]) / 2]
        queries = in_visiting_order(queries, window)[0]
        rows, loads = (
            np.zeros((len(queries), len(thinned))),
            Loads(thinned, thinned.weights, np.zeros(len(thinned)), 0.0),
        )
        fit_each_window(loads, window, self._higher.degree, queries, window.radii(sites, queries), rows=rows)
        rows /= positive(np.linalg.norm(rows, axis=1))[:, None]
        noise = (
            rng.integers(0, 2, (len(thinned), _DRAWS)) * 2.0 - 1
            if len(thinned) > 1000
            else rng.normal(size=(len(thinned), _DRAWS))
        )
        return np.abs(contiguous(rows) @ noise).max(axis=0), pieces

    def _pointwise_tail(self, level: float) -> float:
        """The tail probability at each point that makes the whole band hold at `level`."""
        maxima, pieces = self._maxima
        resolved = min(level, 0.98)  # further out, the tail of the maximum falls as exp(−c²/2)
        factor = np.sqrt(
            np.quantile(maxima, resolved) ** 2 + 2 * np.log(pieces * (1 - resolved) / (1 - level))
        )
        return min(float(special.ndtr(-factor)), (1 - level) / 2)

    def band(
        self, queries: Array, level: float, kind: str, weights: Array, parts: int, dependence: Dependence
    ) -> Array:
        """Lower and upper limits. A simultaneous band shares its error rate among `parts` such smoothers."""
        details = self._higher.details(queries, self.sandwich_loads)
        variance, square, fourth = np.maximum(details.sums, 0.0).T
        df = np.maximum(square**2 / positive(fourth), 1.0)  # Satterthwaite
        variance, df = variance * dependence.of_fit, np.minimum(df, dependence.df)
        if kind == "prediction":
            noise, noise_df = self.noise_at(queries)
            noise *= dependence.of_noise / weights
            share = noise / positive(noise + variance)
            variance, df = variance + noise, 1 / (share**2 / noise_df + (1 - share) ** 2 / df)
        tail = self._pointwise_tail(1 - (1 - level) / parts) if kind == "simultaneous" else (1 - level) / 2
        reach, middle = -special.stdtrit(df, tail) * np.sqrt(variance), details.value + self.response.centre
        fitted = self.smoother.predict(queries)[0]
        return np.c_[np.minimum(middle - reach, fitted), np.maximum(middle + reach, fitted)]
