"""The smooth model: a spline or shrunken levels for each input, and products of pairs, on the target's best scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from batten.arrays import Array, Matrix, coarse
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.linear.statistics import t_quantile
from batten.models.base import Coefficients, Description, Model
from batten.models.predictor import Predictor
from batten.models.term_model import KEYS, TermModel
from batten.records import stored
from batten.tables import Table, number
from batten.terms.additive import Additive
from batten.terms.design import Design
from batten.terms.expression import Expression, apply
from batten.terms.scale import IDENTITY, LOG, SQRT, VALUE, Scale

_HEADROOM = 1.25
_LEAST_SHOWN_DF = 0.5
_LEAST_DRAWN_DF = 0.9
_MOST_SHOWN_PAIRS = 8


def scales_for(survey: Survey) -> list[Scale]:
    """The target's own scale, and its root and logarithm where they exist and differ from it.

    A little above the greatest target the exponential turns into its tangent, so that it cannot run away.
    """
    low, high = float(survey.y_low[0]), float(survey.y_high[0])
    if low < 0 or high <= 1.5 * low:
        return [IDENTITY]
    top = float(coarse(np.log(_HEADROOM * high), 1.0, np.ceil))
    tamed = apply("exp", apply("min", VALUE, top)) * apply("max", VALUE + (1 - top), 1.0)
    return [IDENTITY, SQRT, replace(LOG, inverse=tamed)][: 2 + (low > 0)]


def parts_table(parts: dict[str, float]) -> Table:
    rows = [[label, number(df, 3)] for label, df in parts.items()]
    return Table("Smooth terms", ["term", "effective df"], rows)


def shown_parts(parts: Sequence[tuple[str, int, float]]) -> dict[str, float]:
    """From (label, number of inputs, effective df), with the slight pairs as one entry."""
    pairs = sorted(((label, df) for label, count, df in parts if count == 2), key=lambda pair: -pair[1])
    shown = [pair for pair in pairs[:_MOST_SHOWN_PAIRS] if pair[1] >= _LEAST_SHOWN_DF]
    found, rest = {label: df for label, count, df in parts if count == 1}, pairs[len(shown) :]
    if len(rest) < 2:
        return found | dict(pairs)
    return found | dict(shown) | {f"{len(rest)} other pairs": sum(df for _, df in rest)}


def drawn_pairs(design: Design, parts: dict[str, float]) -> list[tuple[str, ...]] | None:
    """The inputs of the few pairs that deserve a plot, or None where the design's terms tell them."""
    found = [
        (parts.get(term.part_label(part), 0.0), term.part_inputs(part))
        for term in design.terms
        if isinstance(term, Additive)
        for part in term.parts
    ]
    pairs = sorted((item for item in found if len(item[1]) == 2 and item[0] >= _LEAST_DRAWN_DF), reverse=True)
    return [names for _, names in pairs[:3]] if found else None


@stored("smooth", KEYS + " parts")
@dataclass(frozen=True)
class SmoothModel(TermModel):
    """`parts` holds the effective degrees of freedom of each effect and pair."""

    parts: dict[str, float] = field(default_factory=dict)

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """New readings scatter on the plain scale, however the prediction was tamed or corrected."""
        if kind != "prediction" or not self.scale.bends:
            return super().interval(X, level, kind, weights)
        plain = Scale.of(self.scale.forward, self.scale.pattern)
        middle = plain.to(self.scale.corrected().back(self.eta(X)))
        spread = np.hypot(self.eta_errors(X)[0], self.estimate.sigma / np.sqrt(np.ravel(weights)))
        limits = plain.limits(middle, spread * t_quantile(self.estimate.df, level))
        return limits[:, :, None]

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        """The intercept is the mean of η over the rows."""
        centred = replace(self.estimate, centre=np.zeros(self.design.size))
        return TermModel.coefficients(replace(self, estimate=centred), schema, level)

    def expression(self) -> Expression:
        return self.scale.expression(self.design.expression(self.estimate.raw))

    @property
    def predictors(self) -> Sequence[Predictor]:
        return [replace(item, pairs=drawn_pairs(self.design, self.parts)) for item in super().predictors]

    def in_words(self, target: str, inputs: str) -> str:
        paired = ", and from pairs of them" * bool(drawn_pairs(self.design, self.parts))
        return f"{self.scale.label(target)} is a sum of smooth effects from {inputs}{paired}."

    def extrapolating(self, X: Matrix) -> Array:
        return Model.extrapolating(self, X)

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        plain = TermModel.describe(replace(self, term_df=()), schema, outputs)
        return replace(plain, sections=[parts_table(self.parts), *plain.sections], terms=list(self.parts))

    def json_fields(self, schema: Schema) -> dict[str, object]:
        return {"effective_df": dict(self.parts)}
