"""The stationary point of a quadratic surface, and its canonical analysis."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from batten.answers.experiment import Coding
from batten.arrays import Array
from batten.linear.statistics import t_quantile
from batten.models.result import Result
from batten.values import frozen

_MOST_FACTORS = 15
_FLAT = 0.03


@dataclass(frozen=True)
class Stationary:
    """`nature` is "maximum", "minimum", "saddle" or "ridge". `inside` says that it lies in the region tried.

    The eigenvalues fall, and are in coded units, as `coded` and each row of `eigenvectors` are. On a ridge that
    keeps rising there is no such point, and its coordinates are NaN.
    """

    at: dict[str, Any]
    coded: dict[str, float]
    value: float
    nature: str
    eigenvalues: Array
    eigenvectors: Array
    inside: bool


@frozen
class Quadratic:
    """c + bᵀz + zᵀBz, for the coded values z of the inputs `free`, with the others as in the row `centre`."""

    centre: Array
    free: Array
    step: Array
    b: Array
    B: Array

    @staticmethod
    def of(result: Result, row: Array, free: Array) -> "Quadratic | None":
        """The model, on its own scale, if that is a quadratic with some curvature."""
        model, coding, k = result.model, Coding.of(result), len(free)
        if not 0 < k <= _MOST_FACTORS or (form := model.linear_form(result.schema)) is None:
            return None
        centre, pairs = row.copy(), np.array(list(combinations_with_replacement(range(k), 2))).T
        centre[free] = coding.centre[free]
        z = np.random.default_rng(0).uniform(-1, 1, (3 * (1 + k + pairs.shape[1]), k))
        X = Quadratic(centre, free, coding.step[free], z[0], z).rows(z)
        if not model.knows(X).all():
            return None
        y = model.predict(X)[:, 0]
        eta = form.scale.to(y)
        eta, noise = (eta - eta.mean()) * np.sign(form.scale.slope(eta[:1])), 1e-13 * np.abs(eta).max()
        products = np.c_[np.ones(len(z)), z, z[:, pairs[0]] * z[:, pairs[1]]]
        theta, B = np.linalg.lstsq(products, eta)[0], np.zeros((k, k))
        B[tuple(pairs)], rounding = theta[1 + k :] / 2, 1e-8 * np.ptp(eta) + noise
        if not np.abs(products @ theta - eta).max() <= rounding or np.abs(B).max() <= 10 * rounding:
            return None
        return Quadratic(centre, free, coding.step[free], theta[1 : 1 + k], B + B.T)

    def rows(self, z: Array) -> Array:
        X = np.tile(self.centre, (len(z), 1))
        X[:, self.free] += z * self.step
        return X

    def point(self) -> Array:
        """Coded. Along a level ridge it is the point nearest the centre."""
        z = np.linalg.lstsq(self.B, -self.b / 2, rcond=1e-9)[0]
        level = np.abs(2 * self.B @ z + self.b).max() <= 1e-6 * max(
            np.abs(self.b).max(), np.abs(self.B).max()
        )
        return z if level else np.full(len(z), np.nan)

    def canonical(self, result: Result) -> tuple[str, Array, Array]:
        """The nature, eigenvalues and eigenvectors. A direction is flat if its curvature is slight or in doubt."""
        values, vectors = (part[::-1] for part in map(np.transpose, np.linalg.eigh(self.B)))
        form = result.model.linear_form(result.schema)
        assert form is not None
        ahead, behind, middle = (form.columns(self.rows(side * vectors)) for side in (1, -1, 0))
        whitened = (ahead / 2 + behind / 2 - middle) @ form.estimate.covariance.whitener.hi
        doubt = np.nan_to_num(
            form.estimate.errors(whitened) * t_quantile(form.estimate.freedom(whitened), 0.8)
        )
        firm = np.abs(values) > np.maximum(_FLAT * np.abs(values).max(), doubt * (len(values) > 1))
        signs = set(np.sign(values[firm]))
        nature = (
            "saddle"
            if len(signs) > 1
            else "ridge"
            if not firm.all()
            else "minimum"
            if 1 in signs
            else "maximum"
        )
        return nature, values, vectors
