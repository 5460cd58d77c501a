"""Give each new row to the model of its group, and put the answers back in the rows' order."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from batten.api.fit import Fit
from batten.api.using import FittedModel, result_of
from batten.arrays import Array
from batten.data.checks import is_lazy
from batten.data.files.batch import Options
from batten.data.files.selection import Dropped, read_columns
from batten.data.files.stream import with_categories
from batten.data.frames import open_table
from batten.data.levels import respelt
from batten.data.untidy import kinds_of
from batten.errors import BattenWarning, InputError, collect_warnings, warn


def _typed(by: str, first: FittedModel, X: Any, numbers: Collection[str]) -> pl.DataFrame:
    """The table, with the model's columns and these `numbers` read as the fit's were."""
    if is_lazy(X):
        raise InputError(
            "Of the methods of groups, only predict takes a Dask frame. Compute the frame first."
        )
    schema, parts = result_of(first).schema, []
    source = open_table(X, Options(expect=(by, *numbers))).as_read_for(schema)
    for batch, typer in source.batches():
        known = {name: kind for name, kind in kinds_of(schema).items() if name in batch.names}
        wanted = known | dict.fromkeys(numbers, "number") | {by: "category"}
        others = {
            name: typer.kind(name) for name in batch.frame.columns if source.paths and name not in wanted
        }
        parts.append(batch.frame.with_columns(read_columns(batch, typer, wanted | others, Dropped())[0]))
    if not parts:
        raise InputError("The table has no rows. Check the step that made it.")
    return pl.concat(parts, how="vertical_relaxed")


def each_group(
    by: str,
    models: Mapping[str, FittedModel],
    X: Any,
    ask: Callable[[Fit, pl.DataFrame], Any],
    numbers: Collection[str] = (),
) -> tuple[pl.DataFrame, list[tuple[Array, Any]]]:
    """The table, and for each group in it the places of its rows and its answer. Like warnings are merged."""
    table = _typed(by, next(iter(models.values())), X, numbers)
    levels, answers, orphans = respelt(table[by], models), [], Counter[str]()
    groups = pl.DataFrame({"level": levels}).with_row_index().group_by("level", maintain_order=True).all()
    with collect_warnings() as raised:
        for level, places in groups.iter_rows():
            if level in models:
                answers.append(
                    (np.array(places), ask(Fit(result_of(models[level])), with_categories(table[places])))
                )
            else:
                orphans[f"{by} is missing" if level is None else f"{by} = {level} has no model"] += len(
                    places
                )
    reasons = "; ".join(f"{cause} in {count:,}" for cause, count in orphans.most_common(8))
    if not answers:
        raise InputError(f"No row belongs to a group that was fitted: {reasons}.")
    for warning in raised[:3]:
        warn(warning)
    if orphans:
        warn(BattenWarning(f"{orphans.total():,} of {table.height:,} rows have no answer: {reasons}."))
    return table, answers


def in_order(count: int, answers: list[tuple[Array, Array]], filler: Any = np.nan) -> Array:
    first = answers[0][1]
    if any(own.shape[1:] != first.shape[1:] for _, own in answers):
        raise InputError(
            "The groups differ in their levels or classes, so their answers do not line up. Ask each of models."
        )
    whole = np.full((count, *first.shape[1:]), filler, first.dtype if first.dtype.kind in "fb" else object)
    for places, own in answers:
        whole[places] = own
    return whole


def frame_in_order(count: int, answers: list[tuple[Array, pl.DataFrame]]) -> pl.DataFrame:
    """A row without an answer has gaps."""
    frame, rows = (
        pl.concat([own for _, own in answers], how="diagonal_relaxed"),
        np.concatenate([at for at, _ in answers]),
    )
    source = np.full(count, frame.height)
    source[rows] = np.arange(frame.height)
    return pl.concat([frame, frame.clear(1)])[source]
