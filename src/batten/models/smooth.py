"""The smooth model's scales, and how its effects and pairs are shown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batten.arrays import coarse
from batten.linalg.survey import Survey
from batten.tables import Table, number
from batten.terms.additive import Additive
from batten.terms.design import Design
from batten.terms.expression import apply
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
