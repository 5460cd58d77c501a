"""The eigenvalues and vectors of a symmetric matrix."""

import numpy as np
import scipy.linalg

from batten.arrays import Array


def symmetric_eigen(matrix: Array) -> tuple[Array, Array]:
    """Rising values. Divide and conquer can fail on clustered ones, where the slower QR iteration does not."""
    try:
        return np.linalg.eigh(matrix)
    except np.linalg.LinAlgError:
        return scipy.linalg.eigh(matrix, driver="ev", check_finite=False)
