"""An array that tells the next step of a pipeline what its columns are called."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batten.arrays import Array


class LabelledArray(np.ndarray):
    """A slice or a copy has no `labels`, and the result of arithmetic is a plain array."""

    labels: tuple[str, ...] = ()

    @staticmethod
    def of(values: Array, labels: Sequence[str]) -> "LabelledArray":
        array = values.view(LabelledArray)
        array.labels = tuple(labels)
        return array

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
