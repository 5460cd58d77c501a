"""The model of a curve that was fitted robustly."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.models.by_loss import robust
from batten.models.curve import CurveModel
from batten.records import stored


@stored("robust_curve", f"{robust.KEYS} name formula")
@dataclass(frozen=True)
class RobustCurveModel(robust.RobustModel, CurveModel):
    def parameter_limits(self, level: float, reach: Array) -> Array:
        """Symmetric ones, since a profile of the squares would heed the rows that were set aside."""
        return self.slopes.values[:, None] + np.outer(reach, [-1, 1])
