"""A curve under a likelihood, posed as the least squares of its deviance residuals, so that it has a profile."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.curves.problem import CurveProblem
from batten.losses.family import ExponentialFamily
from batten.values import frozen_object

_EDGE = 1e-6
"""So near the end of the mean's range, the deviance goes on as a steep parabola."""


@frozen_object
class DevianceProblem(CurveProblem):
    loss: ExponentialFamily

    @property
    def linear(self) -> list[int]:
        return []

    def tangent(self, values: Array, columns: Sequence[int]) -> Array:
        rows = super().tangent(values, columns)
        misses = rows[..., -1, :] / self.weigh(np.ones(self.n))
        mean = np.clip(self.y - misses, _EDGE, self.loss.most - _EDGE)
        variance, y = self.loss.variance(mean), np.broadcast_to(self.y, mean.shape)
        deviances = self.loss.losses(mean, y) + (np.square(misses) - np.square(y - mean)) / variance
        close = np.square(misses) < 1e-10 * variance  # where the deviance is all rounding
        ratio = np.where(
            close, 1 / np.sqrt(variance), np.sqrt(np.maximum(deviances, 1e-300)) / np.abs(misses)
        )
        rows[..., :-1, :] /= (variance * ratio)[..., None, :]
        rows[..., -1, :] *= ratio
        return rows
