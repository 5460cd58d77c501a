import math

import pytest

from batten import BattenWarning, n_terms, vc_bound, vc_sample_size
from tests.support import quiet


@pytest.mark.parametrize(
    ("n", "d_vc"), [(1, 0), (5, 3), (5, 8), (5, 50), (1000, 10), (10**6, 500), (10**13, 40), (10**400, 3)]
)
def test_the_bound_equals_exact_arithmetic(n, d_vc):
    log_growth = math.log(sum(math.comb(2 * n, i) for i in range(d_vc + 1)))
    with quiet():
        assert math.log(vc_bound(n, d_vc)) == pytest.approx(
            (math.log(8 * (math.log(80) + log_growth)) - math.log(n)) / 2, rel=1e-10
        )


def test_sample_size_is_the_least_that_suffices():
    n = vc_sample_size(0.05, 10)
    assert vc_bound(n, 10) <= 0.05 < vc_bound(n - 1, 10)
    assert vc_sample_size(1e-9, 10**6) > 10**24


def test_a_vacuous_bound_says_so():
    with pytest.warns(BattenWarning, match="vacuous"):
        vc_bound(100, 20)


def test_term_counts():
    assert (n_terms(2, 2), n_terms(4, 6), n_terms(500, 500)) == (6, 210, math.comb(1000, 500))
