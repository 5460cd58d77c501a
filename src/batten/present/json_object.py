"""A result as the object that `--json` prints."""

import math
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from batten.answers.applicable import answers_of
from batten.arrays import Array
from batten.errors import InputError, collect_warnings
from batten.models.result import Assessment, Result
from batten.present.equations import equation

_STATISTICS = (
    "df_model",
    "df_residual",
    "sigma",
    "r_squared",
    "adj_r_squared",
    "f_statistic",
    "f_p",
    "log_likelihood",
    "aic",
    "bic",
)


def plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def error_fields(error: Assessment | None, metric: str) -> dict[str, Any]:
    return {"metric": metric, "estimate": None, "low": None, "high": None} if error is None else asdict(error)


def named_coefficients(result: Result) -> dict[str, Any]:
    """With several targets or more than two classes, each of these holds one entry for each."""
    found = result.model.coefficients(result.schema, 0.0)
    if found is None:
        return {}
    keys, names = (
        map(str, result.targets if result.classes is None else result.classes),
        found.names[found.intercept :],
    )
    outputs = list(keys)

    def each(values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(outputs, values, strict=True))

    def both(values: Array) -> tuple[Any, Any]:
        intercept, rest = found.split(values)
        return each(intercept.tolist()), each([dict(zip(names, row, strict=True)) for row in rest.T.tolist()])

    labels = "intercept", "coefficients", "intercept_standard_error", "standard_errors"
    fields = dict(zip(labels, both(found.estimates) + both(found.errors), strict=True))
    if found.robust is not None:
        fields["robust"] = {"covariance": found.robust[0], "standard_errors": both(found.robust[1])[1]}
    return fields | {"covariance": found.covariance}


def json_object(result: Result) -> dict[str, Any]:
    model, ladder = result.model, result.ladder
    found = {
        "model": model.kind,
        "target": result.targets[0],
        "features": [column.name for column in result.schema.table.all_columns],
        "rows_used": model.survey.n,
        "error": error_fields(result.error, model.metric),
    }
    if coefficients := named_coefficients(result):
        found |= {"degree": model.degree, **coefficients, "alpha": 0.0, "equation": None}
        with collect_warnings(), suppress(InputError):  # the coefficients overflow
            found["equation"] = equation(result)
    if result.classes is not None:
        found["classes"] = result.classes.tolist()
    rungs = (
        []
        if ladder is None
        else [dict(zip(ladder.dtype.names or (), row.tolist(), strict=True)) for row in ladder]
    )
    description = model.describe(result.schema, result.outputs)
    if result.alternatives:
        found["alternatives"] = [asdict(own) for own in result.alternatives]
    closing = {
        "statistics": {
            name: description.statistics[name] for name in _STATISTICS if name in description.statistics
        },
        "remarks": [*description.remarks, *result.remarks, *description.small_print, *result.small_print],
        "units": result.schema.units(),
        "ladder": rungs,
        "candidates": [asdict(item) for item in result.tried],
        "warnings": list(result.warnings),
    }
    return plain(found | model.json_fields(result.schema) | answers_of(result).fields | closing)
