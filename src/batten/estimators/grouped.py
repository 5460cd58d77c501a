"""One model for each level of a column, as `batten fit --by` saves them."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data.columns import as_frame, from_series
from batten.errors import InputError, listing
from batten.estimators.base import Model


@dataclass(frozen=True)
class Grouped:
    """`models` maps each level of the column `by`, as text, to its fitted model."""

    by: str
    models: dict[str, Model]

    @property
    def classes_(self) -> Array:
        return np.unique(np.concatenate([model.classes_ for model in self.models.values()]))

    def predict(self, X: Any) -> Array:
        """Predict each row of a frame with the model of its group."""
        frame = as_frame(X)
        if frame is None or self.by not in frame.columns or not len(frame):
            raise InputError(
                f"X must be a frame with rows and the column {self.by!r}, which picks each row's model."
            )
        values = from_series(self.by, frame.get_column(self.by))
        levels = values.data.astype(str)
        unknown = sorted(set(levels.tolist()) - set(self.models))
        if unknown:
            raise InputError(
                f"There is no model for {self.by} {listing(unknown)}. The groups are {listing(self.models)}."
            )
        rows = {level: np.flatnonzero(levels == level) for level in np.unique(levels).tolist()}
        parts = [self.models[level].predict(frame[at].to_native()) for level, at in rows.items()]
        return np.concatenate(parts)[np.argsort(np.concatenate(list(rows.values())))]

    def save(self, path: str | os.PathLike[str]) -> None:
        from batten.estimators.storage import save

        save(self, path)


def members(saved: Model | Grouped) -> dict[str, Any]:
    """A group's models by headings such as "site = A", or a single model under an empty one."""
    if isinstance(saved, Grouped):
        return {f"{saved.by} = {level}": model for level, model in saved.models.items()}
    return {"": saved}
