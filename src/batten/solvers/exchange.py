"""The least largest miss, by Stiefel's exchange: the dual simplex method on min t with |y − Zθ| ≤ t.

A reference of p + 1 rows, each with a sign, fixes θ and a level t that no fit can beat. The row that misses most
replaces one of them, and the level rises until no row misses by more.
"""

import numpy as np
import scipy.linalg

from batten.arrays import EPS, Array
from batten.solvers.ordered import Floors
from batten.values import frozen


@frozen
class Levelled:
    """`largest_residual` is the largest miss, and `bound` a level that no fit can beat. They meet at the optimum."""

    theta: Array
    largest_residual: float
    bound: float
    converged: bool


def _first_reference(Q: Array, y: Array) -> tuple[Array, Array]:
    """Rows that span the columns and the one they miss most, with the signs of their one linear dependence."""
    rows = scipy.linalg.qr(Q.T, mode="r", pivoting=True)[1][: Q.shape[1]]
    residuals = np.abs(y - Q @ np.linalg.solve(Q[rows], y[rows]))
    residuals[rows] = -1.0
    rows = np.r_[rows, residuals.argmax()]
    dependence = np.r_[np.linalg.solve(Q[rows[:-1]].T, -Q[rows[-1]]), 1.0]
    return rows, dependence * np.copysign(1.0, dependence @ y[rows])


def solve_minimax(Z: Array, y: Array, w: Array | None = None, floors: Floors | None = None) -> Levelled:
    """Z must have full column rank. The exchange runs on orthogonal columns and least squares' residuals."""
    (n, p), root = Z.shape, np.ones(len(y)) if w is None else np.sqrt(w)
    Q, R = scipy.linalg.qr(Z * root[:, None], mode="economic")
    Q, R, y = Q * np.sqrt(n), R / np.sqrt(n), y * root
    rounding, fitted = 4 * EPS * np.abs(y).max(), y @ Q / n
    y = y - Q @ fitted
    walls = Floors(np.zeros((0, p)), np.zeros(0))
    if floors is not None:
        matrix = scipy.linalg.solve_triangular(R, floors.matrix.T, trans="T").T
        walls = Floors(matrix, floors.least - matrix @ fitted).unit()
    if n == p:  # a copy of a row gives the reference its last member
        Q, y = np.vstack([Q, Q[:1]]), np.r_[y, y[:1]]
    rows, dependence = _first_reference(Q, y)
    signs = np.copysign(1.0, dependence)
    system, sides = np.c_[Q[rows] * signs[:, None], np.ones(p + 1)], y[rows] * signs
    # Unequal nudges keep ties, such as replicates make, from sending the exchange in circles.
    goal = (np.abs(dependence) / np.abs(dependence).sum() + 1e-12 * np.sqrt(np.arange(2, p + 3))) @ system
    for _ in range(200 * (p + 5)):
        factors = scipy.linalg.lu_factor(system, check_finite=False)
        solution = scipy.linalg.lu_solve(factors, sides, check_finite=False)
        theta, level = solution[:-1], solution[-1]
        residuals = y - Q @ theta
        excess = np.r_[np.abs(residuals) - level, walls.least - walls.matrix @ theta]
        worst = int(excess.argmax())
        if converged := bool(excess[worst] <= 1e-11 * level + rounding):
            break
        if worst < len(y):
            sign = np.sign(residuals[worst])
            entering, side = np.r_[sign * Q[worst], 1.0], sign * y[worst]
        else:
            entering, side = np.r_[walls.matrix[worst - len(y)], 0.0], walls.least[worst - len(y)]
        shares, rates = scipy.linalg.lu_solve(factors, np.c_[goal, entering], trans=1, check_finite=False).T
        giving = np.flatnonzero(rates > 1e-9 * np.abs(rates).max())
        if not len(giving):
            break
        leaving = giving[np.argmin(shares[giving] / rates[giving])]
        system[leaving], sides[leaving] = entering, side
    theta = scipy.linalg.solve_triangular(R, theta + fitted)
    return Levelled(theta, float(np.abs(residuals).max()), max(float(level), 0.0), converged)
