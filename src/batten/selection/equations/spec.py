"""The model `equation`: a few terms chosen by a search, and fitted to all rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten.data.training import Data
from batten.errors import listing
from batten.linear.sandwich import resolve_covariance
from batten.models.result import Candidate, Result, Spec
from batten.models.term_fit import fit_terms, require_one_target
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.selection.equations.equation import Equation
from batten.selection.equations.pool import MOST_LEVELS
from batten.selection.equations.score import LOGGED, OWN
from batten.selection.equations.search import MOST_ROWS, find_equation, held_out_scores, sample_of
from batten.selection.equations.stepwise import MOST_TERMS
from batten.selection.folds import Split, distinct_groups, obstacle_to_folds, splits_of


def _bias_sums(model: TermModel, logged: bool, chunk: Chunk) -> float:
    residuals = model.scale.to(chunk.y[:, 0]) - model.eta(chunk.X)
    return float(chunk.full_weights @ (np.exp(residuals) if logged else residuals**2))


def _remarks(data: Data, equation: Equation) -> list[str]:
    idle = [column for column in data.schema.all_columns if column.name not in equation.inputs]
    crowded = [column.name for column in idle if len(column.levels) > MOST_LEVELS]
    dropped = [column.name for column in idle if len(column.levels) <= MOST_LEVELS]
    label, remarks = equation.scale.label(data.targets[0]), []
    if dropped:
        remarks.append(f"Left out, as adding too little to earn a term: {listing(dropped, 20)}.")
    if dropped and len(equation.terms) >= MOST_TERMS:
        remarks.append(
            f'A short equation stops at {MOST_TERMS} terms. model="linear" and "smooth" take every input.'
        )
    if crowded:
        remarks.append(f"Not tried, as a category of more than {MOST_LEVELS} levels: {listing(crowded)}.")
    if equation.kind != OWN:
        remarks.append(
            f"The coefficients and the statistics of the fit are for {label}. Predictions and the equation are "
            f"in the units of {data.targets[0]}, corrected to its mean."
        )
    if equation.terms:
        remarks.append(
            "These data chose the terms, so the p-values and the coefficients' intervals are optimistic."
        )
    return remarks


def fit_equation(data: Data, equation: Equation, covariance: str = "classical") -> TermModel:
    """Fit an equation's coefficients to all rows, which may be streamed. `covariance` is resolved."""
    model = fit_terms(data, equation.design(data.schema, data.survey), equation.scale, covariance, "equation")
    scale = model.scale
    if equation.kind != OWN:
        logged = equation.kind == LOGGED
        mean = data.rows.reduce(partial(_bias_sums, model, logged)) / data.survey.weight
        scale = scale.corrected(factor=mean) if logged else scale.corrected(shift=mean)
    return replace(model, scale=scale, heading=equation.heading, remarks=tuple(_remarks(data, equation)))


@dataclass(frozen=True)
class EquationSpec(Spec):
    """`cv` and `seed` set the folds in which the search is repeated."""

    covariance: str = "auto"
    cv: Any = None
    seed: int = 0

    @property
    def streams(self) -> bool:
        return True

    @property
    def blocked(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "blocked"

    def fit(self, data: Data) -> Result:
        require_one_target(data)
        covariance = resolve_covariance(self.covariance, data.grouped, self.blocked)
        rows, survey = data.rows, data.survey
        survey.centre(True)  # refuses a target whose squares cannot be held
        whole = isinstance(rows, Chunk) and (len(rows) <= MOST_ROWS or isinstance(self.cv, list))
        chunk = rows if isinstance(rows, Chunk) and whole else sample_of(rows, survey)
        obstacle = obstacle_to_folds(survey.n, distinct_groups(chunk.weighed()), 0)
        splits = [] if obstacle else splits_of(chunk, self.cv, self.seed)
        found = find_equation(data.schema, chunk, survey, splits, self.blocked)
        model = fit_equation(data, found.equation, covariance)
        candidates = _candidates(chunk, splits, found.held_out, model) if splits else ()
        return Result.of(data, model, candidates=candidates)


def _candidates(chunk: Chunk, splits: list[Split], held_out: Any, model: TermModel) -> tuple[Candidate, ...]:
    """The constant, and the search as a whole."""
    y, weights = chunk.y[:, 0], chunk.full_weights
    means = [np.average(y[train], weights=weights[train]) for train, _ in splits]
    errors, spreads = held_out_scores(chunk, splits, means, held_out).root()
    return (
        Candidate("constant", 1, float(errors[0]), float(spreads[0])),
        Candidate("short equation", model.size, float(errors[1]), float(spreads[1]), True),
    )
