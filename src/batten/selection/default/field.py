"""What the families of models compete on, and what each of them enters."""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array, positive
from batten.data.training import Data
from batten.errors import BattenWarning, collect_warnings
from batten.linalg.eigen import symmetric_eigen
from batten.models.base import Model
from batten.models.result import Result
from batten.selection.folds import Split, splits_of
from batten.selection.smooth.regression import Regression, best_of, contenders
from batten.selection.smooth.stage import Sample
from batten.terms.design import Design
from batten.terms.scale import LOG, Scale

_MUCH_WORK = 1e7
_WILD = 10
"""A prediction so many widths beyond the target's range could be no more wrong."""


@dataclass(frozen=True)
class Entrant:
    """`held_out` has a prediction for each row of the sample, or NaN. `fit` fits it to all of the data.

    `length` is how much there is to read, in coefficients: infinite for a model that is no short equation. `charge`
    is in parameters too, and pays for choices that `held_out` did not make again. `inputs` are those that it picked.
    `alone` is the `model` and the `curve` that search its family by itself.
    `fuller` fits the model that it was cut from. `shorter` may give one that takes its place once it has won.
    """

    family: str
    description: str
    size: float
    length: float
    held_out: Array
    fit: Callable[[], Result | None]
    charge: float = 0.0
    inputs: Set[str] = frozenset()
    alone: tuple[str, str | None] | None = None
    fuller: Callable[[], Model] | None = None
    shorter: Callable[[], "Entrant | None"] | None = None

    @cached_property
    def outcome(self) -> tuple[Result | None, list[BattenWarning]]:
        """The warnings wait, since only the winner's count."""
        with collect_warnings() as raised:
            return self.fit(), raised

    @property
    def result(self) -> Result | None:
        """None if all of the data show a flaw that the sample did not."""
        return self.outcome[0]


@dataclass(frozen=True)
class Field:
    """What the families share. `covariance` is resolved. `simple` lets a shorter model cost a little accuracy."""

    sample: Sample
    cv: Any
    seed: int
    covariance: str
    simple: bool

    @cached_property
    def data(self) -> Data:
        """The sample as data of its own."""
        whole = self.sample.data
        return whole if whole.rows is self.sample.rows else replace(whole, rows=self.sample.rows.renumbered())

    @cached_property
    def scales(self) -> list[Regression]:
        return contenders(self.sample)

    @cached_property
    def smooth(self) -> Regression:
        return best_of(self.scales)

    @cached_property
    def splits(self) -> list[Split]:
        count = 10 if len(self.sample.rows) <= 500 and self.sample.rows.width <= 100 else 5
        return self.sample.splits or splits_of(self.sample.rows.renumbered(), self.cv or count, self.seed)

    def gathered(self, parts: Any, others: Array | float = np.nan) -> Array:
        """Put each split's predictions in their rows' places. Rows that no split holds out get `others`."""
        values = np.full(len(self.sample.rows), others)
        for (_, test), part in zip(self.splits, parts, strict=True):
            values[test] = np.where(np.isnan(part), np.inf, part)
        y = self.sample.rows.y
        return np.clip(values, y.min() - _WILD * np.ptp(y), y.max() + _WILD * np.ptp(y))


def _orthonormal(A: Array) -> Array:
    """A basis of A's columns. Many well-conditioned ones get it from their Gram matrix, which is quicker."""
    if len(A) * A.shape[1] ** 2 > _MUCH_WORK:
        values, vectors = symmetric_eigen(A.T @ A)
        if values[0] > 1e-7 * values[-1]:
            return np.asarray(A @ (vectors / np.sqrt(values)))
    U, singular, _ = np.linalg.svd(A, full_matrices=False)
    return np.asarray(U[:, singular > 1e-11 * singular[0]])


def left_out(Z: Array, y: Array, w: Array, splits: list[Split] | None) -> Array:
    """Least squares' prediction for each row without it, or without its split.

    A row of leverage 1 cannot be predicted from the others, and misses by what theory expects.
    """
    A, b = Z * np.sqrt(w)[:, None], (y - y[0]) * np.sqrt(w)
    if splits is not None:
        values = np.full(len(y), np.nan)
        for train, test in splits:
            values[test] = y[0] + Z[test] @ np.linalg.lstsq(A[train], b[train], rcond=1e-11)[0]
        return values
    U = _orthonormal(A)
    (n, rank), slack, residuals = U.shape, 1 - np.square(U).sum(axis=1), b - U @ (U.T @ b)
    expected = np.sqrt(residuals @ residuals / (n - rank) * (1 + rank / n)) if n > rank else np.inf
    return y - np.where(slack > 1e-6, residuals / np.maximum(slack, 1e-6), expected) / np.sqrt(w)


def terms_left_out(sample: Sample, design: Design, scale: Scale) -> Array:
    """`left_out` for terms on the target's own, root or log scale, in its units and corrected to its mean."""
    w, target, Z = sample.weights, scale.to(sample.rows.y[:, 0]), design.columns(sample.rows.X)
    Z[:, 1:] -= Z[:, 1:].mean(axis=0)
    eta = left_out(Z / positive(np.abs(Z).max(axis=0)), target, w, sample.splits)
    if not scale.bends:
        return eta
    misses, w = np.nan_to_num(np.clip(target - eta, -1e100, 1e100)), w * ~np.isnan(eta)
    corrected = scale.to_mean(np.average(scale.biases(misses), weights=w))
    return corrected.back(np.minimum(eta, 700) if scale.forward == LOG.forward else eta)
