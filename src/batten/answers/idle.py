"""The inputs that a model does not use."""

import numpy as np

from batten.arrays import Array
from batten.models.result import Result


def idle_inputs(result: Result, X: Array) -> list[str]:
    """The inputs whose shuffling changes no prediction."""
    X, model, found = X[:200], result.model, []
    known, order = model.predict(X), np.random.default_rng(0).permutation(len(X))

    def differs(place: slice, rows: Array) -> bool:
        mixed = X.copy()
        mixed[:, place] = X[rows][:, place]
        return not model.knows(mixed).all() or bool(
            np.abs(model.predict(mixed) - known).max() > 1e-12 * np.ptp(known)
        )

    for name, (_, place) in result.schema.places.items():
        if not any(differs(place, rows) for rows in (order, np.roll(order, 1))):
            found.append(name)
    return found


def in_play(result: Result) -> Array:
    """Flag the columns of X that move the prediction of a complete row: neither unused, nor the mark of a gap."""
    schema, unused = result.schema, result.model.survey.unused
    marks = {getattr(fill, "flag", "") for fill in schema.filling.fills} if schema.filling else set()
    flags = np.array([item.column.name not in marks for item in schema.inputs])
    return flags if unused is None else flags & ~unused
