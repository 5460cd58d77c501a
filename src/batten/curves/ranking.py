"""Try every named curve on one input, and rank those that the data support."""

import math
from collections.abc import Container, Iterable
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from batten.curves.catalogue import CATALOGUE, Entry
from batten.curves.diagnosis import unidentified
from batten.curves.marquardt import GLANCE, Effort, polish
from batten.curves.named import from_grid
from batten.curves.problem import CurveProblem
from batten.curves.scatter import Points
from batten.curves.sharing import PICK, rescaled, variants
from batten.curves.solution import CurveSolution
from batten.values import frozen

FIRST_STEPS, NEXT_STEPS = Effort(1.5, 0.2, 2), replace(GLANCE, steps=4)
_STALLED = 0.25
"""A turn that gains fewer noise variances shows a fit at a corner, or one whose parameters are running away."""
_FAR_FROM_DONE = 0.95
"""A step that promises this share of the RSS tells little of where the fit will end."""
SHAPED = 6
"""How many curves are tried with a shape for each level."""


@frozen
class CurveFit:
    """A rough fit. `error` is the weighted RMS of its left-out residuals, and `flaw` is why it does not count."""

    entry: Entry
    solution: CurveSolution | None
    flaw: str = ""
    error: float = math.inf
    score: float = math.inf
    """n log(error²) + (log n − 2) p. Leaving out charges about 2 a parameter, so this is BIC's charge.

    A curve that hunts pays for the places that it could have picked."""


def flaw_of(entry: Entry, solution: CurveSolution | None) -> str:
    """Why a fit should not be offered, if it should not. No curve has a pole within its domain and its signs."""
    if solution is None:
        return "it has no finite value at some row"
    if solution.df < 2:
        return "there are too few rows"
    if names := unidentified(solution, entry, float(stdtrit(solution.df, 0.975))):
        return f"the data do not determine {' and '.join(names)}"
    if not solution.converged and solution.promise > 0.05 * solution.rss:
        return "it did not converge"
    x = solution.problem.inputs["x"]
    for stem, value in zip(solution.problem.form.stems, solution.values.tolist(), strict=True):
        if stem == entry.rising and value < 0:
            return f"its {stem} is negative"
        if stem == entry.place and not x.min() <= value <= x.max():
            return f"its {stem} lies outside the data"
    return ""


def _score(n: int, square: float, size: int, hunts: float = 0.0) -> float:
    return n * math.log(square) + max(math.log(n) - 2, 0.5) * size + 1.5 * math.log(n) * hunts


def _mean_square(problem: CurveProblem, squares: float) -> float:
    weight = problem.n if problem.root is None else float(problem.root @ problem.root)
    return max(squares, 1e-24 * problem.energy, 1e-300) / weight


def judge(entry: Entry, solution: CurveSolution | None) -> CurveFit:
    if (flaw := flaw_of(entry, solution)) or solution is None:
        return CurveFit(entry, solution, flaw)
    problem, left_out = solution.problem, solution.left_out()
    square = _mean_square(problem, float(left_out @ left_out))
    score = _score(problem.n, square, len(solution.values), entry.hunts)
    return CurveFit(entry, solution, "", math.sqrt(square), score + PICK * len(problem.form.varying))


def _hope(trial: CurveFit) -> float:
    """The score that a fit would reach if its next step did all that it promises."""
    if (solution := trial.solution) is None:
        return math.inf
    problem, size = solution.problem, len(solution.values)
    square = _mean_square(problem, solution.rss - solution.promise)
    return _score(problem.n, square, size, trial.entry.hunts) + 2 * size


def _flat_score(scatter: Points) -> float:
    """The score of a constant, or of one for each level."""
    weights = np.ones(len(scatter.y)) if scatter.root is None else np.square(scatter.root)
    scores = []
    for groups in ([slice(None)], scatter.members)[: 1 + bool(scatter.levels)]:
        squares = 0.0
        for w, y in ((weights[rows], scatter.y[rows]) for rows in groups):
            if len(y) > 1:
                squares += w @ np.square((y - w @ y / w.sum()) / np.maximum(1 - w / w.sum(), 1e-12))
        scores.append(_score(len(weights), max(squares / weights.sum(), 1e-300), len(groups)))
    return min(scores)


def line_score(scatter: Points) -> float:
    """The score of one straight line through every row."""
    weights = np.ones(len(scatter.y)) if scatter.root is None else np.square(scatter.root)
    shares = weights / weights.sum()
    x, y = (scatter.x - shares @ scatter.x) / (scatter.high - scatter.low), scatter.y - shares @ scatter.y
    x /= math.sqrt(shares @ (x * x))
    left_out = (y - x * (shares @ (x * y))) / np.maximum(1 - shares * (1 + x * x), 1e-12)
    return _score(len(y), max(float(shares @ np.square(left_out)), 1e-300), 2)


def _glance(entry: Entry, scatter: Points) -> CurveFit:
    if objection := scatter.objection(entry):
        return CurveFit(entry, None, objection)
    if scatter.high > entry.widest * scatter.low > 0:
        return CurveFit(entry, None, "the input does not look like kelvins")
    problem = scatter.pose(entry, entry.formula)
    if scatter.distinct <= len(problem.form.names):  # a curve through every level's mean would be no finding
        return CurveFit(entry, None, "the input has too few distinct values")
    return judge(entry, from_grid(entry, scatter, problem, FIRST_STEPS))


def shows_wave(scatter: Points) -> bool:
    """Whether a sinusoid plainly beats a line. It may do so on rows too sparse for any smoother to follow it."""
    return scatter.distinct > 10 and _glance(CATALOGUE["sinusoid"], scatter).score < line_score(scatter) - 10


def _best(trials: Iterable[CurveFit]) -> CurveFit:
    return min(trials, key=lambda trial: trial.score)


def _pursued(trials: list[CurveFit]) -> list[CurveFit]:
    """Carry on with the fits that could still come near the best."""
    trials, best = sorted(trials, key=_hope), min((trial.score for trial in trials), default=math.inf)
    for i, trial in enumerate(trials):
        for turn in range(8):
            found = trial.solution
            if found is None or (_hope(trial) > best + 4 and found.promise < _FAR_FROM_DONE * found.rss):
                break
            if found.converged and (turn or found.promise < 0.1 * found.variance):
                break
            trials[i] = trial = judge(trial.entry, polish(found.problem, found.values, NEXT_STEPS))
            best = min(best, trial.score)
            if trial.solution and found.rss - trial.solution.rss < _STALLED * found.variance:
                break
    return trials


def _by_level(pooled: list[CurveFit], scatter: Points) -> list[CurveFit]:
    """Let every curve's linear parameters differ by level, and the shapes too of the most promising curves."""
    scaled = [judge(t.entry, t.solution and rescaled(scatter, t.solution)) for t in pooled]
    trials = [_best(pair) for pair in zip(pooled, scaled, strict=True)]
    order = sorted(range(len(trials)), key=lambda i: (trials[i].score, _hope(scaled[i])))
    for place, i in enumerate(
        order
    ):  # levels whose peaks or phases differ may leave no sign in one curve for all
        entry, solution = pooled[i].entry, pooled[i].solution
        if solution is not None and (place < SHAPED or entry.hunts):
            trials[i] = _best(
                [trials[i], *(judge(entry, found) for found in variants(entry, scatter, solution))]
            )
    return trials


def refit(trial: CurveFit, scatter: Points, effort: Effort = GLANCE) -> CurveSolution | None:
    """The same curve on other rows, from the trial's values."""
    if trial.solution is None or scatter.objection(trial.entry):
        return None
    problem = trial.solution.problem
    inputs = {name: scatter.inputs[name] for name in problem.inputs}
    return polish(
        replace(problem, inputs=inputs, y=scatter.y, root=scatter.root), trial.solution.values, effort
    )


def rank(
    scatter: Points, earlier: Iterable[CurveFit] | None = None, without: Container[str] = ()
) -> list[CurveFit]:
    """A trial for each entry but those in `without`, or else for each earlier trial: the best first, and the
    flawed last."""
    if earlier is not None:
        trials = [judge(trial.entry, refit(trial, scatter)) for trial in earlier]
    else:
        trials = _pursued(
            [_glance(entry, scatter) for name, entry in CATALOGUE.items() if name not in without]
        )
        trials = _by_level(trials, scatter) if scatter.levels else trials
    flat = _flat_score(scatter)
    for i, trial in enumerate(trials):
        if not trial.flaw and trial.score >= flat:
            trials[i] = CurveFit(trial.entry, trial.solution, "it fits no better than a constant")
    return sorted(trials, key=lambda trial: trial.score)
