"""The narrowed search for very many inputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batten.arrays import Array, positive
from batten.basis.polynomial import Basis
from batten.data.training import Data
from batten.linalg.eigen import symmetric_eigen
from batten.models.result import Result
from batten.selection.default.entrants import smooths
from batten.selection.default.field import Entrant, Field, left_out
from batten.selection.least_squares import PolynomialSpec

_FEWEST_INPUTS, _ROWS_AN_INPUT = 200, 4
MOST_INPUTS = 5000
_MOST_CHOSEN = 60
_PENALTIES = 10 ** np.arange(3, -4.1, -0.5)
"""In multiples of the mean eigenvalue."""


def is_short_of_rows(data: Data) -> bool:
    return data.rows.width > _FEWEST_INPUTS and data.survey.n < _ROWS_AN_INPUT * data.rows.width


def is_wide(data: Data) -> bool:
    return len(data.schema.all_columns) > _FEWEST_INPUTS or is_short_of_rows(data)


def narrowing_of(data: Data) -> list[str]:
    remark = (
        f"The search was narrowed, since there are over {_FEWEST_INPUTS} inputs: the smooth model takes only those "
        "that stand out."
    )
    penalty = f" With under {_ROWS_AN_INPUT} rows for each input, the line has a ridge penalty."
    return [remark + penalty * is_short_of_rows(data)] * is_wide(data)


def _centred(Z: Array, w: Array) -> Array:
    return np.asarray((Z - w @ Z / w.sum()).T * np.sqrt(w)).T


def ridge_left_out(Z: Array, y: Array, w: Array, tests: list[Array] | None) -> tuple[Array, Array]:
    """Some penalties, and for each one every row's prediction without that row, or without its test set.

    With G = I − H, the misses of a set S are G[S, S]⁻¹·(G·y)[S]. One eigendecomposition gives G for every penalty.
    """
    A, b, roots = _centred(Z, w), _centred(y, w), np.sqrt(w)
    values, U = symmetric_eigen(A @ A.T)
    alphas, level = values.mean() * _PENALTIES, roots / np.linalg.norm(roots)
    kept = alphas[:, None] / (alphas[:, None] + np.maximum(values, 0))
    residuals = (kept * (b @ U)) @ U.T
    if tests is None:
        return alphas, y - residuals / positive(kept @ np.square(U).T - level**2) / roots
    held_out = np.full(residuals.shape, np.nan)
    for at in tests:
        G = (U[at] * kept[:, None]) @ U[at].T - np.outer(level[at], level[at])
        held_out[:, at] = y[at] - np.linalg.solve(G, residuals[:, at, None])[:, :, 0] / roots[at]
    return alphas, held_out


def standing_out(Z: Array, y: Array, w: Array) -> list[int]:
    """Forward selection, cut where its extended BIC is least."""
    A, residuals, (n, p) = _centred(Z, w), _centred(y, w), Z.shape
    A /= positive(np.linalg.norm(A, axis=0))
    left, basis, sums = np.ones(p), np.empty((0, n)), [residuals @ residuals]
    path: list[int] = []
    while len(path) < min(_MOST_CHOSEN, n // 6) and sums[-1] > 1e-20 * sums[0] and left.max() > 1e-8:
        path.append(int(np.argmax(np.square(residuals @ A) / np.where(left > 1e-8, left, np.inf))))
        column = A[:, path[-1]] - (basis @ A[:, path[-1]]) @ basis
        column /= np.linalg.norm(column) or 1.0
        basis, residuals = np.vstack([basis, column]), residuals - (column @ residuals) * column
        left -= np.square(column @ A)
        sums.append(residuals @ residuals)
    costs = n * np.log(np.add(sums, 1e-300)) + np.arange(len(sums)) * (2 * np.log(p) + 2)
    return path[: int(costs.argmin())]


def ridges(field: Field) -> Iterator[Entrant]:
    """A constant, and a line in every input under the penalty that predicts best."""
    sample, rows = field.sample, field.sample.rows
    y, w, splits = rows.y[:, 0], rows.full_weights, sample.splits

    def fit(degree: int, alpha: float) -> Result:
        return PolynomialSpec(degree, alpha, covariance=field.covariance).fit(sample.data)

    yield Entrant("line", "constant", 1, 1, left_out(np.ones((len(y), 1)), y, w, splits), lambda: fit(0, 0.0))
    basis = Basis.on_range(sample.survey.low, sample.survey.high, np.ones(rows.width, int), 1, True)
    tests = None if splits is None else [test for _, test in splits]
    alphas, held_out = ridge_left_out(basis.lift(rows.X)[1:].T, y, w, tests)
    best = int(np.nansum(w * np.square(held_out - y), axis=1).argmin())
    name = "linear, with a ridge penalty"
    yield Entrant(
        "ridge", name, basis.size, basis.size, held_out[best], lambda: fit(1, float(alphas[best])), 1.0
    )


def screened_smooths(field: Field, found: list[Entrant]) -> Iterator[Entrant]:
    """On the inputs that the short equation or forward selection took, each of which is charged for that choice."""
    sample, rows = field.sample, field.sample.rows
    columns = standing_out(np.asarray(rows.X, float), rows.y[:, 0], rows.full_weights)
    names = {sample.schema.inputs[j].column.name for j in columns}.union(
        *(entrant.inputs for entrant in found)
    )
    if names:
        for entrant in smooths(replace(field, sample=replace(sample, only=frozenset(names)))):
            yield replace(entrant, charge=entrant.charge + np.log(rows.width) * len(names) / 2)
