"""Intervals around a global fit. After a choice of degree they come from a higher one, which is nearly unbiased."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array, Matrix
from batten.errors import collect_warnings
from batten.linear.fit import GlobalFit, assemble
from batten.linear.inference import half_widths
from batten.linear.problems import Settings
from batten.solvers.direct import solve_direct
from batten.solvers.problem import Problem


def fit_for_bands(problem: Problem | None, settings: Settings) -> GlobalFit | None:
    """Nobody reads this fit's coefficients, so it raises no warnings and keeps no sample of the rows."""
    if problem is None:
        return None
    with collect_warnings():
        fit = assemble(problem, solve_direct(problem), settings)
    return replace(fit, survey=replace(fit.survey, sample=fit.survey.sample[:0]))


def limits(
    fit: GlobalFit, wider: GlobalFit | None, X: Matrix, level: float, kind: str, weights: Array | float = 1.0
) -> Array:
    """Rows by (lower, upper) by targets. The band of `wider` serves for the mean, stretched to hold `fit`."""
    source = fit if wider is None or kind == "prediction" else wider
    middle, reach = source.predict(X), half_widths(source, X, level, kind, weights)
    own = middle if source is fit else fit.predict(X)
    return np.stack([np.minimum(middle - reach, own), np.maximum(middle + reach, own)], axis=1)
