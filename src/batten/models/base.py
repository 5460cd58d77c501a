"""What every fitted model answers. X is always the inputs as the schema encodes them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from batten.arrays import EPS, Array, Matrix, dense
from batten.classify.fit import log_probabilities, winners
from batten.data.files.numbering import Lines
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.linear.selected import BLUR, given_kept
from batten.linear.support import Region, outside_range
from batten.losses.binomial import Binomial
from batten.losses.loss import Loss
from batten.losses.squared import SQUARED, Squared
from batten.models.linear_form import LinearForm
from batten.models.predictor import Predictor
from batten.rows import Chunk
from batten.tables import Section
from batten.terms.expression import Expression
from batten.values import frozen

INTERVALS = ("confidence", "prediction", "simultaneous")
PER_TARGET = ("intercept_", "intercept_se_", "coef_", "coef_se_", "sigma_", "log_likelihood_")
METRICS = {
    "rmse": "RMSE",
    "relative_rmse": "RMSE relative to each target's SD",
    "error_rate": "error rate",
    "robust_rmse": "robust RMSE",
    "pinball": "mean pinball loss",
    "max_error": "largest miss",
    "poisson_deviance": "mean Poisson deviance",
    "negative_binomial_deviance": "mean negative binomial deviance",
    "gamma_deviance": "mean gamma deviance",
    "tweedie_deviance": "mean Tweedie deviance",
    "binomial_deviance": "mean binomial deviance",
}
OVERFLOW = "The coefficients overflow float64 in these units. Express the inputs in other units."
TEXT_ERROR = 1e-4
"""How far rounding may move a curve that is written for people, in units of its spread."""


@frozen
class Coefficients:
    """Arrays of names by outputs, in the user's units. With `intercept`, the first name is "intercept".

    `df` holds each estimate's degrees of freedom, infinite for a z test. `limits` (names by outputs by 2)
    replaces the symmetric interval, at the level that was asked for, and `p_values` the test that goes with it.
    `untested` flags estimates that get no test. `robust` has the covariance and the standard errors behind the tests,
    where `errors` are classical ones that stand beside them.
    """

    names: Sequence[str]
    estimates: Array
    errors: Array
    df: Array
    intercept: bool = True
    limits: Array | None = None
    covariance: str = "classical"
    untested: Array | None = None
    p_values: Array | None = None
    robust: tuple[str, Array] | None = None

    def given_kept(self, threshold: Array, level: float) -> "Coefficients":
        """With the limits and p-values of terms that a search kept for passing `threshold` standard errors."""
        with np.errstate(all="ignore"):
            t = self.estimates / self.errors
            limits, chances = given_kept(t, threshold, self.df, level, BLUR)
            if self.intercept:
                limits[0], chances[0] = given_kept(t[0], 0.0, self.df[0], level)
            limits = np.where(
                np.isinf(t)[..., None], self.estimates[..., None], limits * self.errors[..., None]
            )
        return replace(self, limits=limits, p_values=np.where(np.isinf(t), 0.0, chances))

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


@frozen
class Written:
    """One expression for each output. Without `digits`, text gets as many as the training rows need.

    `precision` is a sentence for the comment of exported C.
    """

    expressions: Sequence[Expression]
    digits: int | None = None
    precision: str = ""


@frozen
class Description:
    """A model's own part of a summary: what follows the coefficients, notes, and `Summary.statistics`.

    Without its details, a summary has `brief` in place of `sections`, and leaves out `small_print`.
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
    brief: Sequence[Section] = ()
    small_print: Sequence[str] = ()


class Model(ABC):
    """A frozen, `@stored` dataclass. It gives `kind`, `degree`, `size` and `survey` as fields or properties.

    A classifier has `classes`. Its `mean` is the second class's probability, or with more than two, each one's.
    """

    loss: Loss = SQUARED
    classes: Array | None = None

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

    @property
    def is_exact(self) -> bool:
        """Whether it has rows to spare, and misses them only by rounding."""
        return False

    @abstractmethod
    def title(self, targets: str) -> str:
        """A heading, such as "Polynomial of degree 2 for volume"."""

    @abstractmethod
    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description: ...

    @abstractmethod
    def mean(self, X: Matrix) -> Array:
        """Rows by targets, in the targets' own units."""

    @abstractmethod
    def standard_errors(self, X: Matrix) -> Array:
        """Those of `mean`."""

    @abstractmethod
    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """Limits of a kind in `INTERVALS`, rows by (lower, upper) by targets. `weights` are the new rows'."""

    @abstractmethod
    def gradient(self, X: Matrix) -> Array:
        """The slopes of `mean`, rows by encoded inputs by targets."""

    def predict(self, X: Matrix) -> Array:
        """The mean, or a classifier's one column of class numbers."""
        return self.mean(X) if self.classes is None else winners(self.scores(X))[:, None]

    def scores(self, X: Matrix) -> Array:
        """A classifier's: one that is positive for the second of two classes, and else one for each class."""
        return np.asarray(special.logit(np.clip(self.mean(X), EPS, 1 - EPS)))

    @property
    def has_probabilities(self) -> bool:
        return self.classes is not None and isinstance(self.loss, Binomial)

    def log_probabilities(self, X: Matrix) -> Array:
        """Rows by classes."""
        return log_probabilities(self.scores(X))

    @property
    def metric(self) -> str:
        """The key in `METRICS` of what its error is measured in."""
        if self.classes is not None:
            return "error_rate"
        return self.loss.metric if len(self.survey.y_mean) == 1 else "relative_rmse"

    @property
    def scoring(self) -> Loss | None:
        """The loss that its error is measured in. None is the squared error, or the error rate."""
        return None if self.classes is not None or isinstance(self.loss, Squared) else self.loss

    def ladder_metric(self, targets: Sequence[str]) -> str:
        """What the errors in the ladder that chose this model measure."""
        return f"RMSE of {targets[0]}" if self.metric == "rmse" else METRICS[self.metric]

    def estimates(self, schema: Schema) -> dict[str, Array]:
        found = self.coefficients(schema)
        return {} if found is None else found.as_attributes()

    def attributes(self, schema: Schema) -> dict[str, Any]:
        """The estimators' attributes besides the coefficients. Those in `PER_TARGET` have one value a target."""
        unknown = {name: np.full(1, np.nan) for name in ("sigma_", "log_likelihood_")}
        return unknown | {"degree_": self.degree, "alpha_": 0.0, "rank_": round(self.size), "powers_": None}

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        """What this kind adds to the `--json` object."""
        return {}

    def in_words(self, target: str, inputs: str) -> str:
        """One sentence for the top of the report."""
        return f"{target} is predicted from {inputs}."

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

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients | None:
        return None

    def written(self, schema: Schema, format: str) -> Written | None:
        """What `predict` computes, or a classifier's scores, in a form that suits the export format."""
        return None


def one_or_each(values: dict[str, Array]) -> dict[str, Any]:
    """Statistics as numbers for one target, and as arrays for several."""
    return {name: float(value[0]) if len(value) == 1 else value for name, value in values.items()}
