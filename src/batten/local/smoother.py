"""One target smoothed over numeric predictors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batten.arrays import EPS, Array, contiguous, positive
from batten.local.boxes import on_lattice
from batten.local.careful import Details, Loads, fit_carefully
from batten.local.paths import LEAST_WORK, Fitted, fit_ordered, in_visiting_order
from batten.local.sites import Sites
from batten.local.window import Window, weighted_median

_HIGH_LEVERAGE = 0.99


class Cloud:
    """Rows of inputs with their weights, in units of one row. They are sorted into sites only on demand."""

    def __init__(self, X: Array, weights: Array | None, shrink: Array) -> None:
        self.X, self.weights, self._shrink = X, weights, shrink

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.X, self.weights, self._shrink)

    @property
    def full_weights(self) -> Array:
        return np.ones(len(self.X)) if self.weights is None else self.weights


class Response:
    """A target on a cloud, less a typical value so that an offset costs no digits."""

    def __init__(self, cloud: Cloud, y: Array, trust: Array | None = None) -> None:
        """`trust` holds each row's robustness weight."""
        self.cloud, self.y, self.trust = cloud, y, trust
        sample = np.sort(y[:: max(1, len(y) // 1000)])
        self.centre = float(sample[len(sample) // 2])
        gaps = np.sort(np.abs(sample - self.centre))
        self.typical = float(gaps[len(gaps) // 2] or gaps[gaps > 0].min(initial=gaps[-1]))

    @cached_property
    def a(self) -> Array | None:
        """Each row's weight in the fit."""
        weights = self.cloud.weights
        return weights if self.trust is None else self.trust if weights is None else self.trust * weights

    @cached_property
    def loads(self) -> Loads:
        sites, gaps = self.cloud.sites, self.y - self.centre
        a = sites.weights if self.trust is None else sites.total(self.a)
        return Loads(sites, a, sites.total(gaps if self.a is None else self.a * gaps), self.typical)

    def loaded_with(self, *extra: Array, quartic: bool = False) -> Loads:
        """The loads, and the rows' `extra` ones."""
        sites = self.cloud.sites
        return Loads(
            sites, self.loads.a, self.loads.ay, self.typical, tuple(map(sites.total, extra)), quartic
        )


@dataclass(frozen=True)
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
    def at_sites(self) -> Fitted:
        """The fit at every site, less the response's centre."""
        return fit_ordered(
            self.response.loads, self.window, self.degree, self.cloud.sites.X, None, self._tolerance
        )

    def predict(self, queries: Array) -> tuple[Array, int]:
        """Return the values, and the number of windows whose degree was lowered."""
        response, window, X = self.response, self.window, self.cloud.X
        if (
            X.shape[1] == 1
            and window.span is None
            and window.kernel == "gaussian"
            and len(X) * len(queries) > LEAST_WORK
        ):
            known = (X[:, 0], response.a, response.y, response.centre, response.typical)
            out = on_lattice(*known, float(window.scale[0]), self.degree, contiguous(queries[:, 0]), 1)
            if out is not None:
                values, lowered = out[:, 0], 0
                values += response.centre
                if not np.isfinite(values.sum()):
                    rest = np.flatnonzero(~np.isfinite(values))
                    details = self.details(queries[rest], response.loads)
                    values[rest], lowered = details.value + response.centre, int(details.lowered.sum())
                return values, lowered
        if queries.shape == X.shape and np.array_equal(queries, X):
            fitted, back = self.at_sites, self.cloud.sites.of_row
        else:
            ordered, back = in_visiting_order(queries, window)
            fitted = fit_ordered(response.loads, window, self.degree, ordered, None, self._tolerance)
        return fitted.value[back] + response.centre, int(
            np.count_nonzero(fitted.lowered[back]) if fitted.lowered.any() else 0
        )

    def details(self, queries: Array, loads: Loads) -> Details:
        """Gradients, and sums of the extra loads, at queries in any order."""
        ordered, back = in_visiting_order(queries, self.window)
        found = fit_carefully(
            loads, self.window, self.degree, ordered, self.window.radii(loads.sites, ordered)
        )
        return Details(*(part[back] for part in vars(found).values()))

    def left_out(self, chosen: Array | None = None) -> tuple[Fitted, Array]:
        """The fit at the chosen sites, and what each one's window predicts without it; both less the centre."""
        sites, loads = self.cloud.sites, self.response.loads
        at = slice(None) if chosen is None else chosen
        queries = sites.X[at]
        fitted = self.at_sites if chosen is None else fit_ordered(loads, self.window, self.degree, queries)
        slack = 1 - loads.a[at] * fitted.leverage
        values = (fitted.value - fitted.leverage * loads.ay[at]) / np.maximum(slack, 1e-3)
        alone = np.flatnonzero((slack < 1 - _HIGH_LEVERAGE) | fitted.lowered)
        if len(alone):
            radii, names = self.window.radii(sites, queries[alone]), np.arange(len(sites))[at][alone]
            values[alone] = fit_carefully(loads, self.window, self.degree, queries[alone], radii, names).value
        return fitted, values

    def made_robust(self, passes: int) -> "Smoother":
        """Reweight by the bisquare of each residual over six median absolute residuals."""
        smoother, response, cloud = self, self.response, self.cloud
        rounding = 1e-11 * response.typical + 4 * EPS * abs(response.centre)
        gaps = response.y - response.centre
        for _ in range(passes):
            sizes = np.abs(gaps - smoother.at_sites.value[cloud.sites.of_row])
            median = weighted_median(sizes, cloud.weights)
            if median <= rounding:  # most rows fit exactly, so nothing says how large an outlier is
                break
            trust = np.square(1 - np.square(np.minimum(sizes / positive(np.array(6 * median)), 1.0)))
            smoother = replace(self, response=Response(cloud, response.y, trust))
        return smoother
