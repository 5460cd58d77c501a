"""The model `equation`: a few terms chosen by a search, and fitted to all rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import dense
from batten.data.training import Data
from batten.errors import listing
from batten.linear.sandwich import resolve_covariance
from batten.models.log_link import fit_log_link
from batten.models.result import Candidate, Result, Spec
from batten.models.term_fit import fit_terms, require_one_target, scale_to_mean
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.selection.equations.equation import Equation
from batten.selection.equations.pool import MOST_LEVELS
from batten.selection.equations.score import OWN
from batten.selection.equations.search import (
    MOST_ROWS,
    Found,
    find_equation,
    held_out_scores,
    least_share,
    require_width,
    sample_of,
)
from batten.selection.equations.stepwise import MOST_TERMS
from batten.selection.folds import (
    Listed,
    Split,
    check_cv,
    distinct_groups,
    is_blocked,
    obstacle_to_folds,
    splits_of,
)
from batten.selection.least_squares import PolynomialSpec
from batten.terms.design import Design
from batten.terms.scale import Scale

_LEAST_AGREEMENT = 0.3


def remarks_on(data: Data, equation: Equation) -> list[str]:
    idle = [column for column in data.schema.all_columns if column.name not in equation.inputs]
    crowded = [column.name for column in idle if len(column.levels) > MOST_LEVELS]
    dropped = [column.name for column in idle if len(column.levels) <= MOST_LEVELS]
    remarks = []
    if dropped:
        remarks.append(f"Left out, as adding too little to earn a term: {listing(dropped, 20)}.")
    if dropped and len(equation.terms) >= MOST_TERMS:
        remarks.append(
            f'A short equation stops at {MOST_TERMS} terms. model="linear" and "smooth" take every input.'
        )
    if crowded:
        remarks.append(f"Not tried, as a category of more than {MOST_LEVELS} levels: {listing(crowded)}.")
    if equation.additive:
        remarks.append(
            f"The noise does not grow with {data.targets[0]}, so the law is fitted in its own units. The "
            "intercept is the logarithm of the law's factor."
        )
    elif equation.kind != OWN:
        remarks.append(scale_remark(equation.scale, data.targets[0]))
    return remarks


def _pattern_remarks(model: TermModel, additive: bool, chunk: Chunk) -> tuple[str, ...]:
    """Name an input along which neighbouring residuals agree, so that a freer curve would fit far better."""
    rows = chunk.take(np.random.default_rng(0).permutation(len(chunk))[:MOST_ROWS]).weighed()
    y, eta = rows.y[:, 0], model.eta(rows.X)
    residuals = (y - np.exp(eta) if additive else model.scale.to(y) - eta) * np.sqrt(rows.full_weights)
    if len(rows) < 20 or not model.statistics["r_squared"] < 1 - 1e-9:
        return ()
    along = residuals[np.argsort(dense(rows.X), axis=0, kind="stable")] / np.abs(residuals).max()
    agreement = (along[1:] * along[:-1]).sum(axis=0) / np.square(along[:, 0]).sum()
    if agreement.max() < max(_LEAST_AGREEMENT, 4 / np.sqrt(len(rows))):
        return ()
    name = model.design.schema.inputs[int(agreement.argmax())].column.name
    return (
        f'The residuals follow a pattern along {name!r} that no short equation caught. Try model="smooth".',
    )


def fit_to_mean(data: Data, design: Design, scale: Scale, covariance: str) -> TermModel:
    """Fit terms on the target's own, root or log scale, and correct the predictions to its mean."""
    model = fit_terms(data, design, scale, covariance, "equation")
    return replace(model, scale=scale_to_mean(model, data))


def scale_remark(scale: Scale, target: str) -> str:
    return (
        f"The coefficients and the statistics of the fit are for {scale.label(target)}. Predictions and the "
        f"equation are in the units of {target}, corrected to its mean."
    )


def fit_equation(data: Data, equation: Equation, covariance: str = "classical") -> TermModel:
    """Fit an equation's coefficients to all rows, which may be streamed. `covariance` is resolved."""
    design = equation.design(data.schema, data.survey)
    model: TermModel
    if equation.additive:
        model = fit_log_link(data, design, np.array(equation.start), covariance, "equation")
    else:
        model = fit_to_mean(data, design, equation.scale, covariance)
    return replace(model, heading=equation.heading, remarks=tuple(remarks_on(data, equation)))


def rows_to_search(data: Data, cv: Any, seed: int, compared: bool = True) -> tuple[Chunk, list[Split]]:
    """All rows or a sample of them, and their splits if they can be split.

    Unless models are to be `compared`, rows that each hold their full evidence need no splits.
    """
    rows, cv = data.rows, check_cv(cv, data.rows)
    if not isinstance(rows, Chunk) or (len(rows) > MOST_ROWS and not isinstance(cv, list | Listed)):
        rows = sample_of(rows, data.survey)
    needed = compared or least_share(rows, is_blocked(cv)) < 1
    if not needed or obstacle_to_folds(data.survey.n, distinct_groups(rows.weighed()), 0):
        return rows, []
    return rows, splits_of(rows, cv, seed)


@dataclass(frozen=True)
class EquationSpec(Spec):
    """`cv` and `random_state` set the folds in which the search is repeated.

    Unless the result is to be `compared` with a constant, only dependent rows need those folds.
    """

    covariance: str = "auto"
    cv: Any = None
    random_state: int = 0
    compared: bool = True

    @property
    def streams(self) -> bool:
        return not is_blocked(self.cv) and self.covariance != "HAC"

    def for_a_fold(self, whole: Result | None) -> Spec:
        cv = self.cv if isinstance(self.cv, str | int) else None
        return replace(self, covariance="classical", cv=cv, compared=False)

    def fit(self, data: Data) -> Result:
        require_one_target(data)
        require_width(data.rows.width)
        blocked, survey = is_blocked(self.cv), data.survey
        covariance = resolve_covariance(self.covariance, data.grouped, blocked)
        survey.centre(True)  # refuses a target whose squares cannot be held
        chunk, splits = rows_to_search(data, self.cv, self.random_state, self.compared)
        found = find_equation(data.schema, chunk, survey, splits, blocked)
        if found.equation.terms:
            model = fit_equation(data, found.equation, covariance)
            independent = self.compared and not (blocked or data.grouped)
            result = Result.of(
                data,
                model,
                remarks=_pattern_remarks(model, found.equation.additive, chunk) if independent else (),
            )
        else:
            result = PolynomialSpec(degree=0, covariance=covariance).fit(data)
            result = replace(result, remarks=tuple(remarks_on(data, found.equation)))
        return replace(result, candidates=_candidates(chunk, splits, found) if splits else ())


def _candidates(chunk: Chunk, splits: list[Split], found: Found) -> tuple[Candidate, ...]:
    """The constant, and the search as a whole."""
    y, weights, equation = chunk.y[:, 0], chunk.full_weights, found.equation
    means = [np.average(y[train], weights=weights[train]) for train, _ in splits]
    errors, spreads = np.array(held_out_scores(chunk, splits, means, found.held_out).root()).tolist()
    constant = Candidate("constant", 1, errors[0], spreads[0], not equation.terms)
    search = Candidate(equation.heading.lower(), equation.size, errors[1], spreads[1], True)
    return (constant, search) if equation.terms else (constant,)
