"""PolynomialClassifier."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from batten.arrays import Array, Matrix
from batten.classify.conic import boundary_of
from batten.classify.fit import ClassifierFit, Separator, confusion, fit_least_squares, fit_logistic
from batten.errors import BattenWarning, InputError, collect_warnings, require_number, warn
from batten.estimators.base import Model, Record
from batten.estimators.lazy import lazily, lazy_data
from batten.estimators.polynomial import degree_search
from batten.estimators.solvers import CLASSIFICATION, resolve
from batten.estimators.validation import Data, classification_data, in_memory, is_auto, is_lazy, learn_inputs
from batten.linalg.double import Double
from batten.linear.fit import raw_coefficients
from batten.linear.problems import Settings
from batten.linear.support import Region
from batten.present.equations import equation
from batten.present.forms import forms
from batten.present.summary import LONGEST_EQUATION, Summary, classifier_sections, term_names
from batten.selection.classes import search_classifier
from batten.selection.rule import table
from batten.tables import Paragraphs

_ALPHAS = {"logistic": [1.0, 1e-2, 1e-4, 1e-6], "least_squares": [1.0, 1e-2, 0.0]}


def _has_probabilities(model: "PolynomialClassifier") -> bool:
    return (model._record.fit.solver if model.__sklearn_is_fitted__() else model.solver) == "logistic"


class PolynomialClassifier(ClassifierMixin, Model):
    """sign(wᵀφ(x)): a line in the lifted space, which is a curve in the inputs' own.

    Parameters
    ----------
    degree : int or "auto"
        "auto" climbs the ladder on stratified folds and takes the simplest adequate degree.
    max_degree : int or None
    alpha : float or "auto"
        The ridge on the scaled basis: ½·alpha·‖w‖² on the log-loss, or alpha·‖w‖² on the squares.
    solver : "logistic", "least_squares", "pla", "pocket", PLA or Pocket
    cv : None, int, "blocked" or a scikit-learn splitter
    random_state : seeds the folds

    Attributes
    ----------
    classes_, degree_, alpha_, powers_, ladder_
    coef_, intercept_ : in raw units; one row for two classes, where positive means classes_[1], else one for each
    coef_se_, intercept_se_ : for logistic regression of two classes with alpha=0; else NaN
    boundary_ : the named curve, for two classes, two inputs and degree up to 2; else None
    log_likelihood_, history_, n_iter_, n_updates_, converged_ : where the solver has them
    """

    def __init__(
        self,
        degree: int | str = "auto",
        max_degree: int | None = None,
        alpha: float | str = "auto",
        solver: Any = "logistic",
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.degree = degree
        self.max_degree = max_degree
        self.alpha = alpha
        self.solver = solver
        self.cv = cv
        self.random_state = random_state

    def _prepare(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Data:
        if is_lazy(X):
            return lazy_data(X, y, sample_weight, groups, labelled=True)
        return classification_data(*learn_inputs(X), y, sample_weight, groups)

    def _penalties(self, name: str) -> list[float]:
        if is_auto(self.alpha):
            return _ALPHAS.get(name, [0.0])
        alpha = require_number("alpha", self.alpha, zero=True, also=' or "auto"')
        if alpha and name not in _ALPHAS:
            raise InputError(f'The perceptron has no penalty, so alpha must be 0 or "auto", not {alpha:g}.')
        return [alpha]

    def _solve(self, data: Data) -> Record:
        assert data.classes is not None
        solver, count = resolve(self.solver, CLASSIFICATION), len(data.classes)
        name = solver if isinstance(solver, str) else type(solver).__name__.lower()
        rows = data.rows if name == "logistic" else in_memory(data.rows, f"The solver {name!r}")
        train = (
            fit_logistic
            if name == "logistic"
            else fit_least_squares
            if name == "least_squares"
            else solver._train
        )
        settings, search = Settings(0.0, True, "classical", data.schema.names), degree_search(self, data, 1)
        rung, ladder = search_classifier(
            rows, data.schema.alone, count, settings, search, train, name == "logistic", self._penalties(name)
        )
        problem, descent = rung.problem, None
        if count == 1:
            warn(BattenWarning(f"y has one class only, {data.classes.tolist()[0]!r}, so every row gets it."))
            separator = Separator(problem.basis, Double.of(-np.eye(problem.basis.size, 1)))
        else:
            separator, descent = (
                fit_logistic(problem, count, rung.start) if rung.start is not None else train(problem, count)
            )
        region = Region.of(rows, problem.survey, problem.small)
        counts = rows.reduce(partial(confusion, separator, count))
        fit = ClassifierFit(
            separator, problem.survey, problem.alpha, name, counts, (region.whitener, region.greatest)
        )
        return Record(data.schema, data.targets, count <= 2, fit, ladder, descent, data.classes)

    def _attributes(self) -> dict[str, Any]:
        record, separator = self._record, self._record.fit.separator
        assert record.classes is not None
        with collect_warnings():
            raw = raw_coefficients(separator.basis, separator.theta)
        errors = np.full(raw.shape, np.nan) if separator.raw_se is None else separator.raw_se.copy()
        return {
            "classes_": record.classes,
            "coef_": raw[1:].T.copy(),
            "intercept_": raw[0],
            "coef_se_": errors[1:].T,
            "intercept_se_": errors[0],
            "powers_": separator.basis.layout.powers[1:].copy(),
            "degree_": separator.basis.degree,
            "alpha_": record.fit.alpha,
            "log_likelihood_": separator.log_likelihood,
            "boundary_": boundary_of(record.fit, record.classes.tolist(), record.schema.alone),
        }

    @lazily
    def decision_function(self, X: Any) -> Array:
        """wᵀφ(x): one value a row for two classes, else one for each class."""
        scores = self._fitted.fit.separator.scores(self._inputs(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazily
    def predict(self, X: Any) -> Array:
        """The class of each row. A score of exactly 0 gives classes_[0]."""
        codes = self._fitted.fit.separator.predict(self._inputs(X))
        return self.classes_[codes]

    @available_if(_has_probabilities)
    @lazily
    def predict_log_proba(self, X: Any) -> Array:
        logs = self._fitted.fit.separator.log_probabilities(self._inputs(X))
        return logs if len(self.classes_) > 1 else np.zeros((len(logs), 1))

    @available_if(_has_probabilities)
    @lazily
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`. Only the logistic solver has them."""
        return np.exp(self.predict_log_proba(X))

    def _extrapolating(self, X: Matrix) -> Array:
        return Region(self._fitted.fit.survey, *self._fitted.fit.remoteness).excludes(X)

    @property
    def _outputs(self) -> list[str]:
        return ["score"] if len(self.classes_) <= 2 else [f"score of {label}" for label in self.classes_]

    def equation(self, format: str = "text") -> str:
        """Write `decision_function` as "text", "latex", "python", "excel", "c" or "sql". The boundary is its zero."""
        record, separator = self._fitted, self._fitted.fit.separator
        both = forms(separator.basis, separator.theta, record.fit.survey, record.schema.alone)
        written = equation(*both, record.schema, self._outputs, format)
        return f"{written}\n{self._rule()}" if format == "text" else written

    def _rule(self) -> str:
        labels = self.classes_.tolist()
        if len(labels) > 2:
            return "The class is the one with the greatest score."
        return f"The boundary is score = 0, with {labels[-1]!r} where the score is above 0 and {labels[0]!r} elsewhere."

    @property
    def _ladder_metric(self) -> str:
        return "error rate"

    def _title(self) -> str:
        return f"Classifier of degree {self.degree_} for {self._record.targets[0]}"

    def summary(self) -> Summary:
        """The ladder, the boundary, the coefficients and the confusion matrix of the training rows."""
        record, fit = self._fitted, self._fitted.fit
        names = term_names(fit.separator.basis, record.schema.names)
        estimate, error = (
            np.c_[self.intercept_, self.coef_].ravel(),
            np.c_[self.intercept_se_, self.coef_se_].ravel(),
        )
        terms = table(
            target=np.repeat(self._outputs, len(names)),
            term=np.tile(names, len(self._outputs)),
            estimate=estimate,
            std_error=error,
            z=estimate / error,
            p=2 * special.ndtr(-np.abs(estimate / error)),
        )
        body, remarks = classifier_sections(fit, terms, [str(label) for label in self.classes_]), list[str]()
        if len(terms) <= LONGEST_EQUATION:
            with collect_warnings() as raised:
                lines = [*self.equation().splitlines()[: len(self._outputs)], self._rule()]
            body.insert(
                0,
                Paragraphs("Equation", lines + [f"Shape: {self.boundary_}."] * (self.boundary_ is not None)),
            )
            remarks += map(str, raised)
        if record.ladder is not None and (record.ladder["vc_bound"] >= 1).any():
            remarks.append("A vacuous VC bound is above 1, and so says nothing about an error rate.")
        statistics = {
            "n": fit.survey.n,
            "train_error": fit.training_error,
            "log_likelihood": self.log_likelihood_,
        }
        title = f"{self._title()}, fitted to {fit.survey.n:,} rows"
        return self._summary(title, body, remarks, terms=terms, statistics=statistics)
