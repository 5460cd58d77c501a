"""A binomial model of a target that holds two classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from batten.arrays import Array, Matrix
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import InputError, listing
from batten.linalg.survey import Survey
from batten.losses.loss import Loss
from batten.models.base import Classifier, Coefficients, Description, Model, Written
from batten.models.result import Result, Spec
from batten.models.term_model import TermModel
from batten.records import stored
from batten.terms.scale import IDENTITY


@stored("two_classes", "chance")
@dataclass(frozen=True)
class TwoClasses(Classifier):
    """`chance` models the probability of the second class. The score is its log odds."""

    chance: TermModel

    kind = "classifier"

    @property
    def degree(self) -> int | None:
        return self.chance.degree

    @property
    def size(self) -> float:
        return self.chance.size

    @property
    def survey(self) -> Survey:
        return self.chance.survey

    @property
    def numeric(self) -> Model:
        return self.chance

    def title(self, targets: str) -> str:
        return self.chance.title(targets)

    def scores(self, X: Matrix) -> Array:
        eta = self.chance.eta(X)
        self.chance.design.require_defined(X, eta)
        return eta[:, None]

    def knows(self, X: Matrix) -> Array:
        return self.chance.knows(X)

    def extrapolating(self, X: Matrix) -> Array:
        return self.chance.extrapolating(X)

    def gradient(self, X: Matrix) -> Array:
        return self.chance.gradient(X)

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        return self.chance.coefficients(schema, level)

    def written(self, schema: Schema, format: str) -> Written:
        return replace(self.chance, scale=IDENTITY).written(schema, format)

    def ladder_metric(self, targets: Sequence[str]) -> str:
        return self.chance.ladder_metric(targets)

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return super().json_fields(schema) | self.chance.json_fields(schema)

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        found = self.chance.describe(schema, outputs)
        return replace(found, remarks=["The score is the log odds of the second class.", *found.remarks[1:]])


@dataclass(frozen=True)
class TwoClassSpec(Spec):
    """Fits `inner` to the classes as 0 and 1. In a fold it gives the probability, which is what the loss scores."""

    inner: Spec
    as_classes: bool = True

    @property
    def slow(self) -> bool:
        return self.inner.slow

    @property
    def scoring(self) -> Loss | None:
        return self.inner.scoring

    def for_a_fold(self, whole: Result | None) -> Spec:
        return TwoClassSpec(self.inner.for_a_fold(whole), False)

    def fit(self, data: Data) -> Result:
        assert data.classes is not None
        if len(data.classes) != 2:
            raise InputError(
                f'loss="binomial" needs two classes, and {data.targets[0]!r} holds {listing(data.classes.tolist())}. '
                "Leave loss out for a classifier of any number."
            )
        result = self.inner.fit(replace(data, classes=None))
        assert isinstance(result.model, TermModel)
        return (
            replace(result, classes=data.classes, model=TwoClasses(result.model))
            if self.as_classes
            else result
        )
