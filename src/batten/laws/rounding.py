"""Hold exponents, coefficients and phases at the round numbers that the rows allow."""

import math
from dataclasses import replace

import numpy as np

from batten.kernels import law as compiled
from batten.kernels import law_twin as twin
from batten.kernels.law_twin import COS, FREE, ROUNDED, SIN, TERM
from batten.laws.fitting import POWERS, Fitted, Fitter
from batten.laws.law import Law

_FURTHEST = 7.5
"""No value but 0 is taken from beyond this z²."""

_WHOLE = {1.0: 0.02, 2.0: 0.01, 0.5: 0.01} | dict.fromkeys([3.0, 4.0, 1 / 3, 0.25, 1.5], 0.002)
_OF_PI = [(k, 1) for k in (1, 2, 4, 8, 1 / 2, 1 / 4, 1 / 6, 4 / 3, 1 / 180)]
_OF_PI += [(k, -1) for k in (1, 2, 1 / 2, 1 / 4, 1 / 8, 180)] + [(4, 2)]
MULTIPLES_OF_PI = {k * math.pi**power: (k, power) for k, power in _OF_PI}
COEFFICIENTS = _WHOLE | dict.fromkeys(MULTIPLES_OF_PI, 0.001)
"""The round coefficients, each with the greatest relative error at which a match is more than chance."""


_MENU = np.array([list(POWERS), list(POWERS.values()), [_FURTHEST if power else np.inf for power in POWERS]])


def _pruned(law: Law) -> Law:
    """Without the functions that have a power of 0, or no input."""
    for row in law.functions:
        if law.values[row, 0] == 0 or not any(
            law.children[term] or law.values[term, 1:].any() for term in law.children[row]
        ):
            return _pruned(law.without(row))
    return law


def _snapped(fit: Fitter, fitted: Fitted, most: int) -> tuple[Law, int]:
    law, free = fitted.law, fitted.law.states == FREE
    is_power = np.empty(free.shape, np.int64)
    is_power[:, 0], is_power[:, 1:] = law.kinds != TERM, fit.table.is_number
    theta, taken = law.values[free], np.zeros(len(fitted.gram), np.int64)
    snap = twin.snap if fit.is_plain else compiled.snap
    count = snap(fitted.covariance.copy(), theta, is_power[free], _MENU, most, taken)
    values, states = law.values.copy(), law.states.copy()
    values[free], states[free] = theta, np.where(taken, ROUNDED, FREE)
    return law.with_values(values, states), count


def round_powers(fit: Fitter, fitted: Fitted, attempts: int = 4) -> Fitted:
    """Round all that the linearised fit allows, and refit. Where that misleads, round fewer at a time."""
    most = len(fitted.gram)
    for _ in range(attempts):
        law, count = _snapped(fit, fitted, most)
        if not count:
            break
        trial = fit(_pruned(law), 10)
        if trial is None or trial.misfit > fitted.misfit + fit.table.n:  # the others were moved too far
            kept = np.where(law.states == FREE, fitted.law.values, law.values)
            trial = fit(_pruned(law.with_values(kept)), 10)
        if trial is not None and trial.cost < fitted.cost and trial.misfit < fitted.misfit + 2.5 * count + 8:
            fitted, most = trial, len(trial.gram)
        elif not (most := count // 2):
            break
    return fitted


def _without_phase(law: Law, row: int) -> Law:
    """sin(u + kπ/2) as ±sin(u) or ±cos(u)."""
    wave, kinds, values = law.parents[row], law.kinds.copy(), law.values.copy()
    quarters = (round(values[row, 0] / (math.pi / 2)) + (kinds[wave] == COS)) % 4
    kinds[wave] = COS if quarters % 2 else SIN
    values[law.parents[wave], 0] *= -1 if quarters >= 2 and values[wave, 0] % 2 == 1 else 1
    return replace(law, kinds=kinds, values=values).without(row)


def _roundings(fitted: Fitted) -> list[tuple[float, Law]]:
    """Each law with one more coefficient or phase at a round number, and its z²."""
    law, table, errors = fitted.law, fitted.table, np.zeros(fitted.law.values.shape)
    errors[law.states == FREE], found = np.sqrt(np.abs(fitted.covariance.diagonal())) + 1e-300, []
    for row in law.terms:
        value, error, powers = law.values[row, 0], errors[row, 0], law.values[row, 1:]
        if law.states[row, 0] != FREE or (law.states[row, 1:] == FREE).any() or not value:
            continue
        if law.kinds[law.parents[row]] in (SIN, COS) and not powers.any() and not law.children[row]:
            found.append(((math.remainder(value, math.pi / 2) / error) ** 2, _without_phase(law, row)))
            continue
        unit, inside = np.exp(powers @ table.centre), law.parents[row] > 0
        for number, widest in COEFFICIENTS.items():
            square = ((abs(value) - number * unit) / error) ** 2
            is_likely = inside and (number in _WHOLE or law.kinds[law.parents[row]] in (SIN, COS))
            if square < _FURTHEST and error < (5 if is_likely else 1) * widest * abs(value):
                values, states = law.values.copy(), law.states.copy()
                values[row, 0], states[row, 0] = math.copysign(number * unit, value), ROUNDED
                found.append((square - math.log(widest) / 2, law.with_values(values, states)))
    return found


def round_coefficients(fit: Fitter, fitted: Fitted) -> Fitted:
    """One at a time, the nearest first."""
    while len(fitted.gram):
        for square, law in sorted(_roundings(fitted), key=lambda pair: pair[0])[:2]:
            if square < 2 * _FURTHEST and (trial := fit(law, 8)) and trial.cost < fitted.cost:
                fitted = trial
                break
        else:
            break
    return fitted
