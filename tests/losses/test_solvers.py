"""The solvers on plain arrays, against linear programmes and published answers."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev, polynomial
from scipy.optimize import linprog, minimize

from batten.fitting.passes import general_parabola, plain_parabola
from batten.losses.binomial import Binomial
from batten.losses.poisson import Poisson
from batten.losses.quantile import Quantile
from batten.losses.squared import Squared
from batten.rows import Chunk
from batten.solvers.bisquare import m_scale
from batten.solvers.exchange import solve_minimax
from batten.solvers.interior import solve_quantile
from batten.solvers.newton import newton
from batten.solvers.ordered import Floors, bounded_step, rising
from batten.solvers.resistant import solve_resistant


def problem(seed, n=60, p=4):
    """Every other problem is full of ties."""
    rng = np.random.default_rng(seed)
    Z = np.c_[np.ones(n), rng.normal(size=(n, p - 1))]
    y = Z @ rng.normal(size=p) + rng.standard_t(3, n)
    return (Z.round(), y.round(), np.ones(n)) if seed % 2 else (Z, y, rng.uniform(0.5, 3, n))


def slopes_at_least(p, least):
    return Floors(np.eye(p)[1:], np.full(p - 1, least))


@pytest.mark.parametrize("seed", range(24))
def test_quantiles_reach_the_optimum_of_the_linear_programme(seed):
    (Z, y, w), level, floors = problem(seed), (0.1, 0.5, 0.75)[seed % 3], seed % 8 > 5
    n, p = Z.shape
    bounds = [(None, None)] + [(0.2 if floors else None, None)] * (p - 1) + [(0, None)] * 2 * n
    costs = np.r_[np.zeros(p), level * w, (1 - level) * w]
    best = linprog(costs, A_eq=np.c_[Z, np.eye(n), -np.eye(n)], b_eq=y, bounds=bounds).fun
    theta = solve_quantile(Z, y, level, w, floors=slopes_at_least(p, 0.2) if floors else None)
    assert w @ Quantile(level).losses(Z @ theta, y) == pytest.approx(best, rel=1e-8 if floors else 1e-12)
    assert floors or (np.abs(y - Z @ theta) < 1e-12).sum() >= p


@pytest.mark.parametrize("seed", range(4))
def test_merging_far_rows_changes_no_quantile(seed):
    (Z, y, w), loss = problem(seed, 20_000), Quantile((0.5, 0.5, 0.03, 0.9)[seed])
    fast, plain = (solve_quantile(Z, y, loss.level, w, merge=merge) for merge in (True, False))
    assert w @ loss.losses(Z @ fast, y) == pytest.approx(w @ loss.losses(Z @ plain, y), rel=1e-13)


def test_a_penalised_quantile_cannot_be_improved():
    Z, y, w = problem(0)
    penalty = np.diag([0, 5.0, 50, 1])

    def cost(theta):
        return w @ Quantile(0.3).losses(Z @ theta, y) + theta @ penalty @ theta / 2

    theta = solve_quantile(Z, y, 0.3, w, penalty)
    assert cost(theta) <= minimize(cost, theta, method="Nelder-Mead", tol=1e-12).fun + 1e-8


@pytest.mark.parametrize("seed", range(24))
def test_minimax_reaches_the_optimum_of_the_linear_programme(seed):
    (Z, y, w), floors = problem(seed), seed % 3 == 0
    n, p = Z.shape
    A, b = Z * np.sqrt(w)[:, None], y * np.sqrt(w)
    bounds = [(None, None)] + [(0.2 if floors else None, None)] * (p - 1) + [(0, None)]
    best = linprog(np.eye(p + 1)[-1], np.c_[np.r_[A, -A], -np.ones(2 * n)], np.r_[b, -b], bounds=bounds).fun
    found = solve_minimax(Z, y, w, slopes_at_least(p, 0.2) if floors else None)
    assert found.converged and found.bound == pytest.approx(best, rel=1e-9)
    assert np.abs(b - A @ found.theta).max() == pytest.approx(best, rel=1e-9)


def test_minimax_of_a_power_leaves_a_chebyshev_polynomial():
    x = np.cos(np.linspace(0, np.pi, 801))
    assert solve_minimax(chebyshev.chebvander(x, 7), x**8).largest_residual == pytest.approx(
        2.0**-7, rel=1e-10
    )


def minimised(loss, Z, y, w=None, precision=None, start=None):
    start = np.zeros(Z.shape[1]) if start is None else start
    return newton(lambda theta: loss.parabola(Z.T, Z @ theta, y, w), start, precision, 1e-20)


@pytest.mark.parametrize("loss", [Squared(), Poisson(), Binomial()], ids=lambda loss: loss.name)
def test_reweighting_ends_where_the_penalised_loss_is_flat(loss):
    Z, y, w = problem(2)
    y, penalty = 1 / (1 + np.exp(-y)), np.diag([0, 1.0, 2, 3])
    theta = minimised(loss, Z, y, w, penalty.diagonal()).theta

    def cost(theta):
        return loss.working(Z @ theta, y, w).loss + theta @ penalty @ theta

    assert minimize(cost, theta + 0.01, tol=1e-10).x == pytest.approx(theta, abs=1e-6)


def test_sums_from_the_inputs_equal_those_from_the_columns():
    Z, y, w = problem(2, 5000)
    mix, theta, y = np.triu(np.arange(1.0, 17).reshape(4, 4)) / 9, np.full(4, 0.1), np.abs(y)[:, None]
    fast = plain_parabola(Poisson(), mix, theta, Chunk(Z[:, 1:], y, w))
    plain = general_parabola(Poisson(), lambda X: (X, 0.0), 4, theta, Chunk(Z @ mix, y, w))
    assert all(
        a == pytest.approx(b, rel=1e-12)
        for a, b in zip(vars(fast).values(), vars(plain).values(), strict=True)
    )


def test_a_wild_start_is_halved_back():
    Z, y, _ = problem(4)
    wild = minimised(Binomial(), Z, 1.0 * (y > 0), start=np.array([5.0, -6, 4, 3]))
    assert wild.converged and wild.theta == pytest.approx(
        minimised(Binomial(), Z, 1.0 * (y > 0)).theta, abs=1e-9
    )


@pytest.mark.parametrize("n", [80, 6000])
def test_the_robust_fit_survives_a_third_of_the_rows_at_far_inputs(n):
    rng = np.random.default_rng(n)
    Z = np.c_[np.ones(n), rng.normal(size=(n, 3))]
    y = Z @ [1, 2, 3, 4] + 0.1 * rng.normal(size=n)
    Z[: n // 3, 1], y[: n // 3] = 10 + Z[: n // 3, 1], -20
    assert solve_resistant(Z, y).theta == pytest.approx([1, 2, 3, 4], abs=0.06)


def test_the_scale_is_sigma_and_vanishes_with_most_misses():
    z = np.random.default_rng(0).normal(size=40_000)
    assert m_scale(np.array([z, 1e-9 * z, z * (z > 0.3)])) == pytest.approx([1, 1e-9, 0], rel=0.02, abs=0)


def test_ordered_coefficients_keep_a_polynomial_rising_between_the_rows():
    x, grid = np.linspace(-1, 1, 12), np.linspace(-1, 1, 5001)
    Z, y = polynomial.polyvander(x, 7), np.sign(x)
    floors = rising(lambda x: polynomial.polyvander(x, 7), np.linspace(-1, 1, 33), 7, 1e-6)
    theta = bounded_step(Z.T @ Z, y @ Z, np.zeros(8), floors)
    assert polynomial.polyval(grid, polynomial.polyder(theta)).min() > 0.9e-6
    slopes = polynomial.polyvander(grid[::10], 6) * np.arange(1, 8)
    rule = {"type": "ineq", "fun": lambda theta: slopes @ theta[1:]}
    best = minimize(lambda theta: np.square(Z @ theta - y).sum(), theta, constraints=rule, tol=1e-12).fun
    assert np.square(Z @ theta - y).sum() == pytest.approx(best, rel=0.02)
