"""After a choice of degree, bands come from a higher one, which is nearly unbiased."""

from dataclasses import replace

from batten.errors import collect_warnings
from batten.linear.fit import GlobalFit, assemble
from batten.linear.problems import Settings
from batten.solvers.direct import solve_direct
from batten.solvers.problem import Problem


def fit_for_bands(problem: Problem | None, settings: Settings) -> GlobalFit | None:
    """Nobody reads this fit's coefficients, so it raises no warnings and keeps no sample of the rows."""
    if problem is None:
        return None
    with collect_warnings():
        fit = assemble(problem, solve_direct(problem), settings)
    return replace(fit, survey=fit.survey.without_rows())
