"""Hold a design to a direction in an input, over the input's whole range and not only at the rows."""

from functools import partial

import numpy as np

from batten.arrays import Array
from batten.errors import InputError
from batten.fitting.problem import LossProblem
from batten.solvers.ordered import Floors, rising
from batten.terms.calculus import evaluator
from batten.terms.design import Design
from batten.terms.expression import Expression, Number, Operation, Piecewise, Variable, fold, inputs_of, walk
from batten.terms.inputs import Inputs
from batten.terms.scale import Scale

SIGNS = {"increasing": 1.0, "decreasing": -1.0}
_LEAST_SLOPE = 1e-6
"""As a share of the target's range over the input's. It makes the curve strictly monotone, so it has one inverse."""
_MOST_COMBINATIONS = 200


def _degree(expression: Expression, name: str, through: tuple[str, ...] = ()) -> float:
    """The highest power of the input in any piece. Any function of it makes that infinite, except those `through`."""

    def visit(node: Expression, below: list[float]) -> float:
        match node:
            case Variable():
                return float(node.name == name)
            case Operation("*"):
                return sum(below)
            case Operation("^", [_, Number(power)]) if power > 0 and power.is_integer():
                return below[0] * power
            case Operation("/") if not below[1]:
                return below[0]
            case Operation(operation) if operation not in ("+", "-", *through) and any(below):
                return np.inf
        return max(below, default=0.0)

    return fold([expression], visit)[0]


def _breaks(problem: LossProblem, expression: Expression, j: int, degree: float) -> Array:
    """Short pieces of the input's range, none of which straddles a knot."""
    survey, schema = problem.survey, problem.design.schema
    low, high = survey.low[j], survey.high[j]
    ends = np.array([low, high])
    if np.isinf(degree):
        ends = np.union1d(np.linspace(low, high, 17), np.geomspace(low, high, 17) if low > 0 else ends)
    X = np.repeat(survey.any_row, len(ends), axis=0)
    X[:, j], knots = ends, [ends]
    for node in walk(expression):
        if isinstance(node, Piecewise):
            t = np.broadcast_to(evaluator([node.argument])(Inputs(schema, X), {})[0], len(ends))
            knots.append(np.interp(node.breaks, np.sort(t), ends[np.argsort(t)]))
    ends = np.unique(np.concatenate(knots))
    ends = ends[np.append(True, np.diff(ends) > 1e-9 * np.maximum(np.abs(ends[1:]), high - low))]
    parts = 1 if degree <= 2 else max(4, int(8 * min(degree, 20)) // (len(ends) - 1))
    return np.interp(np.arange((len(ends) - 1) * parts + 1) / parts, np.arange(len(ends)), ends)


def _along(problem: LossProblem, columns: Array, row: Array, j: int, x: Array) -> Array:
    """Q as input j runs through x, from these columns of the design alone."""
    X = np.repeat(row[None], len(x), axis=0)
    X[:, j] = x
    coordinates = problem.coordinates
    return coordinates.convert(np.where(columns, coordinates.design.columns(X), coordinates.centre))


def _floors(problem: LossProblem, name: str, columns: Array, sign: float, spread: float) -> list[Floors]:
    """One set of floors for each combination of the categories that these columns depend on."""
    design, survey = problem.design, problem.survey
    places, expression = design.schema.places, design.expression(columns.astype(float))
    j, row = places[name][1].start, survey.any_row[0]
    if not survey.low[j] < survey.high[j]:
        return []
    rows = row[None]
    for term, place in zip(design.terms, design.places, strict=True):
        for other in term.inputs if columns[place].any() else ():
            column, at = places[other]
            if other != name and not column.levels:
                raise InputError(
                    f"shape cannot hold {term.label} monotone, because it joins {name!r} with {other!r}. Give "
                    'each input terms of its own, as in `s(a, shape="increasing") + s(b)`.'
                )
            if column.levels:
                codes = np.eye(len(column.levels))[:, column.baseline :]
                rows = np.repeat(rows, len(codes), axis=0)
                rows[:, at] = np.tile(codes, (len(rows) // len(codes), 1))
                rows = np.unique(rows, axis=0)
            if len(rows) > _MOST_COMBINATIONS:
                raise InputError(
                    f"shape serves at most {_MOST_COMBINATIONS} curves in {name!r}. Use fewer levels."
                )
    degree = _degree(expression, name)
    breaks, slope = (
        _breaks(problem, expression, j, degree),
        _LEAST_SLOPE * spread / (survey.high[j] - survey.low[j]),
    )
    order = 5 if np.isinf(degree) else int(max(degree, 1))
    found = (rising(partial(_along, problem, columns, row, j), breaks, order, slope) for row in rows)
    return [Floors(sign * floors.matrix, floors.least) for floors in found]


def _wanted(design: Design, shape: str | None) -> list[tuple[str, Array, str]]:
    """Each input that is held, with the columns that its shape is about, and that shape."""
    wanted, whole = [], dict[str, Array]()
    for term, place in zip(design.terms, design.places, strict=True):
        columns = np.zeros(design.size, bool)
        columns[place] = True
        for name in term.inputs if shape or term.shape else ():
            if design.schema.places[name][0].levels:
                continue
            if term.shape:
                wanted.append((name, columns, term.shape))
            elif shape:
                whole[name] = whole.get(name, False) | columns
    return wanted + [(name, columns, shape or "") for name, columns in whole.items()]


def floors_of(problem: LossProblem, shape: str | None, scale: Scale) -> Floors | None:
    """`shape` is about the prediction, in every numeric input. A term's own shape takes its place."""
    if not (wanted := _wanted(problem.design, shape)):
        return None
    survey = problem.survey
    ends = scale.to(np.r_[survey.y_low, survey.y_high])
    spread = float(np.ptp(ends)) if np.isfinite(ends).all() else 1.0
    turn = -1.0 if scale.slope(scale.to(survey.y_mean))[0] < 0 else 1.0
    parts = [
        f for name, at, own in wanted for f in _floors(problem, name, at, turn * SIGNS[own], spread or 1.0)
    ]
    return Floors.joined(parts) if parts else None


def _holds_outside(design: Design, name: str) -> bool:
    """Whether the input enters as a line, or through one spline or column of a monotone function of it."""
    pairs = zip(design.terms, design.parts(np.ones(design.size)), strict=True)
    own = [(term, part) for term, part in pairs if name in inputs_of(part)]
    through = ("log", "log10", "log2", "log1p", "sqrt", "exp") if len(own) == 1 else ()
    return all(_degree(part, name, through) <= (3 if term.penalties else 1) for term, part in own)


def holds_everywhere(design: Design, shape: str | None) -> bool:
    """Whether a direction that is imposed over the range of the data holds beyond it too."""
    return all(_holds_outside(design, name) for name, _, _ in _wanted(design, shape))


def shape_in_words(design: Design, shape: str | None) -> str:
    return " and ".join(dict.fromkeys(f"{own} in {name}" for name, _, own in _wanted(design, shape)))
