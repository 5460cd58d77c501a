"""The lowest degree whose largest miss is within a tolerance."""

import numpy as np

from batten.arrays import EPS, Array
from batten.basis.terms import attainable_degree, count_terms
from batten.data.training import Data
from batten.errors import SelectionWarning, warn
from batten.models.by_loss.fit import Objective
from batten.models.by_loss.minimax import weighted_misses
from batten.models.result import Candidate, Result
from batten.selection.by_loss.designs import Designs, Option
from batten.selection.by_loss.trials import Attempt, finished
from batten.selection.swings import Gaps

HIGHEST = 20
_MOST_TERMS = 300
_TIE = 1.02


def within_tolerance(
    objective: Objective, data: Data, designs: Designs, caps: Array, top: int, tolerance: float
) -> Result:
    """Where no degree meets it, the lowest that comes as close as any that is steady between the rows."""
    survey, gaps = designs.survey, Gaps.of(designs.survey)
    rounding = 64 * EPS * float(np.abs([survey.y_low, survey.y_high]).max())
    options, misses, steady = list[Option](), list[float](), []
    for degree in range(not designs.intercept, min(top, attainable_degree(caps)) + 1):
        if options and count_terms(caps.tolist(), degree) > min(_MOST_TERMS, survey.n) and degree > 1:
            break
        last = Attempt.of(objective, data, survey, designs.polynomial(degree, caps))
        options.append(last.option)
        misses.append(float(weighted_misses(last.task, last.solved.beta).max()))
        steady.append(degree < 2 or not last.swings(gaps))
        if misses[-1] <= max(tolerance, rounding):
            break
    chosen, remarks = len(misses) - 1, list[str]()
    if misses[-1] > tolerance:
        usable = np.where(steady, misses, np.inf)
        chosen = int(np.argmax(usable <= _TIE * usable.min()))
        remarks.append(
            f"No degree up to {options[-1].degree} meets the tolerance. This one is the best attainable."
        )
        if min(misses) * _TIE < usable.min():
            remarks.append(
                "Degrees with a smaller miss were passed over, because they can swing between the rows."
            )
    elif not steady[-1]:
        warn(
            SelectionWarning(
                f"Degree {options[-1].degree} meets the tolerance at the rows, but they are too few to hold it steady "
                "between them. Add rows, above all near the ends, or loosen the tolerance."
            )
        )
    model = finished(objective, data, survey, options[chosen], last if chosen == len(misses) - 1 else None)
    candidates = tuple(
        Candidate(option.noun, option.design.size, miss, np.nan, i == chosen)
        for i, (option, miss) in enumerate(zip(options, misses, strict=True))
    )
    return Result.of(
        data, model, candidates=candidates, remarks=tuple(remarks), judged_by="largest miss at the rows"
    )
