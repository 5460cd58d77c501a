"""The layout of a designed experiment: whether the rows are one, and each factor's coded units."""

import re

import numpy as np

from batten.arrays import Array
from batten.models.result import Result
from batten.values import frozen

_MOST_LEVELS, _MOST_RUNS = 7, 1000
_BLOCK = re.compile(r"(block|blk|batch|day|lot|plate|rep|replicate)[ _.]?(no\.?|nr|number|id)?", re.I)


def is_block(name: str) -> bool:
    """Whether a column's name says that it groups the runs, and is nothing to set."""
    return _BLOCK.fullmatch(name) is not None


def is_designed(result: Result) -> bool:
    """Whether the rows are few, and every input was set to one of a few levels."""
    survey, schema = result.model.survey, result.schema
    if not 4 <= len(survey.sample) == survey.n <= _MOST_RUNS or any(column.unit for column in schema.columns):
        return False
    most = min(_MOST_LEVELS, max(survey.n // 2, 5 * (survey.n > 8)))
    return (schema.count > 1 or bool(schema.is_indicator.any())) and all(
        len(np.unique(x)) <= most for x in survey.rows.X.T
    )


@frozen
class Coding:
    """coded = (x − centre) / step, for each encoded input. An indicator is left as it is."""

    centre: Array
    step: Array

    @staticmethod
    def of(result: Result) -> "Coding":
        """The corner runs lie at ±1, so a composite design's axial runs lie beyond. Otherwise the ends do."""
        survey, numbers = result.model.survey, ~result.schema.is_indicator
        centre, step = survey.low / 2 + survey.high / 2, survey.high / 2 - survey.low / 2
        if is_designed(result):
            X = survey.rows.X
            nearest = X[np.abs(X - centre).argmin(axis=0), np.arange(len(centre))]
            centre = np.where(np.abs(nearest - centre) <= 0.02 * step, nearest, centre)
            gaps = np.abs(X - centre) * numbers
            corners = gaps[(counts := np.count_nonzero(gaps, axis=1)) == counts.max()].max(axis=0)
            step = np.where(corners > 0, corners, step)
        return Coding(np.where(numbers, centre, 0.0), np.where(numbers & (step > 0), step, 1.0))
