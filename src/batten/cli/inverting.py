"""Read a file's rows back through a saved calibration."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from batten.answers.readings import invert
from batten.answers.standard_curve import StandardCurve
from batten.api.grouped import Grouped
from batten.api.using import result_of
from batten.cli.applying import first_result, needed, weights_in
from batten.data.files.batch import Batch, find_column
from batten.data.files.cells import present
from batten.data.files.source import Source
from batten.data.files.typed import Typer
from batten.data.levels import respelt
from batten.errors import InputError
from batten.values import frozen


def _numbers(batch: Batch, typer: Typer, name: str) -> tuple[pl.Series, pl.Series]:
    """The finite readings, and flags for the cells in which an instrument wrote OVRFLW, <0.01 or the like."""
    column, worded = batch.frame[name], pl.repeat(False, batch.frame.height, eager=True)
    if column.dtype == pl.String:
        worded = present(column).str.contains(r"^[<>≤≥]|^\D*$").fill_null(False)
        batch = replace(batch, frame=batch.frame.with_columns(column.set(worded, None)))
    values = typer.read(batch, name, "number")
    return values.set(~values.is_finite().fill_null(True), None), worded


@frozen
class Inverter:
    """`reading`, `sample` and `weight` name columns of the file."""

    saved: Any
    reading: str | None
    sample: str | None
    weight: str | None
    level: float
    method: str
    between: list[float] | None

    def __post_init__(self) -> None:
        result = first_result(self.saved)
        StandardCurve.of(result, "invert", result.model.survey.low)

    @property
    def labels(self) -> list[str]:
        """The columns that pick a row's curve."""
        return [name for name, kind in needed(self.saved).items() if kind == "category"]

    def readings_in(self, batch: Batch) -> str:
        if self.reading is not None:
            return find_column(self.reading, batch)
        try:
            return find_column(first_result(self.saved).targets[0], batch)
        except InputError as error:
            if batch.frame.width > 1:
                raise InputError(f"{error} Name the column of readings with --reading.") from None
            return batch.frame.columns[0]

    def _read(self, batch: Batch, typer: Typer) -> pl.DataFrame:
        def text(name: str) -> pl.Series:
            return typer.read(batch, find_column(name, batch), "category")

        values, worded = _numbers(batch, typer, self.readings_in(batch))
        weights = weights_in(self.saved, batch, typer, self.weight)
        if (bad := (weights <= 0) | np.isinf(weights)).any():
            raise InputError(
                f"{batch.place(int(bad.argmax()))}: a reading's weight must be finite and above 0."
            )
        labels = {name: text(name) for name in self.labels}
        if isinstance(self.saved, Grouped):
            labels[self.saved.by] = respelt(labels[self.saved.by], self.saved.models)
        columns = {f"label {j}": column for j, column in enumerate(labels.values())}
        columns |= {"sample": text(self.sample)} if self.sample else {}
        columns |= {"reading": values, "worded": worded}
        return pl.DataFrame(
            columns
            | {"weight": pl.Series(weights, nan_to_null=True), "replicates": np.ones(len(values), int)}
        )

    def _curve(self, labels: dict[str, Any]) -> StandardCurve | str:
        """The curve for these levels, or the flag that says why there is none."""
        saved = self.saved
        for name in (name for name, level in labels.items() if level is None):
            return f"{name} is missing"
        if isinstance(saved, Grouped) and labels[saved.by] not in saved.models:
            return f"no curve for this {saved.by}"
        result = result_of(saved.models[labels[saved.by]] if isinstance(saved, Grouped) else saved)
        schema, columns = result.schema, result.schema.table.all_columns
        for column in columns:
            if column.name in labels and not column.unused and labels[column.name] not in column.levels:
                return f"no curve for this {column.name}"
        row = np.array([float(labels.get(item.column.name, 0) == item.level) for item in schema.inputs])
        if schema.filling is not None:  # rare levels share a curve
            codes = [c.levels.index(labels[c.name]) if labels.get(c.name) in c.levels else 0 for c in columns]
            levelled = schema.filling.inputs(np.array([codes], float))[0]
            row = np.where(schema.is_indicator, levelled, result.model.survey.low)
        return StandardCurve.of(
            result, "invert", row, None if self.between is None else np.array(self.between)
        )

    def _pooled(self, rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        """Give each row its sample's mean reading and weight. A row without a sample stands alone."""
        reading, named, keys = pl.col("reading"), pl.col("sample").is_not_null(), [*keys, "sample"]
        weight = pl.when(reading.is_not_null()).then("weight")
        weighted = pl.when(weight.count() == reading.count()).then((weight * reading).sum() / weight.sum())
        pooled = {
            "reading": weighted.otherwise(reading.mean()),
            "weight": weight.mean(),
            "worded": pl.col("worded").any(),
            "replicates": reading.count().cast(pl.Int64),
        }
        return rows.with_columns(
            pl.when(named).then(value.over(keys)).otherwise(name).alias(name)
            for name, value in pooled.items()
        )

    def _inverted(self, rows: pl.DataFrame) -> pl.DataFrame:
        keys = [f"label {j}" for j in range(len(self.labels))]
        rows = (self._pooled(rows, keys) if self.sample else rows).with_row_index()
        numbers, flags = np.full((rows.height, 3), np.nan), np.full(rows.height, "", object)
        for levels, part in rows.partition_by(keys, as_dict=True).items() if keys else [((), rows)]:
            curve, at = self._curve(dict(zip(self.labels, levels, strict=True))), part["index"].to_numpy()
            if isinstance(curve, str):
                flags[at] = curve
                continue
            readings, counts, weights = part["reading", "replicates", "weight"].to_numpy().astype(float).T
            found = invert(curve, readings, np.maximum(counts, 1), weights, self.level, self.method)
            numbers[at], flags[at] = np.c_[found.estimate, found.lower, found.upper], found.flag
        for row in rows["worded"].arg_true():
            others = ([flags[row]] if flags[row] != "" else []) + ["a replicate is not a number"]
            flags[row] = "not a number" if flags[row] == "missing" else "; ".join(others)
        added = pl.DataFrame(numbers, ["estimate", "lower", "upper"], orient="row").fill_nan(None)
        added = added.with_columns(flag=pl.Series(flags.tolist(), dtype=pl.String).replace("", None))
        return (
            added.with_columns(rows["replicates"], mean_reading=rows["reading"].fill_nan(None))
            if self.sample
            else added
        )

    def results(self, source: Source) -> Iterator[tuple[Batch, Typer, pl.DataFrame]]:
        """Each batch with its new columns. Replicates may lie anywhere, so with samples the file is read whole."""
        if not self.sample:
            yield from (
                (batch, typer, self._inverted(self._read(batch, typer))) for batch, typer in source.batches()
            )
            return
        batches, start = list(source.batches()), 0
        added = self._inverted(pl.concat([self._read(batch, typer) for batch, typer in batches]))
        for batch, typer in batches:
            yield batch, typer, added.slice(start, batch.frame.height)
            start += batch.frame.height
