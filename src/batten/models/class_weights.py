"""class_weight, as scikit-learn defines it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, positive
from batten.data.training import Data
from batten.errors import InputError, listing, require_number
from batten.rows import Chunk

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
