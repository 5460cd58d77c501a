"""Try every named curve on one input, and rank those that the data support."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from scipy.special import stdtrit

from batten.curves.catalogue import CATALOGUE, Entry
from batten.curves.diagnosis import loose
from batten.curves.marquardt import GLANCE, Effort, polish
from batten.curves.named import from_grid
from batten.curves.scatter import Scatter
from batten.curves.sharing import variants
from batten.curves.solution import Solution


@dataclass(frozen=True)
class Trial:
    """A rough fit. `error` is the weighted RMS of its left-out residuals, and `flaw` is why it does not count."""

    entry: Entry
    solution: Solution | None
    flaw: str = ""
    error: float = math.inf
    score: float = math.inf
    """n log(error²) + (log n − 2) p. Leaving out charges about 2 a parameter, so this is BIC's charge."""


def flaw_of(entry: Entry, solution: Solution | None) -> str:
    """Why a fit should not be offered, if it should not. No curve has a pole within its domain and its signs."""
    if solution is None:
        return "it has no finite value at some row"
    if solution.df < 2:
        return "there are too few rows"
    if names := loose(solution, entry, float(stdtrit(solution.df, 0.975))):
        return f"the data do not determine {' and '.join(names)}"
    if not solution.converged:
        return "it did not converge"
    x = solution.problem.inputs["x"]
    for stem, value in zip(solution.problem.form.stems, solution.values.tolist(), strict=True):
        if stem == entry.rising and value < 0:
            return f"its {stem} is negative"
        if stem == entry.place and not x.min() <= value <= x.max():
            return f"its {stem} lies outside the data"
    return ""


def judge(entry: Entry, solution: Solution | None) -> Trial:
    if (flaw := flaw_of(entry, solution)) or solution is None:
        return Trial(entry, solution, flaw)
    problem, left_out = solution.problem, solution.left_out()
    weight = problem.n if problem.root is None else float(problem.root @ problem.root)
    square = max(float(left_out @ left_out), 1e-24 * problem.energy, 1e-300) / weight
    score = problem.n * math.log(square) + max(math.log(problem.n) - 2, 0.5) * len(solution.values)
    return Trial(entry, solution, "", math.sqrt(square), score)


def _try(entry: Entry, scatter: Scatter) -> Trial:
    if objection := scatter.objection(entry):
        return Trial(entry, None, objection)
    problem = scatter.pose(entry, entry.formula)
    if scatter.distinct <= len(problem.form.names):  # a curve through every level's mean would be no finding
        return Trial(entry, None, "the input has too few distinct values")
    found = [from_grid(entry, scatter, problem, GLANCE)]
    if scatter.levels and found[0] is not None:
        found += variants(entry, scatter, found[0])
    return min((judge(entry, solution) for solution in found), key=lambda trial: trial.score)


def refit(trial: Trial, scatter: Scatter, effort: Effort = GLANCE) -> Solution | None:
    """The same curve on other rows, from the trial's values."""
    if trial.solution is None or scatter.objection(trial.entry):
        return None
    problem = trial.solution.problem
    inputs = {name: scatter.inputs[name] for name in problem.inputs}
    return polish(
        replace(problem, inputs=inputs, y=scatter.y, root=scatter.root), trial.solution.values, effort
    )


def rank(scatter: Scatter, earlier: Iterable[Trial] | None = None) -> list[Trial]:
    """A trial for each entry, or else for each earlier trial: the best first, and the flawed last."""
    if earlier is None:
        trials = [_try(entry, scatter) for entry in CATALOGUE.values()]
    else:
        trials = [judge(trial.entry, refit(trial, scatter)) for trial in earlier]
    return sorted(trials, key=lambda trial: trial.score)
