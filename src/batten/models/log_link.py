"""y = exp(Z·θ) + noise, by least squares in y itself: a power law whose noise does not grow with it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batten.arrays import Array, Matrix
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import ConvergenceWarning, warn
from batten.linear.statistics import t_quantile
from batten.linear.working import fit_columns, mapped
from batten.models.estimate import Estimate
from batten.models.linear_form import LinearForm
from batten.models.term_model import KEYS, TermModel
from batten.records import stored
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.scale import LOG

_MOST_STEPS = 60
_TOLERANCE = 1e-11


@stored("log_link", KEYS)
@dataclass(frozen=True)
class LogLinkModel(TermModel):
    """The estimate's `sigma` is in the target's own units."""

    def title(self, targets: str) -> str:
        return f"{self.heading} for {targets}"

    def linear_form(self, schema: Schema) -> LinearForm:
        return replace(super().linear_form(schema), additive=True)

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        if kind != "prediction":
            return super().interval(X, level, kind, weights)
        middle, (errors, df) = self.predict(X)[:, 0], self.eta_errors(X)
        noise = self.estimate.sigma / np.sqrt(np.ravel(weights)) * t_quantile(self.estimate.df, level)
        reach = np.hypot(middle * errors * t_quantile(df, level), noise)
        return np.stack([middle - reach, middle + reach], axis=1)[:, :, None]


def _working(design: Design, theta: Array, chunk: Chunk) -> Chunk:
    """The rows of the linear problem whose solution is Gauss-Newton's next θ."""
    eta = design.lifted(chunk) @ theta
    mean = np.exp(eta)
    response = eta + (chunk.y[:, 0] - mean) / mean
    return replace(chunk, y=response[:, None], weights=chunk.full_weights * mean**2)


def _sums(design: Design, theta: Array, centre: Array, chunk: Chunk) -> Array:
    """The Gram matrix of the Jacobian, in centred columns, and the residuals."""
    Z = design.lifted(chunk)
    mean = np.exp(Z @ theta)
    both = np.c_[(Z - centre) * mean[:, None], chunk.y[:, 0] - mean]
    return np.asarray((both.T * chunk.full_weights) @ both)


def _minimise(data: Data, design: Design, theta: Array) -> Array:
    """Gauss-Newton with step halving, one pass to a step."""
    Z = design.columns(data.survey.rows.X)
    centre = np.r_[0.0, Z[:, 1:].mean(axis=0)]
    least, step = np.inf, np.zeros(len(theta))
    for _ in range(_MOST_STEPS):
        gram = data.rows.reduce(partial(_sums, design, theta + step, centre))
        if not gram[-1, -1] <= least * (1 + 1e-12):
            step /= 2
            continue
        theta, least = theta + step, gram[-1, -1]
        step = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1])[0]
        step[0] -= centre @ step
        if np.abs(Z @ step).max() < _TOLERANCE:
            return np.asarray(theta + step)
    if np.abs(Z @ step).max() > 1e-6:
        warn(ConvergenceWarning("The power law did not converge, so its exponents are rough. Try a formula."))
    return theta


def fit_log_link(data: Data, design: Design, start: Array, covariance: str, kind: str) -> LogLinkModel:
    """The design has an intercept, `start` is near its coefficients, and `covariance` is resolved."""
    rows = mapped(data.rows, partial(_working, design, _minimise(data, design, start)))
    fit = fit_columns(rows, design.lifted, design.names, True, covariance, data.time)
    survey, rss, sigma = data.survey, float(fit.rss[0]), float(fit.sigma[0])
    total = float(survey.y_scatter[0])
    statistics = {
        "n": float(survey.n),
        "df_model": design.size - 1.0,
        "df_residual": fit.residual_df,
        "rss": rss,
        "sigma": sigma,
        "r_squared": 1 - rss / total,
        "adj_r_squared": 1 - sigma**2 * (survey.n - 1) / total,
    }
    scale = LOG.named(data.targets[0])
    return LogLinkModel(kind, design, Estimate.of_fit(fit), survey, scale, statistics=statistics)
