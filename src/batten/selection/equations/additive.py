"""The power law with additive noise, as a rival to each training set's equation.

Logarithms blow up such noise where the target is small, so no scale makes this law a linear problem.
"""

import numpy as np

from batten.arrays import Array
from batten.selection.equations.batch import EquationBatch
from batten.selection.equations.equation import Equation, Factor
from batten.selection.equations.score import LOGGED, OWN
from batten.selection.equations.variables import LOG

_STEPS = 6
_COST = 7.0
_LOOSE = 0.1


def _solve(Z: Array, held: Array, weights: Array, scores: Array) -> tuple[Array, Array]:
    """Each set's weighted least squares in its `held` columns, and the diagonal of its inverse Gram matrix."""
    grams = (Z * weights[:, None]) @ Z.T * (held[:, None] & held[:, :, None])
    inverses = np.linalg.inv(grams + (~held + 1e-12 * grams[:, :1, 0] + 1e-100)[:, None] * np.eye(len(Z)))
    return np.einsum("sij,sj->si", inverses, scores @ Z.T * held), np.einsum("sii->si", inverses)


def _descend(Z: Array, held: Array, y: Array, weights: Array, theta: Array) -> tuple[Array, Array, Array]:
    """Gauss-Newton steps. Returns θ, its squares, and what dropping each column would add to them."""
    for step in range(_STEPS + 1):
        means = np.exp(np.clip(theta @ Z, -100, 10))
        change, variances = _solve(Z, held, weights * means**2, weights * means * (y - means))
        if step == _STEPS or np.abs(change).max() < 1e-7:
            break
        theta = theta + change / np.maximum(np.abs(change).max(axis=1), 1)[:, None]
    return theta, np.einsum("sn,sn->s", weights, (y - means) ** 2), theta**2 / variances


def _may_be_a_power_law(equation: Equation, positive: set[str]) -> bool:
    return bool(equation.terms) and equation.inputs <= positive


def additive_laws(batch: EquationBatch, rows: Array, equations: list[Equation]) -> dict[int, Equation]:
    """The training sets in which such a law, in its equation's inputs or in fewer, scores better."""
    pool, target, scoring = batch.pool, batch.target, batch.scoring
    logged = np.flatnonzero((pool.low > 0) & np.isfinite(batch.numbers.costs[1, LOG]))
    names = [pool.numbers[j].name for j in logged]
    sets = np.flatnonzero([_may_be_a_power_law(equation, set(names)) for equation in equations])
    if not len(sets) or np.mean(target.y > 0) < 0.6:
        return {}
    logs = np.log(pool.X[rows][:, logged]).T
    centres, y, weights = logs.mean(axis=1), target.y, batch.used[sets] * target.weights
    Z = np.vstack([np.ones(len(y)), logs - centres[:, None]])
    held = np.array([[True, *(name in equations[at].inputs for name in names)] for at in sets])
    sizes = np.maximum(y, 1e-30)
    theta = _solve(Z, held, weights * sizes**2, weights * sizes**2 * np.log(sizes))[0]
    own = sets * len(target.kinds) + OWN
    charge = batch.search.charges[batch.dictionary.catalogue.mains[0]]

    def score(squares: Array, counts: Array) -> Array:
        return scoring.score(own[:, None], squares / batch.lengths[OWN] ** 2, charge * counts, counts) + _COST

    while True:
        theta, squares, rises = _descend(Z, held, y, weights, theta * held)
        counts = held.sum(axis=1)[:, None] - 1
        scores = score(squares[:, None], counts)[:, 0]
        shorter = np.where(held, score(squares[:, None] + np.abs(rises), counts - 1), np.inf)[:, 1:]
        dropping = np.flatnonzero((shorter.min(axis=1) < scores) & (counts[:, 0] > 1))
        if not len(dropping):
            break
        held[dropping, 1 + shorter[dropping].argmin(axis=1)] = False
    theta[:, 0] += np.log(target.unit) - theta[:, 1:] @ centres
    if y.min() <= 0:  # only a tight fit can put such values down to noise
        totals = batch.dictionary.totals()[sets, OWN] * batch.lengths[OWN] ** 2
        scores[squares > _LOOSE * totals] = np.inf
    laws = {}
    for at in np.flatnonzero(scores < batch.search.scores[batch.winners[sets]]):
        terms = tuple((Factor(pool.numbers[j], LOG),) for j in logged[held[at, 1:]])
        laws[int(sets[at])] = Equation(LOGGED, terms, True, tuple(theta[at, held[at]].tolist()))
    return laws


def predict_law(law: Equation, batch: EquationBatch, rows: Array) -> Array:
    """What a law's `start` gives for these rows of the pool."""
    inputs = [batch.pool.numbers.index(term[0].column) for term in law.terms]
    return np.exp(law.start[0] + np.log(batch.pool.X[rows][:, inputs]) @ law.start[1:])
