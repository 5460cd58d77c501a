import json
import random

import mpmath
import numpy as np
import pytest

from batten.errors import InputError, ModelFileError
from batten.terms.calculus import derivative, evaluate
from batten.terms.expression import (
    OPERATIONS,
    Indicator,
    Named,
    Parameter,
    Variable,
    apply,
    inputs_of,
    parameters_of,
    polynomial_pieces,
    substitute,
)
from batten.terms.parser import MAX_LENGTH, MAX_NESTING, parse
from batten.terms.stored import from_json, to_json

X = Variable("x")
EXACT = {"abs": abs, "log2": lambda x: mpmath.log(x, 2), "-": lambda x: -x}


@pytest.mark.parametrize("name", [name for name, rule in OPERATIONS.items() if rule.count == 1])
def test_each_function_and_its_slope_match_mpmath(name):
    at, function = 1.7 if name == "acosh" else 0.7, EXACT.get(name) or getattr(mpmath, name)
    tree = apply(name, X * X)
    assert evaluate(tree, {"x": at}) == pytest.approx(float(function(at * at)), rel=1e-13)
    slope = float(mpmath.diff(lambda x: function(x * x), at))
    assert evaluate(derivative(tree, X), {"x": at}) == pytest.approx(slope, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("-x^2 + 2^-x - x/3/x**3", lambda x: -(x**2) + 2**-x - x / 3 / x**3),
        ("x^x^.5 * pi", lambda x: x**x**0.5 * mpmath.pi),
        ("min(x, 1, x*x) - max(2*x, 3)", lambda x: min(x, 1, x * x) - max(2 * x, 3)),
        ("mod(-7*x, x + 1)", lambda x: (-7 * x) % (x + 1)),
    ],
)
def test_operators_and_their_slopes_match_mpmath(text, function):
    at, tree = [0.6, 1.2, 2.3], parse(text)
    assert evaluate(tree, {"x": at}) == pytest.approx([float(function(x)) for x in at], rel=1e-13)
    slopes = [float(mpmath.diff(function, x)) for x in at]
    assert evaluate(derivative(tree, X), {"x": at}) == pytest.approx(slopes, rel=1e-12)


def test_slopes_by_parameters_are_zero_at_a_dose_of_zero():
    tree = parse("1/(1 + (`the dose`/half)^hill)", ["the dose"])
    assert (inputs_of(tree), parameters_of(tree)) == (["the dose"], ["half", "hill"])
    for name in parameters_of(tree):
        assert evaluate(derivative(tree, Parameter(name)), {"the dose": 0}, {"half": 2, "hill": 0.5}) == 0


def test_a_spline_by_level_survives_json_and_substitution():
    spline = polynomial_pieces(Named("u", 2 * X), [0, 2], [[1, 1], [1, 1, 0, 1], [11, 13]])
    tree = Parameter("k") * spline * Indicator("site", "north")
    assert from_json(json.loads(json.dumps(to_json(tree)))) == tree
    tree = substitute(tree, {Parameter("k"): np.float64(2)})
    rows = {"x": [-1, 0.5, 2, np.nan, 1], "site": ["north"] * 4 + ["south"]}
    np.testing.assert_array_equal(evaluate(tree, rows), [-2, 6, 74, np.nan, 0])
    np.testing.assert_array_equal(evaluate(derivative(tree, X), rows), [4, 16, 52, np.nan, 0])


def test_long_and_deep_trees_need_no_recursion():
    long, deep = sum(k * X for k in range(3000)), X
    for _ in range(3000):
        deep = apply("abs", deep) + 1
    assert evaluate(derivative(from_json(to_json(long + deep)), X), {"x": 1.0}) == 3000 * 2999 / 2 + 1


@pytest.mark.parametrize(
    "entries",
    [
        None,
        [],
        [True],
        ["1"],
        [10**400],
        [["exp", [0]]],
        [1, ["exp", [-1]]],
        [1, ["eval", [0]]],
        [1, ["*", [0]]],
    ],
)
def test_damaged_json_is_refused(entries):
    with pytest.raises(ModelFileError):
        from_json(entries)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + * b", r"character 5.*\n    a \+ \* b\n        \^$"),
        ("2*sqr(x)", "Did you mean 'sqrt'"),
        ("exp(x, 2)", "takes 1 argument, not 2"),
        ("(x", r"Expected '\)', but found the end"),
        ("`x", "never closed"),
        ("1e999", "too large"),
        pytest.param("(" * 999 + "x", f"more than {MAX_NESTING} deep", id="deep"),
        pytest.param("x" * (MAX_LENGTH + 1), "the limit is", id="long"),
    ],
)
def test_an_error_names_the_place_and_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_any_text_is_read_or_refused_cleanly():
    words = [*"xxxa12+-*/^(()),~:=.`'\" é\0$", "**", "exp(", "min(", "pi", "0", "1e3", "`a b`"]
    draw, read = random.Random(0), 0
    for _ in range(10_000):
        try:
            tree = parse("".join(draw.choices(words, k=draw.randint(0, 7))), ["x"])
        except InputError:
            continue
        read += 1
        assert from_json(to_json(tree)) == tree
        assert evaluate(derivative(tree, X), {"x": [1, 2]}, dict.fromkeys(parameters_of(tree), 2)).shape == (
            2,
        )
    assert read > 300
