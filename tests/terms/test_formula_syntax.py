"""Reading formulas: R's expansion, messages that point at the place, limits, and random text."""

import random
import re

import numpy as np
import polars as pl
import pytest

from batten.errors import BattenWarning, InputError
from batten.models.objective import Objective
from batten.selection.given import FormulaSpec
from batten.terms.calculus import evaluate
from batten.terms.formula import Formula
from batten.terms.inputs import Inputs
from tests.support import quiet, training_data


def labels(text):
    formula = Formula.read(text).over("yabcd")
    return " ".join(["1"] * formula.intercept + [":".join(c.label for c in p) for p in formula.products])


@pytest.mark.parametrize(
    ("right", "expected"),  # R's attr(terms(...), "term.labels")
    [
        ("a*b*c", "1 a b c a:b a:c b:c a:b:c"),
        ("b:a + a", "1 a b:a"),
        ("a + a + a:a", "1 a"),
        ("(a + b + c)^2 - a:b", "1 a b c a:c b:c"),
        ("(a + b)**5", "1 a b a:b"),
        ("a/b/c", "1 a a:b a:b:c"),
        ("(a + b)/c", "1 a b a:b:c"),
        ("a/(b + c)", "1 a a:b a:c"),
        ("(a + b):(c + d)", "1 a:c a:d b:c b:d"),
        ("a*b:c", "1 a b:c a:b:c"),
        ("-1 + a", "a"),
        ("a - 0", "1 a"),
        ("0 + a + 1", "1 a"),
        ("a + b - (b + 1)", "a"),
        ("a - a + a", "1 a"),
        (". - c + log(c)", "1 a b d log(c)"),
        (".^2 - a:. - d", "1 b c b:c b:d c:d"),
        ("`a` + a + I(a)\n + I( a^2 ) + I(a**2)", "1 a I(a) I(a^2)"),
        ("(a + b) %in% (c + d)", "1 a:c:d b:c:d"),
        ("a*b %in% c", "1 a b:c a:b:c"),
        ("a + -1", "a"),
        ("a + b + -a", "1 a b"),
    ],
)
def test_terms_expand_as_in_r(right, expected):
    assert labels(f"y ~ {right}") == expected


def test_odd_names():
    formula = Formula.read("log(`cost ($)`) ~ `a``b` + größe + Petal.Length + I(`x ~ y`^2) + C(`1st`) + log")
    assert formula.target == "cost ($)"
    assert formula.columns == ["a`b", "größe", "Petal.Length", "x ~ y", "1st", "log"]
    assert formula.categories == ["1st"]


@pytest.mark.parametrize(
    ("text", "marked", "message"),
    [
        ("y ~ a + * b", "*", "Expected a term"),
        ("y ~ log(a + b", "", r"Expected '\)', but found the end"),
        ("y ~ a) + b", ")", "Expected an operator"),
        ("y ~ body mass", "mass", "backticks"),
        ("y ~ `a + b", "`", "never closed"),
        ("y ~ a ~ b", "~", "Expected an operator"),
        ("~ a", "~", "Name the target"),
        ("y = a", "=", "Expected '~'"),
        ("y ~ lgo(a)", "lgo", "Did you mean 'log'"),
        ("y ~ np.exp(a)", "np.exp", "Did you mean 'exp'"),
        ("y ~ I(sqr(a))", "sqr", "Did you mean 'sqrt'"),
        ("y ~ bs(a)", "bs", r"write s\(a\)"),
        ("y ~ dose (mg)", "dose", "no function"),
        ("y ~ a + (1|g)", "|", "group"),
        ("y ~ a > 1", ">", r"as in I\(a > 5\)"),
        ("y ~ I(1 < a < 5)", "<", "Join them with &"),
        ("I(y > 1) ~ a", "y", "Add a column"),
        ("y ~ I(a + 1 == 'p')", "==", "a column's name"),
        ("y ~ log('a')", "'a'", "backticks, not quotes"),
        ("y ~ g %in% c('p')", "%in%", r"write I\(...\)"),
        ("y ~ max(a, 2)", "max", r"max\(a, b\) is one number.*pmax\(a, b\)"),
        ("y ~ I(a/min(a))", "min", "Write pmin"),
        ("y ~ C(g, ref=p)", "C", "in quotes"),
        ("y ~ relevel(g, 'p')", "relevel", "ref="),
        ("cbind(a) ~ b", "cbind", "two columns"),
        ("cbind(a, b) ~ a", "a", "is the target"),
        ("y ~ a^2", "^", r"write I\(a\^2\)"),
        ("y ~ 2*a", "2", r"write I\(...\)"),
        ("y ~ (a + b)^0.5", "0.5", "whole number"),
        ("y ~ a + log(y)", "log", "is the target"),
        ("y/a ~ b", "y", "offset"),
        ("sin(y) ~ a", "sin", "cannot be undone"),
        ("y ~ a - offset(b)", "offset", "always added"),
        ("y ~ C(a + 1)", "C", "a column's name"),
        ("y ~ log(2)", "log", "must hold a column"),
        ("y ~ I(a*1e999)", "1e999", "too large"),
        ("y ~ 0", "", "Nothing is left"),
        ("y ~ __import__('os').getcwd()", "__import__", "no function"),
        ("y ~ I([a for a in b])", "[", "Expected a number"),
    ],
)
def test_an_error_points_at_its_place(text, marked, message):
    with pytest.raises(InputError, match=message) as raised:
        Formula.read(text)
    *_, shown, mark = str(raised.value).split("\n")
    assert shown[mark.index("^") : len(mark)] == marked


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yield ~ a", "Did you mean 'Yield'"),
        ("Yield ~ . - sight", "Did you mean 'site'"),
        ("Yield ~ body-mass", "`body-mass` in backticks"),
        ("Yield ~ I(a*pi)", "both a column and a number"),
    ],
)
def test_names_that_the_table_lacks(text, message):
    with pytest.raises(InputError, match=message):
        Formula.read(text).require_columns(["Yield", "a", "site", "body-mass", "pi"])


def _many(sign, count):
    return sign.join(f"x{j}" for j in range(count))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("a + " * 3000 + "a", "limit is 10,000"),
        ("(" * 51 + "a" + ")" * 51, "nested more than 50"),
        ("log(" * 60 + "a" + ")" * 60, "nested more than 50"),
        ("I(" + "-" * 5000 + "a)", "nested more than 50"),
        ("I(" + "a*" * 4000 + "a)", "limit is 200"),
        (_many("*", 60), "limit of 2,000 terms"),
        (f"({_many('+', 1000)})^100", "limit of 2,000 terms"),
        (" + ".join([f"({_many('+', 10)})^9"] * 200), "limit of 2,000 terms"),
    ],
    ids=range(8),
)
def test_limits(right, message):
    with pytest.raises(InputError, match=message):
        Formula.read(f"y ~ {right}")


_rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "y": _rng.uniform(0.1, 0.9, 60),
        "a": _rng.uniform(1, 3, 60),
        "b": _rng.normal(size=60),
        "big year": 1990.0 + np.arange(60),
        "f": list("pqr") * 20,
        "g": list("uv") * 30,
    }
)
_VOCABULARY = (
    "y a b f g `big year` . ~ + - * / : ^ ** ( ( ) ) , = 0 1 2 0.5 1e308 1e-320 pi I( C( log( exp( sqrt( pmin( "
    "> == != & | ! %in% %% c( 'p' ref= raw= base= "
    "offset( poly( harmonic( logit( degree= period= order= 'year' TRUE ` \" [ ] \\ \x00 é ² ٣ \ud800"
)
_WORDS = _VOCABULARY.split(" ")


def _arithmetic(pick, depth):
    if not depth:
        return pick(["a", "b", "a", "`big year`", "2", "0", "1e200", "pi", "(f == 'q')"])
    left, right = _arithmetic(pick, depth - 1), _arithmetic(pick, pick(range(depth)))
    sign = pick([*"+-*/^+-*/>&|", "==", "%%"])
    return pick([f"({left} {sign} {right})", f"{pick(['log', 'exp', 'abs', 'sin', '-'])}({left})"])


def _terms(pick, depth):
    if depth:
        return f"({_terms(pick, depth - 1)} {pick('+++-**:/')} {_terms(pick, pick(range(depth)))})"
    value = _arithmetic(pick, pick([0, 0, 1, 2]))
    calls = [
        f"I({value})",
        f"offset({value})",
        f"poly({value}, {pick('123')})",
        f"harmonic({value}, {pick('127')})",
    ]
    return pick([*"abfgfg01", "C(f)", "`big year`", "(f + a + b)^2", *calls])


def random_formula(rng):
    """Well-formed text, the same with a few slips, or words in any order."""
    left = rng.choice(["y", "y", "log(y)", "logit(y)", "1/y", "I(2*y + 1)"])
    text = f"{left} ~ {_terms(rng.choice, rng.randrange(4))}"
    if (style := rng.random()) < 0.2:
        return "y ~ " + " ".join(rng.choices(_WORDS, k=rng.randrange(9)))
    for _ in range(rng.randrange(1, 4) if style < 0.6 else 0):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice([*_WORDS, ""]) + text[at + rng.randrange(3) :]
    return text


def fits_or_refuses(text, data):
    """True for a fit, whose expression and named coefficients must both give its predictions."""
    try:
        formula = Formula.read(text).over(TABLE.columns)
        formula.require_columns(TABLE.columns)
        with quiet():
            model = FormulaSpec(Objective(), formula).fit(data).model
    except InputError:
        return False
    X, names = data.rows.X, model.coefficients(data.schema).names
    assert len(set(names)) == len(names)
    expected, found = (
        model.predict(X)[:, 0],
        evaluate(model.written(model.design.schema, "text").expressions[0], Inputs(data.schema, X)),
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6 * np.abs(expected).max(), err_msg=text)
    return True


def test_random_text_is_fitted_or_refused():
    rng, data = random.Random(0), training_data(TABLE, "y")
    outcomes = [fits_or_refuses(random_formula(rng), data) for _ in range(600)]
    assert 100 < sum(outcomes) < 500


def test_a_minus_sign_that_removes_nothing():
    with pytest.warns(BattenWarning, match=re.escape("- b removes a term that the formula lacks")):
        FormulaSpec(Objective(), Formula.read("y ~ a - b")).fit(training_data(TABLE, "y"))


def test_a_logarithm_with_a_base():
    (call,) = Formula.read("y ~ log(a, 2)").calls
    assert evaluate(call.arguments[0].value, {"a": 8.0}) == pytest.approx(3)
