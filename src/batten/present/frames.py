"""A result as tables: by term, by model, by candidate and by row. The columns do not depend on the options."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict

import numpy as np
import polars as pl

from batten.arrays import Array, Matrix, dense
from batten.data.schema import Schema
from batten.errors import InputError, UnavailableError
from batten.models.result import Result
from batten.present.coefficients import term_table
from batten.present.json_object import error_fields
from batten.terms.inputs import Inputs

_STATISTICS = ("sigma", "r_squared", "adj_r_squared", "log_likelihood", "aic", "bic")


def by_term(result: Result, level: float) -> pl.DataFrame:
    """`statistic` is t, or z where `df` is infinite."""
    found = result.model.coefficients(result.schema, level)
    if found is None:
        raise UnavailableError(f'A {result.model.kind} fit has no coefficients. Use by="model" or by="row".')
    terms = term_table(found, result.outputs, level)
    return pl.DataFrame({"statistic" if n in "tz" else n: terms[n] for n in terms.dtype.names or ()})


def by_model(result: Result) -> pl.DataFrame:
    """A statistic that the model lacks, or that differs among its targets, is a gap."""
    model, error = result.model, error_fields(result.error, result.model.metric)
    statistics = model.describe(result.schema, result.outputs).statistics
    numbers = {"size": model.size, "error": error["estimate"], "error_low": error["low"]}
    numbers |= {"error_high": error["high"], "baseline": error.get("baseline")}
    numbers |= {name: statistics.get(name) for name in _STATISTICS}
    words = {"model": model.title(", ".join(result.targets)), "kind": model.kind, "metric": error["metric"]}
    floats = {name: float(value) if np.isscalar(value) else np.nan for name, value in numbers.items()}  # type: ignore[arg-type]
    return pl.DataFrame([words | {"rows": model.survey.n} | floats])


def by_candidate(result: Result) -> pl.DataFrame:
    return pl.DataFrame([asdict(item) for item in result.tried], schema_overrides={"size": pl.Float64})


def decoded(schema: Schema, X: Matrix) -> pl.DataFrame:
    """Encoded rows as the columns that they came from."""
    inputs, columns = Inputs(schema, dense(X)), {}
    for column in schema.all_columns:
        if column.levels:
            values = pl.Series(column.levels)[inputs.codes(column.name)]
        else:
            values = pl.Series(column.times(inputs[column.name]) if column.unit else inputs[column.name])
        columns[column.name] = values.dt.replace_time_zone("UTC") if column.zone else values
    return pl.DataFrame(columns)


def by_row(result: Result, X: Matrix, y: Array, level: float) -> dict[str, Array]:
    """The columns to set beside some rows. y is NaN where it is unknown."""
    model, predicted = result.model, result.model.predict(X)
    if result.classes is not None:
        found = {"predicted": result.classes[predicted[:, 0].astype(np.intp)]}
        if model.has_probabilities:
            each = zip(result.classes, np.exp(model.log_probabilities(X)).T, strict=False)
            found |= {f"probability[{label}]": values for label, values in each}
    else:
        found, limits = {}, np.full((len(y), 2, len(result.targets)), np.nan)
        with suppress(InputError):  # the model has no intervals
            limits = result.interval(X, level, "confidence", np.ones(len(y)))
        columns = {
            "fitted": predicted,
            "residual": y - predicted,
            "lower": limits[:, 0],
            "upper": limits[:, 1],
        }
        for j, target in enumerate(result.targets):
            ending = f"[{target}]" if len(result.targets) > 1 else ""
            found |= {name + ending: values[:, j] for name, values in columns.items()}
    return found | {"extrapolating": result.extrapolating(X)}


def stacked(by: str, frames: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """The groups' tables one above another, each led by its level."""
    whole = pl.concat(frames.values(), how="diagonal_relaxed")
    levels = np.repeat(list(frames), [frame.height for frame in frames.values()])
    return whole.insert_column(0, pl.Series(by + ("_" if by in whole.columns else ""), levels))
