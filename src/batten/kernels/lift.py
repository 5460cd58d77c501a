"""Evaluate a basis on a block of rows.

A basis is a short program. Row i of `ops` is (operation, a, b, c) and defines the function z[i];
row i of `maps` is the (centre, scale) of an INPUT operation.
"""

from batten.arrays import Array
from batten.kernels.jit import IntMat, Mat, OutMat, Strided, helper, kernel
from batten.kernels.vectors import widest_vectors

CONSTANT = 0  # 1
INPUT = 1  # (x[a] - centre) * scale
PRODUCT = 2  # z[a] * z[b]
RECURRENCE = 3  # 2 * z[a] * z[b] - z[c]


@helper
def lift_rows(X: Array, ops: Array, maps: Array, Z: Array) -> None:
    """Fill Z (functions by rows), so that every inner loop runs along the rows."""
    widest_vectors()
    n = X.shape[0]
    for i in range(ops.shape[0]):
        operation, a, b, c = ops[i, 0], ops[i, 1], ops[i, 2], ops[i, 3]
        if operation == CONSTANT:
            for r in range(n):
                Z[i, r] = 1.0
        elif operation == INPUT:
            centre, scale = maps[i, 0], maps[i, 1]
            for r in range(n):
                Z[i, r] = (X[r, a] - centre) * scale
        elif operation == PRODUCT:
            for r in range(n):
                Z[i, r] = Z[a, r] * Z[b, r]
        else:
            for r in range(n):
                Z[i, r] = 2.0 * Z[a, r] * Z[b, r] - Z[c, r]


@kernel
def lift(X: Strided, ops: IntMat, maps: Mat, Z: OutMat) -> None:
    widest_vectors()
    lift_rows(X, ops, maps, Z)


@lift.twin(lambda X, ops, *_: len(X) * len(ops) <= 300_000)
def plain_lift(X: Array, ops: Array, maps: Array, Z: Array) -> None:
    for i, (operation, a, b, c) in enumerate(ops.tolist()):
        if operation == CONSTANT:
            Z[i] = 1.0
        elif operation == INPUT:
            Z[i] = (X[:, a] - maps[i, 0]) * maps[i, 1]
        elif operation == PRODUCT:
            Z[i] = Z[a] * Z[b]
        else:
            Z[i] = 2.0 * Z[a] * Z[b] - Z[c]
