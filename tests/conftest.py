"""Small data go to the NumPy twins, so the numerical tests run twice: on the twins, and on the kernels."""

import math

import pytest

from batten.kernels.jit import policy

ON_BOTH_ROUTES = {
    "basis/test_lift.py",
    "linear/test_accuracy.py",
    "linear/test_hard_cases.py",
    "linear/test_published.py",
    "local/test_hard_cases.py",
    "local/test_paths.py",
    "local/test_published.py",
}


def pytest_generate_tests(metafunc):
    if "/".join(metafunc.definition.path.parts[-2:]) in ON_BOTH_ROUTES:
        metafunc.fixturenames.append("route")
        metafunc.parametrize("route", ["twins", "kernels"], indirect=True)


@pytest.fixture
def route(request):
    policy.use_twins, policy.twin_seconds = request.param == "twins", math.inf
    yield
    policy.use_twins, policy.twin_seconds = True, 0.0
