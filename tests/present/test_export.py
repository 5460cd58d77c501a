"""Every format is run in its own language, and must give what the tree gives."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import batten
from batten.data.schema import Column
from batten.present.export import export
from batten.terms.calculus import evaluate
from batten.terms.expression import (
    COMPARISONS,
    OPERATIONS,
    PI,
    Expression,
    Indicator,
    Named,
    Parameter,
    Piecewise,
    Variable,
    apply,
    horner,
    polynomial_pieces,
    total,
)
from tests.present import engines
from tests.support import quiet

FORMATS = {
    "python": "python",
    "sqlite": "sql",
    "duckdb": "sql",
    "postgresql": "postgresql",
    "c": "c",
    "javascript": "javascript",
    "excel": "excel",
}
DATABASES = ("sqlite", "duckdb", "postgresql")
NAN = np.nan
x, k = Variable("x"), Variable("k")


@dataclass
class Case:
    expression: Expression
    columns: list[Column]
    table: pl.DataFrame
    expected: np.ndarray
    engines: tuple[str, ...] = tuple(FORMATS)
    sql: str = ""
    """A format that replaces the usual one in DuckDB."""

    def code(self, engine):
        with quiet():
            format = self.sql if engine == "duckdb" and self.sql else FORMATS[engine]
            return export({"y": self.expression}, self.columns, format)


def numeric(expression, *only, **values):
    expected = evaluate(expression, {name: np.array(column, float) for name, column in values.items()})
    return Case(expression, list(map(Column, values)), pl.DataFrame(values), expected, only or tuple(FORMATS))


def levels(known, held, expected, *only):
    """The first level is the baseline, and the value is 1 more than the level's position."""
    expression = total([1.0, *(j * Indicator("g", level) for j, level in enumerate(known))])
    column, table = Column("g", "category", tuple(known)), pl.DataFrame({"g": held})
    return Case(expression, [column], table, np.array(expected, float), only or tuple(FORMATS))


def every_operation():
    unary = [name for name, rule in OPERATIONS.items() if rule.count == 1]
    terms = [apply(name, x + 1 if name == "acosh" else x) for name in unary]
    terms += [apply(name, x, k, 0.4) for name in ("min", "max")]
    terms += [apply("mod", k, 0.8), apply("mod", x, -0.35), x**k, 2**-x, -(x**2), (-x) ** 3, k**-2, PI * x]
    terms += [x / (k * x), x - (k - x), apply("exp", -4000 * x)]
    terms += [1e9 * apply(name, 1e-9 * x) for name in ("log1p", "expm1")]
    return numeric(total(np.sqrt(j + 2) * t for j, t in enumerate(terms)), x=[0.25, 0.5, 0.9], k=[-3, 2, 7])


def large_smooth(inputs=16, knots=25):
    """Warped inputs, a spline of each, and products of pairs of splines. SciPy gives the expected values."""
    rng = np.random.default_rng(0)
    breaks = np.sort(rng.uniform(1, 3, knots))
    table = pl.DataFrame({f"x{j}": rng.uniform(breaks[0], breaks[-1], 4) ** 2 for j in range(inputs)})
    parts, values = [], []
    for column in table:
        spline = CubicSpline(breaks, np.sin(rng.uniform(1, 9) * breaks))
        pieces = [[0.0], *spline.c[::-1].T, [0.0]]
        warped = Named("w", apply("sqrt", Variable(column.name)))
        parts.append(Named(f"s({column.name})", polynomial_pieces(warped, breaks, pieces)))
        values.append(spline(np.sqrt(column.to_numpy())))
    pairs = [(i, j, rng.normal()) for i in range(inputs) for j in range(i)]
    expression = total(parts + [c * parts[i] * parts[j] for i, j, c in pairs])
    expected = sum(values) + sum(c * values[i] * values[j] for i, j, c in pairs)
    return Case(expression, list(map(Column, table.columns)), table, expected)


def times(held, kind, *only):
    origin = datetime(2024, 5, 1) if kind == "time" else timedelta(0)
    column = Column("x", kind, origin=1_714_521_600 * (kind == "time"), unit="hour")
    expected = np.array([(time - origin).total_seconds() / 3600 for time in held])
    return Case(2 * x + 1, [column], pl.DataFrame({"x": held}), 2 * expected + 1, only, "postgresql")


ODD = ["a", "A", "O'Hare", 'say "hi"', "é\\", "Łódź", "日本", "*/ x", "=1+1", "a*", "a\tb", "??/", "z" * 300]
MANY = [f"level {j}" for j in range(250)]
TRUTH, CODES = ["false", "true"], ["0", "2", "2.5", "20"]
STEP = Piecewise(x, (0.0, 1.0), (1.0, x + 2, 5.0))
NOT_C = tuple(name for name in FORMATS if name != "c")
TRIMMING = tuple(name for name in FORMATS if name != "python")
CASES = {
    "every operation": every_operation(),
    "whole numbers": numeric(k * k * k / x + k / x - apply("abs", k) / x, x=[2, 7], k=[3, -2_000_000]),
    "comparisons": numeric(
        total(2**j * apply(sign, x, 0.1 * k) for j, sign in enumerate(COMPARISONS)),
        *(name for name in FORMATS if name != "excel"),  # which compares 15 digits
        x=[0.2, 0.3, 0.5],
        k=[2, 3, -1],
    ),
    "comparisons of 15 digits": numeric(
        total(2**j * apply(sign, x, 0.1 * k) for j, sign in enumerate(COMPARISONS)),
        "excel",
        x=[0.2, 0.29, 0.5],
        k=[2, 3, -1],
    ),
    "remainders": numeric(
        apply("mod", x, 0.1)
        + apply("mod", x, -0.1) / 7
        + apply("mod", k, -3)
        + apply("mod", -7, k)
        + apply("mod", k, x),
        *(name for name in FORMATS if name != "excel"),  # which takes a difference near 0 for 0
        x=[4.0, -0.7, -0.3, 1.0, -7.5],
        k=[-7, -3, 4, 1, 10],
    ),
    "a break belongs to the piece on its right": numeric(STEP, x=[-1.0, 0.0, 0.5, 1.0, 2.0]),
    "a gap stays a gap": numeric(STEP + apply("max", x, 0), *DATABASES, "javascript", x=[None, 1.0]),
    "NaN stays NaN": numeric(STEP + apply("min", x, 0), "python", "c", "javascript", x=[NAN, 1.0]),
    "a high degree": numeric(horner(x, np.cos(np.arange(121.0))), x=[0.9, -0.99]),
    "a large smooth model": large_smooth(),
    "odd levels": levels(ODD, [*ODD, "ab", "b", ""], [*range(1, len(ODD) + 1), NAN, NAN, NAN]),
    "a missing level": levels(["a", "null"], ["a", None], [1, NAN]),
    "padded values": levels(["a", "b c"], [" a", "b c  ", "b", " "], [1, 2, NAN, NAN], *TRIMMING),
    "padded levels": levels([" a", "a", "a "], ["a ", "a", " a", " a "], [3, 2, 1, NAN]),
    "many levels": levels(MANY, [MANY[0], MANY[-1], "level"], [1, 250, NAN]),
    "booleans": levels(TRUTH, [True, False], [2, 1]),
    "a missing boolean": levels(TRUTH, [True, None], [2, NAN], *NOT_C),
    "booleans as numbers": levels(TRUTH, [1, 0, 2], [2, 1, NAN], *NOT_C),
    "booleans as text": levels(TRUTH, ["true", "false", "maybe"], [2, 1, NAN], *NOT_C),
    "booleans in capitals": levels(TRUTH, ["TRUE", "False"], [2, 1], *DATABASES, "javascript", "excel"),
    "codes as text": levels(CODES, ["0", "2", "2.5", "20", "200"], [1, 2, 3, 4, NAN]),
    "codes as integers": levels(CODES, [0, 2, 20, 200, None], [1, 2, 4, NAN, NAN], *NOT_C),
    "codes as floats": levels(CODES, [0.0, 2.0, 2.5, 20.0, 25.0], [1, 2, 3, 4, NAN], *NOT_C),
    "codes as decimals": levels(CODES, [Decimal("2.50"), Decimal("20.00")], [3, 4], "duckdb", "postgresql"),
    "codes with zeros in front": levels(["007", "7"], ["007", "7", "07"], [1, 2, NAN]),
    "times": times(
        [datetime(2024, 5, 3, 7, 30, 1, 250_000), datetime(1960, 1, 1)],
        "time",
        *DATABASES,
        "javascript",
        "excel",
    ),
    "durations": times([timedelta(days=2, seconds=1.5), timedelta(0)], "duration", "duckdb", "postgresql"),
}


@pytest.fixture(scope="module")
def postgresql():
    with engines.postgresql() as run:
        yield run


@pytest.fixture(scope="module")
def spreadsheet():
    cases = {name: case for name, case in CASES.items() if "excel" in case.engines}
    found = engines.spreadsheet([(case.code("excel"), case.table) for case in cases.values()])
    return dict(zip(cases, found, strict=True))


@pytest.mark.parametrize(
    ("name", "engine"), [(name, engine) for name in CASES for engine in CASES[name].engines]
)
def test_the_code_gives_the_values(name, engine, request):
    case = CASES[name]
    if engine == "excel":
        found = request.getfixturevalue("spreadsheet")[name].astype(float)
    else:
        run = request.getfixturevalue(engine) if engine == "postgresql" else getattr(engines, engine)
        found = run(case.code(engine), case.table)
    assert_allclose(found, case.expected, rtol=1e-11)


def test_a_formula_too_long_for_excel_becomes_a_row_and_says_where_it_goes():
    case = large_smooth(inputs=4, knots=30)
    with pytest.warns(batten.BattenWarning, match="8,192 characters.*Paste it into E2.*follow from F2"):
        formulas = export({"y": case.expression}, case.columns, "excel").split("\t")
    assert len(formulas) > 1 and max(map(len, formulas)) <= 8192


def test_text_lists_the_pieces():
    assert export({"y": 2 * Named("s", STEP)}, [], "text") == (
        "y = 2*s\nwhere s =\n    if x < 0: 1\n    if 0 <= x < 1: x + 2\n    if 1 <= x: 5"
    )


@pytest.mark.parametrize(
    ("expression", "message"), [(Parameter("a") * x, "no value"), (np.inf * x, "overflow")]
)
def test_what_cannot_be_computed_is_refused(expression, message):
    with pytest.raises(batten.InputError, match=message):
        export({"y": expression}, [], "c")
