"""A model as a calibration curve: along its one numeric input, among the standards and a little beyond them."""

from functools import cached_property

import numpy as np

from batten.answers.calibration import Band, Calibration
from batten.answers.idle import in_play
from batten.answers.new_weights import OfRows, infer_weights
from batten.arrays import Array
from batten.errors import UnavailableError, collect_warnings
from batten.models.result import Result
from batten.values import frozen
from batten.wording import option

_GRID, _TAIL = 513, 64
_NEARBY, _WIDEST = 0.25, 1.0
"""How far beyond the standards an estimate, and a limit, may lie, as shares of their range."""
_FARTHEST = 1e3
"""In ranges of the standards' readings. The rounding of far greater values would swamp those readings."""


@frozen
class StandardCurve:
    """The input `along` moves between `ends`, and any categories are as in `row`. `open` ends may be passed."""

    result: Result
    along: int
    row: Array
    ends: tuple[float, float]
    open: tuple[bool, bool] = (True, True)

    @staticmethod
    def of(
        result: Result, question: str, row: Array | None = None, between: Array | None = None
    ) -> "StandardCurve":
        """A model with categories needs a `row` that holds their levels."""
        result = result.on_numbers
        active, survey = in_play(result), result.model.survey
        numbers = np.flatnonzero(active & ~result.schema.is_indicator)
        if len(numbers) != 1 or len(result.targets) != 1 or result.classes is not None:
            remedy = f"Refit it with one input in {option('features')}."
            remedy = (
                remedy if result.classes is None else f"Fit two classes with {option('loss', 'binomial')}."
            )
            raise UnavailableError(
                f"{question} needs a curve of one numeric target on one numeric input. {remedy}"
            )
        if row is None and (active & result.schema.is_indicator).any():
            raise UnavailableError(
                f"This model has a curve for each level of a category, and {question} needs a single one. "
                f"Fit each level on its own with {option('by')}."
            )
        along, row = int(numbers[0]), survey.low if row is None else row
        low, high = survey.low[along], survey.high[along]
        if between is None:
            return StandardCurve(result, along, row, (low, high))
        start, stop = np.sort(between)
        if not max(start, low) < min(stop, high):
            raise UnavailableError(
                f"between runs from {start:g} to {stop:g}, and the standards from {low:g} to {high:g}. Give a "
                "stretch among the standards."
            )
        return StandardCurve(
            result, along, row, (max(start, low), min(stop, high)), (start <= low, stop >= high)
        )

    @property
    def name(self) -> str:
        return self.result.schema.names[self.along]

    def rows(self, x: Array) -> Array:
        X = np.tile(self.row, (len(x), 1))
        X[:, self.along] = x
        return X

    def values(self, x: Array) -> Array:
        with collect_warnings():
            return self.result.model.predict(self.rows(x))[:, 0]

    def slopes(self, x: Array) -> Array:
        return self.result.model.gradient(self.rows(x))[:, self.along, 0]

    def knows(self, x: Array) -> Array:
        with collect_warnings():
            return self.result.model.knows(self.rows(x))

    @cached_property
    def _weight_law(self) -> OfRows:
        return infer_weights(self.result.model.survey, self.result.model.predict)

    def band(self, level: float, infer: bool = True) -> Band:
        """With `infer`, the weights that it is given multiply a standard's at that input, or at the nearest one."""
        result, survey = self.result, self.result.model.survey
        kind = result.model.loss.reading_interval
        law = self._weight_law if infer and kind == "prediction" else None

        def limits(x: Array, weights: Array) -> Array:
            X = self.rows(x)
            weights = weights * law(np.clip(X, survey.low, survey.high)) if law else weights
            return result.interval(X, level, kind, weights)[:, :, 0]

        return limits

    @cached_property
    def among(self) -> Calibration:
        (low, high), seen = self.ends, self.result.model.survey.rows.X[:, self.along]
        decades = np.geomspace(low, high, _GRID // 2)[1:-1] if 0 < 30 * low < high else ()
        grid = np.unique(np.r_[np.linspace(low, high, _GRID), decades, seen[(low < seen) & (seen < high)]])
        return Calibration(self.values, grid[self.knows(grid)])

    @cached_property
    def _swing(self) -> float:
        return float(np.ptp(self.values(self.among.grid)))

    def _tail(self, side: int, share: float) -> Array:
        """Points beyond an end, outwards, for as long as the curve exists, keeps its direction and stays near."""
        if not self.open[side]:
            return np.empty(0)
        end, reach = self.ends[side], share * (self.ends[1] - self.ends[0]) * (1 if side else -1)
        x = end + reach * np.linspace(0, 1, _TAIL + 1)[1:]
        if not side and 0 < end <= -reach:  # a logarithm does much of its falling just above 0
            x = np.union1d(x, np.r_[0.0, end * np.geomspace(1e-6, 0.9, _TAIL)])[::-1]
        x = x[np.logical_and.accumulate(self.knows(x))]
        last = self.among.grid[-2:] if side else self.among.grid[1::-1]
        values = self.values(np.r_[last, x])
        steps, near = np.sign(np.diff(values)), np.abs(values[2:] - values[1]) <= _FARTHEST * self._swing
        return np.asarray(x[np.logical_and.accumulate((steps[1:] == steps[0]) & (steps[0] != 0) & near)])

    def _stretched(self, share: float) -> Calibration:
        return Calibration(
            self.values, np.r_[self._tail(0, share)[::-1], self.among.grid, self._tail(1, share)]
        )

    @cached_property
    def nearby(self) -> Calibration:
        return self._stretched(_NEARBY)

    @cached_property
    def widest(self) -> Calibration:
        return self._stretched(_WIDEST)

    @property
    def near_blank(self) -> bool:
        """Whether the input is an amount that can be 0, and the standards come near that."""
        (low, high), column = self.ends, self.result.schema.inputs[self.along].column
        return bool(column.kind == "number" and 0 <= low <= high / 3)
