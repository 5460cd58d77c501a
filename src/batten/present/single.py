"""What an export computes in float32, and how far that is from the data and from the model."""

from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.errors import InputError, PrecisionWarning, warn
from batten.models.result import Result
from batten.terms.calculus import evaluate
from batten.terms.expression import (
    OPERATIONS,
    Expression,
    Indicator,
    Number,
    Operation,
    Piecewise,
    Variable,
    fold,
)
from batten.terms.inputs import Inputs

_GRID = 20_001


def in_float32(expression: Expression, inputs: Inputs) -> Array:
    """Every input, constant and result is rounded, in the order in which the C code computes them."""

    def visit(node: Expression, below: list[Array]) -> Array:
        match node:
            case Number(value):
                return np.full(inputs.count, value, np.float32)
            case Variable() | Indicator():
                return inputs[node.name if isinstance(node, Variable) else node].astype(np.float32)
            case Operation(name):
                return np.broadcast_to(np.float32(OPERATIONS[name].compute(*below)), inputs.count)
            case Piecewise(_, breaks):
                at = np.searchsorted(np.array(breaks, np.float32), below[0], side="right")
                return np.take_along_axis(np.array(below[1:]), at[None], axis=0)[0]
        return below[0]

    with np.errstate(all="ignore"):
        return fold([expression], visit)[0].astype(float)


def _probes(result: Result) -> Array:
    """The kept rows, and then points all over the range of a lone number."""
    survey = result.model.survey
    if len(survey.low) > 1 or result.schema.is_indicator.any():
        return survey.points
    return np.vstack([survey.rows.X, np.linspace(survey.low, survey.high, _GRID)])


def single_precision_remark(result: Result, expressions: Sequence[Expression]) -> str:
    """The sentence for the C function's comment. It warns where float32 spoils the fit or its tolerance."""
    model, survey, inputs = result.model, result.model.survey, Inputs(result.schema, _probes(result))
    single = np.array([in_float32(expression, inputs) for expression in expressions]).T
    double = np.array([evaluate(expression, inputs) for expression in expressions]).T
    defined = np.isfinite(double).all(axis=1)
    if not np.isfinite(drift := float(np.abs(single - double)[defined].max(initial=0.0))):
        raise InputError(
            "This model overflows float32. Express the inputs in other units, or use the c format."
        )
    remark = f"Rounding to float32 moves it by up to {drift:.2g} within the data."
    statistics = model.describe(result.schema, result.outputs).statistics
    rows, miss = survey.rows, None
    if result.classes is None and len(rows) == survey.n:
        miss = float(np.abs(single[: len(rows)] - rows.y).max())
        remark = f"In float32 its largest miss at the {survey.n:,} rows is {miss:.4g}. {remark}"
    elif "plain_max_error" in statistics:
        miss = statistics["plain_max_error"] + drift
        remark = f"In float32 its largest miss at the {survey.n:,} rows is at most {miss:.4g}. {remark}"
    tolerance = statistics.get("tolerance", np.inf)
    if miss is not None and statistics.get("plain_max_error", np.inf) <= tolerance < miss:
        warn(
            PrecisionWarning(
                f"In float32 the largest miss is {miss:.4g}, beyond the tolerance of {tolerance:g}. Refit with a "
                "tighter tolerance to leave room for rounding, or use the c format."
            )
        )
    elif drift > 1e-3 * double[defined].std() > 0:
        warn(
            PrecisionWarning(
                f"float32 moves this model by up to {drift:.2g}. Subtract a round number from inputs that lie far from "
                "0, lower the degree, or use the c format."
            )
        )
    return remark
