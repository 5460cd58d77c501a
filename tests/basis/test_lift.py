from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from batten import InputError, PolynomialLift
from batten.basis.moments import Moments
from batten.basis.polynomial import Basis
from batten.basis.terms import count_terms
from batten.rows import Chunk

X = np.random.default_rng(0).uniform(2, 5, (30, 3))


@pytest.mark.parametrize("degree", [0, 1, 4])
def test_monomials_equal_polynomial_features(degree):
    ours, theirs = PolynomialLift(degree).fit(X), PolynomialFeatures(degree).fit(X)
    assert_allclose(ours.transform(X), theirs.transform(X), rtol=1e-14)
    assert_array_equal(ours.powers_, theirs.powers_)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_chebyshev_terms_are_cosines():
    lift = PolynomialLift(5, "chebyshev").fit(X)
    angles = np.arccos(np.clip(2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1, -1, 1))
    assert_allclose(lift.transform(X), np.cos(angles[:, None] * lift.powers_).prod(axis=2), atol=1e-13)
    chosen = PolynomialLift(basis="chebyshev", terms=lift.powers_[::5]).fit_transform(X)
    assert_allclose(chosen, lift.transform(X)[:, ::5], atol=1e-13)


@pytest.mark.parametrize(
    "terms", [["1", "a b^2", "a b**2 + c^2", "a b*c"], [(0, 0), (2, 0), [(2, 0), (0, 2)], (1, 1)]]
)
def test_chosen_and_tied_terms(terms):
    a, c = X[:, 0], X[:, 1]
    lift = PolynomialLift(terms=terms)
    assert_allclose(
        lift.fit_transform(pd.DataFrame({"a b": a, "c": c})), np.c_[a**0, a**2, a**2 + c**2, a * c]
    )
    assert list(lift.get_feature_names_out()) == ["1", "a b^2", "a b^2 + c^2", "a b c"]


@pytest.mark.parametrize("terms", [["x0^"], ["x9"], ["x0 +"], [(1, 2)], [(1, -1, 0)], [], "x0", [3]])
def test_unreadable_terms_are_refused(terms):
    with pytest.raises(InputError, match="term"):
        PolynomialLift(terms=terms).fit(X)


@pytest.mark.parametrize("caps", [(1, 1, 1), (2, 9, 1), (3, 3, 3)])
def test_counting_terms_equals_listing_them(caps):
    for degree in range(8):
        listed = sum(sum(powers) <= degree for powers in product(*(range(cap + 1) for cap in caps)))
        assert count_terms(caps, degree) == listed


@pytest.mark.parametrize(("caps", "degree"), [((9, 9), 7), ((9, 1, 3), 4), ((9, 9, 9, 9, 9), 3)])
def test_moments_give_the_plain_gram_matrix(caps, degree):
    rng = np.random.default_rng(1)
    rows = Chunk(rng.normal(size=(700, len(caps))), rng.normal(size=(700, 2)), rng.random(700))
    basis = Basis.on_range(rows.X.min(axis=0), rows.X.max(axis=0), np.array(caps), degree, True)
    moments, centre = Moments(basis, np.array([0.5, -1])), [0.5, -1]
    both = np.vstack([basis.lift(rows.X), (rows.y - centre).T])
    assert_allclose(moments.gram(*moments.measure(rows)), (both * rows.weights) @ both.T, atol=1e-11)
