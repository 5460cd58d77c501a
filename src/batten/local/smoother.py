"""One target smoothed over numeric predictors."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import EPS, Array, contiguous
from batten.local.boxes import crowded_stretch, on_lattice, on_stretch, remote_stretch
from batten.local.paths import LEAST_WORK, LocalValues, fit_ordered, in_visiting_order
from batten.local.sites import Sites
from batten.local.window import Window, weighted_median
from batten.local.window_fit import Details, Loads, fit_each_window
from batten.values import frozen

_HIGH_LEVERAGE = 0.99


class Cloud:
    """Rows of inputs with their weights, in units of one row. They are sorted into sites only on demand."""

    def __init__(self, X: Array, weights: Array | None, shrink: Array, precisions: bool = False) -> None:
        self.X, self.weights, self._shrink, self.precisions = X, weights, shrink, precisions
        self.counts = None if precisions else weights
        self._measured: tuple[Window, Array] | None = None

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.X, self.weights, self._shrink, self.precisions)

    def radii(self, window: Window) -> Array:
        """The window's radius at every site, kept for the next pass."""
        measured = self._measured
        if measured is None or measured[0] is not window:
            self._measured = measured = window, window.radii(self.sites, self.sites.X)
        return measured[1]


class Response:
    """A target on a cloud, less a typical value so that an offset costs no digits.

    `y` is in the user's row order. `trust`, the rows' robustness weights, and all the rest are in the sites'.
    """

    def __init__(self, cloud: Cloud, y: Array, trust: Array | None = None) -> None:
        self.cloud, self.y, self.trust = cloud, y, trust
        sample = np.sort(y[:: max(1, len(y) // 1000)])
        self.centre = float(sample[len(sample) // 2])
        gaps = np.sort(np.abs(sample - self.centre))
        self.typical = float(gaps[len(gaps) // 2] or gaps[gaps > 0].min(initial=gaps[-1]))

    def trusting(self, trust: Array) -> "Response":
        response = Response(self.cloud, self.y, trust)
        response.gaps = self.gaps
        return response

    @cached_property
    def gaps(self) -> Array:
        return self.cloud.sites.arrange(self.y) - self.centre

    @cached_property
    def a(self) -> Array:
        """Each row's weight in the fit."""
        weights = self.cloud.sites.row_weights
        return (
            weights
            if self.trust is None
            else self.trust
            if self.cloud.weights is None
            else self.trust * weights
        )

    @cached_property
    def loads(self) -> Loads:
        sites = self.cloud.sites
        return Loads(sites, sites.total(self.a), sites.total(self.a * self.gaps), self.typical)

    def loaded_with(self, *extra: Array, quartic: bool = False) -> Loads:
        """The loads, and the rows' `extra` ones."""
        sites = self.cloud.sites
        return Loads(
            sites, self.loads.a, self.loads.ay, self.typical, tuple(map(sites.total, extra)), quartic
        )


@frozen
class Smoother:
    response: Response
    window: Window
    degree: int
    tol: float = 0.0

    @property
    def cloud(self) -> Cloud:
        return self.response.cloud

    @cached_property
    def _tolerance(self) -> float:
        return self.tol * float(self.response.y.std()) if self.tol else 0.0

    @cached_property
    def at_sites(self) -> LocalValues:
        """The fit at every site, less the response's centre."""
        radii = None if self.tol and len(self.window.scale) > 1 else self.cloud.radii(self.window)
        return fit_ordered(
            self.response.loads, self.window, self.degree, self.cloud.sites.X, radii, self._tolerance
        )

    @property
    def residuals(self) -> Array:
        return self.response.gaps - self.cloud.sites.spread(self.at_sites.value)

    def _unsorted(self, queries: Array) -> Array | None:
        """The fit less its centre by the path that needs no sorting, where that applies."""
        response, window, X = self.response, self.window, self.cloud.X
        fixed_gaussian = window.span is None and window.kernel == "gaussian"
        if not (
            fixed_gaussian
            and X.shape[1] == 1
            and response.trust is None
            and len(X) * len(queries) > LEAST_WORK
        ):
            return None
        x, width = X[:, 0], float(window.scale[0])
        given = {"x": x, "a": self.cloud.weights, "y": response.y, "queries": contiguous(queries[:, 0])}
        settings: dict[str, Any] = {"centre": response.centre, "typical": response.typical, "width": width}
        settings |= {"degree": self.degree, "outputs": 1, **given}
        values = on_lattice(**settings)
        if values is None and (stretch := crowded_stretch(x, width)):
            return on_stretch(stretch, **settings)
        return values

    def _loads_for(self, queries: Array) -> Loads:
        """The loads without the crowded middle, if no window of these queries reaches it: sorting it costs the most."""
        cloud, response, width = self.cloud, self.response, float(self.window.scale[0])
        x, ordered = cloud.X[:, 0], np.sort(queries, axis=0)
        low, high = remote_stretch(ordered[:, 0], float(np.median(x[:: max(len(x) // 1000, 1)])), width)
        kept = (x <= low) | (x >= high)
        kept[[x.argmin(), x.argmax()]] = True
        weights = None if cloud.weights is None else cloud.weights[kept]
        sites = Sites(cloud.X[kept], weights, self.window.shrink, cloud.precisions)
        reaches = width * self.window.reaches(sites, ordered, np.ones(len(ordered)), self.degree)
        if not (np.maximum(low - ordered[:, 0], ordered[:, 0] - high) > reaches).all():
            return response.loads
        a, gaps = sites.row_weights, sites.arrange(response.y[kept]) - response.centre
        return Loads(sites, sites.total(a), sites.total(a * gaps), response.typical)

    def predict(self, queries: Array) -> tuple[Array, int]:
        """Return the values, and the number of windows whose degree was lowered."""
        response, quick = self.response, self._unsorted(queries)
        if quick is not None:
            values, lowered = quick[:, 0], np.zeros(0, bool)
            if not np.isfinite(values.sum()):
                rest = np.flatnonzero(~np.isfinite(values))
                details = self.details(queries[rest], self._loads_for(queries[rest]))
                values[rest], lowered = details.value, details.lowered
        elif np.array_equal(queries, self.cloud.X):
            sites = self.cloud.sites
            values, lowered = (
                sites.restore(sites.spread(self.at_sites.value)),
                sites.spread(self.at_sites.lowered),
            )
        else:
            ordered, back = in_visiting_order(queries, self.window)
            fitted = fit_ordered(response.loads, self.window, self.degree, ordered, None, self._tolerance)
            values, lowered = fitted.value[back], fitted.lowered
        return np.add(values, response.centre, out=values), int(np.count_nonzero(lowered))

    def details(self, queries: Array, loads: Loads) -> Details:
        """Gradients, and sums of the extra loads, at queries in any order."""
        ordered, back = in_visiting_order(queries, self.window)
        found = fit_each_window(
            loads, self.window, self.degree, ordered, self.window.radii(loads.sites, ordered)
        )
        return Details(*(part[back] for part in vars(found).values()))

    def left_out(self, chosen: Array | None = None) -> tuple[LocalValues, Array]:
        """The fit at the chosen sites, and what each one's window predicts without it; both less the centre."""
        sites, loads = self.cloud.sites, self.response.loads
        at = slice(None) if chosen is None else chosen
        queries = sites.X[at]
        fitted = self.at_sites if chosen is None else fit_ordered(loads, self.window, self.degree, queries)
        one_less_leverage = 1 - loads.a[at] * fitted.leverage
        values = (fitted.value - fitted.leverage * loads.ay[at]) / np.maximum(one_less_leverage, 1e-3)
        isolated = np.flatnonzero((one_less_leverage < 1 - _HIGH_LEVERAGE) | fitted.lowered)
        if len(isolated):
            radii, names = self.window.radii(sites, queries[isolated]), np.arange(len(sites))[at][isolated]
            values[isolated] = fit_each_window(
                loads, self.window, self.degree, queries[isolated], radii, names
            ).value
        return fitted, values

    def made_robust(self, passes: int) -> "Smoother":
        """Reweight by the bisquare of each residual over six median absolute residuals."""
        smoother, response, cloud = self, self.response, self.cloud
        rounding = 1e-11 * response.typical + 4 * EPS * abs(response.centre)
        for _ in range(passes):
            sizes = np.abs(smoother.residuals)
            if cloud.precisions:  # an imprecise row may miss by more before it is an outlier
                sizes *= np.sqrt(cloud.sites.row_weights)
            median = weighted_median(sizes, None if cloud.counts is None else cloud.sites.row_weights)
            if median <= rounding:  # most rows fit exactly, so nothing says how large an outlier is
                break
            trust = np.minimum(sizes, 6 * median, out=sizes)
            trust /= 6 * median
            np.square(np.subtract(1, np.square(trust, out=trust), out=trust), out=trust)
            smoother = replace(self, response=response.trusting(trust))
        return smoother
