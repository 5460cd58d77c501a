"""The logistic classifier of any list of terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix, spans
from batten.data.schema import Schema
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey
from batten.models.base import Classifier, Coefficients, Description, Written
from batten.models.estimate import Estimate
from batten.models.held_classes import confusion_tables
from batten.models.penalised import smooth_columns
from batten.models.predictor import Predictor
from batten.models.smooth import drawn_pairs, parts_table
from batten.records import stored
from batten.terms.design import Design
from batten.terms.scale import IDENTITY
from batten.terms.shifting import unshifting


def _uncentred(centre: Array, theta: Array) -> Array:
    return np.asarray(np.vstack([theta[:1] - centre @ theta, theta[1:]]))


@stored(
    "term_classifier",
    "design centre theta roots survey classes confusion size heading parts log_likelihood df",
)
@dataclass(frozen=True)
class TermClassifier(Classifier):
    """The scores are (Z − centre)·theta, with one column for two classes and else one for each.

    roots : for each score, a root of its coefficients' covariance, on `df` degrees of freedom; NaN if there is none
    confusion : the training rows' weight, by true and predicted class
    parts : the effective degrees of freedom of the smooth terms
    """

    design: Design
    centre: Array
    theta: Array
    roots: Array
    survey: Survey = field()
    classes: Array
    confusion: Array
    size: float = field()
    heading: str
    parts: dict[str, float]
    log_likelihood: float
    df: float = np.inf

    @property
    def kind(self) -> str:
        return "classifier"

    @property
    def degree(self) -> int | None:
        return None

    def title(self, targets: str) -> str:
        return f"{self.heading} for {targets}"

    def _scores(self, X: Matrix) -> Array:
        parts = spans(X.shape[0], 4 * block_rows(self.design.size)) or [slice(0, 0)]
        with np.errstate(all="ignore"):
            return np.concatenate(
                [(self.design.columns(X[part]) - self.centre) @ self.theta for part in parts]
            )

    def scores(self, X: Matrix) -> Array:
        scores = self._scores(X)
        self.design.require_defined(X, scores)
        return scores

    def knows(self, X: Matrix) -> Array:
        return np.asarray(np.isfinite(self._scores(X)).all(axis=1))

    @property
    def predictors(self) -> Sequence[Predictor]:
        labels, pairs = self.classes.tolist(), drawn_pairs(self.design, self.parts)
        names = (
            [f"log odds of {labels[1]}"] if len(labels) == 2 else [f"score of {label}" for label in labels]
        )
        df = self.df if np.isfinite(self.roots).all() else 0.0
        return [
            Predictor(
                self.design, Estimate.of(theta, root, 1.0, df, self.centre), IDENTITY, None, name, pairs
            )
            for theta, root, name in zip(self.theta.T, self.roots, names, strict=True)
        ]

    def _in_user_units(self, theta: Array) -> Array:
        """Smooth terms stay centred, so that the intercept holds their mean."""
        matrix, raw = unshifting(self.design), _uncentred(self.centre * ~smooth_columns(self.design), theta)
        return raw if matrix is None else np.asarray(matrix @ raw)

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        """Those of the terms without a penalty."""
        shown = ~smooth_columns(self.design)
        errors = np.stack([np.linalg.norm(self._in_user_units(root), axis=1) for root in self.roots], axis=1)
        errors[~self.roots.any(axis=2).T] = np.nan  # left out as redundant
        return Coefficients(
            [name for name, kept in zip(self.design.names, shown, strict=True) if kept],
            self._in_user_units(self.theta)[shown],
            errors[shown],
            np.full(errors[shown].shape, self.df),
            self.design.intercept,
            covariance="classical" if np.isinf(self.df) else "cluster",
        )

    def written(self, schema: Schema, format: str) -> Written:
        return Written([self.design.expression(theta) for theta in _uncentred(self.centre, self.theta).T])

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return super().json_fields(schema) | {"effective_df": dict(self.parts)}

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        error = float(1 - np.trace(self.confusion) / self.confusion.sum())
        title = f"Training rows by predicted class (error rate {error:.4g})"
        return Description(
            [parts_table(self.parts)] * bool(self.parts)
            + confusion_tables(title, self.classes, self.confusion),
            statistics={"n": self.survey.n, "train_error": error, "log_likelihood": self.log_likelihood},
            terms=list(self.parts),
        )
