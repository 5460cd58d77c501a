"""What every fitted model answers. X is always the inputs as the schema encodes them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from batten.arrays import Array, Matrix, dense
from batten.classify.fit import log_probabilities, winners
from batten.data.files.numbering import Lines
from batten.data.schema import Schema
from batten.errors import InputError
from batten.linalg.survey import Survey
from batten.linear.support import Region, outside_range
from batten.losses.loss import Loss
from batten.models.linear_form import LinearForm
from batten.models.predictor import Predictor
from batten.rows import Chunk
from batten.tables import Section
from batten.terms.expression import Expression

INTERVALS = ("confidence", "prediction", "simultaneous")
PER_TARGET = ("intercept_", "intercept_se_", "coef_", "coef_se_", "sigma_", "log_likelihood_")
OVERFLOW = "The coefficients overflow float64 in these units. Express the inputs in other units."
TEXT_ERROR = 1e-4
"""How far rounding may move a curve that is written for people, in units of its spread."""


@dataclass(frozen=True)
class Coefficients:
    """Arrays of names by outputs, in the user's units. With `intercept`, the first name is "intercept".

    `df` holds each estimate's degrees of freedom, infinite for a z test. `limits` (names by outputs by 2)
    replaces the symmetric interval, at the level that was asked for. `untested` flags estimates that get no test.
    """

    names: Sequence[str]
    estimates: Array
    errors: Array
    df: Array
    intercept: bool = True
    limits: Array | None = None
    covariance: str = "classical"
    untested: Array | None = None

    def as_attributes(self) -> dict[str, Array]:
        """The estimators' four arrays, with the outputs along the first axis."""
        (intercept, coef), (intercept_se, coef_se) = self.split(self.estimates), self.split(self.errors)
        return {
            "intercept_": intercept,
            "coef_": coef.T,
            "intercept_se_": intercept_se,
            "coef_se_": coef_se.T,
        }

    def split(self, values: Array) -> tuple[Array, Array]:
        """Part `estimates` or `errors` into the intercept's, which is 0 without one, and the rest."""
        return values[0].copy() if self.intercept else np.zeros(values.shape[1]), values[
            self.intercept :
        ].copy()


@dataclass(frozen=True)
class Written:
    """One expression for each output. Without `digits`, text gets as many as the training rows need.

    `precision` is a sentence for the comment of exported C.
    """

    expressions: Sequence[Expression]
    digits: int | None = None
    precision: str = ""


@dataclass(frozen=True)
class Description:
    """A model's own part of a summary: what follows the coefficients, notes, and `Summary.statistics`.

    `captions` stand under the equation. Where that is too long to read, `left` = the sum of `terms` stands for it,
    after a `constant` if there is one.
    """

    sections: Sequence[Section] = ()
    remarks: Sequence[str] = ()
    statistics: dict[str, Any] = field(default_factory=dict)
    captions: Sequence[str] = ()
    terms: Sequence[str] = ()
    left: str = "{}"
    constant: bool = True


class Model(ABC):
    """A frozen, `@stored` dataclass. It gives `kind`, `degree`, `size` and `survey` as fields or properties."""

    if TYPE_CHECKING:

        @property
        def kind(self) -> str:
            """The public `Fit.kind`."""

        @property
        def degree(self) -> int | None:
            """The public `Fit.degree`."""

        @property
        def size(self) -> float:
            """The number of coefficients, or the effective degrees of freedom."""

        @property
        def survey(self) -> Survey:
            """The training rows, with the target in its own units."""

    @abstractmethod
    def title(self, targets: str) -> str:
        """A heading, such as "Polynomial of degree 2 for volume"."""

    @abstractmethod
    def predict(self, X: Matrix) -> Array:
        """Rows by targets, in the targets' own units. A classifier gives one column of class numbers."""

    @abstractmethod
    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description: ...

    def in_words(self, target: str, inputs: str) -> str:
        """One sentence for the top of the report."""
        return f"{target} is predicted from {inputs}."

    @property
    def estimator(self) -> str:
        """The class that the command's file of this model loads as."""
        return "BattenRegressor"

    @property
    def rows(self) -> Chunk:
        """The training rows that the model keeps."""
        return self.survey.rows

    @property
    def predictors(self) -> Sequence[Predictor]:
        """The sums of terms behind the model, for plots."""
        return ()

    def linear_form(self, schema: Schema) -> LinearForm | None:
        """The model as coefficients of columns with a covariance, if it has one target and is of that shape."""
        return None

    def ladder_metric(self, targets: Sequence[str]) -> str:
        """What the errors in the ladder that chose this model measure."""
        return f"RMSE of {targets[0]}" if len(targets) == 1 else "RMSE relative to each target's SD"

    def estimates(self, schema: Schema) -> dict[str, Array]:
        found = self.coefficients(schema)
        return {} if found is None else found.as_attributes()

    def attributes(self, schema: Schema) -> dict[str, Any]:
        """The estimators' attributes besides the coefficients. Those in `PER_TARGET` have one value a target."""
        found = self.describe(schema, ["y"]).statistics
        each = {f"{name}_": np.ravel(found.get(name, np.nan)) for name in ("sigma", "log_likelihood")}
        return each | {"degree_": self.degree, "alpha_": 0.0, "rank_": round(self.size), "powers_": None}

    @property
    def metric(self) -> str:
        """The key in `METRICS` of what `losses` measures."""
        return "rmse" if len(self.survey.y_mean) == 1 else "relative_rmse"

    def losses(self, predicted: Array, y: Array) -> Array:
        """Each prediction's loss, rows by targets."""
        return np.square(predicted - y)

    @property
    def scoring(self) -> Loss | None:
        """The loss that its error is measured in. None is the squared error, or the error rate."""
        return None

    @property
    def numeric(self) -> "Model | None":
        """A classifier's model of the second class's probability, if it has one with intervals."""
        return None

    @property
    def band_name(self) -> str:
        """What a plot calls its confidence band."""
        return "95% confidence band"

    @property
    def reading_interval(self) -> str:
        """The kind of interval that `inverse_predict` turns into limits, unless told otherwise."""
        return "prediction"

    def naming_rows(self, lines: Lines) -> "Model":
        """The model with any rows that its summary mentions named as their source numbers them."""
        return self

    def tangent(self, rows: Chunk) -> tuple[Array, Array] | None:
        """Well-scaled columns of the linear model that touches this one, and its residuals, for one target."""
        return None

    def knows(self, X: Matrix) -> Array:
        """Flag the rows that the model can predict at all."""
        return np.ones(X.shape[0], bool)

    def extrapolating(self, X: Matrix) -> Array:
        """Flag rows beyond an input's range, or more remote than the training rows."""
        region = Region.around(self.survey)
        return region.excludes(dense(X)) if region else outside_range(self.survey, X)

    def standard_errors(self, X: Matrix) -> Array:
        """Those of `predict`, rows by targets."""
        raise InputError(f"A {self.kind} model has no standard errors.")

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """Limits of a kind in `INTERVALS`, rows by (lower, upper) by targets. `weights` are the new rows'."""
        raise InputError(f"A {self.kind} model has no intervals.")

    def gradient(self, X: Matrix) -> Array:
        """∂ŷ/∂x, rows by encoded inputs by targets."""
        raise InputError(f"A {self.kind} model has no gradient.")

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients | None:
        return None

    def written(self, schema: Schema, format: str) -> Written | None:
        """What `predict` computes, or a classifier's scores, in a form that suits the export format."""
        return None

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        """What this kind adds to the `--json` object."""
        return {}


class Classifier(Model):
    """Scores are one that is positive for class 1 if there are two classes, and else one for each class."""

    @property
    def metric(self) -> str:
        return "error_rate"

    @property
    def estimator(self) -> str:
        return "BattenClassifier"

    def ladder_metric(self, targets: Sequence[str]) -> str:
        return "error rate"

    def attributes(self, schema: Schema) -> dict[str, Any]:
        unknown = dict.fromkeys(("powers_", "boundary_", "log_likelihood_"))
        return unknown | {"degree_": self.degree, "alpha_": 0.0}

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return {"boundary": None}

    @property
    def has_probabilities(self) -> bool:
        return True

    @abstractmethod
    def scores(self, X: Matrix) -> Array: ...

    def predict(self, X: Matrix) -> Array:
        return winners(self.scores(X))[:, None]

    def log_probabilities(self, X: Matrix) -> Array:
        """Rows by classes."""
        return log_probabilities(self.scores(X))

    def losses(self, predicted: Array, y: Array) -> Array:
        return (predicted != y).astype(float)


def one_or_each(values: dict[str, Array]) -> dict[str, Any]:
    """Statistics as numbers for one target, and as arrays for several."""
    return {name: float(value[0]) if len(value) == 1 else value for name, value in values.items()}
