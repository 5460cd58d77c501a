"""How the smooth model is laid out: each input's effect, the pairs worth a place, and the penalties on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batten.arrays import Array, positive
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.models.smooth import shown_parts
from batten.solvers.reml import Prior, Smoothing
from batten.terms.additive import Additive
from batten.terms.design import Design
from batten.terms.expression import Expression, Variable, apply
from batten.terms.inputs import Inputs
from batten.terms.plain import Category
from batten.terms.spline import Spline

KINDS = {"line": 2.0, "wiggle": 4.0, "level": 2.0, "twist": 6.0, "pair": 6.0}
"""The kinds of penalty, each with the logarithm of its usual strength, in rows."""
_DOUBT_OF_KIND = 4.0
_DOUBT_WITHIN_KIND = 0.5
_REACH = 0.5
_TOLERANCE = 0.02
_SKEWED = 0.75
Key = tuple[str, tuple[int, ...]]
"""A penalty, by its kind and its effects."""


def _skew(x: Array) -> float:
    gaps = (x - x.mean()) / (np.ptp(x) or 1.0)
    squares = gaps * gaps
    return float((squares @ gaps) / (squares.sum() ** 1.5 or 1.0) * np.sqrt(len(x)))


def _warped(name: str, x: Array) -> tuple[str, Expression, Array]:
    """The input, its root or its logarithm, whichever is least skewed. `x` ends with the least and greatest value."""
    value, least = Variable(name), x[-2]
    if least < 0 or _skew(x[:-2]) <= _SKEWED or len(np.unique(x)) < 5:
        return name, value, x
    shift = 0.0 if least else float(x[x > 0].min())
    choices = [
        (name, value, x),
        (f"sqrt({name})", apply("sqrt", apply("max", value, 0.0)), np.sqrt(x)),
        (
            f"log({name})" if least else f"log({name} + {shift:.3g})",
            apply("log", apply("max", value, least / 2) + shift),
            np.log(x + shift),
        ),
    ]
    return min(choices, key=lambda choice: abs(_skew(choice[2][:-2])))


def effect_of(name: str, inputs: Inputs, survey: Survey, knots: int) -> Spline | Category:
    column, place = inputs.schema.places[name]
    if column.levels:
        return Category(name, column.levels[len(column.levels) == 2 :])
    ends = survey.low[place.start], survey.high[place.start]
    text, argument, x = _warped(name, np.append(inputs[name], ends))
    return Spline.learnt(f"s({text})", argument, x[:-2], (x[-2], x[-1]), knots)


def varying(schema: Schema, survey: Survey) -> list[str]:
    """The columns that take more than one value."""
    return [name for name, (_, at) in schema.places.items() if (survey.high[at] > survey.low[at]).any()]


@dataclass(frozen=True)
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
        """The columns under each penalty. Lines and levels are apart from wiggles, alone and in products."""
        term, found = self.term, {}
        bent = np.concatenate(
            [[], *(e.wiggly if isinstance(e, Spline) else [0] * len(e.names) for e in term.effects)]
        )
        bent = np.append(bent, bent[term.left] + bent[term.right]) > 0
        for part, place in term.parts.items():
            kinds = ("level", "") if isinstance(term.effects[part[0]], Category) else ("line", "wiggle")
            for kind, flag in zip(("twist", "pair") if len(part) == 2 else kinds, (False, True), strict=True):
                if len(columns := place.start + np.flatnonzero(bent[place] == flag)):
                    found[kind, part] = columns
        return found

    def design(self, schema: Schema) -> Design:
        return Design(schema, (self.term,) if len(self.Z) else ())

    def smoothing(self, known: Mapping[Key, float], outputs: int = 1) -> Smoothing:
        """For the constant and Z, once for each output. The search starts from the `known` strengths.

        Penalties of one kind are drawn towards each other, so that they borrow strength.
        """
        diagonals = np.zeros((len(self.groups), 1 + len(self.Z)))
        for row, place in zip(diagonals, self.groups.values(), strict=True):
            row[1:][place] = 1.0
        kinds = np.array([list(KINDS).index(kind) for kind, _ in self.groups], int)
        counts = np.bincount(kinds)[kinds]
        alike = (kinds[:, None] == kinds) / counts
        usual = np.array(list(KINDS.values()))[kinds]
        prior = Prior(usual, alike / counts / _DOUBT_OF_KIND**2, alike / _DOUBT_WITHIN_KIND**2, _REACH)
        fresh = float(np.median(list(known.values()))) + 2 if known else 2.0
        start = np.array([known.get(key, fresh) for key in self.groups])
        return Smoothing(np.tile(diagonals, outputs), prior, start, _TOLERANCE)

    def parts(self, used: Array) -> dict[str, float]:
        """The degrees of freedom to show, from those of Z's columns."""
        term = self.term
        return shown_parts(
            [(term.part_label(part), len(part), float(used[at].sum())) for part, at in term.parts.items()]
        )

    def without(self, products: Array) -> "Layout":
        """Drop the flagged products."""
        kept = np.append(np.ones(self.term.starts[-1], bool), ~products)
        term = replace(self.term, left=self.term.left[~products], right=self.term.right[~products])
        return Layout(term, self.Z[kept], self.centre[kept])

    def with_pairs(self, residuals: Array, weights: Array, strengths: Array, most: int) -> "Layout":
        """Add at most `most` products, those first that are likeliest to matter.

        A product ranks by its variance, times the strengths of its two effects or the plain evidence of the
        `residuals` (outputs by rows, already weighted). Weak evidence is ignored: a pair picked for it would be
        fitted to noise.
        """
        owners, n = self.term.owners, len(weights)
        variances = np.square(self.Z) @ weights / weights.sum()
        merits = variances * np.sqrt(strengths)[owners]
        kept = np.flatnonzero(variances > 1e-5)
        room = int(np.clip(np.sqrt(1e8 / n / len(residuals)), 40, 150))
        kept = np.sort(kept[np.argsort(-merits[kept], kind="stable")[:room]])
        M, own, pair = self.Z[kept], owners[kept], np.triu(owners[kept][:, None] != owners[kept])
        if not pair.any():
            return self
        squares, excess = np.square(M), np.zeros(pair.shape)
        bar = 2 * np.log(pair.sum() * len(residuals)) + 2
        for r in residuals:
            spread = squares * np.sqrt((r * r + weights * (r @ r) / weights.sum()) / 2)
            excess += np.maximum(np.square((M * r) @ M.T) / positive(spread @ spread.T) - bar, 0)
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
        Z = np.concatenate([self.Z, self.Z[term.left] * self.Z[term.right]])
        means = Z[len(self.Z) :] @ weights / weights.sum()
        Z[len(self.Z) :] -= means[:, None]
        return Layout(term, Z, np.append(self.centre, means))

    def strengths(self, theta: Array, weights: Array, noise: float) -> Array:
        """1 + each effect's sum of squares, in units of the noise's variance. `theta` is outputs by Z's columns."""
        places = [place for part, place in self.term.parts.items() if len(part) == 1]
        return 1 + np.array([(np.square(theta[:, at] @ self.Z[at]) @ weights).sum() for at in places]) / noise
