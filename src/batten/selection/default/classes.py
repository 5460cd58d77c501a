"""The default search for a target of classes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from batten.data.training import Data
from batten.errors import InputError, collect_warnings, require_choice, warn
from batten.models.result import Candidate, Result, Spec
from batten.selection.assessment import class_weights
from batten.selection.classifier import ClassifierSpec
from batten.selection.default.judging import TOLERANCE
from batten.selection.default.nesting import warn_of_nesting
from batten.selection.default.regression import PREFERENCES
from batten.selection.degrees import AtTheTop
from batten.selection.equations.classes import find_class_equation, fit_class_equation
from batten.selection.equations.spec import remarks_on
from batten.selection.folds import check_cv, inner_cv
from batten.selection.smooth.classes import best_classification, is_large
from batten.selection.smooth.layout import MANY_COEFFICIENTS
from batten.selection.smooth.stage import Sample

_FEWEST_ROWS = 20
_MOST_COEFFICIENTS = 45
_READABLE_DEGREE, _HIGH_DEGREE = 2, 1.1
_SLIGHT = 0.005
"""A difference in log loss that matters to nobody, however small the losses are."""
_NARROWED = (
    f"The search was narrowed, since a straight boundary alone has over {MANY_COEFFICIENTS} coefficients: "
    'no polynomial boundary was tried. model="classifier" tries them.'
)


@dataclass(frozen=True)
class _Entrant:
    """`length` is how much there is to read, in coefficients. `fit` fits it to all of the data."""

    description: str
    size: float
    length: float
    loss: float
    fit: Callable[[], Result]
    handicap: float = 1.0


_Family = Callable[[Sample, Data, ClassifierSpec], Iterator[_Entrant]]


def _polynomial(sample: Sample, seen: Data, spec: ClassifierSpec) -> Iterator[_Entrant]:
    """A whole quadratic counts as short, since its boundary has a name."""
    assert seen.classes is not None
    with collect_warnings() as raised:
        found = replace(spec, most_coefficients=_MOST_COEFFICIENTS).fit(seen)
    if found.ladder is None:
        return
    rung = found.ladder[found.ladder["chosen"]][0]
    degree, size = int(rung["degree"]), rung["terms"] * (len(seen.classes) - 1)

    def fit() -> Result:
        if not sample.whole:
            whole = replace(spec, degree=degree, alpha=float(rung["alpha"]), cv=None).fit(sample.data)
            return replace(whole, ladder=found.ladder)
        for warning in raised:
            if not isinstance(warning, AtTheTop):
                warn(warning)
        return found

    name = "straight boundary" if degree == 1 else f"boundary of degree {degree}"
    length, handicap = (size - 3.5, 1.0) if degree <= _READABLE_DEGREE else (np.inf, _HIGH_DEGREE)
    yield _Entrant(name, size, length, rung["cv_log_loss"], fit, handicap)


def _equation(sample: Sample, seen: Data, spec: ClassifierSpec) -> Iterator[_Entrant]:
    """For two classes of independent rows. Akaike's estimate is doubled, to pay for the search for the terms."""
    if np.size(seen.classes) != 2 or sample.splits is not None:  # type: ignore[arg-type]
        return
    equation = find_class_equation(seen)
    with collect_warnings() as raised:
        model = fit_class_equation(seen, equation)
    if raised or not equation.terms:  # the classes separate, which leaves its coefficients open
        return
    own = np.take_along_axis(model.log_probabilities(sample.rows.X), sample.rows.y.astype(int), axis=1)[:, 0]
    loss = float(2 * equation.size - sample.weights @ own) / len(own)

    def fit() -> Result:
        whole = model if sample.whole else fit_class_equation(sample.data, equation)
        return Result.of(sample.data, whole, remarks=tuple(remarks_on(sample.data, equation)))

    yield _Entrant("short equation", equation.size, equation.size, loss, fit)


def _smooth(sample: Sample, seen: Data, spec: ClassifierSpec, simple: bool) -> Iterator[_Entrant]:
    search = partial(best_classification, class_weight=None)
    trial = search(sample)
    if simple and not is_large(sample.data):
        trial = trial.without_idle_inputs(search)
    size = (1 + trial.used.sum()) * len(trial.pulls)
    yield _Entrant("smooth classifier", size, np.inf, trial.error, trial.result)


def _winner(entrants: list[_Entrant], simple: bool) -> _Entrant:
    """The shortest adequate one. A high degree was picked from many, so it must win by a margin."""
    losses = [entrant.loss * entrant.handicap for entrant in entrants]
    bar = min(losses) * (1 + TOLERANCE * simple) + _SLIGHT * simple
    adequate = [at for at, loss in enumerate(losses) if not loss > bar]
    return entrants[min(adequate, key=lambda at: (entrants[at].length, losses[at]))]


@dataclass(frozen=True)
class DefaultClassifierSpec(Spec):
    """A polynomial boundary, a short equation or the smooth model, by their held-out log loss."""

    prefer: str = "simple"
    cv: Any = None
    random_state: int = 0

    slow = True

    def is_costly(self, data: Data) -> bool:
        return is_large(data)

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, cv=inner_cv(self.cv))

    def fit(self, data: Data) -> Result:
        assert data.classes is not None
        simple, count = require_choice("prefer", self.prefer, PREFERENCES) == "simple", len(data.classes)
        spec = ClassifierSpec(cv=self.cv, random_state=self.random_state)
        if count < 2 or data.survey.n < _FEWEST_ROWS:
            return spec.fit(data)
        sample = Sample.of(data, check_cv(self.cv, data.rows), self.random_state)
        seen, entrants = (
            data if sample.whole else replace(data, rows=sample.rows.renumbered()),
            list[_Entrant](),
        )
        families: list[_Family] = [_polynomial, _equation, partial(_smooth, simple=simple)]
        for family in families[is_large(data) :]:
            with suppress(InputError), collect_warnings():  # these data may be beyond the family's limits
                entrants += family(sample, seen, spec)
        if not entrants:
            return spec.fit(data)
        winner = _winner(entrants, simple)
        shares = class_weights(count, sample.rows)
        tried = [Candidate("constant", count - 1, float(special.entr(shares / shares.sum()).sum()), np.nan)]
        tried += [
            Candidate(e.description, float(e.size), float(e.loss), np.nan, e is winner) for e in entrants
        ]
        result = winner.fit()
        warn_of_nesting(sample)
        remarks = result.remarks + (_NARROWED,) * is_large(data)
        return replace(result, candidates=tuple(tried), judged_by="log loss", remarks=remarks)
