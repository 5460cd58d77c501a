"""The designs that a search under a loss tries: polynomials, lines in logarithms, seasons and sums of splines."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, positive
from batten.basis.polynomial import Basis
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.models.by_loss.coordinates import plain_terms
from batten.selection.seasonal import Seasonal, seasonal_designs
from batten.terms.design import Design
from batten.terms.expression import Variable, apply
from batten.terms.lift import Lift
from batten.terms.plain import Numeric
from batten.terms.scale import IDENTITY, LOG, Scale
from batten.terms.spline import Spline
from batten.terms.term import Term

_FEWEST_SPLINE_LEVELS = 5
_DECADES = 30


@dataclass(frozen=True)
class Option:
    """A design, with the `kind` and `degree` of its model and the noun of its heading. `scale` is the target's."""

    design: Design
    kind: str
    noun: str
    degree: int | None = None
    scale: Scale = IDENTITY


@dataclass(frozen=True)
class Designs:
    schema: Schema
    survey: Survey
    intercept: bool = True

    @property
    def numbers(self) -> dict[str, int]:
        """The numeric inputs that vary, with their places in X."""
        places, survey = self.schema.places.items(), self.survey
        found = {name: place.start for name, (column, place) in places if not column.levels}
        return {name: j for name, j in found.items() if survey.low[j] < survey.high[j]}

    @property
    def wide(self) -> list[str]:
        """The positive inputs that span enough for a logarithm to differ from a line."""
        low, high, places = self.survey.low, self.survey.high, self.schema.places
        return [
            name
            for name, j in self.numbers.items()
            if 0 < 3 * low[j] < high[j] and places[name][0].kind != "time" and self._levels(j) > 2
        ]

    def _levels(self, j: int) -> int:
        return len(np.unique(self.survey.rows.X[:, j]))

    def _terms(self, logged: Collection[str]) -> dict[str, Term]:
        terms = {term.label: term for term in plain_terms(self.schema)}
        return terms | {name: Numeric(apply("log", Variable(name)), f"log({name})") for name in logged}

    def line(self, logged: Collection[str] = (), kind: str = "polynomial") -> Option:
        design = Design(self.schema, tuple(self._terms(logged).values()), self.intercept)
        if logged:
            return Option(design, "equation", "model in " + ", ".join(f"log({name})" for name in logged))
        return Option(design, kind, "line" if design.size == 1 + self.intercept else "linear model", 1)

    def power_law(self, target: str) -> Option | None:
        """A line in logarithms, if the target and some input span decades."""
        if not (self.intercept and self.wide and 0 < _DECADES * self.survey.y_low[0] < self.survey.y_high[0]):
            return None
        return Option(self.line(self.wide).design, "equation", "power law", scale=LOG.named(target))

    def season(self, time: int | None) -> Option | None:
        """The season that BIC prefers, if any, by least squares with far values drawn in."""
        rows = self.survey.rows
        if time is None or not self.intercept:
            return None
        n, y = len(rows), rows.y[:, 0]
        y = np.log(y) if 0 < 1.5 * y.min() < y.max() else y
        low, high = np.quantile(y, [0.1, 0.9])
        y = np.clip((y - low) / ((high - low) or 1.0), -1, 2)

        def cost(own: Seasonal) -> float:
            Z = own.design.columns(rows.X)
            Z /= positive(np.abs(Z).max(axis=0))
            squares = np.square(y - Z @ np.linalg.lstsq(Z, y)[0]).sum()
            return float(n * np.log(squares + 1e-9) + np.log(n) * own.design.size)

        designs = seasonal_designs(self.schema, time, rows.X)
        best = min((own for own in designs if 3 * own.design.size <= n), key=cost, default=None)
        return Option(best.design, "equation", best.noun) if best and best.order else None

    def polynomial(self, degree: int, caps: Array) -> Option:
        if degree < 2:
            return self.line() if degree else Option(Design(self.schema, ()), "polynomial", "constant", 0)
        basis = Basis.on_range(self.survey.low, self.survey.high, caps, degree, self.intercept)
        design = Design(self.schema, (Lift(self.schema, basis),), self.intercept)
        return Option(design, "polynomial", f"polynomial of degree {degree}", degree)

    def _is_skewed(self, j: int) -> bool:
        """Whether a logarithm spreads the values much more evenly."""
        low, middle, high = self.survey.low[j], np.median(self.survey.rows.X[:, j]), self.survey.high[j]
        return bool(middle - low < 0.15 * (high - low) and np.log(middle / low) < 0.8 * np.log(high / low))

    def splines(self) -> Option | None:
        """A spline in each input that has values enough, or None if none has."""
        curved = {name: j for name, j in self.numbers.items() if self._levels(j) >= _FEWEST_SPLINE_LEVELS}
        if not curved:
            return None
        terms, survey = self._terms(()), self.survey
        count = int(np.clip(survey.n / (3 * len(curved)), 5, np.clip(40 // len(curved), 6, 30)))
        for name, j in curved.items():
            x = np.r_[survey.low[j], survey.high[j], survey.rows.X[:, j]]
            if logged := name in self.wide and self._is_skewed(j):
                x = np.log(x)
            argument = apply("log", Variable(name)) if logged else Variable(name)
            text = f"s(log({name}))" if logged else f"s({name})"
            terms[name] = Spline.learnt(text, argument, x[2:], (x[0], x[1]), count)
        noun = "spline" if len(terms) == 1 else "additive model"
        return Option(Design(self.schema, tuple(terms.values()), self.intercept), "smooth", noun)
