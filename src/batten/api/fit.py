"""`Fit`, the one model object."""

import os
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import polars as pl

from batten.api.answering import Answering
from batten.api.frames import table_of
from batten.api.options import TableKind
from batten.api.origin import Origin, run
from batten.api.using import Classifying, Exporting, Regressing
from batten.api.withholding import without_rows
from batten.arrays import Array
from batten.data.libraries import in_library, library_for, library_of
from batten.data.overwriting import require_replaceable
from batten.errors import InputError
from batten.models.result import Assessment, Result
from batten.present.json_object import json_object, named_coefficients
from batten.present.summary import Summary, summary
from batten.selection.rule import table
from batten.store.model_file import Saved
from batten.wording import option

if TYPE_CHECKING:
    import pandas as pd


class Fit(Answering, Exporting, Regressing, Classifying):
    """A fitted model, as `batten.fit` and the estimators' `result_` give it.

    New rows may be a frame, a dict of columns, an array or a file's path. After a search, gaps and unseen levels are
    filled in. Otherwise such a row gets NaN (None for a class), with one warning.
    """

    _lenient = _takes_sparse = True

    def __init__(self, result: Result, origin: Origin | None = None) -> None:
        self._result, self._origin = result, origin
        self._assessed = result.error is not None

    @property
    def kind(self) -> str:
        return self._result.model.kind

    @property
    def degree(self) -> int | None:
        return self._result.model.degree

    @property
    def classes(self) -> Array | None:
        return self._result.classes

    @property
    def intercept(self) -> float | dict[str, float]:
        """0 where the model has none. With several targets or more than two classes, a dict of one for each."""
        return named_coefficients(self._result).get("intercept", 0.0)

    @property
    def coefficients(self) -> dict[str, Any]:
        """By name, in the user's units."""
        return named_coefficients(self._result).get("coefficients", {})

    @property
    def standard_errors(self) -> dict[str, Any]:
        return named_coefficients(self._result).get("standard_errors", {})

    @property
    def error(self) -> Assessment | None:
        """The error on new rows, for the whole search. None, with a warning, where the rows are too few."""
        if not self._assessed:
            if self._origin is None:
                raise InputError(
                    "This model was saved without its error. Use batten.assess or a Holdout on data."
                )
            self._result, self._assessed = run(partial(self._origin.assessed, self._result)), True
        return self._result.error

    @property
    def candidates(self) -> Array:
        """A structured array of the models tried: `description`, `size`, `error`, `standard_error`, `chosen`."""
        rows = [asdict(item) for item in self._result.tried]
        kinds = {"description": str, "size": float, "error": float, "standard_error": float, "chosen": bool}
        return table(**{name: np.array([row[name] for row in rows], kind) for name, kind in kinds.items()})

    def alternatives(self) -> list["Fit"]:
        """The search's other models, shortest first, each more accurate than the one before. It searches again."""
        if not self._result.alternatives:
            return []
        if self._origin is None or self._origin.data is None:
            raise InputError(f"This fit did not keep its rows. Fit them again with {option('alternative')}.")
        return [Fit(*pair) for pair in self._origin.alternatives(self._result)]

    @property
    def provenance(self) -> dict[str, Any]:
        """The version and time, the data's name, rows and SHA-256, the settings, and what the reader noted."""
        return dict(self._with_provenance().provenance)

    def _with_error(self) -> Result:
        with suppress(InputError):  # the rows were not kept
            _ = self.error
        return self._reviewed()

    def _saved(self) -> Saved:
        self._with_error()
        return Saved(None, {}, self._with_provenance())

    def _restore(self, saved: Saved) -> None:
        self._result, self._origin = saved.result, None

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Each row's value or class; with `return_std`, also the standard error of the fitted mean."""
        if return_std:
            return Regressing.predict(self, X, True)
        return Regressing.predict(self, X) if self.classes is None else Classifying.predict(self, X)

    def summary(self, level: float = 0.95, *, details: bool = False) -> Summary:
        """The equation, its error, the coefficients with intervals at `level`, and any cautions.

        `details` adds the fit's statistics, its tests, and how the model was chosen.
        """
        return self._summary(self._with_error(), level, details)

    def _summary(self, result: Result, level: float = 0.95, details: bool = False) -> Summary:
        return summary(result, level, result.provenance.get("notes", ()), details)

    def to_dict(self) -> dict[str, Any]:
        """The object that `batten fit --json` prints, with keywords for flags in its notes and warnings."""
        result = self._with_error()
        reading = {
            "rows_dropped": result.provenance.get("rows_dropped", 0),
            "notes": list(result.provenance.get("notes", ())),
        }
        return json_object(result) | reading

    @overload
    def to_frame(
        self, by: TableKind = "term", data: Any = None, *, level: float = 0.95, library: Literal["polars"]
    ) -> pl.DataFrame: ...
    @overload
    def to_frame(
        self, by: TableKind = "term", data: Any = None, *, level: float = 0.95, library: Literal["pandas"]
    ) -> "pd.DataFrame": ...
    @overload
    def to_frame(
        self, by: TableKind = "term", data: Any = None, *, level: float = 0.95, library: None = None
    ) -> "pl.DataFrame | pd.DataFrame": ...
    def to_frame(
        self, by: TableKind = "term", data: Any = None, *, level: float = 0.95, library: str | None = None
    ) -> "pl.DataFrame | pd.DataFrame":
        """A table with a row for each "term", "candidate" or "row", or one for the "model".

        By row, the fit stands beside `data`, or else beside the rows that were fitted. `library` is "polars" or
        "pandas"; the default is that of `data`, whose index is kept, or of the data that were fitted, or else polars.
        """
        result, library = (
            self._with_error() if by == "model" else self._result,
            library_for(data, library, self._result.library),
        )
        kept = self._origin.data if self._origin else None
        frame = table_of(result, by, data, level, kept, self._read)
        return in_library(frame, library, data.index if library_of(data) == "pandas" else None)

    def report(self, path: str | os.PathLike[str], *, rows: bool = True) -> None:
        """Write a self-contained HTML page. It plots the data, unless `rows=False`. It replaces only a report."""
        from batten.present.chapter import write_report

        require_replaceable(path, "report")
        result = self._saved().result
        write_report(path, {"": result if rows else without_rows(result)}, rows=rows)

    def __repr__(self) -> str:
        return repr(self._summary(self._reviewed()))

    def _repr_html_(self) -> str:
        return self._summary(self._reviewed())._repr_html_()
