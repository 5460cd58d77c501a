"""Bring a global fit up to date with one more chunk of rows."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from batten import threads
from batten.arrays import Array
from batten.basis.levels import Distinct, power_caps
from batten.basis.polynomial import Basis
from batten.basis.terms import LINEAR_ONLY, attainable_degree
from batten.errors import InputError
from batten.linalg.double import Double
from batten.linalg.eigen import symmetric_eigen
from batten.linalg.survey import Survey, extent, sparse_statistics
from batten.linear.fit import Covariance, GlobalFit, assemble, under, with_covariance
from batten.linear.problems import SPARSE_GRAM_TERMS, Settings, is_sparse, linear_basis
from batten.linear.robust import Fitting, RobustCovariance
from batten.linear.sandwich import wald_test
from batten.linear.tested import if_uneven
from batten.rows import Chunk
from batten.solvers.direct import solve_direct
from batten.solvers.history import Descent
from batten.solvers.online import Online, Steps, descend, term_moments
from batten.solvers.problem import Problem, with_gram
from batten.solvers.running import Running, solve_running
from batten.values import frozen
from batten.wording import option


@frozen
class Shape:
    """The terms that every chunk is fitted with. `degree` is None for a linear model."""

    degree: int | None
    is_indicator: Array
    settings: Settings

    def basis(self, survey: Survey) -> Basis:
        """Every term, even those that the distinct values so far cannot support."""
        if self.degree is None:
            return linear_basis(survey, False, self.settings.intercept)
        caps = np.where(self.is_indicator, LINEAR_ONLY, max(self.degree, 1))
        return Basis.on_range(survey.low, survey.high, caps, self.degree, self.settings.intercept)

    def problem(self, rows: Chunk, basis: Basis, survey: Survey) -> Problem:
        return Problem(rows, basis, survey, None, self.settings.alpha, self.degree is None)

    def running(self, rows: Chunk, survey: Survey) -> Running:
        basis = self.basis(survey)
        return Running.of(
            rows, basis, survey.centre(basis.intercept), self.is_indicator | (self.degree is None)
        )

    def require_same(self, basis: Basis, every_term: bool) -> None:
        degree = 1 if self.degree is None else self.degree
        if basis.intercept != self.settings.intercept or (every_term and basis.degree != degree):
            raise InputError(
                "The degree or fit_intercept has changed since the last chunk. Start again from a clone."
            )


def _resumed(shape: Shape, fit: GlobalFit) -> Running:
    """What chunks would have left behind, for a model that `fit` made."""
    survey, basis = fit.survey, shape.basis(fit.survey)
    if len(survey.sample) == survey.n:
        return shape.running(survey.rows, survey)
    whole = fit.basis.layout.terms == basis.layout.terms and fit.rank == basis.size
    covariance, direct = fit.covariance, "descent" not in fit.route
    if covariance is None or (covariance.kind != "classical" and fit.alpha) or not (whole and direct):
        raise InputError(
            "partial_fit can carry on from fit only where that was direct and determined every term of the degree. "
            "Give the earlier rows to partial_fit too."
        )
    root, centre = np.linalg.inv(covariance.whitener.hi), survey.centre(basis.intercept)
    root = root if covariance.factors is None or not fit.alpha else covariance.factors[0].T @ root
    level = Double.zeros(*fit.theta.shape)
    level.hi[0] = -centre
    theta, penalty = (fit.theta + level).hi, shape.problem(survey.rows, fit.basis, survey).penalty(fit.alpha)
    withheld = np.linalg.lstsq(root.T, penalty[:, None] * theta)[
        0
    ]  # the part of y that a ridge left unfitted
    rest = np.diag(np.sqrt(np.maximum(fit.rss - np.square(withheld).sum(axis=0), 0.0)))
    R = np.block([[root, root @ theta + withheld], [np.zeros((len(centre), len(root))), rest]])
    return Running(fit.basis, centre, R, (Distinct(None, 0),) * basis.width)


def add_directly(
    shape: Shape, fit: GlobalFit | None, state: object, rows: Chunk
) -> tuple[GlobalFit, Running]:
    if is_sparse(rows) and rows.width > SPARSE_GRAM_TERMS:
        raise InputError(
            f"The direct solver takes chunks of up to {SPARSE_GRAM_TERMS:,} sparse columns, not {rows.width:,}. "
            f"Use {option('solver', 'stochastic')}."
        )
    survey = rows.reduce(Survey.of)
    survey = survey if fit is None else fit.survey + survey
    running = shape.running(rows, survey)
    if fit is not None:
        earlier = state if isinstance(state, Running) else _resumed(shape, fit)
        shape.require_same(earlier.basis, True)
        running = earlier.joined(running, fit.survey)
    basis = running.basis
    if shape.degree is not None:
        caps = power_caps(running.values, shape.is_indicator, shape.degree + 1)
        basis = replace(basis, caps=caps, degree=min(shape.degree, attainable_degree(caps)))
    problem = shape.problem(survey.rows, basis, survey)
    if len(survey.sample) == survey.n:  # every row is still at hand, so every digit can be had
        problem = with_gram(problem)
        return assemble(problem, solve_direct(problem), shape.settings), running
    return assemble(*solve_running(replace(problem, whole=False), running), shape.settings), running


def _of_sample(fit: GlobalFit, own: Covariance) -> RobustCovariance | None:
    """The sample is whitened anew, so that it gives the ratio of the robust covariance to the classical one.
    Directions in which it has no row stay classical."""
    rows, variance, free = fit.survey.rows, np.square(fit.sigma), int(fit.basis.intercept)
    Q, e = fit.basis.combine(rows.X, own.whitener, own.exact).T, rows.y - fit.predict_roughly(rows.X)
    values, vectors = symmetric_eigen((Q.T * rows.full_weights) @ Q)
    seen = values > 1e-6 * values[-1]
    turn, unseen = vectors[:, seen], vectors[:, ~seen] @ vectors[:, ~seen].T
    Q, df = Q @ (turn / np.sqrt(values[seen])) @ turn.T, len(rows) - seen.sum()
    fitting = Fitting.of_arrays(rows, Q, e, variance * df, df)
    if (found := if_uneven(fitting, rows)) is None:
        return None
    scales = (variance / (rows.full_weights @ np.square(e) / len(rows)))[:, None, None]
    covariance, slopes = found.covariance * scales + variance[:, None, None] * unseen, own.whitener.hi[free:]
    wald = wald_test(fit.theta.hi[free:], slopes @ covariance @ slopes.T, df)
    return replace(found, covariance=covariance, wald=wald)


def judged_by_sample(fit: GlobalFit, earlier: GlobalFit | None, time: int | None) -> GlobalFit:
    """The fit under the covariance "auto". Once the survey's sample has been thinned, it shows only uneven scatter.

    Even scatter is then tested again each time that the rows have grown by a quarter.
    """
    own, survey = fit.covariance, fit.survey
    if own is None or len(survey.sample) == survey.n:
        return with_covariance(fit, "auto", survey.rows, time)
    was_even = earlier is not None and earlier.covariance is not None and earlier.covariance.factors is None
    is_known = was_even and earlier and int(math.log(earlier.survey.n, 1.25)) == int(math.log(survey.n, 1.25))
    can_test = not fit.alpha and len(survey.sample) >= 5 * fit.basis.size and fit.rank and fit.rss.all()
    return under(fit, "auto", _of_sample(fit, own) if can_test and not is_known else None)


def _started(
    shape: Shape, fit: GlobalFit | None, state: object, survey: Survey, sparse: bool, scale: bool
) -> Online:
    """Where the descent stands, in a basis that suits the rows of `survey`."""
    if fit is None:
        basis = (
            linear_basis(survey, sparse, shape.settings.intercept)
            if shape.degree is None
            else shape.basis(survey)
        )
        theta = np.zeros((basis.size, len(survey.y_mean)))
        theta[0] = survey.centre(basis.intercept) * scale
        return Online.at(basis if scale else basis.raw(), theta, 0)
    state = state if isinstance(state, Online) else Online.at(fit.basis, fit.theta.hi, fit.survey.n)
    shape.require_same(state.basis, state.basis.degree > 1)
    if scale != state.basis.chebyshev:
        raise InputError("The solver's scale has changed since the last chunk. Start again from a clone.")
    if scale and shape.degree is not None:
        return state.widened(
            replace(shape.basis(survey), caps=state.basis.caps, degree=state.basis.degree), fit.survey
        )
    return state


def _with_rows(state: Online, rows: Chunk, weight: float, squares: Array | None) -> Online:
    """Add the rows' moments. For sparse rows that are not shifted, the columns' `squares` give them."""
    basis = state.basis
    if squares is None or basis.centre.any():
        return replace(state, moments=state.moments + rows.reduce(partial(term_moments, basis)))
    moments = state.moments.copy()
    moments[0] += weight
    moments[2] += np.concatenate([([weight] if basis.intercept else []), squares * basis.scale**2])
    return replace(state, moments=moments)


def add_stochastically(
    shape: Shape, fit: GlobalFit | None, state: object, earlier: Descent | None, rows: Chunk, steps: Steps
) -> tuple[GlobalFit, Online, Descent | None]:
    rows, sparse = rows.weighed(), is_sparse(rows)

    def measure(parts: int) -> tuple[Survey, Array | None]:
        low, high, squares = (
            sparse_statistics(rows.X, rows.weights, parts) if sparse else (*extent(rows.X), None)
        )
        return Survey.of(rows, (low, high)), squares

    if (
        sparse
        and fit is not None
        and isinstance(state, Online)
        and fit.survey.n >= 4 * len(rows)
        and state.moments.any()
    ):
        # The earlier rows standardise these well enough, so measuring them need not hold up the steps.
        start = _started(shape, fit, state, fit.survey, True, steps.scale)
        step = partial(descend, shape.problem(rows, start.basis, fit.survey), start, steps, earlier)
        (state, descent), (own, squares) = threads.both(step, partial(measure, 1))
        survey, state = fit.survey + own, _with_rows(state, rows, own.weight, squares)
    else:
        own, squares = measure(2)
        survey = own if fit is None else fit.survey + own
        start = _with_rows(
            _started(shape, fit, state, survey, sparse, steps.scale), rows, own.weight, squares
        )
        state, descent = descend(shape.problem(rows, start.basis, survey), start, steps, earlier)
    return (
        assemble(shape.problem(rows, state.basis, survey), state.solution(survey), shape.settings),
        state,
        descent,
    )
