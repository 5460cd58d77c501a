"""Weighted sums of predictions with their errors, for a model of any kind: means, contrasts and slopes."""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from batten.answers.delta import Quantities, of_predictions
from batten.arrays import Array, spans
from batten.errors import UnavailableError
from batten.fitting.estimate import Estimate
from batten.models.average import AverageModel
from batten.models.base import Model
from batten.models.local import LocalModel
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.values import frozen

_BLOCK = 512


@frozen
class Sums:
    """`centres` are the middles of the intervals, which after a search need not be the `values`."""

    values: Array
    errors: Array
    df: Array
    centres: Array

    def limits(self, multiples: Array) -> tuple[Array, Array]:
        reach = self.errors * multiples
        return np.minimum(self.centres - reach, self.values), np.maximum(self.centres + reach, self.values)


def _independent(values: Array, loads: Array, df: float) -> Quantities:
    """Each row of `loads` gives a value's error from independent sources of unit variance."""
    return Quantities(values, loads, Estimate.of(np.zeros(0), np.zeros((0, 0)), 1.0, df))


def _of_a_class(model: TermModel, factors: Array, X: Array, k: int) -> Quantities:
    """One probability of several. Without their covariance the scores, which sum to 0, are taken to correlate alike."""
    p, loads = special.softmax(model.eta(X), axis=1), model.whitened(X) @ factors
    count, size, sources = factors.shape
    each = (p[:, [k]] * ((np.arange(count) == k) - p)).T[:, :, None] * loads
    joint = each.sum(axis=0) if sources > size else np.hstack(list(each)) * np.sqrt(count / (count - 1))
    return _independent(p[:, k], joint, np.inf)


def _at_rows(result: Result, model: Model, X: Array, output: int, question: str) -> Quantities | None:
    """None where the model has no covariance."""
    if isinstance(model, LocalModel):
        eta, (loads, df) = model.fit.predict(X)[:, 0], model.noise_loads(X)
        return _independent(model.mean(X)[:, 0], loads * model.loss.link.slope(eta)[:, None], df)
    if not isinstance(model, TermModel) or model.estimate.covariance.kind == "none":
        return None
    if model.loss.outputs > 1 and (factors := model.estimate.covariance.factors) is not None:
        return _of_a_class(model, factors, X, output)
    found = of_predictions(replace(result, model=model), X, question)
    found.whitened[model.leaves_open(X)] = np.nan
    return found


def _own_sums(
    result: Result, model: Model, X: Array, weights: sparse.csc_array, output: int, question: str
) -> Sums:
    if isinstance(
        model, AverageModel
    ):  # the members' disagreement counts (Buckland, Burnham and Augustin, 1997)
        each = [_own_sums(result, member, X, weights, output, question) for member in model.members]
        values = model.shares @ [own.values for own in each]
        errors = model.shares @ [np.hypot(own.errors, own.values - values) for own in each]
        return Sums(values, errors, np.min([own.df for own in each], axis=0), values)
    values, loads, found = np.zeros(weights.shape[0]), np.zeros((1, 1)), None
    for part in spans(len(X), _BLOCK):
        block = weights[:, part]
        if (found := _at_rows(result, model, X[part], output, question)) is None:
            values += block @ model.mean(X[part])[:, output]
        else:
            values, loads = values + block @ found.values, loads + block @ found.whitened
    if found is None:
        return Sums(values, values * np.nan, np.full(len(values), np.inf), values)
    total = replace(found, values=values, whitened=loads)
    return Sums(values, total.errors, total.df, values)


def outputs_of(result: Result, question: str) -> list[str]:
    """The classes, where there are more than two, and else one empty name."""
    if len(result.targets) > 1:
        raise UnavailableError(f"{question} needs a model of one target. Fit each target on its own.")
    if result.classes is not None and not result.model.has_probabilities:
        raise UnavailableError(f"{question} needs probabilities, which only a logistic classifier gives.")
    return [""] if result.classes is None or len(result.classes) <= 2 else list(map(str, result.classes))


def sums_of(result: Result, X: Array, weights: sparse.csc_array, question: str) -> Sums:
    """weights · mean(X), for one output after another. As with the bands, `wider` gives the errors after a search."""
    each = []
    for output in range(len(outputs_of(result, question))):
        own = _own_sums(result, result.model, X, weights, output, question)
        if result.wider is not None and result.wider.knows(X).all():
            wide = _own_sums(result, result.wider, X, weights, output, question)
            wide = replace(wide, errors=wide.errors / result.widening)
            usable = (wide.errors > 0) & ~np.isnan(own.errors)
            chosen = (
                np.where(usable, getattr(wide, key), getattr(own, key)) for key in ("errors", "df", "centres")
            )
            own = Sums(own.values, *chosen)
        each.append(own)
    return Sums(*(np.concatenate(parts) for parts in zip(*(vars(own).values() for own in each), strict=True)))
