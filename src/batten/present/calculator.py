"""What the report's calculator needs: the model as functions, a control for each input, and the data's region."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from batten.answers.settings import level_rows
from batten.arrays import Array, coarse, dense
from batten.data.schema import SECONDS, Column
from batten.errors import InputError
from batten.linear.support import SAMPLE_MARGIN
from batten.models.local import LocalModel
from batten.models.result import Result
from batten.present.filled import as_code
from batten.present.page_code import Functions, leaves_of, of_encoded
from batten.present.page_limits import LEVEL, Formulas, kinds_of, limits_at, tabulated
from batten.present.page_local import suits_a_page
from batten.present.plots.view import View
from batten.records import parts
from batten.terms.expression import inputs_of
from batten.terms.scale import VALUE
from batten.terms.spline import Spline
from batten.values import frozen

_MOST_INPUTS, _MOST_TERMS, _LONGEST_CODE, _MOST_LEVELS = 60, 5000, 3_000_000, 5000
_MOST_TABLES, _CHECKS = 12, 6
Places = Sequence[tuple[Column, slice]]


@frozen
class Calculator:
    """`code` holds three lists of JavaScript functions: of the controls, of X and of a number. `settings` are JSON."""

    code: str
    settings: dict[str, Any]


def _levels(result: Result, view: View, column: Column) -> dict[str, Any]:
    """The blank of a lenient column stands for a gap, or for any other level."""
    own, place = result.schema.places.get(column.name, (None, None))
    typical = own and own.levels[int(np.abs(level_rows(own) - view.typical[place]).sum(axis=1).argmin())]
    return {"levels": [*column.by_value[:_MOST_LEVELS], *[""] * column.lenient], "start": typical}


def _range(result: Result, view: View, column: Column, j: int) -> dict[str, Any]:
    """`low` and `high` are shown. Without rows they are rounded inwards, and `least` and `most` outwards."""
    low, high, survey = float(view.low[j]), float(view.high[j]), result.model.survey
    least, most = survey.low[[j]], survey.high[[j]]
    if not len(view.X):
        least = coarse(least, np.minimum(high - low, np.abs(least)), np.floor)
        most = coarse(most, np.minimum(high - low, np.abs(most)), np.ceil)
    clock = (
        {"origin": 1000 * column.origin, "tick": 1000 * SECONDS[column.unit]} if column.kind == "time" else {}
    )
    return clock | {
        "place": j,
        "start": float(view.typical[j]),
        "low": low,
        "high": high,
        "least": float(least[0]),
        "most": float(most[0]),
        "log": column.name in view.logged and low > 0,
        "unit": "UTC" if column.zone else column.measure * (column.kind == "duration"),
    }


def _form(result: Result, view: View, needed: Sequence[int]) -> tuple[list[dict[str, Any]], str]:
    """A control for each column of the user's table, and the code that makes the `needed` columns of X of their values.

    `doubt` is the variance that a blank adds.
    """
    schema, leaves, filling = result.schema, leaves_of(result.schema), result.schema.filling
    expressions, columns = as_code([leaves[j] for j in needed], schema)
    read, places = set(inputs_of(*expressions)), filling.places if filling else [at for _, at in view.places]
    doubts = (
        filling.doubts * filling.is_needed
        if filling and filling.doubts is not None
        else np.zeros(len(columns))
    )
    shown = [own for own in zip(columns, places, doubts.tolist(), strict=True) if own[0].name in read]
    controls = [
        {"name": column.name, "optional": column.lenient, "doubt": doubt}
        | (_levels(result, view, column) if column.levels else _range(result, view, column, place.start))
        for column, place, doubt in shown
    ]
    return controls, Functions(list(expressions)).code([column for column, *_ in shown])


def _ellipsoid(result: Result, places: Places) -> dict[str, Any] | None:
    """Holds every row: |whitener·(x − centre)|² ≤ limit. It is flat where the inputs are collinear."""
    numbers, rows = [place.start for column, place in places if not column.levels], result.model.survey.rows
    if len(numbers) < 2 or len(rows) <= len(numbers) + 1:
        return None
    X = dense(rows.X)[:, numbers]
    centre, scale = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    _, sizes, axes = np.linalg.svd((X - centre) / scale, full_matrices=False)
    whitener = axes / np.maximum(sizes, 1e-6)[:, None] / scale
    margin = 1 + 1e-4 if len(rows) == result.model.survey.n else SAMPLE_MARGIN
    limit = float(np.square((X - centre) @ whitener.T).sum(axis=1).max() * margin)
    return {"numbers": numbers, "centre": centre.tolist(), "whitener": whitener.tolist(), "limit": limit}


def _unseen(result: Result) -> list[dict[str, Any]]:
    axes = [
        vars(a) | {"edges": None if a.edges is None else a.edges.tolist()} for a in result.combinations.axes
    ]
    return [
        {"axes": [axes[j] for j in places], "flags": flags.astype(int).tolist()}
        for places, flags in result.combinations.tables
    ]


def _checks(
    result: Result, kinds: Sequence[str], places: Places, view: View, base: Array
) -> list[dict[str, Any]]:
    """Python's own limits at some made-up rows."""
    X, rng = np.tile(base, (_CHECKS, 1)), np.random.default_rng(0)
    for column, at in places:
        X[:, at] = (
            rng.choice(level_rows(column), _CHECKS)
            if column.levels
            else base[at]
            + rng.random((_CHECKS, 1)) * (rng.choice([view.low[at], view.high[at]], _CHECKS) - base[at])
        )
    X = X[result.model.knows(X)]
    each = {kind: limits for kind in kinds if (limits := limits_at(result, X, kind)) is not None}
    return [
        {"row": row.tolist(), "kind": kind, "limits": own.tolist()}
        for kind, limits in each.items()
        for row, own in zip(X, limits, strict=True)
        if np.isfinite(own).all()
    ]


def _tables(
    result: Result, kinds: Sequence[str], places: Places, view: View, base: Array
) -> list[dict[str, Any]]:
    """For a model of one number that is no formula: a table for each combination of categories."""
    numbers, is_indicator = [at.start for c, at in places if not c.levels], result.schema.is_indicator
    rows = (
        np.unique(np.where(is_indicator, result.model.rows.X, base), axis=0)
        if is_indicator.any()
        else base[None]
    )
    if (
        len(numbers) != 1
        or not 0 < len(rows) <= _MOST_TABLES
        or len(result.targets) > 1
        or result.classes is not None
    ):
        return []
    return [
        {
            "row": row.tolist(),
            "along": numbers[0],
            "columns": tabulated(
                result, kinds, row, numbers[0], (view.low[numbers[0]], view.high[numbers[0]]), len(rows)
            ),
        }
        for row in rows
    ]


def _needs_rows(result: Result, model: LocalModel) -> bool:
    """Whether a local fit is to be computed on the page, since no table serves."""
    tabled = (
        len(model.fit.window.scale) == 1 and len(model.fit.strata) <= _MOST_TABLES and result.classes is None
    )
    return not tabled and len(result.targets) == 1 and suits_a_page(model.fit)


def _setting(places: Places, at: Mapping[str, Any]) -> dict[str, Any]:
    def value(column: Column, own: Any) -> Any:
        if not column.unit:
            return own
        own = (
            np.datetime64(own) - np.datetime64(column.origin, "s") if isinstance(own, datetime | str) else own
        )
        return float(np.timedelta64(own) / np.timedelta64(SECONDS[column.unit], "s"))

    return {
        c.name: value(c, at[c.name])
        for c, _ in places
        if at.get(c.name) is not None and at[c.name] == at[c.name]
    }


def calculator(result: Result, view: View, answers: Mapping[str, Any]) -> Calculator | None:
    """`answers` are the fields of the JSON object. None where the model is too large for a page, or is a local fit
    in several numbers on a page without rows."""
    model, numeric, formulas = result.model, result.on_numbers, Formulas(Functions(), Functions())
    if model.size > _MOST_TERMS or not 0 < len(result.used_places) <= _MOST_INPUTS:
        return None
    try:
        written, kinds = model.written(result.schema, "javascript"), kinds_of(numeric)
        if not len(view.X) and any(
            parts(result.wider, Spline)
        ):  # a spline spells out its input's extreme rows
            kinds = [kind for kind in kinds if kind != "confidence"]
        outputs = [formulas.of_inputs.add(own) for own in (written.expressions if written else ())]
        limits = formulas.of(numeric, kinds) if kinds and written else None
        if isinstance(model, LocalModel) and len(view.X) and _needs_rows(result, model):
            limits = formulas.of(numeric, kinds) if kinds else {"model": formulas.local(model, False)}
        used = set(inputs_of(*formulas.of_inputs.expressions)) if written else set(result.schema.places)
        drivers = (
            [*limits.get("weight", {}).get("columns", ()), (limits.get("spread") or {}).get("driver", -1)]
            if limits
            else []
        )
        used |= {result.schema.inputs[j].column.name for j in drivers if 0 <= j < len(result.schema.inputs)}
        places = [(column, place) for column, place in view.places if column.name in used]
        needed = [j for _, place in places for j in range(place.start, place.stop)]
        controls, encoding = _form(result, view, needed)
        lists = (
            encoding,
            of_encoded(formulas.of_inputs, result.schema),
            formulas.of_value.code([Column(VALUE.name)]),
        )
    except InputError:  # the coefficients overflow
        return None
    base, code = model.survey.masked(view.typical), ", ".join(lists)
    tables = [] if limits or not (kinds or written is None) else _tables(numeric, kinds, places, view, base)
    if not places or not (written or tables or limits) or len(code) > _LONGEST_CODE:
        return None
    spans = np.subtract(model.survey.y_high, model.survey.y_low)
    lone = [j for j, control in enumerate(controls) if "low" in control]
    invertible = len(lone) == 1 and result.classes is None and len(result.targets) == 1
    settings = {
        "needed": needed,
        "row": base.tolist(),
        "relative": bool(result.schema.filling and result.schema.filling.relative),
        "floor": result.stops_at_zero,
        "inputs": controls,
        "outputs": outputs,
        "targets": result.targets,
        "classes": view.classes,
        "probabilities": model.has_probabilities,
        "spans": spans.tolist(),
        "region": _ellipsoid(result, [own for own in places if own in result.used_places]),
        "unseen": _unseen(result),
        "level": LEVEL,
        "kinds": kinds if limits or tables else [],
        "centre": "quantile" if model.loss.name == "quantile" else "mean",
        "limits": limits,
        "checks": _checks(numeric, kinds, places, view, base) if limits else [],
        "tables": tables,
        "best": {goal: _setting(places, own["at"]) for goal, own in answers.get("optimum", {}).items()},
        "inverse": {
            "input": lone[0],
            "kind": model.loss.reading_interval,
            "detection": answers.get("detection_limits", {}).get("detection"),
        }
        if invertible
        else None,
    }
    return Calculator(code, settings)
