"""The delta method: any function of a fit's coefficients, with the fit's own covariance and degrees of freedom.

Start from `of_coefficients` or `of_predictions`, and go on with `through`:

    cells = of_predictions(result, X, "means")
    means = cells.through(shares @ cells.values, shares)
    low, high = means.limits(0.95).T
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix
from batten.errors import UnavailableError
from batten.fitting.estimate import Estimate
from batten.linear.statistics import t_quantile
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.values import frozen


@frozen
class Quantities:
    """Some functions of the coefficients. Each row of `whitened` is one's gradient in the coordinates of `source`.

    A row of NaN marks a quantity that the data leave open.
    """

    values: Array
    whitened: Array
    source: Estimate

    def through(self, values: Array, jacobian: Array) -> "Quantities":
        """New quantities, from their values and their slopes by these. One of slope 0 passes on no gap."""
        open_ = np.asarray(np.isnan(self.whitened).any(axis=1))
        with np.errstate(invalid="ignore", over="ignore"):
            whitened = jacobian @ np.where(open_[:, None], 0.0, self.whitened)
        whitened[(jacobian[:, open_] != 0).any(axis=1)] = np.nan
        return replace(self, values=np.asarray(values, np.float64), whitened=whitened)

    @property
    def errors(self) -> Array:
        return self.source.errors(self.whitened)

    @property
    def df(self) -> Array:
        """Each one's degrees of freedom, infinite where the fit's tests are z tests."""
        return np.where(self.errors > 0, self.source.freedom(np.nan_to_num(self.whitened)), self.source.df)

    @property
    def root(self) -> Array:
        """That of their covariance."""
        factors = self.source.covariance.factors
        return np.asarray(
            self.source.sigma * (self.whitened if factors is None else self.whitened @ factors[0])
        )

    @property
    def covariance(self) -> Array:
        return np.asarray(self.root @ self.root.T)

    def limits(self, level: float) -> Array:
        """Wald's, as quantities by (low, high)."""
        return np.asarray(self.values[:, None] + np.outer(self.errors * t_quantile(self.df, level), [-1, 1]))

    @property
    def p_values(self) -> Array:
        """Two-sided, against a value of 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(2 * special.stdtr(self.df, -np.abs(self.values / self.errors)))


def with_covariance(result: Result, question: str) -> TermModel:
    """The model, if it has one set of coefficients and a covariance for them."""
    model = result.model
    if not isinstance(model, TermModel):
        raise UnavailableError(
            f"{question} needs a model with coefficients of its own, which a local fit or an average of models "
            "lacks. Give a formula or a curve."
        )
    if model.estimate.theta.shape[1] != 1:
        raise UnavailableError(f"{question} needs a model of one numeric target, or of two classes.")
    if model.estimate.covariance.kind == "none":
        raise UnavailableError(f"{question} needs standard errors, and this fit's loss or solver gives none.")
    return model


def of_coefficients(result: Result, question: str) -> tuple[Sequence[str], Quantities]:
    """The coefficients as the summary lists them, in the user's units."""
    model = with_covariance(result, question)
    names, values = model.named_values(result.schema)
    return names, Quantities(values[:, 0], model.whitened_coefficients(), model.estimate)


def of_predictions(result: Result, X: Matrix, question: str, linked: bool = False) -> Quantities:
    """The mean at some encoded rows, or the second class's probability. `linked` gives η instead."""
    model = with_covariance(result, question)
    eta, whitened = model.eta(X)[:, 0], model.whitened(X)
    if linked:
        return Quantities(eta, whitened, model.estimate)
    return Quantities(model.scale.back(eta), whitened * model.scale.slope(eta)[:, None], model.estimate)
