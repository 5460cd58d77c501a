"""Whether one model is a special case of another: whether the larger can draw what the smaller does, anywhere."""

from contextlib import suppress

import numpy as np

from batten.arrays import Array
from batten.curves.marquardt import polish
from batten.curves.search import search
from batten.data.schema import Column, Schema
from batten.models.curve import CurveModel
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.values import frozen

_PROBES = 300
_SAME = 1e-7


def _probes(results: tuple[Result, Result], count: int) -> list[Array]:
    """Random rows within the inputs' ranges, as each model encodes them."""
    rng, drawn = np.random.default_rng(0), dict[str, Array]()
    known = [
        (column, own.model.survey, place) for own in results for column, place in own.schema.places.values()
    ]
    for column, survey, place in sorted(known, key=lambda item: not item[0].levels):
        if column.name not in drawn and not (survey.unused is not None and survey.unused[place].any()):
            low, high = survey.low[place], survey.high[place]
            drawn[column.name] = (
                rng.choice(column.levels, count) if column.levels else rng.uniform(low, high, count)
            )

    def encoded(column: Column) -> Array:
        values = drawn.get(column.name, np.zeros(count))
        if column.levels:
            return np.array([values == level for level in column.indicated], float).reshape(-1, count).T
        with suppress(ValueError):  # the other model may take these numbers as levels
            return values.astype(float)[:, None]
        return np.full((count, 1), np.nan)

    def rows(schema: Schema) -> Array:
        return np.hstack(list(map(encoded, schema.all_columns)))

    return [rows(own.schema) for own in results]


def _left_over(columns: Array, target: Array) -> Array:
    columns = columns / np.maximum(np.abs(columns).max(axis=0), 1e-300)
    return np.asarray(target - columns @ np.linalg.lstsq(columns, target, rcond=1e-11)[0])


@frozen
class NestedIn:
    """At the probes: the larger model's whitened columns, the smaller's, and how far the smaller's η lies off."""

    large: TermModel
    extra: int
    columns: Array
    within: Array
    gap: Array

    def wald(self) -> tuple[float, float] | None:
        """F and its lower degrees of freedom, where the rows hang together and so the likelihood does not hold."""
        estimate = self.large.estimate
        if estimate.covariance.kind not in ("cluster", "HAC") or estimate.covariance.factors is None:
            return None
        solved = np.linalg.lstsq(self.columns, np.column_stack([self.within, self.gap]), rcond=None)[0]
        barred = np.linalg.svd(solved[:, :-1])[0][:, -self.extra :].T
        root, gap = estimate.sigma * barred @ estimate.covariance.factors[0], barred @ solved[:, -1]
        statistic = float(np.square(np.linalg.lstsq(root, gap, rcond=None)[0]).sum()) / self.extra
        df = float(estimate.freedom(barred).min())
        spare = df - self.extra + 1  # Hotelling's
        return (statistic * spare / df, spare) if spare > 0 else (np.nan, df)


def _draws(large: CurveModel, X: Array, mean: Array) -> bool:
    problem = large.problem(Chunk(X, mean[:, None]))
    goal = _SAME**2 * (problem.scatter + 1e-8 * problem.energy)
    for attempt in (lambda: polish(problem, large.slopes.values), lambda: search(problem)):
        if (found := attempt()) is not None and found.converged and found.rss <= goal:
            return True
    return False


def nested_in(smaller: Result, larger: Result) -> NestedIn | None:
    """None also where a penalty or a shape leaves the count of coefficients in doubt."""
    small, large = smaller.model, larger.model
    if (
        not (isinstance(small, TermModel) and isinstance(large, TermModel))
        or small.loss.name != large.loss.name
    ):
        return None
    bent = any(
        own.alpha or len(own.term_df) or own.parts or "shape" in own.statistics for own in (small, large)
    )
    if bent or (extra := round(large.size - small.size)) < 1 or large.estimate.covariance.kind == "none":
        return None
    with np.errstate(all="ignore"):
        few, many = _probes((smaller, larger), _PROBES + 10 * large.design.size)
        kept = small.knows(few) & large.knows(many)
        if kept.sum() < 2 * large.design.size + 5:
            return None
        few, many = few[kept], many[kept]
        eta, columns = small.eta(few), large.whitened(many)
        if small.scale.forward != large.scale.forward:
            eta = large.scale.to(small.scale.back(eta))
        if not np.isfinite(eta).all():
            return None
        if large.loss.outputs > 1:
            columns = large.design.columns(many)
        gap = eta - large.eta(many)
        if isinstance(large, CurveModel):
            inside = _draws(large, many, large.scale.back(eta[:, 0]))
        else:
            inside = np.abs(_left_over(columns, gap)).max() <= _SAME * (np.ptp(eta) + np.abs(gap).max())
    return NestedIn(large, extra, columns, small.whitened(few), gap[:, 0]) if inside else None
