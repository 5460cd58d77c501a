"""How the smooth model is laid out: each input's effect, the pairs worth a place, and the penalties on them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from batten.arrays import Array, positive
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.models.smooth import shown_parts
from batten.selection.sizes import MANY_COEFFICIENTS
from batten.solvers.reml import Prior, Smoothing
from batten.terms.additive import Additive
from batten.terms.design import Design
from batten.terms.expression import Expression, Variable, apply
from batten.terms.inputs import Inputs
from batten.terms.plain import Category
from batten.terms.spline import Spline
from batten.values import frozen

KINDS = ("line", "wiggle", "level", "twist", "pair")
"""The kinds of penalty. A twist is a product of lines and levels, and a pair's product holds a wiggle."""
_DOUBT_OF_KIND = 4.0
_TOLERANCE, _COARSER = 0.02, 25
_SKEWED = 0.75
_FAR = 20
_MOST_EFFECTS_APART = 150
Key = tuple[str, tuple[int, ...]]
"""A penalty, by its kind and its effects."""


@frozen
class Beliefs:
    """The logarithm of each kind's usual strength, in rows, and how far two penalties of a kind usually differ."""

    usual: tuple[float, ...]
    spread: float

    def discounted(self, dispersion: float) -> "Beliefs":
        """For rows that each hold so many times less evidence."""
        return Beliefs(tuple(usual + float(np.log(dispersion)) for usual in self.usual), self.spread)


FOR_NUMBERS = Beliefs((2.0, 4.0, 2.0, 6.0, 6.0), 0.5)
FOR_LINKS = Beliefs((-1.0, 1.0, -1.0, 3.0, 3.0), 1.1)
"""A row says less about a log odds than about a number."""


def _skew(x: Array) -> float:
    gaps = (x - x.mean()) / (np.ptp(x) or 1.0)
    squares = gaps * gaps
    return float((squares @ gaps) / (squares.sum() ** 1.5 or 1.0) * np.sqrt(len(x)))


@frozen
class Warp:
    """A function of one input. Its `values` on some rows are followed by its least and its greatest."""

    text: str
    argument: Expression
    values: Array

    @property
    def lopsided(self) -> bool:
        """Whether a new row could well lie several widths above the range, where a straight tail runs wild."""
        return _skew(self.values[:-2]) > 2 * _SKEWED

    def drawn_in(self) -> "Warp":
        """Through asinh, if the range dwarfs most values, whose bends would otherwise cost too much."""
        levels = np.unique(self.values)
        low, middle, high = np.quantile(levels, [0.2, 0.5, 0.8]).tolist()
        if levels[-1] - levels[0] <= _FAR * (high - low):
            return self
        unit = 2 * (high - low)
        argument = apply("asinh", (self.argument - middle) / unit)
        return Warp(f"asinh({self.text})", argument, np.arcsinh((self.values - middle) / unit))

    def spline(self, knots: int) -> Spline:
        x = self.values
        return Spline.learnt(
            f"s({self.text})" if knots > 2 else self.text, self.argument, x[:-2], (x[-2], x[-1]), knots
        )


def warps(name: str, inputs: Inputs, survey: Survey) -> list[Warp]:
    """The input, and its root and logarithm if it has a true zero, is never below it, and spans a factor of 2."""
    at, value = inputs.schema.places[name][1].start, Variable(name)
    x, least = np.append(inputs[name], [survey.low[at], survey.high[at]]), float(survey.low[at])
    if (
        inputs.schema.places[name][0].kind == "time"
        or least < 0
        or x[-1] < 2 * least
        or len(np.unique(x)) < 5
    ):
        return [Warp(name, value, x)]
    shift = 0.0 if least else float(x[x > 0].min())
    logarithm = apply("log", apply("max", value, least / 2) + shift)
    return [
        Warp(name, value, x),
        Warp(f"sqrt({name})", apply("sqrt", apply("max", value, 0.0)), np.sqrt(x)),
        Warp(f"log({name})" if least else f"log({name} + {shift:.3g})", logarithm, np.log(x + shift)),
    ]


def effect_of(name: str, inputs: Inputs, survey: Survey, knots: int) -> Spline | Category:
    """A skewed input gets the warp that leaves it least skewed. Rows that still lie far out are drawn in."""
    if levels := inputs.schema.places[name][0].levels:
        return Category(name, levels[len(levels) == 2 :])
    choices = warps(name, inputs, survey)
    skewed = _skew(inputs[name]) > _SKEWED
    warp = min(choices, key=lambda warp: abs(_skew(warp.values[:-2]))) if skewed else choices[0]
    return warp.drawn_in().spline(knots)


@frozen
class Layout:
    """An additive term, and its centred columns on some rows: `Z` has a row for each column."""

    term: Additive
    Z: Array
    centre: Array

    @staticmethod
    def of(effects: list[Spline | Category], inputs: Inputs, weights: Array) -> "Layout":
        Z = np.concatenate([np.zeros((0, inputs.count)), *(effect.columns(inputs).T for effect in effects)])
        centre = Z @ weights / weights.sum()
        return Layout(Additive(tuple(effects), centre), np.subtract(Z, centre[:, None], order="C"), centre)

    @cached_property
    def groups(self) -> dict[Key, Array]:
        """The columns under each penalty. Lines and levels are apart from wiggles, alone and in products.

        Very many effects share one penalty of each kind.
        """
        term, found = self.term, dict[Key, Array]()
        bent = np.concatenate(
            [[], *(e.wiggly if isinstance(e, Spline) else [0] * len(e.names) for e in term.effects)]
        )
        bent = np.append(bent, bent[term.left] + bent[term.right]) > 0
        for part, place in term.parts.items():
            kinds = ("level", "") if isinstance(term.effects[part[0]], Category) else ("line", "wiggle")
            for kind, flag in zip(("twist", "pair") if len(part) == 2 else kinds, (False, True), strict=True):
                if len(columns := place.start + np.flatnonzero(bent[place] == flag)):
                    key = kind, part if len(term.effects) <= _MOST_EFFECTS_APART else ()
                    found[key] = np.append(found[key], columns) if key in found else columns
        return found

    def on(self, inputs: Inputs) -> "Layout":
        """The same term on other rows."""
        return Layout(self.term, self.term.columns(inputs).T - self.centre[:, None], self.centre)

    def design(self, schema: Schema) -> Design:
        return Design(schema, (self.term,) if len(self.Z) else ())

    def smoothing(self, known: Mapping[Key, float], beliefs: Beliefs, outputs: int = 1) -> Smoothing:
        """For the constant and Z, once for each output. The search starts from the `known` strengths.

        Penalties of one kind are drawn towards each other, so that they borrow strength.
        """
        diagonals = np.zeros((len(self.groups), 1 + len(self.Z)))
        for row, place in zip(diagonals, self.groups.values(), strict=True):
            row[1:][place] = 1.0
        kinds = np.array([KINDS.index(kind) for kind, _ in self.groups], int)
        counts = np.bincount(kinds)[kinds]
        alike = (kinds[:, None] == kinds) / counts
        usual = np.array(beliefs.usual)[kinds]
        prior = Prior(usual, alike / counts / _DOUBT_OF_KIND**2, alike / beliefs.spread**2, beliefs.spread)
        fresh = float(np.median(list(known.values()))) + 2 if known else 2.0
        start = np.array([known.get(key, fresh) for key in self.groups])
        tolerance = _TOLERANCE * (
            _COARSER if outputs > 1 and outputs * len(self.Z) > MANY_COEFFICIENTS else 1
        )
        return Smoothing(np.tile(diagonals, outputs), prior, start, tolerance)

    def parts(self, edf: Array) -> dict[str, float]:
        """The degrees of freedom to show, from those of Z's columns."""
        term = self.term
        return shown_parts(
            [(term.part_label(part), len(part), float(edf[at].sum())) for part, at in term.parts.items()]
        )

    def without(self, products: Array) -> "Layout":
        """Drop the flagged products."""
        kept = np.append(np.ones(self.term.starts[-1], bool), ~products)
        term = replace(self.term, left=self.term.left[~products], right=self.term.right[~products])
        return Layout(term, self.Z[kept], self.centre[kept])

    def with_pairs(
        self, residuals: Array, weights: Array, strengths: Array, most: int, proven: bool
    ) -> "Layout":
        """Add at most `most` products, those first that are likeliest to matter.

        A product ranks by its variance, times the strengths of its two effects or the plain evidence of the
        `residuals` (outputs by rows, already weighted). Weak evidence is ignored: a pair picked for it would be
        fitted to noise. With `proven`, none is added unless one has such evidence.
        """
        owners, n = self.term.owners, len(weights)
        variances = np.square(self.Z) @ weights / weights.sum()
        merits = variances * np.sqrt(strengths)[owners]
        kept = np.flatnonzero(variances > 1e-5)
        room = int(np.clip(np.sqrt(1e8 / n / len(residuals)), 40, 150))
        kept = kept[np.argsort(-merits[kept], kind="stable")]
        lines = kept[np.isin(kept, self.term.starts)]  # an input with no effect alone may have one in a pair
        kept = np.union1d(kept[:room], lines[:_MOST_EFFECTS_APART])
        M, own, pair = self.Z[kept], owners[kept], np.triu(owners[kept][:, None] != owners[kept])
        if not pair.any():
            return self
        squares, excess = np.square(M), np.zeros(pair.shape)
        bar = 2 * np.log(pair.sum() * len(residuals)) + 2
        for r in residuals:
            spread = squares * np.sqrt((r * r + weights * (r @ r) / weights.sum()) / 2)
            excess += np.maximum(np.square((M * r) @ M.T) / positive(spread @ spread.T) - bar, 0)
        if proven and not excess[pair].any():
            return self
        member = (own[:, None] == np.unique(own)).astype(float)
        evidence = member @ (member.T @ excess @ member) @ member.T
        merit = (
            np.outer(merits[kept], merits[kept]) / 30
            + np.outer(variances[kept], variances[kept]) * 100 * evidence
        )
        merit = np.where(pair, merit + excess, 0.0).ravel()
        best = np.argsort(-merit, kind="stable")[:most]
        left, right = (kept[side] for side in np.divmod(best[merit[best] > 2e-4], len(kept)))
        order = np.lexsort((right, left, owners[right], owners[left]))
        term = replace(self.term, left=left[order], right=right[order])
        Z = np.empty((term.size, n))
        Z[: len(self.Z)] = self.Z
        for a, b, row in zip(term.left, term.right, Z[len(self.Z) :], strict=True):
            np.multiply(Z[a], Z[b], out=row)
        means = Z[len(self.Z) :] @ weights / weights.sum()
        Z[len(self.Z) :] -= means[:, None]
        return Layout(term, Z, np.append(self.centre, means))

    def strengths(self, theta: Array, information: Array) -> Array:
        """1 + the sum of squares of each effect and its pairs, in units of the noise.

        `theta` is outputs by Z's columns.
        """
        found = np.ones(len(self.term.effects))
        for part, at in self.term.parts.items():
            found[list(part)] += (np.square(theta[:, at] @ self.Z[at]) @ information).sum()
        return found
