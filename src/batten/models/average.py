"""A weighted mean of models that predict about equally well. Their mistakes partly cancel."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.losses.loss import Loss
from batten.models.base import Coefficients, Description, Model, Written
from batten.records import stored
from batten.terms.expression import total
from batten.values import frozen


@stored("average", "members names shares survey")
@frozen
class AverageModel(Model):
    """ŷ = Σ share · member, for one target. The `shares` add up to 1."""

    members: Sequence[Model]
    names: Sequence[str]
    shares: Array
    survey: Survey = field()

    kind, degree = "smooth", None

    def __post_init__(self) -> None:
        if not 0 < len(self.members) == len(self.names) == len(self.shares):
            raise ValueError("the shares do not match the models")

    def _weighted(self, value: Callable[[Model], Array | float]) -> Array:
        return np.asarray(sum(share * value(m) for share, m in zip(self.shares, self.members, strict=True)))

    @property
    def size(self) -> float:
        return float(self._weighted(lambda member: member.size))

    @property
    def loss(self) -> Loss:  # type: ignore[override]
        return self.members[0].loss

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return {} if self.scoring is None else {"loss": self.loss.name}

    def title(self, targets: str) -> str:
        return f"Average of {len(self.members)} models for {targets}"

    def in_words(self, target: str, inputs: str) -> str:
        return f"{target} is predicted from {inputs} by a weighted mean of models that do about equally well."

    def knows(self, X: Matrix) -> Array:
        return np.all([member.knows(X) for member in self.members], axis=0)

    def mean(self, X: Matrix) -> Array:
        return self._weighted(lambda member: member.predict(X))

    def standard_errors(self, X: Matrix) -> Array:
        """They include how far the members disagree (Buckland, Burnham and Augustin, 1997)."""
        middle = self.predict(X)
        return self._weighted(lambda member: np.hypot(member.standard_errors(X), member.predict(X) - middle))

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        return self._weighted(lambda member: member.interval(X, level, kind, weights))

    def gradient(self, X: Matrix) -> Array:
        return self._weighted(lambda member: member.gradient(X))

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        """The members' shares."""
        unknown = np.full((len(self.shares), 1), np.nan)
        return Coefficients(self.names, self.shares[:, None], unknown, unknown, False, covariance="none")

    def estimates(self, schema: Schema) -> dict[str, Array]:
        """No input has a coefficient of its own."""
        none = np.zeros((0, 1))
        return Coefficients((), none, none, none, False).as_attributes()

    def written(self, schema: Schema, format: str) -> Written:
        each = [written for member in self.members if (written := member.written(schema, format))]
        parts = [share * own.expressions[0] for share, own in zip(self.shares.tolist(), each, strict=True)]
        return Written([total(parts)], precision=max((own.precision for own in each), key=len))

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        terms = [f"{share:.2f}*({name})" for share, name in zip(self.shares, self.names, strict=True)]
        remark = (
            "These models predict about equally well, and their mean tends to do better than any one of them."
        )
        return Description(remarks=[remark], statistics={"n": self.survey.n}, terms=terms, constant=False)
