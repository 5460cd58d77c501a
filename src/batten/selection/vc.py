"""Counting terms, and the Vapnik-Chervonenkis bound."""

import math

from batten.errors import BattenWarning, require_count, require_fraction, require_number, warn

_EXACT_TERMS = 200_000


def n_terms(d: int, degree: int) -> int:
    """The number of monomials of d inputs up to a total degree, the constant included: C(degree + d, d)."""
    return math.comb(require_count("degree", degree, 0) + require_count("d", d, 0), int(d))


def _log_choose(points: int, k: int) -> float:
    if points < 1e10:
        return math.lgamma(points + 1) - math.lgamma(k + 1) - math.lgamma(points - k + 1)
    share = k / points  # Stirling's series, since the difference of two huge lgammas would cancel
    rest = -(1 - share) * math.log1p(-share) / share if share else 1.0
    return k * (math.log(points) + rest - 1) - 0.5 * math.log1p(-share) - math.lgamma(k + 1)


def _log_growth(points: int, d_vc: int) -> float:
    """ln Σ_{i ≤ d_vc} C(points, i), summed downwards from its largest term."""
    if d_vc >= points:
        return points * math.log(2)
    if 2 * d_vc > points:
        return points * math.log(2) + math.log1p(
            -math.exp(_log_growth(points, points - d_vc - 1) - points * math.log(2))
        )
    term, total = 1.0, 1.0
    for i in range(d_vc, max(d_vc - _EXACT_TERMS, 0), -1):
        term *= i / (points - i + 1)
        total += term
        if term < 1e-17 * total:
            break
    return _log_choose(points, d_vc) + math.log(total)


def penalty(n: int, d_vc: int, delta: float = 0.05) -> float:
    return math.exp(
        0.5 * (math.log(8 * (math.log(4) - math.log(delta) + _log_growth(2 * n, d_vc))) - math.log(n))
    )


def _whole(name: str, value: float, least: int) -> int:
    return require_count(
        name, int(value) if isinstance(value, float) and value.is_integer() else value, least
    )


def vc_bound(n: int, d_vc: int, delta: float = 0.05) -> float:
    """How far E_out can exceed E_in, with probability 1 − delta: √(8/n · ln(4·m(2n)/delta)).

    The growth function m(N) is bounded by Σ_{i ≤ d_vc} C(N, i). A bound of 1 or more warns that it is vacuous.
    """
    bound = penalty(_whole("n", n, 1), _whole("d_vc", d_vc, 0), require_fraction("delta", delta))
    if bound >= 1:
        warn(
            BattenWarning(
                f"The VC bound is {bound:.3g}, so it is vacuous: no error rate exceeds 1 anyway. "
                f"It says something from {vc_sample_size(1 - 1e-12, d_vc, delta):,} rows on."
            )
        )
    return bound


def vc_sample_size(epsilon: float, d_vc: int, delta: float = 0.05) -> int:
    """The fewest rows for which `vc_bound` is at most `epsilon`."""
    epsilon, d_vc, delta = (
        require_number("epsilon", epsilon, zero=False),
        _whole("d_vc", d_vc, 0),
        require_fraction("delta", delta),
    )
    enough = 1
    while penalty(enough, d_vc, delta) > epsilon:
        enough *= 2
    short = enough // 2
    while enough - short > 1:
        middle = (short + enough) // 2
        short, enough = (middle, enough) if penalty(middle, d_vc, delta) > epsilon else (short, middle)
    return enough
