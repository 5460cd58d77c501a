"""Each family's best models for a sample, with what they predict for rows that they did not see."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from batten.basis.levels import row_keys
from batten.models.result import Result
from batten.selection.default.field import Entrant, Field, left_out, terms_left_out
from batten.selection.equations.equation import Equation
from batten.selection.equations.score import OWN
from batten.selection.equations.search import find_equation
from batten.selection.equations.spec import fit_equation
from batten.selection.equations.variables import PLAIN
from batten.selection.folds import is_blocked
from batten.selection.ladder import Ladder
from batten.selection.least_squares import PolynomialSpec
from batten.selection.polynomial_or_local import PolynomialOrLocalSpec, polynomial_name
from batten.selection.smooth.regression import Regression, best_regression

_MOST_TERMS = 70
_READABLE_DEGREE, _READABLE_TERMS = 3, 10
_DESIGN_LEVELS = 5
_MOST_SAY = 3
_MAJORITY = 0.7
_PAIR_CHARGES = (0.35, 0.8)


def _fit_polynomial(field: Field, spec: PolynomialSpec, ladder: Ladder, rung: int) -> Result:
    if field.data is not field.sample.data:
        return replace(spec, degree=int(ladder.degrees[rung]), cv=None).fit(field.sample.data)
    ladder = copy(ladder)
    ladder.chosen = rung
    return spec.finish(field.data, ladder.problem_at(rung), ladder)


def _is_designed(field: Field) -> bool:
    """Whether a few inputs were each set to a few levels, as for a response surface, or one input to three."""
    X = field.sample.rows.X[:, ~field.sample.schema.is_indicator]
    most = _DESIGN_LEVELS if X.shape[1] > 1 else 3
    return 0 < X.shape[1] <= 7 and all(len(np.unique(x)) <= most for x in X.T)


def polynomials(field: Field) -> Iterator[Entrant]:
    """A constant, a line, the ladder's choice, and the best of the degrees that are easy to read."""
    rows, given = field.sample.rows, field.sample.splits if isinstance(field.cv, list) else field.cv
    spec = PolynomialOrLocalSpec(cv=given, random_state=field.seed, covariance=field.covariance)
    _, ladder = spec.search(field.data, most_terms=_MOST_TERMS)
    if ladder is None:
        return
    low = np.flatnonzero(
        ~ladder.swinging & (ladder.degrees <= min(ladder.degrees[ladder.chosen], _READABLE_DEGREE))
    )
    for rung in sorted(
        {0, min(1, len(ladder.degrees) - 1), int(low[ladder.scores.mean[low].argmin()]), ladder.chosen}
    ):
        basis = ladder.problem_at(rung).basis
        held_out = left_out(basis.lift(rows.X).T, rows.y[:, 0], rows.full_weights, field.sample.splits)
        designed = rung == ladder.chosen and basis.degree == 2 and _is_designed(field)
        length = (
            basis.size
            if designed
            or basis.degree <= 1
            or (basis.degree <= _READABLE_DEGREE and basis.size <= _READABLE_TERMS)
            else np.inf
        )
        family = "design" if designed else "line" if basis.degree <= 1 else "polynomial"
        fit = partial(_fit_polynomial, field, spec, ladder, rung)
        name = polynomial_name(basis.degree)
        yield Entrant(family, name, basis.size, length, held_out, fit, alone=("polynomial", None))


def _is_polynomial(field: Field, equation: Equation) -> bool:
    """Whether it is a constant, or a line in every input, which the ladder has entered."""
    factors, columns = [factor for term in equation.terms for factor in term], field.sample.schema.all_columns
    plain = (
        equation.kind == OWN and len(factors) == len(equation.terms) and all(f.form == PLAIN for f in factors)
    )
    line = len(factors) == len(columns) and all(f.power == 1 for f in factors)
    return not factors or (plain and line)


def equations(field: Field) -> Iterator[Entrant]:
    """The search is repeated in every fold. Where a fold finds the same form, its rows are left out singly,
    as they are for the other families. A fold that goes astray has a limited say, and none if most agree."""
    sample = field.sample
    found = find_equation(
        sample.schema, sample.rows.renumbered(), sample.survey, field.splits, is_blocked(field.cv)
    )
    equation, parts, singly = found.equation, found.held_out, np.full(len(sample.rows), np.nan)
    if _is_polynomial(field, equation):
        return
    if sample.splits is None and not equation.additive:
        singly, folds = (
            terms_left_out(sample, equation.design(sample.schema, sample.survey), equation.scale),
            zip(field.splits, found.rivals, parts, strict=True),
        )
        same = equation.kind, set(equation.terms), False
        agreeing = [(own.kind, set(own.terms), own.additive) == same for own in found.rivals]
        settled = np.mean(agreeing) >= _MAJORITY
        reach = (not settled) * _MOST_SAY * np.sqrt(np.mean(np.square(singly - sample.rows.y[:, 0])))
        parts = [
            singly[test]
            + np.clip(part - singly[test], -reach, reach) * ((own.kind, set(own.terms), own.additive) != same)
            for (_, test), own, part in folds
        ]

    def fit() -> Result:
        return Result.of(sample.data, fit_equation(sample.data, equation, field.covariance))

    factors = [factor for term in equation.terms for factor in term]
    plain = equation.kind == OWN and all(f.form == PLAIN and not f.column.levels for f in factors)
    part = plain and all(sum(f.power for f in term) <= 2 for term in equation.terms)
    family, size = (
        "power law" if equation.is_power_law else "part of a quadratic" if part else "equation",
        equation.size,
    )
    held_out = field.gathered(parts, singly)
    yield Entrant(
        family, equation.heading.lower(), size, size, held_out, fit, 0.0, equation.inputs, ("equation", None)
    )


def smooths(field: Field) -> Iterator[Entrant]:
    trial = field.smooth.without_idle_inputs(best_regression) if field.simple else field.smooth
    shorter = partial(_without_pairs, field, trial) if field.simple else None
    yield replace(_with_fuller(field, trial), shorter=shorter)


def _with_fuller(field: Field, trial: Regression) -> Entrant:
    fuller = None if trial is field.smooth else lambda: field.smooth.model
    return replace(smooth_entrant(field, trial), fuller=fuller)


def _without_pairs(field: Field, trial: Regression) -> Entrant | None:
    additive = trial.without_idle_pairs()
    return None if additive is trial else _with_fuller(field, additive)


def smooth_entrant(field: Field, trial: Regression) -> Entrant:
    """Its pairs were chosen on every row, which flatters it the more, the more noise there is to fit.

    Replicates flatter it too: a curve through each level's mean predicts them well, and is never tested between.
    """
    data = field.sample.data
    name = "smooth model" + f" of {trial.scale.label(data.targets[0])}" * trial.scale.bends
    size = 1 + float(trial.used.sum())
    levels = len(np.unique(row_keys(field.sample.rows.X)))
    through_means = (
        2
        * size**3
        / levels
        * (1 / levels - 1 / len(field.sample.rows))
        * (not data.schema.is_indicator.all())
    )
    unexplained = min(trial.error**2 * field.sample.survey.weight / field.sample.survey.y_scatter[0], 1.0)
    charge = np.interp(unexplained, (0, 1), _PAIR_CHARGES) * trial.used_by_pairs + through_means
    return Entrant("smooth", name, size, np.inf, trial.held_out, trial.result, charge, alone=("smooth", None))
