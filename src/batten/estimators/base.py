"""What every model shares: one record of its fit, from which its attributes and its file are made."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from batten import threads
from batten.arrays import Array, Matrix
from batten.data.pairing import warn_if_indexes_differ
from batten.data.schema import Schema
from batten.errors import BattenWarning, collect_warnings, warn
from batten.estimators.lazy import lazily
from batten.estimators.validation import Data, encode_inputs
from batten.linear.fit import GlobalFit
from batten.present.summary import Summary, choice_sections, swing_remarks
from batten.selection.assessment import Assessment
from batten.selection.rule import Contest
from batten.tables import Paragraphs, Section


@dataclass(frozen=True)
class Record:
    """Everything that a fit learned. `fit` is the frozen result of the model's own array functions."""

    schema: Schema
    targets: tuple[str, ...]
    flat: bool
    fit: Any
    ladder: Array | None = None
    descent: Any = None
    classes: Array | None = None
    running: Any = None
    notes: tuple[str, ...] = ()
    assessment: Assessment | None = None
    contest: Contest | None = None
    wider: GlobalFit | None = None
    """The fit of a higher degree that gives the bands, where the degree was chosen."""
    refused: tuple[int, ...] = ()
    """The degrees that scored better than the chosen one, but could swing between the rows."""


class Model(BaseEstimator, ABC):
    _record: Record
    _takes_sparse: ClassVar[bool] = False
    # Like scikit-learn's group splitters, a model asks for groups without being told to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    @abstractmethod
    def _prepare(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Data:
        """Check the training data."""

    @abstractmethod
    def _solve(self, data: Data) -> Record:
        """Check the settings and fit, without storing anything."""

    @abstractmethod
    def _attributes(self) -> dict[str, Any]:
        """The public attributes that the record gives rise to."""

    @abstractmethod
    def _extrapolating(self, X: Matrix) -> Array: ...

    @abstractmethod
    def _title(self) -> str: ...

    @property
    @abstractmethod
    def _ladder_metric(self) -> str: ...

    @abstractmethod
    def summary(self) -> Summary:
        """Describe the fit."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to X, an array or a frame. Rows with the same value in `groups` share a fold."""
        warn_if_indexes_differ(X, y=y, sample_weight=sample_weight, groups=groups)
        return self._fit(self._prepare(X, y, sample_weight, groups))

    def _fit(self, data: Data, solve: Callable[[Data], Record] | None = None) -> Self:
        return self._adopt(*self._solved(data, solve or self._solve))

    def _solved(self, data: Data, solve: Callable[[Data], Record]) -> tuple[Record, list[BattenWarning]]:
        with collect_warnings() as raised, threads.single_blas:
            return solve(data), raised

    def _adopt(self, record: Record, raised: list[BattenWarning]) -> Self:
        self._store(replace(record, notes=tuple(map(str, raised))))
        for warning in raised:
            warn(warning)
        return self

    def _store(self, record: Record) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._record = record
        attributes = {"n_features_in_": record.schema.count, "ladder_": record.ladder, **self._attributes()}
        if record.descent is not None:
            descent = record.descent
            attributes |= {"history_": descent.history(record.flat), "converged_": descent.converged}
            attributes |= {"n_iter_": descent.iterations, "n_updates_": descent.updates}
        if record.schema.named:
            attributes["feature_names_in_"] = np.array(
                [column.name for column in record.schema.columns], dtype=object
            )
        self.__dict__.update(attributes)

    def __sklearn_is_fitted__(self) -> bool:
        return "_record" in vars(self)

    @property
    def _fitted(self) -> Record:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._record

    def _inputs(self, X: Any) -> Matrix:
        return encode_inputs(X, self._fitted.schema, type(self).__name__, sparse=self._takes_sparse)

    def _summary(self, title: str, body: list[Section], remarks: list[str], **tables: Any) -> Summary:
        record = self._fitted
        sections = choice_sections(record.ladder, record.contest, self._ladder_metric)
        if record.assessment is not None:
            sections.append(Paragraphs("Error on new rows", [str(record.assessment)]))
        remarks = [
            f"{name} counts in {measure}." for name, measure in record.schema.units().items()
        ] + remarks
        remarks += swing_remarks(record.refused)
        remarks += [
            f"The levels of {column.name} are compared with {column.levels[0]!r}."
            for column in record.schema.columns
            if column.levels and column.baseline and "terms" in tables
        ]
        closing = [
            Paragraphs(name, lines)
            for name, lines in (("Notes", remarks), ("Warnings", record.notes))
            if lines
        ]
        return Summary(title, [*sections, *body, *closing], ladder=record.ladder, **tables)

    @lazily
    def extrapolating(self, X: Any) -> Array:
        """Flag rows outside the training data: beyond an input's range, or an unseen combination of inputs."""
        with threads.single_blas:
            return self._extrapolating(self._inputs(X))

    def plot(self, ax: Any = None, *, kind: str = "fit", X: Any = None, y: Any = None, at: Any = None) -> Any:
        """Draw on matplotlib Axes, and return them: one, or an array for a plot of several panels.

        `kind` is "fit", "ladder" or "residuals"; "descent" or "loss" after an iterative solver; "weights" for
        a local fit `at` one query; or "lift" for a classifier of two inputs. Without `X` and `y`, the points
        are the training rows, or an even sample of them.
        """
        from batten.estimators.plotting import panels
        from batten.present.plots.canvas import draw

        with collect_warnings(), threads.single_blas:
            return draw(panels(self, kind, X, y, at), ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `batten.load` opens. A failed save leaves the old file intact."""
        from batten.estimators.storage import save

        save(self, path)
