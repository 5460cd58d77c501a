"""Note what the folds' classifiers say of their held-out rows, as the one refit loop scores them."""

from dataclasses import field

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.models.base import Model
from batten.models.held_classes import HeldClasses
from batten.rows import Chunk
from batten.values import frozen


@frozen
class HeldOutProbabilities:
    """`seen` holds each fold's true classes, predicted classes, weights and log probabilities."""

    count: int
    seen: list[tuple[Array, Array, Array, Array | None]] = field(default_factory=list)

    @staticmethod
    def of(data: Data) -> "HeldOutProbabilities | None":
        """There is one only for classes in memory."""
        wanted = data.classes is not None and len(data.classes) > 1 and isinstance(data.rows, Chunk)
        return HeldOutProbabilities(np.size(data.classes)) if wanted else None  # type: ignore[arg-type]

    def note(self, model: Model, held: Chunk) -> None:
        held = held.take(model.knows(held.X)).weighed()
        if model.classes is not None and len(held):
            logs = model.log_probabilities(held.X) if model.has_probabilities else None
            self.seen.append((held.y[:, 0], model.predict(held.X)[:, 0], held.full_weights, logs))

    def account(self) -> HeldClasses | None:
        if not self.seen:
            return None
        y, predicted, weights = (np.concatenate([fold[j] for fold in self.seen]) for j in range(3))
        logs = [fold[3] for fold in self.seen if fold[3] is not None]
        whole = np.concatenate(logs) if len(logs) == len(self.seen) else None
        return HeldClasses.of(self.count, y.astype(np.intp), predicted.astype(np.intp), whole, weights)
