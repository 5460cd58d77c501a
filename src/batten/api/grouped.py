"""One model for each level of a column, as `batten fit --by` saves them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batten.api.frames import library_for
from batten.api.using import Fitted, result_of, saved_form
from batten.arrays import Array
from batten.data.columns import as_frame, from_series
from batten.data.frames import as_polars
from batten.errors import InputError, listing
from batten.models.result import Result
from batten.present.frames import in_library, stacked
from batten.present.groups import groups_json, groups_summary, overview, skipped_notes
from batten.present.summary import Summary
from batten.store.model_file import write_models


@dataclass(frozen=True)
class Grouped:
    """`models` maps each level of the column `by`, as text, to its fitted model.

    `skipped` gives the reason for each level that has none.
    """

    by: str
    models: Mapping[str, Any]
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def classes_(self) -> Array:
        classes = [result_of(model).classes for model in self.models.values()]
        if classes[0] is None:
            raise AttributeError("These models predict numbers, so they have no classes_.")
        return np.unique(np.concatenate(classes))  # type: ignore[arg-type]

    def predict(self, X: Any) -> Array:
        """Predict each row of a frame with the model of its group."""
        frame = as_frame(as_polars(X) if isinstance(X, dict) else X)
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

    def _results(self) -> dict[str, Result]:
        return {level: saved_form(model).result for level, model in self.models.items()}

    def summary(self, level: float = 0.95) -> Summary:
        """Each group's summary, and a table of them all."""
        return groups_summary(self.by, self._results(), self.skipped, level)

    def to_dict(self) -> dict[str, Any]:
        return groups_json(self.by, self._results(), self.skipped)

    def to_frame(self, by: str = "term", *, level: float = 0.95, library: str | None = None) -> Any:
        """The groups' tables, as `Fit.to_frame` gives them, with each row's level in the first column."""
        fits = {name: getattr(model, "result_", model) for name, model in self.models.items()}
        tables = {name: fit.to_frame(by, level=level) for name, fit in fits.items()}
        return in_library(stacked(self.by, tables), library_for(None, library))

    def report(self, path: str | os.PathLike[str]) -> None:
        from batten.present.chapter import write_report

        headed = {f"{self.by} = {level}": result for level, result in self._results().items()}
        write_report(path, headed, skipped_notes(self.by, self.skipped), [overview(self.by, self._results())])

    def save(self, path: str | os.PathLike[str], *, rows: bool = True) -> None:
        write_models(path, self.by, {level: saved_form(model) for level, model in self.models.items()}, rows)


def members(saved: Fitted | Grouped) -> dict[str, Any]:
    """A group's models by headings such as "site = A", or a single model under an empty one."""
    if isinstance(saved, Grouped):
        return {f"{saved.by} = {level}": model for level, model in saved.models.items()}
    return {"": saved}


def notes_of(fitted: Fitted | Grouped) -> list[str]:
    """What was done to the data on the user's behalf."""
    notes = list(result_of(list(members(fitted).values())[-1]).provenance.get("notes", ()))
    return notes + (skipped_notes(fitted.by, fitted.skipped) if isinstance(fitted, Grouped) else [])


def formula_of(fitted: Fitted | Grouped) -> str | None:
    return result_of(next(iter(members(fitted).values()))).provenance.get("settings", {}).get("formula")


def assembled(by: str | None, models: Mapping[str, Any]) -> Any:
    """What a model file stands for: its one model, or a group of them."""
    return models[""] if by is None else Grouped(by, models)
