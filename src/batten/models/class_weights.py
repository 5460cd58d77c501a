"""class_weight, as scikit-learn defines it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, positive
from batten.data.training import Data
from batten.errors import InputError, listing, require_number
from batten.linear.working import mapped
from batten.rows import Chunk, Rows

ClassWeight = str | Mapping[Any, float] | None


def class_totals(classes: int, chunk: Chunk) -> Array:
    return np.bincount(chunk.y[:, 0].astype(np.intp), chunk.full_weights, classes)


def class_factors(class_weight: ClassWeight, data: Data) -> Array:
    """What multiplies the weight of each class's rows."""
    assert data.classes is not None
    labels = data.classes.tolist()
    if class_weight is None:
        return np.ones(len(labels))
    if class_weight == "balanced":
        totals = data.rows.reduce(partial(class_totals, len(labels)))
        return np.asarray(totals.mean() / positive(totals))
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f'class_weight must be "balanced" or a dict from class to weight, not {class_weight!r}.'
        )
    places = {key: j for j, label in enumerate(labels) for key in (label, str(label))}
    factors = np.ones(len(labels))
    unknown = [key for key in class_weight if key not in places]
    if unknown and len(class_weight) - len(unknown) < len(labels):
        raise InputError(f"class_weight names {listing(unknown)}, but the classes are {listing(labels)}.")
    for key in class_weight.keys() - unknown:
        factors[places[key]] = require_number(f"The weight of class {key!r}", class_weight[key], zero=False)
    return factors


def _reweighed(factors: Array, chunk: Chunk) -> Chunk:
    return replace(chunk, weights=chunk.full_weights * factors[chunk.y[:, 0].astype(np.intp)])


def as_evidence(class_weight: ClassWeight, data: Data, rows: Rows) -> Rows:
    """The rows under their classes' weights, in the units in which a penalty weighs them.

    Unequal weights hold less evidence than their sum, so they are scaled to the effective number of rows. Weights
    whose mean is below 1 are scaled up to it.
    """
    factors, survey = class_factors(class_weight, data), data.survey
    if class_weight is not None:
        totals = data.rows.reduce(partial(class_totals, len(factors)))
        factors = factors * (totals @ factors) / (totals @ factors**2)
    factors = factors / min(survey.weight / survey.n, 1.0)
    return rows if (factors == 1).all() else mapped(rows, partial(_reweighed, factors))
