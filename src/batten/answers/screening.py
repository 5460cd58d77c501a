"""A two-level design with few runs: which effects it cannot tell apart, and which are active if it is saturated."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from batten.arrays import Array
from batten.errors import listing
from batten.linear.statistics import t_quantile
from batten.models.result import Result
from batten.models.term_model import TermModel

_MOST_RUNS, _MOST_FACTORS, _FEWEST_EFFECTS = 128, 32, 7
_MOST_LISTED = 8


def _unit(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300))


def lenth_active(effects: Array, level: float = 0.95) -> Array:
    """Flag the effects that stand out from the small ones, whose median stands in for the noise (Lenth, 1989)."""
    sizes = np.abs(effects)
    noise = 1.5 * np.median(sizes[sizes <= 3.75 * np.median(sizes)])
    return np.asarray(sizes > max(noise * float(t_quantile(len(sizes) / 3, level)), 1e-9 * sizes.max()))


def _aliases(names: list[str], columns: Array, factors: list[str], coded: Array) -> list[str]:
    """For each term, the other factors and products of two that have the same column, up to its sign."""
    pairs = list(combinations(range(len(factors)), 2))
    labels = [*factors, *(f"{factors[i]}*{factors[j]}" for i, j in pairs)]
    agreement = columns.T @ _unit(np.column_stack([coded, *(coded[:, i] * coded[:, j] for i, j in pairs)]))
    chains = []
    for name, own in zip(names, agreement, strict=True):
        same = [
            "-" * bool(own[at] < 0) + labels[at]
            for at in np.flatnonzero(np.abs(own) > 1 - 1e-9)
            if set(labels[at].split("*")) != set(name.replace(":", "*").split("*"))
        ]
        chains += [" = ".join([name, *same[:_MOST_LISTED]])] * bool(same)
    return chains


def screened(result: Result) -> Result:
    """The result, with remarks on its design if every input has two levels."""
    model, schema = result.model, result.schema
    if not isinstance(model, TermModel) or result.classes is not None or len(result.targets) > 1:
        return result
    rows, design = model.survey.rows, model.design
    if not (
        4 <= len(rows) == model.survey.n <= _MOST_RUNS and 2 < schema.count == rows.width <= _MOST_FACTORS
    ):
        return result
    low, high = model.survey.low == rows.X, model.survey.high == rows.X
    if not (low ^ high).all() or design.size <= design.intercept:
        return result
    coded, names = 2.0 * high - 1, list(design.names[design.intercept :])
    columns, remarks = _unit(design.columns(rows.X)[:, design.intercept :]), []
    orthogonal = np.allclose(columns.T @ columns, np.eye(len(names)), atol=1e-9)
    if orthogonal and len(names) == len(rows) - 1 >= _FEWEST_EFFECTS:
        active = lenth_active(model.scale.to(rows.y[:, 0]) @ columns)
        names, columns = [name for name, flag in zip(names, active, strict=True) if flag], columns[:, active]
        verdict = f"the active effects are {listing(names, 20)}" if names else "no effect stands out"
        remarks.append(
            f"The design is saturated, so no noise is left to test against. By Lenth's method {verdict}."
        )
    if chains := _aliases(names, columns, list(schema.names), coded):
        remarks.append(
            f"These runs cannot tell an effect from its aliases: {'; '.join(chains[:_MOST_LISTED])}."
        )
    return replace(result, remarks=(*result.remarks, *remarks))
