"""Well-conditioned coordinates for a design, so that a solver never meets its units or its collinearities."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.linalg

from batten.arrays import Array, dense, positive
from batten.data.schema import Schema
from batten.errors import collect_warnings, warn
from batten.kernels.arithmetic import two_sum
from batten.linalg.double import Double
from batten.linalg.survey import Survey
from batten.linear.fit import Covariance
from batten.linear.working import fit_columns
from batten.models.estimate import Estimate
from batten.models.penalised import smooth_columns
from batten.rows import Chunk, Rows
from batten.terms.design import Design
from batten.terms.expression import ZERO
from batten.terms.plain import Category, Numeric
from batten.terms.term import Term

_MILD_CONDITION = 30.0


@dataclass(frozen=True)
class Coordinates:
    """Q = (Z − centre)·mix has full rank, and columns of about unit size. Penalised columns are only centred.

    With `diagonal`, mix only scales. `exact`, `loose` and `null_probe` are as in an `Estimate`.
    """

    design: Design
    centre: Array
    mix: Double
    diagonal: bool
    exact: bool
    loose: Array
    null_probe: Array | None

    @staticmethod
    def of(design: Design, rows: Rows, survey: Survey) -> "Coordinates":
        """The survey's sample is enough where it determines every term."""
        if len(survey.sample) < survey.n and len(survey.sample) > 20 * design.size:
            with collect_warnings():
                defined = np.isfinite(design.columns(survey.rows.X)).all()
                found = _measured(design, survey.rows, survey) if defined else None
            if found is not None and found.size == design.size:
                return found
        with collect_warnings() as raised:
            found = _measured(design, rows, survey)
        if not (found.loose & smooth_columns(design)).any():  # smooth terms overlap others by design
            for warning in raised:
                warn(warning)
        return found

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

    def eta(self, beta: Array, X: Array) -> Array:
        """Q·β and the offset."""
        if self.plain_mix is not None:
            theta = self.plain_mix @ beta
            return X @ theta[1:] + theta[0]
        Q, offset = self.columns(X)
        return Q @ beta + offset

    @cached_property
    def _is_plain(self) -> bool:
        """Whether Z is the constant and the encoded inputs, and needs no mixing."""
        return (
            self.diagonal
            and self.design.intercept
            and list(self.design.terms) == plain_terms(self.design.schema)
        )

    def penalties(self) -> Array:
        """The diagonal of each of the terms' penalties, as a row."""
        bound, rows = penalised(self.design), []
        for term, place in zip(self.design.terms, self.design.places, strict=True):
            for matrix in term.penalties:
                row = np.zeros(self.design.size)
                row[place] = matrix.diagonal()
                rows.append(np.r_[np.zeros(self.size - bound.sum()), row[bound]])
        return np.reshape(rows, (-1, self.size))

    def estimate(self, beta: Array, root: Array, sigma: float, df: float, sample: Chunk) -> Estimate:
        """Carry back coefficients whose covariance is sigma²·root·rootᵀ."""
        theta, Z = self.mix @ Double.of(beta[:, None]), self.design.columns(sample.X) - self.centre
        cancels = (np.abs(Z) @ np.abs(theta.hi)).max(initial=0) > 100 * np.abs(Z @ theta.hi).max(initial=0)
        whitener = self.mix @ Double.of(root)
        covariance = Covariance("classical", whitener, self.exact, None, np.inf, self.null_probe)
        return Estimate(self.centre, theta, covariance, sigma, df, self.loose, bool(cancels))


def plain_terms(schema: Schema) -> list[Term]:
    """Every column as it stands."""
    columns = (column for column in schema.all_columns if column.indicated or not column.levels)
    return [Category(c.name, c.indicated) if c.levels else Numeric.of(c.name) for c in columns]


def penalised(design: Design) -> Array:
    """Flags the columns that some penalty touches."""
    flags = np.zeros(design.size, bool)
    for term, place in zip(design.terms, design.places, strict=True):
        flags[place] = sum(matrix.diagonal() for matrix in term.penalties) > 0
    return flags


def _free_columns(design: Design, free: Array, chunk: Chunk) -> Array:
    return design.lifted(chunk)[:, free]


def _measured(design: Design, rows: Rows, survey: Survey) -> Coordinates:
    """Least squares on the free columns decides their rank, and whitens them."""
    free = ~penalised(design)
    names = [name for name, kept in zip(design.names, free, strict=True) if kept]
    centre, loose, probe = np.zeros(design.size), np.zeros(design.size, bool), None
    own, exact = Double.zeros(0, 0), False
    if names:
        fit = fit_columns(rows, partial(_free_columns, design, free), names, design.intercept)
        found = Estimate.of_fit(replace(fit, raw_se=fit.raw_se if fit.residual_df else 0 * fit.raw))
        whitener, exact = found.covariance.whitener, found.covariance.exact
        own = Double.zeros(*whitener.shape).plus_scaled(np.full(len(names), fit.survey.weight**0.5), whitener)
        centre[free], loose[free] = found.centre, found.loose
        if found.covariance.null_probe is not None:
            probe = np.zeros((design.size, 1))
            probe[free] = found.covariance.null_probe
    if design.intercept and not free.all() and len(survey.sample):
        centre[~free] = design.columns(survey.rows.X)[:, ~free].mean(axis=0)
    lengths = positive(np.hypot.reduce(own.hi, axis=1, initial=0.0))
    if (
        free.all()
        and own.shape[1] == design.size
        and np.linalg.cond(own.hi / lengths[:, None]) < _MILD_CONDITION
    ):
        scales = np.ldexp(1.0, np.round(np.log2(lengths) / 4).astype(int) * 4)
        return Coordinates(design, centre, Double.of(np.diag(scales)), True, False, loose, None)
    back, bound = np.argsort(np.argsort(~free, kind="stable")), np.eye(int((~free).sum()))
    hi, lo = scipy.linalg.block_diag(own.hi, bound)[back], scipy.linalg.block_diag(own.lo, 0 * bound)[back]
    return Coordinates(design, centre, Double(hi, lo), False, exact, loose, probe)
