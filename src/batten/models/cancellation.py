"""How many digits an exported sum of terms keeps."""

import numpy as np

from batten.arrays import EPS, Array
from batten.errors import PrecisionWarning, warn
from batten.fitting.estimate import Estimate
from batten.terms.design import Design

_CODE_ERROR = 1e-9
_ROUNDING = {"text": 0.0, "latex": 0.0, "excel": 5e-15}  # Excel reads 15 digits of a number


def checked_precision(design: Design, estimate: Estimate, X: Array, format: str) -> str:
    """Warn if code would differ from `predict` on these rows. Returns a sentence for the comment of exported C."""
    Z = design.columns(X)
    values = estimate.values(Z)
    if not len(X) or not np.isfinite(values).all() or not values.any():
        return ""
    # A spread near the values' own rounding is beyond any form's reach.
    spread = max(values.std(), 1e11 * EPS * np.abs(values).max())
    growth = float((np.abs(Z) @ np.abs(estimate.raw)).max() / spread)
    if (error := growth * _ROUNDING.get(format, EPS)) > _CODE_ERROR:
        warn(
            PrecisionWarning(
                f"This formula's terms cancel, so it may differ from predict by up to {error:.0e} of the fit's "
                "spread. Drop a term that nearly repeats others, or use the saved model instead."
            )
        )
    single = growth * 4 * float(np.finfo(np.float32).eps)
    return f"In 32 bits it may be off by {single:.0e} of the fit's standard deviation."
