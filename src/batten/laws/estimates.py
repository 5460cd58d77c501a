"""What a fitted law says of its own rows: each without itself, and each round number had it been left free."""

from collections.abc import Iterator

import numpy as np

from batten.arrays import Array
from batten.kernels.law_twin import FREE, ROUNDED, TERM, backward, forward, jacobian, misses
from batten.laws.fitting import Fitted, Fitter
from batten.laws.writing import in_units
from batten.values import frozen


def residuals(fitted: Fitted) -> Array:
    """Weighted, and of the logarithms under relative noise."""
    table = fitted.table
    return misses(fitted.law.predict(table), table.y, table.root, fitted.law.relative)[0]


def left_out(fitted: Fitted) -> Array:
    """Each row's prediction by the fit without it, to first order."""
    law, table = fitted.law, fitted.table
    inner, outer = forward(law.kinds, law.parents, law.values, table.logs, table.signs)
    r, top = misses(outer[0], table.y, table.root, law.relative)
    slopes = backward(law.kinds, law.parents, law.values, inner, outer, top)
    Q = np.linalg.qr(
        jacobian(law.kinds, law.parents, law.states == FREE, table.logs, inner, outer, slopes).T
    )[0]
    gaps = r / np.maximum(1 - np.square(Q).sum(axis=1), 1e-6) / table.root
    return np.asarray(table.y * np.exp(-gaps) if law.relative else table.y - gaps)


def smearing(gaps: Array, weights: Array, df: float) -> float:
    """The mean over the median, by Duan's method from the logarithms' residuals; or 1, if chance would hide the gap."""
    if weights @ np.square(gaps) * len(gaps) < df:
        return 1.0
    return float(np.average(np.exp(np.minimum(gaps, 30)), weights=weights))


def bias(fitted: Fitted) -> float:
    """`smearing`, under relative noise."""
    root, df = fitted.table.root, max(fitted.table.n - len(fitted.gram), 1)
    return smearing(residuals(fitted) / root, root**2, df) if fitted.law.relative else 1.0


@frozen
class Unrounded:
    """A round value in the user's units, by its place in the law's table, beside its free estimate."""

    row: int
    column: int
    value: float
    estimate: float
    error: float
    df: int


def rounded_places(fitted: Fitted) -> tuple[Array, Array]:
    """Flags for the exponents, and for the coefficients, that are held at round numbers and could be free.

    An exponent of 0 is left out, and so is a function's power of 1.
    """
    law = fitted.law
    held = (law.states == ROUNDED) & (law.values != 0)
    coefficients = np.zeros_like(held)
    coefficients[:, 0] = held[:, 0] & (law.kinds == TERM)
    held[:, 0] &= (law.kinds != TERM) & (fitted.lows > 0) & (law.values[:, 0] != 1)
    held[:, 1:] &= ~fitted.table.signed
    return held, coefficients


def unrounded(fitted: Fitted) -> Iterator[Unrounded]:
    """The exponents are freed together, with the coefficients. The coefficients are also freed alone."""
    law, table = fitted.law, fitted.table
    powers, coefficients = rounded_places(fitted)
    for asked in (powers, coefficients):
        states = np.where(asked | coefficients, FREE, law.states)
        if asked.any() and (free := Fitter(table).closely(law.with_values(law.values, states))):
            errors = np.zeros(states.shape)
            errors[states == FREE] = np.sqrt(np.abs(free.covariance.diagonal()))
            units = in_units(law, table).values / np.where(law.values, law.values, 1)
            for row, column in np.argwhere(asked).tolist():
                value, estimate, error = (
                    float(own[row, column] * units[row, column])
                    for own in (law.values, free.law.values, errors)
                )
                yield Unrounded(row, column, value, estimate, error, max(table.n - len(free.gram), 1))
