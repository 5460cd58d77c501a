"""The model of terms that were fitted under any loss."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.units import raw_reach, to_raw
from batten.data.schema import Schema
from batten.losses.family import Family
from batten.losses.loss import Loss
from batten.losses.squared import Squared
from batten.models import term_model
from batten.models.base import Coefficients, Written
from batten.models.forms import forms
from batten.models.linear_form import LinearForm
from batten.models.polynomial_expression import written
from batten.models.result import METRICS
from batten.models.term_model import TermModel
from batten.records import stored
from batten.terms.lift import Lift

KEYS = f"{term_model.KEYS} loss order"
Kind = TypeVar("Kind", bound="LossModel")


@stored("loss_terms", KEYS)
@dataclass(frozen=True)
class LossModel(TermModel):
    """`order` is the degree, if the terms are a polynomial."""

    loss: Loss = Squared()  # noqa: RUF009 - it is frozen
    order: int | None = None

    @property
    def degree(self) -> int | None:
        return self.order

    @property
    def metric(self) -> str:
        return self.loss.metric

    @property
    def scoring(self) -> Loss | None:
        return None if self.loss == Squared() else self.loss

    def losses(self, predicted: Array, y: Array) -> Array:
        return self.loss.losses(predicted, y)

    def title(self, targets: str) -> str:
        return f"{self.heading} for {targets}" if isinstance(self.loss, Family) else super().title(targets)

    def ladder_metric(self, targets: Sequence[str]) -> str:
        return METRICS[self.metric]

    @property
    def _basis(self) -> Basis | None:
        """The basis of a polynomial of degree 2 or more, whose coefficients are not yet those of plain powers."""
        return next((term.basis for term in self.design.terms if isinstance(term, Lift)), None)

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        found, estimate = super().coefficients(schema, level), self.estimate
        if (basis := self._basis) is None:
            return found
        whitened = to_raw(basis, estimate.uncentred(estimate.covariance.whitener))
        loose = raw_reach(basis, estimate.loose[:, None] * 1.0)[:, 0] > 0
        return replace(
            found,
            estimates=to_raw(basis, estimate.uncentred(estimate.theta)),
            errors=np.where(loose, np.nan, estimate.errors(whitened))[:, None],
            df=estimate.freedom(whitened)[:, None],
        )

    def linear_form(self, schema: Schema) -> LinearForm:
        if (basis := self._basis) is None:
            return super().linear_form(schema)
        return LinearForm.of_basis(basis, schema, self.estimate, self.scale)

    def written(self, schema: Schema, format: str) -> Written:
        if (basis := self._basis) is None:
            return super().written(schema, format)
        both = forms(basis, self.estimate.uncentred(self.estimate.theta), self.survey, schema.is_indicator)
        found = written(*both, schema, format)
        return replace(found, expressions=[self.scale.expression(found.expressions[0])])

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return {**super().json_fields(schema), "loss": self.loss.name}

    def extended(self, kind: type[Kind], **changes: Any) -> Kind:
        """The same model as an instance of a subclass."""
        return kind(**{item.name: getattr(self, item.name) for item in fields(self)} | changes)
