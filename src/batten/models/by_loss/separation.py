"""Name the terms along which a likelihood rises without end."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array, positive
from batten.errors import ConvergenceWarning, collect_warnings, listing, warn
from batten.linalg.double import Double
from batten.models.by_loss.coordinates import Coordinates
from batten.models.by_loss.method import Method, Task
from batten.models.by_loss.model import LossModel
from batten.rows import Chunk

_MOST_TRIED = 30


def _escaping_columns(task: Task, escape: Array) -> Array:
    coordinates, survey = task.coordinates, task.survey
    Z = coordinates.design.columns(np.vstack([survey.rows.X, survey.low, survey.high]))
    sizes = np.abs(np.where(np.isfinite(Z), Z - coordinates.centre, 0.0)).max(axis=0)
    direction = (coordinates.mix @ Double.of(escape[:, None])).hi[:, 0]
    direction[np.abs(direction) * positive(sizes) < 1e-3 * np.abs(direction * sizes).max()] = 0.0
    direction[0] -= coordinates.centre @ direction
    moves = np.abs(direction) * positive(sizes)
    return np.asarray(moves > 1e-3 * moves[coordinates.design.intercept :].max(initial=0.0))


def _needed_terms(method: Method, task: Task, suspects: list[int]) -> list[int]:
    """Where the classes are wholly apart, every coefficient grows. Drop the terms that they stay apart without."""
    design, kept = task.coordinates.design, suspects
    if not isinstance(task.rows, Chunk) or task.n > 20_000 or len(suspects) > _MOST_TRIED:
        return suspects
    for term in reversed(suspects):
        if len(rest := [other for other in kept if other != term]):
            with collect_warnings():
                fewer = Coordinates.of(
                    replace(design, terms=[design.terms[i] for i in rest]), task.rows, task.survey
                )
            if method.solve(Task(fewer, task.rows, task.survey).holding(False)).escape is not None:
                kept = rest
    return kept


def warn_of_separation(method: Method, model: LossModel, task: Task, escape: Array) -> LossModel:
    """Returns the model without standard errors for the coefficients that are on their way to infinity."""
    design, moving = model.design, _escaping_columns(task, escape)
    suspects = [i for i, place in enumerate(design.places) if moving[place].any()]
    everything = len(suspects) == len(design.terms) and task.precision is None
    names = [
        name
        for i in (_needed_terms(method, task, suspects) if everything else suspects)
        for name, moves in zip(design.terms[i].names, moving[design.places[i]], strict=True)
        if moves
    ]
    what = "the classes" if task.survey.y_high[0] <= 1 else "some rows whose counts are all 0"
    warn(
        ConvergenceWarning(
            f"{listing(names or ['intercept'])} separate{'s' * (len(names) < 2)} {what}, so the best coefficients are "
            "infinite. Those shown are arbitrary in size and have no standard errors. Merge rare levels, drop such a "
            "term, or add rows."
        )
    )
    estimate = replace(model.estimate, loose=model.estimate.loose | moving)
    return replace(model, estimate=estimate, statistics=model.statistics | {"separating": names})
