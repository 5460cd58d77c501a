"""The model that a formula spells out."""

from dataclasses import dataclass, replace
from typing import Any

from batten.data.training import Data
from batten.errors import BattenWarning, InputError, warn
from batten.linear.sandwich import resolve_covariance
from batten.losses.loss import Loss
from batten.models.base import Model
from batten.models.by_loss.fit import Objective
from batten.models.class_fit import fit_classes
from batten.models.class_weights import ClassWeight
from batten.models.result import Result, Spec
from batten.models.spline_fit import fit_splines
from batten.models.term_fit import fit_terms
from batten.terms.binding import bind
from batten.terms.design import Design
from batten.terms.formula import Formula


@dataclass(frozen=True)
class FormulaSpec(Spec):
    """Without `inference`, only the predictions matter."""

    formula: Formula
    covariance: str = "auto"
    cv: Any = None
    class_weight: ClassWeight = None
    inference: bool = True
    objective: Objective | None = None

    @property
    def blocked(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "blocked"

    @property
    def asked(self) -> Objective | None:
        """What a loss or a shape asks for, or None for plain least squares."""
        shaped = any(name == "shape" for call in self.formula.calls for name, _ in call.options)
        return self.objective or (
            Objective(covariance=self.covariance, blocked=self.blocked) if shaped else None
        )

    @property
    def streams(self) -> bool:
        return self.asked.streams if self.asked else not self.blocked and self.covariance != "HAC"

    @property
    def slow(self) -> bool:
        return any(call.function == "s" for call in self.formula.calls) or self.objective is not None

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring if self.objective else None

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, inference=False, objective=self.asked and self.asked.for_a_fold())

    def fit(self, data: Data) -> Result:
        if len(data.targets) == 1 and data.targets != (self.formula.target,):
            data = replace(data, targets=(self.formula.target,))
        for text in self.formula.idle:
            warn(
                BattenWarning(
                    f"- {text} removes a term that the formula lacks. For a difference, write I(a - b)."
                )
            )
        covariance = resolve_covariance(self.covariance, data.grouped, self.blocked)
        model = self.fitted(data, bind(self.formula, data), covariance)
        return Result.of(data, model, remarks=self._remarks())

    def fitted(self, data: Data, design: Design, covariance: str) -> Model:
        """Hand the design to the fitter that its target, its terms and the loss call for."""
        if data.classes is not None:
            if self.formula.scale.bends:
                raise InputError(f"{self.formula.target!r} holds classes, so it cannot be transformed.")
            if self.covariance not in ("auto", "cluster" if data.grouped else "classical"):
                raise InputError(f'A classifier has no covariance="{self.covariance}". Use loss="binomial".')
            if self.asked:
                raise InputError('For a shape in a model of two classes, add loss="binomial".')
            return fit_classes(data, design, self.class_weight)
        if self.asked:
            return self.asked.fit(data, design, self.formula.scale)
        if any(term.penalties for term in design.terms):
            model = fit_splines(data, design, self.formula.scale, covariance)
        else:
            model = fit_terms(data, design, self.formula.scale, covariance if self.inference else "classical")
        return replace(
            model, heading="Formula", facts=[("formula", " ".join(self.formula.text.split())), *model.facts]
        )

    def _remarks(self) -> tuple[str, ...]:
        target, scale = self.formula.target, self.formula.scale
        if self.scoring is not None and self.scoring.name in ("quantile", "minimax"):
            return (f"The coefficients and the loss are for {scale.label(target)}.",) * scale.is_curved
        return (
            f"Predictions undo {scale.label(target)} without a correction, so they estimate the median of {target}, "
            f"not its mean. The coefficients and the statistics of the fit are for {scale.label(target)}.",
        ) * scale.is_curved
