"""Any Spec, for rows whose standard deviations are known."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from batten.data.training import Data, in_memory
from batten.errors import InputError, collect_warnings
from batten.losses.loss import Loss
from batten.losses.squared import SQUARED
from batten.models.curve import CurveModel
from batten.models.curve_rows import on_all_rows
from batten.models.fit import fit_design
from batten.models.known_errors import chi_square, with_known_errors
from batten.models.objective import Objective
from batten.models.orthogonal_distance import fit_with_errors, observed_weights
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.selection.filling.searching import as_fitted
from batten.selection.spec import Shortcut, Spec
from batten.values import frozen
from batten.wording import option


@frozen
class KnownErrorsSpec(Spec):
    """The weights are 1/σ². `trusting` is `given` without its tests of the scatter, for rows that have no groups.

    With errors `of_inputs`, a model is chosen by effective weights, and then fitted by orthogonal distances.
    """

    given: Spec
    trusting: Spec | None
    objective: Objective
    of_inputs: bool = False

    def __post_init__(self) -> None:
        loss = self.objective.loss
        if loss != SQUARED and (self.of_inputs or not loss.has_scale):
            keyword = option("x_sigma" if loss.has_scale else "sigma")
            raise InputError(
                f"{keyword} is for noise of a known size, which {loss.setting} does not take. Leave one out."
            )

    def _inner(self, data: Data) -> Spec:
        return self.given if data.grouped or self.trusting is None else self.trusting

    @property
    def streams(self) -> bool:
        return self.given.streams and not self.of_inputs

    @property
    def slow(self) -> bool:
        return self.given.slow or self.of_inputs

    @property
    def scoring(self) -> Loss | None:
        return self.given.scoring

    def is_costly(self, data: Data) -> bool:
        return self.given.is_costly(data)

    def for_a_fold(self, whole: Result | None) -> Spec:
        inner = self.given.for_a_fold(whole)
        return replace(self, given=inner, trusting=None) if self.of_inputs else inner

    def taking(self, alternative: int) -> Spec:
        trusting = None if self.trusting is None else self.trusting.taking(alternative)
        return replace(self, given=self.given.taking(alternative), trusting=trusting)

    def shortcut(self, data: Data, cv: Any, seed: int, result: Result | None = None) -> Shortcut:
        if self.of_inputs:
            return super().shortcut(data, cv, seed, result)
        inner = self._inner(data).shortcut(data, cv, seed, result)
        return Shortcut(cache(lambda: result or self._known(inner.fit(), data)), inner.scores)

    def fit(self, data: Data) -> Result:
        return self._orthogonal(data) if self.of_inputs else self._known(self._inner(data).fit(data), data)

    def _known(self, result: Result, data: Data) -> Result:
        if data.classes is not None:
            raise InputError(f"{option('sigma')} is for a target of numbers. Leave it out.")
        return with_known_errors(result, chi_square(result.model, as_fitted(result, data).rows))

    def _refit(self, model: TermModel, data: Data, objective: Objective) -> TermModel:
        if isinstance(model, CurveModel):
            return on_all_rows(model, data, objective.resolved_covariance(data))
        found = fit_design(data, model.design, replace(objective, loss=model.loss), model.scale)
        return replace(
            found, kind=model.kind, heading=model.heading, degree=model.degree, remarks=model.remarks
        )

    def _orthogonal(self, data: Data) -> Result:
        rows, inner = in_memory(data.rows, option("x_sigma")), self._inner(data)
        with collect_warnings():
            first = _with_coefficients(inner.fit(data))
        result = inner.fit(replace(data, rows=replace(rows, weights=observed_weights(first, rows))))
        plain = replace(self.objective, covariance="classical")

        def refit(model: TermModel, adjusted: Chunk) -> TermModel:
            return self._refit(model, replace(data, rows=adjusted), plain)

        with collect_warnings():
            model, adjusted = fit_with_errors(_with_coefficients(result), rows, refit)
        if inner is self.given:
            model = self._refit(model, replace(data, rows=adjusted), self.objective)
        known = replace(chi_square(model, adjusted), of_inputs=True)
        survey = replace(data, rows=replace(rows, weights=adjusted.weights)).survey
        if len(survey.sample) == len(rows) and rows.x_sigmas is not None:
            known = replace(known, bars=np.column_stack([rows.x_sigmas, rows.full_weights**-0.5]))
        result = replace(result, model=replace(model, survey=survey), wider=None, shortest=None)
        return with_known_errors(result, known)


def _with_coefficients(result: Result) -> TermModel:
    if not isinstance(model := result.model, TermModel) or model.alpha:
        raise InputError(
            f"{option('x_sigma')} needs a model with coefficients of its own, and without a ridge. Give a formula, a "
            "degree or a curve."
        )
    return model
