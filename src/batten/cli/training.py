"""From a file to fitted models: in memory, streamed, on a cluster, or group by group."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import polars as pl

from batten import threads
from batten.cli.console import say
from batten.cli.options import names_in
from batten.cli.outcome import Outcome
from batten.cli.recipe import Recipe
from batten.data.files.batch import find_column
from batten.data.files.selection import (
    Dropped,
    default_features,
    first_values,
    note_lookalikes,
    note_serial_dates,
)
from batten.data.files.source import Source
from batten.data.files.stream import Roles, Stream, Total, gathered
from batten.data.memory import available_bytes, require_memory
from batten.errors import BattenError, InputError, listing, warnings_about
from batten.estimators.base import Model
from batten.estimators.grouped import Grouped
from batten.estimators.validation import Data, classification_data, learn_inputs, regression_data

Result = TypeVar("Result")

_STREAM_BYTES = 64e6
_COPIES = 4  # the batches, the inputs, and a fold's share of them
_LOCAL_BYTES = 300  # a row, for its sorted sites and the search for a window
_SLOW_LOCAL_ROWS = 30_000
_MOST_GROUPS = 1000


def find_roles(
    source: Source,
    target: str,
    features: str | None,
    categories: str | None,
    weight: str | None,
    group: str | None,
    by: str | None,
) -> tuple[Roles, str | None]:
    """Match the names that the user typed to the file's, and settle each column's kind."""
    typer, batch = source.first, source.first.first

    def listed(text: str | None) -> list[str]:
        return (
            [text]
            if text in batch.frame.columns
            else list(dict.fromkeys(find_column(name, batch) for name in names_in(text)))
        )

    target, levelled = find_column(target, batch), listed(categories)
    weight, group, by = (name and find_column(name, batch) for name in (weight, group, by))
    inputs = listed(features) or default_features(
        source, list(filter(None, (target, weight, group, by))), levelled
    )
    if target in (*inputs, weight, by) or by in (*inputs, weight or ""):
        raise InputError(
            f"{target if target in (*inputs, weight, by) else by!r} is given two parts in the fit. "
            "Give each column one."
        )
    kinds = {name: "category" if name in levelled else typer.kind(name) for name in (*inputs, target)}
    kinds = (
        {name: "category" for name in (group, by) if name} | kinds | ({weight: "number"} if weight else {})
    )
    if kinds[target] in ("time", "duration"):
        raise InputError(
            f"The target {target!r} holds times. Convert it to a number, such as days or seconds."
        )
    for name in kinds:
        if kinds[name] == "category" and name != group:
            note_lookalikes(source, typer.read(batch, name, "category").drop_nulls().alias(name))
        elif kinds[name] == "number" and name in inputs:
            note_serial_dates(source, typer.read(batch, name, "number").head(1000).drop_nulls().alias(name))
    return Roles(tuple(inputs), target, kinds, weight, group), by


def _settle(source: Source, roles: Roles, recipe: Recipe) -> Recipe:
    """A text, boolean or two-valued target makes a classifier."""
    target, worded = roles.target, roles.kinds[roles.target] == "category"
    if recipe.kind == "classifier":
        return recipe.settled(True)
    if worded and not recipe.may_classify:
        values = listing(first_values(source, target, "category", 4).sort().head(4))
        raise InputError(
            f"The target {target!r} holds text ({values}), which a regression cannot fit. Use --model classifier."
        )
    classify = worded or (recipe.may_classify and len(first_values(source, target, "number", 3)) == 2)
    if classify:
        reason = "holds classes" if worded else "has two values (--model polynomial would fit it as a number)"
        source.options.notice(f"{target} {reason}, so the model is a classifier.")
    return recipe.settled(classify)


def as_labels(column: pl.Series) -> pl.Series:
    """Booleans as booleans, and whole numbers as integers."""
    if column.dtype == pl.String:
        return column == "true" if column.is_in(["true", "false"]).all() else column
    return column.cast(pl.Int64) if ((column == column.round()) & (column.abs() < 2**53)).all() else column


def _data(frame: pl.DataFrame, roles: Roles, recipe: Recipe) -> Data:
    schema, X = learn_inputs(roles.inputs(frame).to_native(), intercept=recipe.intercept)
    inputs, y = (replace(schema, weight=roles.weight or "", as_shown=True), X), frame[roles.target]
    if recipe.kind != "classifier":
        return regression_data(*inputs, y, roles.weights(frame), roles.groups(frame))
    if y.n_unique() > max(len(y) / 2, 10):
        raise InputError(
            f"The target {y.name!r} has {y.n_unique():,} different values in {len(y):,} rows, so they are "
            "not classes. Check --target and --model."
        )
    return classification_data(*inputs, y, roles.weights(frame), roles.groups(frame))


def each_group(
    frame: pl.DataFrame, by: str, work: Callable[[pl.DataFrame], Result], skipped: dict[str, str]
) -> Iterator[tuple[str, Result]]:
    """Do `work` on each group. One that cannot be fitted is noted in `skipped`, and the rest go on."""
    parts = {str(key[0]): part for key, part in frame.partition_by(by, as_dict=True).items()}
    if len(parts) > _MOST_GROUPS:
        raise InputError(
            f"{by} has {len(parts):,} levels, above the limit of {_MOST_GROUPS:,} groups. Check --by."
        )
    with threads.progress() as report:
        for done, (level, part) in enumerate(parts.items(), 1):
            try:
                with warnings_about(f"{by} = {level}"):
                    result = work(part)
            except BattenError as error:
                skipped[level] = str(error)
                continue
            yield level, result
            report(done / len(parts))
    if len(skipped) == len(parts):
        level, reason = next(iter(skipped.items()))
        raise InputError(f"No group could be fitted. For {by} = {level}: {reason}")


def require_enough(rows: int, needed: int) -> None:
    if rows < needed:
        raise InputError(
            f"It is too small: {rows:,} usable row{'s' * (rows != 1)}, and the fit needs at least {needed:,}."
        )


def _in_memory(source: Source, roles: Roles, by: str | None, recipe: Recipe) -> Outcome:
    dropped, skipped = Dropped(), dict[str, str]()
    frame = gathered(source, roles, dropped)
    if recipe.kind == "classifier":
        frame = frame.with_columns(as_labels(frame[roles.target]))
    if by is None:
        if frame.height < 2:
            raise InputError(f"{source.name} has one complete row, and a fit needs at least two. Add rows.")
        return Outcome(source, recipe.fit(_data(frame, roles, recipe)), dropped)

    def fit(part: pl.DataFrame) -> Model:
        require_enough(part.height, 3)
        data, degree = _data(part, roles, recipe), recipe.settings.get("degree")
        require_enough(part.height, data.rows.width + 1 + (degree if isinstance(degree, int) else 1))
        return recipe.fit(data)

    models = dict(each_group(frame, by, fit, skipped))
    return Outcome(source, Grouped(by, models), dropped, skipped)


def _streamed(source: Source, roles: Roles, recipe: Recipe, total: Total | None = None) -> Outcome:
    rows = Stream.of(source, roles, recipe.intercept, total)
    schema = replace(rows.schema, weight=roles.weight or "", as_shown=True)
    model = recipe.fit(Data(schema, rows, (roles.target,), True, roles.group is not None))
    return Outcome(source, model, rows.dropped)


def _on_cluster(source: Source, roles: Roles, recipe: Recipe, address: str) -> Outcome:
    try:
        from batten.distributed import Partitions, connected
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask. Install batten with its extra: pip install ".[dask]".'
        ) from error
    pieces: Any = source.pieces()
    with connected(address):
        return _streamed(source, roles, recipe, Partitions.of_values(pieces).total)


def train(source: Source, roles: Roles, by: str | None, recipe: Recipe, scheduler: str | None) -> Outcome:
    recipe, rows = _settle(source, roles, recipe), source.rows_estimate
    size, streams = 8 * rows * roles.width(source), recipe.streams and by is None
    if scheduler is not None:
        if not streams:
            raise InputError(
                "--scheduler serves linear and polynomial fits, without --by, --cv blocked, "
                "--covariance HAC or the stochastic solver. Leave it out."
            )
        return _on_cluster(source, roles, recipe, scheduler)
    if streams and size > min(_STREAM_BYTES, available_bytes() / _COPIES):
        return _streamed(source, roles, recipe)
    require_rows_fit(source, roles, recipe.kind == "local")
    if (
        recipe.kind == "local"
        and len(roles.features) > 1
        and rows > _SLOW_LOCAL_ROWS
        and "tol" not in recipe.settings
    ):
        say(
            "Note",
            "An exact local fit in several inputs takes time in step with the square of the rows. "
            "--tol 0.001 is far quicker.",
        )
    return _in_memory(source, roles, by, recipe)


def require_rows_fit(source: Source, roles: Roles, local: bool) -> None:
    rows = source.rows_estimate
    require_memory(
        rows * (8 * _COPIES * len(roles.kinds) + _LOCAL_BYTES * local),
        "A local fit" if local else "This fit",
        rows,
    )
