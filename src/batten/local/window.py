"""The window of a local fit, and the weighted statistics that go into it."""

from math import comb

import numpy as np

from batten.arrays import Array, positive
from batten.errors import require_choice
from batten.kernels import weights as shapes
from batten.local.sites import Sites
from batten.records import stored
from batten.values import frozen

KERNELS = {"tricube": shapes.TRICUBE, "epanechnikov": shapes.EPANECHNIKOV, "gaussian": shapes.GAUSSIAN}
WEIGHT_KINDS = ("auto", "counts", "precisions")

_GAUSSIAN_REACH = 12.0  # weights beyond it are below 1e-31 of the nearest rows'


@stored("window", "kernel span scale")
@frozen
class Window:
    """Distances are measured after dividing each predictor by its `scale`.

    With a `span`, the radius reaches that share of the rows. Without, it is 1 and `scale` is the bandwidth.
    """

    kernel: str
    span: float | None
    scale: Array

    def __post_init__(self) -> None:
        if self.kernel not in KERNELS or self.scale.ndim != 1 or not (self.scale > 0).all():
            raise ValueError("the window is not valid")

    @property
    def shrink(self) -> Array:
        return 1 / self.scale

    def radii(self, sites: Sites, queries: Array) -> Array:
        if self.span is None:
            return np.ones(len(queries))
        neighbours = max(np.floor(self.span * sites.running[-1] + 1e-5), 1.0)
        radii = sites.radii(queries, self.shrink, neighbours)
        return radii * np.sqrt(self.span) if self.span > 1 else radii  # as R's loess computes it

    def reaches(self, sites: Sites, queries: Array, radii: Array, degree: int) -> Array:
        """How far rows can matter. Gaussian windows must take in enough sites however far they are."""
        if self.kernel != "gaussian":
            return radii
        enough = sites.radii(queries, self.shrink, 2 * term_count(len(self.scale), degree) + 1, counting=True)
        return np.hypot(enough, _GAUSSIAN_REACH * radii)


def term_count(d: int, degree: int) -> int:
    return comb(d + degree, d)


def are_precisions(weights: Array | None, kind: str = "auto") -> bool:
    """Whether weights say how precise rows are, and not how many. Under "auto", whole numbers are counts."""
    require_choice("weight_kind", kind, WEIGHT_KINDS)
    if weights is None or kind == "counts":
        return False
    return kind == "precisions" or not (weights == np.round(weights)).all()


def weight_unit(weights: Array | None, precisions: bool = False) -> float:
    """The weight that counts as one row: 1 for whole counts, which act as repeats, or else the mean."""
    return float(weights.mean()) if weights is not None and (precisions or are_precisions(weights)) else 1.0


def weighted_median(values: Array, weights: Array | None) -> float:
    if weights is None:
        half = len(values) // 2
        parted = np.partition(values, half)
        return float(parted[half] if len(values) % 2 else parted[:half].max() / 2 + parted[half] / 2)
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    middle = np.searchsorted(running, running[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[np.minimum(middle, len(values) - 1)]].mean())


def trimmed_deviations(X: Array, weights: Array | None) -> Array:
    """Each column's standard deviation without its lowest and highest tenth, as R's loess scales."""
    deviations = np.empty(X.shape[1])
    for j, column in enumerate(X.T):
        order = np.argsort(column)
        edges = np.concatenate([[0], np.cumsum(np.ones(len(X)) if weights is None else weights[order])])
        size = positive(np.ptp(column))
        values = (column[order] - column[order[len(X) // 2]]) / size
        for cut in (np.ceil(0.1 * edges[-1] - 1e-9), 0.0):  # untrimmed, if the middle is constant
            kept = np.diff(np.clip(edges, cut, max(edges[-1] - cut, cut)))
            mean = kept @ values / positive(kept.sum())
            deviations[j] = size * np.sqrt(kept @ (values - mean) ** 2 / max(kept.sum() - 1, 1))
            if np.ptp(values[kept > 0]) if kept.any() else False:
                break
    return positive(deviations)
