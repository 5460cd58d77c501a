"""What is wrong with a fitted curve: parameters that the data leave open, poles, and failure to converge."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from batten.arrays import Array
from batten.curves.catalogue import Entry
from batten.curves.problem import CurveProblem, lengths, settle_slopes
from batten.curves.profile import is_exact, is_open
from batten.curves.solution import CurveSolution
from batten.errors import ConvergenceError, RankWarning, listing
from batten.terms.calculus import evaluate
from batten.terms.expression import Expression, Operation, apply, walk


class Undetermined(RankWarning):
    """Very different values of some parameters fit about as well."""

    @staticmethod
    def of(names: Sequence[str], remedy: str) -> "Undetermined":
        return Undetermined(
            f"The data do not determine {listing(names)}: very different values fit about as well, so the "
            f"estimates and their standard errors mean little. {remedy}"
        )


def unidentified(solution: CurveSolution, entry: Entry | None, errors: float) -> list[str]:
    """The lost parameters, and the shape parameters whose size is under so many standard errors.

    A place is measured against the input's range, and a phase against a turn. This takes no refit.
    """
    problem, sizes = solution.problem, np.abs(solution.values)
    for i in problem.form.shape if entry else ():
        if entry and problem.form.stems[i] == entry.place:
            sizes[i] = np.ptp(problem.inputs["x"])
        elif problem.form.stems[i] == "phase":
            sizes[i] = np.inf
    wide = (errors * solution.standard_errors > sizes).tolist()
    lost = solution.lost.tolist()
    return [
        name for i, name in enumerate(problem.form.names) if lost[i] or (wide[i] and i in problem.form.shape)
    ]


def undetermined(solution: CurveSolution, entry: Entry | None = None) -> list[str]:
    """The parameters whose 95% profile interval has an open end. Only doubtful fits are profiled."""
    names, t = solution.problem.form.names, float(stdtrit(max(solution.df, 1), 0.975))
    if not (doubtful := unidentified(solution, entry, 2 * t)):
        return []
    if is_exact(solution):
        return doubtful
    if solution.problem.n > 20_000:  # so many rows leave a parameter either very tight or very loose
        doubtful = unidentified(solution, entry, t)
    errors, sizes = solution.standard_errors, np.abs(solution.values)
    suspects = [
        i for i, name in enumerate(names) if name in doubtful or (doubtful and 3 * t * errors[i] > sizes[i])
    ]
    problem, effects = solution.problem, np.zeros(len(names))
    effects[solution.columns] = lengths(solution.triangle) * sizes[solution.columns]
    away_from_zero = problem.positive | (effects > 0.1 * np.sqrt(problem.energy))
    vast = solution.lost | ((errors > 100 * sizes) & away_from_zero)
    return [names[i] for i in suspects if vast[i] or is_open(solution, i, t)]


def _best_place(solution: CurveSolution, index: int) -> str:
    """Where one more row would do most to settle a parameter."""
    problem, best = solution.problem, (0.0, "rows over a wider range")
    for name, x in () if problem.form.varying else problem.inputs.items():
        if not isinstance(name, str) or not np.ptp(x):
            continue
        low, high = x.min(), x.max()
        probes = {other: np.full(2, np.median(column)) for other, column in problem.inputs.items()}
        probes[name] = np.array([low / 5 if low >= 0 else 2 * low - high, 3 * high - 2 * low])
        *slopes, _ = problem.form.tangent(probes, problem.named(solution.values))
        rows = settle_slopes(np.array([slope + np.zeros(2) for slope in slopes])).T @ solution.factor
        with np.errstate(all="ignore"):
            gains = np.nan_to_num((rows @ solution.factor[index]) ** 2 / (1 + np.sum(rows**2, axis=1)))
        best = max(
            best,
            *zip(gains, (f"rows at {way} values of {name!r}" for way in ("smaller", "larger")), strict=True),
        )
    return best[1]


def doubts(solution: CurveSolution, entry: Entry | None = None) -> list[RankWarning]:
    """Warnings about parameters that the data do not determine, or that stopped at a bound."""
    problem, open_, found = solution.problem, [], []
    names, values = problem.form.names, solution.values
    if open_names := undetermined(solution, entry):
        if entry:
            remedy = f"Add {entry.remedy}. A value known from elsewhere can be fixed."
        elif solution.lost.any():
            remedy = "Fix one, or write the curve with fewer parameters, unless a wider range of rows can part them."
        else:
            remedy = f"Add {_best_place(solution, names.index(open_names[0]))}, or fix a value known from elsewhere."
        open_.append(Undetermined.of(open_names, remedy))
    if solution.df < 1:
        found.append("The curve has as many parameters as rows, so nothing is left to check it by. Add rows.")
    for i in np.flatnonzero(problem.free & ((values <= problem.lower) | (values >= problem.upper))):
        found.append(
            f"{names[i]!r} stopped at its bound, {values[i]:g}: the data favour a value beyond it. "
            "Standard errors ignore the bound. Widen it, or fix the parameter there."
        )
    return [*open_, *map(RankWarning, found)]


def no_convergence(problem: CurveProblem, best: CurveSolution | None, remedy: str = "") -> ConvergenceError:
    if best is None:
        return ConvergenceError(
            f"No values of {listing(problem.form.names)} were found at which the curve is finite at every row. "
            "Look for a logarithm, a root or a division that some row breaks, or give a start."
        )
    running = unidentified(best, None, 1.0)
    cause = f", and the data do not seem to determine {listing(running)}" if running else ""
    return ConvergenceError(
        f"The curve's fit did not converge{cause}. {f'Add {remedy}. ' if remedy else ''}Bounds, a fixed value or "
        "a simpler curve may help. If an input lies far from 0, as years do, subtract a value near it."
    )


def _divisors(expression: Expression) -> list[Expression]:
    """Parts at whose zeros the curve may be infinite."""
    found = []
    for node in walk(expression):
        match node:
            case Operation("/", [_, divisor]) | Operation("^", [divisor, _]):
                found.append(divisor)
            case Operation("tan", [angle]):
                found.append(apply("cos", angle))
    return found


def find_pole(solution: CurveSolution) -> Mapping[str, float] | None:
    """A point among the rows at which the curve is infinite."""
    problem, parameters = solution.problem, solution.parameters
    if problem.form.varying:  # the line between two rows would pass from one level to another
        return None
    rows = {name: x for name, x in problem.sample(2000).inputs.items() if isinstance(name, str)}
    if len(rows) == 1:
        rows = {name: np.union1d(x, np.linspace(x.min(), x.max(), 500)) for name, x in rows.items()}

    def between(a: Array, b: Array, share: Array) -> dict[str, Array]:
        return {name: x[a] + share * (x[b] - x[a]) for name, x in rows.items()}

    for divisor in _divisors(problem.form.expression) if rows else ():
        signs = np.sign(evaluate(divisor, rows, parameters))
        a = np.flatnonzero(signs[1:] * signs[:-1] < 0)[:50]
        share = np.zeros(len(a))
        for step in 0.5 ** np.arange(1, 45 if len(a) else 0):
            share += step * (
                np.sign(evaluate(divisor, between(a, a + 1, share + step), parameters)) == signs[a]
            )
        near, far = (
            np.abs(evaluate(problem.form.expression, between(a, a + 1, share - gap), parameters))
            for gap in (1e-12, 1e-6)
        )
        for i in np.flatnonzero(near > 100 * np.maximum(far, np.abs(problem.y).max())):
            return {name: float(x[i]) for name, x in between(a, a + 1, share).items()}
    return None
