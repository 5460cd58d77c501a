"""How a classifier did on rows that it had not seen."""

from collections.abc import Iterable

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.records import stored
from batten.tables import Table, number
from batten.values import frozen

_MOST_SHOWN = 20


def confusion_tables(
    title: str, classes: Iterable[object], confusion: Array, shares: bool = False
) -> list[Table]:
    """The rows by true and predicted class, with the share of each that is right. None for very many classes."""
    labels = list(map(str, classes))
    if len(labels) > _MOST_SHOWN:
        return []
    rows = [[label, *(number(n, 8) for n in row)] for label, row in zip(labels, confusion, strict=True)]
    for at, row in enumerate(rows if shares else ()):
        row.append(f"{confusion[at, at] / confusion[at].sum():.1%}" if confusion[at].any() else "-")
    return [Table(title, ["true class", *labels, *(["right"] if shares else [])], rows)]


_MOST_BINS, _ROWS_A_BIN = 10, 15
_LEAST_PROBABILITY = 1e-15


@stored("reliability", "predicted observed low high rows")
@frozen
class Reliability:
    """The points of a calibration plot: bins of about equal weight, by rising predicted probability.

    `observed` is the share that came true, and `low` and `high` are its 95% limits (Wilson's).
    """

    predicted: Array
    observed: Array
    low: Array
    high: Array
    rows: Array

    @staticmethod
    def of(probabilities: Array, came_true: Array, weights: Array) -> "Reliability":
        values, at = np.unique(probabilities, return_inverse=True)
        mass, count = np.bincount(at, weights), np.clip(len(weights) // _ROWS_A_BIN, 2, _MOST_BINS)
        places = ((np.cumsum(mass) - mass / 2) / mass.sum() * count).astype(np.intp)
        bins = np.unique(places, return_inverse=True)[1][at]
        total = np.bincount(bins, weights)
        share, rows = np.bincount(bins, weights * came_true) / total, total**2 / np.bincount(bins, weights**2)
        pseudo_share = special.ndtri(0.975) ** 2 / rows
        middle = (share + pseudo_share / 2) / (1 + pseudo_share)
        reach = np.sqrt(pseudo_share * np.maximum(share * (1 - share), 0) + pseudo_share**2 / 4) / (
            1 + pseudo_share
        )
        low, high = np.clip(middle - reach, 0, share), np.clip(middle + reach, share, 1)
        return Reliability(
            np.bincount(bins, weights * values[at]) / total, share, low, high, np.bincount(bins)
        )


def area_under_curve(scores: Array, positive: Array, weights: Array) -> float:
    """The chance that a positive row scores above a negative one. A tie counts half."""
    at = np.unique(scores, return_inverse=True)[1]
    hits, others = np.bincount(at, weights * positive), np.bincount(at, weights * ~positive)
    pairs = hits.sum() * others.sum()
    return float(hits @ (np.cumsum(others) - others / 2) / pairs) if pairs else np.nan


@stored("held_classes", "confusion log_loss baseline_log_loss auc calibration")
@frozen
class HeldClasses:
    """`confusion` holds the rows' weight, by true and predicted class. The rest needs probabilities.

    With two classes, `auc` and `calibration` are for the second. With more, `auc` is the mean over the classes,
    each against the rest, and `calibration` is for the class that was predicted.
    """

    confusion: Array
    log_loss: float = np.nan
    baseline_log_loss: float = np.nan
    auc: float = np.nan
    calibration: Reliability | None = None

    @staticmethod
    def of(count: int, y: Array, predicted: Array, logs: Array | None, weights: Array) -> "HeldClasses":
        """`y` and `predicted` are class numbers, and `logs` the log probabilities, rows by classes."""
        confusion = np.bincount(y * count + predicted, weights, count**2).reshape(count, count)
        if logs is None:
            return HeldClasses(confusion)
        rows, shares = np.arange(len(y)), confusion.sum(axis=1) / confusion.sum()
        areas = [area_under_curve(logs[:, k], y == k, weights) for k in np.flatnonzero(shares)]
        judged = np.ones(len(y), np.intp) if count == 2 else predicted
        return HeldClasses(
            confusion,
            float(np.average(-np.maximum(logs[rows, y], np.log(_LEAST_PROBABILITY)), weights=weights)),
            float(special.entr(shares).sum()),
            float(np.mean(areas)),
            Reliability.of(np.exp(logs[rows, judged]), y == judged, weights),
        )
