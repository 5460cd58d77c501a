"""One model for each level of a column, as `batten fit --by` saves them."""

import os
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import numpy as np
import polars as pl

from batten.api.fit import Fit
from batten.api.options import TableKind
from batten.api.using import FittedModel, result_of, saved_form
from batten.api.withholding import save, without_rows
from batten.arrays import Array
from batten.data.checks import Encoded, is_lazy
from batten.data.files.batch import Batch, Options
from batten.data.files.selection import Dropped, read_columns
from batten.data.files.stream import with_categories
from batten.data.frames import open_table
from batten.data.levels import respelt
from batten.data.libraries import in_library, library_for
from batten.data.overwriting import require_replaceable
from batten.data.untidy import kinds_of, leniency, spread, usable_rows
from batten.errors import BattenWarning, warn
from batten.models.result import Result
from batten.present.frames import stacked
from batten.present.groups import groups_json, groups_summary, overview, skipped_notes
from batten.present.summary import Summary

if TYPE_CHECKING:
    import pandas as pd

Member = TypeVar("Member", bound=FittedModel, covariant=True)


def _predicted(model: FittedModel, part: pl.DataFrame, dropped: Dropped) -> tuple[Array, Array]:
    """Flags for the rows that a model can predict, and its predictions. `dropped` gains the other rows' causes."""
    result = result_of(model)
    inputs, usable, causes = usable_rows(with_categories(part), result.schema)
    usable[usable] = known = result.model.knows(inputs)
    dropped.causes += causes + Counter({"the model is not defined": int((~known).sum())})
    return usable, Fit(result).predict(Encoded(inputs[known]))


def _unexplained(skipped: Mapping[str, str]) -> dict[str, str]:
    """For a pickle, or a report without rows."""
    return dict.fromkeys(skipped, "The reason is left out, since it may quote a row.")


@dataclass(frozen=True)
class Grouped(Generic[Member]):
    """`models` maps each level of the column `by`, as text, to its fitted model.

    `skipped` gives the reason for each level that has none.
    """

    by: str
    models: Mapping[str, Member]
    skipped: dict[str, str] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"skipped": _unexplained(self.skipped)}

    def __copy__(self) -> "Grouped":
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Grouped":
        return Grouped(**deepcopy(vars(self), memo))

    @property
    def classes_(self) -> Array:
        classes = [result_of(model).classes for model in self.models.values()]
        if classes[0] is None:
            raise AttributeError("These models predict numbers, so they have no classes_.")
        return np.unique(np.concatenate(classes))  # type: ignore[arg-type]

    def owners(
        self, batch: Batch, levels: pl.Series, complete: Array, dropped: Dropped
    ) -> list[tuple[Any, Array]]:
        """Each model, with flags for the complete rows of its group. `dropped` counts the rows that have none."""
        levels = respelt(levels, self.models)
        orphans = complete & ~levels.is_in(list(self.models)).fill_null(False).to_numpy()
        dropped.causes.update(
            f"{self.by} = {level} has no model" for level in levels.filter(pl.Series(orphans))
        )
        dropped.count(batch, orphans)
        return [
            (model, complete & (levels == level).fill_null(False).to_numpy())
            for level, model in self.models.items()
        ]

    def predict(self, X: Any) -> Array:
        """Predict each row of a frame, a dict of columns or a file with the model of its group.

        A row with a gap, an unseen level or no model gets NaN (None for a class), with one warning.
        """
        first = result_of(next(iter(self.models.values())))
        nothing, filler = (np.empty(0), np.nan) if first.classes is None else (self.classes_[:0], None)
        if is_lazy(X):
            from batten.data.distributed import map_rows

            return map_rows(self.predict, X, np.full(0, filler))
        kinds = kinds_of(first.schema) | {self.by: "category"}
        fillable, optional = leniency(*(result_of(model).schema for model in self.models.values()))
        source = open_table(X, Options(expect=tuple(n for n in kinds if n not in optional))).as_read_for(
            first.schema
        )
        dropped, places, parts, count = Dropped(), [np.empty(0, int)], [nothing], 0
        for batch, typer in source.batches():
            frame, complete = read_columns(batch, typer, kinds, dropped, fillable, optional)
            for model, mine in self.owners(batch, frame[self.by], complete, dropped):
                if mine.any():
                    usable, predicted = _predicted(model, frame.filter(pl.Series(mine)), dropped)
                    places.append(count + np.flatnonzero(mine)[usable])
                    parts.append(predicted)
            count += frame.height
        rows, values = np.concatenate(places), np.concatenate(parts)
        if len(rows) < count:
            reasons = "; ".join(f"{cause} in {n:,}" for cause, n in dropped.causes.most_common(8))
            warn(BattenWarning(f"{count - len(rows):,} of {count:,} rows have no prediction: {reasons}."))
            return spread(values[np.argsort(rows)], np.isin(np.arange(count), rows), filler)
        return values[np.argsort(rows)]

    def _results(self) -> dict[str, Result]:
        return {level: saved_form(model).result for level, model in self.models.items()}

    def summary(self, level: float = 0.95, *, details: bool = False) -> Summary:
        """Each group's summary, and a table of them all."""
        return groups_summary(self.by, self._results(), self.skipped, level, details)

    def to_dict(self) -> dict[str, Any]:
        return groups_json(self.by, self._results(), self.skipped)

    def to_frame(
        self,
        by: TableKind = "term",
        *,
        level: float = 0.95,
        library: Literal["polars", "pandas"] | None = None,
    ) -> "pl.DataFrame | pd.DataFrame":
        """The groups' tables, as `Fit.to_frame` gives them, with each row's level in the first column."""
        fits: dict[str, Any] = {name: getattr(model, "result_", model) for name, model in self.models.items()}
        tables = {name: fit.to_frame(by, level=level, library="polars") for name, fit in fits.items()}
        return in_library(
            stacked(self.by, tables), library_for(None, library, result_of(next(iter(fits.values()))).library)
        )

    def report(self, path: str | os.PathLike[str], *, rows: bool = True) -> None:
        from batten.present.chapter import write_report

        require_replaceable(path, "report")
        results = {level: own if rows else without_rows(own) for level, own in self._results().items()}
        headed = {f"{self.by} = {level}": result for level, result in results.items()}
        notes = skipped_notes(self.by, self.skipped if rows else _unexplained(self.skipped))
        write_report(path, headed, notes, [overview(self.by, results)], rows)

    def save(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        require_replaceable(path, "model")
        save(path, self.by, {level: saved_form(model) for level, model in self.models.items()}, rows)


def members(saved: FittedModel | Grouped) -> dict[str, Any]:
    """A group's models by headings such as "site = A", or a single model under an empty one."""
    if isinstance(saved, Grouped):
        return {f"{saved.by} = {level}": model for level, model in saved.models.items()}
    return {"": saved}


def notes_of(fitted: FittedModel | Grouped) -> list[str]:
    """What was done to the data on the user's behalf."""
    notes = list(result_of(list(members(fitted).values())[-1]).provenance.get("notes", ()))
    return notes + (skipped_notes(fitted.by, fitted.skipped) if isinstance(fitted, Grouped) else [])


def formula_of(fitted: FittedModel | Grouped) -> str | None:
    return result_of(next(iter(members(fitted).values()))).provenance.get("settings", {}).get("formula")


def assembled(by: str | None, models: Mapping[str, Any]) -> Any:
    """What a model file stands for: its one model, or a group of them."""
    return models[""] if by is None else Grouped(by, models)
