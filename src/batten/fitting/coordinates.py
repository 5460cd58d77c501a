"""Well-conditioned coordinates for a design, so that a solver never meets its units or its collinearities."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import scipy.linalg

from batten.arrays import Array, dense, positive
from batten.data.schema import Schema
from batten.errors import collect_warnings, warn
from batten.fitting.estimate import Estimate
from batten.kernels.arithmetic import two_sum
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.linear.working import fit_columns
from batten.rows import Chunk, Rows
from batten.terms.design import Design
from batten.terms.expression import ZERO
from batten.terms.plain import Category, Numeric
from batten.terms.term import Term
from batten.values import frozen

_MILD_CONDITION = 30.0


@frozen
class Coordinates:
    """Q = (Z − centre)·mix has full rank, and columns of about unit size. Penalised columns are only centred.

    Those columns are flagged in `penalised`, and come last in Q unless it is `diagonal`, where mix only scales.
    `exact` and `unidentified` are as in an `Estimate`, and `null_probe` as in a `Covariance`.
    """

    design: Design
    centre: Array
    mix: Double
    diagonal: bool
    exact: bool
    unidentified: Array
    null_probe: Array | None
    penalised: Array

    @staticmethod
    def of(design: Design, rows: Rows, survey: Survey, penalised: Array) -> "Coordinates":
        """The survey's sample is enough where it determines every term."""
        if len(survey.sample) < survey.n and len(survey.sample) > 20 * design.size:
            with collect_warnings():
                defined = np.isfinite(design.columns(survey.rows.X)).all()
                found = _measured(design, survey.rows, survey, penalised) if defined else None
            if found is not None and found.size == design.size:
                return found
        with collect_warnings() as raised:
            found = _measured(design, rows, survey, penalised)
        if not (found.unidentified & design.smooth_columns).any():  # smooth terms overlap others by design
            for warning in raised:
                warn(warning)
        return found

    @staticmethod
    def centred(design: Design, centre: Array) -> "Coordinates":
        """For a design of which every column but the constant is penalised."""
        size = design.size
        free = np.arange(size) < design.intercept
        return Coordinates(
            design, centre, Double.of(np.eye(size)), True, False, np.zeros(size, bool), None, ~free
        )

    @property
    def _penalised_places(self) -> Array:
        """The penalised columns' places in Q."""
        if self.diagonal:
            return np.flatnonzero(self.penalised)
        return np.arange(self.size - self.penalised.sum(), self.size)

    def from_design(self, values: Array) -> Array:
        """Carry values of the penalised columns, along the last axis, over to Q. The others get 0."""
        result = np.zeros((*values.shape[:-1], self.size))
        result[..., self._penalised_places] = values[..., self.penalised]
        return result

    def to_design(self, values: Array, others: float) -> Array:
        """The reverse of `from_design`, for a vector."""
        result = np.full(self.design.size, others)
        result[self.penalised] = values[self._penalised_places]
        return result

    def theta_of(self, coefficients: Array) -> Array:
        """The coefficients of Q from those of Z, both columns by outputs."""
        centred = coefficients.copy()
        centred[0] += self.centre @ coefficients
        if self.diagonal:
            return np.asarray(centred / self.mix.hi.diagonal()[:, None])
        return np.asarray(np.linalg.lstsq(self.mix.hi, centred)[0])

    @property
    def size(self) -> int:
        return self.mix.shape[1]

    def convert(self, Z: Array) -> Array:
        """Q from Z, which is overwritten."""
        if self.exact:
            return (Double(*map(np.ascontiguousarray, two_sum(Z, -self.centre))) @ self.mix).hi
        Z -= self.centre
        return np.multiply(Z, self.mix.hi.diagonal(), out=Z) if self.diagonal else (self.mix.hi.T @ Z.T).T

    def columns(self, X: Array) -> tuple[Array, Array | float]:
        """Q and the offset."""
        if self._is_plain:  # one pass over X, where the general route takes three
            Q = np.empty((self.size, X.shape[0]))
            Q[0] = 1.0
            np.subtract(dense(X).T, self.centre[1:, None], out=Q[1:])
            if (self.mix.hi.diagonal() != 1).any():
                Q *= self.mix.hi.diagonal()[:, None]
            return Q.T, self.design.offsets(X)
        return self.convert(self.design.columns(X)), self.design.offsets(X)

    @cached_property
    def plain_mix(self) -> Array | None:
        """The M of Q = [1, X]·M, where there is no offset and the inputs lie so near 0 that little cancels."""
        if not self._is_plain or self.design.offset != ZERO:
            return None
        mix = self.mix.hi.copy()
        mix[0] -= self.centre @ mix
        return mix if np.abs(mix[0]).max() < 30 else None

    def eta(self, theta: Array, X: Array) -> Array:
        """Q·θ and the offset."""
        if self.plain_mix is not None:
            raw = self.plain_mix @ theta
            return X @ raw[1:] + raw[0]
        Q, offset = self.columns(X)
        return Q @ theta + offset

    @cached_property
    def _is_plain(self) -> bool:
        """Whether Z is the constant and the encoded inputs, and needs no mixing."""
        return (
            self.diagonal
            and self.design.intercept
            and list(self.design.terms) == plain_terms(self.design.schema)
        )


def plain_terms(schema: Schema) -> list[Term]:
    """Every column as it stands."""
    columns = (column for column in schema.all_columns if column.indicated or not column.levels)
    return [Category(c.name, c.indicated) if c.levels else Numeric.of(c.name) for c in columns]


def _free_columns(design: Design, free: Array, chunk: Chunk) -> Array:
    return design.lifted(chunk)[:, free]


def _measured(design: Design, rows: Rows, survey: Survey, penalised: Array) -> Coordinates:
    """Least squares on the free columns decides their rank, and whitens them."""
    free, centre = ~penalised, np.zeros(design.size)
    if design.intercept and penalised.any() and len(survey.sample):
        centre[penalised] = design.columns(survey.rows.X)[:, penalised].mean(axis=0)
    if free.sum() == design.intercept:
        return Coordinates.centred(design, centre)
    names = [name for name, kept in zip(design.names, free, strict=True) if kept]
    fit = fit_columns(rows, partial(_free_columns, design, free), names, design.intercept)
    found = Estimate.of_fit(replace(fit, raw_se=fit.raw_se if fit.residual_df else 0 * fit.raw))
    whitener, unidentified, probe = found.covariance.whitener, np.zeros(design.size, bool), None
    own = Double.zeros(*whitener.shape).plus_scaled(np.full(len(names), fit.survey.weight**0.5), whitener)
    centre[free], unidentified[free] = found.centre, found.unidentified
    if found.covariance.null_probe is not None:
        probe = np.zeros((design.size, 1))
        probe[free] = found.covariance.null_probe
    lengths = positive(np.hypot.reduce(own.hi, axis=1, initial=0.0))
    if own.shape[1] == len(names) and np.linalg.cond(own.hi / lengths[:, None]) < _MILD_CONDITION:
        scales = np.ones(design.size)
        scales[free] = np.ldexp(1.0, np.round(np.log2(lengths) / 4).astype(int) * 4)
        return Coordinates(
            design, centre, Double.of(np.diag(scales)), True, False, unidentified, None, penalised
        )
    back, rest = np.argsort(np.argsort(penalised, kind="stable")), np.eye(int(penalised.sum()))
    hi, lo = scipy.linalg.block_diag(own.hi, rest)[back], scipy.linalg.block_diag(own.lo, 0 * rest)[back]
    return Coordinates(
        design, centre, Double(hi, lo), False, found.covariance.exact, unidentified, probe, penalised
    )
