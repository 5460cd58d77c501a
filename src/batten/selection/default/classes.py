"""The default search for a target of classes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from batten.data.training import Data
from batten.errors import InputError, collect_warnings, require_choice, warn
from batten.models.result import Candidate, Result, Spec
from batten.selection.assessment import class_weights
from batten.selection.classifier import ClassifierSpec
from batten.selection.default.judging import TOLERANCE
from batten.selection.default.regression import PREFERENCES
from batten.selection.folds import check_cv, inner_cv
from batten.selection.smooth.classes import best_classification
from batten.selection.smooth.trial import Sample

_FEWEST_ROWS = 20
_MOST_COEFFICIENTS = 45
_READABLE_DEGREE = 2
_SLIGHT = 0.005
"""A difference in log loss that matters to nobody, however small the losses are."""


@dataclass(frozen=True)
class DefaultClassifierSpec(Spec):
    """A polynomial boundary or the smooth model, by their held-out log loss."""

    prefer: str = "simple"
    cv: Any = None
    random_state: int = 0

    slow = True

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, cv=inner_cv(self.cv))

    def fit(self, data: Data) -> Result:
        assert data.classes is not None
        simple, count = require_choice("prefer", self.prefer, PREFERENCES) == "simple", len(data.classes)
        spec = ClassifierSpec(cv=self.cv, random_state=self.random_state)
        if count < 2 or data.survey.n < _FEWEST_ROWS:
            return spec.fit(data)
        sample = Sample.of(data, check_cv(self.cv, data.rows), self.random_state)
        seen = data if sample.whole else replace(data, rows=sample.rows.renumbered())
        with collect_warnings() as of_polynomial:
            polynomial = replace(spec, most_coefficients=_MOST_COEFFICIENTS).fit(seen)
        if polynomial.ladder is None:
            return spec.fit(data)
        rung, shares = polynomial.ladder[polynomial.ladder["chosen"]][0], class_weights(count, sample.rows)
        tried = [Candidate("constant", count - 1, float(special.entr(shares / shares.sum()).sum()), np.nan)]
        for own in polynomial.ladder:
            name = "straight boundary" if own["degree"] == 1 else f"boundary of degree {own['degree']}"
            tried.append(
                Candidate(name, own["terms"] * (count - 1), own["cv_log_loss"], np.nan, bool(own["chosen"]))
            )
        result, raised, loss = polynomial, of_polynomial, rung["cv_log_loss"]
        with suppress(InputError), collect_warnings() as of_smooth:  # the data may be beyond its limits
            smooth = best_classification(sample, None)
            short = simple and rung["degree"] <= _READABLE_DEGREE
            wins = bool(loss > smooth.error * (1 + TOLERANCE * short) + _SLIGHT * short)
            tried = [replace(item, chosen=item.chosen and not wins) for item in tried]
            tried.append(
                Candidate(
                    "smooth classifier", (1 + smooth.used.sum()) * (count - 1), smooth.error, np.nan, wins
                )
            )
            if wins:
                result, raised = Result.of(data, smooth.model), of_smooth
        if result is polynomial and not sample.whole:
            whole = replace(spec, degree=int(rung["degree"]), alpha=float(rung["alpha"]), cv=None).fit(data)
            result = replace(whole, ladder=polynomial.ladder)
        for warning in raised:
            warn(warning)
        return replace(result, candidates=tuple(tried), judged_by="log loss")
