"""The solvers that users name or configure."""

from typing import Any

from batten.errors import require_choice
from batten.linear.problems import is_sparse
from batten.solvers.conjugate import solve_conjugate
from batten.solvers.direct import solve_direct
from batten.solvers.problem import Problem, Solution


def solve_regression(solver: Any, problem: Problem) -> Solution:
    require_choice("solver", solver, ["direct"])
    return (
        solve_conjugate(problem)
        if problem.gram is None and is_sparse(problem.rows)
        else solve_direct(problem)
    )
