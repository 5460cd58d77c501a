"""Which of a table's columns a formula reads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import polars as pl

from batten.api.roles import listed
from batten.data.checks import is_lazy
from batten.data.column_sample import default_names, has_names
from batten.data.columns import as_frame, level_names
from batten.data.files.batch import Options, find_column
from batten.data.files.labels import default_features
from batten.data.files.source import Source
from batten.data.frames import is_path, open_table
from batten.errors import InputError, OutsideDomain
from batten.wording import option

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
        raise InputError(f"The target and {option('formula')} both hold a formula. Give one.")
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
        raise InputError(
            f"With a formula, {option('features')} only says what a dot stands for. Leave it out."
        )
    declared = listed(options.get("categories"), batch)
    categories = [*declared, *formula.categories]
    others = (options.get(part) for part in ("weight", "group", "by"))
    taken = [*formula.left, *(find_column(name, batch) for name in others if name)]
    taken += listed(options.get("exclude"), batch)
    if formula.has_dot:
        formula = formula.over(features or default_features(source, taken, categories))
    formula.require_one_reading(
        [name for name in formula.categories if name not in declared and source.first.kind(name) == "number"]
    )
    return formula, {
        **options,
        "features": formula.columns or _any_input(source, taken),
        "categories": categories,
    }


@contextmanager
def rows_as_in(source: Source) -> Iterator[None]:
    """A fit counts only the rows that it was given. Reword its error to name the row or line of the source."""
    try:
        yield
    except OutsideDomain as error:
        if error.values and all(name in source.first.first.frame.columns for name in error.values):
            kinds = {name: source.first.kind(name) for name in error.values}
            for batch, typer in source.batches(list(kinds)) if set(kinds.values()) == {"number"} else ():
                same = pl.all_horizontal(pl.col(name) == value for name, value in error.values.items())
                found = pl.DataFrame([typer.read(batch, name, "number").alias(name) for name in kinds])
                if len(rows := found.select(same).to_series().arg_true()):
                    place = f"{batch.unit} {batch.lines[rows[0]]:,}" + (
                        f" of {batch.source}" if source.paths else ""
                    )
                    raise InputError(str(error).replace(f"at {error.place}", f"at {place}", 1)) from None
        raise


def formula_inputs(X: Any, formula: "Formula") -> Any:
    """An estimator's X, less the named columns that the formula leaves alone, and with `C(a)` as a category."""
    if formula.counts:
        raise InputError(
            "An estimator takes its target from y, so it cannot read cbind. Pass the shares as y and the trials as "
            f"sample_weight, with {option('loss', 'binomial')}, or use batten.fit."
        )
    frame = as_frame(X._meta if hasattr(X, "columns") else ()) if is_lazy(X) else as_frame(X)
    if frame is None or not has_names(frame):
        if not formula.categories or is_lazy(X) or np.ndim(X) != 2:
            return X
        frame = nw.from_native(pl.DataFrame(np.asarray(X), list(default_names(np.shape(X)[1])), orient="row"))
        names = frame.columns
    else:
        used = (
            formula.over(frame.columns).columns
            or [name for name in frame.columns if name != formula.target][:1]
        )
        names = [name for name in frame.columns if name in used]
    formula.require_columns([*frame.columns, formula.target])
    numbers = [name for name in names if name in formula.categories and frame.schema[name].is_numeric()]
    formula.over(names).require_one_reading(numbers)
    if is_lazy(X):
        return X[names].astype(dict.fromkeys(numbers, str))
    return frame.select(names).with_columns(*(_as_category(frame[name]) for name in numbers)).to_native()


def _as_category(column: Any) -> Any:
    """A gap is left for the usual check to refuse."""
    if column.null_count() or not column.is_finite().all():
        return column
    levels = level_names(column.to_list()).tolist()
    named = column.cast(nw.String).scatter(list(range(len(column))), levels)
    return named.cast(nw.Enum(sorted(set(levels), key=float)))
