"""PolynomialClassifier."""

from typing import Any

from batten.estimators.base import Classifier
from batten.selection.classifier import ClassifierSpec


class PolynomialClassifier(Classifier):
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

    def _spec(self) -> ClassifierSpec:
        return self._from_parameters(ClassifierSpec)
