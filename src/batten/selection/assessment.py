"""An error estimate with its interval, from cross-validation or from a holdout."""

from functools import partial

import numpy as np
from scipy import special

from batten.arrays import Array, positive
from batten.data.training import Data
from batten.linalg.survey import Survey
from batten.linear.statistics import t_quantile
from batten.losses.loss import Loss
from batten.models.class_weights import class_totals
from batten.models.result import Assessment
from batten.rows import Chunk
from batten.selection.rule import Scores, target_shares
from batten.values import frozen


def _root_limits(mean: float, error: float, quantile: float) -> tuple[float, float, float]:
    """A mean square is skewed, so its interval is taken on the log scale."""
    factor = np.exp(min(quantile * error / mean / 2, 300)) if 0 < mean < np.inf else 1.0
    return float(np.sqrt(mean)), float(np.sqrt(mean) / factor), float(np.sqrt(mean) * factor)


def _limits(metric: str, mean: float, error: float, quantile: float) -> tuple[float, float, float]:
    middle, low, high = _root_limits(mean, error, quantile)
    return (middle, low, high) if metric.endswith("rmse") else (mean, low * low, high * high)


def _largest_limits(values: Array, level: float) -> tuple[float, float, float]:
    """The worst that was seen, and how far beyond it the worst of all may lie (Robson and Whitlock)."""
    second, first = np.sort(np.append(values, 0.0))[-2:].tolist()
    return first, first, first + (first - second) * level / (1 - level)


def _rate_limits(rate: float, rows: float, level: float) -> tuple[float, float, float]:
    """The Clopper-Pearson interval, which holds at a rate of 0 too."""
    wrong, right, tail = rate * rows, (1 - rate) * rows, (1 - level) / 2
    low = special.betaincinv(wrong, right + 1, tail) if wrong > 0 else 0.0
    high = special.betaincinv(wrong + 1, right, 1 - tail) if right > 0 else 1.0
    return rate, float(low), float(high)


def regression_baseline(survey: Survey) -> tuple[str, float]:
    """The metric for these targets, and the error of their mean in it."""
    metric = "rmse" if len(survey.y_mean) == 1 else "relative_rmse"
    return metric, float(np.sqrt(target_shares(survey) @ survey.y_scatter / survey.weight))


def effective_rows(weights: Array) -> float:
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares @ shares))


@frozen
class ErrorScale:
    """What turns held-out losses into assessments. `weight` and `rows` are those of all the data."""

    metric: str
    baseline: float
    weight: float
    rows: float

    @staticmethod
    def of(data: Data, survey: Survey, loss: Loss | None = None) -> "ErrorScale":
        if loss is not None:
            rows = data.rows.weighed() if isinstance(data.rows, Chunk) else survey.rows
            return ErrorScale(
                loss.metric,
                loss.error(loss.baseline(rows.y[:, 0], rows.full_weights)),
                survey.weight,
                survey.n,
            )
        if data.classes is None:
            return ErrorScale(*regression_baseline(survey), survey.weight, survey.n)
        shares = data.rows.reduce(partial(class_totals, len(data.classes))) / survey.weight
        count = effective_rows(data.rows.full_weights) if isinstance(data.rows, Chunk) else survey.n
        return ErrorScale("error_rate", float(1 - shares.max()), survey.weight, count)

    def _overlap(self, scores: Scores) -> float:
        """Folds share their training rows, so their scatter understates the variance (Nadeau and Bengio)."""
        held = float(scores.weights.mean())
        return 1 + len(scores.weights) * min(held / max(self.weight - held, 1e-300), 1.0)

    def assessment(self, scores: Scores, level: float, candidate: int = 0) -> Assessment:
        folds, overlap = len(scores.weights), self._overlap(scores)
        mean, error = float(scores.mean[candidate]), float(scores.standard_error[candidate])
        if self.metric == "error_rate":
            rows = self.rows * min(scores.weights.sum() / self.weight, 1.0)
            rows = min(rows, mean * (1 - mean) / error**2) if error > 1e-12 else rows
            limits = _rate_limits(mean, rows / overlap, level)
        elif self.metric == "max_error":
            limits = _largest_limits(scores.losses[candidate] / scores.weights, level)
        elif folds < 2:
            limits = _limits(self.metric, mean, 0.0, 0.0)[0], 0.0, np.inf
        else:
            limits = _limits(self.metric, mean, error * np.sqrt(overlap), float(t_quantile(folds - 1, level)))
        method = "leave-one-out" if folds >= self.rows - 2 and folds > 10 else f"{folds}-fold"
        return Assessment(
            self.metric, *limits, level, self.baseline, scores.method or f"nested {method} cross-validation"
        )

    def differences(self, scores: Scores, best: int, level: float) -> tuple[Array, Array]:
        """Each candidate's excess over the best in the metric's units, and the half-width of its interval.

        The intervals hold together for every pair, since the best was picked by looking.
        """
        count, folds = scores.losses.shape
        paired, joint = scores.minus(best), 1 - (1 - level) / max(count * (count - 1) / 2, 1)
        reach = paired.standard_error * np.sqrt(self._overlap(scores)) * t_quantile(max(folds - 1, 1), joint)
        divisor = (
            1.0
            if not self.metric.endswith("rmse")
            else positive(np.sqrt(scores.mean) + np.sqrt(scores.mean[best]))
        )
        return paired.mean / divisor, reach / divisor if folds > 1 else np.full(count, np.inf)


def on_holdout(
    metric: str, losses: Array, weights: Array, baseline: float, level: float, models: int
) -> Assessment:
    """Assess independent rows' losses, with an interval that holds for so many models at once."""
    joint, rows = 1 - (1 - level) / models, effective_rows(weights)
    scores = Scores((losses * weights)[None], weights)
    mean = float(scores.mean[0])
    if metric == "error_rate":
        limits = _rate_limits(mean, rows, joint)
    elif metric == "max_error":
        limits = _largest_limits(losses, joint)
    elif len(losses) < 2:
        limits = _limits(metric, mean, 0.0, 0.0)[0], 0.0, np.inf
    else:  # Satterthwaite: a few large losses leave the standard error itself uncertain
        gaps = np.square(weights * (losses - mean) / positive(np.max(weights * losses)))
        df = np.clip(2 * gaps.sum() ** 2 / positive(gaps @ gaps), 1, max(rows - 1, 1))
        limits = _limits(metric, mean, float(scores.standard_error[0]), float(t_quantile(df, joint)))
    method = f"a holdout of {len(losses):,} rows" + (
        f" that {models:,} models have seen" if models > 1 else ""
    )
    return Assessment(metric, *limits, level, baseline, method, models)
