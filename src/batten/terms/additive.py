"""The smooth model's one term: an effect for each input, and products of two effects' columns."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from batten.arrays import Array
from batten.records import stored
from batten.terms.expression import Expression, Named, inputs_of, total
from batten.terms.inputs import Inputs
from batten.terms.plain import Category
from batten.terms.spline import Spline, piece_values
from batten.terms.term import Term
from batten.values import frozen_object


@stored("additive", "effects centre left right")
@frozen_object
class Additive(Term):
    """The effects' columns m, and then (m[left] − centre[left]) · (m[right] − centre[right]).

    In a product each spline is held level outside the data, where two straight tails would make a parabola.
    The products of one pair of effects stand together.
    """

    effects: tuple[Spline | Category, ...]
    centre: Array
    left: Array = field(default_factory=lambda: np.zeros(0, int))
    right: Array = field(default_factory=lambda: np.zeros(0, int))

    def __post_init__(self) -> None:
        both = np.stack([self.left, self.right])
        if len(self.centre) != self.starts[-1] or ((both < 0) | (both >= len(self.centre))).any():
            raise ValueError("the products do not match the effects")

    @cached_property
    def starts(self) -> list[int]:
        """Each effect's first column, and then the first product's."""
        sizes = [item.size if isinstance(item, Spline) else len(item.levels) for item in self.effects]
        return [0, *np.cumsum(sizes, dtype=int).tolist()]

    @cached_property
    def owners(self) -> Array:
        """The effect that each column of m belongs to."""
        return np.repeat(np.arange(len(self.effects)), np.diff(self.starts))

    @cached_property
    def parts(self) -> dict[tuple[int, ...], slice]:
        """The columns of each effect, under (effect,), and of each pair, under (effect, effect)."""
        found: dict[tuple[int, ...], slice] = {
            (j,): slice(*ends) for j, ends in enumerate(pairwise(self.starts))
        }
        at = self.starts[-1]
        for pair, run in groupby(
            zip(self.owners[self.left].tolist(), self.owners[self.right].tolist(), strict=True)
        ):
            found[pair] = slice(at, at := at + len(list(run)))
        return found

    def part_label(self, part: tuple[int, ...]) -> str:
        return ":".join(self.effects[j].label for j in part)

    def part_inputs(self, part: tuple[int, ...]) -> tuple[str, ...]:
        effects = (self.effects[j] for j in part)
        return tuple(e.name if isinstance(e, Category) else inputs_of(e.argument)[0] for e in effects)

    is_effect = False

    @property
    def label(self) -> str:
        return " + ".join(effect.label for effect in self.effects)

    @cached_property
    def names(self) -> tuple[str, ...]:
        own = [name for effect in self.effects for name in effect.names]
        return (*own, *(f"{own[a]}*{own[b]}" for a, b in zip(self.left, self.right, strict=True)))

    @property
    def size(self) -> int:
        return self.starts[-1] + len(self.left)

    @property
    def inputs(self) -> Sequence[str]:
        return [
            name
            for effect in self.effects
            for name in ([effect.name] if isinstance(effect, Category) else inputs_of(effect.argument))
        ]

    @property
    def penalties(self) -> tuple[Array, ...]:
        return (np.eye(self.size),)

    def columns(self, inputs: Inputs) -> Array:
        count, tails = self.starts[-1], []
        out = np.empty((count + len(self.left), inputs.count))
        for effect, (start, end) in zip(self.effects, pairwise(self.starts), strict=True):
            if isinstance(effect, Spline):
                held = np.clip(t := effect.place(inputs), 0, 1)
                piece_values(effect.knots, effect.pieces, held, out[start:end])
                if len(beyond := np.flatnonzero(t != held)):
                    tails.append((start, end, beyond, piece_values(effect.knots, effect.pieces, t[beyond]).T))
            else:
                out[start:end] = effect.columns(inputs).T
        left, right = self.left.tolist(), self.right.tolist()
        centred = {j: out[j] - self.centre[j] for j in {*left, *right}}
        for a, b, row in zip(left, right, out[count:], strict=True):
            np.multiply(centred[a], centred[b], out=row)
        for start, end, beyond, values in tails:
            out[start:end, beyond] = values
        return out.T

    def times(self, inputs: Inputs, coefficients: Array) -> Array:
        """The fast path of `columns(inputs) @ coefficients`: each spline is added up before it is evaluated."""
        count, factors = self.starts[-1], np.union1d(self.left, self.right)
        out, held = np.zeros((inputs.count, coefficients.shape[1])), np.empty((len(factors), inputs.count))
        ends = pairwise(np.searchsorted(factors, self.starts).tolist())
        for effect, (start, end), (first, last) in zip(
            self.effects, pairwise(self.starts), ends, strict=True
        ):
            own = factors[first:last] - start
            if isinstance(effect, Spline):
                out += piece_values(
                    effect.knots, effect.pieces @ coefficients[start:end], t := effect.place(inputs)
                )
                if len(own):
                    piece_values(effect.knots, effect.pieces[:, :, own], np.clip(t, 0, 1), held[first:last])
            else:
                out += (columns := effect.columns(inputs)) @ coefficients[start:end]
                held[first:last] = columns[:, own].T
        held -= self.centre[factors, None]
        form, places = np.zeros((len(factors),) * 2), np.searchsorted(factors, [self.left, self.right])
        for output, products in zip(out.T, coefficients[count:].T, strict=True) if len(factors) else ():
            form[*places] = products
            output += np.einsum("in,in->n", form @ held, held)
        return out

    def _held(self, effect: int, coefficients: Array) -> Expression:
        term, centre = self.effects[effect], self.centre[self.parts[effect,]]
        if isinstance(term, Spline):
            return term.expression(coefficients, held=True) - float(centre @ coefficients)
        return term.expression(coefficients) - float(centre @ coefficients)

    def expression(self, coefficients: Array) -> Expression:
        """A pair is Σ column · (a combination of the other effect's columns), and pairs share those columns."""
        count = self.starts[-1]
        summands = [term.expression(coefficients[self.parts[j,]]) for j, term in enumerate(self.effects)]
        factors = {}
        for column in np.union1d(self.left, self.right).tolist():
            effect = int(self.owners[column])
            unit = (np.arange(count) == column)[self.parts[effect,]].astype(float)
            factors[column] = Named("factor", self._held(effect, unit))
        for column in np.unique(self.left).tolist():
            pairs = zip(
                coefficients[count:][self.left == column], self.right[self.left == column], strict=True
            )
            summands.append(factors[column] * total(float(value) * factors[other] for value, other in pairs))
        return total(summands)
