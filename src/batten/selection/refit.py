"""Cross-validate a whole fitting procedure, by refitting it in each fold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten import forks, threads
from batten.arrays import Array
from batten.basis.levels import FEW_ROWS
from batten.data.filling import Filling, completed
from batten.data.training import Data, in_memory
from batten.errors import BattenError, InputError, SelectionWarning, collect_warnings, warn, was_raised
from batten.linalg.survey import Survey
from batten.linear.working import mapped
from batten.losses.loss import Loss
from batten.losses.squared import SQUARED
from batten.models.base import Model
from batten.models.fit import fit_design
from batten.models.objective import Objective
from batten.models.result import Assessment, Result
from batten.models.term_model import TermModel
from batten.rows import Chunk, Rows
from batten.selection.assessment import ErrorScale
from batten.selection.degrees import NoBetterThanConstant
from batten.selection.folds import (
    LEAVE_ONE_OUT_ROWS,
    Folds,
    Listed,
    Split,
    check_cv,
    hashed_rows,
    look_for_folds,
    make_folds,
    obstacle_to_folds,
)
from batten.selection.held_out_probabilities import HeldOutProbabilities
from batten.selection.rule import Scores, target_shares
from batten.selection.spec import Spec
from batten.tables import number
from batten.terms.expression import ZERO
from batten.terms.scale import IDENTITY
from batten.values import frozen

LEVEL = 0.95
_SLOW_FOLDS, _COSTLY_FOLDS = 8, 4
_TEST_FOLDS = 20
_LONE_FOLD, _FEWEST_COMPARED = 3, 4
Losses = Callable[[Chunk], Array]
"""Gives some rows' losses: one column, or one for each of several measures."""

Part = Callable[[], tuple[Rows, Rows]]
"""Makes a fold's training rows and its test rows."""


@frozen
class _FoldRows:
    """The rows of a stream that are in one fold, or those outside it."""

    rows: Rows
    folds: Folds
    fold: int
    inside: bool

    @property
    def width(self) -> int:
        return self.rows.width

    def reduce(self, summarise: Callable[[Chunk], Any]) -> Any:
        return self.rows.reduce(partial(self._summarise, summarise))

    def _summarise(self, summarise: Callable[[Chunk], Any], chunk: Chunk) -> Any:
        mine = chunk.take((self.folds.labels(chunk) == self.fold) == self.inside)
        return summarise(mine) if len(mine) else None


def _parts(rows: Rows, folds: Folds) -> list[Part]:
    def taken(split: Split) -> tuple[Rows, Rows]:
        assert isinstance(rows, Chunk)
        return rows.take(split[0]), rows.take(split[1])

    def viewed(fold: int) -> tuple[Rows, Rows]:
        return _FoldRows(rows, folds, fold, False), _FoldRows(rows, folds, fold, True)

    if isinstance(rows, Chunk):
        return [partial(taken, split) for split in folds.splits(rows)]

    return [partial(viewed, fold) for fold in range(folds.count)]


def _weighted_sums(losses: Losses, chunk: Chunk) -> Array:
    weights = chunk.full_weights
    with collect_warnings():
        return np.append(weights @ losses(chunk), weights.sum())


def _fold_losses(learn: Callable[[Rows], Losses], part: Part) -> Array:
    train, test = part()
    with collect_warnings():
        measure = partial(_weighted_sums, learn(train))
    return measure(test) if isinstance(test, Chunk) else test.reduce(measure)


def _in_turn(function: Callable[[Part], Any], parts: Sequence[Part]) -> list[Any]:
    results = []
    with threads.progress() as report:
        for part in parts:
            results.append(function(part))
            report(len(results) / len(parts))
    return results


def _scores(sums: Sequence[Array]) -> Scores:
    if not sums:
        raise InputError("No fold has rows of positive weight both to fit and to test. Choose another cv.")
    table = np.array(sums).T
    return Scores(table[:-1], table[-1])


def score_folds(learn: Callable[[Rows], Losses], rows: Rows, folds: Folds) -> Scores:
    """`learn` fits the rows outside a fold. Rows in memory keep their `positions` in the whole."""
    return _scores(_in_turn(partial(_fold_losses, learn), _parts(rows, folds)))


def losses_of(predicted: Array, y: Array, classes: bool, shares: Array, loss: Loss | None = None) -> Array:
    if loss is not None:
        return loss.weighted_losses(predicted[:, 0], y[:, 0], np.ones(len(y)))
    return (predicted != y)[:, 0] if classes else np.square(predicted - y) @ shares


def _model_losses(
    model: Model,
    judge: Callable[[Array, Array], Array],
    by_mean: bool,
    probabilities: HeldOutProbabilities | None,
    chunk: Chunk,
) -> Array:
    """A row that the model cannot predict at all gets the training rows' mean. A loss scores a classifier's mean."""
    if probabilities is not None:
        probabilities.note(model, chunk)
    predict = model.mean if by_mean else model.predict
    if (known := model.knows(chunk.X)).all():
        return judge(predict(chunk.X), chunk.y)
    values = np.tile(model.survey.y_mean, (len(chunk), 1))
    values[known] = predict(chunk.X[known])
    return judge(values, chunk.y)


def _once_filled(losses: Losses, filling: Filling, chunk: Chunk) -> Array:
    return losses(completed(filling, chunk, weigh=False))


def scoring_of(spec: Spec, data: Data, result: Result | None = None) -> Loss | None:
    """A loss that needs the noise's scale, or has parameters, takes them from the fit of all the rows."""
    if (loss := spec.scoring) is None or not (loss.has_scale or loss.has_parameters):
        return loss
    with collect_warnings():
        model = (result := result or spec.for_a_fold(None).fit(data)).model
    if loss.has_parameters:
        return model.loss
    rows = in_memory(data.rows, "A robust fit").weighed()
    rows = rows if data.table is None else completed(result.schema.filling, rows, weigh=False)
    return loss.scaled_to((rows.y - model.predict(rows.X)).T, np.ones(len(rows)), model.size)


def refit_scores(
    spec: Spec,
    data: Data,
    folds: Folds,
    survey: Survey,
    loss: Loss | None = None,
    probabilities: HeldOutProbabilities | None = None,
) -> Scores:
    judge = partial(losses_of, classes=data.classes is not None, shares=target_shares(survey), loss=loss)

    def learn(noted: HeldOutProbabilities | None, rows: Rows) -> Losses:
        own = replace(data, rows=rows.renumbered() if isinstance(rows, Chunk) else rows)
        result = spec.fit(own)
        losses = partial(_model_losses, result.model, judge, loss is not None, noted)
        return losses if data.table is None else partial(_once_filled, losses, result.schema.filling)

    def score(part: Part) -> tuple[Array, HeldOutProbabilities | None]:
        noted = probabilities and replace(probabilities, seen=[])
        return _fold_losses(partial(learn, noted), part), noted

    parts = _parts(data.rows, folds)
    if not isinstance(data.rows, Chunk):
        outcomes = _in_turn(score, parts)
    elif spec.is_costly(data) and not forks.available():
        outcomes = threads.gather(score, parts)
    else:
        outcomes = forks.gather(score, parts, spec.slow)
    for _, noted in outcomes:
        if probabilities and noted:
            probabilities.seen.extend(noted.seen)
    return _scores([sums for sums, _ in outcomes])


def _fold_sums(model: Model, folds: Folds, chunk: Chunk) -> Array:
    labels, w = folds.labels(chunk), chunk.full_weights
    residuals = np.square(model.predict(chunk.X) - chunk.y)[:, 0]
    return np.stack([np.bincount(labels, w * residuals, folds.count), np.bincount(labels, w, folds.count)])


def corrected_residuals(model: Model, data: Data, size: float, seed: int, method: str) -> Scores:
    """The fit's own residuals with Akaike's correction, for rows that far outnumber its `size` coefficients."""
    losses, weights = data.rows.reduce(
        partial(_fold_sums, model, hashed_rows(data.survey, _TEST_FOLDS, seed))
    )
    return Scores(losses[None] * (1 + 2 * size / data.survey.n), weights, method)


def outer_folds(data: Data, cv: Any, seed: int, slow: bool = False) -> tuple[Folds, Survey]:
    """The folds that every model shares, however it encodes the inputs.

    They are blind to y. Stratifying would carry a chance imbalance of classes into every fold, and reward it.
    Classes are never left out one row at a time, which always tips the balance against that row.
    """
    rows, cv = data.rows, check_cv(cv, data.rows)
    survey, groups = rows.reduce(look_for_folds)
    if not isinstance(cv, Folds) and (
        obstacle := obstacle_to_folds(survey.n, groups, data.schema.is_indicator.sum())
    ):
        raise InputError(obstacle)
    if cv is None and slow and survey.n <= FEW_ROWS:
        cv = _SLOW_FOLDS
    elif cv is None and data.classes is not None and survey.n <= LEAVE_ONE_OUT_ROWS:
        cv = 10
    folds = make_folds(cv, rows, survey, groups, seed)
    if isinstance(rows, Chunk) and not folds.overlap:
        folds = Listed(folds.count, folds.labels(rows))
    return folds, survey


def _without_inputs(chunk: Chunk) -> Chunk:
    return replace(chunk, X=np.zeros((len(chunk), 1)))


@frozen
class _WithoutInputs(Folds):
    folds: Folds

    @property
    def count(self) -> int:
        return self.folds.count

    def labels(self, chunk: Chunk) -> Array:
        return self.folds.labels(_without_inputs(chunk))


def shared_folds(each: list[Data], cv: Any, seed: int, slow: bool) -> tuple[Folds, Survey]:
    """Folds for several readings of one table. A stream has no row numbers, so there they go by the common columns."""
    data = each[0]
    if isinstance(data.rows, Chunk) or all(other.schema == data.schema for other in each):
        return outer_folds(data, cv, seed, slow)
    folds, survey = outer_folds(replace(data, rows=mapped(data.rows, _without_inputs)), cv, seed, slow)

    return _WithoutInputs(folds), survey


def held_out(spec: Spec, data: Data, folds: Folds, survey: Survey, loss: Loss | None = None) -> Scores:
    """The loss on each fold of the model whose every choice was made without that fold."""
    with collect_warnings():
        scores = spec.shortcut(data, folds, 0).scores()
    return scores or refit_scores(spec.for_a_fold(None), data, folds, survey, loss)


def _warn_if_no_better(result: Result, error: float, baseline: float) -> None:
    is_moot = result.model.degree == 0 or result.model.is_exact
    if is_moot or not error >= baseline > 0 or was_raised(NoBetterThanConstant):
        return
    message = (
        f"the fit is no better than a constant: its error is {error:.4g}, and a constant's {baseline:.4g}."
    )
    if (held := result.held_classes) is not None and held.log_loss < held.baseline_log_loss:
        message = (
            f"the predicted classes are wrong at least as often ({error:.4g}) as always naming the commonest one "
            f"({baseline:.4g}). The log loss did improve, so use the probabilities and not the classes."
        )
    warn(SelectionWarning(f"On held-out rows {message}"))


def _lone_fold(scores: Scores, found: Assessment) -> str:
    """A sentence, if one fold holds nearly all of the squared error."""
    losses, weights = scores.losses[0], scores.weights
    if found.metric != "rmse" or len(losses) < _FEWEST_COMPARED:
        return ""
    others = np.arange(len(losses)) != losses.argmax()
    rest = float(np.sqrt(losses[others].sum() / weights[others].sum()))
    if not (
        _LONE_FOLD * rest < found.estimate and 1e-9 * found.baseline < rest < _LONE_FOLD * found.baseline
    ):
        return ""
    return (
        f"One of the {len(losses):,} folds decides the error on new rows: the others give an RMSE of "
        f"{number(rest, 4)}. That fold holds a wrong reading, or a row beyond the rest, where the model "
        "cannot be trusted."
    )


def _offset_baseline(model: Model, data: Data, loss: Loss | None) -> float | None:
    """The error of a constant with the formula's offset, such as an exposure, which no term has to earn."""
    if not isinstance(model, TermModel) or model.kind != "formula" or model.design.offset == ZERO:
        return None
    if data.classes is not None or (loss is not None and (loss.has_scale or loss.covariances is None)):
        return None
    design, scale = (
        replace(model.design, terms=(), intercept=True),
        IDENTITY if model.loss.link.bends else model.scale,
    )
    with collect_warnings():
        null = fit_design(data, design, Objective(model.loss, covariance="classical"), scale)
    judge = partial(losses_of, classes=False, shares=np.ones(1), loss=loss)
    total, weight = data.rows.reduce(partial(_weighted_sums, partial(_model_losses, null, judge, True, None)))
    return float((loss or SQUARED).error(total / weight))


def with_error(spec: Spec, data: Data, cv: Any, seed: int, result: Result | None = None) -> Result:
    """Fit, unless that is done, and attach the error. With too few rows for one, a warning says so."""
    shortcut, probabilities = spec.shortcut(data, cv, seed, result), HeldOutProbabilities.of(data)
    result = shortcut.fit()
    if result.model.kind == "formula" and result.model.size >= result.model.survey.n > 2:
        warn(
            SelectionWarning(
                "There are as many terms as rows, so no row is left to estimate the error on new rows."
            )
        )
        return result
    with collect_warnings():
        scores = shortcut.scores()
    if scores is None:
        try:
            scores = refit_scores(
                spec.for_a_fold(result),
                data,
                *outer_folds(
                    data, _COSTLY_FOLDS if cv is None and spec.is_costly(data) else cv, seed, spec.slow
                ),
                scoring_of(spec, data, result),
                probabilities,
            )
        except BattenError as error:
            warn(SelectionWarning(f"The error on new rows could not be estimated. {error}"))
            return result
    survey = result.model.survey if data.table is None else data.survey  # without the filled rows' weights
    loss = result.model.loss if spec.scoring and spec.scoring.has_parameters else spec.scoring
    found = ErrorScale.of(data, survey, loss).assessment(scores, LEVEL)
    found = replace(found, baseline=_offset_baseline(result.model, data, loss) or found.baseline)
    result = replace(result, error=found, held_classes=probabilities.account() if probabilities else None)
    if remark := _lone_fold(scores, found):
        result = replace(result, remarks=(remark, *result.remarks))
    if remark and found.estimate >= found.baseline:
        warn(SelectionWarning(remark))
    else:
        _warn_if_no_better(result, found.estimate, found.baseline)
    return result
