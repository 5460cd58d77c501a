"""The solvers that users name or configure. They hold settings only, and `choose_solver` picks one."""

from dataclasses import dataclass, is_dataclass
from typing import Any, ClassVar

from batten.classify.fit import Separator, fit_least_squares, output_count
from batten.data.checks import check_flag, check_seed, is_auto
from batten.data.training import in_memory
from batten.errors import InputError, listing, require_count, require_number
from batten.linalg.double import Double
from batten.linear.problems import is_sparse
from batten.solvers.batch import solve_batch
from batten.solvers.conjugate import solve_conjugate
from batten.solvers.direct import solve_direct
from batten.solvers.history import Descent
from batten.solvers.online import Steps
from batten.solvers.perceptron import solve_perceptron
from batten.solvers.problem import Problem, Solution
from batten.solvers.stochastic import solve_stochastic


class Solver:
    """`streams` says that it needs only `Rows.reduce`, and `penalties` are the ridges that a classifier tries."""

    name: ClassVar[str]
    streams: ClassVar[bool] = False
    takes_chunks: ClassVar[bool] = False
    penalties: ClassVar[tuple[float, ...]] = (0.0,)


class Direct(Solver):
    name, streams, takes_chunks = "direct", True, True

    def solve(self, problem: Problem) -> Solution:
        return (solve_conjugate if problem.gram is None and is_sparse(problem.rows) else solve_direct)(
            problem
        )


class Newton(Solver):
    name, streams, penalties = "logistic", True, (1.0, 1e-2, 1e-4, 1e-6)


class Signs(Solver):
    name, penalties = "least_squares", (1.0, 1e-2, 0.0)
    train = staticmethod(fit_least_squares)


class _GradientDescent(Solver):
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


@dataclass(eq=False, repr=False)
class BatchGD(_GradientDescent):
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

    name, streams = "batch", True

    learning_rate: float | str = "auto"
    max_iter: int = 50_000
    tol: float | None = 1e-10
    scale: bool = True

    def solve(self, problem: Problem) -> Solution:
        return solve_batch(problem, *self._schedule(), check_flag("scale", self.scale))


@dataclass(eq=False, repr=False)
class SGD(_GradientDescent):
    """The step of `BatchGD`, from one random row or `batch_size` of them at a time.

    `max_iter` counts epochs. A fixed `learning_rate` is the plain update, which ends near the answer;
    "auto" reduces the steps' variance and averages them, and so reaches it.
    """

    name, takes_chunks = "stochastic", True

    learning_rate: float | str = "auto"
    max_iter: int = 5000
    tol: float | None = 1e-10
    batch_size: int = 1
    scale: bool = True
    random_state: Any = 0

    def steps(self) -> Steps:
        return Steps(self._schedule()[0], *self._stepping())

    def _stepping(self) -> tuple[int, bool, int]:
        return (
            require_count("batch_size", self.batch_size, 1),
            check_flag("scale", self.scale),
            check_seed(self.random_state),
        )

    def solve(self, problem: Problem) -> Solution:
        return solve_stochastic(problem, *self._schedule(), *self._stepping())


@dataclass(eq=False, repr=False)
class _Perceptron(Solver):
    max_updates: int = 100_000
    shuffle: bool = True
    scale: bool = True
    random_state: Any = 0

    def train(self, problem: Problem, classes: int) -> tuple[Separator, Descent]:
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

    name = "pla"


@dataclass(eq=False, repr=False)
class Pocket(_Perceptron):
    """`PLA` for `max_updates` updates, keeping the weights that made the fewest training errors."""

    name = "pocket"

    max_updates: int = 5000


REGRESSION: dict[str, type[Solver]] = {kind.name: kind for kind in (Direct, BatchGD, SGD)}
CLASSIFICATION: dict[str, type[Solver]] = {kind.name: kind for kind in (Newton, PLA, Pocket, Signs)}


def choose_solver(solver: Any, choices: dict[str, type[Solver]]) -> Any:
    """Return the solver that a setting names or holds."""
    if isinstance(solver, tuple(choices.values())):
        return solver
    if not isinstance(solver, str) or solver not in choices:
        objects = " or ".join(f"{kind.__name__}(...)" for kind in choices.values() if is_dataclass(kind))
        raise InputError(f"solver must be one of {listing(choices)}, or {objects}, not {solver!r}.")
    return choices[solver]()
