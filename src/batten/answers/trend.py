"""The slope of a series, with an interval that allows for autocorrelation, and its season if it plainly has one.

Both come from a regression of their own, on time, the season's waves and the other inputs. So they mean the same
whatever kind of model was fitted.
"""

import calendar
from dataclasses import dataclass

import numpy as np
from scipy import special

from batten.answers.answer import Answer
from batten.arrays import Array, dense
from batten.data.schema import SECONDS, Column
from batten.data.training import calendar_years
from batten.errors import UnavailableError
from batten.fitting.estimate import Estimate
from batten.linear.statistics import t_quantile
from batten.linear.working import fit_columns
from batten.models.result import Result
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Paragraphs, Section, number, probability
from batten.values import frozen

_PERIODS = {"year": SECONDS["year"], "week": 7 * SECONDS["day"], "day": SECONDS["day"]}
_FEWEST_TIMES, _MOST_INPUTS, _MOST_WAVES = 8, 30, 3
_PLAIN, _LEAST_SHARE = 1e-4, 0.05


@stored("season", "period swing peak trough missing_term")
@dataclass(frozen=True)
class Season:
    """`period` is "year", "week" or "day". `swing` runs from the trough to the peak, whose times are in words.

    `missing_term` is what a formula needs to follow it, or "" if the fitted model does.
    """

    period: str
    swing: float
    peak: str
    trough: str
    missing_term: str = ""


@stored("trend", "target input slope_per_year standard_error df unit seasons halves held")
@frozen
class Trend(Answer):
    """`unit` suits the series' length. `halves` holds the slope per year in each half, where they plainly differ.

    `held` names the other inputs, which the slope holds fixed.
    """

    target: str
    input: str
    slope_per_year: float
    standard_error: float
    df: float
    unit: str
    seasons: tuple[Season, ...]
    halves: tuple[float, ...] = ()
    level: float = 0.95
    held: tuple[str, ...] = ()

    @property
    def interval(self) -> tuple[float, float]:
        reach = self.standard_error * float(t_quantile(self.df, self.level))
        return self.slope_per_year - reach, self.slope_per_year + reach

    @property
    def p_value(self) -> float:
        with np.errstate(all="ignore"):
            return float(
                2 * special.stdtr(self.df, -abs(np.float64(self.slope_per_year) / self.standard_error))
            )

    def to_dict(self) -> dict[str, object]:
        return super().to_dict() | {"interval": self.interval, "p_value": self.p_value}

    def sections(self) -> list[Section]:
        def per(slope: float) -> str:
            return number(slope * SECONDS[self.unit] / SECONDS["year"], 4)

        (low, high), slope = self.interval, self.slope_per_year
        limits = f"{100 * self.level:g}% interval {per(low)} to {per(high)}, p {probability(self.p_value)}"
        verdict = (
            "rises on average" if low > 0 else "falls on average" if high < 0 else "shows no clear trend"
        )
        lines = [
            f"{self.target} {verdict}: {per(slope)} per {self.unit} ({limits}). "
            "The interval allows for autocorrelation."
        ]
        if self.held:
            names = ", ".join(self.held) if len(self.held) <= 6 else "the other inputs"
            lines[0] = f"With {names} held fixed, {lines[0]}"
        if self.halves:
            first, second = map(per, self.halves)
            lines.append(f"The slope is not steady: {first} in the first half, and {second} in the second.")
        lines += [
            f"There is a season: each {s.period} it swings by {number(s.swing, 3)} on average, with its peak "
            f"{s.peak} and its trough {s.trough}."
            + (f" The model leaves it out: add {s.missing_term} to a formula." if s.missing_term else "")
            for s in self.seasons
        ]
        return [Paragraphs(f"Trend over {self.input}", lines)]


def clock_of(result: Result) -> tuple[int, Column] | None:
    """The first dated input, or else one that is named like a year and holds years."""
    survey, columns = result.model.survey, list(enumerate(item.column for item in result.schema.inputs))
    dated = [(j, column) for j, column in columns if column.kind == "time"]
    named = calendar_years(result.schema, survey)
    years = [(j, column) for j, column in columns if column.name in named]
    return next(iter(dated + years), None)


def _waves(seconds: Array, period: float, order: int) -> Array:
    angles = 2 * np.pi * np.outer(seconds / period % 1, np.arange(1, order + 1))
    return np.c_[np.sin(angles), np.cos(angles)]


def _left(Z: Array, target: Array) -> Array:
    return np.asarray(target - Z @ np.linalg.lstsq(Z, target)[0])


def _is_plain(base: Array, waves: Array, y: Array) -> bool:
    """Whether the waves explain much, by an F test once the noise's memory is taken out. Rows are in time order."""

    both = np.c_[base, waves]
    residuals, without, df = _left(both, y), _left(base, y), len(y) - 1 - both.shape[1]
    if df < 5 or not without @ without > 1e-20 * (y @ y):
        return False
    rho = np.clip(
        residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1.0) + both.shape[1] / len(y), 0, 0.99
    )
    short, full = (np.square(_left(Z[1:] - rho * Z[:-1], y[1:] - rho * y[:-1])).sum() for Z in (base, both))
    chance = special.betainc(df / 2, waves.shape[1] / 2, min(full / short, 1.0))
    return bool(chance < _PLAIN and residuals @ residuals < (1 - _LEAST_SHARE) * (without @ without))


def _in_words(period: str, seconds: float, zone: str) -> str:
    moment = np.datetime64(int(seconds), "s").item()
    if period == "year":
        return f"in {calendar.month_name[moment.month]}"
    return (
        f"on {calendar.day_name[moment.weekday()]}" if period == "week" else f"at about {moment:%H:%M}{zone}"
    )


def _season(period: str, theta: Array, seconds: Array, zone: str, missing_term: str) -> Season:
    """Its peak and trough are sought at times that the rows hold."""
    times = seconds[np.unique(np.round(seconds / _PERIODS[period] % 1, 3), return_index=True)[1]]
    values = _waves(times, _PERIODS[period], len(theta) // 2) @ theta
    peak, trough = (_in_words(period, times[at], zone) for at in (values.argmax(), values.argmin()))
    return Season(period, float(np.ptp(values)), peak, trough, missing_term)


def _regression(rows: Chunk, Z: Array) -> Estimate:
    """The first column of Z is the time, and an intercept is added."""
    names = [f"column {j}" for j in range(Z.shape[1] + 1)]
    rows = Chunk(Z, rows.y, rows.weights)
    return Estimate.of_fit(
        fit_columns(rows, lambda part: np.insert(part.X, 0, 1.0, 1), names, True, "HAC", 0)
    )


def _coefficient(estimate: Estimate, j: int) -> tuple[float, float, float]:
    """With its standard error and degrees of freedom."""
    whitened = estimate.covariance.whitener.hi[[j]]
    return float(estimate.raw[j]), float(estimate.errors(whitened)[0]), float(estimate.freedom(whitened)[0])


def trend_of(result: Result, rows: Chunk) -> Trend:
    if (clock := clock_of(result)) is None or result.model.metric != "rmse" or rows.width > _MOST_INPUTS:
        raise UnavailableError(
            f"trend needs a least squares fit with a column of dates, or of years, among at most {_MOST_INPUTS} inputs."
        )
    (at, column), X = clock, dense(rows.X)
    order = np.lexsort((*X.T, X[:, at]))
    rows, X, dated = rows.take(order), X[order], column.kind == "time"
    seconds = (
        column.origin + X[:, at] * SECONDS[column.unit] if dated else (X[:, at] - 1970) * SECONDS["year"]
    )
    if len(times := np.unique(seconds)) < _FEWEST_TIMES or len(rows) < X.shape[1] + _FEWEST_TIMES - 1:
        raise UnavailableError(f"trend needs at least {_FEWEST_TIMES} different times, and rows to spare.")
    span, step, root = np.ptp(times), np.median(np.diff(times)), np.sqrt(rows.full_weights)[:, None]
    t, others = (seconds - times[0]) / span - 0.5, np.delete(X, at, axis=1)
    others = (others - others.mean(axis=0)) / (np.ptp(others, axis=0) + 1e-300)
    base, waves = np.c_[np.vander(t, 4), others], dict[str, Array]()
    fit_residuals, missing = (rows.y - result.model.predict(X)) * root, {}
    written = column.name if column.name.isidentifier() else f"`{column.name}`"
    for name, period in _PERIODS.items():
        count = min(int((period / step - 0.9) / 2), _MOST_WAVES)
        if count > 0 and span + step > 1.95 * period:
            own = _waves(seconds, period, count)
            if _is_plain(base * root, own * root, ((rows.y - rows.y.mean()) * root)[:, 0]):
                term = f"harmonic({written}, period={period / SECONDS[column.unit or 'year']:.10g}, order={count})"
                missing[name] = term * _is_plain(base * root, own * root, fit_residuals[:, 0])
                base, waves[name] = np.c_[base, own], own
    rest, years = np.column_stack([*waves.values(), others]), span / SECONDS["year"]
    straight = np.c_[np.ones(len(t)), t, rest]
    bends = _left(straight * root, np.c_[t**2, t**3][:, : min(len(times) // 12, 2)] * root) / root
    line = _regression(rows, np.c_[t, rest, bends])  # the bends leave the slope as it is, but are not noise
    if line.unidentified[1]:
        raise UnavailableError(f"{column.name} follows from the other inputs, so it has no slope of its own.")
    slope, error, df = _coefficient(line, 1)
    bent = _regression(rows, np.c_[t, np.abs(t), rest])
    change, doubt, bent_df = _coefficient(bent, 2)
    unsteady = abs(change) > max(
        doubt * float(t_quantile(bent_df, 0.99)), 0.05 * abs(slope), 1e-9 * float(np.ptp(rows.y))
    )
    halves = tuple(float(bent.raw[1] + side * change) / years for side in (-1, 1)) * bool(unsteady)
    ends = np.cumsum([own.shape[1] for own in waves.values()], dtype=np.intp)
    thetas = np.split((bent.raw[3:] if unsteady else line.raw[2:]), ends)
    zone = " UTC" if column.zone else ""
    seasons = tuple(
        _season(name, theta, seconds, zone, missing[name]) for name, theta in zip(waves, thetas, strict=False)
    )
    unit = "year" if years > 0.9 else column.unit or "year"
    held = tuple(name for name in result.schema.places if name != column.name)
    return Trend(
        result.targets[0], column.name, slope / years, error / years, df, unit, seasons, halves, held=held
    )
