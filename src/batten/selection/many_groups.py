"""Among many groups that are each searched, chance alone bends a few of the straight ones."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from batten.models.result import Result

_FEWEST_GROUPS, _MOSTLY = 10, 0.6
_CHANCE = 0.05
"""The chance that any straight group at all is reported as bent."""


def _is_line(result: Result) -> bool:
    return result.model.degree in (0, 1)


def _chance_of_bend(result: Result) -> float:
    """The p-value of the model against a line in the same inputs. Picking its form counts as a term."""
    model, rows = result.model, result.model.survey.rows
    if len(rows) < model.survey.n or rows.width > len(rows) / 3:
        return 0.0
    X, y, root = rows.X, rows.y[:, 0], np.sqrt(rows.full_weights)
    Z = np.c_[root, (X - X.mean(axis=0)) / (np.ptp(X, axis=0) + 1e-300) * root[:, None]]
    gaps = (y - y.mean()) * root
    straight, bent = gaps - Z @ np.linalg.lstsq(Z, gaps)[0], (y - model.predict(X)[:, 0]) * root
    extra = max(model.size - Z.shape[1], 0) + 1
    df = max(len(y) - Z.shape[1] - extra, 1)
    return float(special.betainc(df / 2, extra / 2, min(bent @ bent / (straight @ straight or 1.0), 1.0)))


def bent_by_chance(results: Mapping[str, Result]) -> list[str]:
    """Where most groups of one input are lines, the others whose own rows do not rule a line out, allowing for how
    many groups had the chance."""
    searched = {
        level: own
        for level, own in results.items()
        if own.candidates and own.model.metric == "rmse" and own.schema.count == 1
    }
    if len(searched) < _FEWEST_GROUPS or sum(map(_is_line, searched.values())) < _MOSTLY * len(results):
        return []
    others = {level: own for level, own in searched.items() if not _is_line(own)}
    return [level for level, own in others.items() if _chance_of_bend(own) > _CHANCE / len(searched)]
