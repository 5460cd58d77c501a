"""A fitted global model: the solver's answer carried to the user's units, with its covariance."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array, Matrix, positive
from batten.basis.polynomial import Basis
from batten.basis.terms import term_name
from batten.basis.units import raw_reach, to_raw
from batten.errors import PrecisionWarning, RankWarning, listing, warn
from batten.linalg.double import Double
from batten.linalg.eigen import symmetric_eigen
from batten.linalg.survey import Survey
from batten.linear.cluster import Freedom, Lift
from batten.linear.problems import Settings
from batten.linear.robust import Fitting, RobustCovariance
from batten.linear.sandwich import Wald
from batten.linear.support import greatest_leverage
from batten.linear.tested import covariance_of
from batten.records import stored
from batten.rows import Chunk, Rows
from batten.solvers.problem import Geometry, Problem, Solution
from batten.values import frozen
from batten.wording import option

_FLOAT_GROWTH = 1e4


@stored("covariance", "kind whitener exact factors greatest_leverage null_probe freedom wald tested")
@frozen
class Covariance:
    """Cov(θ) for target t is sigma[t]²·W·F·Fᵀ·Wᵀ, with W the whitener and F = factors[t].

    `factors` is None where every F is the identity. `exact` says that products with W need double-double.
    """

    kind: str
    whitener: Double
    exact: bool
    factors: Array | None
    greatest_leverage: float
    null_probe: Array | None
    """A random combination of terms that vanishes on the training rows, if the rank is deficient."""
    freedom: Freedom | Array | None = None
    wald: Wald | None = None
    tested: bool | None = None
    """Whether tests of the residuals chose the kind. None keeps the normal theory for new rows."""

    def df(self, whitened: Array, residual_df: float) -> Array | float:
        """The degrees of freedom of `lengths`, in a shape that broadcasts against it."""
        if isinstance(self.freedom, Freedom):
            return self.freedom.of(whitened)[:, None]
        return residual_df if self.freedom is None else self.freedom

    def lengths(self, whitened: Array, sigma: Array) -> Array:
        """Turn rows of the form aᵀW into standard errors of aᵀθ, one column for each target."""
        sizes = positive(np.abs(whitened).max(axis=1, initial=0.0))[:, None]  # squares could overflow
        unit = whitened / sizes
        parts = [unit] if self.factors is None else [unit @ factor for factor in self.factors]
        return np.stack([np.linalg.norm(part, axis=1) for part in parts], axis=1) * sizes * sigma


@frozen
class GlobalFit:
    """`theta` multiplies the internal basis and serves prediction; `raw` multiplies plain monomials."""

    basis: Basis
    theta: Double
    raw: Array
    raw_se: Array
    survey: Survey
    rss: Array
    alpha: float
    rank: int | None
    model_df: float
    route: str
    covariance: Covariance | None

    @property
    def residual_df(self) -> float:
        return max(self.survey.n - self.model_df, 0.0)

    @property
    def sigma(self) -> Array:
        return residual_sigma(self.rss, self.residual_df)

    def predict_roughly(self, X: Matrix) -> Array:
        """In plain arithmetic, for the few thousand rows of a check."""
        return np.concatenate(
            [self.basis.combine(X[part], self.theta, False).T for part in self.basis.blocks(X)]
        )


def residual_sigma(rss: Array, df: float) -> Array:
    return np.sqrt(rss / df) if df > 1e-9 else np.full(len(rss), np.nan)


def raw_coefficients(basis: Basis, theta: Double) -> Array:
    """Convert to raw units, and write as 0 what lies below the rounding of double-double."""
    raw = to_raw(basis, theta)
    sizes = np.abs(theta.hi).max(axis=0) * np.ones(theta.shape) if basis.chebyshev else np.abs(theta.hi)
    reach = raw_reach(basis, sizes)
    if not np.isfinite(raw).all() or ((reach < 1e-290) & (sizes > 0)).any():
        warn(
            PrecisionWarning(
                "Some coefficients are too large or too small for float64 in these units. Predictions are "
                "unaffected; express the inputs in other units to read the coefficients."
            )
        )
        return raw
    return np.where(np.abs(raw) <= 1e-30 * reach, 0.0, raw)


def _undetermined(basis: Basis, null: Array | None) -> Array:
    """Flag the raw coefficients that change along some null vector."""
    if null is None or not null.size:
        return np.full(basis.size, null is None)
    reach = raw_reach(basis, np.abs(null))
    return np.asarray((np.abs(to_raw(basis, Double.of(null))) > 1e-9 * reach).any(axis=1))


def _warn_of_rank(problem: Problem, geometry: Geometry, unidentified: Array, settings: Settings) -> None:
    basis, rank, names = problem.basis, geometry.whitener.shape[1], settings.names
    if rank < basis.size and not problem.alpha:
        if rank >= problem.survey.n:
            cause = f"there are only {problem.survey.n:,} rows"
        else:
            terms = (basis.layout.terms[i] for i in np.flatnonzero(unidentified))
            named = [term_name(term, names) if term else "intercept" for term in terms]
            cause = f"{listing(named, 20)} {'is constant or zero' if len(named) == 1 else 'are collinear'}"
        warn(
            RankWarning(
                f"The {basis.size:,} terms have rank {rank:,}: {cause}. Of the equally good fits this is the one "
                "with the smallest coefficients, and those that the data leave open have no standard error. "
                + (
                    settings.remedy
                    or f"Drop a redundant column, lower the degree, or set {option('alpha', python='alpha')}."
                )
            )
        )
    elif basis.degree == 1 and geometry.growth > 1e11:
        weakest = np.abs(geometry.whitener.hi).max(axis=1) * problem.norms
        involved = [basis.layout.terms[i] for i in np.flatnonzero(weakest > 1e-3 * weakest.max())]
        warn(
            RankWarning(
                f"{listing(term_name(term, names) for term in involved)} are collinear to within their last few "
                "digits, so their coefficients mostly reflect rounding in the data. "
                + (settings.remedy or f"Drop one of them, or set {option('alpha', python='alpha')}.")
            )
        )


def matrix_root(matrix: Array) -> Array:
    sizes = np.sqrt(positive(matrix.diagonal()))[:, None]
    values, vectors = symmetric_eigen(matrix / sizes / sizes.T)
    return sizes * vectors * np.sqrt(np.maximum(values, 0.0))


def _lift(basis: Basis, whitener: Double, exact: bool, theta: Double, chunk: Chunk) -> tuple[Array, Array]:
    return basis.combine(chunk.X, whitener, exact).T, basis.combine(chunk.X, -theta, True, chunk.y).T


def with_covariance(
    fit: GlobalFit, kind: str, rows: Rows, time: int | None, source: tuple[Lift, Survey, Chunk] | None = None
) -> GlobalFit:
    """A classical fit under a resolved `kind`. Where the basis is not of the inputs of `rows`, `source` holds what
    lifts them, their survey, and its sample."""
    own, df = fit.covariance, fit.residual_df
    if own is None or kind == "classical":
        return fit
    lift, inputs, sample = source or (
        partial(_lift, fit.basis, own.whitener, own.exact, fit.theta),
        fit.survey,
        fit.survey.rows,
    )
    robust = None
    if fit.rank and df > 1e-9:
        intercept = fit.basis.intercept
        fitting = Fitting(rows, lift, fit.rank, fit.survey, fit.rss, df, intercept, time, inputs, sample)
        robust = covariance_of(kind, fitting)
    return under(fit, kind, robust)


def under(fit: GlobalFit, kind: str, robust: RobustCovariance | None) -> GlobalFit:
    """A classical fit with the covariance that `kind` came to."""
    own, df = fit.covariance, fit.residual_df
    assert own is not None
    if robust is None:
        return replace(
            fit, covariance=replace(own, tested=True) if kind == "auto" else replace(own, kind=kind)
        )
    factors = np.stack(
        [matrix_root(part) for part in robust.covariance / positive(fit.rss / df)[:, None, None]]
    )
    own = replace(
        own,
        kind=robust.kind,
        factors=factors,
        freedom=robust.freedom,
        wald=robust.wald,
        tested=kind == "auto",
    )
    with np.errstate(invalid="ignore"):
        errors = own.lengths(to_raw(fit.basis, own.whitener), fit.sigma)
    return replace(fit, covariance=own, raw_se=np.where(np.isnan(fit.raw_se), np.nan, errors))


def _classical(problem: Problem, solution: Solution, geometry: Geometry) -> Covariance:
    basis, whitener, exact = solution.basis, geometry.whitener, geometry.growth > _FLOAT_GROWTH
    factors = None
    if geometry.data_part is not None:
        factors = np.stack([matrix_root(geometry.data_part)] * len(solution.rss))
    greatest, probe = np.inf, None
    if basis.width > 1:
        greatest = greatest_leverage(
            problem.rows if problem.small else None, problem.survey, basis, whitener, exact
        )
        if geometry.null is not None and geometry.null.size and not exact:
            probe = geometry.null @ np.random.default_rng(0).uniform(1, 2, (geometry.null.shape[1], 1))
            probe /= np.abs(probe).max()
    return Covariance("classical", whitener, exact, factors, greatest, probe)


def assemble(problem: Problem, solution: Solution, settings: Settings) -> GlobalFit:
    """Finish a fit: raw coefficients, their standard errors, and warnings about rank."""
    basis, geometry, survey = solution.basis, solution.geometry, problem.survey
    raw = raw_coefficients(basis, solution.theta)
    errors, rank, model_df, covariance = np.full(raw.shape, np.nan), None, float(basis.size), None
    if geometry is not None:
        rank = geometry.whitener.shape[1]
        model_df = float(rank if geometry.data_part is None else np.trace(geometry.data_part))
        df = survey.n - model_df
        covariance = _classical(problem, solution, geometry)
        unidentified = _undetermined(basis, geometry.null) & (problem.alpha == 0)
        with np.errstate(invalid="ignore"):
            errors = covariance.lengths(to_raw(basis, geometry.whitener), residual_sigma(solution.rss, df))
        errors[unidentified] = np.nan
        _warn_of_rank(problem, geometry, unidentified, settings)
    fit = GlobalFit(
        basis,
        solution.theta,
        raw,
        errors,
        survey,
        solution.rss,
        problem.alpha,
        rank,
        model_df,
        solution.route,
        covariance,
    )
    return with_covariance(fit, settings.covariance, problem.rows, settings.time)
