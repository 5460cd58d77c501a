"""Carry coefficients from the internal basis to other bases, in double-double."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import Chebyshev

from batten.arrays import Array, contiguous
from batten.basis.polynomial import Basis
from batten.kernels.convert import convert, power_tables
from batten.linalg.double import Double


def _tables(basis: Basis, centre: Array, scale: Array) -> tuple[Array, Array]:
    size = min(basis.degree, max(int(basis.caps.max()), 1)) + 1
    hi, lo = np.zeros((2, basis.width, size, size))
    power_tables(contiguous(centre), contiguous(scale), basis.chebyshev, hi, lo)
    return hi, lo


def _apply(basis: Basis, tables: tuple[Array, Array], coefficients: Double, anchor: Array) -> Double:
    if basis.intercept:
        result = coefficients.copy()
    else:
        result = Double.zeros(*coefficients.shape).plus_scaled(
            anchor[basis.layout.first_inputs], coefficients
        )
    convert(basis.layout.links, *tables, result.hi, result.lo)
    return result


def _linear_to_raw(basis: Basis, coefficients: Double, origin: Array | float) -> Array:
    factors = np.concatenate([[1.0], basis.scale]) if basis.intercept else basis.anchor
    scaled = Double.zeros(*coefficients.shape).plus_scaled(factors, coefficients)
    raw = scaled.hi
    if basis.intercept:
        raw[0] = (Double.of(np.concatenate([[1.0], origin - basis.centre])[None]) @ scaled).hi
    return raw


def to_raw(basis: Basis, coefficients: Double, origin: Array | float = 0.0) -> Array:
    """Return the coefficients of the monomials of x − origin in the user's units, rounded once.

    Without an intercept, each term's first factor stays x whatever the origin.
    """
    if basis.degree == 1:  # nothing to expand, which matters with very many inputs
        return _linear_to_raw(basis, coefficients, origin)
    result = _apply(basis, _tables(basis, basis.centre - origin, basis.scale), coefficients, basis.anchor)
    with np.errstate(invalid="ignore"):
        return result.hi + result.lo


def raw_reach(basis: Basis, sizes: Array) -> Array:
    """Bound the raw coefficients that internal ones of the given sizes can produce."""
    if basis.degree == 1:
        return _linear_to_raw(replace(basis, centre=-np.abs(basis.centre)), Double.of(sizes), 0.0)
    hi, lo = _tables(basis, basis.centre, basis.scale)
    return _apply(basis, (np.abs(hi), np.zeros_like(lo)), Double.of(sizes), basis.anchor).hi


def rebase(old: Basis, new: Basis, constant: Array) -> Array:
    """Return T with Z_new = Z_old·T. This is stable when the new domain contains the old one.

    `constant` flags the inputs that have never left the old centre, whose scale therefore means nothing.
    """
    hi, lo = _tables(old, old.centre, old.scale)
    hi[:], lo[:] = 0.0, 0.0
    slopes, shifts = np.where(constant, 0.0, new.scale) / old.scale, (old.centre - new.centre) * new.scale
    hi[:, 0, 0] = 1.0
    if hi.shape[1] > 1:
        hi[:, 1, 0], hi[:, 1, 1] = shifts, slopes
    for j in range(old.width if hi.shape[1] > 2 else 0):
        line = Chebyshev([shifts[j], slopes[j]])
        for k in range(2, hi.shape[1]):
            series = (2 * line * Chebyshev(hi[j, k - 1]) - Chebyshev(hi[j, k - 2])).trim().coef
            hi[j, k, : len(series)] = series
    return _apply(old, (hi, lo), Double.of(np.eye(old.size)), new.anchor / old.anchor).hi
