"""The solvers that users name or configure. They hold settings only."""

from typing import Any

from sklearn.base import BaseEstimator

from batten.classify.fit import Separator, output_count
from batten.errors import InputError, listing, require_count, require_number
from batten.estimators.validation import check_flag, check_seed, in_memory, is_auto
from batten.linalg.double import Double
from batten.linear.problems import is_sparse
from batten.solvers.batch import solve_batch
from batten.solvers.conjugate import solve_conjugate
from batten.solvers.direct import solve_direct
from batten.solvers.history import Descent
from batten.solvers.perceptron import solve_perceptron
from batten.solvers.problem import Problem, Solution
from batten.solvers.stochastic import solve_stochastic


class _Descent(BaseEstimator):
    learning_rate: float | str
    max_iter: int
    tol: float | None

    def _schedule(self) -> tuple[float | None, int, float | None]:
        rate = (
            None
            if is_auto(self.learning_rate)
            else require_number("learning_rate", self.learning_rate, zero=False, also=' or "auto"')
        )
        tol = None if self.tol is None else require_number("tol", self.tol, zero=True, also=" or None")
        return rate, require_count("max_iter", self.max_iter, 1), tol


class BatchGD(_Descent):
    """θ ← θ − learning_rate·Σ w (θᵀz − y) z, from θ = 0.

    Parameters
    ----------
    learning_rate : float or "auto"
        "auto" takes the inverse of the steepest curvature, and adds momentum.
    max_iter : int
    tol : float or None
        Stop once the fitted values are this close to the best ones, relative to y. None runs every step.
    scale : bool
        True descends on standardised terms, where a fixed rate multiplies the mean gradient.
        False runs the update above on the raw monomials.
    """

    def __init__(
        self,
        learning_rate: float | str = "auto",
        max_iter: int = 50_000,
        tol: float | None = 1e-10,
        scale: bool = True,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.scale = scale

    def _solve(self, problem: Problem) -> Solution:
        return solve_batch(problem, *self._schedule(), check_flag("scale", self.scale))


class SGD(_Descent):
    """The step of `BatchGD`, from one random row or `batch_size` of them at a time.

    `max_iter` counts epochs. A fixed `learning_rate` is the plain update, which ends near the answer;
    "auto" reduces the steps' variance and averages them, and so reaches it.
    """

    def __init__(
        self,
        learning_rate: float | str = "auto",
        max_iter: int = 5000,
        tol: float | None = 1e-10,
        batch_size: int = 1,
        scale: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.scale = scale
        self.random_state = random_state

    def _stepping(self) -> tuple[int, bool, int]:
        return (
            require_count("batch_size", self.batch_size, 1),
            check_flag("scale", self.scale),
            check_seed(self.random_state),
        )

    def _solve(self, problem: Problem) -> Solution:
        return solve_stochastic(problem, *self._schedule(), *self._stepping())


class _Perceptron(BaseEstimator):
    max_updates: int
    shuffle: bool
    scale: bool
    random_state: Any

    def _train(self, problem: Problem, classes: int) -> tuple[Separator, Descent]:
        basis, theta, descent = solve_perceptron(
            in_memory(problem.rows, type(self).__name__),
            problem.basis,
            output_count(classes),
            require_count("max_updates", self.max_updates, 1),
            check_flag("shuffle", self.shuffle),
            check_flag("scale", self.scale),
            check_seed(self.random_state),
            keep_best=isinstance(self, Pocket),
        )
        return Separator(basis, Double.of(theta)), descent


class PLA(_Perceptron):
    """w ← w + y·z on each mistake, from w = 0, until a clean pass. It warns if `max_updates` come first.

    `shuffle=False` visits the rows in their own order, and `scale=False` uses the raw monomials.
    """

    def __init__(
        self, max_updates: int = 100_000, shuffle: bool = True, scale: bool = True, random_state: Any = 0
    ) -> None:
        self.max_updates = max_updates
        self.shuffle = shuffle
        self.scale = scale
        self.random_state = random_state


class Pocket(_Perceptron):
    """`PLA` for `max_updates` updates, keeping the weights that made the fewest training errors."""

    def __init__(
        self, max_updates: int = 5000, shuffle: bool = True, scale: bool = True, random_state: Any = 0
    ) -> None:
        self.max_updates = max_updates
        self.shuffle = shuffle
        self.scale = scale
        self.random_state = random_state


def resolve(solver: Any, choices: dict[str, Any]) -> Any:
    """Return a solver object, or the name of a solver that has no settings."""
    kinds = tuple(kind for kind in choices.values() if kind is not None)
    if isinstance(solver, kinds):
        return solver
    if not isinstance(solver, str) or solver not in choices:
        objects = " or ".join(f"{kind.__name__}(...)" for kind in kinds)
        raise InputError(f"solver must be one of {listing(choices)}, or {objects}, not {solver!r}.")
    return choices[solver]() if choices[solver] else solver


REGRESSION = {"direct": None, "batch": BatchGD, "stochastic": SGD}
CLASSIFICATION = {"logistic": None, "pla": PLA, "pocket": Pocket, "least_squares": None}


def solve_regression(solver: Any, problem: Problem) -> Solution:
    solver = resolve(solver, REGRESSION)
    if solver != "direct":
        return solver._solve(problem)
    return (
        solve_conjugate(problem)
        if problem.gram is None and is_sparse(problem.rows)
        else solve_direct(problem)
    )
