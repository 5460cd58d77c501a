"""The Spec of a polynomial classifier."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten.classify.fit import Separator, confusion, fit_logistic
from batten.data.checks import is_auto
from batten.data.training import Data, in_memory
from batten.errors import BattenWarning, InputError, require_number, warn
from batten.linalg.double import Double
from batten.linear.problems import Settings
from batten.linear.support import Region
from batten.models.polynomial_classifier import PolynomialClassifierModel
from batten.models.result import Result, Spec
from batten.models.solvers import CLASSIFICATION, Newton, Solver, choose_solver
from batten.selection.classes import search_classifier
from batten.selection.folds import inner_cv
from batten.selection.least_squares import degree_search


@dataclass(frozen=True)
class ClassifierSpec(Spec):
    degree: Any = "auto"
    max_degree: int | None = None
    alpha: Any = "auto"
    solver: Any = "logistic"
    cv: Any = None
    random_state: Any = 0
    most_coefficients: int = 300

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, cv=inner_cv(self.cv))

    def _penalties(self, solver: Solver) -> list[float]:
        if is_auto(self.alpha):
            return list(solver.penalties)
        alpha = require_number("alpha", self.alpha, zero=True, also=' or "auto"')
        if alpha and not any(solver.penalties):
            raise InputError(f'The perceptron has no penalty, so alpha must be 0 or "auto", not {alpha:g}.')
        return [alpha]

    def fit(self, data: Data) -> Result:
        assert data.classes is not None
        solver, count = choose_solver(self.solver, CLASSIFICATION), len(data.classes)
        rows = data.rows if solver.streams else in_memory(data.rows, f"The solver {solver.name!r}")
        settings, search = Settings(0.0, True, "classical", data.schema.names), degree_search(self, data, 1)
        search = replace(search, most_terms=self.most_coefficients // max(count - 1, 1))
        logistic, alphas = isinstance(solver, Newton), self._penalties(solver)
        rung, ladder = search_classifier(
            rows, data.schema.is_indicator, count, settings, search, solver.train, logistic, alphas
        )
        problem, descent = rung.problem, None
        if count == 1:
            warn(BattenWarning(f"y has one class only, {data.classes.tolist()[0]!r}, so every row gets it."))
            separator = Separator(problem.basis, Double.of(-np.eye(problem.basis.size, 1)))
        elif rung.start is not None:
            separator, descent = fit_logistic(problem, count, rung.start)
        else:
            separator, descent = solver.train(problem, count)
        region, counts = (
            Region.of(rows, problem.survey, problem.small),
            rows.reduce(partial(confusion, separator, count)),
        )
        remoteness = region.whitener, region.greatest
        model = PolynomialClassifierModel(
            separator, problem.survey, data.classes, problem.alpha, solver.name, counts, remoteness
        )
        return replace(Result.of(data, model, ladder=ladder, descent=descent), flat=count <= 2)
