"""Every training set's Gram matrix of the columns that the search has asked for so far."""

import numpy as np

from batten.arrays import Array, positive
from batten.selection.equations.catalogue import NONE, Catalogue
from batten.selection.equations.variables import FORMS, LOG

INTERCEPT, TARGETS = 1, 2
"""The places of the constant and of the first target. Place 0 holds zeros."""

RIDGE = 1e-12
_KINDS = 2 * FORMS


def _overlaps(values: Array) -> Array:
    """The k that makes t³ − k·t orthogonal to t, and t⁴ − k·t² to t²: by power, form and variable.

    Such a column shows its own gain before the lower powers have entered. Anchored forms stay plain powers.
    """
    squares = np.square(values[: LOG + 1])
    fourths = np.square(squares)
    m2, m4, m6 = (part.mean(axis=2) for part in (squares, fourths, squares * fourths))
    overlaps = np.zeros((5, *values.shape[:2]))
    overlaps[3, : LOG + 1] = m4 / positive(m2)
    overlaps[4, : LOG + 1] = np.minimum((m6 - m2 * m4) / positive(m4 - m2**2), 1)
    return overlaps


class Dictionary:
    """Columns are weighted, and scaled to unit length over all rows. `used` flags each training set's rows."""

    def __init__(
        self, catalogue: Catalogue, values: Array, targets: Array, weights: Array, used: Array
    ) -> None:
        self.catalogue, self.values, self.count = catalogue, values, 0
        self._overlaps, n, sets = _overlaps(values), used.shape[1], len(used)
        # Each set's Gram matrix is the whole less that of the rows left out. Row n, of zeros, pads their lists.
        left = np.argsort(used, axis=1, kind="stable")[:, : n - used.sum(axis=1).min()]
        self._left = np.where(np.take_along_axis(used, left, axis=1), n, left)
        self._roots = np.sqrt(weights)
        self._places = np.full(len(catalogue.term_of) * _KINDS**2, -1)
        self._places[NONE] = 0
        self._rows, self._apart = np.empty((0, n + 1)), np.empty((0, *left.shape))
        self.grams, self.lengths = np.empty((sets, 0, 0)), np.empty(0)
        self._targets, self._keys = len(targets), np.zeros(TARGETS + len(targets), int)
        self._append(np.vstack([np.zeros(n), np.ones(n), targets]))

    def _columns(self, values: Array, keys: Array) -> Array:
        """Columns by rows, from `values`, which are forms by variables by rows."""
        column, forms = keys // _KINDS**2, (keys // _KINDS % _KINDS, keys % _KINDS)
        variables, powers = self.catalogue.variables[column], self.catalogue.powers[column]
        result = values[forms[0], variables[:, 0]] * values[forms[1], variables[:, 1]]
        for side in range(2):
            at = np.flatnonzero((powers[:, side] == 2) | (powers[:, side] == 4))
            result[at] *= values[forms[side][at], variables[at, side]]
        at = np.flatnonzero(powers[:, 0] > 2)
        own = forms[0][at], variables[at, 0]
        result[at] *= np.square(values[own]) - self._overlaps[powers[at, 0], *own][:, None]
        return result

    def _reserve(self, size: int) -> None:
        old, rows, apart, grams = self.count, self._rows, self._apart, self.grams
        self._rows, self._apart = np.empty((size, rows.shape[1])), np.empty((size, *apart.shape[1:]))
        self.grams = np.empty((len(grams), size, size))
        self._rows[:old], self._apart[:old] = rows[:old], apart[:old]
        self.grams[:, :old, :old] = grams[:, :old, :old]

    def _append(self, columns: Array) -> None:
        old, new = self.count, self.count + len(columns)
        if new > len(self._rows):
            self._reserve(2 * new + 24)
        columns *= self._roots
        lengths = positive(np.sqrt(np.einsum("ij,ij->i", columns, columns)))
        rows, apart = self._rows[:new], self._apart[:new].transpose(1, 0, 2)
        np.divide(columns, lengths[:, None], out=rows[old:, :-1])
        rows[old:, -1] = 0.0
        self._apart[old:new] = rows[old:, self._left]
        parts = apart[:, old:] @ apart.transpose(0, 2, 1)
        block = np.subtract(rows[old:] @ rows.T, parts, out=parts)
        self.grams[:, old:new, :new], self.grams[:, :old, old:new] = (
            block,
            block[..., :old].transpose(0, 2, 1),
        )
        self.count, self.lengths = new, np.concatenate([self.lengths, lengths])

    def places(self, columns: Array, forms: Array) -> Array:
        """Where these columns are, given the forms of each one's two variables. Missing ones are measured."""
        keys = (columns * _KINDS + forms[..., 0]) * _KINDS + forms[..., 1]
        places = self._places[keys]
        if places.min(initial=0) >= 0:
            return places
        missing = np.flatnonzero(np.bincount(keys[places < 0]))
        self._places[missing] = self.count + np.arange(len(missing))
        self._keys = np.concatenate([self._keys, missing])
        self._append(self._columns(self.values, missing))
        return self._places[keys]

    def totals(self) -> Array:
        """What a constant leaves of each target's squares, sets by targets."""
        targets = np.arange(TARGETS, TARGETS + self._targets)
        ones, sums = self.grams[:, INTERCEPT, INTERCEPT, None], self.grams[:, INTERCEPT, targets]
        return self.grams[:, targets, targets] - sums**2 / positive(ones)

    def entries(self, sets: Array, rows: Array, columns: Array) -> Array:
        """`grams[sets, rows, columns]`, by one flat index, which is twice as fast."""
        size = self.grams.shape[1]
        return self.grams.take((sets * size + rows) * size + columns)

    def factor(self, sets: Array, places: Array, targets: Array) -> Array:
        """Cholesky factors of [1, columns, target]. The last pivot is the length of the residuals."""
        order = np.empty((len(places), places.shape[1] + 2), int)
        order[:, 0], order[:, 1:-1], order[:, -1] = INTERCEPT, places, TARGETS + targets
        grams = self.entries(sets[:, None, None], order[:, :, None], order[:, None, :])
        grams.reshape(len(grams), -1)[:, :: order.shape[1] + 1] += RIDGE
        return np.linalg.cholesky(grams)

    def evaluate(self, values: Array, places: Array) -> Array:
        """Columns by rows for other rows, scaled as in the Gram matrices but not weighted."""
        return self._columns(values, self._keys[places]) / self.lengths[places, None]
