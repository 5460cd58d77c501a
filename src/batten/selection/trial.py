"""One design under a sample's loss: what it predicts for held-out rows, and its model of all the data."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.errors import BattenWarning, collect_warnings, warn
from batten.fitting.problem import gram_of
from batten.losses.squared import SQUARED
from batten.models.fit import fit_design, titled, with_enough_knots
from batten.models.fitted import Fitted
from batten.models.least_squares import corrected_to_mean
from batten.models.objective import Objective
from batten.models.term_model import TermModel
from batten.selection.held_out import fitted_left_out, terms_left_out
from batten.selection.sample import Sample
from batten.selection.swings import LEVERAGE_LIMIT, Gaps
from batten.solvers.ordered import inverse_root
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen


@frozen
class Trial:
    """`scale` is the target's. `alpha` is a ridge on the standardised columns, for a loss other than least squares."""

    sample: Sample
    design: Design
    scale: Scale = IDENTITY
    alpha: float = 0.0

    def _fit(self, objective: Objective, data: Data, design: Design) -> Fitted:
        ridge = self.alpha * design.columns(self.sample.rows.X).var(axis=0) if self.alpha else None
        return Fitted.of(objective, data, design, self.scale, ridge)

    @cached_property
    def _attempt(self) -> tuple[Fitted, list[BattenWarning]]:
        fit = partial(self._fit, self.sample.objective, self.sample.own)
        with collect_warnings() as raised:
            return with_enough_knots(fit, self.design), raised

    @property
    def fitted(self) -> Fitted:
        """The fit to the sample."""
        return self._attempt[0]

    @cached_property
    def held_out(self) -> Array:
        if self.sample.objective.is_least_squares:
            return terms_left_out(self.sample, self.design, self.scale)
        return fitted_left_out(self.sample, self.fitted)

    def swings(self, gaps: Gaps) -> bool:
        """Whether the curve could move far between the rows without their noticing."""
        if not len(gaps.X):
            return False
        problem = self.fitted.held
        root = inverse_root(gram_of(problem.columns[0], problem.chunk.full_weights))
        leverages = np.square(problem.coordinates.columns(gaps.X)[0] @ root).sum(axis=1) * gaps.weights
        return bool(leverages.max() > LEVERAGE_LIMIT)

    def model(self, kind: str, noun: str, degree: int | None = None) -> TermModel:
        """Under least squares, predictions from a root or log scale are corrected to the mean."""
        sample, objective = self.sample, self.sample.final_objective
        if self.alpha:
            model = replace(self._fit(objective, sample.data, self.design).model(), alpha=self.alpha)
        elif objective.is_least_squares or sample.own is not sample.data:
            model = corrected_to_mean(
                fit_design(sample.data, self.design, objective, self.scale), sample.data
            )
        else:
            for warning in self._attempt[1]:
                warn(warning)
            model = replace(self.fitted, objective=objective).model()
        return titled(model, kind, objective.heading(noun), degree)


def scale_remarks(model: TermModel, target: str) -> tuple[str, ...]:
    """What a reader must know of a model that a search put on a root or log scale."""
    if not model.scale.bends or model.loss.link.bends:
        return ()
    mean = "the mean of " if model.loss == SQUARED else ""
    return (
        f"The coefficients and statistics are for {model.scale.label(target)}. The equation gives {mean}{target}.",
    )
