"""One model for each level of a column, as `batten fit --by` saves them."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args, overload

import numpy as np
import polars as pl

from batten import threads
from batten.answers.answer import Tabular
from batten.answers.derive import derive
from batten.api.by_rows import each_group, frame_in_order, in_order
from batten.api.fit import Fit
from batten.api.options import IntervalKind, TableKind
from batten.api.plates import Plate
from batten.api.using import FittedModel, result_of, saved_form
from batten.api.withholding import save, without_rows
from batten.arrays import Array
from batten.data.checks import Encoded, is_lazy
from batten.data.files.batch import Batch, Options
from batten.data.files.output import beside
from batten.data.files.selection import Dropped, read_columns
from batten.data.files.stream import with_categories
from batten.data.frames import as_polars, is_path, open_table
from batten.data.levels import respelt
from batten.data.libraries import in_library, library_for, library_of
from batten.data.overwriting import require_replaceable
from batten.data.untidy import kinds_of, leniency, spread, usable_rows
from batten.errors import BattenWarning, InputError, collect_warnings, require_choice, require_fraction, warn
from batten.models.result import Result
from batten.present.frames import stacked
from batten.present.groups import (
    Figures,
    by_group,
    groups_json,
    groups_summary,
    overview,
    short_summary,
    skipped_notes,
)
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

    `skipped` gives the reason for each level that has none, and `sizes` every level's rows, in the data's order.
    """

    by: str
    models: Mapping[str, Member]
    skipped: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict, repr=False)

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

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict each row of a frame, a dict of columns or a file with the model of its group.

        A row with a gap, an unseen level or no model gets NaN (None for a class), with one warning.
        """
        if return_std:
            both = self._array(X, lambda fit, rows: np.stack(fit.predict(rows, True), axis=1))
            return both[:, 0], both[:, 1]
        first = self._first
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

    @property
    def _first(self) -> Result:
        return result_of(next(iter(self.models.values())))

    def _array(self, X: Any, ask: Callable[[Fit, pl.DataFrame], Array], filler: Any = np.nan) -> Array:
        table, answers = each_group(self.by, self.models, X, ask)
        return in_order(table.height, answers, filler)

    def _table(self, title: str, frame: pl.DataFrame, level: float | None = None) -> Tabular:
        columns = {column.name: column.to_numpy() for column in frame}
        return Tabular(title, columns, level).fitted_with(self._first.library)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: IntervalKind = "confidence", *, sample_weight: Any = None
    ) -> Array:
        """As `Fit.predict_interval`. Like the methods below, it gives each row to the model of its group."""
        several = np.ndim(sample_weight) > 0
        table, answers = each_group(self.by, self.models, X, lambda fit, rows: (fit, rows))
        if several and len(sample_weight) != table.height:
            raise InputError(
                f"sample_weight must be one number, or one for each of the {table.height:,} rows."
            )
        limits = [
            (
                at,
                fit.predict_interval(
                    rows,
                    level,
                    kind,
                    sample_weight=np.asarray(sample_weight)[at] if several else sample_weight,
                ),
            )
            for at, (fit, rows) in answers
        ]
        return in_order(table.height, limits)

    def gradient(self, X: Any) -> Array:
        return self._array(X, Fit.gradient)

    def extrapolating(self, X: Any) -> Array:
        return self._array(X, Fit.extrapolating, True)

    def decision_function(self, X: Any) -> Array:
        return self._array(X, Fit.decision_function)

    def predict_proba(self, X: Any) -> Array:
        """In the order of `classes_`. A class that a group never showed has no chance there."""

        def chances(fit: Fit, rows: pl.DataFrame) -> Array:
            own = fit.predict_proba(rows)
            return np.asarray(own @ (np.asarray(fit.classes)[:, None] == self.classes_))

        return self._array(X, chances)

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def explain(self, rows: Any) -> Tabular:
        table, answers = each_group(self.by, self.models, rows, lambda fit, own: fit.explain(own))
        return self._table(
            answers[0][1].title, frame_in_order(table.height, [(at, own.frame()) for at, own in answers])
        )

    def invert(self, readings: Any, **options: Any) -> Tabular:
        """As `Fit.invert`, for a table with the columns `by` and the target. Plain numbers are put to every group."""
        target = self._first.targets[0]
        if isinstance(readings, Real | list | tuple | np.ndarray):
            values, levels = np.ravel(np.asarray(readings)), list(self.models)
            readings = {self.by: np.repeat(levels, len(values)), target: np.tile(values, len(levels))}

        def ask(fit: Fit, rows: pl.DataFrame) -> pl.DataFrame:
            return fit.invert(rows[target].to_numpy(), **options).frame()

        table, answers = each_group(self.by, self.models, readings, ask, [target])
        return self._table(
            "Readings", beside(table[[self.by]], frame_in_order(table.height, answers).to_dict())
        )

    def inverse_predict(self, y: Any, return_interval: bool = False, **options: Any) -> Any:
        """As `Fit.inverse_predict`, for a table with the columns `by` and the target."""
        target = self._first.targets[0]

        def ask(fit: Any, rows: pl.DataFrame) -> Array:
            found = fit.inverse_predict(rows[target].to_numpy(), return_interval, **options)
            return np.column_stack(found if return_interval else [found])

        table, answers = each_group(self.by, self.models, y, ask, [target])
        found = in_order(table.height, answers)
        return (found[:, 0], found[:, 1:]) if return_interval else found[:, 0]

    def derive(self, expression: str, level: float = 0.95) -> Tabular:
        """As `Fit.derive`, with a row for each group. One in which it has no value gets NaN."""
        level = require_fraction("level", level)
        each = [derive(result_of(model), expression, level, strict=False) for model in self.models.values()]
        columns = {
            name: pl.Series([getattr(own, name) for own in each])
            for name in ("estimate", "std_error", "low", "high")
        }
        return self._table(expression, beside(pl.DataFrame({self.by: list(self.models)}), columns), level)

    def plot(self, ax: Any = None, *, together: bool = False) -> Any:
        """A grid with a panel for each group, or `together` one panel with a colour for each. It returns the Axes."""
        from batten.present.plots.groups import draw_groups

        with collect_warnings(), threads.single_blas:
            return draw_groups(
                self.by, list(self.models), lambda level: result_of(self.models[level]), ax, together
            )

    def _results(self) -> dict[str, Result]:
        return {level: saved_form(model).result for level, model in self.models.items()}

    def _figures(self, level: float) -> dict[str, Figures]:
        with threads.single_blas:
            found = self.models.figures(level) if isinstance(self.models, Plate) else {}
            found |= {
                name: Figures.of(result_of(self.models[name]), level)
                for name in self.models
                if name not in found
            }
        found |= {name: Figures(self.sizes.get(name, 0), reason) for name, reason in self.skipped.items()}
        return {
            name: found[name]
            for name in dict.fromkeys([*self.sizes, *self.models, *self.skipped])
            if name in found
        }

    def summary(self, level: float = 0.95, *, details: bool = False) -> Summary:
        """Each group's summary, and a table of them all. Many groups with the same coefficients get only the table."""
        return summary_of(self, require_fraction("level", level), details, warned=False)

    def to_dict(self) -> dict[str, Any]:
        return groups_json(self.by, self._results(), self.skipped)

    def to_frame(
        self,
        by: TableKind | Literal["group"] = "term",
        data: Any = None,
        *,
        level: float = 0.95,
        library: Literal["polars", "pandas"] | None = None,
    ) -> "pl.DataFrame | pd.DataFrame":
        """The groups' tables, as `Fit.to_frame` gives them, with each row's level in the first column.

        By "group" there is a row for each, with its `rows`, its `status`, and each coefficient beside its limits.
        """
        kind, index = require_choice("by", by, ("group", *get_args(TableKind))), None
        if data is not None:
            if kind != "row":
                raise InputError('data= goes with by="row". Leave it out.')

            def added(fit: Fit, rows: pl.DataFrame) -> pl.DataFrame:
                return fit.to_frame("row", rows, level=level, library="polars")[:, rows.width :]

            table, answers = each_group(self.by, self.models, data, added)
            table = table if is_path(data) else as_polars(data)
            frame, index = (
                table.hstack(frame_in_order(table.height, answers)),
                data.index if library_of(data) == "pandas" else None,
            )
        elif kind == "group":
            frame = by_group(self.by, self._figures(require_fraction("level", level)))
        else:
            fits: dict[str, Any] = {
                name: getattr(model, "result_", model) for name, model in self.models.items()
            }
            frame = stacked(
                self.by, {name: fit.to_frame(by, level=level, library="polars") for name, fit in fits.items()}
            )
        return in_library(frame, library_for(data, library, self._first.library), index)

    def report(self, path: str | os.PathLike[str], *, rows: bool = True) -> None:
        from batten.present.chapter import write_report

        require_replaceable(path, "report")
        results = {level: own if rows else without_rows(own) for level, own in self._results().items()}
        headed = {f"{self.by} = {level}": result for level, result in results.items()}
        notes = skipped_notes(self.by, self.skipped if rows else _unexplained(self.skipped))
        figures = {level: Figures.of(result, 0.95) for level, result in results.items()}
        write_report(path, headed, notes, overview(self.by, figures, 0.95, results), rows, self.by)

    def save(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        require_replaceable(path, "model")
        save(path, self.by, {level: saved_form(model) for level, model in self.models.items()}, rows)


def summary_of(fits: Grouped, level: float, details: bool, warned: bool) -> Summary:
    """`warned` says that the reader has seen the fits' warnings already."""
    figures = fits._figures(level)
    short = None if details else short_summary(fits.by, fits._first, figures, level)
    return short or groups_summary(fits.by, fits._results(), fits.skipped, figures, level, details, warned)


def members(saved: FittedModel | Grouped) -> dict[str, Any]:
    """A group's models by headings such as "site = A", or a single model under an empty one."""
    if isinstance(saved, Grouped):
        return {f"{saved.by} = {level}": model for level, model in saved.models.items()}
    return {"": saved}


def notes_of(fitted: FittedModel | Grouped) -> list[str]:
    """What was done to the data on the user's behalf."""
    last = fitted.models[list(fitted.models)[-1]] if isinstance(fitted, Grouped) else fitted
    notes = list(result_of(last).provenance.get("notes", ()))
    return notes + (skipped_notes(fitted.by, fitted.skipped) if isinstance(fitted, Grouped) else [])


def formula_of(fitted: FittedModel | Grouped) -> str | None:
    return result_of(next(iter(members(fitted).values()))).provenance.get("settings", {}).get("formula")


def assembled(by: str | None, models: Mapping[str, Any]) -> Any:
    """What a model file stands for: its one model, or a group of them."""
    return models[""] if by is None else Grouped(by, models)
