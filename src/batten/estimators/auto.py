"""Choose among a line, a polynomial and a local fit, with an error that covers the choice."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import clone

from batten.basis.levels import Distinct
from batten.errors import collect_warnings, warn
from batten.estimators.base import Model, Record
from batten.estimators.linear import LinearRegression
from batten.estimators.local import LocalRegression
from batten.estimators.polynomial import PolynomialRegression
from batten.estimators.trials import assessed_by_refitting, refit_and_predict, score_splits, solve_assessed
from batten.estimators.validation import Data
from batten.local.fit import LocalFit
from batten.rows import Chunk
from batten.selection.folds import LEAVE_ONE_OUT_ROWS
from batten.selection.rule import Contest, Scores, simplest_adequate, table

_LOCAL_ROWS = {1: (20, 200_000), 2: (50, 5000), 3: (100, 5000)}
"""For each number of predictors: the fewest distinct rows and the most rows for which a local fit is tried."""

_LOCAL_RANK = 6.5  # higher degrees are no easier to read than a local fit, and swing wildly near the ends


def _suits_local(model: PolynomialRegression, data: Data) -> bool:
    rows, plain = data.rows, model.solver == "direct" and model.fit_intercept and model.alpha == 0
    plain = plain and model.covariance in ("auto", "classical")  # a local fit has no other covariance
    if not (plain and isinstance(rows, Chunk) and rows.width in _LOCAL_ROWS) or data.schema.alone.any():
        return False
    fewest, most = _LOCAL_ROWS[rows.width]
    return len(rows) <= most and Distinct.of(rows.X, fewest).rows is None


def _choose(polynomial: PolynomialRegression, weight_kind: str, data: Data) -> Record:
    """The local fit wins if it is adequate and no polynomial of a modest degree is."""
    with collect_warnings() as of_polynomial:
        problem, ladder = polynomial._search(data)
    if ladder is None:
        return polynomial._solve(data)
    local = LocalRegression(cv=polynomial.cv, random_state=polynomial.random_state, weight_kind=weight_kind)
    with collect_warnings() as of_local:
        record = local._solve(data)
    settled = partial(refit_and_predict, local.set_params(span=record.fit.window.span)._solve, data)
    losses = np.vstack(
        [ladder.scores.losses, score_splits(settled, data, ladder.folds, problem.survey).losses]
    )
    losses[:-1][ladder.swinging] = np.inf
    scores, last = Scores(losses, ladder.weights), len(losses) - 1
    wins = simplest_adequate(scores, np.append(ladder.degrees, _LOCAL_RANK), ladder.floor) == last
    for warning in of_local if wins else of_polynomial:
        warn(warning)
    shown = np.array([*sorted({int(np.searchsorted(ladder.degrees, 1)), ladder.chosen}), last])
    names = [
        {0: "constant", 1: "linear"}.get(q, f"polynomial of degree {q}") for q in ladder.degrees[shown[:-1]]
    ]
    error, standard_error = scores.root()
    rivals = table(
        model=np.array([*names, f"local with span {record.fit.window.span:.3g}"]),
        cv_error=error[shown],
        cv_se=standard_error[shown],
        chosen=shown == (last if wins else ladder.chosen),
    )
    if wins:
        return replace(record, contest=Contest(rivals, ladder.table()), refused=ladder.refused)
    return replace(polynomial._finish(data, problem, ladder), contest=Contest(rivals))


def fit_auto(polynomial: PolynomialRegression, data: Data, weight_kind: str = "auto") -> Model:
    """Return the simplest adequate model, fitted and assessed. `polynomial` carries the settings."""
    cv, seed = polynomial.cv, polynomial.random_state

    def solve(data: Data) -> Record:
        if not _suits_local(polynomial, data):
            return solve_assessed(polynomial, cv, seed, data)
        folds = 10 if cv is None and len(data.rows) <= LEAVE_ONE_OUT_ROWS else cv  # type: ignore[arg-type]
        choose = partial(_choose, clone(polynomial).set_params(cv=folds), weight_kind)
        return assessed_by_refitting(choose(data), choose, data, folds, seed)

    record, raised = polynomial._solved(data, solve)
    model: Model = clone(polynomial)
    if isinstance(record.fit, LocalFit):
        model = LocalRegression(cv=cv, random_state=seed, weight_kind=weight_kind)
    elif record.fit.basis.degree == 1 and not record.fit.alpha:
        covariance = "HAC" if polynomial._settings(data).covariance == "HAC" else polynomial.covariance
        model = LinearRegression(0.0, polynomial.fit_intercept, polynomial.solver, covariance=covariance)
    return model._adopt(record, raised)
