"""The smooth model: a spline or shrunken levels for each input, and products of pairs, on the target's best scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from batten.arrays import Array, Matrix
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.linear.statistics import t_quantile
from batten.models.base import Description, Model
from batten.models.predictor import Predictor
from batten.models.term_model import KEYS, TermModel
from batten.records import stored
from batten.tables import Table, number
from batten.terms.additive import Additive
from batten.terms.design import Design
from batten.terms.expression import Expression, apply, inputs_of
from batten.terms.scale import IDENTITY, LOG, SQRT, VALUE, Scale

_HEADROOM = 1.25
_LEAST_SHOWN_DF = 0.5


def scales_for(survey: Survey) -> list[Scale]:
    """The target's own scale, and its root and logarithm where they exist and differ from it.

    A little above the greatest target the exponential turns into its tangent, so that it cannot run away.
    """
    low, high = float(survey.y_low[0]), float(survey.y_high[0])
    if low < 0 or high <= 1.5 * low:
        return [IDENTITY]
    top = float(np.log(_HEADROOM * high))
    tamed = apply("exp", apply("min", VALUE, top)) * apply("max", VALUE + (1 - top), 1.0)
    return [IDENTITY, SQRT, replace(LOG, inverse=tamed)][: 2 + (low > 0)]


def parts_table(parts: dict[str, float]) -> Table:
    rows = [[label, number(df, 3)] for label, df in parts.items()]
    return Table("Smooth terms", ["term", "effective df"], rows)


def shown_parts(parts: Sequence[tuple[str, int, float]]) -> dict[str, float]:
    """From (label, number of inputs, effective df), with the slight pairs as one entry."""
    pairs = sorted(((label, df) for label, count, df in parts if count == 2), key=lambda pair: -pair[1])
    slight = [df for _, df in pairs if df < _LEAST_SHOWN_DF]
    found = {label: df for label, count, df in parts if count == 1}
    if len(slight) < 2:
        return found | dict(pairs)
    return found | dict(pairs[: -len(slight)]) | {f"{len(slight)} slight pairs": sum(slight)}


def drawn_pairs(design: Design, parts: dict[str, float]) -> list[tuple[str, ...]] | None:
    """The inputs of the three pairs that use the most degrees of freedom. None leaves it to a formula's terms."""
    for term in design.terms:
        if isinstance(term, Additive):
            names = [inputs_of(effect.expression(np.ones(len(effect.names))))[0] for effect in term.effects]
            used = {part: parts.get(term.part_label(part), 0.0) for part in term.parts if len(part) == 2}
            strong = sorted((part for part in used if used[part] >= 1), key=lambda part: -used[part])
            return [(names[a], names[b]) for a, b in strong[:3]]
    return None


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

    def expression(self) -> Expression:
        return self.scale.expression(self.design.expression(self.estimate.raw))

    @property
    def predictors(self) -> Sequence[Predictor]:
        return [replace(own, pairs=drawn_pairs(self.design, self.parts)) for own in super().predictors]

    def extrapolating(self, X: Matrix) -> Array:
        return Model.extrapolating(self, X)

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        plain = TermModel.describe(replace(self, term_df=()), schema, outputs)
        return replace(plain, sections=[parts_table(self.parts), *plain.sections])

    def json_fields(self, schema: Schema) -> dict[str, object]:
        return {"effective_df": dict(self.parts)}
