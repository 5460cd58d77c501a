"""Which of a table's columns a formula reads."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import polars as pl

from batten.api.roles import listed
from batten.data.checks import is_lazy
from batten.data.columns import as_frame, level_names
from batten.data.files.batch import Options, find_column
from batten.data.files.selection import default_features
from batten.data.files.source import Source
from batten.data.frames import is_path, open_table
from batten.data.glimpse import default_names, has_names
from batten.errors import InputError

if TYPE_CHECKING:
    from batten.terms.formula import Formula


def named_formula(data: Any, target: str, options: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """Move a formula from the target to the options. A column's own name is never a formula."""
    if "~" not in target:
        return target, options
    with suppress(InputError):
        if is_path(data) and data != "-":
            data = open_table(data, Options(expect=(target,))).first.first.frame
        if target in (data if isinstance(data, Mapping) else getattr(data, "columns", ())):
            return target, options
    if options.get("formula") is not None:
        raise InputError("The target and --formula both hold a formula. Give one.")
    return "", {**options, "formula": target}


def _any_input(source: Source, taken: list[str]) -> list[str]:
    """A model needs an input even to be a constant. Take one without gaps, and by choice a number."""
    typer, batch = source.first, source.first.first
    kinds = {name: typer.kind(name) for name in batch.frame.columns if name not in taken}
    if not kinds:
        raise InputError(f"{source.name} has no column besides the target. Add one, even for a constant.")
    return [
        min(
            kinds,
            key=lambda name: (typer.read(batch, name, kinds[name]).null_count(), kinds[name] != "number"),
        )
    ]


def formula_columns(
    source: Source, formula: "Formula", target: str, options: Mapping[str, Any]
) -> tuple["Formula", Mapping[str, Any]]:
    """The formula with its dot filled in, and the options with its inputs and categories."""
    batch = source.first.first
    formula.require_columns(batch.frame.columns)
    if target and find_column(target, batch) != formula.target:
        raise InputError(f"The formula predicts {formula.target!r}, not {target!r}. Give the formula alone.")
    features = listed(options.get("features"), batch)
    if features and not formula.has_dot:
        raise InputError("With a formula, --features only says what a dot stands for. Leave it out.")
    categories = [*listed(options.get("categories"), batch), *formula.categories]
    others = (options.get(part) for part in ("weight", "group", "by"))
    taken = [formula.target, *(find_column(name, batch) for name in others if name)]
    if formula.has_dot:
        formula = formula.over(features or default_features(source, taken, categories))
    return formula, {
        **options,
        "features": formula.columns or _any_input(source, taken),
        "categories": categories,
    }


def formula_inputs(X: Any, formula: "Formula") -> Any:
    """An estimator's X, less the named columns that the formula leaves alone, and with `C(a)` as a category."""
    if is_lazy(X):
        frame = nw.from_native(X) if hasattr(X, "columns") else None
    elif (frame := as_frame(X)) is None or not has_names(frame):
        if not formula.categories or np.ndim(X) != 2:
            return X
        frame = nw.from_native(pl.DataFrame(np.asarray(X), list(default_names(np.shape(X)[1])), orient="row"))
        formula.require_columns([*frame.columns, formula.target])
        return _with_categories(frame, formula.categories)
    if frame is None:
        return X
    names = frame.collect_schema().names()
    formula.require_columns([*names, formula.target])
    used = formula.over(names).columns or [name for name in names if name != formula.target][:1]
    return _with_categories(frame.select([name for name in names if name in used]), formula.categories)


def _with_categories(frame: Any, names: list[str]) -> Any:
    for name in (
        name for name, kind in frame.collect_schema().items() if name in names and kind.is_numeric()
    ):
        if isinstance(frame, nw.LazyFrame):
            frame = frame.with_columns(nw.col(name).cast(nw.String))
        elif not frame[name].null_count() and frame[name].is_finite().all():
            levels = nw.new_series(
                name, level_names(frame[name].to_list()).tolist(), backend=frame.implementation
            )
            frame = frame.with_columns(levels.cast(nw.Enum(sorted(set(levels), key=float))))
    return frame.to_native()
