"""The perceptron's pass over the rows, with an optional pocket."""

from batten.arrays import Array
from batten.kernels.jit import Ints, Mat, OutMat, OutVec, Vec, helper, kernel


@helper
def _predict(Z: Array, i: int, theta: Array) -> int:
    """With one row of weights, class 1 where the score is above 0; with several, the first greatest."""
    best, greatest = 0, 0.0
    for c in range(theta.shape[0]):
        score = 0.0
        for j in range(Z.shape[1]):
            score += theta[c, j] * Z[i, j]
        if c == 0 or score > greatest:
            best, greatest = c, score
    return int(greatest > 0) if theta.shape[0] == 1 else best


@kernel
def perceptron_pass(
    Z: Mat, classes: Ints, w: Vec, order: Ints, budget: int, theta: OutMat, pocket: OutMat, least: OutVec
) -> int:
    """Visit rows in `order`, correcting each mistake, and return the number of updates.

    If `pocket` has rows, it takes any weights whose weighted error is strictly below least[0].
    """
    updates = 0
    for i in order:
        guess = _predict(Z, i, theta)
        if guess == classes[i]:
            continue
        if updates == budget:
            break
        updates += 1
        for j in range(Z.shape[1]):
            if theta.shape[0] == 1:
                theta[0, j] += Z[i, j] if classes[i] else -Z[i, j]
            else:
                theta[classes[i], j] += Z[i, j]
                theta[guess, j] -= Z[i, j]
        if pocket.shape[0]:
            error = 0.0
            for row in range(Z.shape[0]):
                error += w[row] * (_predict(Z, row, theta) != classes[row])
                if error >= least[0]:
                    break
            if error < least[0]:
                least[0] = error
                for c in range(theta.shape[0]):
                    for j in range(Z.shape[1]):
                        pocket[c, j] = theta[c, j]
    return updates
