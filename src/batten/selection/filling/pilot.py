"""A quick linear fit, with a random effect for each category, that tells which gaps and levels matter."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from batten.arrays import Array, positive
from batten.data.filling import NumberFill, slots
from batten.linalg.eigen import symmetric_eigen
from batten.rows import Chunk
from batten.selection.filling.numbers import wants_logarithm
from batten.values import frozen

_SWEEPS = 10
_PENALTIES = 10.0 ** np.arange(-8, 2.1, 0.5)
_FARTHEST = 6.0


@frozen
class RandomEffect:
    """Each level's effect is its sum of residuals over its weight plus `prior`, which is σ²/τ².

    `p` is that of the F test that the levels do not differ.
    """

    sums: Array
    weights: Array
    prior: float = np.inf
    p: float = 1.0

    @staticmethod
    def of(levels: Array, count: int, residuals: Array, w: Array) -> "RandomEffect":
        """τ² by the analysis of variance."""
        sums, weights = np.bincount(levels, w * residuals, count), np.bincount(levels, w, count)
        between, within = np.count_nonzero(weights) - 1, len(w) - np.count_nonzero(weights)
        if between < 1 or within < 3:
            return RandomEffect(sums, weights)
        means, total = sums / positive(weights), weights.sum()
        spread = weights @ np.square(means - sums.sum() / total) / between
        noise = max(w @ np.square(residuals - means[levels]) / within, 1e-12 * spread)
        if not spread > noise:
            return RandomEffect(sums, weights)
        usual = (total - weights @ weights / total) / between
        p = special.fdtrc(between, within, spread / noise)
        return RandomEffect(sums, weights, float(usual * noise / (spread - noise)), float(p))

    @property
    def effects(self) -> Array:
        return np.asarray(self.sums / (self.weights + self.prior))

    @property
    def reliabilities(self) -> Array:
        """The share of each level's own mean in its effect."""
        return np.asarray(self.weights / (self.weights + self.prior))

    def left_out(self, levels: Array, residuals: Array, w: Array) -> Array:
        """Each row's level's effect without that row, which would otherwise foretell itself."""
        others = np.maximum(self.weights[levels] - w, 0)
        return np.where(others > 0, (self.sums[levels] - w * residuals) / (others + self.prior), 0.0)


class _Ridge:
    """The penalty is chosen once, by generalised cross-validation."""

    def __init__(self, Z: Array, y: Array, w: Array) -> None:
        self.Z, self.w, self.centre = Z, w, w @ Z / w.sum()
        A, b = (Z - self.centre) * np.sqrt(w)[:, None], (y - w @ y / w.sum()) * np.sqrt(w)
        values, vectors = symmetric_eigen(A.T @ A) if Z.shape[1] else (np.zeros(0), np.zeros((0, 0)))
        self.vectors: Array = vectors
        values, along = np.maximum(values, 0), np.square(b @ A @ self.vectors)
        inverses = 1 / (values + w.sum() * _PENALTIES[:, None])
        left = np.maximum(b @ b - (inverses * (2 - values * inverses)) @ along, 1e-14 * (b @ b))
        spare = np.maximum(len(y) - 1 - inverses @ values, 0.5)
        self.inverse = inverses[best := int((left / spare**2).argmin())]
        self.size = len(y) - spare[best]

    def __call__(self, y: Array) -> tuple[float, Array]:
        """The constant and the slopes."""
        mean = self.w @ y / self.w.sum()
        slopes = self.vectors @ (self.inverse * ((self.w * (y - mean)) @ self.Z @ self.vectors))
        return float(mean - self.centre @ slopes), slopes


@frozen
class Columns:
    """The filled numbers, or the logarithms of skewed ones, standardised. With `bends`, their squares follow."""

    fills: Mapping[int, NumberFill]
    logged: Array
    centre: Array | float = 0.0
    size: Array | float = 1.0
    bends: bool = False

    @staticmethod
    def of(fills: Mapping[int, NumberFill], coded: Array, bends: bool) -> "Columns":
        known = (coded[~np.isnan(coded[:, at]), at] for at in fills)
        logged = [fill.low > 0 and wants_logarithm(x) for fill, x in zip(fills.values(), known, strict=True)]
        Z = (plain := Columns(fills, np.array(logged, bool)))._unscaled(coded)
        return replace(plain, centre=Z.mean(axis=0), size=positive(Z.std(axis=0)), bends=bends)

    def _unscaled(self, coded: Array) -> Array:
        Z = np.empty((len(coded), len(self.fills)), order="F")
        for j, (at, fill) in enumerate(self.fills.items()):
            fill.write(coded, at, Z[:, j : j + 1])
            if self.logged[j]:
                Z[:, j] = np.log(np.maximum(Z[:, j], fill.low))
        return Z

    def __call__(self, coded: Array) -> Array:
        Z = (self._unscaled(coded) - self.centre) / self.size
        return np.c_[Z, np.square(np.clip(Z, -_FARTHEST, _FARTHEST)) / 2] if self.bends else Z


@frozen
class Response:
    """What a pilot fits: the indicator of a class, or the target's logarithm, or the target."""

    label: float | None = None
    floor: float | None = None

    def __call__(self, y: Array) -> Array:
        if self.label is not None:
            return np.asarray(y[:, 0] == self.label, float)
        return y[:, 0] if self.floor is None else np.log(np.maximum(y[:, 0], self.floor))


@frozen
class Pilot:
    """response = constant + columns·slopes + the effect of each of the `categories`."""

    response: Response
    columns: Columns
    constant: float
    slopes: Array
    categories: Mapping[int, RandomEffect]
    size: float

    @staticmethod
    def of(response: Response, columns: Columns, counts: Mapping[int, int], rows: Chunk) -> "Pilot":
        """By backfitting. `counts` has each category's number of levels."""
        Z, y, w = columns(rows.X), response(rows.y), rows.full_weights
        ridge, levels = _Ridge(Z, y, w), {at: slots(rows.X[:, at], count) for at, count in counts.items()}
        effects, rest = {at: RandomEffect(np.zeros(n + 1), np.ones(n + 1)) for at, n in counts.items()}, y
        for sweep in range(_SWEEPS if counts else 1):
            ridge = _Ridge(Z, rest, w) if sweep == _SWEEPS // 2 else ridge
            constant, slopes = ridge(rest)
            line = constant + Z @ slopes
            for at, own in levels.items():
                rest = rest + effects[at].effects[own]
                effects[at] = RandomEffect.of(own, counts[at] + 1, rest - line, w)
                rest = rest - effects[at].effects[own]
        size = ridge.size + sum(effect.reliabilities.sum() for effect in effects.values())
        return Pilot(response, columns, constant, slopes, effects, float(size))

    def residuals(self, rows: Chunk, without: int | None = None) -> Array:
        """With `without`, that category's effect is left in them."""
        found = self.response(rows.y) - self.constant - self.columns(rows.X) @ self.slopes
        for at, effect in self.categories.items():
            if at != without:
                found -= effect.effects[slots(rows.X[:, at], len(effect.sums) - 1)]
        return np.asarray(found)

    def evidence(self, rows: Chunk, flags: Array) -> Array:
        """A robust t statistic for each column of `flags`, as one more term."""
        Z, w, r = self.columns(rows.X), rows.full_weights, self.residuals(rows)
        ridge, found = _Ridge(Z, self.response(rows.y), w), []
        r = r * np.sqrt(len(r) / max(len(r) - self.size, 1))
        for flag in flags.T:
            constant, slopes = ridge(flag)
            scores = w * (flag - constant - Z @ slopes) * r
            found.append(abs(scores.sum()) / (np.sqrt(scores @ scores) or 1.0))
        return np.array(found)
