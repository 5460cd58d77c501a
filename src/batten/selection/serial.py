"""Notice noise that is correlated along an input, which leave-one-out would take for signal."""

import numpy as np

from batten.arrays import Array, positive
from batten.data.schema import SECONDS
from batten.data.training import Data, in_memory
from batten.errors import SelectionWarning, warn
from batten.linear.assumptions import memory
from batten.local.smoother import Smoother
from batten.wording import option

_LEAST_SITES = 30
_LEAST_DATES, _MOST_DATES, _MOST_INPUTS = 20, 1500, 200


def wanders(data: Data) -> bool:
    """Whether the noise is autocorrelated along the date, once the other inputs and the calendar have had their say.

    Rows of one date count by their mean. Of very many dates, the first are judged.
    """
    rows, time = in_memory(data.rows, "A series").weighed(), data.time
    if (
        time is None
        or not isinstance(rows.X, np.ndarray)
        or (data.classes is not None and len(data.classes) > 2)
    ):
        return False
    times, period = np.unique(rows.X[:, time], return_inverse=True)
    if len(times) < _LEAST_DATES or rows.width > _MOST_INPUTS:
        return False
    rows, period, times = rows.take(period < _MOST_DATES), period[period < _MOST_DATES], times[:_MOST_DATES]
    y, w, others = rows.y[:, 0], rows.full_weights, np.delete(rows.X, time, axis=1)
    if (
        len(times) < len(rows) or others.shape[1] > len(times) / 4
    ):  # the means could not tell the inputs apart
        unit = (others - others.mean(axis=0)) / positive(np.ptp(others, axis=0)) * np.sqrt(w)[:, None]
        y = y - unit @ np.linalg.lstsq(unit, (y - y.mean()) * np.sqrt(w))[0] / np.sqrt(w)
        y, Z = np.bincount(period, w * y) / np.bincount(period, w), np.empty((len(times), 0))
    else:
        y, Z = y[np.argsort(period)], others[np.argsort(period)]
    seconds = times * SECONDS[data.schema.inputs[time].column.unit or "year"]
    step, span = np.median(np.diff(seconds)), np.ptp(seconds)
    for cycle in (SECONDS["year"], 7 * SECONDS["day"], SECONDS["day"]):
        if span > 1.5 * cycle and (order := min(int(cycle / step / 2), 3)) and len(y) > Z.shape[1] + 24:
            angles = 2 * np.pi * np.outer(seconds / cycle % 1, np.arange(1, order + 1))
            Z = np.c_[Z, np.sin(angles), np.cos(angles)]
    return memory(y, Z, (times - times[0]) / np.ptp(times)) > 0


def _roughness(x: Array, y: Array, lag: int) -> float:
    """The typical squared gap between a point and the line through the points `lag` to either side."""
    share = (x[lag:-lag] - x[: -2 * lag]) / (x[2 * lag :] - x[: -2 * lag])
    gaps = y[lag:-lag] - (1 - share) * y[: -2 * lag] - share * y[2 * lag :]
    return float(np.mean(np.abs(gaps) / np.sqrt(1 + share**2 + (1 - share) ** 2))) ** 2


def _is_correlated(x: Array, y: Array, fitted: Array, typical: float) -> bool:
    """x is sorted and distinct. `typical` is the size of y."""
    n = len(x)
    if n < _LEAST_SITES:
        return False
    first, second, fourth = (_roughness(x, y, lag) for lag in (1, 2, 4))
    if first <= (1e-9 * typical) ** 2:
        return False
    # A flexible fit absorbs correlated noise, so look at y itself too. Its roughness is the same at
    # every lag for independent noise, grows ever faster for a smooth curve, and ever slower for such noise.
    growth = second / first
    if 1 + max(6 / np.sqrt(n), 0.2) < growth < 3.5 and fourth / second < 1.3 * growth:
        return True
    signs = np.sign(y - fitted)
    return bool(np.mean(signs[1:] * signs[:-1]) > max(0.2, 4 / np.sqrt(n))) and growth < 3.5


def _at_sites(smoother: Smoother) -> tuple[Array, Array, Array, float]:
    loads = smoother.response.loads
    kept = np.flatnonzero(loads.a > 0)[:200_000]
    x, y = smoother.cloud.sites.points[0][kept], loads.ay[kept] / loads.a[kept]
    return x, y, smoother.at_sites.value[kept], loads.typical


def warn_if_noise_was_fitted(name: str, x: Array, y: Array, fitted: Array) -> None:
    """For any flexible fit along one input, in any order."""
    x, first = np.unique(x, return_index=True)
    if _is_correlated(x, y[first], fitted[first], float(np.abs(y).max())):
        warn(
            SelectionWarning(
                f"The noise is autocorrelated along {name}, so the smooth model may follow the noise, and its error "
                f"and bands may be too small. Search again with {option('cv', 'blocked')}."
            )
        )


def warn_if_correlated(smoothers: list[Smoother]) -> None:
    if any(len(s.window.scale) == 1 and _is_correlated(*_at_sites(s)) for s in smoothers):
        warn(
            SelectionWarning(
                "The residuals are autocorrelated along the predictor, so leave-one-out may follow the noise and "
                f"the bands may be too narrow. Choose the window with {option('cv', 'blocked')}."
            )
        )
