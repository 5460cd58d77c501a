"""The best short equation for some data, with what the same search predicts for held-out rows."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array, spans
from batten.data.schema import Schema
from batten.errors import InputError
from batten.linalg.survey import Survey
from batten.rows import Chunk
from batten.selection.assessment import effective_rows
from batten.selection.equations.additive import additive_laws, predict_law
from batten.selection.equations.batch import EquationBatch
from batten.selection.equations.equation import Equation
from batten.selection.equations.pool import Pool, Screen
from batten.selection.equations.score import Target
from batten.selection.folds import Split
from batten.selection.rule import Scores, simplest_adequate
from batten.selection.sample import drawn
from batten.values import frozen
from batten.wording import option

MOST_ROWS = 4000
MOST_COLUMNS = 5000
_LEAST_ROWS = 500
_MOST_CELLS = 2_000_000
_MOST_SETS = 48
_FEWEST_STRETCHES = 10


@frozen
class Found:
    """The equation for all rows. For each split, the equation for its training rows, and the predictions of
    that one for its test rows, in the target's units."""

    equation: Equation
    rivals: Sequence[Equation]
    held_out: Sequence[Array]


def require_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(
            f"The search for an equation takes up to {MOST_COLUMNS:,} columns, not {width:,}. "
            f"Name fewer features, or use {option('model', 'linear')}."
        )


def _room(width: int) -> int:
    """How many rows a search sees."""
    return int(np.clip(_MOST_CELLS // width, _LEAST_ROWS, MOST_ROWS))


def _search(
    schema: Schema, chunk: Chunk, survey: Survey, splits: Sequence[Split], share: float, transforms: bool
) -> Found:
    """`share` is the evidence in one row, below 1 where rows are not independent."""
    rows = np.flatnonzero(chunk.full_weights > 0)
    if len(rows) > 1.2 * _room(chunk.width):
        rows = rows[drawn(survey, _room(chunk.width) / len(rows), chunk, seed=1)[rows]]
    used = np.zeros((1 + len(splits), len(chunk)), bool)
    used[0] = True
    for flags, (train, _) in zip(used[1:], splits, strict=True):
        flags[train] = True
    tests, used = [rows[:0], *(test for _, test in splits)], used[:, rows]
    used[~used.any(axis=1), 0] = True
    pool = Pool.of(schema, chunk.X, survey)
    target = Target.of(
        chunk.y[rows, 0], chunk.full_weights[rows], float(survey.y_low[0]) if transforms else -np.inf
    )
    if survey.y_constant[0] or not pool.offered:
        means = used @ (target.weights * target.y) / (used @ target.weights) * target.unit
        constants = [np.full(len(test), mean) for test, mean in zip(tests, means, strict=True)]
        return Found(Equation(), [Equation()] * len(splits), constants[1:])

    screen = Screen(pool, rows) if pool.is_wide else None
    equations, predictions = list[Equation](), list[Array]()
    for part in spans(len(used), 1 if screen else _MOST_SETS):
        own = screen.chosen(target.centred[:2], target.weights, used[part.start]) if screen else pool
        batch = EquationBatch(own, rows, target, used[part], share)
        found, predicted = [batch.equation(at) for at in range(len(used[part]))], batch.predict(tests[part])
        for at, law in additive_laws(batch, rows, found).items() if transforms else ():
            found[at], predicted[at] = law, predict_law(law, batch, tests[part][at])
        found = [equation.plainest() for equation in found]
        equations, predictions = equations + found, predictions + predicted
    return Found(equations[0], equations[1:], predictions[1:])


def held_out_scores(chunk: Chunk, splits: Sequence[Split], *predictions: Sequence[Array]) -> Scores:
    """The squared errors of some candidates, each of which has one array of predictions for each split."""
    y, weights = chunk.y[:, 0], chunk.full_weights
    losses = [
        [weights[test] @ np.square(part - y[test]) for part, (_, test) in zip(own, splits, strict=True)]
        for own in predictions
    ]
    return Scores(np.array(losses), np.array([weights[test].sum() for _, test in splits]))


def least_share(chunk: Chunk, blocked: bool) -> float:
    """How little evidence a row may hold: in a group, in a series, or among very uneven weights."""
    rows = chunk.weighed()
    counts = [len(rows), _FEWEST_STRETCHES if blocked else len(rows)]
    if rows.groups is not None:
        counts.append(len(np.unique(rows.groups)))
    effective = effective_rows(rows.full_weights)
    return min(*counts, effective if effective < len(rows) / 2 else len(rows)) / len(rows)


def find_equation(
    schema: Schema,
    chunk: Chunk,
    survey: Survey,
    splits: Sequence[Split] = (),
    blocked: bool = False,
    transforms: bool = True,
) -> Found:
    """Search all of `chunk`, and each split's training rows afresh, in one batch.

    `survey` covers every row that the equation must serve, of which `chunk` may be a sample. Rows in groups,
    in a `blocked` series or of very uneven weight may hold less evidence than their number says. The search
    is then run with less and less, and the splits decide. `transforms` offers the target's root and logarithm.
    """
    least = least_share(chunk, blocked) if len(splits) > 1 else 1.0
    shares = [1.0, least**0.5, least] if least < 1 else [1.0]
    found = [_search(schema, chunk, survey, splits, share, transforms) for share in shares]
    if len(found) == 1:
        return found[0]
    scores = held_out_scores(chunk, splits, *(each.held_out for each in found))
    return found[simplest_adequate(scores, np.array([each.equation.size for each in found]))]
