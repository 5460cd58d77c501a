"""What the report's calculator needs: the JavaScript export, a control for each input, and the data's region."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array, dense
from batten.data.schema import SECONDS, Column
from batten.errors import InputError
from batten.models.result import Result
from batten.present.export import export
from batten.present.filled import as_code
from batten.present.plots.view import View
from batten.terms.expression import inputs_of

_MOST_INPUTS, _MOST_TERMS, _LONGEST_CODE = 60, 5000, 2_000_000
_BEYOND = 0.15  # how far a slider runs past the data, as a share of their range
_SAMPLE_MARGIN = 4.0


@dataclass(frozen=True)
class Calculator:
    """`code` is a JavaScript expression for the list of the outputs' functions. `settings` go to it as JSON."""

    code: str
    settings: dict[str, Any]


def _control(view: View, column: Column, place: slice) -> dict[str, Any]:
    control: dict[str, Any] = {"name": column.name, "kind": column.kind, "optional": column.lenient}
    if column.lenient and column.levels:  # the blank stands for a gap, or for any other level
        return control | {"levels": [*column.levels, ""], "start": column.levels[0]}
    if column.levels:
        typical = view.typical[place] @ np.arange(int(column.baseline), len(column.levels))
        return control | {"levels": column.levels, "start": column.levels[int(typical)]}
    low, high, start = (float(values[place.start]) for values in (view.low, view.high, view.typical))
    logged = column.name in view.logged and low > 0
    ends = np.log([low, high]) if logged else np.array([low, high])
    ends += _BEYOND * (np.ptp(ends) or abs(ends[0]) or 1) * np.array([-1, 1])
    if column.kind == "time":
        control |= {"origin": 1000 * column.origin, "tick": 1000 * SECONDS[column.unit]}
    unit = "UTC" if column.zone else column.measure * (column.kind == "duration")
    return control | {
        "low": low,
        "high": high,
        "start": start,
        "log": logged,
        "ends": ends.tolist(),
        "unit": unit,
    }


def _ellipsoid(X: Array, complete: bool) -> dict[str, Any] | None:
    """Holds every row: |whitener·(x − centre)|² ≤ limit. It is flat where the inputs are collinear."""
    if X.shape[1] < 2 or len(X) <= X.shape[1] + 1:
        return None
    centre, scale = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    _, sizes, axes = np.linalg.svd((X - centre) / scale, full_matrices=False)
    whitener = axes / np.maximum(sizes, 1e-6)[:, None] / scale
    limit = np.square((X - centre) @ whitener.T).sum(axis=1).max() * (
        1 + 1e-6 if complete else _SAMPLE_MARGIN
    )
    return {"centre": centre.tolist(), "whitener": whitener.tolist(), "limit": float(limit)}


def calculator(result: Result, view: View) -> Calculator | None:
    """None where the model has no equation, or one too large for a page."""
    model, schema = result.model, result.schema
    try:
        written = model.written(schema, "javascript") if model.size <= _MOST_TERMS else None
        expressions, columns = as_code(written.expressions if written else (), schema)
        if not 0 < len(used := set(inputs_of(*expressions))) <= _MOST_INPUTS:
            return None
        each = zip(columns, schema.filling.places, strict=True) if schema.filling else view.places
        places = [(column, place) for column, place in each if column.name in used]
        outputs = dict(zip(result.outputs, expressions, strict=True))
        code = export(outputs, [column for column, _ in places], "javascript")
    except InputError:  # the coefficients overflow
        return None
    if len(code) > _LONGEST_CODE:
        return None
    # A comparison is followed by a space or =. Any other < is users' text, in a string or a comment.
    code = re.sub(r"<(?![ =])", r"\\u003c", code)
    names = ["predict"] if len(outputs) == 1 else [f"predict_{j}" for j in range(len(outputs))]
    numbers, rows = [place.start for column, place in places if not column.levels], model.survey.rows
    settings = {
        "inputs": [_control(view, *place) for place in places],
        "targets": result.targets,
        "classes": view.classes,
        "probabilities": model.has_probabilities,
        "region": _ellipsoid(dense(rows.X)[:, numbers], len(rows) == model.survey.n),
        "spans": np.subtract(model.survey.y_high, model.survey.y_low).tolist(),
    }
    return Calculator(f"(() => {{\n{code}\nreturn [{', '.join(names)}];\n}})()", settings)
