"""The Spec of a polynomial classifier."""

from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.units import to_raw
from batten.classify.fit import Separator, logistic_model, weight_scale
from batten.data.checks import is_auto
from batten.data.training import Data, in_memory
from batten.errors import BattenWarning, InputError, require_number, warn
from batten.fitting.estimate import Estimate, no_covariance
from batten.linalg.double import Double
from batten.linear.problems import Settings
from batten.losses.binomial import Binomial
from batten.losses.loss import Loss
from batten.losses.squared import SQUARED
from batten.models.class_weights import as_evidence
from batten.models.fit import titled
from batten.models.fitted import Fitted, as_classifier, pose, scores_of
from batten.models.objective import Objective
from batten.models.result import Result
from batten.models.solvers import CLASSIFICATION, Newton, choose_solver
from batten.models.term_model import TermModel
from batten.selection.classes import Rung, search_classifier
from batten.selection.folds import inner_cv
from batten.selection.least_squares import degree_search
from batten.selection.spec import Spec
from batten.solvers.history import Descent, Recorder
from batten.solvers.logistic import ALL_ROWS, minimise_folds
from batten.solvers.newton import Minimum
from batten.solvers.problem import Problem
from batten.terms.design import Design
from batten.values import frozen
from batten.wording import option


def _raw_path(basis: Basis, path: Array) -> Array:
    return to_raw(basis, Double.of(path))


def _of_separator(data: Data, separator: Separator, loss: Loss) -> TermModel:
    """The model of a solver that gives coefficients alone."""
    size, outputs = separator.theta.shape
    estimate = Estimate(
        np.zeros(size),
        separator.theta,
        no_covariance(size),
        np.ones(outputs),
        np.inf,
        np.zeros(size, bool),
        True,
    )
    design = Design.polynomial(data.schema, separator.basis)
    return as_classifier(TermModel("classifier", design, estimate, data.survey, size, loss.link, loss), data)


@frozen
class ClassifierSpec(Spec):
    degree: Any = "auto"
    max_degree: int | None = None
    alpha: Any = "auto"
    solver: Any = "logistic"
    cv: Any = None
    random_state: Any = 0
    most_coefficients: int = 300
    objective: Objective = field(default_factory=Objective)

    @cached_property
    def _solver(self) -> Any:
        return choose_solver(self.solver, CLASSIFICATION)

    def for_a_fold(self, whole: Result | None) -> Spec:
        objective = self.objective.for_a_fold() if isinstance(self._solver, Newton) else self.objective
        return replace(self, cv=inner_cv(self.cv), objective=objective)

    def _penalties(self) -> list[float]:
        if is_auto(self.alpha):
            return list(self._solver.penalties)
        alpha = require_number("alpha", self.alpha, zero=True, also=' or "auto"')
        if alpha and not any(self._solver.penalties):
            raise InputError(f'The perceptron has no penalty, so alpha must be 0 or "auto", not {alpha:g}.')
        return [alpha]

    def _train(self, problem: Problem, classes: int) -> tuple[Separator, Descent | None]:
        if not isinstance(self._solver, Newton):
            return self._solver.train(problem, classes)
        model, goal = logistic_model(problem, classes), 1e-8 * weight_scale(problem.survey)
        start = np.zeros((1, (classes - 1) * model.size))
        theta = minimise_folds(problem.rows, model, problem.alpha, start, np.array([ALL_ROWS]), goal)[0]
        return Separator(problem.basis, model.in_basis(theta[0])), None

    def climb(self, data: Data) -> tuple[Rung, Array | None]:
        """The winning degree and ridge, and the ladder."""
        assert data.classes is not None
        solver, count, class_weight = self._solver, len(data.classes), self.objective.class_weight
        rows = data.rows if solver.streams else in_memory(data.rows, f"The solver {solver.name!r}")
        rows = rows if class_weight is None else as_evidence(class_weight, data, rows)
        settings, search = Settings(0.0, True, "classical", data.schema.names), degree_search(self, data, 1)
        search = replace(search, most_terms=self.most_coefficients // max(count - 1, 1))
        logistic = isinstance(solver, Newton)
        return search_classifier(
            rows, data.schema.is_indicator, count, settings, search, self._train, logistic, self._penalties()
        )

    def fitted(self, data: Data, rung: Rung) -> tuple[Fitted, Descent]:
        """Logistic regression at a rung, and its steps. The contrasts of many classes are √2 times the ladder's."""
        objective, basis, alpha = self.objective.on(data), rung.problem.basis, rung.problem.alpha
        loss, recorder, start = objective.loss, Recorder(), None
        unit = 1.0 if loss.outputs == 1 else -np.sqrt(2)
        ridge = alpha / unit**2 * (np.arange(basis.size) > 0) if alpha else None
        problem = pose(objective, data, Design.polynomial(data.schema, basis), ridge=ridge)
        coordinates, steps = problem.coordinates, list[int]()
        if alpha and rung.start is not None:
            start = Minimum(coordinates.theta_of(unit * rung.start.reshape(loss.outputs, -1).T).T.ravel())

        def watch(step: int, deviance: float, theta: Array) -> None:
            scores = scores_of(loss, coordinates, theta).hi
            scores[0] -= coordinates.centre @ scores
            steps.append(step + 1)
            recorder.add(step + 1, deviance / 2, scores)

        minimum = loss.minimise(replace(problem, watch=watch), start)
        descent = recorder.finish(partial(_raw_path, basis), len(steps), len(steps), minimum.converged)
        return Fitted(objective, data, problem, minimum), descent

    def result(
        self, data: Data, rung: Rung, ladder: Array | None, fitted: tuple[Fitted, Descent] | None = None
    ) -> Result:
        """`fitted` is the rung's logistic regression, if that is known."""
        assert data.classes is not None
        problem, count, logistic = rung.problem, len(data.classes), isinstance(self._solver, Newton)
        descent: Descent | None = None
        if count == 1:
            warn(BattenWarning(f"y has one class only, {data.classes.tolist()[0]!r}, so every row gets it."))
            separator = Separator(problem.basis, Double.of(-np.eye(problem.basis.size, 1)))
            model = _of_separator(data, separator, Binomial() if logistic else SQUARED)
        elif logistic:
            fit, descent = fitted or self.fitted(data, rung)
            model = fit.model()
        else:
            separator, descent = self._solver.train(problem, count)
            model = _of_separator(data, separator, SQUARED)
        degree = problem.basis.degree
        model = titled(model, "classifier", f"Classifier of degree {degree}", degree)
        model = replace(model, alpha=problem.alpha, solver=self._solver.name)
        return replace(Result.of(data, model, ladder=ladder, descent=descent), flat=count <= 2)

    def fit(self, data: Data) -> Result:
        if not isinstance(self._solver, Newton) and self.objective.covariance != "auto":
            raise InputError(
                f"The solver {self._solver.name!r} has no likelihood, and so no standard errors. Leave "
                f"{option('covariance')} out, or use {option('solver', 'logistic')}."
            )
        if data.classes is not None and len(data.classes) > 1 and data.survey.y_constant[0]:
            raise InputError(
                "Only one class has rows of positive weight. Give weight to the rows of another."
            )
        return self.result(data, *self.climb(data))
