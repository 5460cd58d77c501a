"""A classifier whose scores are polynomials."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix
from batten.classify.conic import Boundary, boundary_of
from batten.classify.fit import Separator
from batten.data.schema import Schema
from batten.errors import collect_warnings
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.linear.fit import raw_coefficients
from batten.linear.support import Region
from batten.models.base import Classifier, Coefficients, Description, Written
from batten.models.forms import forms
from batten.models.held_classes import confusion_tables
from batten.models.polynomial import term_names
from batten.models.polynomial_expression import written
from batten.records import stored


@stored("polynomial_classifier", "separator survey classes alpha solver confusion remoteness")
@dataclass(frozen=True)
class PolynomialClassifierModel(Classifier):
    """`remoteness` is the whitener and the greatest leverage of the training inputs."""

    separator: Separator
    survey: Survey = field()
    classes: Array
    alpha: float
    solver: str
    confusion: Array
    remoteness: tuple[Double, float]

    kind, estimator = "classifier", "PolynomialClassifier"

    @property
    def degree(self) -> int:
        return self.separator.basis.degree

    @property
    def size(self) -> float:
        return self.separator.basis.size

    @property
    def has_probabilities(self) -> bool:
        return self.solver == "logistic"

    def title(self, targets: str) -> str:
        return f"Classifier of degree {self.degree} for {targets}"

    def in_words(self, target: str, inputs: str) -> str:
        bend = "a straight boundary" if self.degree == 1 else f"a curved boundary of degree {self.degree}"
        return f"The classes of {target} are told apart from {inputs} by {bend}."

    def scores(self, X: Matrix) -> Array:
        return self.separator.scores(X)

    def extrapolating(self, X: Matrix) -> Array:
        return Region(self.survey, *self.remoteness).excludes(X)

    def boundary(self, schema: Schema) -> Boundary | None:
        return boundary_of(
            self.separator, self.survey, self.confusion, self.classes.tolist(), schema.is_indicator
        )

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        basis, errors = self.separator.basis, self.separator.raw_se
        with collect_warnings():
            raw = raw_coefficients(basis, self.separator.theta)
        errors = np.full(raw.shape, np.nan) if errors is None else errors
        return Coefficients(term_names(basis, schema.names), raw, errors, np.full(raw.shape, np.inf))

    def written(self, schema: Schema, format: str) -> Written:
        both = forms(self.separator.basis, self.separator.theta, self.survey, schema.is_indicator)
        return written(*both, schema, format)

    def attributes(self, schema: Schema) -> dict[str, Any]:
        return {
            "powers_": self.separator.basis.layout.powers[1:].copy(),
            "degree_": self.degree,
            "alpha_": self.alpha,
            "log_likelihood_": self.separator.log_likelihood,
            "boundary_": self.boundary(schema),
        }

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        boundary = self.boundary(schema)
        return {"alpha": self.alpha, "boundary": boundary and asdict(boundary)}

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        boundary = self.boundary(schema)
        error = float(1 - np.trace(self.confusion) / self.confusion.sum())
        title = f"Training rows by predicted class (solver {self.solver}, error rate {error:.4g})"
        return Description(
            confusion_tables(title, self.classes, self.confusion),
            statistics={
                "n": self.survey.n,
                "train_error": error,
                "log_likelihood": self.separator.log_likelihood,
            },
            captions=[f"Shape: {boundary}."] * (boundary is not None),
        )
