"""Find the best equation for each of many training sets, and predict every row by each."""

import numpy as np

from batten.arrays import Array, positive, spans
from batten.selection.equations.catalogue import NONE, catalogue_of
from batten.selection.equations.dictionary import INTERCEPT, TARGETS, Dictionary
from batten.selection.equations.equation import Equation, Factor
from batten.selection.equations.pool import Pool
from batten.selection.equations.score import EXACT, LOGGED, OWN, ROOTED, Scoring, Target
from batten.selection.equations.stepwise import Stepwise
from batten.selection.equations.variables import FORMS, LOG, Numbers

_OWN_SHARE = 0.6
_BELOW_ZERO = 0.05
_EDGE_ROWS = 3
_WILD_COST, _WILD_ROW_COST = 4.0, 0.04
_BLOCK_ROWS = 4096


class EquationBatch:
    """`rows` are those of the pool that the search sees, and `used` flags each training set's among them.

    `share` says how much evidence a row holds: 1 where rows are independent.
    """

    def __init__(self, pool: Pool, rows: Array, target: Target, used: Array, share: float) -> None:
        self.pool, self.target, self.used = pool, target, used
        X, codes = pool.X[rows], pool.codes[rows]
        dated = np.array([column.kind == "time" for column in pool.numbers], bool)
        self.numbers = Numbers.of(X, pool.low, pool.high, dated)
        # The commonest level is the baseline, so that no training set lacks it.
        counts = [
            np.bincount(own, minlength=len(c.levels)) for c, own in zip(pool.categories, codes.T, strict=True)
        ]
        self.levels = [np.delete(np.arange(len(own)), own.argmax()) for own in counts]
        catalogue = catalogue_of(len(pool.numbers), tuple(map(len, self.levels)), pool.offered)
        values = self._values(X, codes)
        self.dictionary = Dictionary(catalogue, values, target.centred, target.weights, used)
        self.lengths = self.dictionary.lengths[TARGETS : TARGETS + len(target.kinds)]
        self.scoring = Scoring.of(target, self.lengths, self.dictionary.totals(), used, share)
        self.search = Stepwise(self.dictionary, self.numbers, self.scoring)
        self.search.run()
        self._solve()
        self.winners = self._choose(values, self._values(*self._edges(X, codes)))

    def _values(self, X: Array, codes: Array) -> Array:
        """Forms by variables by rows."""
        flags = [own == levels[:, None] for own, levels in zip(codes.T, self.levels, strict=True)]
        others = np.vstack([*flags, np.ones(len(X))])
        return np.concatenate(
            [self.numbers.values(X), np.broadcast_to(others, (2 * FORMS, *others.shape))], axis=1
        )

    def _edges(self, X: Array, codes: Array) -> tuple[Array, Array]:
        """The rows at each end of each input, moved a little past that end."""
        order, count = np.argsort(X, axis=0), min(_EDGE_ROWS, len(X))
        at = np.vstack([order[:count], order[-count:]])
        moved, inputs = X[at], np.arange(X.shape[1])
        moved[:, inputs, inputs] = np.repeat(self.numbers.beyond, count, axis=0)
        return moved.reshape(at.size, X.shape[1]), codes[at.ravel()]

    def _solve(self) -> None:
        """Each problem's coefficients, as a row over the columns that any problem holds."""
        search, problems = self.search, np.arange(len(self.scoring.sets))
        _, _, places, factors = search.measure(problems, search.columns(problems), search.forms)
        theta = np.linalg.solve(factors[:, :-1, :-1].transpose(0, 2, 1), factors[:, -1, :-1, None])[..., 0]
        theta *= self.lengths[self.scoring.scales, None]
        self.squares = factors[:, -1, -1] ** 2
        whole = np.zeros((len(problems), self.dictionary.count))
        whole[problems[:, None], places] = theta[:, 1:]
        self.places = np.flatnonzero(whole[:, 1:].any(axis=0)) + 1
        self.theta = whole[:, self.places]
        self.intercepts = (
            theta[:, 0] / self.dictionary.lengths[INTERCEPT] + self.target.means[self.scoring.scales]
        )

    def _eta(self, values: Array, problems: Array | slice) -> Array:
        return (
            self.theta[problems] @ self.dictionary.evaluate(values, self.places)
            + self.intercepts[problems, None]
        )

    def _back(self, eta: Array, problems: Array | slice) -> Array:
        """Predictions in the units of `target.y`, corrected to the mean."""
        kinds, corrections = self.scoring.kinds[problems], self.corrections[problems, None]
        logged, rooted, result = kinds == LOGGED, kinds == ROOTED, eta.copy()
        result[logged] = np.exp(np.minimum(eta[logged], 100)) * corrections[logged]
        result[rooted] = np.maximum(eta[rooted], 0) ** 2 + corrections[rooted]
        return result

    def _choose(self, values: Array, edges: Array) -> Array:
        """Each set's best scale: by its score, its error in the target's units, and its ways at the edges."""
        scoring, target, everyone = self.scoring, self.target, slice(None)
        weights = (self.used * target.weights)[scoring.sets]
        weights /= weights.sum(axis=1)[:, None]
        eta = self._eta(values, everyone)
        residuals = (target.centred + target.means[:, None])[scoring.scales] - eta
        spread = np.where(scoring.logged[:, None], np.exp(np.minimum(residuals, 100)), residuals**2)
        self.corrections = np.einsum("pn,pn->p", weights, spread)
        fitted = self._back(eta, everyone)
        # How much worse the fit is in the target's own units than its likelihood says.
        squares, own = (np.einsum("pn,pn->p", weights, gaps**2) for gaps in (fitted - target.y, residuals))
        gap = np.log(positive(squares)) - np.log(positive(own)) - scoring.jacobians
        problems = np.arange(len(gap))
        blended, plain = (scoring.misfit(problems, self.squares, share * gap) for share in (_OWN_SHARE, 0))
        reached = np.hstack([self._back(self._eta(edges, everyone), everyone), fitted])
        low, high = target.y.min(), target.y.max()
        floor = -_BELOW_ZERO * (high - low) if low >= 0 else 2 * low - high
        wild = (reached.min(axis=1) < floor) | (reached.max(axis=1) > 2 * high - low)
        scores = self.search.scores + blended - plain
        scores += wild * (self.squares > EXACT) * (_WILD_COST + _WILD_ROW_COST * scoring.rows)
        scores[(scoring.kinds != OWN) & ~self.search.held[:, 1:].any(axis=1)] = np.inf
        table = np.round(scores, 6).reshape(len(self.used), -1)
        return np.arange(len(table)) * table.shape[1] + table.argmin(axis=1)

    def predict(self, tests: list[Array]) -> list[Array]:
        """What each training set's equation gives for its own list of the pool's rows."""
        rows, sizes = np.concatenate(tests), list(map(len, tests))
        owners, eta = np.repeat(self.winners, sizes), np.empty(len(rows))
        for part in spans(len(rows), _BLOCK_ROWS):
            values = self._values(self.pool.X[rows[part]], self.pool.codes[rows[part]])
            columns = self.dictionary.evaluate(values, self.places)
            eta[part] = np.einsum("nc,cn->n", self.theta[owners[part]], columns)
        predicted = self._back((eta + self.intercepts[owners])[:, None], owners)[:, 0] * self.target.unit
        return np.split(predicted, np.cumsum(sizes)[:-1])

    def charges(self, at: int) -> float:
        """All that a training set's equation costs, apart from its misfit."""
        problem = self.winners[at : at + 1]
        return float((self.search.scores[problem] - self.scoring.misfit(problem, self.squares[problem]))[0])

    def equation(self, at: int) -> Equation:
        problem, catalogue = self.winners[at], self.dictionary.catalogue
        forms = (self.search.forms[problem] % FORMS).tolist()
        count, starts = len(self.pool.numbers), (self.numbers.starts * self.numbers.units).tolist()

        def factor(j: int, power: int) -> Factor:
            if j >= count:
                return Factor(self.pool.categories[j - count])
            return Factor(self.pool.numbers[j], forms[j], power, starts[j] * (forms[j] == LOG))

        held = [catalogue.terms[term] for term in np.flatnonzero(self.search.held[problem]) if term != NONE]
        held.sort(key=lambda term: (len(term), *zip(*term, strict=True)))
        terms = tuple(tuple(factor(*pair) for pair in term) for term in held)
        return Equation(int(self.scoring.kinds[problem]), terms)
