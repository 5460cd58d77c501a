"""Refuse columns whose numbers are too large or too small for a fit's arithmetic."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.errors import InputError

_SCALED_LIMIT = 1e300  # a sum over the rows, and the reciprocal of a range, must be finite
_UNSCALED_LIMIT = 1e70  # and so must a fourth power


def require_within(names: Sequence[str], low: Array, high: Array, limit: float = _SCALED_LIMIT) -> None:
    """Each column's greatest magnitude must be 0, or lie between 1/limit and the limit."""
    sizes = np.where(low > high, 0.0, np.maximum(np.abs(low), np.abs(high)))  # a column may hold only gaps
    outside = (sizes > limit) | ((sizes > 0) & (sizes < 1 / limit))
    if outside.any():
        at = int(outside.argmax())
        raise InputError(
            f"{names[at]!r} reaches {sizes[at]:.3g} in size, and this fit can compute only with columns "
            f"from {1 / limit:g} to {limit:g}. Express it in other units, or take its logarithm first."
        )


def require_sizes(data: Data, scaled: bool) -> None:
    """A `scaled` fit works on standardised columns. The others take powers in the user's own units."""
    survey, limit = data.survey, _SCALED_LIMIT if scaled else _UNSCALED_LIMIT
    require_within(data.schema.names, survey.low, survey.high, limit)
    if not scaled:
        require_within(data.targets, survey.y_low, survey.y_high, limit)
