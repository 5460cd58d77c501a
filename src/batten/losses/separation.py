"""Name the terms along which a likelihood rises without end."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array, positive
from batten.errors import ConvergenceWarning, collect_warnings, listing, warn
from batten.fitting.coordinates import Coordinates
from batten.fitting.problem import LossProblem
from batten.linalg.double import Double
from batten.losses.loss import Loss
from batten.rows import Chunk

_MOST_TRIED = 30
_MOST_ROWS = 20_000


def _escaping_columns(problem: LossProblem, escape: Array) -> Array:
    coordinates, survey = problem.coordinates, problem.survey
    Z = problem.design.columns(np.vstack([survey.rows.X, survey.low, survey.high]))
    sizes = np.abs(np.where(np.isfinite(Z), Z - coordinates.centre, 0.0)).max(axis=0)[:, None]
    direction = (coordinates.mix @ Double.of(escape.reshape(-1, problem.size).T)).hi
    direction[np.abs(direction) * positive(sizes) < 1e-3 * np.abs(direction * sizes).max()] = 0.0
    direction[0] -= coordinates.centre @ direction
    moves = (np.abs(direction) * positive(sizes)).max(axis=1)
    return np.asarray(moves > 1e-3 * moves[problem.design.intercept :].max(initial=0.0))


def _needed_terms(loss: Loss, problem: LossProblem, suspects: list[int]) -> list[int]:
    """Where the classes are wholly apart, every coefficient grows. Drop the terms that they stay apart without."""
    design, kept = problem.design, suspects
    if (
        not isinstance(problem.rows, Chunk)
        or problem.n > _MOST_ROWS
        or len(suspects) * loss.outputs > _MOST_TRIED
    ):
        return suspects
    for term in reversed(suspects):
        if len(rest := [other for other in kept if other != term]):
            fewer = replace(design, terms=[design.terms[i] for i in rest])
            with collect_warnings():
                coordinates = Coordinates.of(fewer, problem.rows, problem.survey, np.zeros(fewer.size, bool))
            if (
                loss.minimise(LossProblem(coordinates, problem.rows, problem.survey).holding(False)).escape
                is not None
            ):
                kept = rest
    return kept


def warn_of_separation(loss: Loss, problem: LossProblem, escape: Array) -> tuple[list[str], Array]:
    """Returns the names of the columns at fault, and flags for the coefficients that are on their way to infinity."""
    design, moving = problem.design, _escaping_columns(problem, escape)
    suspects = [i for i, place in enumerate(design.places) if moving[place].any()]
    everything = len(suspects) == len(design.terms) and problem.precision is None
    names = [
        name
        for i in (_needed_terms(loss, problem, suspects) if everything else suspects)
        for name, moves in zip(design.terms[i].names, moving[design.places[i]], strict=True)
        if moves
    ]
    classes = problem.survey.y_high[0] <= loss.outputs
    warn(
        ConvergenceWarning(
            f"{listing(names or ['intercept'])} {'separate' if names[1:] else 'separates'} "
            f"{'the classes' if classes else 'some rows whose counts are all 0'}. With separable data the best "
            "coefficients are infinite: those shown are arbitrary in size and have no standard errors. Merge rare "
            "levels, drop such a term, or add rows."
        )
    )
    return names, moving
