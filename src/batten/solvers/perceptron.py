"""The perceptron learning algorithm, w ← w + y·z on each mistake, and its pocket variant."""

import numpy as np

from batten.arrays import Array, contiguous, spans
from batten.basis.polynomial import Basis
from batten.errors import ConvergenceWarning, InputError, warn
from batten.kernels.perceptron import perceptron_pass
from batten.rows import Chunk
from batten.solvers.history import Descent, Recorder
from batten.solvers.quadratic import Standardised
from batten.wording import option

_MOST_BYTES = 8 << 30
_POCKET_WORK = 2e8


def _merged(rows: Chunk) -> Chunk:
    """Merge and sort identical rows, so that neither their order nor repeats in place of weights matter."""
    both, at = np.unique(np.c_[rows.X, rows.y], axis=0, return_inverse=True)
    return Chunk(both[:, :-1], both[:, -1:], np.bincount(at.ravel(), rows.full_weights))


def _mistaken(Z: Array, theta: Array, classes: Array) -> Array:
    scores = Z @ theta.T
    return (scores[:, 0] > 0 if len(theta) == 1 else scores.argmax(axis=1)) != classes


def solve_perceptron(
    rows: Chunk,
    basis: Basis,
    outputs: int,
    max_updates: int,
    shuffle: bool,
    scale: bool,
    seed: int,
    keep_best: bool,
) -> tuple[Basis, Array, Descent]:
    """Run until a clean pass or `max_updates`. With `keep_best`, return the weights of least training error."""
    rows = _merged(rows.weighed()) if shuffle else rows.weighed()
    if 8 * len(rows) * basis.size > _MOST_BYTES:
        raise InputError(
            f"The perceptron would store {len(rows):,} rows of {basis.size:,} terms. Use "
            f"{option('solver', 'logistic')}."
        )
    n, w, classes = len(rows), contiguous(rows.full_weights), rows.y[:, 0].astype(np.int64)
    coordinates = Standardised.raw(basis, outputs)
    Z = (basis if scale else coordinates.basis).lift(rows.X)
    if scale:
        coordinates = Standardised.standard(basis, Z @ w, Z**2 @ w, w.sum(), np.zeros(outputs))
    Z = contiguous((Z.T - coordinates.means) / coordinates.sizes)
    rng, theta = np.random.default_rng(seed), np.zeros((outputs, basis.size))
    pocket = np.zeros((outputs * keep_best, basis.size))
    best, least = pocket if keep_best else theta, np.array([w @ _mistaken(Z, theta, classes)])
    recorder, order = Recorder(), np.arange(n)
    recorder.add(0, least[0] / w.sum(), theta.T)
    updates, passes, clean = 0, 0, False
    while not clean and updates < max_updates:
        if shuffle and (keep_best or not passes):  # a fixed order could trap the pocket in a short cycle
            order = rng.permutation(n)
        before, passes = updates, passes + 1
        for part in spans(n, max(int(_POCKET_WORK // Z.size), 16) if keep_best else n):
            updates += perceptron_pass(
                Z, classes, w, order[part], max_updates - updates, theta, pocket, least
            )
        clean = updates == before
        if passes <= 100 or passes % 100 == 0 or clean or updates == max_updates:
            recorder.add(updates, w @ _mistaken(Z, best, classes) / w.sum(), best.T)
    wrong = int(_mistaken(Z, best, classes).sum())
    if wrong and not keep_best:
        warn(
            ConvergenceWarning(
                f"PLA made {updates:,} updates without a clean pass, and its last weights misclassify {wrong:,} rows. "
                f"The classes may not be separable at this degree: use {option('solver', 'pocket')}, a higher degree, "
                "or more max_updates."
            )
        )
    descent = recorder.finish(coordinates.in_raw_units, passes, updates, not wrong)
    return coordinates.basis, coordinates.theta(best.T), descent
