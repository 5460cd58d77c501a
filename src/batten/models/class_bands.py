"""The delta method for the probabilities of three or more classes."""

import numpy as np
from scipy import special

from batten.arrays import Array


def log_odds_of_each(scores: Array, whitened: Array, factors: Array) -> tuple[Array, Array]:
    """Each class's log odds against the rest, and its standard error, both rows by classes.

    The error of score k is whitened·factors[k]·ε. Factors with no more columns than rows hold each score's
    variance alone, and the scores, which sum to 0, are then taken to correlate alike.
    """
    count, (_, size, sources) = scores.shape[1], factors.shape
    loads, eta, errors = whitened @ factors, np.empty(scores.shape), np.empty(scores.shape)
    variances = np.square(loads).sum(axis=2).T
    for k in range(count):
        others = np.where(np.arange(count) == k, -np.inf, scores)
        slopes = (np.arange(count) == k) - special.softmax(others, axis=1)
        eta[:, k] = scores[:, k] - special.logsumexp(others, axis=1)
        if sources > size:
            errors[:, k] = np.linalg.norm(np.einsum("nj,jnm->nm", slopes, loads), axis=1)
        else:
            errors[:, k] = np.sqrt((np.square(slopes) * variances).sum(axis=1) * count / (count - 1))
    return eta, errors


def probability_slopes(scores: Array, slopes: Array) -> Array:
    """From the scores' slopes, rows by inputs by classes."""
    p = special.softmax(scores, axis=1)[:, None]
    return np.asarray(p * (slopes - (p * slopes).sum(axis=2, keepdims=True)))
