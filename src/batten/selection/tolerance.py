"""The lowest degree whose largest residual is within a tolerance."""

import numpy as np

from batten.arrays import EPS
from batten.basis.terms import count_terms
from batten.data.training import Data
from batten.errors import SelectionWarning, warn
from batten.losses.loss import Loss
from batten.models.objective import Objective
from batten.models.result import CandidateRow, Result
from batten.selection.climbing import LadderSettings, explore
from batten.selection.designs import polynomial_design, polynomial_noun
from batten.selection.sample import Sample
from batten.selection.spec import Spec
from batten.selection.swings import Gaps
from batten.selection.trial import Trial
from batten.values import frozen

_HIGHEST, _MOST_TERMS = 20, 300
_TIE = 1.02
"""Largest residuals within this factor count as equal."""


def _largest_residual(trial: Trial) -> float:
    rows = trial.sample.rows
    return float((np.abs(rows.y[:, 0] - trial.fitted.eta) * np.sqrt(rows.full_weights)).max())


@frozen
class ToleranceSpec(Spec):
    """Where no degree meets the tolerance, the lowest that comes as close as any that is steady between the rows."""

    objective: Objective
    tolerance: float
    max_degree: int | None = None
    fit_intercept: bool = True

    slow = True

    @property
    def scoring(self) -> Loss | None:
        return self.objective.scoring

    def _climb(self, sample: Sample) -> dict[int, Trial]:
        survey, trials, highest = sample.survey, dict[int, Trial](), self.max_degree
        highest = _HIGHEST if highest is None and sample.rows.width < 3 else highest
        seen = explore(sample.rows, sample.schema.is_indicator, LadderSettings(None, highest), True)
        top = min(seen.top, 1) if self.objective.shape and len(sample.numbers) > 1 else seen.top
        rounding = 64 * EPS * float(np.abs([survey.y_low, survey.y_high]).max())
        for degree in range(not self.fit_intercept, top + 1):
            if degree > 1 and count_terms(seen.caps.tolist(), degree) > min(_MOST_TERMS, survey.n):
                break
            trials[degree] = Trial(
                sample, polynomial_design(sample.schema, survey, seen.caps, degree, self.fit_intercept)
            )
            if _largest_residual(trials[degree]) <= max(self.tolerance, rounding):
                break
        return trials

    def fit(self, data: Data) -> Result:
        self.objective.check(data)
        trials, gaps = self._climb(Sample.of(data, self.objective, most=data.survey.n)), Gaps.of(data.survey)
        degrees, largest = list(trials), np.array([_largest_residual(trial) for trial in trials.values()])
        steady = [degree < 2 or not trial.swings(gaps) for degree, trial in trials.items()]
        chosen, remarks = degrees[-1], list[str]()
        if largest[-1] > self.tolerance:
            usable = np.where(steady, largest, np.inf)
            chosen = degrees[int(np.argmax(usable <= _TIE * usable.min()))]
            remarks.append(
                f"No degree up to {degrees[-1]} meets the tolerance. This one is the best attainable."
            )
            if largest.min() * _TIE < usable.min():
                remarks.append(
                    "Degrees with a smaller miss were passed over, because they can swing between the rows."
                )
        elif not steady[-1]:
            warn(
                SelectionWarning(
                    f"Degree {chosen} meets the tolerance at the rows, but they are too few to hold it steady "
                    "between them. Add rows, above all near the ends, or loosen the tolerance."
                )
            )
        nouns = {degree: polynomial_noun(trial.design, degree) for degree, trial in trials.items()}
        candidates = tuple(
            CandidateRow(nouns[degree], trials[degree].design.size, residual, np.nan, degree == chosen)
            for degree, residual in zip(degrees, largest.tolist(), strict=True)
        )
        model = trials[chosen].model("polynomial", nouns[chosen], chosen)
        return Result.of(
            data, model, candidates=candidates, remarks=tuple(remarks), judged_by="largest miss at the rows"
        )
