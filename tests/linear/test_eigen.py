import numpy as np
from numpy.testing import assert_allclose

from batten.solvers.ordered import inverse_root


def test_a_failure_of_divide_and_conquer_is_survived(monkeypatch):
    def fail(matrix):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")

    A = np.random.default_rng(0).normal(size=(80, 40))
    monkeypatch.setattr(np.linalg, "eigh", fail)
    root = inverse_root(A.T @ A)
    assert_allclose(root @ root.T @ (A.T @ A), np.eye(40), atol=1e-12)
