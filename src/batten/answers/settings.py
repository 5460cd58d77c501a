"""Rows at which to ask a model: the average one, and the values that the user holds fixed with `at`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from batten.answers.answer import kept_rows
from batten.answers.review import reviewed
from batten.arrays import Array
from batten.data.frames import as_polars
from batten.data.schema import Column, Schema
from batten.data.untidy import every_row
from batten.errors import InputError, listing, suggestion
from batten.models.result import Result
from batten.tables import number
from batten.wording import option


def place_of(schema: Schema, name: Any) -> tuple[Column, slice]:
    if isinstance(name, str) and name in schema.table.places and name not in schema.places:
        raise InputError(
            f"The search took {name!r}, which has very many levels, as one number. For single levels, name it "
            "in a formula."
        )
    if not isinstance(name, str) or name not in schema.places:
        raise InputError(
            f"The model has no input {name!r}.{suggestion(str(name), schema.places)} Its inputs are "
            f"{listing(schema.places)}."
        )
    return schema.places[name]


def table_places(result: Result) -> dict[str, Array]:
    """Each column of the user's table that the model reads, with the columns of X that come of it."""
    schema, used = result.schema, np.zeros(len(result.schema.names), bool)
    for _, place in result.used_places:
        used[place] = True
    places = (
        [place for _, place in schema.places.values()] if schema.filling is None else schema.filling.places
    )
    pairs = zip(schema.table.places, places, strict=True)
    return {name: place.start + np.flatnonzero(used[place]) for name, place in pairs if used[place].any()}


def level_rows(column: Column) -> Array:
    """Each level's indicators."""
    return np.eye(len(column.levels))[:, int(column.baseline) :]


def _encoded(column: Column, value: Any) -> Array:
    """Text is read as the column's kind, so that the command can pass it on."""
    try:
        if np.ndim(value) or value is None:
            raise TypeError
        if column.levels:
            if (text := str(value)) not in column.levels:
                spelt = [level for level in column.levels if level.lower() == text.lower()]
                value = spelt[0] if spelt else value if isinstance(value, bool) else _as_number(value)
            else:
                value = text
        elif column.kind == "number" or (column.kind == "duration" and isinstance(value, str | int | float)):
            if np.isfinite(value := float(value)):
                return np.array([value])
            raise ValueError
        elif isinstance(value, str):
            value = pl.Series([value]).str.to_datetime()[0]
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        kind = "level" if column.levels else "date" if column.kind == "time" else "number"
        raise InputError(
            f"{option('at')} gives {column.name} the value {value!r}. Give one {kind}."
        ) from None
    if column.levels and isinstance(value, str) and value not in column.levels:
        raise InputError(
            f"{column.name} has no level {value!r}.{suggestion(value, column.levels)} Its levels are "
            f"{listing(column.levels)}."
        )
    alone = Schema(1, (replace(column, unused=False),), True)
    return np.asarray(every_row(as_polars({column.name: [value]}), alone, "at", sparse=False))[0]


def _as_number(value: Any) -> Any:
    try:
        return float(value)
    except ValueError:
        return value


def held_values(schema: Schema, at: Any) -> dict[str, Array]:
    """The columns of X for each input that `at` names."""
    if at is not None and not isinstance(at, Mapping):
        raise InputError(
            f'at must map inputs to their values, such as {{"dose": 2}}, not {type(at).__name__}.'
        )
    given = [(place_of(schema, name)[0], value) for name, value in (at or {}).items()]
    return {column.name: _encoded(column, value) for column, value in given if not column.unused}


def holding(schema: Schema, X: Array, held: Mapping[str, Array]) -> Array:
    X = np.array(X, np.float64)
    for name, values in held.items():
        X[..., schema.places[name][1]] = values
    return X


def setting_in_words(column: Column, values: Array) -> str:
    if column.levels:
        return (
            f"{column.name} = {column.levels[int(np.abs(level_rows(column) - values).sum(axis=1).argmin())]}"
        )
    shown = (
        np.datetime_as_string(column.times(values)[0], "s").removesuffix("T00:00:00")
        if column.kind == "time"
        else number(values[0], 4)
    )
    return f"{column.name} = {shown}"


def average_row(result: Result, question: str) -> Array:
    """Each number's mean, and each level's share."""
    if (review := reviewed(result).review) is not None and review.centre is not None:
        return np.array(review.centre)
    return np.asarray(kept_rows(result, question).X.mean(axis=0))
